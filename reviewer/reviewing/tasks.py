"""The review queue for a program: one task at a time for each reviewer, from any thread."""

import threading
from dataclasses import dataclass, field

from evaldocket.rubrics.contract.criteria import CANT_TELL
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.values import Json
from evaldocket.store.answers.votes import TaskKey
from evaldocket.store.engine.database import Store
from evaldocket.store.queue.serving import Queue, Served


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


class Tasks:
    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._queues: dict[str, Queue] = {}

    def next(self, reviewer: str, chosen: Filter) -> Task | None:
        with self._lock:
            served = self._queue(reviewer, chosen).next()
        return _task(served, reviewer) if served else None

    def vote(self, task: Task, verdict: object, note: str) -> None:
        with self._lock:
            served = (queue := self._queue(task.reviewer)).load(task._key)
            if (option := served.question.criterion.vote(str(verdict))) is None:
                choices = ", ".join([*task.options, CANT_TELL])
                raise DocketError(f'"{verdict}" is not an option of "{task.criterion}". Use one of: {choices}.')
            queue.answer(served, option, note=note)

    def defer(self, task: Task, note: str) -> None:
        with self._lock:
            served = (queue := self._queue(task.reviewer)).load(task._key)
            if served.question.verdict_of(task.reviewer) is None:
                queue.answer(served, None, note=note)

    def undo(self, reviewer: str) -> bool:
        with self._lock:
            return self._queue(reviewer).undo() is not None

    def close(self) -> None:
        with self._lock:
            for queue in self._queues.values():
                queue.close()

    def _queue(self, reviewer: str, chosen: Filter | None = None) -> Queue:
        if reviewer not in self._queues or chosen not in (None, self._queues[reviewer].filter):
            self._queues[reviewer] = Queue(self._store, reviewer, chosen)
        return self._queues[reviewer]


def _task(served: Served, reviewer: str) -> Task:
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
