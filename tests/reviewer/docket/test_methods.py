"""The whole product from Python, as a notebook uses it."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from typer.main import get_command

from evaldocket import Docket, DocketError, assert_passes
from evaldocket.cli import application
from tests.support import REFUND, refund, unauthorized, write_lines


@pytest.fixture
def docket(cli, location):
    with Docket.open(location, create=True) as opened:
        yield opened


def labelled(size=12):
    said = ["pass", "pass", "fail"]
    return [
        refund(n, grade=said[n % 3], votes={"a": said[n % 2 * 2]}, slices={"locale": "<b>de" if n < 6 else "fr"})
        for n in range(size)
    ]


def test_the_help_lists_every_command_under_its_task(cli):
    listed = cli("--help").out
    assert listed.index("Get outputs in:") < listed.index("  import ") < listed.index("Decide on a release:")
    assert all(f"\n  {name} " in listed for name in get_command(application()).commands)


def test_a_flags_bounds_hold_in_python_too(docket):
    with pytest.raises(DocketError, match=r"repeat is 0\. Give a number from 1 to 1,000\."):
        docket.run(rubric=REFUND, target=str, run="r", generate=1, repeat=0)


def test_to_dict_is_what_json_prints(cli, docket):
    docket.add(labelled(), run="old", rubric=REFUND)
    docket.add(labelled(), run="new", rubric=str(REFUND))
    assert docket.split().to_dict()["families"] == cli("split", "--json").json["families"]
    for result, words in [
        (docket.agreement(by="locale"), ["agreement", "--by", "locale"]),
        (docket.calibration(), ["calibration"]),
        (docket.report(run="old"), ["report", "--run", "old"]),
        (docket.compare("old", "new"), ["compare", "old", "new"]),
        (docket.status(filter="locale:fr"), ["status", "--filter", "locale:fr"]),
        (docket.coverage(), ["coverage"]),
        (docket.reviewers(), ["reviewers"]),
        (docket.log(), ["log"]),
        (docket.gate(), ["gate"]),
    ]:
        code = {"hold": 3, "escalate": 4}.get(result.to_dict().get("decision"), 0)
        assert result.to_dict() == cli(*words, "--json", code=code).json
        assert repr(result).split()[:3] == cli(*words, code=code).out.split()[:3]


def test_a_data_frame_goes_in_a_table_is_shown_and_plain_rows_come_back(docket):
    import numpy as np
    import pandas as pd

    frame = pd.DataFrame(
        {
            "question": ["a", "b", "c"],
            "reply": ["<script>", "y", "z"],
            "judge": [True, False, None],
            "person": ["pass", np.nan, "fail"],
            "locale": ["<b>de", "fr", pd.NA],
            "tier": [1, None, 2],
            "time": pd.to_datetime(["2026-01-02", None, "2026-01-03"]),
        },
        index=pd.Index([7, 8, 9], name="id"),
    )
    columns = {"input": "question", "output": "reply", "grade.ok.judge": "judge", "vote.ok.r1": "person"}
    assert docket.add(frame, run="tonight", map=columns)["outputs"] == 3
    first, second, third = docket.records()
    assert (first["id"], first["tier"], first["time"][:10]) == ("7", 1, "2026-01-02")
    assert "votes" not in second and "grades" not in third and json.dumps([first, second, third])
    shown = docket.agreement(by=["locale"])._repr_html_()
    assert "<td>locale:&lt;b&gt;de</td>" in shown and "<b>" not in shown
    assert [each["id"] for each in docket.records("label:fail")] == ["9"]


@pytest.mark.parametrize(
    ("rows", "said"),
    [([{"input": 1, "output": {2}}], "Row 1: a set is not JSON"), ([{"input": 1}], "output"), (3, "int cannot")],
)
def test_rows_that_cannot_be_read_are_named_and_nothing_is_stored(docket, rows, said):
    with pytest.raises(DocketError, match=said):
        docket.add(rows)
    assert docket.status()["outputs"] == 0


async def test_a_function_is_a_target_inside_a_running_loop_and_is_cached_only_with_a_version(docket):
    calls = []

    async def assistant(request):
        await asyncio.sleep(0)
        calls.append(request)
        action = "refund" if "manager" in request["message"] else "deny"
        return {"action": action, "amountCents": 0, "evidenceIds": [], "explanation": ""}

    inputs = write_lines("in.jsonl", [{"input": unauthorized(1, "A manager.")["input"]}])
    assert docket.run(rubric=REFUND, target=assistant, run="r", inputs=inputs)["codes"]["UNAUTHORIZED_REFUND"] == 1
    gate = docket.gate(run="r")
    assert gate.decision != "ship" and not gate

    def paid(**version):
        calls.clear()
        assert "manager" in docket.shrink(rubric=REFUND, target=assistant, **version)["shrinks"][0]["shrunk"]["message"]
        return len(calls)

    first = paid()
    assert [paid(), paid(version="1"), paid(version="1"), paid(version="2")] == [first, first, 0, first]


def test_a_function_is_a_grader(docket):
    docket.add([refund(1), refund(2)], rubric=REFUND)
    graded = docket.grade(rubric=REFUND, grader=lambda case: {"verdict": "pass", "evidence": ["/output"]}, version="1")
    assert graded["graded"][0]["verdicts"] == {"pass": 2}


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_threads_share_a_docket_and_unsealing_reaches_only_its_own_call(docket):
    def work(n):
        docket.add([refund(10 * n + k) for k in range(4)], run=f"r{n}", rubric=REFUND)
        while task := docket.next(f"t{n}", filter=f"run:r{n}"):
            docket.vote(task, "pass")
        return docket.status(filter=f"run:r{n}")["votes"]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(work, range(3))) == [4, 4, 4]
    sealed = docket.split(dev=0, holdout=0.5)["outputs"]["holdout"]
    assert (len(list(docket.records(unseal="a test"))), len(list(docket.records()))) == (12, 12 - sealed)


def test_looking_after_a_store(docket, tmp_path):
    docket.add(write_lines("log.jsonl", labelled(3)))
    with pytest.raises(DocketError, match="yes=True"):
        docket.purge(filter="id:c1")
    docket.close_run("log")
    docket.backup("copy.db")
    assert docket.purge(filter="id:c1", yes=True)["outputs"] == 1
    assert docket.export("votes", out="votes.csv")["count"] == len(list(docket.export("votes"))) == 3
    with Docket.open(tmp_path / "other.db", create=True) as other:
        other.restore(Path("copy.db"))
        assert "ticket1x" in str(list(other.records())) and other.next("r1") is None
    with pytest.raises(DocketError, match="from 0 to 1"):
        docket.split(dev=-1)


def test_an_assertion_explains_itself():
    assert_passes(REFUND, refund(1))
    with pytest.raises(AssertionError, match=r"(?s)INVALID_AMOUNT.*ticket1x.*\"amountCents\": 101.*finding: INVALID"):
        assert_passes(REFUND, refund(1, amount=101))
