"""What is left to do in a store, and where it stands. Working it out spends no look at the holdout."""

from collections.abc import Iterator
from typing import NamedTuple

from evaldocket.monitor.alerts import Alert, in_order
from evaldocket.reports.calibration import calibrate
from evaldocket.reports.calibration_text import ROLES, trust_in_words
from evaldocket.reports.gate import gate
from evaldocket.reports.gate_text import plain_reasons
from evaldocket.review.review_session import GraderKey, ReviewSession
from evaldocket.review.team import assignments
from evaldocket.review.waiting import waiting_for
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.wording import plural
from evaldocket.store import alerts, catalog, graders, splits

_ACKNOWLEDGED = 3  # The latest are listed, so that they can still be accepted.


class NextStep(NamedTuple):
    heading: str
    text: str
    role: str
    action: str  # The screen or the job that deals with it.
    grader: GraderKey | None = None  # The one that the Graders screen should show.
    alert: Alert | None = None


def next_steps(session: ReviewSession) -> Iterator[NextStep]:
    with session.store.read() as db:
        raised = in_order(alerts.listed(db))
    for each in (each for each in raised if each.state == "open"):
        yield NextStep("Alerts", f"{each.run}: {each.text}", "error", "alert", alert=each)
    for each in [each for each in raised if each.state == "acknowledged"][-_ACKNOWLEDGED:]:
        yield NextStep("Alerts", f"Acknowledged by {each.by}. {each.run}: {each.text}", "dim", "alert", alert=each)
    waiting = waiting_for(session)
    assigned = [each for each in assignments(session.store, session.reviewer) if each.left]
    for mine in assigned:
        yield NextStep(
            "To do", f"Answer those assigned to you, under {mine.filter}: {mine.left:,}.", "strong", "review"
        )
    if waiting.review:
        yield NextStep("To do", f"Answer the questions that wait for you: {waiting.review:,}.", "strong", "review")
    elif not assigned:
        yield NextStep("To do", "No question is left for you.", "dim", "")
    if waiting.disputes:
        yield NextStep("To do", f"Settle {plural(waiting.disputes, 'dispute')}.", "strong", "disputes")
    if waiting.shrinks:
        yield NextStep("To do", f"Confirm or reject {plural(waiting.shrinks, 'shrunk case')}.", "strong", "shrinks")
    yield from _standing(session)


def _standing(session: ReviewSession) -> Iterator[NextStep]:
    store = session.store
    found = calibrate(store, Filter(), None, (), looks=False).graders
    with store.read() as db:
        unseen = graders.not_yet_scored(db, {each.grader for each in found}) if splits.any_sealed(db) else []
    if not found:
        yield NextStep("Graders", "None has graded these outputs. Run one.", "plain", "grade")
    for each in found:
        said, role = trust_in_words(each), ROLES[each.trust.conclusion]
        if each.grader in unseen and not each.trust.changed:
            said, role = "To see how it does is a first look at the holdout.", "dim"
        yield NextStep("Graders", f"{each.grader} on {each.title}. {said}", role, "calibration", each.key)
    if unseen:
        yield NextStep("Release", "Run the gate to decide. That is a first look at the holdout.", "dim", "gate")
        return
    try:
        with store.read() as db:
            candidate = catalog.newest_release(db).name
    except DocketError:  # There are only streams.
        return
    try:
        decided = gate(store, Filter(), None, None)
    except DocketError as error:
        yield NextStep("Release", str(error), "warning", "gate")
        return
    why = "".join(plain_reasons(decided).get(decided.decision, [])[:1]) or "Every check passed or was waived."
    role = {"ship": "good", "hold": "error"}.get(decided.decision, "warning")
    yield NextStep("Release", f"{decided.decision.title()} {candidate}. {why}", role, "gate")
