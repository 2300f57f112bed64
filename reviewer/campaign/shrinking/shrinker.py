"""Shrinking a run's failures, from the request to the results."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from evaldocket.campaign.equipping import TargetSource, judged_by, target_at
from evaldocket.campaign.shrinking.budgeting import (
    Shrunk,
    choose,
    in_turn,
    ledger_of,
    passed_over,
    shrink_all,
    target_changes,
)
from evaldocket.campaign.shrinking.causes import Job, Ledger
from evaldocket.campaign.shrinking.session import BUDGET, Session, Workshop
from evaldocket.desk.setting import Desk
from evaldocket.rubrics.checks.gold import GOLD_CODES
from evaldocket.rubrics.values import Json
from evaldocket.rubrics.wording import plural
from evaldocket.store.trials import cache

_USUAL = 2  # Shrinks of each code that the default budget allows for.


@dataclass(frozen=True, kw_only=True)
class ShrinkRequest:
    rubric: Path
    target: TargetSource
    run: str | None
    case: str | None
    pin: tuple[str, ...]
    budget: int | None
    per_code: int | None
    reference: TargetSource | None
    fresh: bool
    grader: TargetSource | None
    criterion: str | None
    unseal: str | None


@dataclass(frozen=True)
class Shrinks:
    done: list[Shrunk]
    left: int  # Failures that the budget did not reach.
    ledger: Ledger

    def to_json(self) -> dict[str, Json]:
        return {"shrinks": [shrunk.to_json() for shrunk in self.done], "left": self.left} | self.ledger.to_json()


def shrink(desk: Desk, asked: ShrinkRequest, on_each: Callable[[Shrunk], object]) -> Shrinks:
    rubric, store = desk.rubric(asked.rubric), desk.unsealed(asked.unseal, "shrink")
    with (
        target_at(desk, asked.target, rubric) as target,
        judged_by(desk, rubric, asked.grader, asked.criterion) as checks,
        target_at(desk, asked.reference, rubric) if asked.reference else nullcontext() as reference,
    ):
        with store.read() as db:
            workshop = Workshop(store, checks, target, cache.last_id(db) if asked.fresh else None, reference)
        jobs, ledger, expected = _plan(desk, workshop, asked)
        most, done = BUDGET * len(expected) if asked.budget is None else asked.budget, list[Shrunk]()
        if expected:
            desk.warn(*target_changes(workshop, asked.run))
            desk.warn(
                f"Shrinking failures of {plural(len(set(expected)), 'code')} with at most {plural(most, 'call')}."
            )
        else:
            desk.warn("Nothing was shrunk: the run has no finding that can be, dismissed and sealed ones aside.")

        def show(session: Session) -> None:
            desk.progress(f"{session.failure} in {session.record.id}", session.calls, session.budget)

        named = asked.case is not None
        for shrunk in shrink_all(
            workshop,
            jobs if most else (),
            most,
            asked.pin,
            show,
            ledger=ledger,
            expected=expected,
            even_noise=named,
        ):
            if shrunk.job.record.redacted and not any(each.job.record.redacted for each in done):
                desk.warn("Some cases were redacted. The target is sent the placeholders, and may pass on them.")
            done.append(shrunk)
            on_each(shrunk)
    if left := sum(1 for _ in jobs):
        again = "Without --fresh, the" if asked.fresh else "The"
        desk.warn(f"The budget is spent, with {plural(left, 'failure')} left. {again} same command goes on from here.")
    return Shrinks(done, left, ledger)


def _plan(desk: Desk, workshop: Workshop, asked: ShrinkRequest) -> tuple[Iterator[Job], Ledger, list[str]]:
    """The jobs, each chosen only when the one before is explained, and a code for each that is expected."""
    each = asked.per_code or _USUAL
    if asked.case or asked.grader:
        jobs = choose(workshop, asked.run, asked.case, each)
        codes = [job.failure.code for job in jobs]
        grader = workshop.versions.get("grader")
        return iter(jobs), ledger_of(workshop, asked.run, set(codes), grader), codes
    ledger = ledger_of(workshop, asked.run)
    desk.warn(*passed_over(workshop, asked.run))
    if workshop.reference and {*ledger.codes}.isdisjoint(GOLD_CODES):
        desk.warn("--reference was not used: it shrinks outputs that differ from their `gold`, and this run has none.")
    expected = [code for code in ledger.codes for _ in range(min(each, ledger.families(code)))]
    return in_turn(workshop, ledger, asked.per_code), ledger, expected
