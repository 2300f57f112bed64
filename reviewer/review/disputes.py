"""Settling disputes: going through them, and making, undoing and redoing rulings."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from evaldocket.context import Context
from evaldocket.review.answers import ReviewQueue, Served
from evaldocket.review.tasks import Task, option_for, task_of
from evaldocket.rubrics.criteria import CANT_TELL
from evaldocket.rubrics.errors import DocketError
from evaldocket.store import votes
from evaldocket.store.database import Store
from evaldocket.store.queries import cases
from evaldocket.store.queries.selection import Selection
from evaldocket.store.queue.disputes import Disputes
from evaldocket.store.queue.queue import PATIENCE
from evaldocket.store.votes import TaskKey


class Ruling(NamedTuple):
    served: Served
    verdict: str | None  # None: the question itself is unclear.
    reason: str


class Opinion(NamedTuple):
    who: str  # A reviewer or a grader.
    verdict: str | None
    note: str


@dataclass(frozen=True, kw_only=True)
class Dispute(Task):
    """A task that waits for a ruling, with all that was said of it. A pair's sides are as they were imported."""

    votes: list[Opinion]
    grades: list[Opinion]
    _served: Served = field(repr=False)


def disputes(context: Context, filter: str, *, against_grader: bool) -> Iterator[Dispute]:
    """Each is read when it is asked for, so one that somebody has settled meanwhile does not come."""
    chosen, store, who, key = context.filter(filter), context.store, context.who, None
    while True:
        with store.read() as db:
            found = Disputes(Selection(db, chosen), who, against_grader=against_grader).beside(db, key, 1)
            if found is None or (key and found <= key):
                return
            (case,) = cases.load(db, [found.output_id])
        key, question = found, case.question(found.criterion_id)
        if not question.revealed_to(who):  # A vote that they cast later is not blind.
            with store.write(patience=PATIENCE, alone=False) as db:
                votes.record_look(db, key, who)
        yield Dispute(
            **vars(task_of(served := Served(case, question), who, shuffled=False)),
            votes=[Opinion(each.reviewer, each.verdict, each.note) for each in question.votes],
            grades=[Opinion(each.grader, each.verdict, each.reason) for each in question.grades],
            _served=served,
        )


def rule_on(context: Context, dispute: Dispute, verdict: object, reason: str) -> None:
    if not reason.strip():
        raise DocketError("A ruling needs its reason, for the next person who meets such a case.")
    option = None if verdict is None else option_for(dispute._served.question.criterion, verdict)
    ruling = Ruling(dispute._served, None if option == CANT_TELL else option, reason.strip())
    if not _saved(context.store, context.who, ruling):
        raise DocketError(f"Somebody has ruled on {dispute.id} since you read it, so your ruling was NOT saved.")


def _saved(store: Store, reviewer: str, ruling: Ruling) -> bool:
    question = ruling.served.question
    with store.write(patience=PATIENCE) as db:
        now = cases.load(db, [question.key.output_id])[0].question(question.key.criterion_id)
        if unchanged := now.ruling == question.ruling:
            votes.rule(db, question.key, reviewer, ruling.verdict, ruling.reason)
    return unchanged


@dataclass
class DisputeQueue:
    """One adjudicator's way through the disputes, with undo."""

    work: ReviewQueue
    against_grader: bool = False  # Labels that a grade contradicts are listed too.

    def beside(self, served: Served | None, step: int) -> Served | None:
        """The dispute after this one, or with -1 the one before. With 0, this one if it is still open."""
        start = TaskKey(served.case.id, served.question.key.criterion_id - (step == 0)) if served else None
        with self.work.store.read() as db:
            found = self._disputes().beside(db, start, step or 1)
        return self.work.queue.load(found) if found else None

    def count(self) -> int:
        with self.work.store.read() as db:
            return self._disputes().count(db)

    def rule(self, ruling: Ruling) -> bool:
        """False, with nothing saved, if somebody has ruled since the question was served."""
        if not ruling.reason:
            raise DocketError("A ruling needs its reason, for the next person who meets such a case. Or press esc.")
        return _saved(self.work.store, self.work.reviewer, ruling)

    def undo(self) -> Ruling | None:
        with self.work.store.write(patience=PATIENCE, alone=False) as db:
            undone = votes.unrule(db, self.work.reviewer)
        return Ruling(self.work.queue.load(undone[0]), *undone[1:]) if undone else None

    def _disputes(self) -> Disputes:
        return Disputes(self.work.queue.selection, self.work.reviewer, against_grader=self.against_grader)
