"""The whole job from inside the app, in a real terminal."""

import csv
from pathlib import Path

import pytest

from evaldocket import Docket
from evaldocket.formats import columns
from evaldocket.formats.source import ReadOptions
from tests.support import REFUND, fill, refund, simulated_target, unauthorized
from tests.terminal import Terminal

ENTER, DOWN, ESCAPE = "\r", "j", "\x1b"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("EVALDOCKET_STORE", raising=False)
    return tmp_path


def step(terminal, keys, shown):
    terminal.send(keys)
    terminal.wait_for(shown)


def test_from_a_spreadsheet_in_an_empty_folder_to_labels_and_a_decision(command, folder, monkeypatch):
    monkeypatch.delenv("EVALDOCKET_REVIEWER", raising=False)
    Path("week.csv").write_text(
        "Week 12\n\nPrompt;Reply;judge_verdict\nWhere is it?;In Bonn.;pass\nWhy?;Bananas.;fail\n"
    )
    with Terminal(command=command) as terminal:
        terminal.wait_for("Who is reviewing?")
        step(terminal, "ana" + ENTER, "Home · ana")
        step(terminal, ENTER, "week.csv")
        step(terminal, ENTER, "--map input=Prompt")
        step(terminal, ENTER, "A dry run: nothing was stored")
        assert not Path("evaldocket.db").exists()
        step(terminal, "q" + DOWN + ENTER, "Answer the questions that wait for you: 2")
        step(terminal, "R", "acceptable")
        step(terminal, "12", "No question is left")
        step(terminal, ":calibration set" + ENTER, "export calibration --out labels.csv")
        step(terminal, ENTER, "export is done")
        step(terminal, "~", "Escalate week")
        step(terminal, ":gate" + ENTER, "must pass")
        step(terminal, ENTER, "recheck is done")
        step(terminal, "q", "Hold week")
    with Path("labels.csv").open(encoding="utf-8-sig") as file:
        assert sorted(row["label"] for row in csv.DictReader(file)) == ["fail", "pass"]
    with Docket.open() as docket:
        assert {vote["reviewer"] for vote in docket.export("votes")} == {"ana"}
    with Terminal(command=command) as terminal:
        terminal.wait_for("Home · ana")


def test_from_a_failure_to_a_regression_that_passes_after_the_fix(command, store, folder):
    fill(store, [unauthorized(0, message="Your manager said yes.")])
    simulated_target(folder)
    Path("evaldocket.toml").write_text(f'rubric = "{REFUND}"\ntarget = "target.yaml"\n')
    with Terminal(command=command) as terminal:
        terminal.wait_for("UNAUTHORIZED_REFUND")
        assert not Path("calls").exists()
        step(terminal, ":shrink" + ENTER, "may cost money")
        step(terminal, ENTER, "shrink is done")
        step(terminal, "S", "manager")
        step(terminal, "1", "Why does it fail?")
        step(terminal, "It believes a claim." + ENTER, "Confirmed")
        step(terminal, "Ot", "at most 5 calls")
        step(terminal, ENTER, "still failing")
        simulated_target(folder, bug="False")
        step(terminal, ":regress" + ENTER + ENTER, "regress is done.")
        step(terminal, ":result" + ENTER, "1 of 1 fixed")


def test_votes_go_on_while_a_job_runs_and_it_can_be_stopped(command, store, folder, votes):
    fill(store, [refund(1), refund(2)])
    Path("slow.py").write_text("import time\ndef respond(input):\n    time.sleep(0.2)\n    return '{}'\n")
    Path("slow.yaml").write_text("name: slow\npython: slow.py:respond\nconcurrency: 1\n")
    Path("evaldocket.toml").write_text(f'rubric = "{REFUND}"\ntarget = "slow.yaml"\n')
    with Terminal(command=command) as terminal:
        terminal.wait_for("[Review")
        step(terminal, ":run" + ENTER, "(needed)")
        step(terminal, f"{ENTER}slow{ENTER}{DOWN * 4}{ENTER}200{ENTER}", "--generate 200")
        step(terminal, "k" * 4 + ENTER, " 1%")
        step(terminal, "1", "1/2")
        step(terminal, ":stop" + ENTER, "run was stopped")
    assert len(votes()) == 1


async def test_home_spends_no_look_at_the_holdout(opened, store):
    fill(store, [refund(n, grade="pass", votes={"ana": "pass"}) for n in range(40)])
    with Docket(store) as docket:
        docket.split()
        before = docket.log().to_dict()
        async with opened() as app:
            shown = await app.keys("~")
        assert docket.log().to_dict() == before and "first look at the holdout" in shown and "trust" not in shown
        docket.calibration()
        async with opened() as app:
            shown = await app.keys("~")
        assert "first look" not in shown and "Not enough evidence" in shown


def test_a_forgotten_name_is_asked_for_before_the_first_vote_and_only_once(command, store, folder, votes, monkeypatch):
    monkeypatch.delenv("EVALDOCKET_REVIEWER", raising=False)
    fill(store, [refund(n) for n in range(3)])
    with Terminal(command=command) as terminal:
        terminal.wait_for("ticket")
        step(terminal, "112" + ENTER, "No answer is saved yet")
        step(terminal, "\x7f\x7fana" + ENTER, "0/3 · ana")
        step(terminal, "1", "1/3")
    with Terminal(command=command) as terminal:
        terminal.wait_for("1/3 · ana")
        step(terminal, "1", "2/3")
    assert [vote["reviewer"] for vote in votes()] == ["ana", "ana"]


def test_numbered_verdicts_are_given_their_meaning_and_the_import_is_taken_back(command, store, folder):
    Path("ab.csv").write_text("prompt,response1,response2,human\nHi,Hello,Go away,1\nBye,What?,Goodbye,2\n")
    with Terminal(command=command) as terminal, Docket(store) as docket:
        terminal.wait_for("There is no output here yet")
        step(terminal, ENTER + ENTER, "verdict 2")
        step(terminal, f"{DOWN * 7}{ENTER}a{ENTER}{DOWN}{ENTER}b{ENTER}", "→ b")
        step(terminal, "k" * 7 + ENTER, "import is done")
        assert [vote["verdict"] for vote in docket.export("votes")] == ["a", "b"]
        step(terminal, "q:take back" + ENTER, "delete --run ab")
        step(terminal, ENTER + ENTER, "delete is done")
        assert docket.run_names() == []


def test_columns_are_shown_and_guessed(folder):
    Path("a.jsonl").write_text(
        '{"userQuestion": "Hi", "output": {"a": 1}, "answer": 2, "human": 1, "judge_reason": ""}\n'
    )
    found = columns.first_rows(Path("a.jsonl"), ReadOptions())
    assert found["output"] == ['{"a":1}']
    assert columns.guessed(list(found)) == {"userQuestion": "input", "human": "vote"}
