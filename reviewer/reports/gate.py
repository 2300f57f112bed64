"""The release gate: its checks, and the decision that follows from them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Final, Literal

from pydantic import Field, field_serializer

from evaldocket.reports import gate_evidence
from evaldocket.reports.compare import Difference, Side, refuse_unlike, side_named, without
from evaldocket.reports.frame import scope_of
from evaldocket.reports.gate_evidence import Baseline, Change, Counted, Evidence
from evaldocket.reports.holdout import after_scoring
from evaldocket.reports.pass_rates import Judgement, graders_of_record
from evaldocket.reports.trust import NOT_TRUSTED, TRUSTED
from evaldocket.reports.trust_file import TrustFile
from evaldocket.results import (
    Hidden,
    Model,
    Result,
    computed,
)
from evaldocket.rubrics.checks.findings import SEVERITIES
from evaldocket.rubrics.checks.gold import field_pointer
from evaldocket.rubrics.checks.layers import BUILT_IN
from evaldocket.rubrics.criteria import name_key
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.policy import gate_policy
from evaldocket.rubrics.rubric_keys import GateEntry
from evaldocket.stats.estimate import Estimate
from evaldocket.stats.rates import Z
from evaldocket.stats.sequential import ROUNDING, Limits, labels_to_settle, limits_of
from evaldocket.store import shapes, splits, usage
from evaldocket.store.database import Store

if TYPE_CHECKING:
    from evaldocket.rubrics.rubric import Rubric


# From evidence and a policy to checks, and from those to a decision. Nothing here reads a store or words a result.

Decision = Literal["ship", "hold", "escalate"]
# A check ends in one of the first four. The others are remarks, which decide nothing.
Level = Literal["hold", "escalate", "waived", "passed", "warn", "found", "not evaluated"]
SHIP: Final = "ship"
HOLD: Final = "hold"
ESCALATE: Final = "escalate"
WAIVED: Final = "waived"
PASSED: Final = "passed"
WARN: Final = "warn"
FOUND: Final = "found"
SKIPPED: Final = "not evaluated"

# Each kind has its sentence in gate_text.py.
Kind = Literal[
    # The run and the policy.
    "unfinished", "waiver", "empty", "picked", "unapplied", "idle", "nothing", "transport", "policy only", "look",
    # Findings and scores.
    "unchecked", "confirmed", "undecided", "broken", "minor", "occurred", "property", "property when invalid",
    "validity", "complete", "score", "field", "no gold", "field without gold",
    # Criteria.
    "never asked", "disputes", "ungated", "labels", "grader", "contradicted", "unsettled", "missing grader",
    "untrusted", "critical", "unjudged", "critical grade", "critical dispute", "trust file",
    # Against a baseline.
    "no baseline", "empty baseline", "other gold", "unpaired", "unmatched", "fall", "extra fields", "regression",
    "share", "inconclusive", "no regression",
]  # fmt: skip


class Check(Model):
    """One thing that the gate looked at, and how it came out."""

    kind: Kind
    level: Level
    name: str = ""  # The field, code or criterion.
    figure: Estimate | None = None
    bar: int | float | None = None
    cases: Hidden[Filter | None] = None
    screen: Hidden[str] = "cases"  # Where those cases are best opened.
    facts: Hidden[dict[str, Any]] = Field(default_factory=dict)  # What else it takes to explain this kind.

    def __init__(
        self,
        kind: Kind,
        level: Level,
        name: str = "",
        figure: Estimate | None = None,
        bar: float | None = None,
        cases: Filter | None = None,
        **rest: Any,
    ) -> None:
        super().__init__(
            **{"kind": kind, "level": level, "name": name, "figure": figure, "bar": bar, "cases": cases} | rest
        )

    @computed
    def more_labels(self) -> int | None:
        """About how many more would settle it."""
        return self.facts.get("more")


class Detail(Model):
    """One sentence of the gate's reasons, with the command that opens its cases."""

    level: Level
    text: str
    command: str | None


class GateResult(Result):
    """The release decision and its reasons. It is true only for `ship`."""

    decision: Decision
    outputs: int
    details: list[Detail] = Field(default_factory=list)
    checks: list[Check]  # The JSON has only those with a bar.
    subject: Hidden[str]
    baseline: Hidden[str | None]
    holdout: Hidden[splits.Holdout | None]

    @field_serializer("checks")
    def _with_a_bar(self, checks: list[Check]) -> list[Check]:
        return [check for check in checks if check.bar is not None]

    def __bool__(self) -> bool:
        return self.decision == SHIP

    def at(self, level: Level) -> list[Check]:
        return [check for check in self.checks if check.level == level]


def decision_of(checks: Sequence[Check]) -> Decision:
    levels = {check.level for check in checks} - {WARN, FOUND, SKIPPED}
    return SHIP if levels and levels <= {PASSED, WAIVED} else HOLD if HOLD in levels else ESCALATE


def checks_of(evidence: Evidence, policy: GateEntry) -> list[Check]:
    checks = [Check("unfinished", ESCALATE, name) for name in evidence.unfinished]
    checks += [
        Check("waiver", WARN if w.expired or w.fault else WAIVED, w.entry.code, facts=vars(w)) for w in evidence.waivers
    ]
    if not evidence.outputs:
        return [*checks, Check("empty", ESCALATE)]
    if evidence.filter.picks_by_result:
        checks.append(Check("picked", WARN, str(evidence.filter)))
    if evidence.unapplied:
        checks.append(Check("unapplied", ESCALATE, ", ".join(evidence.unapplied)))
    checks += [Check("idle", ESCALATE, "Part of output_schema", facts={"why": why}) for why in evidence.misspelt]
    has_rules = evidence.rules.keys() - BUILT_IN.keys() - evidence.idle.keys()
    if not (evidence.has_schema or has_rules or evidence.fields or policy.criteria or evidence.critical):
        checks.append(Check("nothing", ESCALATE, facts={"checked": evidence.checked, "idle": bool(evidence.idle)}))
    checks += _unless_passed(_ceiling("transport", "", evidence.transport, policy.transport_errors, ESCALATE))
    for part in (_findings, _validity, _fields, _properties, _criteria, _critical):
        checks += part(evidence, policy)
    return checks + list(_against(evidence.baseline, policy) if evidence.baseline else [Check("no baseline", SKIPPED)])


def _held(kind: Kind, name: str, counted: Counted, bar: float, meets: Callable[[float], bool], level: Level) -> Check:
    """Counted rates keep their point values, and equal passes."""
    if counted.figure.value is None:
        level = SKIPPED
    elif meets(counted.figure.value):
        level = PASSED
    elif (left := counted.unwaived) and (left.figure.value is None or meets(left.figure.value)):
        level = WAIVED
    facts = {"count": counted.count, "of": counted.of, "unwaived": counted.unwaived}
    return Check(
        kind, level, name, counted.figure, bar, None if level in (PASSED, SKIPPED) else counted.cases, facts=facts
    )


def _floor(kind: Kind, name: str, counted: Counted, floor: float) -> Check:
    return _held(kind, name, counted, floor, lambda value: value >= floor - ROUNDING, HOLD)


def _ceiling(kind: Kind, name: str, counted: Counted, most: float, level: Level = HOLD) -> Check:
    return _held(kind, name, counted, most, lambda value: value <= most + ROUNDING, level)


def _unless_passed(*checks: Check) -> list[Check]:
    return [check for check in checks if check.level != PASSED]


def _findings(evidence: Evidence, policy: GateEntry) -> Iterator[Check]:
    if not evidence.checked:
        yield Check("unchecked", SKIPPED)
        return
    yield from _unless_passed(
        _ceiling("confirmed", "", evidence.confirmed, policy.confirmed_critical),
        _ceiling("undecided", "", evidence.undecided, 0, ESCALATE),
        _ceiling("broken", "", evidence.broken, 0, ESCALATE),
        _ceiling("minor", "", evidence.minor, 0, WARN),
    )
    for severity in SEVERITIES[:2]:
        if codes := {code: n for code, n in evidence.occurred.items() if evidence.rules[code].severity == severity}:
            yield Check("occurred", FOUND, severity, cases=evidence.filter.plus("severity", severity), facts=codes)


def _validity(evidence: Evidence, policy: GateEntry) -> Iterator[Check]:
    check = _floor("validity" if evidence.has_schema else "complete", "", evidence.validity, policy.validity)
    yield check._replace(level=ESCALATE) if check.level == SKIPPED else check
    if policy.score is not None:
        check = _floor("score", "", evidence.score, policy.score)
        yield check._replace(level=ESCALATE) if check.level == SKIPPED else check


def _fields(evidence: Evidence, policy: GateEntry) -> Iterator[Check]:
    floors = {field_pointer(name): floor for name, floor in policy.fields.items()}
    for name, counted in evidence.fields.items():
        nearest = max((each for each in floors if _under(name, each)), key=len, default=None)
        yield _floor("field", name, counted, policy.field_accuracy if nearest is None else floors[nearest])
    if not evidence.fields:
        yield Check("no gold", SKIPPED, facts={"checked": evidence.checked})
    for name, floor in floors.items():
        if not any(_under(each, name) for each in evidence.fields):
            yield Check("field without gold", ESCALATE, name, bar=floor)


def _under(pointer: str, other: str) -> bool:
    return f"{pointer}/".startswith(f"{other}/")


def _properties(evidence: Evidence, policy: GateEntry) -> Iterator[Check]:
    own = {code: rule for code, rule in evidence.rules.items() if code not in BUILT_IN}
    ceilings = {code: policy.major_rate for code, rule in own.items() if rule.severity == "major"} | policy.properties
    for code, why in evidence.idle.items():
        needed = evidence.rules[code].severity == "critical" or code in policy.properties
        yield Check("idle", ESCALATE if needed else SKIPPED, code, facts={"why": why})
    for code, most in ceilings.items():
        if code in evidence.idle and code not in evidence.occurred:
            continue
        if counted := evidence.failures.get(code):
            check = _ceiling("property", code, counted, most)
            yield check._replace(level=ESCALATE) if check.level == SKIPPED and code in policy.properties else check
        # A rule about refusing bad requests can fail on no other.
        if (counted := evidence.failures_when_invalid.get(code)) and counted.count:
            yield _ceiling("property when invalid", code, counted, most)


def _criteria(evidence: Evidence, policy: GateEntry) -> Iterator[Check]:
    for name, floor in policy.criteria.items():
        if (found := evidence.judgements.get(name_key(name))) is None or not found.strata:
            yield Check("never asked", ESCALATE, name, bar=floor)
            continue
        if found.disputes:
            disputed = found.filter.plus("is", "disputed")
            yield Check("disputes", ESCALATE, found.name, Estimate(found.disputes), 0, disputed, screen="disputes")
        yield from (checks := list(_by_interval(found, floor)))
        if found.grader and found.grader.objection:
            is_open = any(check.level == ESCALATE for check in checks)
            yield Check("trust file", ESCALATE if is_open else WARN, found.grader.objection)
    critical = {name_key(each.name) for each in evidence.critical}
    yield from (Check("ungated", SKIPPED, name) for name in evidence.ungated if name_key(name) not in critical)


def _critical(evidence: Evidence, policy: GateEntry) -> Iterator[Check]:
    """As with a critical finding: a failure that people gave holds, and one that they have yet to settle escalates."""
    for each in evidence.critical:
        if each.lacking or not (each.failed and each.unjudged):
            yield Check("idle", ESCALATE, each.name, facts={"why": each.lacking})
            continue
        by_people = _ceiling("critical", each.name, each.failed, policy.confirmed_critical)
        # With a floor, a sample may speak for the rest.
        is_open = each.unjudged.count and name_key(each.name) not in map(name_key, policy.criteria)
        if by_people.level != PASSED or not (is_open or any(counted.count for counted in each.suspected)):
            yield by_people._replace(facts=by_people.facts | {"labels": each.labels})
        if is_open:
            yield _ceiling("unjudged", each.name, each.unjudged, 0, ESCALATE)._replace(screen="review")
        for counted in each.suspected:
            graders = counted.cases.values("grader")
            check = _ceiling("critical grade" if graders else "critical dispute", each.name, counted, 0, ESCALATE)
            yield from _unless_passed(check._replace(screen="review" if graders else "disputes"))


def _by_interval(found: Judgement, floor: float) -> Iterator[Check]:
    labels, grader = limits_of(found.strata), found.grader
    facts = {"labels": sum(each.sample for each in found.strata), "outputs": found.outputs, "limits": labels}
    if (reached := labels.against(floor)) is not None:
        cases = None if reached else found.failed
        yield Check(
            "labels",
            PASSED if reached else HOLD,
            found.name,
            labels.figure(found.estimate.reason),
            floor,
            cases,
            facts=facts,
        )
        yield from _distrust(found, WARN)
        return
    rate = grader and grader.corrected
    if grader and rate:
        stand_in = Check("grader", WARN, found.name, rate.figure(), floor, facts={"grader": grader, "limits": rate})
        if (reached := rate.against(floor)) is None:
            yield stand_in
        elif grader.conclusion == NOT_TRUSTED or _contradicts(found, rate, floor, reached):
            differing = found.filter.plus("differs", grader.name)
            yield stand_in._replace(kind="contradicted", level=ESCALATE, cases=differing)
        else:
            yield stand_in._replace(level=PASSED if reached else HOLD, cases=None if reached else grader.failed)
            return
    facts |= {"more": labels_to_settle(found.strata, floor), "closed": found.closed}
    facts["ungraded"] = not (grader or found.missing_grader)
    yield Check(
        "unsettled",
        ESCALATE,
        found.name,
        labels.figure(found.estimate.reason),
        floor,
        found.filter,
        screen="review",
        facts=facts,
    )
    if not rate:
        yield from _distrust(found, ESCALATE)


def _contradicts(found: Judgement, rate: Limits, floor: float, reached: bool) -> bool:
    """The run's own labels point to the other side of the floor, or leave no room for the grader's rate."""
    labels = limits_of(found.strata, Z)
    apart = labels.high < rate.low - ROUNDING if reached else labels.low > rate.high + ROUNDING
    return apart or limits_of(found.strata, 0).against(floor) is (not reached)


def _distrust(found: Judgement, level: Level) -> Iterator[Check]:
    if found.missing_grader:
        yield Check("missing grader", level, found.name, facts={"grader": found.missing_grader})
    elif found.grader and found.grader.conclusion != TRUSTED:
        scope = Filter().plus("criterion", found.filter.values("criterion")[-1])
        yield Check("untrusted", level, found.name, cases=scope, screen="calibration", facts={"grader": found.grader})


def _against(baseline: Baseline, policy: GateEntry) -> Iterator[Check]:
    def judged(
        kind: Kind, change: Change, bar: float, bad: Callable[[Difference], bool], level: Level
    ) -> Iterator[Check]:
        if bad(each := change.difference):
            level = WAIVED if change.unwaived and not bad(change.unwaived) else level
            yield Check(kind, level, each.name, each.change, bar, each.filters[0], facts={"difference": each})

    if not baseline.outputs:
        yield Check("empty baseline", ESCALATE)
        return
    yield from (Check("other gold", WARN, warning) for warning in baseline.warnings)
    if not baseline.paired:
        yield Check("unpaired", WARN)
    elif baseline.unmatched:
        yield Check("unmatched", WARN, facts={"count": baseline.unmatched})
    if baseline.validity:
        most = policy.validity_drop
        yield from judged("fall", baseline.validity, most, lambda d: -(d.change.value or 0) > most + ROUNDING, HOLD)
    if baseline.extra_fields:
        yield from judged("extra fields", baseline.extra_fields, 0, lambda d: (d.change.value or 0) > 0, WARN)
    for each in (change.difference for change in baseline.shares if change.difference.verdict):
        cases = each.filters[0 if (each.change.value or 0) > 0 else -1]
        yield Check("share", WARN, each.name, each.change, 0, cases, facts={"difference": each})
    tested = [change.difference for change in baseline.tested]
    for change in baseline.tested:
        yield from judged("regression", change, 0, lambda d: d.verdict == "worse", HOLD)
    if unsure := [each for each in tested if not each.verdict and each.worst > policy.margin]:
        facts = {"names": list(dict.fromkeys(each.name for each in unsure))}
        yield Check("inconclusive", WARN, bar=policy.margin, cases=unsure[0].filters[0], facts=facts)
    if not any(each.verdict == "worse" for each in tested):
        yield Check("no regression", PASSED if tested else SKIPPED, facts={"tested": len(tested)})


def gate(
    store: Store, chosen: Filter, baseline: str | None, rubric: "Rubric | None", trust: TrustFile | None = None
) -> GateResult:
    if baseline is not None:
        shapes.fill(store)
    with store.read() as db:
        chosen = scope_of(db, chosen, release=True)
        side = Side(db, " ".join(chosen.values("run")) if not chosen.without("run") else str(chosen), chosen)
        rest = chosen.without("run").without("since").without("until")
        earlier = None if baseline is None else side_named(db, baseline, rest)
        if earlier and earlier.everything.filter == side.everything.filter:
            raise DocketError(f'"{baseline}" is the run that is being gated. Name another with --run or --baseline.')
        earlier = earlier and without(db, earlier, side)
        description = rubric.description() if rubric else side.frame.description
        critical = list(
            gate_evidence.critical_criteria(db, side, description)
        )  # By every grader, not only that of record.
        for each in filter(None, [earlier, side]):  # Other graders are no reason to refuse a comparison.
            each.criteria = [
                judged._replace(graders={name: judged.graders[name] for name in graders_of_record(judged, description)})
                for judged in each.criteria
            ]
        refuse_unlike(db, [*filter(None, [earlier]), side])
        found = gate_evidence.load(db, side, earlier, description, datetime.now(UTC).date(), trust)
        edited = [
            name for run in side.frame.runs if rubric for name in usage.changed_files(db, run.id, rubric.path.parent)
        ]
        found = replace(
            found, critical=critical, unapplied=found.unapplied + [f"new {name}" for name in dict.fromkeys(edited)]
        )
    policy = gate_policy(description)
    checks = checks_of(found, policy)
    if rubric and not found.unapplied and rubric.checks_digest != side.frame.runs[0].checks_digest:
        checks.append(Check("policy only", WARN, str(rubric.path)))
    if trust and not any(each.grader for each in found.judgements.values()):
        checks.append(Check("trust file", WARN, f"{trust.path} was not used: no gated criterion has a grader here."))
    scored = [each.grader.name for each in found.judgements.values() if each.grader and each.grader.looked]
    looked = after_scoring(store, scored, "gate", None)
    checks += [Check("look", WARN, warning) for warning in looked.warnings]
    return GateResult(
        decision=decision_of(checks),
        outputs=found.outputs,
        checks=checks,
        subject=side.name,
        baseline=baseline,
        holdout=looked.holdout,
    )
