"""The release decision: load the evidence, and decide on it."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from evaldocket.calibrating.looks import after_scoring
from evaldocket.rubrics.contract.policy import gate_policy
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.scoring import evidence
from evaldocket.scoring.comparing import Side, refuse_unlike, side_named, without
from evaldocket.scoring.deciding import WARN, Check, checks_of, decision_of
from evaldocket.scoring.frame import scope_of
from evaldocket.scoring.judgements import graders_of_record
from evaldocket.store.engine.database import Store
from evaldocket.store.groups import facts, splits

if TYPE_CHECKING:
    from evaldocket.rubrics.contract.rubric import Rubric


@dataclass(frozen=True)
class Decision:
    subject: str
    baseline: str | None
    outputs: int
    checks: list[Check]
    holdout: splits.Holdout | None

    @property
    def decision(self) -> str:
        return decision_of(self.checks)

    def at(self, level: str) -> list[Check]:
        return [check for check in self.checks if check.level == level]


def gate(store: Store, chosen: Filter, baseline: str | None, rubric: "Rubric | None") -> Decision:
    with store.read() as db:
        chosen = scope_of(db, chosen)
        side = Side(db, " ".join(chosen.values("run")) if not chosen.without("run") else str(chosen), chosen)
        rest = chosen.without("run").without("since").without("until")
        earlier = None if baseline is None else side_named(db, baseline, rest)
        if earlier and earlier.everything.filter == side.everything.filter:
            raise DocketError(f'"{baseline}" is the run that is being gated. Name another with --run or --baseline.')
        earlier = earlier and without(db, earlier, side)
        description = rubric.description() if rubric else side.frame.description
        critical = list(evidence.critical_criteria(db, side, description))  # By every grader, not only that of record.
        for each in filter(None, [earlier, side]):  # Other graders are no reason to refuse a comparison.
            each.criteria = [
                replace(judged, graders={name: judged.graders[name] for name in graders_of_record(judged, description)})
                for judged in each.criteria
            ]
        refuse_unlike(db, [*filter(None, [earlier]), side])
        found = evidence.load(db, side, earlier, description, datetime.now(UTC).date())
        edited = [
            name for run in side.frame.runs if rubric for name in facts.changed_files(db, run.id, rubric.path.parent)
        ]
        found = replace(
            found, critical=critical, unapplied=found.unapplied + [f"new {name}" for name in dict.fromkeys(edited)]
        )
    policy = gate_policy(description)
    checks = checks_of(found, policy)
    if rubric and not found.unapplied and rubric.checks_digest != side.frame.runs[0].checks_digest:
        checks.append(Check("policy only", WARN, str(rubric.path)))
    scored = [each.grader.name for each in found.judgements.values() if each.grader and each.grader.looked]
    looked = after_scoring(store, scored, "gate", None)
    checks += [Check("look", WARN, warning) for warning in looked.warnings]
    return Decision(side.name, baseline, found.outputs, checks, looked.holdout)
