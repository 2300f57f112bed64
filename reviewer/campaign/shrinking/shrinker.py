"""Shrinking a run's failures, from the request to the results."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from evaldocket.campaign.equipping import TargetSource, judged_by, target_at
from evaldocket.campaign.shrinking.budgeting import Shrunk, choose, passed_over, shrink_all, target_changes
from evaldocket.campaign.shrinking.session import BUDGET, Session, Workshop
from evaldocket.desk.setting import Desk
from evaldocket.rubrics.values import Json
from evaldocket.rubrics.wording import plural
from evaldocket.store.trials import cache


@dataclass(frozen=True, kw_only=True)
class ShrinkRequest:
    rubric: Path
    target: TargetSource
    run: str | None
    case: str | None
    pin: tuple[str, ...]
    budget: int | None
    per_code: int
    fresh: bool
    grader: TargetSource | None
    criterion: str | None
    unseal: str | None


@dataclass(frozen=True)
class Shrinks:
    done: list[Shrunk]
    left: int  # Failures that the budget did not reach.

    def to_json(self) -> dict[str, Json]:
        return {"shrinks": [shrunk.to_json() for shrunk in self.done], "left": self.left}


def shrink(desk: Desk, asked: ShrinkRequest, on_each: Callable[[Shrunk], None] = lambda shrunk: None) -> Shrinks:
    rubric, store = desk.rubric(asked.rubric), desk.unsealed(asked.unseal, "shrink")
    with (
        target_at(desk, asked.target, rubric) as target,
        judged_by(desk, rubric, asked.grader, asked.criterion) as checks,
    ):
        with store.read() as db:
            workshop = Workshop(store, checks, target, cache.last_id(db) if asked.fresh else None)
        jobs = choose(workshop, asked.run, asked.case, asked.per_code)
        if not (asked.case or asked.grader):
            desk.warn(*passed_over(workshop, asked.run))
        most, done = asked.budget or BUDGET * len(jobs), []
        if jobs:
            desk.warn(*target_changes(workshop, asked.run))
            desk.warn(f"Shrinking {plural(len(jobs), 'failure')} with at most {plural(most, 'call')} to {target.name}.")
        else:
            desk.warn("Nothing was shrunk: the run has no finding that can be, dismissed and sealed ones aside.")
        with desk.listener.progress() as progress:

            def show(session: Session) -> None:
                progress(f"{session.failure} in {session.record.id}", session.calls, session.budget)

            for shrunk in shrink_all(workshop, jobs, most, asked.pin, show):
                done.append(shrunk)
                on_each(shrunk)
    if left := len(jobs) - len(done):
        again = "Without --fresh, the" if asked.fresh else "The"
        desk.warn(f"The budget is spent, with {plural(left, 'failure')} left. {again} same command goes on from here.")
    return Shrinks(done, left)
