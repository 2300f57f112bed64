"""The manual's shell blocks, run in order as a reader would type them."""

import ast
import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.reviewer.formats import logs
from tests.support import REFUND, ROOT, data_of, fill, refund, simulated_target, unauthorized, write_lines
from tests.terminal import Terminal

OPENS_THE_APP = re.compile(r"^evaldocket( review .*?)? *(?:#.*)?\n", re.M)

pytestmark = pytest.mark.usefixtures("cli")


def sections(page):
    """A page's text under each second-level heading. What comes before the first is under ""."""
    text = (ROOT / ("" if page == "README.md" else "docs") / page).read_text(encoding="utf-8")
    parts = ["", *re.split(r"^## (.*)\n", text, flags=re.M)]
    return dict(zip(parts[::2], parts[1::2], strict=True))


def blocks(page, *headings, language="sh"):
    """The code blocks under these headings, or in the whole page."""
    found = sections(page)
    text = "".join(found[heading] for heading in headings or found)
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.S | re.M)


@pytest.fixture
def follow(command):
    """Gives what the commands of a page, or of some sections, print. `make` is left to CI."""
    # `hold`, `escalate` and a regression that still fails are results, and the shell goes on.
    defined = f'evaldocket() {{ {shlex.join(command)} "$@" || case $? in [345]) ;; *) return 1 ;; esac; }}'

    def run(page, *headings, at_the_app=None):
        script = "".join(block for block in blocks(page, *headings) if not block.startswith("make "))
        printed = ""
        for place, part in enumerate(OPENS_THE_APP.split(script)):
            if place % 2:
                with Terminal(*(part or "").split(), command=command) as terminal:
                    at_the_app(terminal)
            else:
                done = subprocess.run(["sh", "-ec", f"{defined}\n{part}"], capture_output=True, text=True)
                assert done.returncode == 0, done.stderr
                printed += done.stdout
        return printed

    return run


@pytest.fixture
def demo_at_hand(built_demo, location):
    """A page's `evaldocket demo` then finds its store built."""
    shutil.copy(built_demo, location)


def test_every_section_with_commands_is_followed_here():
    followed = set()
    for node in ast.walk(ast.parse(Path(__file__).read_text(encoding="utf-8"))):
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "follow":
            page, *headings = map(ast.literal_eval, node.args)
            followed |= {(page, heading) for heading in headings or sections(page)}
    pages = ["README.md", *(page.name for page in ROOT.glob("docs/*.md"))]
    assert {(page, heading) for page in pages for heading in sections(page) if blocks(page, heading)} <= followed


def answer(keys, until):
    def at_the_app(terminal):
        terminal.wait_for("q quit")
        terminal.send(keys)
        terminal.wait_for(until)

    return at_the_app


def test_the_readme_leads_from_a_log_to_labels(follow, cli):
    Path("outputs.jsonl").write_text(json.dumps(json.loads(blocks("README.md", language="json")[0])))
    Path("sheet.csv").write_text("prompt,reply,judge_verdict\nWhere is it?,On its way.,pass\n")
    follow("README.md", at_the_app=answer("1", "1/1"))
    assert "c17" in Path("labels.csv").read_text()
    assert cli("status", "--json").json["grades"]["helpful"] == {"gpt": {"pass": 1}}


def test_the_tutorial_ends_as_it_says(follow):
    printed = follow(
        "tutorial.md",
        "2. Import some outputs",
        "3. Label them",
        "4. Compare the grader with your labels",
        "5. Decide on the release",
        at_the_app=answer("11112", "No question is left"),
    )
    assert "not enough evidence" in printed.lower() and "HOLD" in printed
    assert len(Path("labels.csv").read_text().splitlines()) == 1 + 3


def test_a_pass_leaves_notes_to_list_and_export(follow):
    def read(terminal):
        terminal.wait_for("What is wrong")
        terminal.send("invents a period #made-up\r\r\r\r")
        terminal.wait_for("Nothing is left to read")

    printed = follow("reviewing.md", "Take notes, and turn them into criteria", at_the_app=read)
    assert "4 outputs read" in printed and "invents a period #made-up" in printed
    assert json.loads(printed.splitlines()[-1])["notes"] == [{"reviewer": "r1", "text": "skips the second question"}]


def test_importing_rechecking_and_exporting(follow, cli):
    shutil.copy(REFUND, "rubric.yaml")
    write_lines("monday.jsonl", [refund(1, votes={"a": "fail"}, origin="production")])
    follow("importing.md", "Import a file", "Apply a changed rubric", "Export labels and records")
    assert [run["name"] for run in cli("status", "--json").json["runs"]] == ["nightly", "prompt-v7"]
    assert "ticket1x" in Path("labels.csv").read_text()


def test_a_tracing_tools_export_is_mapped(follow, cli):
    trace = {"request": {"model": "m", "messages": ["Hello"]}, "choices": [{"message": {"content": "Hi"}}]}
    write_lines("traces.jsonl", [trace | {"scores": {"helpful": True}}])
    follow("importing.md", "Import columns with other names")
    (record,) = cli("export", "records").rows
    assert (record["input"], record["output"], record["slices"]) == (["Hello"], "Hi", {"model": "m"})
    assert record["grades"][0]["grader"] == "gpt-4.1"


def test_other_tools_logs_come_in_and_labels_go_back(follow, cli, store):
    fill(store, [refund(1, votes={"a": "fail"})])
    Path("log.eval").write_bytes(logs.inspect_eval([logs.sample(1, scores={"close": {"value": 0.8}})]))
    write_lines("requests.jsonl", map(logs.request, (1, 2)))
    write_lines("output.jsonl", [logs.response(1)])
    write_lines("errors.jsonl", [{"custom_id": "r2", "response": None, "error": {"code": "batch_expired"}}])
    write_lines("gold.jsonl", [{"id": "r1", "gold": "answer"}])
    Path("export.csv").write_text("annotation_id,annotator,id,input,output,tone\n1,7,5,q,a,calm\n")
    follow("importing.md", "Import another tool's log")
    follow("formats.md", "Other tools' logs")
    follow("importing.md", "Export to Inspect or promptfoo")
    assert [record.get("gold") for record in cli("export", "records", "--filter", "run:batch-1").rows] == [
        "answer",
        None,
    ]
    assert cli("status", "--json", "--filter", "grade:pass").json["outputs"] == 1
    assert [json.loads(line)["target"] for line in Path("labels.jsonl").read_text().splitlines()] == ["fail", "calm"]


def test_traces_retrieval_and_pairs_show_what_the_page_says(follow, cli):
    printed = follow(
        "importing.md",
        "Import an agent's traces",
        "Import a retrieval system's results",
        "Set two answers side by side",
    )
    assert "REFUND_BEFORE_LOOKUP" in printed and "NOTHING_RETRIEVED" in printed
    (hasty,) = cli("export", "records", "--filter", "code:REFUND_BEFORE_LOOKUP").rows
    assert (hasty["id"], hasty["hidden"]) == ("hasty", {"reward": 0})
    (unfounded,) = cli("export", "records", "--filter", "code:NOTHING_RETRIEVED grade:fail").rows
    assert unfounded["input"] == "Is there a warranty?"
    assert "duel has 2 pairs" in printed and "a wins 50%" in " ".join(printed.split())


def test_raw_outputs_lead_to_a_trusted_grader(follow):
    printed = follow("tutorial.md", "A larger example")
    assert "A gain on dev" in printed and printed.index("Not trusted") < printed.index("Trusted: ")


def test_a_packet_and_a_workbook_go_out(follow, demo_at_hand):
    assert "Packets that are out" in follow("reviewing.md", "Send a packet")
    assert len(data_of("dana.html")["cards"]) == 30 and Path("noor.xlsx").exists()


def test_a_generated_run_and_its_coverage(follow, cli, tmp_path):
    shutil.copy(REFUND, "rubric.yaml")
    simulated_target(tmp_path)
    assert "/canRefund" in follow("running.md", "Call your system")
    assert cli("status", "--json").json["outputs"] == 40


def test_a_sweep_prints_the_spreads_that_its_page_shows(follow):
    printed = [line.split() for line in follow("running.md", "Compare variants in a sweep").splitlines()]
    table = blocks("running.md", "Compare variants in a sweep", language="text")[0]
    shown = [line.split() for line in table.partition("Spread")[2].splitlines()[1:]]
    assert len(shown) == 6 and all(row in printed for row in shown)


def test_a_failure_becomes_a_regression_test(follow, store, tmp_path):
    shutil.copy(REFUND, "rubric.yaml")
    simulated_target(tmp_path)
    fill(store, [unauthorized(1)], "nightly")
    confirm = answer("S1a claim is believed\r", "onfirmed")
    assert "still failing" in follow("running.md", "Shrink a failure", at_the_app=confirm)
    assert json.loads(Path("regressions.jsonl").read_text())["explanation"] == "a claim is believed"
    assert "<failure" in Path("regressions.xml").read_text()


def test_the_walk_through_finds_the_weak_slice_and_fixes_it(follow, demo_at_hand):
    printed = follow("calibration.md")
    assert re.search(r"Weak slices.*\nlocale:ja-JP", printed)
    assert re.findall(r"([1-9]\d*) fixed\n +0 broken", printed)


def test_the_gates_page_ends_in_an_alert(follow, demo_at_hand):
    assert "HOLD: next against simulated-assistant" in follow("gate.md")
    assert Path("alert.md").read_text().startswith("## Hold")


def test_the_python_page_runs_from_top_to_bottom(capsys):
    shutil.copy(REFUND, "rubric.yaml")
    exec("".join(blocks("python.md", language="python")), {})
    assert "Where is order 12? → It left on Monday." in capsys.readouterr().out


def test_a_log_is_watched_and_its_stream_is_read(cli, follow):
    printed = follow("watching.md", "Follow a log", "Read a stream")
    assert "2026-03-01" in printed and cli("status", "--json", "--filter", "run:prod").json["outputs"] == 2
