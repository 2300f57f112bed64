"""The log of what was done to the store as a whole. It is only ever appended to."""

import time
from typing import NamedTuple

from sqlalchemy import Connection, insert, select

from evaldocket.store.engine.tables import journal


class Entry(NamedTuple):
    time: float
    who: str
    act: str
    subject: str
    reason: str


def log(db: Connection, who: str, act: str, subject: str, reason: str = "") -> None:
    db.execute(insert(journal), Entry(time.time(), who, act, subject, reason)._asdict())


def entries(db: Connection) -> list[Entry]:
    rows = select(*(journal.c[name] for name in Entry._fields)).order_by(journal.c.id)
    return [Entry._make(row) for row in db.execute(rows)]
