"""The outputs that a filter's `is:` picks, where that turns on the output or its findings, and not on a criterion."""

from collections import defaultdict
from typing import Any

from sqlalchemy import Connection, Select, and_, false, or_, select, text, union_all

from evaldocket.rubrics.contract.criteria import REAL
from evaldocket.rubrics.filters import ANY, Filter, code_and_place
from evaldocket.rubrics.values import unpack
from evaldocket.store.answers import decisions
from evaldocket.store.models import NOT_VALID, covered, findings, outputs, shrinks, strata, tasks

_UNANSWERED = outputs.c.stop.is_not(None) & (outputs.c.stop == "error")
_CONDITIONS = {
    "valid": outputs.c.sound & outputs.c.stop.is_(None),
    "invalid": and_(text(NOT_VALID), ~_UNANSWERED),
    "unanswered": _UNANSWERED,
    "repaired": outputs.c.repaired_valid & ~outputs.c.sound,
    "retried": outputs.c.retries.is_not(None),
    "cold": outputs.c.cold,
    "gold": outputs.c.field_set_id.is_not(None),
    "invalid-request": outputs.c.invalid_request,
}


def outputs_in(db: Connection, state: str, chosen: Filter) -> Select[Any] | None:
    if state == "failure":
        return select(findings.c.output_id).where(findings.c.code != "CHECK_ERROR")
    if state in ("confirmed", "undecided"):
        return by_verdict(db, chosen, confirmed=state == "confirmed")
    return select(outputs.c.id).where(_CONDITIONS[state]) if state in _CONDITIONS else None


def finding_pools(db: Connection, chosen: Filter) -> dict[str, list[int]]:
    """The strata of the findings that have the filter's code and severity, by code."""
    pools, alike = defaultdict[str, list[int]](list), defaultdict(list)
    codes = [code_and_place(value)[0] for value in chosen.values("code")]
    for pool, kind in db.execute(select(strata.c.id, strata.c.kind).where(strata.c.criterion_id.is_(None))).all():
        alike[kind].append(pool)
    for kind, ids in alike.items():
        severity, code, _ = unpack(kind)
        wanted = [(severity, chosen.values("severity")), (code, codes)]
        if all(value.lower() in (has.lower(), ANY) for has, values in wanted for value in values):
            pools[code] += ids
    return pools


def by_verdict(db: Connection, chosen: Filter, *, confirmed: bool) -> Select[Any]:
    """A label outranks a replay: the check may be wrong."""
    agreed = {n: each.id for n, each in decisions.current(db).items() if each.act == decisions.CONFIRM}
    code_of = dict(db.execute(select(shrinks.c.id, shrinks.c.code).where(shrinks.c.id.in_(agreed))).all())
    conditions, pools = [], finding_pools(db, chosen)
    for code, ids in pools.items():
        shown = shrinks.c.confirmed_by_replay | shrinks.c.id.in_(agreed)
        replayed = select(shrinks.c.id).where(shrinks.c.output_id == tasks.c.output_id, shrinks.c.code == code, shown)
        its = covered.c.decision_id.in_([decision for n, decision in agreed.items() if code_of[n] == code])
        known = (
            replayed.exists()
            | select(covered.c.output_id).where(covered.c.output_id == tasks.c.output_id, its).exists()
        )
        unlabelled = tasks.c.label.is_(None)
        verdict = (tasks.c.label == REAL) | (unlabelled & known) if confirmed else unlabelled & ~known
        conditions.append((tasks.c.stratum_id + 0).in_(ids) & verdict)  # By that index, a page would need a sort.
    if not confirmed:
        asked = select(tasks.c.output_id).where(tasks.c.output_id == findings.c.output_id, or_(false(), *conditions))
        return select(findings.c.output_id).where(findings.c.code.in_(pools), asked.exists())
    own = tasks.alias()
    vouched_for = union_all(
        select(own.c.output_id).where(own.c.label == REAL), select(shrinks.c.output_id), select(covered.c.output_id)
    )
    return select(tasks.c.output_id).where(tasks.c.output_id.in_(vouched_for), or_(false(), *conditions))
