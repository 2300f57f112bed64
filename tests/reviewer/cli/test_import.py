import json
import subprocess
import sys
from pathlib import Path

import pytest

from evaldocket import Docket
from tests.support import REFUND, edited_rubric, refund, write_lines


def dump(cli):
    return cli("status", "--json").json, cli("export", "records").out


def test_outputs_are_checked_and_counted(cli):
    records = [refund(1, grade="Pass ", votes={"a": "yes"}), refund(2, grade="?", amount=101), refund(3, output="```")]
    cli("import", write_lines("night.jsonl", records), "--rubric", REFUND)
    status = cli("status", "--json").json
    assert (status["outputs"], status["votes"]) == (3, 1)
    assert status["codes"] == {"INVALID_AMOUNT": 1, "PARSE_ERROR": 1}
    assert status["grades"] == {"supported": {"judge": {"pass": 1, "error": 1}}}


def test_importing_twice_changes_nothing_even_without_ids(cli):
    same = {"input": "q", "output": "a", "votes": [{"criterion": "ok", "reviewer": "a", "verdict": "pass"}]}
    cli("import", write_lines("log.jsonl", [same, same, refund(1, grade="fail")]))
    before = dump(cli)
    assert "Nothing new" in cli("import", "log.jsonl").out
    assert dump(cli) == before and before[0]["outputs"] == 3


def test_importing_again_adds_new_grades_and_votes_and_spares_later_ones(cli, location):
    cli("import", write_lines("log.jsonl", [refund(1), refund(2)]), "--rubric", REFUND)
    cli("import", write_lines("log.jsonl", [refund(1, grade="fail", votes={"a": "fail"})]))
    cli("import", write_lines("later.jsonl", [refund(1, votes={"a": "pass"})]), "--run", "log")
    assert "changed later" in cli("import", "log.jsonl").err
    assert [(vote["id"], vote["verdict"]) for vote in cli("export", "votes").rows] == [("c1", "pass")]
    assert len(cli("export", "records", "--filter", "is:disagree").rows) == 1


def test_faults_are_listed_by_line_and_nothing_is_written(cli):
    lines = [refund(1), {"input": 1}, refund(1, amount=5), refund(2, votes={"a": "maybe"}), refund(3)]
    error = cli("import", write_lines("log.jsonl", lines), "--rubric", REFUND, code=2).err
    assert [line.split(": ")[0] for line in error.splitlines()[:3]] == ["log.jsonl:2", "log.jsonl:3", "log.jsonl:4"]
    assert "also at log.jsonl:1" in error and "pass, fail" in error and "--skip-bad" in error
    assert "no store" in cli("status", code=2).err


@pytest.mark.parametrize(
    ("name", "head", "good", "bad"),
    [
        ("log.jsonl", "", '{"id": 1, "input": 1, "output": 2}\n', "{broken\n"),
        ("log.csv", "id,input,output\n", "1,q,a\n", "1,q,b\n"),
    ],
)
def test_skip_bad_takes_the_rest_and_saves_the_refused_lines(cli, name, head, good, bad):
    Path(name).write_text(head + good + bad)
    assert cli("import", name, "--skip-bad", "--json").json["outputs"] == 1
    assert Path(name.replace(".", ".refused.")).read_text() == head + bad


def test_a_default_name_that_holds_other_outputs_is_refused(cli):
    cli("import", write_lines("results.jsonl", [refund(1), refund(2)]))
    cli("import", write_lines("results.jsonl", [refund(1), refund(2), refund(3)]))
    for tonight in ([refund(7)], [refund(n, amount=1) for n in (1, 2, 3)]):
        assert "--run results-2" in cli("import", write_lines("results.jsonl", tonight), "--skip-bad", code=2).err
    assert "results.jsonl:1: " in cli("import", "results.jsonl", "--run", "results", code=2).err
    assert cli("status", "--json").json["outputs"] == 3


def test_a_changed_grade_under_the_same_graders_name_is_refused(cli):
    cli("import", write_lines("log.jsonl", [refund(1, grade="pass")]))
    cli("import", write_lines("log.jsonl", [refund(1, grade="true")]))
    assert "name of its own" in cli("import", write_lines("log.jsonl", [refund(1, grade="fail")]), code=2).err


def test_one_run_never_mixes_checked_and_unchecked_outputs(cli, tmp_path):
    cli("import", write_lines("a.jsonl", [refund(1)]), "--rubric", REFUND)
    assert "--rubric" in cli("import", write_lines("b.jsonl", [refund(2)]), "--run", "a", code=2).err
    other = edited_rubric(tmp_path, ">= 0", ">= 1")
    assert "recheck" in cli("import", "b.jsonl", "--run", "a", "--rubric", other, code=2).err


@pytest.mark.parametrize(
    ("verdicts", "options"),
    [
        ([], ["pass", "fail"]),
        (["No", True, 0], ["pass", "fail"]),
        (["partial", "FAIL", "Pass", None], ["pass", "fail", "partial"]),
        ([2, 10, 0, "1"], ["0", "1", "2", "10"]),
    ],
)
def test_without_a_rubric_options_come_from_the_file(cli, location, verdicts, options):
    grades = [{"criterion": "good", "grader": f"g{n}", "verdict": verdict} for n, verdict in enumerate(verdicts)]
    cli("import", write_lines("log.jsonl", [{"input": "q", "output": "free text", "grades": grades}]))
    with Docket.open(location) as docket:
        task = docket.next("r")
    assert (task.criterion, task.options) == ("good" if verdicts else "acceptable", options)


def test_unknown_keys_are_listed_and_serve_as_slices(cli):
    assert "team" in cli("import", write_lines("log.jsonl", [refund(1, team="red"), refund(2, team="blue")])).err
    assert [row["team"] for row in cli("export", "records", "--filter", "team:red").rows] == ["red"]


def test_standard_input_is_read(cli):
    command = [sys.executable, "-m", "evaldocket", "import", "-", "--map", "input=q", "--map", "output=a", "--json"]
    done = subprocess.run(command, input=b"q\ta\nwhy\tbecause\n", capture_output=True, check=True)
    assert json.loads(done.stdout)["runs"] == ["stdin"]


def test_a_mistaken_rubric_or_a_missing_file_creates_no_store(cli, tmp_path):
    rubric = edited_rubric(tmp_path, "severity: major", "severity: huge")
    assert "edited.yaml:" in cli("import", write_lines("log.jsonl", [refund(1)]), "--rubric", rubric, code=2).err
    assert "nowhere.jsonl: No such file" in cli("import", "nowhere.jsonl", code=2).err
    cli("status", code=2)


def test_recheck_changes_findings_and_keeps_votes(cli, location, tmp_path):
    records = [refund(1, amount=101, grade="pass", votes={"a": "fail"}), refund(2, amount=0, grade="pass")]
    cli("import", write_lines("log.jsonl", records), "--rubric", REFUND)
    with Docket.open(location) as docket:
        docket.vote(docket.next("r"), "check_wrong")
    votes = cli("export", "votes").out
    cli("recheck", "--rubric", edited_rubric(tmp_path, ">= 0 && output.amountCents <= input.capturedCents", "> 0"))
    assert [row["id"] for row in cli("export", "records", "--filter", "code:INVALID_AMOUNT").rows] == ["c2"]
    assert cli("export", "votes").out == votes
    assert cli("agreement", "--json").json["graders"][0]["n"] == 1


def test_a_changed_question_is_asked_again_and_never_pooled(cli, location, tmp_path):
    cli("import", write_lines("log.jsonl", [refund(1, grade="pass", votes={"a": "fail"})]), "--rubric", REFUND)
    cli("recheck", "--rubric", edited_rubric(tmp_path, "Leave tone", "Put tone"))
    with Docket.open(location) as docket:
        assert docket.next("a") is None
        cli("recheck", "--rubric", edited_rubric(tmp_path, "backed by", "proved by"))
        docket.vote(docket.next("a"), "pass")
    assert [row["accuracy"]["value"] for row in cli("agreement", "--json").json["graders"]] == [1, 0]
    assert cli("status", "--json").json["grades"] == {"supported": {"judge": {"pass": 1}}}


def test_init_writes_a_starter_that_loads_and_never_overwrites(cli):
    Path("schema.json").write_text('{"type": "array"}')
    cli("init", "--schema", "missing.json", code=2)
    cli("init", "--schema", "schema.json")
    cli("import", write_lines("log.jsonl", [refund(1)]), "--rubric", "rubric.yaml")
    assert cli("status", "--json").json["codes"] == {"WRONG_TYPE": 1}
    assert "already here" in cli("init", code=2).err


def test_without_a_terminal_the_bare_command_explains_itself(cli):
    assert "evaldocket demo" in cli(code=2).err
    cli("import", write_lines("log.jsonl", [refund(1)]))
    assert "needs a terminal" in cli(code=2).err
