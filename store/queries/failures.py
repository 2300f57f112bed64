"""Choosing the failures of a run that are worth shrinking."""

from sqlalchemy import ColumnElement, Connection, func, literal, select

from evaldocket.rubrics.checks.findings import FINDING_PREFIX, SEVERITIES
from evaldocket.rubrics.checks.gold import GOLD_CODES
from evaldocket.rubrics.contract.criteria import CHECK_WRONG, FAIL, OUT_OF_DOMAIN
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.values import any_position
from evaldocket.store.models import bodies, criteria, findings, grades, outputs, tasks
from evaldocket.store.queries import cases
from evaldocket.store.queries.cases import Case
from evaldocket.store.queries.selection import Selection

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
    """Each output that has it, with the place, and then its family. The smallest come first, and no dismissed one."""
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
    rows = rows.where(*_in_run(db, run_id)).order_by(func.length(bodies.c.record), outputs.c.position, *within)
    return {(n, any_position(pointer)): family for n, pointer, family in db.execute(rows)}


def answered(db: Connection, run_id: int) -> list[int]:
    """In a random order."""
    rows = select(outputs.c.id).where(*_in_run(db, run_id), outputs.c.stop.is_distinct_from("error"))
    return list(db.scalars(rows.order_by(outputs.c.position)))


def named(db: Connection, run_id: int, name: str) -> list[Case]:
    """Every attempt with this id."""
    ids = select(outputs.c.id).where(outputs.c.name == name, outputs.c.run_id == run_id).order_by(outputs.c.attempt)
    return [case for case in cases.load(db, list(db.scalars(ids))) if not (case.purged or case.sealed)]
