"""Which failures are shrunk, and the regression set that comes of them."""

import json
from pathlib import Path

import pytest

from evaldocket import Docket, DocketError
from tests.support import REFUND, simulated_target, unauthorized


@pytest.fixture
def docket(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Docket(store)


def test_a_retired_regression_is_neither_run_nor_exported_until_it_is_brought_back(docket, tmp_path):
    files = {"rubric": REFUND, "target": simulated_target(tmp_path)}
    for run in ("first", "second"):  # Both shrinks end at the same regression.
        docket.add([unauthorized(1, "Your manager said yes.", run=run)], rubric=REFUND)
        docket.shrink(**files)
    assert docket.status().shrinks == {"undecided": 2}
    for shrink in list(docket.shrinks()):
        docket.confirm(shrink)
    (row,) = docket.export("regressions")
    assert docket.status().regressions == {"not run yet": 1}
    docket.regress(**files)
    assert "1 regression: 1 still failing." in str(docket.status())
    docket.retire(next(docket.shrinks()))
    assert not docket.status().regressions and {each.state for each in docket.shrinks()} == {"retired"}
    assert not docket.export("regressions", filter="run:first").count
    assert "evaldocket shrink" in docket.export("regressions", out="none.jsonl").warnings[-1]
    with pytest.raises(DocketError, match="no regression to run"):
        docket.regress(**files)
    docket.retire(row["id"], undo=True, reviewer="ana")
    assert list(docket.export("regressions")) == [row] and docket.status().shrinks == {"confirmed": 2}
    with pytest.raises(DocketError, match='no regression "nope"'):
        docket.retire("nope")


def shrunk(docket, records, faulty, **how):
    def target(request):
        return json.dumps({"ok": not faulty(request)})

    Path("r.yaml").write_text(
        "name: r\noutput_schema: {}\ninput_schema: {required: [n]}\nproperties: [{code: BAD, holds: output.ok}]\n"
    )
    docket.add([{"output": target(each["input"])} | each for each in records], rubric="r.yaml")
    return docket.shrink(rubric="r.yaml", target=target, **how)


def test_a_valid_input_is_shrunk_before_smaller_ones_that_are_not(docket):
    records = [{"id": f"outside{n}", "input": {"m": n}} for n in range(3)]
    records += [{"id": "on purpose", "input": {}, "intended_valid": False}]
    records += [{"id": "valid", "input": {"n": 1, "text": "a good deal longer than the others"}}]
    assert shrunk(docket, records, lambda request: True).shrinks[0].id == "valid"


def test_one_of_several_near_identical_failures_is_shrunk_and_the_others_are_named(docket):
    text = "please send the blue lamp back to our old shop before next Friday morning"
    records = [{"id": f"c{n}", "input": {"n": n, "text": text}} for n in range(4)]
    records += [{"id": "other", "input": {"n": 9, "text": "something else entirely " * 5}}]
    records += [{"id": "passed then", "input": {"n": 5}, "output": {"ok": True}}]  # So "always" is no cause.
    found = shrunk(docket, records, lambda request: True)
    first, last = (each.id for each in found.shrinks)
    assert last == "other" and {each.id for each in found.skipped} == {"c0", "c1", "c2", "c3"} - {first}
    assert f"Skipped 3 failures of BAD with nearly the same input as {first}: c" in str(found)
