"""Filters that no index can answer, and that read the records instead."""

from typing import Any

from sqlalchemy import Connection, Select, bindparam, func, select

from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import unpack
from evaldocket.store.models import bodies, journal, outputs

_STAMP = select(*(select(func.max(table.c.id)).scalar_subquery() for table in (outputs, journal)))
_REMEMBERED = 4


def where(db: Connection, source: str, run_ids: list[int]) -> Select[Any]:
    """A screen asks for the same filter several times, so a connection remembers its last few answers."""
    known: dict[object, list[int]] = db.info.setdefault("where", {})
    if (key := (source, *run_ids, tuple(db.execute(_STAMP).one()))) not in known:
        for old in list(known)[:-_REMEMBERED]:
            del known[old]
        known[key] = matching(db, source, run_ids)
    return listed(known[key])


def listed(ids: list[int]) -> Select[Any]:
    return select(outputs.c.id).where(outputs.c.id.in_(bindparam(None, ids, expanding=True, literal_execute=True)))


def matching(db: Connection, source: str, run_ids: list[int]) -> list[int]:
    from evaldocket.rubrics.checks.where import Where  # Only now, since it loads CEL.

    condition, rows = Where(source), select(outputs.c.id, bodies.c.record).select_from(outputs.join(bodies))
    rows = rows.where(outputs.c.purged.is_(None), *(outputs.c.run_id == n for n in run_ids))
    read = db.execute(rows, execution_options={"yield_per": 20})
    found = [n for n, body in read if condition.holds(Record.from_body(unpack(body)))]
    condition.require_one_answer()
    return found
