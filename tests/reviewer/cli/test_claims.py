"""A command that had nothing to go on must not look as if all were well."""

import io
import sys
from pathlib import Path

import pytest

from evaldocket import check
from evaldocket.shrink import review
from evaldocket.store import decisions, shrinks
from tests.support import REFUND, edited_rubric, fill, refund, simulated_target, unauthorized, write_lines


def test_a_run_of_nothing_but_errors_is_no_success(cli, tmp_path):
    write_lines("in.jsonl", [{"input": unauthorized(1)["input"]}])
    words = ("run", "--rubric", REFUND, "--target", simulated_target(tmp_path, "1 / 0"), "--run=r", "--inputs=in.jsonl")
    assert "ZeroDivisionError" in cli(*words, code=4).err
    assert "No call" in cli(*words, code=4).err


def test_a_replay_that_never_reached_the_check_is_not_called_unreproduced(cli, store, tmp_path):
    fill(store, [unauthorized(1, "I quote.")])
    said = cli("shrink", "--rubric", REFUND, "--target", simulated_target(tmp_path)).out
    assert "Not checked: 5 of 5 replies never reached the check, because of PARSE_ERROR" in said


def test_a_fresh_shrink_pays_again_and_is_tallied_apart(cli, store, tmp_path):
    fill(store, [unauthorized(1, "manager")])
    Path("bug").touch()
    words = ("shrink", "--rubric", REFUND, "--target", simulated_target(tmp_path, "pathlib.Path('bug').exists()"))
    cli(*words)
    Path("bug").unlink()
    found = [cli(*words, "--json", *more).json["shrinks"][0] for more in ([], ["--fresh"], [])]
    assert [(each["replayed"], each["calls"]) for each in found] == [([5, 5], 0), ([0, 5], 5), ([0, 5], 0)]
    with store.read() as db:
        first = shrinks.steps_of(db, review.groups(store)[0].shrink.id)
    assert next(iter(first.values())).tally() == (5, 5)


def test_regress_counts_the_regressions_that_the_seal_hides(cli, store, tmp_path):
    tools = ("--rubric", REFUND, "--target", simulated_target(tmp_path))
    write_lines("in.jsonl", [{"input": unauthorized(1, "manager")["input"]}])
    cli("run", *tools, "--run=r", "--inputs=in.jsonl", "--sealed")
    assert "Nothing was shrunk" in cli("shrink", *tools).err
    cli("shrink", *tools, "--unseal", "to fix it")
    with store.write() as db:
        shrink_id, step_id = db.exec_driver_sql("SELECT id, result_id FROM shrinks ORDER BY id").first()
        decisions.decide(db, shrink_id, step_id, "me", decisions.CONFIRM, "it is believed")
    assert "Leaving out 1 regression in the holdout" in cli("regress", *tools, code=2).err
    assert cli("regress", *tools, "--unseal", "release", "--json", code=3).json["sealed"] == 0


@pytest.mark.parametrize("text", [b"", b"\n\n", b"[]", b"input,output\n"])
def test_check_does_not_pass_an_empty_input(cli, monkeypatch, text):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text)))
    assert "stdin" in cli("check", "--rubric", REFUND, "--strict", code=2).err


def test_check_says_when_its_rubric_checks_nothing(cli, monkeypatch):
    Path("bare.yaml").write_text("name: bare")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b'{"input": 1, "output": "{"}\n')))
    assert "no output_schema and no property" in cli("check", "--rubric", "bare.yaml", "--strict").err


def test_check_in_python_follows_an_edit_to_a_rule_or_a_schema(tmp_path):
    rubric, record = tmp_path / "rubric.yaml", {"input": 1, "output": "2"}
    rubric.write_text("{name: r, output_schema: out.json, properties: [{code: RULE, python: 'rules.py:ok'}]}")
    found = []
    for schema, holds in (("{}", True), ("{}", False), ('{"type": "object"}', False)):
        (tmp_path / "out.json").write_text(schema)
        (tmp_path / "rules.py").write_text(f"ok = lambda input, output: {holds}")
        found.append([each["code"] for each in check(rubric, record)])
    assert found == [[], ["RULE"], ["WRONG_TYPE"]]


def test_recheck_says_when_there_is_no_run_or_a_rule_broke(cli, store, tmp_path):
    assert "no run yet" in cli("recheck", "--rubric", REFUND, code=2).err
    fill(store, [refund(1)])
    broken = edited_rubric(tmp_path, "\nproperties:\n", "\nproperties:\n  - {code: ODD, holds: 1 / 0 > 1}\n")
    assert "A rule was not evaluated on 1 output" in cli("recheck", "--rubric", broken).err


def test_coverage_of_nothing_is_an_error(cli, store):
    fill(store, [refund(1)])
    assert "No output matches" in cli("coverage", "--filter", "id:none", code=2).err
