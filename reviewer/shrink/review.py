"""Shrinks as a reviewer meets them, and the reviewer's decisions on them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from evaldocket.context import Context
from evaldocket.rubrics.case_files import with_files
from evaldocket.rubrics.checks.findings import SEVERITIES
from evaldocket.rubrics.criteria import FAIL
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import WHERE, Filter
from evaldocket.rubrics.values import Json
from evaldocket.runner.targets.target import Reply, gold_in
from evaldocket.store import calls, case_files, decisions, shrinks
from evaldocket.store.database import Connection, Store
from evaldocket.store.decisions import CONFIRM, REJECT, REJECTIONS, RETIRE, Decision
from evaldocket.store.queries import cases, exports
from evaldocket.store.queries.selection import Selection
from evaldocket.store.queue.queue import PATIENCE
from evaldocket.store.shrinks import INSIDE, OUTSIDE, Shrink, Step, ancestry

if TYPE_CHECKING:
    from evaldocket.shrink.trials import ShrinkContext, TrialRunner


HOW_TO_GET_SOME = (
    "To get some, cut a run's failures down with `evaldocket shrink`, and confirm them: `evaldocket review`, then S."
)
_STABLE = 2 / 5  # The share of fresh calls in which a step must fail.


class Check(NamedTuple):
    passed: bool | None  # None: it could not be checked.
    says: str


@dataclass
class Group:
    """Shrinks that end at the same input and failure, or have one cause. The first is the one shown."""

    shrink: Shrink
    decision: Decision | None
    others: list[Shrink] = field(default_factory=list)

    @property
    def cases(self) -> Filter:
        """The failures that its cause explains."""
        shrink = self.shrink
        if shrink.cause is None:
            raise DocketError("This shrink has no cause. `evaldocket shrink` finds one where the failure reproduces.")
        failing = Filter().plus("run", shrink.run).plus("code", "".join(shrink.failure))
        if grader := shrink.versions.get("grader") if shrink.property.layer == "criterion" else None:
            failing = (
                failing.without("code")
                .plus("criterion", shrink.failure.code)
                .plus("grader", grader)
                .plus("grade", FAIL)
            )
        return failing.plus(WHERE, shrink.cause.condition)


def groups(store: Store) -> list[Group]:
    with store.read() as db:
        found, decided = shrinks.finished(db), decisions.current(db)
    alike: dict[object, Group] = {}
    for shrink in sorted(found, key=lambda shrink: shrink.id not in decided):
        decision = decided.get(shrink.id)
        # One that has a decision of its own stays in view, or that decision could never be seen or changed.
        same = (shrink.run, shrink.cause.condition) if shrink.cause else shrink.result_digest
        group = alike.setdefault((shrink.failure, same), Group(shrink, decision))
        if group.shrink is not shrink:
            alike.setdefault(shrink.id, Group(shrink, decision)) if decision else group.others.append(shrink)
    runs = list(dict.fromkeys(shrink.run for shrink in found))

    def rank(group: Group) -> tuple[int, int, int, int]:
        shrink = group.shrink
        explains = shrink.cause.explains if shrink.cause else 0
        return runs.index(shrink.run), SEVERITIES.index(shrink.property.severity), -explains, shrink.id

    return sorted(alike.values(), key=rank)


def domain_check(step: Step) -> Check:
    if step.domain == OUTSIDE:
        return Check(False, f"outside the domain: {step.objection}")
    return (
        Check(True, step.objection or "in the domain") if step.domain == INSIDE else Check(None, "domain not declared")
    )


def reproduction_check(step: Step) -> Check:
    (hits, trials), (seen, calls) = step.tally(fresh=True), step.tally()
    if trials:
        stable = hits / trials >= _STABLE
        return Check(stable, f"reproduces {'' if stable or not hits else 'only '}{hits} of {trials} fresh calls")
    if calls and not seen:
        return Check(False, f"did not fail in {calls}")
    return Check(None, f"failed {seen} of {calls}, not replayed" if calls else "not replayed")


def failed_checks(step: Step) -> list[str]:
    return [check.says for check in (domain_check(step), reproduction_check(step)) if check.passed is False]


def was_replayed(step: Step) -> bool:
    return step.tally(fresh=True)[1] > 0


def objections(shrink: Shrink, step: Step) -> list[str]:
    """Why confirming a step takes a reason. A step on the way to the result may have been kept on one lucky call."""
    return failed_checks(step) or ["never replayed"] * (step.id != shrink.result_id and not was_replayed(step))


def ancestor_to_offer(steps: dict[int, Step], step: Step) -> Step | None:
    """The smallest ancestor that fails no check."""
    return next((each for each in reversed(shrinks.ancestry(steps, step.parent_id)) if not failed_checks(each)), None)


class Confirmed(NamedTuple):
    """A regression, which may have been retired since."""

    shrink: Shrink
    decision: Decision
    step: Step
    ancestors: list[Step]

    @property
    def id(self) -> str:
        return _id_of(self.shrink, self.step)

    @property
    def retired(self) -> bool:
        return self.decision.act == RETIRE


def _id_of(shrink: Shrink, step: Step) -> str:
    return f"{shrink.failure.code}{shrink.failure.pointer}-{step.name}"


def _every_confirmed(db: Connection) -> list[Confirmed]:
    """In the order decided. Several shrinks may end at one regression."""
    decided, found = decisions.current(db), []
    for shrink in shrinks.finished(db):
        if (decision := decided.get(shrink.id)) and decision.act in (CONFIRM, RETIRE):
            *ancestors, step = ancestry(shrinks.steps_of(db, shrink.id), decision.step_id)
            found.append(Confirmed(shrink, decision, step, ancestors))
    return sorted(found, key=lambda each: each.decision.id)


def _confirmed(db: Connection, selection: Selection | None = None) -> list[Confirmed]:
    """Each regression once, as its latest decision has it. They are by id, so that a file of them diffs well."""
    found = _every_confirmed(db)
    latest = {each.id: each for each in found}
    chosen = {
        each.id: each
        for each in found
        if (selection is None or selection.has(db, each.shrink.output_id)) and each.retired == latest[each.id].retired
    }
    return [chosen[name] for name in sorted(chosen)]


def confirmed(store: Store) -> list[Confirmed]:
    with store.read() as db:
        return _confirmed(db)


def set_retired(store: Store, reviewer: str, name: str, retired: bool) -> None:
    """Retire the regression with this id, or take that back. Either is appended to the decisions."""
    with store.write(patience=PATIENCE) as db:
        if not (alike := [each for each in _every_confirmed(db) if each.id == name]):
            raise DocketError(f'There is no regression "{name}". `evaldocket export regressions` lists their ids.')
        for was in (each.decision for each in alike if each.retired != retired):
            if retired:
                decisions.decide(db, was.shrink_id, was.step_id, reviewer, RETIRE, was.explanation, was.excuse)
            else:
                decisions.take_back(db, was, reviewer)


def counted(store: Store, selection: Selection) -> tuple[dict[str, int], dict[str, int]]:
    """The shrinks by what was decided, and the regressions by their last result."""
    found = groups(store)
    with store.read() as db:
        states = Counter(state_of(each.decision) for each in found if selection.has(db, each.shrink.output_id))
        results = [each.step.last_result for each in _confirmed(db, selection) if not each.retired]
    return dict(states), dict(Counter(last.status if last else "not run yet" for last in results))


def state_of(decision: Decision | None) -> str:
    return {CONFIRM: "confirmed", RETIRE: "retired"}.get(decision.act, "rejected") if decision else "undecided"


def regressions(store: Store, selection: Selection) -> Iterator[dict[str, Json]]:
    """The confirmed shrinks that are not retired, as they are exported."""
    rows = []
    with store.read() as db:
        for shrink, decision, step, ancestors in (each for each in _confirmed(db, selection) if not each.retired):
            (case,) = cases.load(db, [shrink.output_id])
            row = _regression(shrink, decision, step, ancestors)
            row |= {"intended_valid": case.record.intended_valid, "origin": case.record.origin}
            if case.record.origin == "generated" and case.record.provenance:
                row["lineage"]["provenance"] = case.record.provenance
            version = shrink.versions.get("reference", "").rpartition("@")[2]
            if version and (kept := calls.find(db, version, step.case_digest, 0)):
                row["gold"] = gold_in(Reply.from_json(kept[1]), free_text="free_text" in shrink.versions)
            rows.append(with_files(row | {"family": exports.family_of(db, case)}, case_files.of(store, case.record)))
    yield from rows


def _regression(shrink: Shrink, decision: Decision, step: Step, ancestors: list[Step]) -> dict[str, Json]:
    rule = {name: value for name, value in asdict(shrink.property).items() if name != "reads"}
    return {
        "id": _id_of(shrink, step),
        "code": shrink.failure.code,
        "pointer": shrink.failure.pointer,
        "input": step.input,
        "output": step.shown.output if step.shown else None,
        "explanation": decision.explanation,
        "confirmed_by": decision.reviewer,
        "synthetic": bool(ancestors),  # Nobody sent this input, whatever the origin of the one that it was cut from.
        "cause": shrink.cause.condition if shrink.cause and step.id == shrink.result_id else None,
        "despite": decision.excuse or None,
        "property": rule,
        "reproduced": list(step.tally(fresh=True)),
        # Ancestors may hold what the shrink removed, such as a customer's words, so only their ids go out.
        "lineage": {"run": shrink.run, "case": shrink.name, "ancestors": [each.name for each in ancestors]},
        "versions": shrink.versions,
    }


__all__ = ["CONFIRM", "REJECTIONS", "Decider", "Step", "ancestry", "steps_of", "trials_on"]


@dataclass
class Decider:
    """Records one reviewer's decisions on shrinks, with undo and redo."""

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
    state: str  # "undecided", "confirmed", "rejected" or "retired".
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
            state=state_of(decision),
            _group=group,
            _step=step,
        )


def confirm(context: Context, case: ShrunkCase, explanation: str, despite: str) -> None:
    """With no explanation, it has the words of the rule that it breaks."""
    if case.objections and not despite.strip():
        raise DocketError(f"{case.id} fails a check ({case.objections[0]}). To confirm it anyway, give despite=REASON.")
    explanation = explanation.strip() or case._group.shrink.property.says or case.code
    Decider(context.store, context.who).decide(case._group, case._step, CONFIRM, explanation, despite.strip())


def reject(context: Context, case: ShrunkCase, reason: str) -> None:
    if not (reason := reason.strip()):
        raise DocketError(f"Give the reason: {', '.join(REJECTIONS)}, or your own words.")
    act, explanation = (reason, "") if reason in REJECTIONS else (REJECT, reason)
    Decider(context.store, context.who).decide(case._group, case._step, act, explanation)


def retire(context: Context, case: ShrunkCase | str, *, undo: bool) -> None:
    """`case` is a shrunk case, or the id of an exported regression."""
    name = case if isinstance(case, str) else _id_of(case._group.shrink, case._step)
    set_retired(context.store, context.who, name, not undo)


def steps_of(store: Store, group: Group) -> dict[int, Step]:
    with store.read() as db:
        return shrinks.steps_of(db, group.shrink.id)


def trials_on(shrink_context: "ShrinkContext | None", group: Group, original: Step, pins: list[str]) -> "TrialRunner":
    """For more trials on a stored shrink."""
    if shrink_context is None:
        raise DocketError("This needs the target: start with `evaldocket review --target FILE --rubric FILE`.")
    if changed := shrink_context.target.changed_files():
        raise DocketError(f"{changed[0]} has changed. Restart the app, or these calls would go to the old version.")
    from evaldocket.shrink.trials import TrialRunner

    shrink = group.shrink
    with shrink_context.store.read() as db:
        record = replace(cases.records_of(db, [shrink.output_id])[shrink.output_id], input=original.input)
    return TrialRunner(shrink_context, shrink.id, record, shrink.failure, pins)
