"""The logs that Inspect AI and promptfoo wrote for the scenarios of eval_tools.py."""

import os
from pathlib import Path

import pytest

from evaldocket.formats.readers import read
from evaldocket.formats.source import ReadOptions

FOLDER = Path(os.environ.get("RECORDED") or Path(__file__).parent / "recorded").resolve()
PASSED = ["pass", "pass", "pass"]
RAISED = ["javascript throws", "negated javascript throws", "python raises", "python file raises"]
RAISED += ["javascript file throws", "bad pattern", "judge rambles"]


def records_of(name):
    with (FOLDER / name).open("rb") as file:
        entries = list(read(file, name, ReadOptions()))
    assert [entry.fault for entry in entries if entry.fault] == []
    return {each.record.id if "inspect" in name else each.record.input["scenario"]: each.record for each in entries}


@pytest.fixture(scope="module")
def agent():
    return records_of("inspect-agent.json")


@pytest.fixture(scope="module")
def results():
    return records_of("promptfoo-results.json")


def verdicts(record):
    return [grade.verdict for grade in record.grades]


def lookup(order, **more):
    return {"kind": "tool", "name": "get_order", "input": {"order": order}} | (
        more or {"output": f"{order} has shipped"}
    )


@pytest.mark.parametrize(
    ("name", "output", "stop", "grades", "calls"),
    [
        ("plain", "Done.", "complete", PASSED, 1),
        ("tool loop", "Done.", "complete", PASSED, 2),
        ("reasoning", "Done.", "complete", PASSED, 1),
        ("cut off", "Do", "truncated", ["fail", "pass", "pass"], 1),
        ("refusal", "No.", "refusal", ["fail", "pass", "pass"], 1),
        ("limit", '{"order":"A1"}', "truncated", ["fail", "pass", "pass"], 3),
        ("scorer raises", "Done.", "complete", ["pass", "error", "error"], 1),
        ("judge raises", "Done.", "complete", ["pass", "pass", "error"], 1),
        ("judge rambles", "Done.", "complete", ["pass", "pass", "error"], 1),
        ("solver raises", "KeyError('customer')", "crash", [], 0),
        ("provider fails", "RuntimeError('Error code: 503')", "error", [], 0),
    ],
)
def test_an_inspect_sample_has_its_answer_its_verdicts_and_its_own_tokens(agent, name, output, stop, grades, calls):
    record = agent[name]
    assert (record.output, record.stop, verdicts(record)) == (output, stop, grades)
    assert record.extras == ({"tokens": {"input": 10 * calls, "output": 2 * calls}} if calls else {})
    assert record.slices.get("limit") == ("message" if name == "limit" else None)


@pytest.mark.parametrize(
    ("name", "between"),
    [
        ("plain", []),
        ("tool loop", [lookup("A1")]),
        ("parallel calls", [lookup("A1"), lookup("B2") | {"parallel": True}]),
        ("failed tool", [lookup("missing", error="no such order")]),
        ("reasoning", [{"kind": "other", "name": "reasoning", "output": "It is simple."}]),
    ],
)
def test_inspects_messages_are_the_steps(agent, name, between):
    assert agent[name].steps == [{"kind": "user", "output": name}, *between, {"kind": "assistant", "output": "Done."}]


def test_a_judge_that_raised_has_the_name_that_it_has_elsewhere(agent):
    assert agent["judge raises"].grades[2].grader == agent["plain"].grades[2].grader == "mockllm/judge"


def test_several_correct_choices_are_all_required():
    found = {name: (each.gold, verdicts(each)) for name, each in records_of("inspect-choices.json").items()}
    assert found == {"both": (["A", "B"], ["pass"]), "half": (["A", "B"], ["fail"])}


@pytest.mark.parametrize(
    ("name", "stop", "grades"),
    [
        ("plain", "complete", ["pass", "pass"]),
        ("false", "complete", ["pass", "fail"]),
        *((name, "complete", ["pass", "error"]) for name in [*RAISED, "judge errs", "closed question errs"]),
        ("transform throws", "error", ["error", "error"]),
        ("judge raises", "error", ["error", "error"]),
        ("cut off", "truncated", ["fail"]),
        ("refusal", "refusal", ["fail"]),
        ("parallel calls", "complete", ["fail"]),
        ("provider fails", "error", []),
    ],
)
def test_a_promptfoo_result_has_its_stop_and_its_verdicts(results, name, stop, grades):
    assert (results[name].stop, verdicts(results[name])) == (stop, grades)


def test_promptfoos_tokens_are_the_providers_alone(results):
    assert results["plain"].extras == {"tokens": {"input": 10, "output": 2}}


def test_promptfoos_csv_shows_an_assertion_that_raised_by_its_reason():
    found = records_of("promptfoo-results.csv")
    assert [verdicts(found[name]) for name in ["false", *RAISED]] == [["fail"], *[["error"]] * len(RAISED)]


def test_the_report_counts_every_assertion_that_raised(cli):
    assert "unknown keys" not in cli("import", FOLDER / "promptfoo-results.json").err
    report = cli("report", "--json").json
    assert sum(each["errors"] for each in report["criteria"]["own"]["graders"].values()) == 11
    assert report["tokens"] == {"outputs": 15, "input": 150, "output": 30}
