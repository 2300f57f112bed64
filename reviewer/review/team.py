"""The team: each reviewer's votes, pace and agreement, and what is asked of whom."""

import re
from collections import defaultdict
from contextlib import suppress
from statistics import median
from typing import cast

from evaldocket.context import Context
from evaldocket.results import Inline, Model, Result
from evaldocket.rubrics.criteria import CANT_TELL
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.stats.estimate import Estimate
from evaldocket.stats.rates import share
from evaldocket.store import journal, names
from evaldocket.store import team as stored
from evaldocket.store.database import Store
from evaldocket.store.queries import labels
from evaldocket.store.queries.selection import Selection
from evaldocket.store.queue import holds
from evaldocket.store.queue.queue import Queue
from evaldocket.store.votes import TaskKey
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


class Assignment(Model):
    """A filter whose cases one reviewer is served first."""

    reviewer: str
    filter: str
    left: int | None  # Questions. None where the filter names what has since been deleted.


class ReviewersResult(Result):
    """Each reviewer's figures, and the packets that are out."""

    reviewers: list[ReviewerSummary]
    packets: list[OpenPacket]
    assignments: list[Assignment]
    saved_filters: dict[str, str]


def team_of(store: Store, chosen: Filter) -> ReviewersResult:
    with store.read() as db:
        out = [
            OpenPacket(packet=each.token, reviewer=each.reviewer, until=each.last_day, questions=size, answered=back)
            for each, size, back in holds.those_out(db)
        ]
    return ReviewersResult(
        reviewers=members(store, chosen),
        packets=out,
        assignments=assignments(store),
        saved_filters=saved_filters(store),
    )


def assignments(store: Store, only: str | None = None) -> list[Assignment]:
    def left(reviewer: str, filter: str) -> int | None:
        with suppress(DocketError):
            done, total = Queue(store, reviewer, Filter.parse(filter)).progress()
            return total - done
        return None

    with store.read() as db:
        found = [each for each in stored.all_assignments(db) if only in (None, each[0])]
    return [Assignment(reviewer=reviewer, filter=filter, left=left(reviewer, filter)) for reviewer, filter in found]


def assign(context: Context, text: str, to: str) -> int:
    """Says how many questions that leaves them."""
    if not (chosen := context.filter(text)):
        raise DocketError("Say which cases with a filter, such as locale:de-DE.")
    who, theirs = context.who, Queue(context.store, to, chosen)  # That refuses a bad name or filter.
    with context.store.write() as db:
        stored.assign(db, name := names.reviewer_meant(db, theirs.reviewer), str(chosen))
        journal.log(db, who, "assign", name)
    done, total = theirs.progress()
    return total - done


def unassign(context: Context, name: str, text: str) -> None:
    who, chosen = context.who, context.filter(text)
    with context.store.write() as db:
        if not stored.unassign(db, name := names.reviewer_meant(db, name.strip()), str(chosen)):
            known = "; ".join(f"{reviewer}: {filter}" for reviewer, filter in stored.all_assignments(db))
            raise DocketError(f'"{name}" has no such assignment. Those that there are: {known or "none"}.')
        journal.log(db, who, "unassign", name)


def ask_second_opinion(context: Context, which: str | TaskKey, *, withdraw: bool = False) -> int:
    """On one question, or on those under a filter. Says on how many."""
    if isinstance(which, TaskKey):
        output_ids, scope = [which.output_id], cast(set[int] | None, {which.criterion_id})
    elif chosen := context.filter(which):
        with context.store.read() as db:
            selection = Selection(db, chosen, counting=not chosen.gives_away)  # As the queue reads it.
            output_ids, scope = list(db.scalars(selection.ids())), selection.criterion_ids
    else:
        raise DocketError("Say which cases with a filter, such as is:labelled or by:me.")
    who, change, count = context.who, stored.withdraw_second_opinion if withdraw else stored.ask_second_opinion, 0
    for start in range(0, len(output_ids), 1000):
        with context.store.batch() as db:
            count += change(db, output_ids[start : start + 1000], scope)
    if count:
        with context.store.write() as db:
            journal.log(db, who, "withdraw second opinion" if withdraw else "second opinion", plural(count, "question"))
    return count


def saved_filters(store: Store) -> dict[str, str]:
    with store.read() as db:
        return names.saved(db)


def save_filter(context: Context, name: str, text: str) -> None:
    """With no filter, the name is forgotten."""
    if not re.fullmatch(r"[\w.-]{1,40}", name := name.strip().lower()):
        raise DocketError("Name the filter with one word of up to 40 letters, digits and hyphens.")
    with context.store.write() as db:
        chosen = Selection(db, names.parse_filter(db, text, None)).filter
        if not (chosen or name in names.saved(db)):
            raise DocketError(f'Give the filter that "{name}" should stand for.')
        stored.save_filter(db, name, str(chosen))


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
    if team.assignments:
        page.heading("Assignments")
        for given in team.assignments:
            left = "it names what is gone" if given.left is None else f"{plural(given.left, 'question')} left"
            page.say(f"{given.reviewer}: {given.filter} ({left})")
        page.say("`evaldocket reviewers --unassign NAME` ends a reviewer's.", "dim")
    if team.saved_filters:
        page.heading("Saved filters")
        for name, text in team.saved_filters.items():
            page.say(f"saved:{name}  {text}")
