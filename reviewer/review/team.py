"""Each reviewer's votes, pace and agreement with the others, and setting their votes aside."""

from collections import defaultdict
from statistics import median

from evaldocket.context import Context
from evaldocket.results import Inline, Model, Result
from evaldocket.rubrics.criteria import CANT_TELL
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.stats.estimate import Estimate
from evaldocket.stats.rates import share
from evaldocket.store import journal
from evaldocket.store.database import Store
from evaldocket.store.queries import labels
from evaldocket.store.queries.selection import Selection
from evaldocket.store.queue import holds
from evaldocket.text import Page, figure_line, plural


class AgreedShare(Model):
    """The share of some questions on which a reviewer agreed."""

    n: int
    figure: Inline[Estimate]


class ReviewerSummary(Model):
    """One reviewer's votes, pace and agreement."""

    name: str
    votes: int
    cant_tell: int
    seconds: float | None  # The median for a vote.
    aside: bool
    with_others: AgreedShare
    with_rulings: AgreedShare
    with_practice: AgreedShare


class OpenPacket(Model):
    """A packet that a reviewer has yet to send back whole."""

    packet: str
    reviewer: str
    until: str  # Its last day.
    questions: int
    answered: int


class ReviewersResult(Result):
    """Each reviewer's figures, and the packets that are out."""

    reviewers: list[ReviewerSummary]
    packets: list[OpenPacket]


def team_of(store: Store, chosen: Filter) -> ReviewersResult:
    with store.read() as db:
        out = [
            OpenPacket(packet=each.token, reviewer=each.reviewer, until=each.last_day, questions=size, answered=back)
            for each, size, back in holds.those_out(db)
        ]
    return ReviewersResult(reviewers=members(store, chosen), packets=out)


def call_back(context: Context, name: str | None, reason: str) -> None:
    """One packet by its name, or all of a reviewer's."""
    if name is None:
        return
    with context.store.write() as db:
        out = [packet for packet, *_ in holds.those_out(db)]
        if not (meant := [each for each in out if name in (each.token, each.reviewer)]):
            known = ", ".join(f"{each.token} for {each.reviewer}" for each in out) or "none"
            raise DocketError(f'"{name}" is no packet that is out, and has none. Those that are out: {known}.')
        for packet in meant:
            holds.recall(db, packet)
            journal.log(db, context.who, "call back", packet.token, reason)
    context.warn(
        *(f"Called back {each.token} from {each.reviewer}. Its open cases are served first." for each in meant)
    )


def set_aside(context: Context, reason: str, *, aside: str | None, restore: str | None) -> None:
    for name, back in ((aside, False), (restore, True)):
        if name is not None:
            count = labels.set_aside(context.store, context.who, name, reason, restore=back)
            context.warn(f"{'Restored' if back else 'Set aside'} the votes of {name}. Outputs affected: {count:,}.")


def members(store: Store, chosen: Filter) -> list[ReviewerSummary]:
    by_task, by_name = defaultdict(list), defaultdict(list)
    with store.read() as db:
        aside, adjudicators = labels.those_aside(db), labels.adjudicators(db)
        for ballot in labels.ballots(db, Selection(db, chosen, counting=True)):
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
        shares = {
            f"with_{kind}": AgreedShare(n=len(rows), figure=share(rows, "no question in common"))
            for kind, rows in outcomes.items()
        }
        unsure = sum(each.verdict == CANT_TELL for each in real)
        pace = median(times) if times else None
        found.append(
            ReviewerSummary(name=name, votes=len(real), cant_tell=unsure, seconds=pace, aside=name in aside, **shares)
        )
    return found


_WITH = ("agrees with others", "agrees with rulings", "right in practice")


def draw_team(page: Page, team: ReviewersResult) -> None:
    if not (members := team.reviewers):
        page.say("Nobody has voted yet. Answer some questions on the Review screen.")
    for member in members:
        page.heading(member.name + " (votes set aside)" * member.aside)
        pace = "" if member.seconds is None else f"; {member.seconds:.1f} s each at the median"
        page.say(f"{plural(member.votes, 'vote')}, {member.cant_tell:,} of them “can't tell”{pace}.")
        for words, agreed in zip(_WITH, (member.with_others, member.with_rulings, member.with_practice), strict=True):
            if agreed.n:
                figure_line(page, words, agreed.figure, [(f" n {agreed.n:,}", "dim")], name_width=20)
    if any(member.with_rulings.n for member in members):
        page.add([])
        page.say("Rulings are made on disputed cases, so everybody agrees with them less often.", "dim")
    if team.packets:
        page.heading("Packets that are out")
        for each in team.packets:
            back = f"{each.answered:,} of {plural(each.questions, 'question')} back"
            page.say(f"{each.packet}  {each.reviewer}: {back}, held through {each.until}")
        page.say("`evaldocket reviewers --recall PACKET` calls one back.", "dim")
