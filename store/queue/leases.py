"""Who has which output on screen, so that nobody does needless work and everyone resumes where they were."""

import time
from typing import Any

from sqlalchemy import Connection, bindparam, func, select, update

from evaldocket.store.engine.database import upsert
from evaldocket.store.models import answers, leases, packets, tasks
from evaldocket.store.queue.holds import HOLDING

SECONDS = 300

_ANSWERED = (
    select(answers.c.vote_id)
    .where(
        answers.c.output_id == tasks.c.output_id,
        answers.c.criterion_id == tasks.c.criterion_id,
        answers.c.reviewer == leases.c.reviewer,
    )
    .correlate_except(answers)
)
_HELD_BY_OTHERS = (
    select(func.count())
    .where(leases.c.output_id == tasks.c.output_id)
    .where(leases.c.reviewer != bindparam("reviewer"), leases.c.expires > bindparam("now"))
    .where(~_ANSWERED.exists())
    .scalar_subquery()
)
# A task has room while its votes, and those that are on their way, are fewer than it needs.
_NOT_IN_MY_PACKET = HOLDING.where(packets.c.reviewer == bindparam("reviewer")).scalar_subquery() == 0
HAS_ROOM = (tasks.c.votes + _HELD_BY_OTHERS + HOLDING.scalar_subquery() < tasks.c.needed) & _NOT_IN_MY_PACKET

_OF_OUTPUT = select(tasks.c.criterion_id).where(tasks.c.output_id == bindparam("output"))
_LOCK = _OF_OUTPUT.order_by(tasks.c.criterion_id).with_for_update(skip_locked=True)
_WITH_ROOM = _OF_OUTPUT.where(HAS_ROOM)


def asking(reviewer: str) -> dict[str, Any]:
    """The parameters of `HAS_ROOM`."""
    return {"reviewer": reviewer, "now": time.time()}


def with_room(db: Connection, output_id: int, reviewer: str, *, settled_too: bool = False) -> set[int]:
    """The output's questions that still need this reviewer, kept from anyone who is asking at the same moment."""
    # Two statements: one would miss a lease committed between its snapshot and its lock.
    locked = set(db.scalars(_LOCK, {"output": output_id}))
    wanted = _OF_OUTPUT.where(_NOT_IN_MY_PACKET) if settled_too else _WITH_ROOM
    return locked & set(db.scalars(wanted, asking(reviewer) | {"output": output_id}))


def take(db: Connection, output_id: int, reviewer: str) -> None:
    db.execute(upsert(db, leases), {"reviewer": reviewer, "output_id": output_id, "expires": time.time() + SECONDS})


def release(db: Connection, reviewer: str) -> None:
    db.execute(update(leases).where(leases.c.reviewer == reviewer).values(expires=0))


def last_held(db: Connection, reviewer: str) -> int | None:
    return db.scalars(select(leases.c.output_id).where(leases.c.reviewer == reviewer)).first()
