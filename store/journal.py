"""The log of what was done to the store as a whole, and the ids and names that must outlive a purge."""

import hmac
import time
from collections.abc import Callable, Collection
from typing import NamedTuple

from sqlalchemy import BigInteger, ColumnElement, Connection, Table, Text, cast, func, insert, select, update

from evaldocket.store.database import is_alone, upsert
from evaldocket.store.models import journal, settings

# The log of what was done to the store as a whole. An entry stays, and can only be marked as finished.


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


def next_id(db: Connection, table: Table) -> int:
    """For a writer that is alone."""
    spent = select(settings.c.value).where(settings.c.name == f"last id of {table.name}").scalar_subquery()
    highest, deleted = db.execute(select(select(func.max(table.c.id)).scalar_subquery(), spent)).one()
    return max(highest or 0, int(deleted or 0)) + 1


def take_ids(db: Connection, table: Table, count: int) -> int:
    """The first of so many ids in a row. A writer that is not alone claims them in a short transaction of its own."""
    first = next_id(db, table)
    if is_alone(db):
        return first
    from sqlalchemy.dialects import postgresql

    claim = postgresql.insert(settings).values(name=f"last id of {table.name}", value=str(first - 1 + count))
    last = cast(func.greatest(cast(settings.c.value, BigInteger), first - 1) + count, Text)
    with db.engine.begin() as own:
        taken = own.execute(
            claim.on_conflict_do_update(index_elements=["name"], set_={"value": last}).returning(settings.c.value)
        )
        return int(taken.scalar_one()) - count + 1


def remember(db: Connection, table: Table) -> None:
    """Call it before rows are deleted."""
    db.execute(upsert(db, settings), {"name": f"last id of {table.name}", "value": str(next_id(db, table) - 1)})


_PREFIX = "purged-"


def maker(db: Connection) -> Callable[[str], str]:
    """The same name always gets the same alias, and only in this store."""
    key = (db.scalar(select(settings.c.value).where(settings.c.name == "salt")) or "").encode()
    return lambda name: _PREFIX + hmac.digest(key, ascii(name).encode(), "sha256").hex()[:12]


def is_alias(name: str) -> bool:
    return name.startswith(_PREFIX)


def of_names(db: Connection, column: ColumnElement[str], names: Collection[str]) -> dict[str, str]:
    """By alias, the names that an import brings for a column. None where the column holds no alias."""
    if not names or db.scalar(select(column).where(column > _PREFIX, column < _PREFIX + "g").limit(1)) is None:
        return {}
    alias = maker(db)
    return {alias(name): name for name in names}
