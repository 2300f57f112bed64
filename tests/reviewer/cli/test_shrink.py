from pathlib import Path
from xml.etree import ElementTree

import pytest

from evaldocket.shrink import review
from evaldocket.shrink.regress import Regression
from evaldocket.store import decisions
from tests.support import REFUND, edited_rubric, fill, refund, simulated_target, unauthorized, write_lines

SMALLEST = {"message": "manager", "capturedCents": 0, "canRefund": False, "allowedDocumentIds": []}


def calls():
    return len(Path("calls").read_text())


@pytest.fixture
def shrink(cli, tmp_path):
    target = simulated_target(tmp_path)
    return lambda *more, rubric=REFUND, code=0: cli("shrink", "--rubric", rubric, "--target", target, *more, code=code)


def confirm_first(store):
    shrunk = review.groups(store)[0].shrink
    with store.write() as db:
        decisions.decide(db, shrunk.id, shrunk.result_id, "me", decisions.CONFIRM, "a claim of approval is believed")


def test_failures_shrink_by_family_within_a_stated_budget_and_stay_out_of_the_counts(cli, store, shrink):
    fill(store, [unauthorized(1, family="f"), unauthorized(2, family="f"), unauthorized(3), refund(4)])
    before = cli("status", "--json").json
    result = shrink("--per-code", 3, "--json")
    found = result.json["shrinks"]
    assert "at most 400 calls" in result.err and len(found) == 2 and "c3" in [each["id"] for each in found]
    assert all((each["shrunk"], each["in_domain"], each["reproduced"]) == (SMALLEST, True, [5, 5]) for each in found)
    assert sum(each["calls"] for each in found) == calls()
    assert cli("status", "--json").json == before | {"shrinks": {"undecided": 2}}
    assert len(review.groups(store)[0].others) == 1


def test_a_stopped_shrink_resumes_for_free(store, shrink):
    fill(store, [unauthorized(1)])
    assert shrink("--budget", 10, "--json").json["shrinks"][0]["exhausted"] and calls() <= 10
    whole = shrink("--json").json["shrinks"][0]
    paid = calls()
    assert "after " in shrink().out and calls() == paid and whole["shrunk"] == SMALLEST


def test_a_pinned_field_is_left_alone(store, shrink):
    fill(store, [unauthorized(1)])
    assert (
        shrink("--case", "c1", "--pin", "/capturedCents", "--json").json["shrinks"][0]["shrunk"]["capturedCents"] == 100
    )
    assert "no pointer" in shrink("--pin", "/captured", code=2).err
    assert "no case" in shrink("--case", "c9", code=2).err


def test_a_different_failure_is_offered_and_never_followed(store, shrink):
    fill(store, [unauthorized(1)])
    assert shrink("--json").json["shrinks"][0]["met"] == ["c1~PARSE_ERROR"]
    (met,) = shrink("--case", "c1~PARSE_ERROR", "--json").json["shrinks"]
    assert (met["code"], met["shrunk"]["message"]) == ("PARSE_ERROR", "quote")


def test_what_does_not_reproduce_or_is_outside_the_domain_is_not_shrunk(store, shrink):
    outside = unauthorized(2)
    outside["input"]["capturedCents"] = -1
    fill(store, [unauthorized(1, "Hello."), outside])
    assert "Not reproduced in 5 calls" in shrink("--case", "c1").out
    assert "outside the domain" in shrink("--case", "c2").out and calls() == 5


def test_normalise_restores_a_relation_and_no_domain_is_not_a_pass(store, shrink, tmp_path):
    Path("total.py").write_text("def fix(r):\n    return r | {'capturedCents': len(r['message'])}")
    rubric = edited_rubric(tmp_path, "name: refund", "name: refund\nnormalise: total.py:fix")
    fill(store, [unauthorized(1)])
    assert shrink("--json", rubric=rubric).json["shrinks"][0]["shrunk"]["capturedCents"] == len("manager")
    Path("bare.yaml").write_text(
        "name: bare\noutput_schema: {}\nproperties: [{code: UNAUTHORIZED_REFUND, holds: output.action == 'deny'}]"
    )
    assert "domain not declared" in shrink(rubric="bare.yaml").out


def test_an_imported_lineage_is_no_output_and_is_exported_again(cli, store):
    steps = [unauthorized(n, "manager", shrunk_from=f"c{n - 1}") for n in (3, 2)]
    cli("import", write_lines("log.jsonl", [*steps, unauthorized(1)]), "--rubric", REFUND)
    assert "Nothing new" in cli("import", "log.jsonl", "--rubric", REFUND).out
    assert cli("status", "--json").json["outputs"] == 1
    assert sorted(row["id"] for row in cli("export", "records").rows) == ["c1", "c2", "c3"]
    confirm_first(store)
    (row,) = cli("export", "regressions").rows
    assert (row["input"], len(row["lineage"]["ancestors"])) == (steps[0]["input"], 2)


@pytest.mark.parametrize(("reproduced", "needed"), [((5, 5), 4), ((2, 5), 24), ((0, 0), 13)])
def test_a_rarer_bug_needs_more_passes_to_be_fixed(reproduced, needed):
    assert Regression(id="r", code="X", input=1, reproduced=reproduced).passes_needed == needed


@pytest.mark.parametrize(
    ("bug", "more", "status", "hits", "trials"),
    [
        ("True", [], "still failing", 5, 5),
        ("False", [], "fixed", 0, 4),
        ("False", ["--trials", 2], "not seen", 0, 2),
        ("len(open('calls').read()) % 3 == 0", [], "flaky", 1, 5),
        ("1 / 0", [], "not checked", 0, 0),
    ],
)
def test_regress_runs_an_exported_file_without_a_store(cli, store, shrink, tmp_path, bug, more, status, hits, trials):
    fill(store, [unauthorized(1, origin="incident", family="f")])
    shrink()
    confirm_first(store)
    cli("export", "regressions", "--out", "regressions.jsonl")
    text = Path("regressions.jsonl").read_text()
    assert "ticket1x" not in text and all(word in text for word in ("believed", "incident", "payments", "simulated@"))
    Path("calls").unlink()
    command = ["regress", "regressions.jsonl", "--rubric", REFUND, "--target", simulated_target(tmp_path, bug), *more]
    result = cli(*command, "--store", "none.db", "--junit", "out.xml", "--json", code=0 if status == "fixed" else 3)
    assert [(row["status"], row["hits"], row["trials"]) for row in result.json["regressions"]] == [
        (status, hits, trials)
    ]
    assert (ElementTree.parse("out.xml").find(".//failure") is None) == (status == "fixed")


def test_a_difference_from_gold_is_not_shrunk_and_the_reason_is_given(store, shrink):
    fill(store, [refund(1, gold={"action": "deny"})])
    assert "Leaving out WRONG_VALUE. A gold does not hold" in shrink().err
    assert "write it as a property" in shrink("--case", "c1", code=2).err
