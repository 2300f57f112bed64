"""Calls to targets: a run's planned calls, the cache of trials, and the files that a target read."""

import pickle
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, Pool, delete, func, insert, select, update

from evaldocket.rubrics.values import Json, digest, pack, unpack
from evaldocket.store import redaction
from evaldocket.store.columns import insert_rows
from evaldocket.store.database import Store, upsert
from evaldocket.store.erase import tombstones
from evaldocket.store.models import calls, files_read, outputs, runs, trials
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


def set_request(db: Connection, call: Call) -> None:
    db.execute(update(calls).where(calls.c.id == call.id, calls.c.reply.is_(None)).values(request=pack(call.request)))


def without_gold(db: Connection, run_id: int) -> list[str]:
    """The id of each of a run's outputs that has no gold."""
    lacking = (outputs.c.run_id == run_id, outputs.c.gold_key.is_(None), outputs.c.purged.is_(None))
    return list(db.scalars(select(outputs.c.name).where(*lacking).order_by(outputs.c.name)))


def forget(db: Connection, call_ids: list[int]) -> None:
    db.execute(delete(calls).where(calls.c.id.in_(call_ids)))


_REMEMBERED = 5000
# The raw replies that were stored redacted, by each trial's id and time, for as long as their store is open.
_raw = WeakKeyDictionary[Pool, dict[tuple[int, float], Json]]()


def find(
    db: Connection, target: str, case_digest: bytes, number: int, after: int = 0, *, redacted: bool = False
) -> tuple[int, Json] | None:
    """The newest such trial, if its id is above `after`. Checks need the raw reply; others may take it `redacted`."""
    same = (trials.c.case_digest == case_digest, trials.c.target == target, trials.c.number == number)
    found = db.execute(select(trials).where(*same).order_by(trials.c.id.desc())).first()
    if not found or found.id <= after:
        return None
    if found.redacted and not redacted:
        reply = raw_reply(db, found.id)
        return None if reply is None else (found.id, reply)
    return found.id, unpack(found.reply)


def raw_reply(db: Connection, trial_id: int) -> Json:
    """What a trial that was stored redacted really got. None unless this process made the call."""
    if not (remembered := _raw.get(db.engine.pool)):
        return None
    return remembered.get((trial_id, db.scalar(select(trials.c.time).where(trials.c.id == trial_id)) or 0))


def last_id(db: Connection) -> int:
    """To bypass the cache is to use only the trials after this one."""
    return int(db.scalar(select(func.max(trials.c.id))) or 0)


def unused_number(db: Connection, target: str, case_digest: bytes) -> int:
    last = db.scalar(
        select(func.max(trials.c.number)).where(trials.c.case_digest == case_digest, trials.c.target == target)
    )
    return 0 if last is None else int(last) + 1


def add(db: Connection, target: str, case_digest: bytes, number: int | None, reply: Json) -> int:
    row = {"target": target, "case_digest": case_digest, "number": number, "reply": pack(reply)}
    if tombstones.among(db, [case_digest]):  # It was purged, perhaps while this call was under way.
        row |= {"number": None, "reply": tombstones.ERASED_REPLY}
    (stored,), now = redaction.rows(db, trials, [row]), time.time()
    more = {"time": now, "redacted": stored["reply"] != row["reply"] or None}
    trial_id = int(db.execute(insert(trials).returning(trials.c.id), {**stored, **more}).scalar_one())
    if more["redacted"]:
        (remembered := _raw.setdefault(db.engine.pool, {}))[trial_id, now] = reply
        if len(remembered) > _REMEMBERED:
            del remembered[next(iter(remembered))]
    return trial_id


# The project's files that a target read. A revision is one state of them, under one version of the target.


def of_version(db: Connection, version: str) -> dict[str, dict[str, str]]:
    """By revision, each file's hash."""
    found = defaultdict[str, dict[str, str]](dict)
    for row in db.execute(select(files_read).where(files_read.c.version == version).order_by(files_read.c.revision)):
        found[row.revision][row.path] = row.digest
    return dict(found)


def save(db: Connection, version: str, revision: str, files: Mapping[str, str]) -> None:
    rows = [{"version": version, "revision": revision, "path": path, "digest": was} for path, was in files.items()]
    db.execute(upsert(db, files_read), rows)
