"""Calls made to replay and shrink, kept by target version, input and number so that none is paid for twice."""

import time
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, Pool, func, insert, select

from evaldocket.rubrics.values import Json, pack, unpack
from evaldocket.store.engine import redaction
from evaldocket.store.erasing import tombstones
from evaldocket.store.models import trials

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
