"""A run's scorecard: its rates, its tokens and cost, and its trend beside the runs before it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PlainSerializer, field_serializer

from evaldocket.reports import periods
from evaldocket.reports.agreement import NO_VALUE, in_part, parts_of
from evaldocket.reports.frame import ANSWERED, Frame, Measure, scope_of
from evaldocket.reports.pass_rates import CriterionRates, criteria_of, refuse_other_checks
from evaldocket.results import (
    AsObject,
    AsText,
    Caveats,
    DumpedAs,
    Hidden,
    IfSet,
    Inline,
    Model,
    OnlyWith,
    Result,
    computed,
    keyed,
)
from evaldocket.rubrics.checks.findings import SEVERITIES
from evaldocket.rubrics.filters import Filter, FilterError, Term
from evaldocket.rubrics.policy import rejection_in, weights_in
from evaldocket.rubrics.rubric_keys import WeightsEntry
from evaldocket.stats.estimate import Estimate
from evaldocket.stats.rates import combined, percentile_95
from evaldocket.store import calls, catalog, notes, splits
from evaldocket.store.database import Connection, Store
from evaldocket.store.names import slice_names
from evaldocket.store.queries import counts as stored_counts
from evaldocket.store.queries import labels, scores
from evaldocket.store.queries.counts import Tokens
from evaldocket.store.queries.selection import Selection

RUNS = 12


class Point(Model):
    """One run in a trend."""

    run: str
    answered: int
    same_checks: bool
    validity: float | None
    field_accuracy: float | None
    fields: dict[str, float]


def variants_of(db: Connection, runs: list[catalog.Run]) -> dict[int, str]:
    """By run, the variant that it is: of a sweep, or of the several that one import held under one name.

    A sweep ends the names of both its runs and its targets with their levels. A slash alone, as in nightly/monday,
    makes no variant.
    """
    found, together = dict[int, str](), defaultdict(list)
    for run in (run for run in runs if "/" in run.name and not run.stream):
        if details := calls.details_of(db, run.id):
            ends = (name.split("/")[:0:-1] for name in (run.name, details["target"]["name"]))
            levels = [level for level, _ in takewhile(lambda pair: pair[0] == pair[1], zip(*ends, strict=False))]
            found |= {run.id: "/".join(levels[::-1])} if levels else {}
        else:
            together[run.name.partition("/")[0], scores.first_import(db, run.id)].append(run)
    for group in together.values():
        found |= {run.id: run.name.partition("/")[2] for run in group if len(group) > 1}
    return found


def trend(db: Connection, frame: Frame) -> list[Point]:
    """The oldest first. Runs that were never checked have no figure, and are left out.

    Variants that were run side by side are no change over time, so a variant is shown only with its own earlier runs.
    A stream's days are no releases, and have charts instead.
    """
    newest, rest = frame.runs[0], frame.filter.without("run")
    variants = variants_of(db, every := catalog.list_runs(db))
    alike = (run for run in every if variants.get(run.id) == variants.get(newest.id) and not run.stream)
    runs = [run for run in alike if run.id <= newest.id and run.rubric_id][:RUNS]
    points = []
    for run in reversed(runs) if len(runs) > 1 and frame.checked else ():
        answered, valid, fields = scores.totals(db, Selection(db, rest.plus("run", run.name), counting=True))
        hits, leaves = (sum(counts[n] for counts in fields.values()) for n in (0, 1))
        has_schema = catalog.rubric_description(db, run.id).get("output_schema") is not None
        if answered:
            same, each = run.checks_digest == newest.checks_digest, {name: a / b for name, (a, b) in fields.items()}
            points.append(
                Point(
                    run=run.name,
                    answered=answered,
                    same_checks=same,
                    validity=valid / answered if has_schema else None,
                    field_accuracy=hits / leaves if leaves else None,
                    fields=each,
                )
            )
    return points if len(points) > 1 else []


_PRICED_PER = 1_000_000
# The least and the most that providers charge for a cached token, as multiples of the price of an input token.
_UNPRICED = {"cache_read": (0, 1), "cache_write": (1, 2), "cache_write_1h": (1, 2)}


class Cost(Model):
    """What the calls cost. Where some cached tokens have no price, `dollars` is an upper bound."""

    outputs: int
    dollars: float
    upper_bound: Annotated[bool, OnlyWith("unpriced")]
    at_least: Annotated[float, OnlyWith("unpriced")]
    unpriced: IfSet[tuple[str, ...] | None]


def _token_counts(tokens: Tokens) -> dict[str, int] | None:
    counts = {name: count for name, count in tokens._asdict().items() if count or name not in stored_counts.CACHED}
    return counts if tokens.outputs else None


class Usage(Model):
    """The tokens that some outputs took, and their cost."""

    tokens: Annotated[Tokens, DumpedAs(_token_counts)]
    priced: Hidden[int]  # The outputs that the cost is of: their tokens are known, and their target names prices.
    dollars: Hidden[float]  # An upper bound, where some cached tokens have no price.
    at_least: Hidden[float]
    unpriced: Hidden[tuple[str, ...]]  # The prices that would make it exact.

    @computed
    def cost(self) -> Cost | None:
        cost = Cost(
            outputs=self.priced,
            dollars=self.dollars,
            upper_bound=bool(self.unpriced),
            at_least=self.at_least,
            unpriced=self.unpriced or None,
        )
        return cost if self.priced else None


def usage_of(db: Connection, selection: Selection) -> Usage:
    runs = stored_counts.by_run(db, selection).items()
    return usage_from([(taken, (calls.details_of(db, n) or {}).get("target", {}).get("prices")) for n, taken in runs])


def usage_from(parts: list[tuple[Tokens, dict[str, float] | None]]) -> Usage:
    """Each part is some tokens, with their target's prices."""
    priced, least, most, unpriced = 0, 0.0, 0.0, set[str]()
    for taken, prices in parts:
        if prices:
            priced += taken.outputs
            cached = {name: count for name in stored_counts.CACHED if (count := getattr(taken, name))}
            plain = (taken.input - sum(cached.values())) * prices["input"] + taken.output * prices["output"]
            least, most = least + plain, most + plain
            for name, count in cached.items():
                if prices.get(name) is None:
                    low, high = (prices["input"] * times for times in _UNPRICED[name])
                    unpriced |= {name} if high else set()
                else:
                    low = high = prices[name]
                least, most = least + count * low, most + count * high
    total = Tokens(*map(sum, zip(Tokens(), *(taken for taken, _ in parts), strict=True)))
    return Usage(
        tokens=total,
        priced=priced,
        dollars=most / _PRICED_PER,
        at_least=least / _PRICED_PER,
        unpriced=tuple(sorted(unpriced)),
    )


UNCHECKED = "nothing was checked"
_FAULTS = {
    "parse errors": "PARSE_ERROR",
    "omitted required fields": "MISSING_FIELD",
    "omitted gold fields": "OMITTED_FIELD",
    "extra fields": "UNEXPECTED_PROPERTY",
    "invented enum values": "ENUM_VIOLATION",
    "enum in the wrong case": "ENUM_CASE",
    "format faults": "FORMAT_VIOLATION",
}


def score_of(validity: Estimate, field_accuracy: Estimate) -> Estimate:
    """With no valid output it is zero, whatever the fields would have been."""
    return validity if validity.value == 0 else combined([validity, field_accuracy], math.prod)


class Row(Model):
    """A rate, with the outputs that count against it."""

    name: Hidden[str]
    figure: Inline[Estimate]
    count: int = 0  # Outputs that count against it,
    of: int = 0  # out of these.
    filter: AsText[Filter]  # Lists the former.

    @classmethod
    def of_measure(cls, measure: Measure, chosen: Filter) -> "Row":
        cases = measure.cases(chosen)
        return cls(name=measure.name, figure=measure.figure, count=measure.against, of=len(measure.rows), filter=cases)


Rows = Annotated[list[Row], keyed(lambda row: row.name)]
FigureOnly = Annotated[Row, PlainSerializer(lambda row: row.figure, return_type=Estimate)]


class Scores(Model):
    """The headline figures of a run, or of one slice of it."""

    name: Hidden[str]
    filter: AsText[Filter]
    outputs: int
    validity: FigureOnly
    field_accuracy: FigureOnly
    failing: FigureOnly

    @classmethod
    def of(cls, name: str, frame: Frame) -> "Scores":
        failing = frame.any_failure()
        if not (examined := frame.examined).all():  # An output that nothing looked at is not known to be sound.
            known = (examined | ~frame.stopped("complete")) & examined.any()
            failing = replace(failing.keeping(known), otherwise=UNCHECKED)
        measures = (frame.validity(), frame.field_accuracy(), failing)
        valid, right, failed = (Row.of_measure(each, frame.filter) for each in measures)
        return cls(
            name=name, filter=frame.filter, outputs=len(frame), validity=valid, field_accuracy=right, failing=failed
        )

    @computed
    def score(self) -> Estimate:
        return score_of(self.validity.figure, self.field_accuracy.figure)


class Weighted(Model):
    """The figures with each slice weighted by its share of real traffic."""

    weights: Inline[WeightsEntry]
    validity: Estimate
    score: Estimate


class ReportResult(Result):
    """A run's scorecard: validity, field accuracy, failure rates, latency, cost and criteria."""

    runs: list[str]
    names: Hidden[list[str]]  # The same, with a named stream in place of its days.
    stream: Hidden[str | None]  # Where all of its runs are days of one.
    periods: Hidden[list[str]]  # Those of its slices that are hours, days or weeks.
    filter: Hidden[Filter]
    outputs: int
    codes: dict[str, int]
    free_text: Hidden[bool]  # No schema says what a valid output is.
    unchecked: int  # Answers that no schema, rule or gold was held against.
    whole: Inline[Scores]  # Requests that are invalid on purpose aside.
    repaired: FigureOnly | None = Field(serialization_alias="repaired_validity")
    # Of the requests that are invalid on purpose, those not refused as the rubric asks.
    accepted: Row | None = Field(serialization_alias="wrongly_accepted")
    invalid_requests: Hidden[int]
    invalid_errors: Hidden[int]  # Those of them on which the call failed.
    weighted: Weighted | None
    golds_by_reviewers: Hidden[int]
    fields: Annotated[list[FigureOnly], keyed(lambda row: row.name)]
    sections: Inline[dict[str, Rows]]  # Failure rates.
    latency: Rows = Field(serialization_alias="latency_p95_ms")
    usage: Inline[Usage]
    wrong_steps: list[AsObject[notes.Blamed]]
    criteria: Annotated[list[CriterionRates], keyed(lambda each: each.criterion.id)]
    slices: dict[str, list[Scores]]
    trend: list[Point]
    caveats: Caveats
    holdout: AsObject[splits.Holdout | None]
    copies: IfSet[int | None]  # Outputs left out because a later run holds them too.

    @property
    def period(self) -> str | None:
        return next(iter(self.periods), None)

    @property
    def validity(self) -> Estimate:
        return self.whole.validity.figure

    @property
    def field_accuracy(self) -> Estimate:
        return self.whole.field_accuracy.figure

    @property
    def score(self) -> Estimate:
        return self.whole.score

    @property
    def failing(self) -> Estimate:
        return self.whole.failing.figure

    @field_serializer("slices")
    def _as_one_list(self, slices: dict[str, list[Scores]]) -> list[dict[str, Any]]:
        return [{"slice": {name: each.name}} | each.model_dump() for name, rows in slices.items() for each in rows]


def scorecard(store: Store, chosen: Filter, by: Sequence[str] = ()) -> ReportResult:
    with store.read() as db:
        own, scope = set(map(str.lower, slice_names(db))) if by else set(), scope_of(db, chosen)
        timed = [name for name in by if name in periods.PERIODS.keys() - own]
        if {"day", "week"} & set(timed) and scope != chosen and (stream := catalog.find_run(db, None).stream):
            scope = Filter().plus("run", stream) + chosen  # The newest run is one day, which would be one row.
        selection = Selection(db, scope, counting=True)
        everything = Frame.load(db, selection)
        refuse_other_checks(db, everything.runs)
        frame = everything.main
        mixed = len(frame) and len(labels.origins(db, int(frame.facts.ids[0]), int(frame.facts.ids[-1]))) > 1
        names = ["origin", *by] if mixed or "origin" in by else by
        slices = {
            name: list(_by_period(db, frame, name) if name in timed else _by_slice(db, frame, name).values())
            for name in dict.fromkeys(names)
        }
        if len(slices.get("origin", ())) < 2 and "origin" not in by:
            slices.pop("origin", None)
        if invalid := everything.invalid_requests:
            slices = {"request": [Scores.of("valid", frame), Scores.of("invalid on purpose", invalid)]} | slices
        repaired = Row.of_measure(frame.validity(repaired=True), frame.filter)
        has_repair = frame.description.get("repair") or (frame.facts.repaired_valid >= 0).any()
        weights = weights_in(frame.description)
        rejection = rejection_in(frame.description)
        accepted = replace(everything.wrongly_accepted(rejection), name="wrongly accepted") if rejection else None
        criteria = list(criteria_of(db, selection, frame))
        left_open = sorted({said for each in criteria for said in each.left_open})
        return ReportResult(
            runs=[run.name for run in frame.runs],
            names=frame.names,
            stream=frame.runs[0].stream if len({run.stream for run in frame.runs}) == 1 else None,
            periods=timed,
            filter=everything.filter,
            outputs=len(everything),
            codes=everything.codes,
            free_text=bool(frame.runs) and not frame.has_schema,
            unchecked=int(np.count_nonzero(~everything.examined & everything.stopped("complete"))),
            whole=Scores.of("", frame),
            repaired=repaired._replace(name="validity after repair", filter=frame.filter.plus("is", "repaired"))
            if has_repair
            else None,
            accepted=Row.of_measure(accepted, everything.filter) if accepted else None,
            invalid_requests=int(np.count_nonzero(everything.facts.invalid_request)),
            invalid_errors=int(np.count_nonzero(invalid.stopped("error"))) if invalid else 0,
            weighted=_weighted(db, frame, weights) if weights else None,
            golds_by_reviewers=scores.golds_by_reviewers(db, selection),
            fields=sorted(
                (Row.of_measure(each, frame.filter) for each in frame.fields()), key=lambda row: row.figure.value or 0
            ),
            sections=_failure_rates(frame),
            latency=list(_latency(frame)),
            usage=usage_of(db, selection),
            wrong_steps=notes.wrong_steps_by_tool(db, selection.holds(notes.OUTPUT)),
            criteria=criteria,
            slices=slices,
            trend=[] if frame.runs[0].stream else trend(db, frame),
            caveats=stored_counts.unfinished(db, [run.id for run in frame.runs]) + left_open,
            copies=len(selection.copies) or None,
            holdout=splits.holdout(db),
        )


def _by_slice(db: Connection, frame: Frame, name: str) -> dict[str, Scores]:
    if not len(frame):
        return {}
    name, members = labels.slice_members(db, name)
    parts = parts_of(name, members, len(frame), frame.rows)
    found = [Scores.of(part[1], frame.take(rows, in_part(frame.filter, part))) for part, rows in parts]
    found.sort(key=lambda each: (each.score.value is None, each.score.value, -(each.failing.figure.value or 0)))
    return {each.name: each for each in found}


def _by_period(db: Connection, frame: Frame, period: str) -> Iterator[Scores]:
    """The oldest first, and last the outputs that have no time."""
    if not len(frame):
        return
    ids, seconds = scores.times_of(db, frame.facts)
    here, order = np.isin(ids, frame.facts.ids), np.argsort(ids)
    rows, numbers = frame.rows(ids[order]), periods.numbers_of(seconds[order][here[order]], period)
    if not len(rows):
        raise FilterError(f'None of these outputs has a "time", so they cannot be counted by {period}.')
    order = np.argsort(numbers, kind="stable")
    found, starts = np.unique(numbers[order], return_index=True)
    for number, own in zip(found.tolist(), np.split(rows[order], starts[1:]), strict=True):
        yield Scores.of(periods.name_of(number, period), frame.take(own, periods.within(frame.filter, number, period)))
    if len(rest := np.setdiff1d(np.arange(len(frame)), rows)):
        yield Scores.of(NO_VALUE, frame.take(rest, frame.filter.plus("since", "0001-01-02", negated=True)))


def _weighted(db: Connection, frame: Frame, weights: WeightsEntry) -> Weighted:
    try:
        parts = _by_slice(db, frame, weights.slice)
    except FilterError:
        parts = {}
    if absent := [value for value in weights.shares if value not in parts]:
        undefined = Estimate.undefined(f"no output has {weights.slice}:{absent[0]}")
        return Weighted(weights=weights, validity=undefined, score=undefined)

    def mean(values: list[float]) -> float:
        return float(np.average(values, weights=list(weights.shares.values())))

    weighed = [parts[value] for value in weights.shares]
    return Weighted(
        weights=weights,
        validity=combined([each.validity.figure for each in weighed], mean),
        score=combined([each.score for each in weighed], mean),
    )


def _failure_rates(frame: Frame) -> dict[str, list[Row]]:
    of_code = {each.name: each for each in frame.property_failures()}
    rules = [rule for code, rule in frame.properties.items() if code in of_code]
    everything = np.ones(len(frame), bool)
    stops = [("refusals", "refusal", "REFUSAL"), ("truncations", "truncated", "TRUNCATED")]
    stops += [("crashes", "crash", "TARGET_CRASH")] * bool(frame.stopped("crash").any())
    faults = [
        frame.unanswered(),
        *(
            frame.failures(
                "fault", name, frame.stopped(stop), Term("code", code) if frame.checked else Term("is", "invalid")
            )
            for name, stop, code in stops
        ),
        *(
            replace(of_code[code], name=name)
            for name, code in _FAULTS.items()
            if code in of_code and len(of_code[code].rows)
        ),
        replace(
            frame.measure("fault", "retried", frame.facts.retries > 0, everything, Filter(), Term("is", "retried")),
            of_failures=True,
        ),
    ]
    if (broken := frame.broken_checks()).against:
        faults.append(broken)

    def grouped(key: str, values: Sequence[str]) -> list[Measure]:
        codes = {value: [rule.code for rule in rules if getattr(rule, key) == value] for value in values}
        return [frame.failures(key, value, frame.having(own), Term(key, value)) for value, own in codes.items() if own]

    own_rules = {rule.code for rule in rules if rule.layer in ("authorization", "invariant")}
    listed = [each for each in of_code.values() if each.against or each.name in own_rules]
    sections = {
        "faults": faults,
        "properties": sorted(
            listed, key=lambda each: (SEVERITIES.index(frame.properties[each.name].severity), -each.against)
        ),
        "owners": grouped("owner", sorted({rule.owner for rule in rules} - {""})),
        "severities": grouped("severity", SEVERITIES),
    }
    if not frame.examined.any():  # A fault that the log names is a fact. That it names none shows nothing.
        nothing = np.zeros(len(frame), bool)
        sections = {
            name: [each if each.against else replace(each.keeping(nothing), otherwise=UNCHECKED) for each in measures]
            for name, measures in sections.items()
        }
    return {name: [Row.of_measure(each, frame.filter) for each in measures] for name, measures in sections.items()}


def _latency(frame: Frame) -> Iterator[Row]:
    """A call that ended in an error is left out: it may have failed at once, or waited for the time limit."""
    facts = frame.facts
    timed = (facts.latency_us >= 0) & ~frame.stopped("error")
    for name, cold in (("cold", True), ("warm", False)):
        if (rows := timed & ((facts.cold == 1) == cold)).any():
            milliseconds = facts.latency_us[rows] / 1000
            figure = percentile_95(facts.families[rows], milliseconds)
            slow = (
                (frame.filter + ANSWERED)
                .plus("is", "cold", negated=not cold)
                .plus("slower", f"{figure.value:.3f}".rstrip("0").rstrip("."))
            )
            yield Row(
                name=name,
                figure=figure,
                count=int((milliseconds >= (figure.value or 0)).sum()),
                of=len(milliseconds),
                filter=slow,
            )
