"""One reviewer's queue. The review screen and `Docket` are both served by it."""

import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, func, select

from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.kinds import PAIR
from evaldocket.rubrics.record import MAX_NAME
from evaldocket.store import catalog, votes
from evaldocket.store.database import Store, StoreError
from evaldocket.store.errors import DeletedError
from evaldocket.store.models import answers, imports, journal, outputs, runs, strata, tasks
from evaldocket.store.queries import cases, selection
from evaldocket.store.queries.cases import Case, Question
from evaldocket.store.queries.selection import Selection
from evaldocket.store.queue import holds
from evaldocket.store.queue.plan import ANSWERED, Heads, Plan
from evaldocket.store.splits import SERVED, served_strata
from evaldocket.store.votes import TaskKey

PATIENCE = 5.0  # Seconds that a person waits for a lock before being told.
_LEASE_PATIENCE = 0.5  # A lease is a courtesy to others, and not worth a wait.
_REPLAN_SECONDS = 60  # Others' votes and expired leases are noticed at least this often.
_FEW = 1000  # A filter with fewer matches is faster as a list of them than as a condition on every task.

_RUNS = served_strata(strata.c.run_id).distinct().order_by(strata.c.run_id.desc())
_OPEN_TASK = select(tasks.c.position).where(tasks.c.stratum_id == strata.c.id, tasks.c.open).limit(1)
_RUNS_WITH_WORK = _RUNS.where(_OPEN_TASK.scalar_subquery().is_not(None))  # As an EXISTS, PostgreSQL may scan all tasks.
_STAMP = select(
    select(func.count()).where(imports.c.complete).scalar_subquery(),
    select(func.sum(runs.c.rubric_id)).where(~runs.c.rechecking).scalar_subquery(),
    select(func.max(journal.c.id)).scalar_subquery(),
)


@dataclass(frozen=True)
class Served:
    case: Case
    question: Question


class Progress(NamedTuple):
    done: int
    total: int


class Queue:
    """One reviewer's queue under a filter: what to ask next, and taking the answer."""

    AS_IF_ANSWERED = False  # Whether the cases in packets count towards each stratum's turn.

    def __init__(self, store: Store, reviewer: str, chosen: Filter | None = None) -> None:
        self.store = store
        self.reviewer = reviewer.strip()
        if not 0 < len(self.reviewer) <= MAX_NAME:
            raise DocketError(f"A reviewer needs a name, of at most {MAX_NAME} characters.")
        self.filter = chosen or Filter()
        self._replan_at = 0.0
        with store.read() as db:
            self.selection = Selection(db, self.filter, counting=not self.filter.gives_away)
            self._replan(db)
            self._on_screen = self._place_to_resume(db)
        self._answered_last: int | None = None  # An output's id.

    def next(self) -> Served | None:
        """The rest of the case on screen; else the newest run's next task; last, what was deferred."""
        with self.store.read() as db:
            if time.monotonic() > self._replan_at or tuple(db.execute(_STAMP).one()) != self._stamp:
                self._replan(db)
        if served := self._serve(self._on_screen) or self._from_runs():
            return served
        with self.store.read() as db:  # Something behind a cursor may have opened again: look once more.
            self._replan(db)
        return self._from_runs() or self._deferred()

    def answer(
        self, served: Served, verdict: str | None, *, note: str = "", blind: bool = True, seconds: float | None = None
    ) -> None:
        """Commit a vote, or with no verdict a deferral."""
        question = served.question
        blind = blind and not self.filter.gives_away and not question.looked(self.reviewer)
        with self.store.write(patience=PATIENCE, alone=False) as db:
            swapped = question.swapped_for(self.reviewer) if question.criterion.kind == PAIR else None
            votes.cast(
                db, question.key, self.reviewer, verdict, note=note, blind=blind, seconds=seconds, swapped=swapped
            )
        self._answered_last = served.case.id
        if question.verdict_of(self.reviewer) is not None:
            self._replan_at = 0
        for plan in self._plans.values():
            plan.answered(question.stratum_id, verdict)
        others = (each for each in served.case.questions if each.key != question.key)
        if served.case.id == self._on_screen and all(self.reviewer in each.answers for each in others):
            self._on_screen = None  # Nothing is left on it, so `next` need not read it again.

    def undo(self) -> Served | None:
        """Take back the last answer, and return its task."""
        with self.store.write(patience=PATIENCE, alone=False) as db:
            last, self._answered_last = self._answered_last, None
            if last and not db.scalar(select(outputs.c.id).where(outputs.c.id == last)):
                raise DocketError("Your last answer went with its run, which was deleted. Undo again for an older one.")
            task = votes.undo(db, self.reviewer)
            if task:
                holds.take(db, task.output_id, self.reviewer)
                self._on_screen = task.output_id
        self._replan_at = 0
        return task and self.load(task)

    def redo(self) -> Served | None:
        with self.store.write(patience=PATIENCE, alone=False) as db:
            task = votes.redo(db, self.reviewer)
        self._replan_at = 0
        return task and self.load(task)

    def neighbour(self, served: Served | None, *, earlier: bool) -> Served | None:
        """The task that the reviewer answered before or after this one."""
        mine = select(answers.c.output_id, answers.c.criterion_id).where(answers.c.reviewer == self.reviewer)
        if answer := served and served.question.answers.get(self.reviewer):
            mine = mine.where(answers.c.vote_id < answer.id if earlier else answers.c.vote_id > answer.id)
        elif not earlier:
            return None
        with self.store.read() as db:
            found = db.execute(
                mine.order_by(answers.c.vote_id.desc() if earlier else answers.c.vote_id).limit(1)
            ).first()
        return self.load(TaskKey(*found)) if found else None

    def upcoming(self, case: Case, most: int) -> list[int]:
        """A guess at the outputs that may be served after this one. It takes no lease, and any thread may ask."""
        plan = self._plans.get(case.run_id)
        with self.store.read() as db:
            return list(islice(plan.upcoming(db, case.id), most)) if plan else []

    def load(self, task: TaskKey) -> Served:
        with self.store.read() as db:
            (case,) = cases.load(db, [task.output_id])
        return Served(case, case.question(task.criterion_id))

    def progress(self) -> Progress:
        """Questions that no longer need this reviewer, out of all in the queue. It counts, so keep it off a key."""
        chosen = (*self.selection.within(tasks.c.output_id), *self._in_scope)
        in_queue = select(func.count()).where(tasks.c.stratum_id.in_(served_strata(strata.c.id)), *chosen)
        its_task = select(tasks.c.output_id).where(ANSWERED, SERVED, *chosen)
        voted = select(func.count()).where(answers.c.reviewer == self.reviewer, answers.c.verdict.is_not(None))
        done = [voted.where(its_task.exists())]
        if not self.selection.settled_too:
            done = [in_queue.where(~tasks.c.open), voted.where(its_task.where(tasks.c.open).exists())]
        with self.store.read() as db:
            total = db.scalar(in_queue if self.filter else served_strata(func.sum(strata.c.size))) or 0
            return Progress(sum(db.execute(each).scalar_one() for each in done), total)

    def return_to(self, output_id: int) -> None:
        """Serve this output next, if it has a question left. Its questions have changed."""
        self._on_screen, self._replan_at = output_id, 0

    def hold(self) -> None:
        """Renew the lease on the case on screen."""
        if self._on_screen is not None:
            with suppress(StoreError), self.store.write(patience=_LEASE_PATIENCE, durable=False, alone=False) as db:
                holds.take(db, self._on_screen, self.reviewer)

    def close(self) -> None:
        with suppress(StoreError), self.store.write(patience=_LEASE_PATIENCE, durable=False, alone=False) as db:
            holds.release(db, self.reviewer)

    def _replan(self, db: Connection) -> None:
        scope = self.selection.criterion_ids
        self._in_scope: list[ColumnElement[bool]] = [] if scope is None else [tasks.c.criterion_id.in_(scope)]
        self._findings_only = scope is None and "undecided" in self.filter.values("is")
        named = self._findings_only or self.filter.values("code") or self.filter.values("severity")
        self._sought = (
            {n for pools in selection.finding_pools(db, self.filter).values() for n in pools} if named else set()
        )
        if self._findings_only:
            self._in_scope.append(tasks.c.stratum_id.in_(self._sought))
        self._conditions = [*self.selection.holds(tasks.c.output_id), *self._in_scope]
        # A stream has a run for each day, so those that can offer nothing are left out, and never planned.
        offering = _RUNS if self.selection.settled_too else _RUNS_WITH_WORK
        for name in self.filter.values("run"):
            offering = offering.where(runs.c.id.in_([run.id for run in catalog.find_runs(db, name)]))
        if self.filter and len(few := self.selection.page(db, _FEW)) < _FEW:
            self._conditions = [tasks.c.output_id.in_(few), *self._conditions]
            offering = offering.where(runs.c.id.in_(select(outputs.c.run_id).where(outputs.c.id.in_(few))))
        self._heads = Heads(
            self.reviewer, self._conditions, closed_too=self.selection.settled_too, as_if_answered=self.AS_IF_ANSWERED
        )
        self._lapsed = holds.lapsed(db, self._conditions)
        self._second_opinions = holds.second_opinions_for(db, self.reviewer, [*self._conditions, SERVED])
        self._run_ids = list(db.scalars(offering))
        self._plans: dict[int, Plan] = {}
        self._stamp = tuple(db.execute(_STAMP).one())
        self._replan_at = time.monotonic() + _REPLAN_SECONDS

    def _plan(self, db: Connection, run_id: int) -> Plan:
        if run_id not in self._plans:
            self._plans[run_id] = Plan(db, run_id, self._heads, self._sought)
        return self._plans[run_id]

    def _place_to_resume(self, db: Connection) -> int | None:
        held = holds.last_held(db, self.reviewer)
        return held if held and self.selection.has(db, held) else None

    def _from_runs(self) -> Served | None:
        while self._second_opinions:
            if served := self._serve(*self._second_opinions.pop()):
                return served
        while self._lapsed:
            if served := self._serve(self._lapsed.pop()):
                return served
        for run_id in self._run_ids:
            while True:
                with self.store.read() as db:
                    if (pool := self._plan(db, run_id).next_pool(db)) is None or pool.head is None:
                        break
                    found = self._find(db, pool.head)
                if served := self._offer(found, pool.id):
                    return served
                pool.cursor, pool.stale = pool.cursor + 1, True  # Someone else came first.
        return None

    def _serve(self, output_id: int | None, pool_id: int | None = None) -> Served | None:
        if output_id is None:
            return None
        with self.store.read() as db:
            found = self._find(db, output_id)
        return self._offer(found, pool_id)

    def _find(self, db: Connection, output_id: int) -> tuple[Case, Plan] | None:
        try:
            (case,) = cases.load(db, [output_id])
        except DeletedError:
            return None
        return case, self._plan(db, case.run_id)

    def _offer(self, found: tuple[Case, Plan] | None, pool_id: int | None) -> Served | None:
        """The output's first question that is left. Their order is fixed, so it does not tell why the case came up."""
        if found is None:
            self._on_screen = None
            return None
        case, plan = found
        scope = self.selection.criterion_ids
        left = [
            question
            for question in case.questions
            if question.stratum_id in plan.pools and self.reviewer not in question.answers
            if (question.open or self.selection.settled_too) and (scope is None or question.key.criterion_id in scope)
            if question.stratum_id == pool_id or not plan.waits(question.stratum_id)
            if question.stratum_id in self._sought or not self._findings_only
        ]
        left = self._lease(case, left)
        self._on_screen = case.id if left else None
        return Served(case, left[0]) if left else None

    def _lease(self, case: Case, wanted: list[Question]) -> list[Question]:
        """Those of an output's questions that others have left room on. An unwritable store still serves them."""
        if wanted and not self.selection.settled_too:
            output_id = case.id
            with suppress(StoreError), self.store.write(patience=_LEASE_PATIENCE, durable=False, alone=False) as db:
                room = holds.with_room(db, output_id, self.reviewer)
                if wanted := [question for question in wanted if question.key.criterion_id in room]:
                    holds.take(db, output_id, self.reviewer)
        return wanted

    def _deferred(self) -> Served | None:
        mine = select(tasks.c.output_id, tasks.c.criterion_id).join(answers, ANSWERED)
        mine = mine.where(answers.c.reviewer == self.reviewer, answers.c.verdict.is_(None), *self._conditions)
        if not self.selection.settled_too:
            mine = mine.where(tasks.c.open)
        mine = mine.where(SERVED)
        with self.store.read() as db:
            found = db.execute(mine.order_by(answers.c.vote_id).limit(1)).first()
        return self.load(TaskKey(*found)) if found else None
