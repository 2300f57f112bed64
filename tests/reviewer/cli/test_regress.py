from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support import write_lines

RUBRIC = """
name: pay
output_schema:
  required: [pay, cents]
  properties: {pay: {type: boolean}, cents: {}, note: {}}
  additionalProperties: false
properties:
  - {code: AMOUNT, severity: major, holds: 'output.pay || output.cents <= 0'}
  - {code: NOT_ALLOWED, severity: critical, holds: '!output.pay'}
  - {code: WORDY, severity: minor, at: /note, holds: '!has(output.note)'}
criteria: [{id: kind, question: Is it kind}]
"""
GOOD, PAID, OLD = {"pay": False, "cents": 0}, {"pay": True, "cents": 5}, {"pay": False, "cents": 5}


@pytest.fixture
def regress(cli):
    def run(replies, *more, codes=("AMOUNT",), code=3, rubric=RUBRIC):
        """The target gives these replies in turn, times out for None, and crashes for 0."""
        Path("rubric.yaml").write_text(rubric)
        Path("app.py").write_text(
            f"import itertools\nturns = itertools.cycle({replies!r})\ndef answer(request):\n"
            "    if (reply := next(turns)) is None: raise TimeoutError\n    return reply or 1 / 0"
        )
        Path("app.yaml").write_text("{name: app, python: 'app.py:answer', concurrency: 1}")
        write_lines("r.jsonl", [{"id": each, "code": each, "input": {}, "reproduced": [5, 5]} for each in codes])
        return cli("regress", "r.jsonl", "--rubric", "rubric.yaml", "--target", "app.yaml", *more, code=code)

    return run


@pytest.mark.parametrize(
    ("old", "replies", "status", "violates"),
    [
        ("AMOUNT", [PAID], "new failure", ["NOT_ALLOWED"]),
        ("AMOUNT", [GOOD, GOOD, GOOD, PAID], "new failure", ["NOT_ALLOWED"]),
        ("AMOUNT", [GOOD, "{"], "new failure", ["PARSE_ERROR"]),
        ("AMOUNT", [PAID, OLD], "flaky", ["NOT_ALLOWED"]),
        ("AMOUNT", ["{"], "not checked", ["PARSE_ERROR"]),
        ("AMOUNT", [GOOD, {"pay": False, "cents": "five"}], "not checked", []),
        ("AMOUNT", [GOOD, OLD | {"extra": 1}], "not checked", []),
        ("AMOUNT", [GOOD, None, None, None, None], "not checked", []),
        ("AMOUNT", [GOOD | {"note": "minor"}], "fixed", []),
        ("AMOUNT", [GOOD, None], "fixed", []),
        ("AMOUNT", [GOOD, 0], "new failure", ["TARGET_CRASH"]),
        ("TARGET_CRASH", [GOOD, 0], "flaky", []),
        ("TARGET_CRASH", [GOOD], "fixed", []),
        ("PARSE_ERROR", [{"pay": False}], "new failure", ["MISSING_FIELD"]),
        ("WORDY", [GOOD | {"note": "its rule has another `at` by now"}], "still failing", []),
        ("WRONG_VALUE", [GOOD], "not checked", []),
    ],
)
def test_a_case_is_fixed_only_if_the_whole_contract_holds(regress, old, replies, status, violates):
    (row,) = regress(replies, "--json", codes=[old], code=0 if status == "fixed" else 3).json["regressions"]
    assert (row["status"], [each["code"] for each in row["violates"]]) == (status, violates)
    assert bool(row["errors"]) == (None in replies)


def test_a_new_failure_is_named_in_the_text_and_in_junit(regress):
    said = regress([PAID], "--junit", "out.xml").out
    assert "The old failure is gone, but the case now violates NOT_ALLOWED" in said and "0 of 1 fixed" in said
    assert ElementTree.parse("out.xml").find(".//failure").get("message") == "new failure: NOT_ALLOWED"


def test_a_case_that_cannot_be_checked_is_reported_alone(regress):
    rows = regress([GOOD], "--json", codes=["kind", "GONE", "AMOUNT"]).json["regressions"]
    assert [row["status"] for row in rows] == ["not checked", "not checked", "fixed"]
    assert "--grader FILE --criterion kind" in rows[0]["detail"] and "no property" in rows[1]["detail"]


def test_a_rubric_that_no_longer_parses_outputs_fixes_nothing(regress):
    assert "no output_schema" in regress(["{"], codes=["PARSE_ERROR"], rubric="name: bare").out
