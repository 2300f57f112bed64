"""Shrinks as a reviewer meets them: like ones together, each step with its checks, and what was decided."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from evaldocket.campaign.targets.target import Reply
from evaldocket.rubrics.checks.findings import SEVERITIES
from evaldocket.rubrics.checks.parsing import ParseError, parse_strictly
from evaldocket.rubrics.contract.criteria import FAIL
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import WHERE, Filter
from evaldocket.rubrics.values import MISSING, Json
from evaldocket.store.answers import decisions
from evaldocket.store.answers.decisions import CONFIRM, Decision
from evaldocket.store.engine.database import Store
from evaldocket.store.queries import cases, streams
from evaldocket.store.queries.selection import Selection
from evaldocket.store.trials import cache, lineages
from evaldocket.store.trials.lineages import INSIDE, OUTSIDE, Shrink, Step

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
        found, decided = lineages.finished(db), decisions.current(db)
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


def gold_in(reply: Reply, *, free_text: bool) -> Json:
    """What a reference's reply gives as the gold, or MISSING."""
    with suppress(ParseError):
        if reply.stop == "complete" and (gold := reply.text if free_text else parse_strictly(reply.text)) is not None:
            return gold
    return MISSING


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
    return next((each for each in reversed(lineages.ancestry(steps, step.parent_id)) if not failed_checks(each)), None)


def regressions(store: Store, selection: Selection) -> Iterator[dict[str, Json]]:
    """Confirmed shrinks, ordered by what they are and not by when they were made, so that a file of them diffs well."""
    rows = {}
    with store.read() as db:
        decided = decisions.current(db)
        for shrink in lineages.finished(db):
            decision = decided.get(shrink.id)
            if decision and decision.act == CONFIRM and selection.has(db, shrink.output_id):
                (case,) = cases.load(db, [shrink.output_id])
                *ancestors, step = lineages.ancestry(lineages.steps_of(db, shrink.id), decision.step_id)
                row = _regression(shrink, decision, step, ancestors)
                row |= {"intended_valid": case.record.intended_valid, "origin": case.record.origin}
                if case.record.origin == "generated" and case.record.provenance:
                    row["lineage"]["provenance"] = case.record.provenance
                version = shrink.versions.get("reference", "").rpartition("@")[2]
                if version and (kept := cache.find(db, version, step.case_digest, 0)):
                    row["gold"] = gold_in(Reply.from_json(kept[1]), free_text="free_text" in shrink.versions)
                rows[row["id"]] = row | {"family": streams.family_of(db, case)}
    yield from (rows[name] for name in sorted(rows))


def _regression(shrink: Shrink, decision: Decision, step: Step, ancestors: list[Step]) -> dict[str, Json]:
    rule = {name: value for name, value in asdict(shrink.property).items() if name != "reads"}
    return {
        "id": f"{shrink.failure.code}{shrink.failure.pointer}-{step.name}",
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
