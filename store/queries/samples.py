"""Choosing outputs: random samples to learn from, failures to shrink, and two runs' outputs for one input."""

from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, func, literal, select

from evaldocket.rubrics.checks.findings import FINDING_PREFIX, SEVERITIES
from evaldocket.rubrics.checks.gold import GOLD_CODES
from evaldocket.rubrics.criteria import CHECK_WRONG, FAIL, OUT_OF_DOMAIN
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.values import any_position
from evaldocket.store.models import bodies, cases, criteria, findings, grades, outputs, tasks
from evaldocket.store.queries import cases as stored_cases
from evaldocket.store.queries.cases import Case
from evaldocket.store.queries.selection import DECIDED, Selection
from evaldocket.store.splits import SEALED, SERVED

# Bounded random samples to learn from. None reaches into the holdout, unsealed or not.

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


UNSHRINKABLE = {
    "TRANSPORT_ERROR": "A call that failed says nothing about the model's answer.",
    "CHECK_ERROR": "A rule that broke says nothing about the model's answer.",
} | dict.fromkeys(
    GOLD_CODES, "A gold does not hold for a cut input; give `shrink` a --reference, or write it as a property."
)


def _in_run(db: Connection, run_id: int) -> list[ColumnElement[bool]]:
    return [outputs.c.run_id == run_id, outputs.c.purged.is_(None), *Selection(db, Filter()).holds(outputs.c.id)]


def codes_in(db: Connection, run_id: int) -> list[str]:
    """The most severe first."""
    rows = db.execute(select(findings.c.severity, findings.c.code).join(outputs).where(*_in_run(db, run_id)).distinct())
    return list(
        dict.fromkeys(code for _, code in sorted((SEVERITIES.index(severity), code) for severity, code in rows))
    )


def with_code(db: Connection, run_id: int, code: str, grader: str | None = None) -> dict[tuple[int, str], int]:
    """Each output that has it, with the place, and then its family. No dismissed one is among them.

    The smallest come first, but requests that are invalid on purpose come last.
    """
    place, within = (literal(""), []) if grader else (findings.c.pointer, [findings.c.place])
    rows = select(outputs.c.id, place, outputs.c.family_id).select_from(outputs.join(bodies))
    if grader:
        failed = select(grades.c.output_id).select_from(grades.join(criteria)).where(criteria.c.name == code)
        rows = rows.where(outputs.c.id.in_(failed.where(grades.c.grader == grader, grades.c.verdict == FAIL)))
    else:
        dismissed = select(tasks.c.output_id).join(criteria).where(tasks.c.label.in_([CHECK_WRONG, OUT_OF_DOMAIN]))
        dismissed = dismissed.where(criteria.c.name.startswith(f"{FINDING_PREFIX}{code}:", autoescape=True))
        rows = rows.join(findings, findings.c.output_id == outputs.c.id)
        rows = rows.where(findings.c.code == code, outputs.c.id.not_in(dismissed))
    rows = rows.where(*_in_run(db, run_id))
    rows = rows.order_by(outputs.c.invalid_request, func.length(bodies.c.record), outputs.c.position, *within)
    return {(n, any_position(pointer)): family for n, pointer, family in db.execute(rows)}


def answered(db: Connection, run_id: int) -> list[int]:
    """In a random order."""
    rows = select(outputs.c.id).where(*_in_run(db, run_id), outputs.c.stop.is_distinct_from("error"))
    return list(db.scalars(rows.order_by(outputs.c.position)))


def named(db: Connection, run_id: int, name: str) -> list[Case]:
    """Every attempt with this id."""
    ids = select(outputs.c.id).where(outputs.c.name == name, outputs.c.run_id == run_id).order_by(outputs.c.attempt)
    return [case for case in stored_cases.load(db, list(db.scalars(ids))) if not (case.purged or case.sealed)]


class Twins(NamedTuple):
    pairs: list[tuple[int, int]]
    left_out: tuple[int, int]  # Outputs of each run.


def answered_in_both(db: Connection, one: int, other: int) -> Twins:
    """Each input once, with the first answer that each run has for it."""
    answered = (outputs.c.purged.is_(None), outputs.c.stop.is_distinct_from("error"))
    firsts = select(outputs.c.case_digest, func.min(outputs.c.id)).where(*answered).group_by(outputs.c.case_digest)
    ours, theirs = (dict(db.execute(firsts.where(outputs.c.run_id == n)).all()) for n in (one, other))
    pairs = sorted((n, theirs[key]) for key, n in ours.items() if key in theirs)
    a, b = (db.execute(select(func.count()).where(outputs.c.run_id == n)).scalar_one() for n in (one, other))
    return Twins(pairs, (a - len(pairs), b - len(pairs)))


def only_pairs(db: Connection, run_id: int) -> bool:
    return (
        db.scalar(select(outputs.c.id).where(outputs.c.run_id == run_id, outputs.c.longer.is_(None)).limit(1)) is None
    )


def sides_of(db: Connection, run_id: int) -> dict[str, str]:
    """The runs that `a` and `b` stand for, where `pair` made this one."""
    first = db.scalar(select(func.min(outputs.c.id)).where(outputs.c.run_id == run_id))
    named = (stored_cases.records_of(db, [first])[first].versus or {}).get("runs") if first else None
    return {side: str(name) for side, name in named.items()} if isinstance(named, dict) else {}
