"""Choosing the failures of a run that are worth shrinking."""

from sqlalchemy import Connection, select

from evaldocket.rubrics.checks.findings import SEVERITIES, Finding
from evaldocket.rubrics.checks.gold import GOLD_CODES
from evaldocket.rubrics.contract.criteria import CHECK_WRONG, OUT_OF_DOMAIN
from evaldocket.rubrics.filters import Filter
from evaldocket.store.engine.tables import findings, outputs
from evaldocket.store.queries import cases
from evaldocket.store.queries.cases import Case
from evaldocket.store.queries.selection import Selection

UNSHRINKABLE = {
    "TRANSPORT_ERROR": "A call that failed says nothing about the model's answer.",
    "CHECK_ERROR": "A rule that broke says nothing about the model's answer.",
} | dict.fromkeys(GOLD_CODES, "A gold does not hold for a cut input; to shrink such a fault, write it as a property.")
_LOOKED_AT = 200


def a_few_of_each(db: Connection, run_id: int, most: int) -> list[tuple[Case, Finding]]:
    """Up to `most` of each code, from different families. The codes take turns, the most severe first."""
    in_run = select(findings.c.code, findings.c.severity).join(outputs).where(outputs.c.run_id == run_id)
    in_run = in_run.where(outputs.c.purged.is_(None), *Selection(db, Filter()).holds(outputs.c.id))
    codes = sorted(db.execute(in_run.distinct()), key=lambda row: (SEVERITIES.index(row.severity), row.code))
    chosen = []
    for code in dict.fromkeys(row.code for row in codes if row.code not in UNSHRINKABLE):
        ids = in_run.with_only_columns(outputs.c.id, outputs.c.position).where(findings.c.code == code).distinct()
        families: set[int] = set()
        for case in cases.each(db, list(db.scalars(ids.order_by(outputs.c.position).limit(_LOOKED_AT)))):
            finding = next(each for each in case.findings if each.property.code == code)
            dismissed = any(q.finding == finding and q.label in (CHECK_WRONG, OUT_OF_DOMAIN) for q in case.questions)
            if case.family_id not in families and not dismissed:
                chosen.append((len(families), case, finding))
                families.add(case.family_id)
            if len(families) == most:
                break
    return [(case, finding) for _, case, finding in sorted(chosen, key=lambda each: each[0])]


def named(db: Connection, run_id: int, name: str) -> list[Case]:
    """Every attempt with this id."""
    ids = select(outputs.c.id).where(outputs.c.name == name, outputs.c.run_id == run_id).order_by(outputs.c.attempt)
    return [case for case in cases.load(db, list(db.scalars(ids))) if not (case.purged or case.sealed)]
