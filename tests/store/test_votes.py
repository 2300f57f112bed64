import pytest
from sqlalchemy import select

from evaldocket.rubrics.criteria import Criterion
from evaldocket.store.labels import Given, standing
from evaldocket.store.models import votes
from tests.support import fill, queue_for, refund, work


@pytest.mark.parametrize(
    ("given", "label", "basis", "disputed"),
    [
        ([], None, None, False),
        ([None], None, None, False),
        (["pass", None], "pass", "single", False),
        (["pass", "pass"], "pass", "unanimous", False),
        (["pass", "fail"], None, None, True),
        (["pass", "fail", "fail"], "fail", "split", True),
        (["cant_tell"], None, None, True),
        (["pass", "cant_tell"], None, None, True),
        (["pass", "pass", "cant_tell"], "pass", "split", True),
    ],
)
def test_a_label_is_the_strict_majority(given, label, basis, disputed):
    found = standing(Criterion("good").answers, [Given(*each) for each in enumerate(given)], needed=1)
    assert (found.label, found.basis, found.disputed) == (label, basis, disputed)


def test_undo_restores_the_previous_vote_and_only_appends(store):
    fill(store, [refund(1)])
    queue = queue_for(store)
    served = queue.next()
    queue.answer(served, "pass", note="first")
    queue.answer(served, "fail")
    question = queue.undo().question
    assert (question.label, question.note_of("me")) == ("pass", "first")
    assert queue.undo().question.label is None
    assert queue.undo() is None
    with store.read() as db:
        assert list(db.scalars(select(votes.c.act).order_by(votes.c.id))) == ["vote", "vote", "undo", "undo"]


def test_undo_and_redo_go_many_steps_and_survive_a_restart(store):
    fill(store, map(refund, range(6)))
    ids = [served.case.id for served in work(queue_for(store), most=4)]
    assert [queue_for(store).undo().case.id for _ in range(3)] == ids[:0:-1]
    assert [queue_for(store).redo().case.id for _ in range(2)] == ids[1:3]
    work(queue_for(store), most=1)
    assert queue_for(store).redo() is None
    assert queue_for(store).progress() == (4, 6)


def test_undo_takes_back_neither_anothers_vote_nor_an_imported_one(store):
    fill(store, [refund(1, votes={"me": "pass"}), refund(2)])
    work(queue_for(store, "other"))
    assert queue_for(store).undo() is None


@pytest.mark.parametrize(
    ("chosen", "blind"), [("", True), ("origin:unknown", True), ("grade:fail", False), ("-grade:pass", False)]
)
def test_a_filter_that_gives_the_grade_away_is_recorded(store, chosen, blind):
    fill(store, [refund(1, grade="fail")])
    queue = queue_for(store, chosen=chosen)
    (served,) = work(queue)
    assert queue.load(served.question.key).question.votes[0].blind is blind
