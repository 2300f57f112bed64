"""Calls made to replay and shrink, kept by target version, input and number so that none is paid for twice."""

import time

from sqlalchemy import Connection, func, insert, select

from evaldocket.rubrics.values import Json, pack, unpack
from evaldocket.store.engine.tables import trials


def find(db: Connection, target: str, case_digest: bytes, number: int, after: int = 0) -> tuple[int, Json] | None:
    """The newest such trial, if its id is above `after`."""
    same = (trials.c.case_digest == case_digest, trials.c.target == target, trials.c.number == number)
    found = db.execute(select(trials.c.id, trials.c.reply).where(*same).order_by(trials.c.id.desc())).first()
    return (found.id, unpack(found.reply)) if found and found.id > after else None


def last_id(db: Connection) -> int:
    """To bypass the cache is to use only the trials after this one."""
    return int(db.scalar(select(func.max(trials.c.id))) or 0)


def unused_number(db: Connection, target: str, case_digest: bytes) -> int:
    last = db.scalar(
        select(func.max(trials.c.number)).where(trials.c.case_digest == case_digest, trials.c.target == target)
    )
    return 0 if last is None else int(last) + 1


def add(db: Connection, target: str, case_digest: bytes, number: int | None, reply: Json) -> int:
    row = {"target": target, "case_digest": case_digest, "number": number, "reply": pack(reply), "time": time.time()}
    return int(db.execute(insert(trials).values(row).returning(trials.c.id)).scalar_one())
