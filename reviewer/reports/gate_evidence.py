"""All that the gate decides on, read from the store into plain values, with the rubric's waivers applied."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

import numpy as np

from evaldocket.reports.compare import Difference, Key, Pair, Side, measure_fields
from evaldocket.reports.compare_fields import EXTRA_KEYS, SHARE
from evaldocket.reports.frame import Frame, Measure
from evaldocket.reports.pass_rates import Judgement, graders_of_record, judgement_of
from evaldocket.reports.scorecard import score_of
from evaldocket.reports.trust_file import TrustFile
from evaldocket.rubrics.checks.findings import SEVERITIES, STOPPING_LAYERS, Property
from evaldocket.rubrics.checks.gold import GOLD_CODES
from evaldocket.rubrics.checks.layers import BUILT_IN
from evaldocket.rubrics.checks.needs import NEEDS, Needs, cel_needs, lacking
from evaldocket.rubrics.checks.schemas import misspelt_checks
from evaldocket.rubrics.criteria import ABSTAIN, ERROR, name_key
from evaldocket.rubrics.filters import Filter, FilterError, Term
from evaldocket.rubrics.policy import as_asked, gate_policy, properties_in, rejection_in, waivers_in
from evaldocket.rubrics.redacted_checks import changed_checks
from evaldocket.rubrics.rubric_keys import WaiverEntry
from evaldocket.rubrics.shapes import ABSENCES, ignored_in
from evaldocket.rubrics.values import Json, as_text
from evaldocket.stats.estimate import Estimate
from evaldocket.stats.rates import z_for
from evaldocket.stats.sheet import NONE, Ints, Mask
from evaldocket.store import usage
from evaldocket.store.database import Connection
from evaldocket.store.names import unknown_values
from evaldocket.store.queries import counts, scores
from evaldocket.store.queries.selection import Selection


@dataclass(frozen=True)
class Waiver:
    entry: WaiverEntry
    expired: bool
    outputs: int  # Those here that have its code and match its filter.
    fault: str = ""  # Why its filter cannot be applied to this store.


class Waivers:
    """The waivers of a policy, as they bear on some outputs."""

    def __init__(self, db: Connection, frame: Frame, entries: Sequence[WaiverEntry], today: date) -> None:
        self.listed: list[Waiver] = []
        self._covered: dict[str, Ints] = {}
        for entry in entries:
            expired, ids, fault = today > date.fromisoformat(entry.until), frame.facts.ids, ""
            try:
                if entry.filter:
                    # Negated, a misspelt value would match everything, and so waive everything.
                    named = Filter(tuple(replace(term, negated=False) for term in Filter.parse(entry.filter).terms))
                    if unknown := unknown_values(db, named):
                        raise FilterError(" ".join(unknown))
                    ids = scores.ids_of(db, Selection(db, frame.filter + Filter.parse(entry.filter), counting=True))
            except FilterError as error:
                ids, fault = ids[:0], str(error)
            self.listed.append(Waiver(entry, expired, int(frame.having([entry.code])[frame.rows(ids)].sum()), fault))
            if not expired:
                self._covered[entry.code] = np.union1d(self._covered.get(entry.code, ids[:0]), ids)

    def covering(self, frame: Frame, code: str) -> Mask:
        found = np.zeros(len(frame), bool)
        found[frame.rows(self._covered.get(code, frame.facts.ids[:0]))] = True
        return found

    def left(self, frame: Frame, key: tuple[str, str]) -> Mask | None:
        """The outputs on which a measure still counts. None where no waiver bears on it."""
        if not self._covered.keys() & (codes := _codes_behind(frame, key)):
            return None
        if len(codes) == 1:  # Left in, the waived slice's sound outputs would water down the others' failures.
            return ~self.covering(frame, *codes)
        unwaived = (frame.having([code]) & ~self.covering(frame, code) for code in codes)
        return np.asarray(~frame.having(codes) | np.logical_or.reduce(list(unwaived)))


def _codes_behind(frame: Frame, key: tuple[str, str]) -> Collection[str]:
    match key:
        case ("property", code):
            return [code]
        case ("fault", "transport errors"):
            return ["TRANSPORT_ERROR"]
        case ("score", "validity"):
            return [code for code, rule in frame.properties.items() if rule.layer in STOPPING_LAYERS]
        case ("field", _) | ("score", "field accuracy"):
            return GOLD_CODES
        case ("null" | "empty" | "missing", _):
            return frame.properties.keys()  # Any finding may be of just that.
    return []


VALIDITY, EXTRA_FIELDS = ("score", "validity"), ("property", "UNEXPECTED_PROPERTY")


@dataclass(frozen=True)
class Counted:
    """A rate or a count that is known for every output, and so needs no interval."""

    figure: Estimate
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
    unmatched: int  # Its inputs that the candidate lacks.
    warnings: list[str]
    validity: Change | None
    extra_fields: Change | None
    tested: list[Change]
    shares: list[Change] = field(default_factory=list)


@dataclass(frozen=True)
class Critical:
    """A criterion that no output may fail."""

    name: str
    failed: Counted | None = None  # By its label.
    suspected: list[Counted] = field(default_factory=list)  # Failed by a grader and not labelled, or disputed.
    unjudged: Counted | None = None  # With neither a label nor a grader's verdict.
    labels: int = 0
    lacking: str = ""  # Why nothing is known of it.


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
    idle: dict[str, str]  # By code, why a rule had nothing to look at.
    misspelt: list[str]  # What the output schema was meant to check, and does not.
    critical: list[Critical] = field(default_factory=list)


def load(
    db: Connection,
    side: Side,
    earlier: Side | None,
    description: dict[str, Json],
    today: date,
    trust: TrustFile | None = None,
) -> Evidence:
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
        judgements={key: judgement_of(db, each, frame, description, trust) for key, each in gated.items()},
        ungated=[each.criterion.id for each in side.criteria if name_key(each.criterion.id) not in gated],
        waivers=waivers.listed,
        baseline=_baseline(db, side, earlier, description, waivers, today) if earlier else None,
        misspelt=list(dict.fromkeys(misspelt_checks(frame.description.get("output_schema")))),
        idle={
            code: why
            for code, why in _idle(db, side)
            if not (code in everything.codes and code in BUILT_IN) and not waivers.covering(everything, code).all()
        },
    )


def _idle(db: Connection, side: Side) -> Iterator[tuple[str, str]]:
    frame, description = side.everything, side.frame.description
    seen = usage.seen_in(db, [run.id for run in frame.runs])
    schemas = {name: description.get(f"{name}_schema") for name in ("input", "output")}
    for entry in description.get("properties") or ():
        code = as_text(entry["code"])
        python = description.get(NEEDS, {}).get(entry.get("python"), {})
        needs = cel_needs(as_text(entry["holds"])) if entry.get("holds") is not None else Needs(**python)
        layer = frame.properties[code].layer
        if why := next(lacking(needs, seen, schemas), ""):
            yield code, why
        elif entry.get("rejection") and not frame.facts.invalid_request.any():
            yield code, "no request was invalid on purpose"
        elif layer == "gold" and (frame.facts.field_set_ids < 0).all():
            yield code, "no valid output has a gold"
        elif layer in ("parse", "schema") and not frame.has_schema:
            yield code, "the rubric has no output_schema"


def critical_criteria(db: Connection, side: Side, description: dict[str, Json]) -> Iterator[Critical]:
    def counted(cases: Filter) -> Counted:
        count = Selection(db, cases, counting=True).count(db)
        return Counted(Estimate(float(count)), count, len(side.everything), cases)

    asked = {name_key(each.criterion.id): each for each in side.criteria}
    for entry in description.get("criteria") or ():
        if entry.get("severity") != "critical" or not len(side.everything):
            continue
        name = as_text(entry["id"]).strip()
        if (judged := asked.get(name_key(name))) is None:
            yield Critical(name, lacking="no output here was asked it")
            continue
        if (passing := judged.criterion.passing) is None:
            yield Critical(name, lacking='it has no "pass" option, so nothing says which answer is a failure')
            continue
        scope = side.everything.filter.plus("criterion", judged.filter.values("criterion")[-1])
        unlabelled = scope.plus("is", "unlabelled")
        failed = counted(_other_than(scope, "label", judged.criterion.options, passing))
        suspected = [
            counted(_other_than(unlabelled.plus("grader", grader), "grade", judged.criterion.options, passing))
            for grader in judged.graders
        ]
        sheet, undecided = (
            judged.sheet,
            unlabelled + Filter(tuple(Term("grade", each, True) for each in judged.criterion.options)),
        )
        answered = np.logical_or.reduce([sheet.label >= 0, *(sheet.verdicts(each) >= 0 for each in judged.graders)])
        left = int((~answered & (sheet.batch != NONE)).sum())
        unjudged = Counted(Estimate(float(left)), left, len(side.frame), undecided)
        why = "" if answered.any() or failed.count else "no output has a label or a grader's verdict"
        suspected.append(counted(scope.plus("is", "disputed")))
        yield Critical(name, failed, suspected, unjudged, int((sheet.label >= 0).sum()), why)


def _other_than(scope: Filter, key: str, options: Sequence[str], passing: str) -> Filter:
    """The outputs whose label, or grade, is an option that does not pass."""
    if len(others := [each for each in options if each != passing]) == 1:
        return scope.plus(key, others[0])
    undecided = (
        [Term("is", "unlabelled", True)] if key == "label" else [Term(key, ABSTAIN, True), Term(key, ERROR, True)]
    )
    return scope + Filter((Term(key, passing, True), *undecided))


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
            having[frame.rows(scores.with_finding_in(db, state, cases.plus("code", code), frame.facts))] = True
        found, unwaived = found | having, unwaived | (having & ~waivers.covering(frame, code))

    def of(mask: Mask) -> Counted:
        return Counted(Estimate(float(mask.sum())), int(mask.sum()), len(frame), cases.plus("is", state))

    return replace(of(found), unwaived=of(unwaived) if (found != unwaived).any() else None)


def _unapplied(side: Side, description: dict[str, Json]) -> list[str]:
    had, policy = side.frame.description, gate_policy(description)
    changed, old = changed_checks(had, description), side.frame.properties
    missing = [
        code if code not in old else f"new {'rule' if code in changed else 'severity'} for {code}"
        for code, rule in properties_in(description).items()
        if code not in old or code in changed or SEVERITIES.index(rule.severity) < SEVERITIES.index(old[code].severity)
        if rule.severity != "minor" or code in policy.properties
    ]
    missing += [
        f"new wording of {name}"
        for name in policy.criteria
        if (then := as_asked(had, name)) and as_asked(description, name) not in (None, then)
    ]
    keys = [key for key in ("output_schema", "validator_digests", "fields") if description.get(key) is not None]
    differing = [key for key in keys if description[key] != had.get(key)]
    return list(dict.fromkeys("fields" if key == "fields" else "output_schema" for key in differing)) + missing


def _baseline(
    db: Connection, side: Side, earlier: Side, description: dict[str, Json], waivers: Waivers, today: date
) -> Baseline:
    if not (len(side.frame) and len(earlier.frame)):
        return Baseline(len(earlier.frame), False, 0, [], None, None, [])
    measure_fields(db, [earlier, side], ignored_in(description))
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
        if kind in ("field", *ABSENCES)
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
    validity = change(VALIDITY) if VALIDITY in shared else None
    extras = [change(key) for key in (EXTRA_FIELDS, EXTRA_KEYS) if key in shared]  # Those forbidden, and all.
    extra = next((each for each in extras if (each.difference.change.value or 0) > 0), None)
    values = [key for key in shared if key[0] == SHARE]
    shares = [Change(pair.difference(key, z_for(len(values)))) for key in values]
    return Baseline(len(earlier.frame), pair.paired, pair.only[0], pair.warnings, validity, extra, tested, shares)
