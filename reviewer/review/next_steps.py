"""What is left to do in a store, and where it stands. Working it out spends no look at the holdout."""

from collections.abc import Iterator
from typing import NamedTuple

from evaldocket.reports.calibration import calibrate
from evaldocket.reports.gate import gate
from evaldocket.reports.gate_text import plain_reasons
from evaldocket.reports.trust import NOT_TRUSTED, TRUSTED
from evaldocket.review.review_session import ReviewSession
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.wording import plural
from evaldocket.shrink.review import groups
from evaldocket.store import graders, splits
from evaldocket.store.queries.selection import Selection
from evaldocket.store.queue.disputes import Disputes
from evaldocket.store.queue.queue import Queue

_WIDTH = 0.1  # Of the pass rate's interval, which the plan for more labels aims at.


class NextStep(NamedTuple):
    heading: str
    text: str
    role: str
    action: str  # The screen or the job that deals with it.


def next_steps(session: ReviewSession) -> Iterator[NextStep]:
    store = session.store
    progress = Queue(store, session.reviewer, Filter()).progress()
    if waiting := progress.total - progress.done:
        yield NextStep("To do", f"Answer the questions that wait for you: {waiting:,}.", "strong", "review")
    else:
        yield NextStep("To do", "No question is left for you.", "dim", "")
    with store.read() as db:
        disputes = Disputes(Selection(db, Filter()), session.reviewer).count(db)
    if disputes:
        yield NextStep("To do", f"Settle {plural(disputes, 'dispute')}.", "strong", "disputes")
    if shrinks := sum(group.decision is None for group in groups(store)):
        yield NextStep("To do", f"Confirm or reject {plural(shrinks, 'shrunk case')}.", "strong", "shrinks")
    yield from _standing(session)


def _standing(session: ReviewSession) -> Iterator[NextStep]:
    store = session.store
    found = calibrate(store, Filter(), None, (), _WIDTH, looks=False).graders
    with store.read() as db:
        unseen = graders.not_yet_scored(db, {each.grader for each in found}) if splits.any_sealed(db) else []
    for each in found:
        about = f"{each.grader} on {each.criterion}"
        if each.grader in unseen:
            yield NextStep("Graders", f"{about}: to see this is a first look at the holdout.", "dim", "calibration")
        elif (conclusion := each.trust.conclusion) in (TRUSTED, NOT_TRUSTED):
            trusted = conclusion == TRUSTED
            yield NextStep(
                "Graders",
                f"{about} is {'' if trusted else 'not '}trusted.",
                "good" if trusted else "error",
                "calibration",
            )
        else:
            yield NextStep(
                "Graders", f"{about}: the labels do not yet say whether to trust it.", "warning", "calibration"
            )
    if unseen:
        yield NextStep("Release", "Run the gate to decide. That is a first look at the holdout.", "dim", "gate")
        return
    try:
        decided = gate(store, Filter(), None, None)
    except DocketError as error:
        yield NextStep("Release", str(error), "warning", "gate")
        return
    why = "".join(plain_reasons(decided).get(decided.decision, [])[:1]) or "Every check passed or was waived."
    role = {"ship": "good", "hold": "error"}.get(decided.decision, "warning")
    yield NextStep("Release", f"{decided.decision.title()} {session.run_under(Filter())}. {why}", role, "gate")
