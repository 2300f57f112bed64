"""Bounded random samples to learn from. None reaches into the holdout, unsealed or not."""

from itertools import groupby
from operator import itemgetter

from sqlalchemy import Connection, select

from evaldocket.store.groups.splits import SEALED
from evaldocket.store.groups.strata import SERVED
from evaldocket.store.models import cases, findings, grades, outputs, tasks
from evaldocket.store.queries.contradictions import DECIDED
from evaldocket.store.queries.selection import Selection

_IN_VIEW = (outputs.c.purged.is_(None), outputs.c.split.is_(None) | outputs.c.split.not_in(SEALED))
_GRADE = (grades.c.output_id == tasks.c.output_id) & (grades.c.criterion_id == tasks.c.criterion_id)
_DECIDED = (
    select(tasks.c.output_id, grades.c.verdict, tasks.c.label)
    .select_from(tasks.join(grades, _GRADE).join(outputs, outputs.c.id == tasks.c.output_id))
    .where(DECIDED, *_IN_VIEW)
    .order_by(tasks.c.position)
)


def labelled(db: Connection, criterion_id: int, grader: str, most: int) -> list[tuple[int, str, str]]:
    """Outputs that a grader decided, each with its verdict and the label."""
    its = (tasks.c.criterion_id == criterion_id, grades.c.grader == grader, tasks.c.label.is_not(None))
    return [(n, verdict, label) for n, verdict, label in db.execute(_DECIDED.where(*its).limit(most))]


def waiting(db: Connection, selection: Selection, criterion_id: int, grader: str, most: int) -> list[int]:
    """Outputs that a grader decided, and that the queue has yet to get a label for."""
    its = (tasks.c.criterion_id == criterion_id, grades.c.grader == grader, tasks.c.label.is_(None), tasks.c.open)
    return list(db.scalars(_DECIDED.where(*its, SERVED, *selection.holds(tasks.c.output_id)).limit(most)))


def with_labels(db: Connection, selection: Selection, shown: list[bytes], most: int) -> dict[int, bytes]:
    """Labelled outputs with their content's digest, but for the families of the inputs that were `shown`."""
    rows = select(outputs.c.id, outputs.c.content).select_from(tasks.join(outputs)).order_by(tasks.c.position)
    seen = select(cases.c.family_id).where(cases.c.digest.in_(shown))
    its = (tasks.c.criterion_id.in_(selection.criterion_ids or ()), tasks.c.label.is_not(None), outputs.c.sound)
    rows = rows.where(*its, *_IN_VIEW, outputs.c.family_id.not_in(seen), *selection.holds(outputs.c.id))
    return dict(db.execute(rows.limit(most)).all())


def any_outputs(db: Connection, selection: Selection, most: int) -> dict[int, int]:
    """Each with its family."""
    rows = select(outputs.c.id, outputs.c.family_id).where(*_IN_VIEW, *selection.within(outputs.c.id))
    return dict(db.execute(rows.order_by(outputs.c.position).limit(most)).all())


def failing(db: Connection, ids: list[int]) -> dict[str, list[int]]:
    """Those of a sample that have a finding, by its code."""
    rows = select(findings.c.code, findings.c.output_id).where(findings.c.output_id.in_(ids)).distinct()
    found = sorted(map(tuple, db.execute(rows.where(findings.c.code != "CHECK_ERROR"))))
    return {code: [n for _, n in own] for code, own in groupby(found, itemgetter(0))}
