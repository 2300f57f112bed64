"""What keeps a question from other reviewers: a packet that holds it, or a lease while it is on a screen."""

import json
import secrets
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, insert, select, update

from evaldocket.store.columns import insert_rows
from evaldocket.store.database import upsert
from evaldocket.store.models import answers, holds, leases, packets, second_opinions, settings, tasks
from evaldocket.store.votes import TaskKey

OUT, BACK, LEFT_OUT = "out", "back", "left out"

_ON_TASK = (holds.c.output_id == tasks.c.output_id, holds.c.criterion_id == tasks.c.criterion_id)
# The task has gone into a packet at some time, or was stepped over by one, and nobody has seen it there.
UNSEEN = select(holds.c.number).where(*_ON_TASK, holds.c.state != BACK).exists()
HOLDING = select(func.count()).select_from(holds.join(packets))
HOLDING = HOLDING.where(*_ON_TASK, holds.c.state == OUT, packets.c.until > bindparam("now"))


class Packet(NamedTuple):
    id: int
    token: str
    reviewer: str
    created: float
    until: float
    disputes: bool  # Its answers are rulings.
    blind: bool

    @property
    def last_day(self) -> str:
        return time.strftime("%Y-%m-%d", time.gmtime(self.until - 1))


class Hold(NamedTuple):
    number: int
    output_id: int
    criterion_id: int
    state: str
    swapped: bool
    ruling_id: int | None
    stamp: float
    touched: float | None = None

    @property
    def key(self) -> TaskKey:
        return TaskKey(self.output_id, self.criterion_id)


class Sheet(NamedTuple):
    """A packet's sheet that has been imported."""

    digest: str  # Of its answers.
    saved: float | None  # By its own account.
    stamp: float  # What its answers are stamped with: a sheet with a greater one stands over it.


def begin(db: Connection, reviewer: str, until: float, *, disputes: bool, blind: bool) -> Packet:
    # The letter keeps a spreadsheet from reading the token as a number.
    row = {"token": f"p{secrets.token_hex(6)}", "reviewer": reviewer, "created": time.time(), "until": until}
    made = db.execute(insert(packets).returning(*packets.c), row | {"disputes": disputes, "blind": blind})
    return Packet(*made.one())


def put(db: Connection, packet: Packet, held: Sequence[Hold]) -> None:
    insert_rows(db, holds, [each._asdict() | {"packet_id": packet.id} for each in held])


def discard(db: Connection, packet: Packet) -> None:
    """For one whose file could not be written."""
    db.execute(delete(holds).where(holds.c.packet_id == packet.id))
    db.execute(delete(packets).where(packets.c.id == packet.id))


def find(db: Connection, token: str) -> tuple[Packet, dict[int, Hold]] | None:
    if (row := db.execute(select(packets).where(packets.c.token == token)).first()) is None:
        return None
    rows = select(*(holds.c[name] for name in Hold._fields)).where(holds.c.packet_id == row.id)
    return Packet(*row), {each.number: Hold(*each) for each in db.execute(rows.where(holds.c.state != LEFT_OUT))}


def change(db: Connection, packet: Packet, hold: Hold, **facts: Any) -> None:
    db.execute(update(holds).where(holds.c.packet_id == packet.id, holds.c.number == hold.number).values(facts))


def sheets_of(db: Connection, packet: Packet) -> list[Sheet]:
    kept = db.scalar(select(settings.c.value).where(settings.c.name == f"sheets {packet.token}"))
    return [Sheet(*each) for each in json.loads(kept or "[]")]


def keep_sheets(db: Connection, packet: Packet, sheets: list[Sheet]) -> None:
    db.execute(upsert(db, settings), {"name": f"sheets {packet.token}", "value": json.dumps(sheets)})


def those_out(db: Connection) -> list[tuple[Packet, int, int]]:
    """Each packet that still holds something, with its questions and how many of them are back."""
    back = func.count().filter(holds.c.state == BACK)
    rows = select(*packets.c, func.count(), back).select_from(packets.join(holds))
    rows = rows.where(packets.c.until > time.time(), holds.c.state != LEFT_OUT).group_by(*packets.c)
    return [
        (Packet(*row[:-2]), row[-2], row[-1])
        for row in db.execute(rows.having(back < func.count()).order_by(packets.c.id))
    ]


def recall(db: Connection, packet: Packet) -> None:
    db.execute(update(packets).where(packets.c.id == packet.id).values(until=time.time()))


def lapsed(db: Connection, conditions: list[ColumnElement[bool]]) -> list[int]:
    """Outputs that were never answered in a packet which has expired or was called back. The first is the last."""
    rows = select(tasks.c.output_id).select_from(holds.join(packets)).where(*_ON_TASK, tasks.c.open, *conditions)
    rows = rows.where(holds.c.state == OUT, packets.c.until <= time.time())
    return list(db.scalars(rows.order_by(tasks.c.position.desc())))


def second_opinions_for(db: Connection, reviewer: str, conditions: list[ColumnElement[bool]]) -> list[tuple[int, int]]:
    """Some outputs, with their strata, on which others have voted and one more vote is asked for. The first is last."""
    asked = select(second_opinions.c.output_id)
    if db.scalar(asked.limit(1)) is None:
        return []
    on_task = (answers.c.output_id == tasks.c.output_id, answers.c.criterion_id == tasks.c.criterion_id)
    mine = select(answers.c.vote_id).where(*on_task, answers.c.reviewer == reviewer)
    rows = select(tasks.c.output_id, tasks.c.stratum_id).where(tasks.c.output_id.in_(asked), tasks.c.open)
    rows = rows.where(tasks.c.votes > 0, ~mine.exists(), *conditions).order_by(tasks.c.position).limit(200)
    return [(output_id, stratum_id) for output_id, stratum_id in db.execute(rows)][::-1]


# Who has which output on screen, so that nobody does needless work and everyone resumes where they were.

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
