"""Each run's signals, counted by the hour, so that alerts need not read its outputs again.

Every hour that has outputs has a row. A writer that changes an output's findings, grades or shape must `forget` the
hour's counts, and the next reader counts it again.
"""

import time
from collections.abc import Collection, Mapping
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, func, select, update

from evaldocket.store.columns import rows_with
from evaldocket.store.database import upsert
from evaldocket.store.models import outputs, signal_hours

HOUR = 3600


class Hour(NamedTuple):
    hour: int  # Counted from 1970.
    run_id: int
    stamp: int  # It grows whenever the counts are forgotten.
    counts: bytes | None


def latest_stamp(db: Connection) -> int:
    return db.scalar(select(func.max(signal_hours.c.stamp))) or 0


def _new_stamp(db: Connection) -> int:
    return max(latest_stamp(db) + 1, time.time_ns() // 1000)  # By the clock too, since rows may be deleted.


def forget(db: Connection, output_ids: Collection[int]) -> None:
    rows = rows_with(db, outputs, "id run_id moment", output_ids, "moment IS NOT NULL")
    if touched := {(run_id, int(moment // HOUR)) for _, run_id, moment in rows}:
        stamp = _new_stamp(db)
        db.execute(upsert(db, signal_hours), [Hour(hour, run_id, stamp, None)._asdict() for run_id, hour in touched])


def forget_run(db: Connection, run_id: int) -> None:
    db.execute(update(signal_hours).where(signal_hours.c.run_id == run_id).values(counts=None, stamp=_new_stamp(db)))


def forget_all(db: Connection) -> None:
    db.execute(update(signal_hours).values(counts=None, stamp=_new_stamp(db)))


def since(db: Connection, run_ids: Collection[int], hour: int | None) -> list[Hour]:
    rows = select(*(signal_hours.c[name] for name in Hour._fields)).where(signal_hours.c.run_id.in_(run_ids))
    rows = rows if hour is None else rows.where(signal_hours.c.hour >= hour)
    return [Hour(*row) for row in db.execute(rows.order_by(signal_hours.c.hour, signal_hours.c.run_id))]


def changed(db: Connection, run_ids: Collection[int], stamp: int) -> list[int]:
    """The hours whose counts were forgotten after this stamp."""
    rows = db.execute(select(signal_hours.c.run_id, signal_hours.c.hour).where(signal_hours.c.stamp > stamp))
    return [hour for run_id, hour in rows if run_id in run_ids]


def latest(db: Connection, run_ids: Collection[int], until: int | None = None) -> int | None:
    mine = select(func.max(signal_hours.c.hour)).where(signal_hours.c.run_id.in_(run_ids))
    found: int | None = db.scalar(mine if until is None else mine.where(signal_hours.c.hour <= until))
    return found


def keep(db: Connection, counted: Mapping[Hour, bytes]) -> None:
    """Unless an hour has changed again since it was read."""
    same = (signal_hours.c[name] == bindparam(f"its_{name}") for name in ("run_id", "hour", "stamp"))
    rows = [
        {"its_run_id": each.run_id, "its_hour": each.hour, "its_stamp": each.stamp, "counts": body}
        for each, body in counted.items()
    ]
    if rows:
        db.execute(update(signal_hours).where(*same), rows)
