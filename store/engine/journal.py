"""The log of what was done to the store as a whole. An entry stays, and can only be marked as finished."""

import time
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, insert, select, update

from evaldocket.store.models import journal


class Entry(NamedTuple):
    time: float
    who: str
    act: str
    subject: str
    reason: str
    unfinished: bool


def log(db: Connection, who: str, act: str, subject: str, reason: str = "", *, unfinished: bool = False) -> None:
    db.execute(insert(journal), Entry(time.time(), who, act, subject, reason, unfinished)._asdict())


def unfinished(db: Connection) -> dict[int, str]:
    """The act of each such entry, by its id."""
    return dict(db.execute(select(journal.c.id, journal.c.act).where(journal.c.unfinished)).all())


def finish(db: Connection, ids: Collection[int]) -> None:
    db.execute(update(journal).where(journal.c.id.in_(ids)).values(unfinished=False))


def entries(db: Connection) -> list[Entry]:
    rows = select(*(journal.c[name] for name in Entry._fields)).order_by(journal.c.id)
    return [Entry._make([*row[:-1], bool(row.unfinished)]) for row in db.execute(rows)]
