"""No reply, grade or finding is reused once a file that made it has changed."""

import sys
from pathlib import Path

import pytest

from evaldocket import check
from tests.support import write_lines

RUBRIC = """
name: r
output_schema: {type: object}
properties: [{code: BAD, holds: output.ok}]
criteria: [{id: good, question: Is it good}]
"""
COUNTING = "print(file=open('calls', 'a'))"
READS = {
    "in the call": "open('prompt.txt').read()",
    "on import": "PROMPT",
    "through a link": "Path('link.txt').read_text()",
    "by a computed import": "importlib.import_module('dyn' + 'amic').TEXT",
    "by a listing": "'new' if len(list(Path('prompts').iterdir())) > 1 else 'old'",
    "where it was absent": "optional('override.txt')",
}
APP = """
import importlib
from pathlib import Path
{top}
def optional(name):
    try:
        return open(name).read()
    except OSError:
        return "old"
def answer(request):
    {counting}
    return {{"ok": ({read}) == "new"}}
"""
TOOLS = ("--rubric", "r.yaml", "--target", "t.yaml", "--run", "a")


def write(**files):
    for name, text in files.items():
        Path(name.replace("_", ".")).write_text(text)


def calls():
    return len(Path("calls").read_text()) if Path("calls").exists() else 0


@pytest.fixture(autouse=True)
def project(cli):
    write(r_yaml=RUBRIC, t_yaml="{name: t, python: 'app.py:answer', concurrency: 1}", prompt_txt="old")
    write_lines("in.jsonl", [{"id": "c", "input": {"text": "One."}}])


def replayed(cli, *words):
    return cli("shrink", *TOOLS, "--json", *words).json["shrinks"][0]["replayed"]


@pytest.mark.parametrize("how", READS)
def test_an_edit_to_what_a_function_reads_ends_its_run_and_its_trials(cli, how):
    top = "PROMPT = open('prompt.txt').read()" * (how == "on import")
    write(app_py=APP.format(top=top, counting=COUNTING, read=READS[how]), dynamic_py="TEXT = 'old'", old_txt="old")
    Path("prompts").mkdir()
    Path("prompts/one.txt").touch()
    Path("link.txt").symlink_to("old.txt")
    cli("run", *TOOLS, "--inputs", "in.jsonl")
    assert replayed(cli) == [5, 5]
    paid = calls()
    assert cli("run", *TOOLS, "--inputs", "in.jsonl", "--json").json["calls"] == 0
    assert replayed(cli) == [5, 5] and calls() == paid
    write(prompt_txt="new", dynamic_py="TEXT = 'new'", override_txt="new")
    Path("prompts/two.txt").touch()
    Path("link.txt").unlink()
    Path("link.txt").symlink_to("prompt.txt")
    assert "which changed" in cli("run", *TOOLS, "--inputs", "in.jsonl", code=2).err
    assert replayed(cli) == [0, 5]


def test_an_edit_in_the_middle_of_a_run_stops_it(cli):
    editing = "import subprocess; subprocess.run('echo new > prompt.txt', shell=True)"
    write(app_py=f"def answer(request):\n    text = open('prompt.txt').read()\n    {editing}\n    return text")
    inputs = write_lines("in.jsonl", [{"input": n} for n in range(3)])
    assert "prompt.txt changed during this job" in cli("run", *TOOLS, "--inputs", inputs, code=2).err


@pytest.mark.parametrize("kind", ["command: [sh, -c, 'cat answer.json']", "python: 'app.py:answer'"])
@pytest.mark.parametrize("declared", ["", "version: '1'"])
def test_what_cannot_be_watched_is_reused_only_within_a_job_unless_declared(cli, kind, declared):
    write(app_py="import subprocess\nanswer = lambda request: subprocess.getoutput('cat answer.json')")
    write(t_yaml=f"name: t\n{kind}\n{declared}", answer_json='{"ok": false}')
    cli("run", *TOOLS, "--inputs", "in.jsonl")
    assert cli("shrink", *TOOLS, "--budget", "3", "--json").json["shrinks"][0]["calls"] == 3
    resumed = cli("shrink", *TOOLS, "--json").json["shrinks"][0]
    anew = cli("shrink", *TOOLS, "--json").json["shrinks"][0]
    assert anew["calls"] == (0 if declared else resumed["calls"] + 3)
    write(answer_json='{"ok": true}')
    assert replayed(cli) == ([5, 5] if declared else [0, 5])
    again = cli("run", *TOOLS, "--inputs", "in.jsonl", code=0 if declared else 2)
    assert ("nothing tells whether its target has changed" in again.err) == (not declared)


def test_a_finished_run_of_a_command_can_still_be_priced(cli):
    write(t_yaml="{name: t, command: [echo, '{}']}")
    cli("run", *TOOLS, "--inputs", "in.jsonl")
    write(t_yaml="{name: t, command: [echo, '{}'], prices: {input: 1, output: 2}}")
    assert cli("run", *TOOLS, "--inputs", "in.jsonl", "--json").json["calls"] == 0


def test_the_imports_of_a_commands_script_count_even_beside_a_declared_version(cli):
    write(t_yaml=f"{{name: t, command: [{sys.executable}, -B, app.py], version: '1'}}")
    write(app_py="import helper\nprint(helper.SAID)", helper_py="SAID = '{\"ok\": false}'")
    cli("run", *TOOLS, "--inputs", "in.jsonl")
    write(helper_py="SAID = '{\"ok\": true}'")
    assert "helper.py, which changed" in cli("run", *TOOLS, "--inputs", "in.jsonl", code=2).err


def graded(cli, *words):
    return cli("grade", "--rubric", "r.yaml", "--grader", "g.yaml", "--json", *words).json["graded"][0]


@pytest.fixture
def outputs(cli):
    records = [{"id": n, "input": n, "output": {"ok": True}} for n in range(3)]
    cli("import", write_lines("log.jsonl", records), "--rubric", "r.yaml")


def test_a_grader_whose_prompt_changed_is_a_new_grader_in_every_store(cli, outputs):
    judge = (
        f"def judge(asked):\n    {COUNTING}\n    return {{'verdict': open('prompt.txt').read(), 'evidence': '/output'}}"
    )
    write(g_yaml="{name: g, python: 'g.py:judge'}", g_py=judge, prompt_txt="pass")
    first = graded(cli)
    assert (first["verdicts"], first["calls"], calls()) == ({"pass": 3}, 3, 3) and graded(cli)["calls"] == 0
    write(prompt_txt="fail")
    second = graded(cli)
    assert second["verdicts"] == {"fail": 3} and second["grader"] != first["grader"]
    cli("import", "log.jsonl", "--rubric", "r.yaml", "--store", "other.db")
    assert graded(cli, "--store", "other.db")["grader"] == second["grader"]
    write(prompt_txt="pass")
    assert (graded(cli)["grader"], calls()) == (first["grader"], 9)


def test_a_prompt_that_only_some_inputs_lead_to_counts_too(cli, outputs):
    judge = "judge = lambda asked: {'verdict': open(f\"{asked['input']}.txt\").read(), 'evidence': '/output'}"
    write(g_yaml="{name: g, python: 'g.py:judge'}", g_py=judge, **{f"{n}_txt": "pass" for n in range(3)})
    first = graded(cli)
    write(**{"2_txt": "fail"})
    second = graded(cli)
    assert second["verdicts"] == {"pass": 2, "fail": 1} and second["grader"] != first["grader"]
    assert graded(cli)["grader"] == second["grader"]


def test_a_command_that_grades_is_asked_again_by_the_next_job(cli, outputs):
    write(g_yaml="{name: g, command: [sh, g.sh]}", g_sh="cat said.json")
    for verdict in ("pass", "fail"):
        write(said_json=f'{{"verdict": "{verdict}", "evidence": "/output"}}')
        assert graded(cli)["verdicts"] == {verdict: 3}
    assert cli("status", "--filter", "grade:fail", "--json").json["outputs"] == 3
    assert "grade --fresh" in cli("log").out


@pytest.mark.parametrize(
    "rules",
    [
        "ok = lambda input, output: output['word'] not in open('banned.txt').read()",
        "BANNED = open('banned.txt').read()\nok = lambda input, output: output['word'] not in BANNED",
    ],
)
def test_findings_are_not_reused_once_a_file_that_a_rule_read_has_changed(cli, rules):
    write(r_yaml="{name: r, output_schema: {}, properties: [{code: RUDE, python: 'rules.py:ok'}]}")
    write(rules_py=rules, banned_txt="drat")
    record = {"id": "c", "input": 1, "output": {"word": "blast"}}
    log = write_lines("log.jsonl", [record])
    cli("import", log, "--rubric", "r.yaml", "--run", "old")
    cli("gate", "--rubric", "r.yaml")
    assert check("r.yaml", record) == []
    write(banned_txt="drat blast")
    assert [each["code"] for each in check("r.yaml", record)] == ["RUDE"]
    assert "banned.txt" in cli("gate", "--rubric", "r.yaml", code=4).out
    assert "recheck" in cli("import", log, "--rubric", "r.yaml", "--run", "old", code=2).err
    cli("import", log, "--rubric", "r.yaml", "--run", "new")
    assert "banned.txt, which changed" in cli("compare", "old", "new", code=2).err
    cli("recheck", "--rubric", "r.yaml")
    cli("compare", "old", "new")
    cli("gate", "--run", "old", "--rubric", "r.yaml", code=3)
