"""What reviewers ask of each other: second opinions and assignments, and the filters that they have named."""

from collections.abc import Sequence

from sqlalchemy import Connection, case, delete, insert, select

from evaldocket.store.database import upsert
from evaldocket.store.labels import INHERITED, RULING, UNCLEAR
from evaldocket.store.models import assignments, outputs, saved_filters, second_opinions, tasks
from evaldocket.store.queries import cases
from evaldocket.store.splits import SERVED
from evaldocket.store.tasks import Placed, TaskWriter


def ask_second_opinion(db: Connection, output_ids: Sequence[int], criterion_ids: set[int] | None) -> int:
    """Each question then needs one vote more than it has, and at least two. Says how many there are.

    A ruling is final, and an inherited label is voted on in its own run, so those are left out.
    """
    needed = case((tasks.c.votes > 0, tasks.c.votes + 1), else_=2).label("needed")
    found = select(tasks.c.output_id, tasks.c.criterion_id, needed).where(tasks.c.output_id.in_(output_ids), SERVED)
    found = found.where(
        tasks.c.needed > 0, tasks.c.basis.is_(None) | tasks.c.basis.not_in([RULING, UNCLEAR, INHERITED])
    )
    if criterion_ids is not None:
        found = found.where(tasks.c.criterion_id.in_(criterion_ids))
    if rows := [row._asdict() for row in db.execute(found)]:
        db.execute(upsert(db, second_opinions), rows)
        _place_again(db, {row["output_id"] for row in rows})
    return len(rows)


def withdraw_second_opinion(db: Connection, output_ids: Sequence[int], criterion_ids: set[int] | None) -> int:
    gone = delete(second_opinions).where(second_opinions.c.output_id.in_(output_ids))
    if criterion_ids is not None:
        gone = gone.where(second_opinions.c.criterion_id.in_(criterion_ids))
    found = db.scalars(gone.returning(second_opinions.c.output_id)).all()
    _place_again(db, set(found))
    return len(found)


def _place_again(db: Connection, output_ids: set[int]) -> None:
    rows = db.execute(select(outputs).where(outputs.c.id.in_(output_ids), outputs.c.purged.is_(None))).all()
    findings = cases.findings_of(db, [row.id for row in rows])
    TaskWriter(db).place([Placed.of(row, findings[row.id]) for row in rows], new=False)


def assign(db: Connection, reviewer: str, filter: str) -> None:
    if (reviewer, filter) not in all_assignments(db):
        db.execute(insert(assignments), {"reviewer": reviewer, "filter": filter})


def unassign(db: Connection, reviewer: str, filter: str) -> int:
    """With no filter, all of the reviewer's."""
    which = [assignments.c.filter == filter] if filter else []
    return db.execute(delete(assignments).where(assignments.c.reviewer == reviewer, *which)).rowcount


def all_assignments(db: Connection) -> list[tuple[str, str]]:
    """Each reviewer with a filter, the oldest first."""
    rows = select(assignments.c.reviewer, assignments.c.filter).order_by(assignments.c.id)
    return [(reviewer, filter) for reviewer, filter in db.execute(rows)]


def save_filter(db: Connection, name: str, filter: str) -> None:
    """With no filter, the name is forgotten."""
    db.execute(delete(saved_filters).where(saved_filters.c.name == name))
    if filter:
        db.execute(insert(saved_filters), {"name": name, "filter": filter})
