"""The questions that wait for an adjudicator."""

from sqlalchemy import Connection, Select, func, select, tuple_

from evaldocket.store import catalog
from evaldocket.store.labels import INHERITED, RULING
from evaldocket.store.models import answers, grades, outputs, packets, tasks
from evaldocket.store.queries.selection import Selection, contradicts
from evaldocket.store.queue import holds
from evaldocket.store.queue.plan import MY_ANSWER
from evaldocket.store.splits import SEALED, SERVED
from evaldocket.store.votes import TaskKey

_KEY = (tasks.c.output_id, tasks.c.criterion_id)


class Disputes:
    """Split votes and "can't tell"; with `against_grader`, also unruled labels that a grade contradicts."""

    def __init__(self, selection: Selection, adjudicator: str, *, against_grader: bool = False) -> None:
        self.selection, self.against_grader = selection, against_grader
        self._me = holds.asking(adjudicator)

    def beside(self, db: Connection, task: TaskKey | None, step: int) -> TaskKey | None:
        """The dispute after this task, or with -1 the one before. The list goes round."""
        ordered = self._listed(db).order_by(*(column if step > 0 else column.desc() for column in _KEY)).limit(1)
        onward = task and ordered.where(tuple_(*_KEY) > task if step > 0 else tuple_(*_KEY) < task)
        found = db.execute(onward, self._me).first() if onward is not None else None
        found = found or db.execute(ordered, self._me).first()
        return TaskKey(*found) if found else None

    def count(self, db: Connection) -> int:
        return db.execute(self._listed(db).with_only_columns(func.count()), self._me).scalar_one()

    def _listed(self, db: Connection) -> Select[int, int]:
        same = (grades.c.output_id == tasks.c.output_id, grades.c.criterion_id == tasks.c.criterion_id)
        contradicted = select(grades.c.grader).where(*same, contradicts(catalog.all_criteria(db)))
        against = tasks.c.label.is_not(None) & tasks.c.basis.not_in([RULING, INHERITED]) & contradicted.exists()
        against &= outputs.c.split.is_(None) | outputs.c.split.not_in(SEALED)  # Being listed would give the grade away.
        scope = self.selection.criterion_ids
        return (
            select(*_KEY)
            .select_from(tasks.join(outputs))
            .where(
                tasks.c.disputed | against if self.against_grader else tasks.c.disputed,
                # While it still needs this person's vote, they must not see the others'.
                ~tasks.c.open | MY_ANSWER.where(answers.c.verdict.is_not(None)).exists(),
                holds.HOLDING.where(packets.c.disputes).scalar_subquery() == 0,
                SERVED,
                outputs.c.purged.is_(None),
                *self.selection.holds(tasks.c.output_id),
                *([] if scope is None else [tasks.c.criterion_id.in_(scope)]),
            )
        )
