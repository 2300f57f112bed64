"""A packet: cases that are taken from the queue, and held for one reviewer to answer away from the store."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from evaldocket.desk.setting import Desk
from evaldocket.rubrics.errors import DocketError, within
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.wording import plural
from evaldocket.store.engine import journal
from evaldocket.store.queue import holds, packing

MOST, DAYS = 1000, 7


@dataclass(frozen=True)
class Parcel:
    """A packet with what is in it, in a random order."""

    store: str  # Its id.
    packet: holds.Packet
    cases: list[packing.Packed]


@contextmanager
def packed(desk: Desk, chosen: Filter, count: int | None, until: str | None, unseal: str | None) -> Iterator[Parcel]:
    """The cases stay held only if the block, which writes the file, ends well."""
    if count is None:
        raise DocketError("Say how many cases the packet takes, as in --count 50.")
    within("count", count, 1, MOST)
    end, disputes = _end_of(until), "disputed" in chosen.values("is")
    store = desk.unsealed(unseal, "export packet")
    with store.write() as db:
        packet = holds.begin(db, desk.who, end, disputes=disputes, blind=not chosen.gives_away)
    try:
        queue = packing.Packing(store, packet, chosen, count)
        found = list(packing.disputes(store, packet, chosen, count) if disputes else queue.cases())
        if not found:
            raise DocketError(
                f"No {'dispute' if disputes else 'question'} is left for {packet.reviewer} here. "
                "`evaldocket reviewers` lists the packets that are out."
                + " Sealed cases need --unseal REASON."
                * bool(queue.left_out)
            )
        random.SystemRandom().shuffle(found)
        yield Parcel(store.setting("id") or "", packet, found)
    except BaseException:
        with store.write() as db:
            holds.discard(db, packet)
        raise
    asked = [question for _, held in found for _, question in held]
    what = f"{plural(len(asked), 'question')} on {plural(len(found), 'case')} for {packet.reviewer}"
    with store.write() as db:
        journal.log(db, desk.who, "packet", packet.token, what)
    desk.warn(
        f"Packet {packet.token} holds {what} through {packet.last_day}." + " No more are left." * (len(found) < count)
    )
    if findings := sum(each.finding is not None for each in asked):
        desk.warn(
            f"{findings:,} of them ask whether a finding is real. To send only a criterion, give --criterion NAME."
        )
    if queue.left_out:
        desk.warn(f"It steps over {plural(queue.left_out, 'case')} of the holdout, which would need --unseal REASON.")


def _end_of(until: str | None) -> float:
    today = datetime.now(UTC).date()
    try:
        day = today + timedelta(DAYS) if until is None else date.fromisoformat(until.strip().replace("/", "-"))
    except ValueError:
        raise DocketError(f'--until "{until}" is not a date with the year first. Write it as {today}.') from None
    if day < today:
        raise DocketError(f"--until {day} is past. Name today or a later day.")
    return datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp() + 86_400
