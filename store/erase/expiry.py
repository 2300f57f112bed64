"""Which of a stream's outputs nobody has worked on, and dropping their text once they are old."""

import time
from collections.abc import Collection, Iterator

from sqlalchemy import ColumnElement, Connection, Table, and_, func, select

from evaldocket.store import journal, streams
from evaldocket.store import models as t
from evaldocket.store.database import Store
from evaldocket.store.erase import purge
from evaldocket.store.queries import cases
from evaldocket.store.queue.holds import OUT

_AT_ONCE = 200
_FEW_VALUES, _SHARED_BY = 50, 10


def _has(table: Table, *conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    return select(table.c.output_id).where(table.c.output_id == t.outputs.c.id, *conditions).exists()


def _untouched() -> ColumnElement[bool]:
    now = time.time()
    out = t.holds.c.packet_id.in_(select(t.packets.c.id).where(t.packets.c.until > now))
    work = [_has(table) for table in (t.votes, t.notes, t.tags, t.shrinks, t.gold_edits, t.step_marks, t.covered)]
    work += [_has(t.tasks, t.tasks.c.label.is_not(None)), _has(t.holds, t.holds.c.state == OUT, out)]
    work += [_has(t.leases, t.leases.c.expires > now)]
    return and_(t.outputs.c.purged.is_(None), *(~each for each in work))


def replaceable(db: Connection, output_ids: Collection[int]) -> set[int]:
    """Those that a late span may still change. A grade or a packet is of the output as it was."""
    fresh = (_untouched(), ~_has(t.grades), ~_has(t.holds), t.outputs.c.split.is_(None))
    return (
        set(db.scalars(select(t.outputs.c.id).where(t.outputs.c.id.in_(output_ids), *fresh))) if output_ids else set()
    )


def expire(store: Store, run_id: int, run: str, who: str) -> Iterator[int]:
    """Drop the text of a day's untouched outputs, a few at each step. Their codes, verdicts and counts stay.

    Unlike a purge it leaves no digest behind, since the same input is welcome on another day.
    """
    mine, after, count = (t.outputs.c.run_id == run_id, t.outputs.c.purged.is_(None)), 0, 0
    with store.read() as db:
        if db.scalar(select(t.outputs.c.id).where(*mine, _untouched()).limit(1)) is None:
            return
        kept = _common_slices(db, run_id)
    while True:
        with store.batch() as db:
            found = select(t.outputs.c.id).where(*mine, t.outputs.c.id > after, _untouched()).order_by(t.outputs.c.id)
            if not (ids := cases.within_budget(db, list(db.scalars(found.limit(_AT_ONCE))))):
                journal.log(db, who, "expire", run, f"outputs: {count:,}")
                return
            purge.erase(db, ids, kept_slices=kept)
        after, count = ids[-1], count + len(ids)
        yield len(ids)


def _common_slices(db: Connection, run_id: int) -> list[tuple[str, str]]:
    """The values that divide a day into groups, such as a locale. One that singles a person out is text."""
    sliced = t.slices.join(t.outputs)
    rows = select(t.slices.c.name).select_from(sliced).where(t.outputs.c.run_id == run_id).group_by(t.slices.c.name)
    few = rows.having(func.count(t.slices.c.value.distinct()) <= _FEW_VALUES)
    common = rows.add_columns(t.slices.c.value).group_by(t.slices.c.value).having(func.count() >= _SHARED_BY)
    return [(name, value) for name, value in db.execute(common.where(t.slices.c.name.in_(db.scalars(few).all())))]


def days_before(db: Connection, stream: str, moment: float) -> dict[int, str]:
    rows = db.execute(select(t.runs.c.id, t.runs.c.name).where(t.runs.c.stream == stream).order_by(t.runs.c.name))
    return {n: name for n, name in rows if streams.end_of(name) <= moment}
