"""A reviewer's decisions on shrinks, and the steps that they are made on."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from evaldocket.campaign.shrinking.confirming import Group, groups, objections
from evaldocket.desk.setting import Desk
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.values import Json
from evaldocket.store.answers import decisions
from evaldocket.store.answers.decisions import CONFIRM, REJECT, REJECTIONS, Decision
from evaldocket.store.engine.database import Store
from evaldocket.store.queries import cases
from evaldocket.store.queries.selection import Selection
from evaldocket.store.queue.serving import PATIENCE
from evaldocket.store.trials import lineages
from evaldocket.store.trials.lineages import Step, ancestry

if TYPE_CHECKING:  # Reading and deciding need no target, and must not wait for one to load.
    from evaldocket.campaign.shrinking.session import Session, Workshop

__all__ = ["CONFIRM", "REJECTIONS", "Decider", "Step", "ancestry", "session_on", "steps_of"]


@dataclass
class Decider:
    store: Store
    reviewer: str
    _undone: list[Decision] = field(default_factory=list)

    def decide(
        self, group: Group, step: Step, act: str, explanation: str = "", excuse: str = "", *, whole: bool = False
    ) -> int:
        """`excuse` is why a step is confirmed though it fails a check. Gives the cases of the `whole` cause."""
        if act == CONFIRM and not explanation:
            raise DocketError("Say in a line why this input fails, or press esc.")
        if act == CONFIRM and not excuse and (against := objections(group.shrink, step)):
            raise DocketError(f"This step fails a check ({against[0]}). Replay it, or give a reason to confirm it.")
        with self.store.read() as db:
            explained = list(db.scalars(Selection(db, group.cases).ids())) if whole else []
        with self.store.write(patience=PATIENCE) as db:
            made = decisions.decide(db, group.shrink.id, step.id, self.reviewer, act, explanation, excuse)
            decisions.cover(db, made, explained)
        return len(explained)

    def undo(self) -> Decision | None:
        with self.store.write(patience=PATIENCE) as db:
            undone = decisions.undo(db, self.reviewer)
        if undone:
            self._undone.append(undone)
        return undone

    def redo(self) -> Decision:
        if not self._undone:
            raise DocketError("Nothing to redo.")
        with self.store.write(patience=PATIENCE) as db:
            undone = self._undone[-1]
            decisions.cover(db, decisions.decide(db, *undone[1:]), decisions.covered_by(db, undone.id))
        return self._undone.pop()


@dataclass(frozen=True)
class ShrunkCase:
    """The smallest input that was found for a failure, as a program sees it."""

    run: str
    id: str
    code: str
    pointer: str
    input: Json
    output: Json  # A reply to `input` that failed.
    original: Json  # The input that it was cut from.
    cause: str | None
    objections: list[str]  # The checks that it fails, such as being outside the domain.
    state: str  # "undecided", "confirmed" or "rejected".
    _group: Group = field(repr=False)
    _step: Step = field(repr=False)


def shrunk_cases(store: Store) -> Iterator[ShrunkCase]:
    for group in groups(store):
        shrink, decision = group.shrink, group.decision
        line = ancestry(steps_of(store, group), decision.step_id if decision else shrink.result_id)
        yield ShrunkCase(
            shrink.run,
            shrink.name,
            *shrink.failure,
            input=(step := line[-1]).input,
            output=step.shown.output if step.shown else None,
            original=line[0].input,
            cause=shrink.cause.condition if shrink.cause else None,
            objections=objections(shrink, step),
            state="undecided" if decision is None else "confirmed" if decision.act == CONFIRM else "rejected",
            _group=group,
            _step=step,
        )


def confirm(desk: Desk, case: ShrunkCase, explanation: str, despite: str) -> None:
    """With no explanation, it has the words of the rule that it breaks."""
    if case.objections and not despite.strip():
        raise DocketError(f"{case.id} fails a check ({case.objections[0]}). To confirm it anyway, give despite=REASON.")
    explanation = explanation.strip() or case._group.shrink.property.says or case.code
    Decider(desk.store, desk.who).decide(case._group, case._step, CONFIRM, explanation, despite.strip())


def reject(desk: Desk, case: ShrunkCase, reason: str) -> None:
    if not (reason := reason.strip()):
        raise DocketError(f"Give the reason: {', '.join(REJECTIONS)}, or your own words.")
    act, explanation = (reason, "") if reason in REJECTIONS else (REJECT, reason)
    Decider(desk.store, desk.who).decide(case._group, case._step, act, explanation)


def steps_of(store: Store, group: Group) -> dict[int, Step]:
    with store.read() as db:
        return lineages.steps_of(db, group.shrink.id)


def session_on(workshop: "Workshop | None", group: Group, original: Step, pins: list[str]) -> "Session":
    """For more trials on a stored shrink."""
    if workshop is None:
        raise DocketError("This needs the target: start with `evaldocket review --target FILE --rubric FILE`.")
    if changed := workshop.target.changed_files():
        raise DocketError(f"{changed[0]} has changed. Restart the app, or these calls would go to the old version.")
    from evaldocket.campaign.shrinking.session import Session

    shrink = group.shrink
    with workshop.store.read() as db:
        record = replace(cases.records_of(db, [shrink.output_id])[shrink.output_id], input=original.input)
    return Session(workshop, shrink.id, record, shrink.failure, pins)
