"""What keeps a purged text from coming back: its digest, and the record that stands in for it."""

from collections.abc import Collection, Iterable

from sqlalchemy import Connection, select

from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import pack
from evaldocket.store.columns import insert_rows, rows_with
from evaldocket.store.models import tombstones

PURGED = "(purged)"
ERASED_REPLY = pack({"text": PURGED})
_KEPT = ("run", "id", "attempt", "origin", "stop", "time", "latency_ms", "cold", "retries", "intended_valid")
_AT_ONCE = 5000


def blank(record: Record) -> Record:
    """What is left of a purged record."""
    return Record(PURGED, PURGED, **{name: getattr(record, name) for name in _KEPT})


def exist(db: Connection) -> bool:
    return db.scalar(select(tombstones.c.digest).limit(1)) is not None


def among(db: Connection, digests: Iterable[bytes]) -> set[bytes]:
    """Those of these inputs, or inputs with outputs, that were purged."""
    if not exist(db):
        return set()
    listed = list(digests)
    pages = (listed[start : start + _AT_ONCE] for start in range(0, len(listed), _AT_ONCE))
    return {bytes(row[0]) for page in pages for row in rows_with(db, tombstones, "digest", page)}


def add(db: Connection, digests: Collection[bytes]) -> None:
    insert_rows(db, tombstones, [{"digest": each} for each in set(digests) - among(db, digests)])
