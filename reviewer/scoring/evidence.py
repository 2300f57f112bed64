"""All that the gate decides on, read from the store into plain values."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from evaldocket.measure.differences import z_for
from evaldocket.measure.figure import Figure
from evaldocket.measure.sheet import Mask
from evaldocket.rubrics.checks.findings import Property
from evaldocket.rubrics.checks.layers import BUILT_IN
from evaldocket.rubrics.contract.criteria import name_key
from evaldocket.rubrics.contract.policy import as_asked, gate_policy, properties_in, rejection_in, waivers_in
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.values import Json
from evaldocket.scoring.comparing import Difference, Key, Pair, Side
from evaldocket.scoring.frame import Frame, Measure
from evaldocket.scoring.judgements import Judgement, graders_of_record, judgement_of
from evaldocket.scoring.scorecard import score_of
from evaldocket.scoring.waivers import Waiver, Waivers
from evaldocket.store.engine.database import Connection
from evaldocket.store.queries import counts, facts

VALIDITY, EXTRA_FIELDS = ("score", "validity"), ("property", "UNEXPECTED_PROPERTY")


@dataclass(frozen=True)
class Counted:
    """A rate or a count that is known for every output, and so needs no interval."""

    figure: Figure
    count: int  # The outputs against it,
    of: int  # out of these.
    cases: Filter
    unwaived: "Counted | None" = None  # The same without the waived failures, where a waiver bears on it.


@dataclass(frozen=True)
class Change:
    difference: Difference
    unwaived: Difference | None = None


@dataclass(frozen=True)
class Baseline:
    outputs: int
    paired: bool
    warnings: list[str]
    validity: Change | None
    extra_fields: Change | None
    tested: list[Change]


@dataclass(frozen=True)
class Evidence:
    filter: Filter
    outputs: int
    checked: bool
    has_schema: bool
    unfinished: list[str]
    unapplied: list[str]  # What the policy's rubric asks for, and the run was never checked against.
    transport: Counted
    validity: Counted  # With no schema, the share of answers that are neither refused nor cut short.
    fields: dict[str, Counted]
    score: Counted
    rules: dict[str, Property]
    failures: dict[str, Counted]  # By code.
    failures_when_invalid: dict[str, Counted]  # Among the requests that are invalid on purpose.
    occurred: dict[str, int]
    confirmed: Counted  # Outputs with a critical finding.
    undecided: Counted
    broken: Counted
    minor: Counted
    judgements: dict[str, Judgement]  # The gated criteria, by `name_key`.
    ungated: list[str]
    waivers: list[Waiver]
    baseline: Baseline | None


def load(db: Connection, side: Side, earlier: Side | None, description: dict[str, Json], today: date) -> Evidence:
    """`description` is the rubric whose policy applies, which need not be the one that the run was checked with."""
    policy, frame, everything = gate_policy(description), side.frame, side.everything
    waivers = Waivers(db, everything, waivers_in(policy), today)
    gated = {
        key: each for each in side.criteria if (key := name_key(each.criterion.id)) in map(name_key, policy.criteria)
    }
    invalid = everything.invalid_requests
    validity, accuracy = (_counted(frame, each, waivers) for each in (_validity(frame), frame.field_accuracy()))
    left = [each.unwaived or each for each in (validity, accuracy)]
    score = Counted(score_of(validity.figure, accuracy.figure), 0, validity.of, frame.filter.plus("is", "failure"))
    codes = {
        severity: [code for code in everything.codes if everything.properties[code].severity == severity]
        for severity in ("critical", "minor")
    }

    def found(named: Collection[str], cases: Filter, state: str | None = None) -> Counted:
        return _found(db, everything, waivers, named, cases, state)

    failures = _failures(frame, waivers)
    if rejection := rejection_in(everything.description):
        failures[rejection] = _counted(everything, everything.wrongly_accepted(rejection), waivers)
    critical = everything.filter.plus("severity", "critical")
    return Evidence(
        filter=everything.filter,
        outputs=len(everything),
        checked=frame.checked,
        has_schema=frame.has_schema,
        unfinished=counts.unfinished(db, [run.id for each in (side, earlier) if each for run in each.frame.runs]),
        unapplied=_unapplied(side, description),
        transport=_counted(frame, frame.unanswered(), waivers),
        validity=validity,
        fields={
            name: _counted(frame, each, waivers) for (kind, name), each in side.measures.items() if kind == "field"
        },
        score=replace(score, unwaived=replace(score, figure=score_of(left[0].figure, left[1].figure)))
        if validity.unwaived or accuracy.unwaived
        else score,
        rules=everything.properties,
        failures=failures,
        failures_when_invalid=_failures(invalid, waivers) if invalid else {},
        occurred=everything.codes,
        confirmed=found(codes["critical"], critical, "confirmed"),
        undecided=found(codes["critical"], critical, "undecided"),
        broken=found(["CHECK_ERROR"], everything.filter.plus("code", "CHECK_ERROR")),
        minor=found(codes["minor"], everything.filter.plus("severity", "minor")),
        judgements={key: judgement_of(db, each, frame, description) for key, each in gated.items()},
        ungated=[each.criterion.id for each in side.criteria if name_key(each.criterion.id) not in gated],
        waivers=waivers.listed,
        baseline=_baseline(db, side, earlier, description, waivers, today) if earlier else None,
    )


def _validity(frame: Frame) -> Measure:
    return frame.validity() if frame.has_schema else frame.completeness()


def _failures(frame: Frame, waivers: Waivers) -> dict[str, Counted]:
    measures = [*frame.property_failures(), replace(frame.unanswered(), kind="property", name="TRANSPORT_ERROR")]
    return {each.name: _counted(frame, each, waivers) for each in measures}


def _counted(frame: Frame, measure: Measure, waivers: Waivers) -> Counted:
    def of(each: Measure) -> Counted:
        return Counted(each.figure, each.against, len(each.rows), each.cases(frame.filter))

    left = waivers.left(frame, (measure.kind, measure.name))
    return replace(of(measure), unwaived=None if left is None else of(measure.keeping(left)))


def _found(
    db: Connection, frame: Frame, waivers: Waivers, codes: Collection[str], cases: Filter, state: str | None
) -> Counted:
    """The outputs with one of these codes, whose finding is in that state."""
    found, unwaived = np.zeros((2, len(frame)), bool)
    for code in codes:
        having = frame.having([code])
        if state:
            having = np.zeros(len(frame), bool)
            having[frame.rows(facts.with_finding_in(db, state, cases.plus("code", code), frame.facts))] = True
        found, unwaived = found | having, unwaived | (having & ~waivers.covering(frame, code))

    def of(mask: Mask) -> Counted:
        return Counted(Figure(float(mask.sum())), int(mask.sum()), len(frame), cases.plus("is", state))

    return replace(of(found), unwaived=of(unwaived) if (found != unwaived).any() else None)


def _unapplied(side: Side, description: dict[str, Json]) -> list[str]:
    had, policy = side.frame.description, gate_policy(description)
    rules = properties_in(description).items()
    missing = [
        code
        for code, rule in rules
        if code not in BUILT_IN and code not in side.frame.properties
        if rule.severity != "minor" or code in policy.properties
    ]
    missing += [
        f"new wording of {name}"
        for name in policy.criteria
        if (then := as_asked(had, name)) and as_asked(description, name) not in (None, then)
    ]
    return ["output_schema"] * (
        description.get("output_schema") is not None and had.get("output_schema") is None
    ) + missing


def _baseline(
    db: Connection, side: Side, earlier: Side, description: dict[str, Json], waivers: Waivers, today: date
) -> Baseline:
    if not (len(side.frame) and len(earlier.frame)):
        return Baseline(len(earlier.frame), False, [], None, None, [])
    pair, policy = Pair(earlier, side, (earlier.input_keys(db), side.input_keys(db))), gate_policy(description)
    theirs, shared = Waivers(db, earlier.everything, waivers_in(policy), today), pair.shared_measures()
    gated = [each for each in side.criteria if name_key(each.criterion.id) in map(name_key, policy.criteria)]
    names = [each.labels.name for each in gated if each.labels]
    for each in gated:
        by_graders = (each.graders[name].passes.name for name in graders_of_record(each, description))
        names += [name for name in by_graders if ("criterion", name) in shared][:1]
    keys = [
        (kind, name)
        for kind, name in shared
        if kind == "field"
        or (kind == "property" and side.frame.properties[name].severity != "minor")
        or (kind == "criterion" and name in names)
    ]
    estimated = [(a, b) for a, b in pair.estimated() if any(b is each for each in gated)]
    z = z_for(len(keys) + len(estimated))

    def change(key: Key) -> Change:
        before, after = theirs.left(earlier.frame, key), waivers.left(side.frame, key)
        left = None if before is None or after is None else pair.difference(key, z, (before, after))
        return Change(pair.difference(key, z), left)

    tested = [*map(change, keys), *(Change(pair.of_estimates(a, b, z)) for a, b in estimated)]
    validity, extra = (change(key) if key in shared else None for key in (VALIDITY, EXTRA_FIELDS))
    return Baseline(len(earlier.frame), pair.paired, pair.warnings, validity, extra, tested)
