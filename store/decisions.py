"""Reviewers' decisions on shrinks. The latest that has not been undone stands."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import Connection, insert, select

from evaldocket.store.columns import insert_rows
from evaldocket.store.models import covered, decisions

CONFIRM, UNDO = "confirm", "undo"
RETIRE = "retire"  # It was confirmed, and is no longer a regression.
REJECT = "reject"  # For a reason that is none of these, and stands in the explanation.
REJECTIONS = {
    "out_of_domain": "out of domain",
    "different_bug": "a different bug",
    "flaky": "flaky",
    "duplicate": "a duplicate",
}


class Decision(NamedTuple):
    id: int
    shrink_id: int
    step_id: int
    reviewer: str
    act: str
    explanation: str
    excuse: str


def decide(
    db: Connection, shrink_id: int, step_id: int, reviewer: str, act: str, explanation: str = "", excuse: str = ""
) -> int:
    return _append(db, Decision(0, shrink_id, step_id, reviewer, act, explanation, excuse))


def cover(db: Connection, decision_id: int, output_ids: Iterable[int]) -> None:
    insert_rows(db, covered, [{"decision_id": decision_id, "output_id": n} for n in output_ids])


def covered_by(db: Connection, decision_id: int) -> list[int]:
    return list(db.scalars(select(covered.c.output_id).where(covered.c.decision_id == decision_id)))


def undo(db: Connection, reviewer: str) -> Decision | None:
    """Take back the reviewer's last decision, and return it."""
    last = next((each for each in reversed(_standing(db)) if each.reviewer == reviewer), None)
    if last:
        take_back(db, last, reviewer)
    return last


def take_back(db: Connection, decision: Decision, reviewer: str) -> None:
    _append(db, decision._replace(reviewer=reviewer, act=UNDO, explanation="", excuse=""), about_id=decision.id)


def current(db: Connection) -> dict[int, Decision]:
    """By shrink."""
    return {decision.shrink_id: decision for decision in _standing(db)}


def _standing(db: Connection) -> list[Decision]:
    undone = select(decisions.c.about_id).where(decisions.c.act == UNDO)
    rows = select(*(decisions.c[name] for name in Decision._fields)).where(
        decisions.c.act != UNDO, decisions.c.id.not_in(undone)
    )
    return [Decision._make(row) for row in db.execute(rows.order_by(decisions.c.id))]


def _append(db: Connection, decision: Decision, about_id: int | None = None) -> int:
    row = {name: value for name, value in decision._asdict().items() if name != "id"}
    added = insert(decisions).values(row | {"time": time.time(), "about_id": about_id})
    return int(db.execute(added.returning(decisions.c.id)).scalar_one())
