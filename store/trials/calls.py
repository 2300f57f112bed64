"""A run's calls: planned, then answered, then forgotten once they are outputs."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

from sqlalchemy import Connection, delete, func, select, update

from evaldocket.rubrics.values import Json, digest, pack, unpack
from evaldocket.store.engine import redaction
from evaldocket.store.engine.columns import insert_rows
from evaldocket.store.engine.database import Store
from evaldocket.store.erasing import tombstones
from evaldocket.store.models import calls, runs
from evaldocket.store.queries.cases import PAGE_BYTES


class Call(NamedTuple):
    id: int
    request: dict[str, Json]
    reply: Json


@contextmanager
def spooled(requests: Iterable[dict[str, Json]]) -> Iterator[Iterator[list[bytes]]]:
    """The requests in batches, all made beforehand, so that the store is not locked while they are generated."""
    with tempfile.TemporaryFile() as spool:
        packed, count = map(pack, requests), 0
        while batch := list(islice(packed, 200)):
            pickle.dump(batch, spool)
            count += 1
        spool.seek(0)
        yield (pickle.load(spool) for _ in range(count))


def as_stored(db: Connection, run_id: int, details: dict[str, Json]) -> dict[str, Json]:
    """The filter that chose a run's inputs may name a person."""
    if "from" not in details["inputs"] or not (redactor := redaction.of_run(db, run_id)):
        return details
    return details | {"inputs": details["inputs"] | {"from": redactor.text(details["inputs"]["from"])}}


def describe(db: Connection, run_id: int, details: dict[str, Json]) -> None:
    details = as_stored(db, run_id, details)
    db.execute(update(runs).where(runs.c.id == run_id).values(details=pack(details), sealed=details["sealed"]))


def plan(store: Store, run_id: int, batches: Iterable[list[bytes]]) -> int:
    """Returns how many requests it left out because their inputs were purged."""
    purged = 0
    with store.batch() as db:  # What a plan that was cut short left.
        db.execute(delete(calls).where(calls.c.run_id == run_id))
    for batch in batches:
        with store.batch() as db:
            gone = tombstones.among(db, map(_input_of, batch))
            kept = [request for request in batch if not gone or _input_of(request) not in gone]
            insert_rows(db, calls, [{"run_id": run_id, "request": request} for request in kept])
        purged += len(batch) - len(kept)
    return purged


def _input_of(request: bytes) -> bytes:
    return digest(unpack(request)["input"])


def details_of(db: Connection, run_id: int) -> dict[str, Json] | None:
    body = db.scalar(select(runs.c.details).where(runs.c.id == run_id))
    return unpack(body) if body else None


def count(db: Connection, run_id: int) -> tuple[int, int]:
    """The calls yet to be made, and the replies yet to be checked."""
    total, answered = db.execute(select(func.count(), func.count(calls.c.reply)).where(calls.c.run_id == run_id)).one()
    return total - answered, answered


def page(db: Connection, run_id: int, *, answered: bool, after: int = 0) -> list[Call]:
    state = calls.c.reply.is_not(None) if answered else calls.c.reply.is_(None)
    rows = select(calls).where(calls.c.run_id == run_id, calls.c.id > after, state).order_by(calls.c.id).limit(500)
    found, size = [], 0
    with db.execute(rows) as result:
        for row in result:
            found.append(Call(row.id, unpack(row.request), row.reply and unpack(row.reply)))
            if (size := size + len(row.request) + len(row.reply or b"")) > PAGE_BYTES:
                break
    return found


def every(store: Store, run_id: int, *, answered: bool) -> Iterator[Call]:
    after = 0
    while True:
        with store.read() as db:
            found = page(db, run_id, answered=answered, after=after)
        if not found:
            return
        yield from found
        after = found[-1].id


def answer(db: Connection, call_id: int, reply: dict[str, Json]) -> None:
    db.execute(update(calls).where(calls.c.id == call_id, calls.c.reply.is_(None)).values(reply=pack(reply)))


def forget(db: Connection, call_ids: list[int]) -> None:
    db.execute(delete(calls).where(calls.c.id.in_(call_ids)))
