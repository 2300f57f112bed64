"""The review queue for a program: one task at a time for each reviewer, from any thread."""

import threading
from dataclasses import dataclass, field

from evaldocket.review import answers
from evaldocket.review.orders import QUEUE, queue_in
from evaldocket.review.visibility import gives_away
from evaldocket.rubrics.criteria import CANT_TELL, Criterion
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.kinds import CHOICE, PAIR, other_side
from evaldocket.rubrics.values import Json, dumps
from evaldocket.store.database import Store
from evaldocket.store.names import parse_filter, reviewer_meant
from evaldocket.store.queue.orders import ReadingQueue
from evaldocket.store.queue.queue import PATIENCE, Queue, Served
from evaldocket.store.votes import TaskKey, record_look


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
    kind: str = CHOICE
    range: tuple[float, float] | None = None
    steps: list[dict[str, Json]] = field(default_factory=list)
    contexts: list[Json] = field(default_factory=list)
    gold: Json = None  # Only where the criterion shows it.
    versus: Json = None  # Of a pair, whose sides are drawn at random: "a" is a vote for `output`, and "b" for this.


class Tasks:
    """Each reviewer's queue, for callers in Python."""

    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._queues: dict[str, Queue] = {}
        self._asked: dict[str, tuple[Filter, str]] = {}  # The filter and order of each queue.

    def next(self, reviewer: str, filter: str, order: str) -> Task | None:
        with self._store.read() as db:
            chosen = parse_filter(db, filter, lambda: reviewer)
        with self._lock:
            served = (queue := self._queue(reviewer := self._meant(reviewer), (chosen, order))).next()
            # The vote may come under another filter, or from another process, so the store must remember.
            if served and gives_away(queue.filter, served.case, reviewer) and not served.question.looked(reviewer):
                with self._store.write(patience=PATIENCE, alone=False) as db:
                    record_look(db, served.question.key, reviewer)
        return task_of(served, reviewer) if served else None

    def vote(self, task: Task, verdict: object, note: str) -> None:
        with self._lock:
            served = (queue := self._queue(task.reviewer)).load(task._key)
            option = option_for(served.question.criterion, verdict)
            queue.answer(
                served, other_side(option) if served.question.swapped_for(task.reviewer) else option, note=note
            )

    def defer(self, task: Task, note: str) -> None:
        with self._lock:
            served = (queue := self._queue(task.reviewer)).load(task._key)
            if served.question.verdict_of(task.reviewer) is None:
                queue.answer(served, None, note=note)

    def note(self, task: Task, text: str, pointer: str) -> None:
        self._keep(task, answers.TypedNote(text.strip(), pointer), finishing=True)

    def tag(self, task: Task, tags: tuple[str, ...]) -> None:
        self._keep(task, answers.TypedNote("", tags=" ".join(tags)), finishing=False)

    def _keep(self, task: Task, typed: answers.TypedNote, *, finishing: bool) -> None:
        with self._lock:
            case = (queue := self._queue(task.reviewer)).load(task._key).case
            answers.keep(self._store, case, queue.reviewer, typed, read=finishing and isinstance(queue, ReadingQueue))

    def undo(self, reviewer: str) -> bool:
        with self._lock:
            return self._queue(self._meant(reviewer)).undo() is not None

    def close(self) -> None:
        with self._lock:
            for queue in self._queues.values():
                queue.close()

    def _meant(self, reviewer: str) -> str:
        if reviewer in self._queues:
            return reviewer
        with self._store.read() as db:
            return reviewer_meant(db, reviewer)

    def _queue(self, reviewer: str, asked: tuple[Filter, str] | None = None) -> Queue:
        if reviewer not in self._queues or asked not in (None, self._asked[reviewer]):
            chosen, order = asked = asked or (Filter(), QUEUE)
            self._queues[reviewer] = queue_in(order, self._store, reviewer, chosen, background=False)
            self._asked[reviewer] = asked
        return self._queues[reviewer]


def option_for(criterion: Criterion, verdict: object) -> str:
    """A verdict from Python, as the store writes it."""
    written = dumps(list(verdict)) if isinstance(verdict, list | tuple | set) else str(verdict)
    if (option := criterion.vote(written)) is None:
        wanted = f"{criterion.answers.wanted}, {CANT_TELL}"
        raise DocketError(f'"{verdict}" is not an option of "{criterion.id}". Use {wanted}.')
    return option


def task_of(served: Served, reviewer: str, *, shuffled: bool = True) -> Task:
    record, question = served.case.record, served.question
    criterion, finding = question.criterion, question.finding
    shown = criterion.shows or ("input", "output", "steps", "contexts")
    sides = [record.output, record.versus["output"] if record.versus and criterion.kind == PAIR else None]
    output, versus = sides[::-1] if shuffled and question.swapped_for(reviewer) else sides
    return Task(
        run=served.case.run,
        id=record.id or "",
        attempt=record.attempt,
        criterion=criterion.id,
        question=criterion.question,
        guidance=f"{finding.property.says} {finding.message}".strip() if finding else criterion.guidance,
        options=list(criterion.options),
        input=record.input if "input" in shown else None,
        output=output if "output" in shown else None,
        versus=versus,
        kind=criterion.kind,
        range=criterion.range,
        **{name: getattr(record, name) for name in ("steps", "contexts", "gold") if name in shown},
        reviewer=reviewer,
        _key=question.key,
    )
