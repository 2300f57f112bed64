"""Settling disputes: going through them, and making, undoing and redoing rulings."""

from dataclasses import dataclass
from typing import NamedTuple

from evaldocket.reviewing.answering import Answering, Served
from evaldocket.rubrics.errors import DocketError
from evaldocket.store.answers import votes
from evaldocket.store.answers.votes import TaskKey
from evaldocket.store.queries import cases
from evaldocket.store.queue.disputes import Disputes
from evaldocket.store.queue.serving import PATIENCE


class Ruling(NamedTuple):
    served: Served
    verdict: str | None  # None: the question itself is unclear.
    reason: str


@dataclass
class Settling:
    work: Answering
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
        question = ruling.served.question
        with self.work.store.write(patience=PATIENCE) as db:
            now = cases.load(db, [question.key.output_id])[0].question(question.key.criterion_id)
            if unchanged := now.ruling == question.ruling:
                votes.rule(db, question.key, self.work.reviewer, ruling.verdict, ruling.reason)
        return unchanged

    def undo(self) -> Ruling | None:
        with self.work.store.write(patience=PATIENCE, alone=False) as db:
            undone = votes.unrule(db, self.work.reviewer)
        return Ruling(self.work.queue.load(undone[0]), *undone[1:]) if undone else None

    def _disputes(self) -> Disputes:
        return Disputes(self.work.queue.selection, self.work.reviewer, against_grader=self.against_grader)
