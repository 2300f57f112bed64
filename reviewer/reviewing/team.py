"""Each reviewer's votes, pace, and agreement with the others and with rulings."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from evaldocket.desk.setting import Desk
from evaldocket.measure.figure import Figure
from evaldocket.measure.rates import share
from evaldocket.rubrics.contract.criteria import CANT_TELL
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.values import Json
from evaldocket.store.engine import journal
from evaldocket.store.engine.database import Store
from evaldocket.store.queries import ballots
from evaldocket.store.queries.selection import Selection
from evaldocket.store.queue import holds


@dataclass(frozen=True)
class Member:
    name: str
    votes: int
    cant_tell: int
    seconds: float | None  # The median for a vote.
    aside: bool
    agreement: dict[str, tuple[int, Figure]]  # With others, with rulings and in practice: questions, and the share.

    def to_json(self) -> dict[str, Json]:
        shares = {f"with_{name}": {"n": n} | figure.to_json() for name, (n, figure) in self.agreement.items()}
        return {name: value for name, value in vars(self).items() if name != "agreement"} | shares


class Out(NamedTuple):
    packet: str
    reviewer: str
    until: str  # Its last day.
    questions: int
    answered: int


@dataclass(frozen=True)
class Team:
    members: list[Member]
    packets: list[Out]

    def to_json(self) -> dict[str, Json]:
        return {
            "reviewers": [each.to_json() for each in self.members],
            "packets": [each._asdict() for each in self.packets],
        }


def team_of(store: Store, chosen: Filter) -> Team:
    with store.read() as db:
        out = [Out(each.token, each.reviewer, each.last_day, size, back) for each, size, back in holds.those_out(db)]
    return Team(members(store, chosen), out)


def call_back(desk: Desk, name: str | None, reason: str) -> None:
    """One packet by its name, or all of a reviewer's."""
    if name is None:
        return
    with desk.store.write() as db:
        out = [packet for packet, *_ in holds.those_out(db)]
        if not (meant := [each for each in out if name in (each.token, each.reviewer)]):
            known = ", ".join(f"{each.token} for {each.reviewer}" for each in out) or "none"
            raise DocketError(f'"{name}" is no packet that is out, and has none. Those that are out: {known}.')
        for packet in meant:
            holds.recall(db, packet)
            journal.log(db, desk.who, "call back", packet.token, reason)
    desk.warn(*(f"Called back {each.token} from {each.reviewer}. Its open cases are served first." for each in meant))


def set_aside(desk: Desk, reason: str, *, aside: str | None, restore: str | None) -> None:
    for name, back in ((aside, False), (restore, True)):
        if name is not None:
            count = ballots.set_aside(desk.store, desk.who, name, reason, restore=back)
            desk.warn(f"{'Restored' if back else 'Set aside'} the votes of {name}. Outputs affected: {count:,}.")


def members(store: Store, chosen: Filter) -> list[Member]:
    by_task, by_name = defaultdict(list), defaultdict(list)
    with store.read() as db:
        aside, adjudicators = ballots.those_aside(db), ballots.adjudicators(db)
        for ballot in ballots.ballots(db, Selection(db, chosen, counting=True)):
            by_name[ballot.reviewer].append(ballot)
            if not ballot.practice and ballot.reviewer not in aside and ballot.verdict != CANT_TELL:
                by_task[ballot[:2]].append(ballot)
    found = []
    for name, own in sorted(by_name.items()):
        outcomes: dict[str, list[tuple[int, float]]] = {"others": [], "rulings": [], "practice": []}
        for mine in (each for each in own if each.verdict != CANT_TELL):
            if mine.ruling is not None and adjudicators.get(mine[:2]) != name:  # Nobody is a check on themselves.
                outcomes["practice" if mine.practice else "rulings"].append(
                    (mine.family_id, mine.verdict == mine.ruling)
                )
            others = [each.verdict for each in by_task[mine[:2]] if each.reviewer != name]
            if others and not mine.practice:
                outcomes["others"].append((mine.family_id, others.count(mine.verdict) / len(others)))
        real = [each for each in own if not each.practice]
        times = [each.seconds for each in real if each.seconds is not None]
        shares = {kind: (len(rows), share(rows, "no question in common")) for kind, rows in outcomes.items()}
        unsure = sum(each.verdict == CANT_TELL for each in real)
        found.append(Member(name, len(real), unsure, median(times) if times else None, name in aside, shares))
    return found
