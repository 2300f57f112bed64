"""A pass that serves outputs to be read. It takes no vote and no lease, and needs no rubric."""

from collections.abc import Iterator

from sqlalchemy import func, select

from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.store.answers import notes
from evaldocket.store.engine.database import Store
from evaldocket.store.models import readings
from evaldocket.store.queries import cases, noted
from evaldocket.store.queries.selection import Selection
from evaldocket.store.queue.picking import Picker
from evaldocket.store.queue.serving import PATIENCE, Progress, Queue, Served


class Pass(Queue):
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
            if not (last := noted.last_read(db, self.reviewer, 1)):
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
            return noted.first_unread(db, self.selection, self.reviewer, after, among)

    def _opened(self, output_id: int) -> Served | None:
        """With its first question, which decides what a reviewer may see of it."""
        with self.store.read() as db:
            (case,) = cases.load(db, [output_id])
        return Served(case, self.selection.first_question(case)) if case.questions else None
