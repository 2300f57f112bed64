"""Filters on a time or a latency. Their indexes go block by block, so that matches come nearly in the order of ids."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, func, literal_column, select

from evaldocket.rubrics.filters import FilterError, Term, moment_of
from evaldocket.store.models import INDEXED_TOGETHER, outputs

RANGED = ("since", "until", "slower")
_BLOCK: ColumnElement[int] = outputs.c.id.op("/")(literal_column(str(INDEXED_TOGETHER)))


def condition(term: Term) -> ColumnElement[bool]:
    if term.key != "slower":
        return outputs.c.moment >= moment_of(term) if term.key == "since" else outputs.c.moment < moment_of(term)
    if not term.value.replace(".", "", 1).isdecimal():
        raise FilterError(f'"{term}" needs milliseconds, as in slower:800.')
    return outputs.c.latency_us >= round(min(float(term.value), 1e12) * 1000)


def page(db: Connection, conditions: list[ColumnElement[bool]], size: int, after: int, before: int | None) -> list[int]:
    """The outputs next to an id that meet the conditions, one of which is a range. An empty block costs one probe."""
    end = (db.scalar(select(func.max(outputs.c.id))) or 0) + 1
    end, order = min(before or end, end), list[Any]([_BLOCK, outputs.c.id])
    numbers = range(after // INDEXED_TOGETHER, end // INDEXED_TOGETHER + 1)
    between = (outputs.c.id + 0).between(after + 1, end - 1)  # Said plainly, it would be walked instead of the index.
    found = select(outputs.c.id).where(_BLOCK.in_(numbers), between, *conditions)
    return sorted(db.scalars(found.order_by(*(order if before is None else [n.desc() for n in order])).limit(size)))
