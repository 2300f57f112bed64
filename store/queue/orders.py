"""Other ways through the outputs: chosen ones first, a pass for reading, and a practice round."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Protocol

from sqlalchemy import Connection, Select, bindparam, func, literal_column, select

from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.store import notes, votes
from evaldocket.store.database import Store
from evaldocket.store.models import assignments, outputs, readings, tasks
from evaldocket.store.models import votes as history
from evaldocket.store.queries import cases
from evaldocket.store.queries.notes import first_unread, last_read
from evaldocket.store.queries.selection import Selection
from evaldocket.store.queue.queue import PATIENCE, Progress, Queue, Served
from evaldocket.store.splits import CURRENT
from evaldocket.store.votes import TaskKey


class AssignedQueue(Queue):
    """The whole queue, after the cases that are assigned to this reviewer."""

    _assigned: list[Queue] | None = None
    assigned_output: int | None = None  # The last that was served for an assignment.

    def answer(
        self, served: Served, verdict: str | None, *, note: str = "", blind: bool = True, seconds: float | None = None
    ) -> None:
        telling = [each.selection for each in self._assigned or () if each.filter.gives_away]
        if telling:
            with self.store.read() as db:
                blind = blind and not any(each.has(db, served.case.id) for each in telling)
        super().answer(served, verdict, note=note, blind=blind, seconds=seconds)
        for plan in (plan for each in self._assigned or () for plan in each._plans.values()):
            plan.answered(served.question.stratum_id, verdict)

    def _replan(self, db: Connection) -> None:
        super()._replan(db)
        texts = db.scalars(select(assignments.c.filter).where(assignments.c.reviewer == self.reviewer))
        self._assigned = []
        for text in texts.all():
            with suppress(DocketError):  # It names what has since been deleted.
                self._assigned.append(Queue(self.store, self.reviewer, Filter.parse(text)))

    def _from_runs(self) -> Served | None:
        for queue in self._assigned or ():
            if served := queue._from_runs():
                self._on_screen = self.assigned_output = served.case.id
                return served
        return super()._from_runs()


# A queue that serves outputs of someone else's choosing first. Their labels count as picked by hand.

_RUN = select(outputs.c.run_id).where(outputs.c.id == bindparam("output"))


class Picker(Protocol):
    def picks(self) -> list[int]:
        """Outputs, the most wanted first. It is asked once for each case."""

    def close(self) -> None: ...


class PickedQueue(Queue):
    def __init__(self, store: Store, reviewer: str, chosen: Filter, picker: Picker) -> None:
        super().__init__(store, reviewer, chosen)
        self._picker, self._tried = picker, set[int]()

    def close(self) -> None:
        self._picker.close()
        super().close()

    def _from_runs(self) -> Served | None:
        for output_id in self._picker.picks():
            if output_id not in self._tried and self._may_pick(output_id):
                self._tried.add(output_id)
                if served := self._serve(output_id):
                    return served
        return super()._from_runs()

    def _may_pick(self, output_id: int) -> bool:
        """A label on the next output of a stratum would join its sample, and so bend the estimates."""
        with self.store.read() as db:
            run_id = db.scalar(_RUN, {"output": output_id})
            return (
                bool(run_id) and self.selection.has(db, output_id) and output_id not in self._plan(db, run_id).heads(db)
            )


# A pass that serves outputs to be read. It takes no vote and no lease, and needs no rubric.


class ReadingQueue(Queue):
    """A queue of outputs to read, which takes no vote."""

    def __init__(self, store: Store, reviewer: str, chosen: Filter, picker: Picker) -> None:
        super().__init__(store, reviewer, chosen)
        self._picker, self._on_screen = picker, None
        with store.read() as db:
            self.selection = Selection(db, chosen)  # A queue's own reaches into the holdout.

    def next(self) -> Served | None:
        """The case on screen until it is read; then the picker's; until it has chosen, the first as imported."""
        for output_id in self._unread():
            if served := self._opened(output_id):
                self._on_screen = output_id
                return served
        return None

    def answer(
        self, served: Served, verdict: str | None, *, note: str = "", blind: bool = True, seconds: float | None = None
    ) -> None:
        raise DocketError("The varied order is for reading and takes no vote. Write a note, or choose another order.")

    def undo(self) -> Served | None:
        """Make the last output that was read unread again. Its notes stay."""
        with self.store.write(patience=PATIENCE, alone=False) as db:
            if not (last := last_read(db, self.reviewer, 1)):
                return None
            notes.mark_read(db, last[0], self.reviewer, read=False)
        self._on_screen = last[0]
        return self._opened(last[0])

    def progress(self) -> Progress:
        mine = notes.read_by(self.reviewer).where(*self.selection.holds(readings.c.output_id)).subquery()
        with self.store.read() as db:
            return Progress(db.execute(select(func.count()).select_from(mine)).scalar_one(), self.selection.count(db))

    def hold(self) -> None:
        """Two people may read the same output."""

    def close(self) -> None:
        self._picker.close()

    def _unread(self) -> Iterator[int]:
        picks = [*filter(None, [self._on_screen]), *self._picker.picks()]
        for start in range(0, len(picks), 200):
            some = picks[start : start + 200]
            left = set(self._left(0, some))
            yield from (n for n in some if n in left)
        page = self._left(0, None)
        while page:
            yield from page
            page = self._left(page[-1], None)

    def _left(self, after: int, among: list[int] | None) -> list[int]:
        with self.store.read() as db:
            return first_unread(db, self.selection, self.reviewer, after, among)

    def _opened(self, output_id: int) -> Served | None:
        """With its first question, which decides what a reviewer may see of it."""
        with self.store.read() as db:
            (case,) = cases.load(db, [output_id])
        return Served(case, self.selection.first_question(case)) if case.questions else None


class Practice(Queue):
    """A queue of questions that have rulings, whose answers are not stored as votes."""

    def next(self) -> Served | None:
        with self.store.read() as db:
            found = db.execute(self._ruled().where(~self._met().exists()).order_by(tasks.c.position).limit(1)).first()
        return self.load(TaskKey(*found)) if found else None

    def answer(
        self, served: Served, verdict: str | None, *, note: str = "", blind: bool = True, seconds: float | None = None
    ) -> None:
        with self.store.write(patience=PATIENCE, alone=False) as db:
            votes.practise(db, served.question.key, self.reviewer, verdict, note)

    def undo(self) -> None:
        """A ruling that has been seen cannot be unseen, and real votes are not to be undone from here."""

    def redo(self) -> None:
        """Nothing can have been undone."""

    def neighbour(self, served: Served | None, *, earlier: bool) -> None:
        """Real votes are not to be changed from here."""

    def progress(self) -> Progress:
        counted = self._ruled().with_only_columns(func.count())
        with self.store.read() as db:
            return Progress(*(db.execute(each).scalar_one() for each in (counted.where(self._met().exists()), counted)))

    def _ruled(self) -> Select[int, int]:
        ruled = select(tasks.c.output_id, tasks.c.criterion_id).select_from(tasks.join(outputs))
        return ruled.where(
            tasks.c.basis == literal_column("'ruling'"), CURRENT, outputs.c.purged.is_(None), *self._conditions
        )

    def _met(self) -> Select[int]:
        same = (history.c.output_id == tasks.c.output_id, history.c.criterion_id == tasks.c.criterion_id)
        answered = history.c.act.not_in([votes.NOTE, votes.LOOK])
        return select(history.c.id).where(*same, history.c.reviewer == self.reviewer, answered)
