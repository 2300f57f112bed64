"""Each reviewer's votes, pace, and agreement with the others and with rulings."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import median

from evaldocket.desk.setting import Desk
from evaldocket.measure.figure import Figure
from evaldocket.measure.rates import share
from evaldocket.rubrics.contract.criteria import CANT_TELL
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.values import Json
from evaldocket.store.engine.database import Store
from evaldocket.store.queries import ballots
from evaldocket.store.queries.selection import Selection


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


def set_aside(desk: Desk, reason: str, *, aside: str | None, restore: str | None) -> None:
    for name, back in ((aside, False), (restore, True)):
        if name is not None:
            count = ballots.set_aside(desk.store, desk.who, name, reason, restore=back)
            desk.warn(f"{'Restored' if back else 'Set aside'} the votes of {name}. Outputs affected: {count:,}.")


def members(store: Store, chosen: Filter) -> list[Member]:
    by_task, by_name = defaultdict(list), defaultdict(list)
    with store.read() as db:
        aside = ballots.those_aside(db)
        for ballot in ballots.ballots(db, Selection(db, chosen, counting=True)):
            by_name[ballot.reviewer].append(ballot)
            if not ballot.practice and ballot.reviewer not in aside and ballot.verdict != CANT_TELL:
                by_task[ballot[:2]].append(ballot)
    found = []
    for name, own in sorted(by_name.items()):
        outcomes: dict[str, list[tuple[int, float]]] = {"others": [], "rulings": [], "practice": []}
        for mine in (each for each in own if each.verdict != CANT_TELL):
            if mine.ruling is not None:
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
