"""A practice round: questions that have a ruling, whose answers count for nothing."""

from sqlalchemy import Select, func, literal_column, select

from evaldocket.store.answers import votes
from evaldocket.store.answers.votes import TaskKey
from evaldocket.store.groups.strata import CURRENT
from evaldocket.store.models import outputs, tasks
from evaldocket.store.models import votes as history
from evaldocket.store.queue.serving import PATIENCE, Progress, Queue, Served


class Practice(Queue):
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
