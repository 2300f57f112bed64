"""Casting, deferring, ruling, undoing and redoing. Each appends to the history."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from evaldocket.rubrics.criteria import CANT_TELL
from evaldocket.store.columns import insert_rows
from evaldocket.store.database import upsert
from evaldocket.store.labels import RULE, UNRULE, rulings_that_stand, settle
from evaldocket.store.models import answers, picked, steps, tasks, votes

# Casting, deferring, undoing and redoing. Each appends to the history; nothing in it is ever changed.

VOTE, DEFER, NOTE, LOOK, UNDO, REDO, PRACTICE = "vote", "defer", "note", "look", "undo", "redo", "practice"
_copy = votes.alias()
# A vote that a later version of its question adopted is counted there, and not a second time here.
CAST = (
    answers.c.verdict.is_not(None)
    & ~select(_copy.c.id).where(_copy.c.about_id == answers.c.vote_id, _copy.c.act == VOTE).exists()
)


class TaskKey(NamedTuple):
    output_id: int
    criterion_id: int


class Imported(NamedTuple):
    output_id: int
    criterion_id: int
    reviewer: str
    verdict: str
    note: str
    ruling: bool = False
    blind: bool | None = None


def _mine(table: Any) -> Any:
    return [table.c[name] == bindparam(name) for name in ("output_id", "criterion_id", "reviewer")]


_APPEND = insert(votes).returning(votes.c.id, sort_by_parameter_order=True)
_CURRENT = select(answers.c.vote_id).where(*_mine(answers))
_FORGET_REDO = delete(steps).where(steps.c.reviewer == bindparam("reviewer"), steps.c.undone)
_PUSH = insert(steps)
_LOCK = select(tasks.c.needed).where(tasks.c.output_id == bindparam("output_id")).order_by(tasks.c.criterion_id)
_LOCK = _LOCK.with_for_update()


def _lock(db: Connection, key: dict[str, Any], note: str = "") -> str:
    """On PostgreSQL, two votes at once must not each count the other out. A purged case takes no note."""
    return note if all(db.scalars(_LOCK, key).all()) else ""


def cast(
    db: Connection,
    task: TaskKey,
    reviewer: str,
    verdict: str | None,
    *,
    note: str = "",
    blind: bool = True,
    seconds: float | None = None,
    swapped: bool | None = None,
) -> None:
    """Make this the reviewer's answer; with no verdict, a deferral."""
    key = task._asdict() | {"reviewer": reviewer}
    note = _lock(db, key, note)
    replaced = db.scalar(_CURRENT, key)
    act = DEFER if verdict is None else VOTE
    vote_id = _append(db, key, act, verdict=verdict, note=note, blind=blind, seconds=seconds, swapped=swapped)
    db.execute(upsert(db, answers), key | {"vote_id": vote_id, "verdict": verdict})
    db.execute(_FORGET_REDO, key)
    db.execute(_PUSH, {"vote_id": vote_id, "reviewer": reviewer, "replaced_id": replaced, "undone": False})
    settle(db, [task.output_id])


def withdraw(db: Connection, task: TaskKey, reviewer: str) -> None:
    """Take back the reviewer's answer or deferral on one task, so that they have given none."""
    key = task._asdict() | {"reviewer": reviewer}
    _lock(db, key)
    _append(db, key, UNDO, about_id=db.scalar(_CURRENT, key))
    db.execute(delete(answers).where(*_mine(answers)), key)
    db.execute(delete(steps).where(steps.c.vote_id.in_(select(votes.c.id).where(*_mine(votes)))), key)
    settle(db, [task.output_id])


def keep_note(db: Connection, task: TaskKey, reviewer: str, note: str) -> None:
    """Keep a note that has no vote yet, so that quitting does not lose it."""
    key = task._asdict() | {"reviewer": reviewer}
    _append(db, key, NOTE, note=_lock(db, key, note))


def record_look(db: Connection, task: TaskKey, reviewer: str) -> None:
    """The reviewer saw the grades or the other votes, so no later vote of theirs on this task is blind."""
    _append(db, task._asdict() | {"reviewer": reviewer}, LOOK)


def practise(db: Connection, task: TaskKey, reviewer: str, verdict: str | None, note: str) -> None:
    """A vote that is kept in the history, and counts for nothing."""
    _append(db, task._asdict() | {"reviewer": reviewer}, PRACTICE, verdict=verdict, note=note)


def rule(db: Connection, task: TaskKey, adjudicator: str, verdict: str | None, reason: str) -> None:
    """Give the final answer; with no verdict, rule that the question itself is unclear."""
    key = task._asdict() | {"reviewer": adjudicator}
    _append(db, key, RULE, verdict=verdict, note=_lock(db, key, reason))
    settle(db, [task.output_id])


def unrule(db: Connection, adjudicator: str) -> tuple[TaskKey, str | None, str] | None:
    """Take back the adjudicator's last ruling, and give its task, verdict and reason. One that it replaced is back."""
    mine = select(votes).where(votes.c.reviewer == adjudicator, votes.c.act.in_([RULE, UNRULE]))
    history = {row.id: row for row in db.execute(mine.order_by(votes.c.id))}
    if not (standing := rulings_that_stand((row.id, row.act, row.about_id) for row in history.values())):
        return None
    last = history[standing[-1]]
    task = TaskKey(last.output_id, last.criterion_id)
    take_back(db, task, adjudicator, last.id)
    return task, last.verdict, last.note


def take_back(db: Connection, task: TaskKey, adjudicator: str, ruling_id: int | None) -> None:
    key = task._asdict() | {"reviewer": adjudicator}
    _lock(db, key)
    _append(db, key, UNRULE, about_id=ruling_id)
    settle(db, [task.output_id])


def undo(db: Connection, reviewer: str) -> TaskKey | None:
    """Take back the reviewer's last answer, restoring the one that it replaced."""
    return _step(db, reviewer, UNDO)


def redo(db: Connection, reviewer: str) -> TaskKey | None:
    return _step(db, reviewer, REDO)


def _step(db: Connection, reviewer: str, act: str) -> TaskKey | None:
    undoing = act == UNDO
    stack = select(steps.c.vote_id, steps.c.replaced_id, votes.c.output_id, votes.c.criterion_id)
    stack = stack.join(votes, votes.c.id == steps.c.vote_id).where(steps.c.reviewer == reviewer)
    stack = stack.where(~steps.c.undone if undoing else steps.c.undone)
    top = db.execute(stack.order_by(steps.c.vote_id.desc() if undoing else steps.c.vote_id).limit(1)).first()
    if top is None:
        return None
    task = TaskKey(top.output_id, top.criterion_id)
    key = task._asdict() | {"reviewer": reviewer}
    _lock(db, key)
    _append(db, key, act, about_id=top.vote_id)
    db.execute(update(steps).where(steps.c.vote_id == top.vote_id).values(undone=undoing))
    if restored := top.replaced_id if undoing else top.vote_id:
        verdict = db.scalar(select(votes.c.verdict).where(votes.c.id == restored))
        db.execute(upsert(db, answers), key | {"vote_id": restored, "verdict": verdict})
    else:
        db.execute(delete(answers).where(*_mine(answers)), key)
    settle(db, [task.output_id])
    return task


def adopt(db: Connection, event_id: int, criterion_id: int, verdict: str | None) -> None:
    """Repeat a vote or a ruling under another version of its question. The caller settles the task."""
    row = db.execute(select(votes).where(votes.c.id == event_id)).one()._asdict()
    row |= {"criterion_id": criterion_id, "verdict": verdict, "about_id": row.pop("id")}
    row["vote_id"] = db.execute(_APPEND, row).scalar_one()
    if row["act"] == VOTE:
        db.execute(upsert(db, answers), {column.name: row[column.name] for column in answers.c})
        db.execute(delete(steps).where(steps.c.vote_id == event_id))  # Undoing the original would leave the copy.


def import_votes(db: Connection, given: Sequence[Imported]) -> tuple[int, int]:
    """Add the votes and rulings that the history lacks. Returns how many votes, and how many were changed since."""
    if not given:
        return 0, 0
    output_ids = {vote.output_id for vote in given}
    seen = _in_history(db, output_ids, VOTE)
    seen |= {(*vote[:4], "") for vote in seen}  # A copy of a vote that has lost its note is not a new vote.
    standing = select(*(answers.c[name] for name in Imported._fields[:4])).where(answers.c.output_id.in_(output_ids))
    current = {tuple(row) for row in db.execute(standing)}
    last = {vote[:3]: vote for vote in given if not vote.ruling}.values()
    superseded = sum(vote[:5] in seen and vote[:4] not in current for vote in last)
    rulings = new_rulings(db, given)
    new = [each for each in dict.fromkeys(given) if (each in rulings if each.ruling else each[:5] not in seen)]
    if new:
        ids = db.scalars(_APPEND, [_history_row(each) for each in new]).all()
        rows = {vote[:3]: vote._asdict() | {"vote_id": n} for n, vote in zip(ids, new, strict=True) if not vote.ruling}
        if rows:
            db.execute(upsert(db, answers), [{c.name: row[c.name] for c in answers.c} for row in rows.values()])
        settle(db, output_ids)
    return len(new) - len(rulings), superseded


def new_rulings(db: Connection, given: Sequence[Imported]) -> set[Imported]:
    """The rulings among these that the history lacks. One that was since undone or replaced is not new."""
    rulings = {each for each in given if each.ruling}
    seen = _in_history(db, {each.output_id for each in rulings}, RULE) if rulings else set()
    return {each for each in rulings if (*each[:3], _history_row(each)["verdict"], each.note) not in seen}


def _in_history(db: Connection, output_ids: set[int], act: str) -> set[tuple[Any, ...]]:
    history = select(*(votes.c[name] for name in Imported._fields[:5])).where(votes.c.output_id.in_(output_ids))
    return {tuple(row) for row in db.execute(history.where(votes.c.act == act))}


def _history_row(given: Imported) -> dict[str, Any]:
    """A ruling of "can't tell" says that the question is unclear, and is kept with no verdict."""
    row = given._asdict() | {"act": RULE if given.ruling else VOTE, "time": time.time()}
    if row.pop("ruling") and given.verdict == CANT_TELL:
        row["verdict"] = None
    return row


def _append(db: Connection, key: dict[str, Any], act: str, **facts: Any) -> int:
    return int(db.execute(_APPEND, key | facts | {"act": act, "time": time.time()}).scalar_one())


# Labels given to many outputs at once, for what is known of them. No estimate may start from these.


def label(db: Connection, output_ids: list[int], criterion_id: int, reviewer: str, verdict: str) -> int:
    """Vote on those that are asked the question and have no vote yet. Returns how many are asked it."""
    asked = select(tasks.c.output_id, tasks.c.votes).where(tasks.c.stratum_id.is_not(None))
    found = db.execute(asked.where(tasks.c.criterion_id == criterion_id, tasks.c.output_id.in_(output_ids))).all()
    had = select(picked.c.output_id).where(picked.c.criterion_id == criterion_id, picked.c.output_id.in_(output_ids))
    before = set(db.scalars(had))
    keys = [TaskKey(n, criterion_id) for n, cast in found if not cast and n not in before]
    insert_rows(db, picked, [key._asdict() for key in keys])
    for key in keys:
        cast(db, key, reviewer, verdict, blind=False)
    return len(found)
