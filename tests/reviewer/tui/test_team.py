"""Second opinions, assignments, saved filters, and the smaller things that a team needs."""

import pytest

from evaldocket import Docket, DocketError
from evaldocket.store.queries.selection import select_from
from tests.support import REFUND, edited_rubric, fill, refund

BOTH = pytest.mark.parametrize("database", ["sqlite", "postgres"])


def answered(docket, reviewer, most=100, **asked):
    ids = []
    while len(ids) < most and (task := docket.next(reviewer, **asked)):
        docket.vote(task, "pass")
        ids.append(task.id)
    return ids


def listed(docket, filter):
    return sorted(record["id"] for record in docket.records(filter))


@BOTH
def test_a_second_opinion_comes_first_for_somebody_else_and_outlives_a_recheck(store, tmp_path):
    fill(store, [refund(n, votes={"ana": "fail"} if n < 2 else None) for n in range(30)])
    with Docket(store) as docket:
        assert docket.second_opinion("id:c1", reviewer="ana") == 1
        docket.recheck(rubric=edited_rubric(tmp_path, "name: refund", "name: other"))
        assert "c1" not in answered(docket, "ana", 3)
        assert answered(docket, "bob", 1) == ["c1"]
        assert [dispute.id for dispute in docket.disputes(reviewer="cy")] == ["c1"]


def test_a_second_opinion_can_be_withdrawn_and_needs_a_filter(store):
    fill(store, [refund(n, votes={"ana": "pass"}) for n in range(3)])
    with Docket(store) as docket:
        docket.reviewers(second_opinion=True, filter="is:labelled")
        docket.reviewers(second_opinion=False, filter="-id:c2")
        assert answered(docket, "bob") == ["c2"]
        with pytest.raises(DocketError, match="Say which cases"):
            docket.second_opinion("")


@BOTH
def test_an_assignment_is_served_first_and_then_the_rest(store):
    fill(store, [refund(n, slices={"locale": "de" if n % 4 == 0 else "en"}) for n in range(12)])
    with Docket(store) as docket:
        docket.assign("locale:de", "dana", reviewer="ana")
        assert [(each.reviewer, each.left) for each in docket.reviewers().assignments] == [("dana", 3)]
        order = answered(docket, "dana")
        assert sorted(order[:3]) == ["c0", "c4", "c8"] and len(order) == 12
        assert docket.reviewers(unassign="Dana").assignments == []


def test_votes_under_an_assignment_that_tells_the_grade_are_not_blind(store, votes):
    fill(store, [refund(0, grade="pass"), refund(1, grade="fail")])
    with Docket(store) as docket:
        docket.assign("grade:fail", "dana")
        answered(docket, "dana")
    assert {vote["id"]: vote["blind"] for vote in votes()} == {"c0": True, "c1": False}


def test_by_and_saved_filters_and_a_slice_that_outranks_them(store, monkeypatch):
    monkeypatch.setenv("EVALDOCKET_REVIEWER", "ana")
    fill(store, [refund(0, votes={"ana": "pass"}, grade="fail"), refund(1, votes={"bob": "pass"}), refund(2)])
    with Docket(store) as docket:
        assert listed(docket, "by:me") == ["c0"] and listed(docket, "is:labelled -by:me") == ["c1"]
        docket.reviewers(save_filter="Mine", filter="by:me")
        docket.reviewers(save_filter="failed", filter="saved:mine grade:fail")
        monkeypatch.setenv("EVALDOCKET_REVIEWER", "bob")
        assert listed(docket, "saved:mine") == ["c1"] and listed(docket, "-saved:mine") == ["c0", "c2"]
        with pytest.raises(DocketError, match="cannot be negated"):
            listed(docket, "-saved:failed")
        with pytest.raises(DocketError, match='Did you mean "mine"'):
            listed(docket, "saved:mien")
        fill(store, [refund(3, slices={"by": "me"})], run="other")
        assert listed(docket, "by:me") == ["c3"]


async def test_l_serves_what_others_have_labelled_and_the_votes_stay_blind(opened, store, votes):
    fill(store, [refund(n, votes={"ana": "pass"}) for n in range(2)])
    async with opened() as app:
        assert "Others have labelled these" in await app.keys("Cl")
        assert "No question is left" in await app.keys("21")
    assert [vote["blind"] for vote in votes() if vote["reviewer"] == "me"] == [True, True]


async def test_the_palette_asks_assigns_and_saves(opened, store):
    fill(store, [refund(n) for n in range(2)])
    async with opened() as app:
        assert "one more vote on 1 question" in await app.keys(":second", "<enter>")
        assert "bob will be served id:c1" in await app.keys(":assign", "<enter>", "id:c1", "<enter>", "bob", "<enter>")
        await app.keys(":save filter", "<enter>", "id:c0", "<enter>", "first", "<enter>")
        assert "1 output · id:c0" in await app.keys(":saved:first", "<enter>")


async def test_a_screen_names_its_own_jobs_and_hands_them_its_filter(opened, store):
    fill(store, [refund(n) for n in range(2)])
    async with opened() as app:
        assert ": export, packet…" in await app.keys("C/id:c1", "<enter>")
        assert "evaldocket export --filter id:c1" in await app.keys(":", "<enter>")


async def test_two_typed_words_are_one_tag(opened, store):
    fill(store, [refund(0)])
    async with opened() as app:
        await app.keys("#Wrong amount, rude", "<enter>", "#too long", "<enter>")
        assert app.app.session.tags().keys() == {"wrong-amount", "rude", "too-long"}
    with store.read() as db:
        assert select_from(store, "tag:wrong-amount").count(db) == 1


async def test_a_pair_s_sides_have_one_name_and_a_long_input_takes_the_free_rows(opened, store):
    asked = "\n".join(f"line {n}" for n in range(12))
    grades = [{"criterion": "better", "grader": "judge", "verdict": "a"}]
    fill(
        store, [{"id": "p", "input": asked, "output": "Yes", "versus": {"output": "No"}, "grades": grades}], rubric=None
    )
    async with opened() as app:
        assert "line 11" in app.text
        side = "Left" if app.text.index("Yes") < app.text.index("No ") else "Right"
        assert f"✓ Left on p · judge said {side}" in await app.keys("1")


async def test_a_recheck_says_why_the_progress_changed(opened, store, tmp_path):
    fill(store, [refund(n, votes={"me": "pass"} if n else None) for n in range(3)])
    rubric = tmp_path / "changed.yaml"
    rubric.write_text(REFUND.read_text().replace("question: ", "question: Really? "))
    async with opened() as app:
        with Docket(store) as docket:
            (done,) = docket.recheck(rubric=rubric).runs
        assert (done.waiting_before, done.waiting) == ({"supported": 1}, {"supported": 3})
        assert "run was rechecked, so 2/3 is now 0/3" in await app.keys("CR")
