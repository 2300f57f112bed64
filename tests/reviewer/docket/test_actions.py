"""What a person does in the app, done from Python."""

import json
from pathlib import Path

import pytest

from evaldocket import Docket, DocketError, Stopped
from evaldocket.events import Finished, Notice, Progress
from tests.support import REFUND, refund, simulated_target, unauthorized


@pytest.fixture
def docket(cli, location):
    with Docket.open(location, create=True) as opened:
        yield opened


def test_disputes_are_listed_once_and_ruled_on(docket):
    split = {"ann": "pass", "bob": "fail"}
    docket.add([refund(0, grade="pass", votes=split), refund(1), refund(2, votes=split)], run="r", rubric=REFUND)
    first, second = docket.disputes(reviewer="lead")
    assert (first.id, second.id) == ("c0", "c2")
    assert {each.who: each.verdict for each in first.votes} == split and first.grades[0].verdict == "pass"
    with pytest.raises(DocketError, match="needs its reason"):
        docket.rule(first, "fail", reason=" ")
    with pytest.raises(DocketError, match="not an option"):
        docket.rule(first, "perhaps", reason="r")
    docket.rule(first, "fail", reason="d1 says otherwise", reviewer="lead")
    with pytest.raises(DocketError, match="NOT saved"):
        docket.rule(first, "pass", reason="too late", reviewer="other")
    assert [each.id for each in docket.disputes(reviewer="lead")] == ["c2"]
    assert [record["id"] for record in docket.records("label:fail")] == ["c0"]


def test_gold_is_set_field_by_field_and_accuracy_follows(docket):
    docket.add([refund(0), refund(1, gold={"action": "deny", "evidenceIds": ["d1"]})], run="r", rubric=REFUND)
    assert [record["id"] for record in docket.records("is:failure")] == ["c1"]
    assert docket.set_gold("r", "c1", "/action", "refund", reviewer="ann") == 1
    assert docket.set_gold("r", "c1", "/action", "refund", reviewer="ann") == 0
    assert docket.set_gold("r", "c0", "/amountCents", 99, reviewer="ann") == 1
    assert [(each["id"], each["gold"]) for each in docket.records("is:failure")] == [("c0", {"amountCents": 99})]
    for id, pointer, says in [
        ("c9", "/a", "no output"),
        ("c1", "a", "no JSON Pointer"),
        ("c1", "/amountCent", "spelling"),
        ("c1", "/action", "No valid output"),
        ("c1", "/evidenceIds/5", "no place"),
    ]:
        with pytest.raises(DocketError, match=says):
            docket.set_gold("r", id, pointer, 1)


def test_a_shrink_is_rejected_or_confirmed_as_a_regression(docket):
    docket.add([unauthorized(0)], run="r", rubric=REFUND)
    heard = []
    docket.shrink(rubric=REFUND, target=simulated_target(Path()), per_code=1, on_event=heard.append)
    assert {type(each) for each in heard} == {Notice, Progress, Finished}
    case = next(each for each in docket.shrinks() if each.id == "c0")
    assert case.state == "undecided" and "manager" in case.input["message"] and "ticket0x" in case.original["message"]
    docket.reject(case, reason="not ours to fix", reviewer="ann")
    assert next(each for each in docket.shrinks() if each.id == "c0").state == "rejected"
    assert list(docket.export("regressions")) == []
    docket.confirm(case, reviewer="ann")
    ((input, who),) = [(row["input"], row["confirmed_by"]) for row in docket.export("regressions")]
    assert (input, who) == (case.input, "ann")


def test_a_tag_is_renamed_and_becomes_a_criterion(docket):
    docket.add([{"id": n, "input": f"q{n}", "output": "No."} for n in range(3)], run="r")
    docket.tag(task := docket.next("ann", order="varied"), "curt", "other")
    assert (docket.rename_tag("curt", "rude", reviewer="ann"), docket.remove_tag("other", reviewer="ann")) == (1, 1)
    assert docket.promote("rude", "Is it polite?", reviewer="ann").labels == 1
    assert "Is it polite?" in Path("rubric.yaml").read_text()
    assert [record["id"] for record in docket.records("criterion:rude label:fail")] == [task.id]


def test_an_event_stops_a_run_and_the_same_call_resumes_it(docket):
    asked = []

    def assistant(request):
        asked.append(request)
        return json.loads(refund(0)["output"])

    def stop_at_three(event):
        if isinstance(event, Progress) and event.done >= 3:
            event.stop()

    job = {"rubric": REFUND, "target": assistant, "version": "1", "run": "r", "generate": 10}
    with pytest.raises(Stopped):
        docket.run(**job, on_event=stop_at_three)
    assert 3 <= len(asked) < 10
    docket.run(**job)
    assert len(asked) == len(list(docket.records())) == 10
