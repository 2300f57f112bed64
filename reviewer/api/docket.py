"""The Python API: the review queue, for scripts and notebooks."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from evaldocket.rubrics.contract.criteria import CANT_TELL
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.values import Json
from evaldocket.store.answers.votes import TaskKey
from evaldocket.store.engine.database import Store
from evaldocket.store.queue.serving import Queue


@dataclass(frozen=True)
class Task:
    """One question on one output, for one reviewer. It holds no grade and no other vote."""

    run: str
    id: str
    attempt: int
    criterion: str
    question: str
    guidance: str
    options: list[str]
    input: Json
    output: Json
    reviewer: str
    _key: TaskKey = field(repr=False)


class Docket:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._queues: dict[str, Queue] = {}

    @classmethod
    def open(cls, store: str | Path) -> Self:
        """Open a store that exists. Raises `DocketError` where it does not, or cannot be read."""
        return cls(Store.open(store))

    def next(self, reviewer: str) -> Task | None:
        """The task that the review screen would show, or None when nothing is left."""
        if (served := self._queue(reviewer).next()) is None:
            return None
        record, question = served.case.record, served.question
        criterion, finding = question.criterion, question.finding
        return Task(
            run=served.case.run,
            id=record.id or "",
            attempt=record.attempt,
            criterion=criterion.id,
            question=criterion.question,
            guidance=f"{finding.property.says} {finding.message}".strip() if finding else criterion.guidance,
            options=list(criterion.options),
            input=record.input,
            output=record.output,
            reviewer=reviewer,
            _key=question.key,
        )

    def vote(self, task: Task, verdict: str, note: str = "") -> None:
        """Cast or change a vote: one of `task.options`, or "cant_tell". It is on disk when this returns."""
        queue = self._queue(task.reviewer)
        served = queue.load(task._key)
        if (option := served.question.criterion.vote(str(verdict))) is None:
            choices = ", ".join([*task.options, CANT_TELL])
            raise DocketError(f'"{verdict}" is not an option of "{task.criterion}". Use one of: {choices}.')
        queue.answer(served, option, note=note)

    def defer(self, task: Task, note: str = "") -> None:
        """Put the task off until everything else is answered. A vote already cast on it stands."""
        queue = self._queue(task.reviewer)
        served = queue.load(task._key)
        if served.question.verdict_of(task.reviewer) is None:
            queue.answer(served, None, note=note)

    def undo(self, reviewer: str) -> bool:
        """Take back the reviewer's last answer. False where there is none."""
        return self._queue(reviewer).undo() is not None

    def close(self) -> None:
        for queue in self._queues.values():
            queue.close()
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _queue(self, reviewer: str) -> Queue:
        if reviewer not in self._queues:
            self._queues[reviewer] = Queue(self._store, reviewer)
        return self._queues[reviewer]
