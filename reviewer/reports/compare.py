"""Runs, or stretches of traffic, against a baseline: paired on identical inputs where they can be."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import groupby
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from evaldocket.reports.agreement import in_part, parts_of
from evaldocket.reports.compare_fields import SHARE, field_measures
from evaldocket.reports.frame import Frame, Measure
from evaldocket.reports.holdout import draw_holdout
from evaldocket.reports.pass_rates import (
    CriterionRates,
    criteria_of,
    refuse_other_checks,
    refuse_other_criteria,
    refuse_other_graders,
)
from evaldocket.results import (
    Caveats,
    Hidden,
    IfSet,
    Model,
    OnlyWith,
    Result,
    computed,
)
from evaldocket.rubrics.criteria import name_key
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.shapes import ignored_in
from evaldocket.rubrics.wording import plural
from evaldocket.stats.estimate import Estimate
from evaldocket.stats.rates import Z, paired_means, rate, unpaired, z_for
from evaldocket.stats.sheet import Floats, Ints, Mask
from evaldocket.store import catalog, shapes, splits
from evaldocket.store.database import Connection, Store
from evaldocket.store.queries import counts, labels, scores
from evaldocket.store.queries.selection import Selection
from evaldocket.text import UNDEFINED, Page, Piece, fit, limits, points, share

Key = tuple[str, str]  # A measure's kind and name.


class Side:
    def __init__(self, db: Connection, name: str, chosen: Filter) -> None:
        self.name, self.selection = name, Selection(db, chosen, counting=True)
        self.everything = Frame.load(db, self.selection)
        self.frame = frame = self.everything.main
        self.criteria = list(criteria_of(db, self.selection, frame))
        found = [
            frame.validity(),
            frame.field_accuracy(),
            frame.any_failure(),
            frame.unanswered(),
            frame.broken_checks(),
        ]
        found += [*frame.fields(), *frame.property_failures()]
        for each in self.criteria:
            found += [*filter(None, [each.labels]), *(graded.passes for graded in each.graders.values())]
        self.measures = {(each.kind, each.name): each for each in found if len(each.rows)}

    def input_keys(self, db: Connection) -> Ints:
        return scores.input_keys(db, self.selection)[self.everything.rows(self.frame.facts.ids)]


class Difference(Model):
    """How one figure changed from the baseline to the candidate."""

    kind: str
    name: str
    before: Estimate = Field(serialization_alias="baseline")
    after: Estimate = Field(serialization_alias="candidate")
    change: Estimate = Field(serialization_alias="difference")
    of_failures: Hidden[bool]
    wide: Hidden[Estimate]  # The change, with an interval that allows for how many were tested.
    n: IfSet[int | None] = None  # Inputs measured on both sides, where they are paired.
    broke: Annotated[int, OnlyWith("n")] = 0
    fixed: Annotated[int, OnlyWith("n")] = 0
    filters: Hidden[tuple[Filter, ...]]  # What broke and what was fixed; unpaired, the candidate's cases against it.

    @computed
    def verdict(self) -> Literal["better", "worse", "moved"] | None:
        """Only where that is supported. An enum's share is neither better nor worse."""
        rose, fell = (self.wide.low or 0) > 0, (self.wide.high or 0) < 0
        if not (rose or fell):
            return None
        return "moved" if self.kind == SHARE else "worse" if rose == self.of_failures else "better"

    @property
    def worst(self) -> float:
        """The largest loss that the interval allows."""
        return (self.change.high or 0) if self.of_failures else -(self.change.low or 0)


class Pair:
    """A candidate against the baseline."""

    def __init__(self, before: Side, after: Side, keys: tuple[Ints, Ints], *, pairing: bool | None = None) -> None:
        self.before, self.after = before, after
        inputs, index = np.unique(np.concatenate(keys), return_inverse=True)
        self._index, self._inputs = np.split(index, [len(keys[0])]), len(inputs)
        has = [np.bincount(each, minlength=len(inputs)) > 0 for each in self._index]
        self.shared = int((has[0] & has[1]).sum())
        self.only = [int(each.sum()) - self.shared for each in has]
        # Traffic repeats a few common requests, and those do not speak for the rest.
        self.paired = self.shared > 0 and self.shared >= min(self.only) if pairing is None else pairing
        self._family = np.zeros(len(inputs), int)
        self._family[self._index[1]] = after.frame.facts.families

    @property
    def warnings(self) -> list[str]:
        golds = np.full((2, self._inputs), -1)
        for row, index, side in zip(golds, self._index, (self.before, self.after), strict=True):
            row[index] = side.frame.facts.gold_keys
        count = int(((golds[0] != golds[1]) & (golds >= 0).all(axis=0)).sum())
        said = f"The gold differs between {self.before.name} and {self.after.name} for {count:,} of the shared inputs"
        return [f"{said}, so a change in their fields may come from the gold."] * bool(count)

    def shared_measures(self) -> list[Key]:
        """What both sides can be measured by, less the properties that neither ever violates."""
        a, b = self.before.measures, self.after.measures
        return [
            key for key in b if key in a and (key[0] not in ("property", "fault") or a[key].against or b[key].against)
        ]

    def difference(self, key: Key, z: float = Z, kept: tuple[Mask, Mask] | None = None) -> Difference:
        a, b = self.before.measures[key], self.after.measures[key]
        return self._between(*((a.keeping(kept[0]), b.keeping(kept[1])) if kept else (a, b)), z, Filter())

    def estimated(self) -> list[tuple[CriterionRates, CriterionRates]]:
        """Criteria with a sample of labels on both sides. A regression that fools the grader shows only here."""
        earlier = {name_key(each.criterion.id): each for each in self.before.criteria}
        pairs = [
            (earlier[key], each) for each in self.after.criteria if (key := name_key(each.criterion.id)) in earlier
        ]
        return [
            (a, b)
            for a, b in pairs
            if not (a.labels and b.labels) and None not in (a.pass_rate.value, b.pass_rate.value)
        ]

    def of_estimates(self, a: CriterionRates, b: CriterionRates, z: float = Z) -> Difference:
        change = unpaired(a.pass_rate, b.pass_rate)
        value, low, high = (each or 0.0 for each in (change.value, change.low, change.high))
        wide = Estimate(value, value - (value - low) * z / Z, value + (high - value) * z / Z)
        return Difference(
            kind="criterion",
            name=b.criterion.id,
            before=a.pass_rate,
            after=b.pass_rate,
            change=change,
            of_failures=False,
            wide=wide,
            filters=(b.filter,),
        )

    def by_slice(self, name: str, members: dict[str, Ints], z: float) -> Iterator[Difference]:
        """Paired, an input belongs to the slice that the candidate puts it in."""
        frames, keys = (
            (self.before.frame, self.after.frame),
            [key for key in self.shared_measures() if key[0] == "score"],
        )
        keys = keys or [key for key in self.shared_measures() if key[0] == "criterion"]
        earlier = dict(parts_of(name, members, len(frames[0]), frames[0].rows))
        for part, rows in parts_of(name, members, len(frames[1]), frames[1].rows):
            kept = [np.full(len(frames[0]), self.paired), np.zeros(len(frames[1]), bool)]
            kept[0][earlier.get(part, [])] = kept[1][rows] = True
            for key in keys:
                a, b = self.before.measures[key].keeping(kept[0]), self.after.measures[key].keeping(kept[1])
                yield self._between(a, b, z, in_part(Filter(), part))._replace(kind=f"{key[1]} by {name}", name=part[1])

    def _between(self, a: Measure, b: Measure, z: float, part: Filter) -> Difference:
        ours, theirs = self.after.frame.filter + part, self.before.frame.filter
        if not self.paired:
            change = unpaired(a.figure, b.figure)
            wide = unpaired(a.rate.at(z), b.rate.at(z)) if a.rate and b.rate else change
            return Difference(
                kind=b.kind,
                name=b.name,
                before=a.figure,
                after=b.figure,
                change=change,
                of_failures=b.of_failures,
                wide=wide,
                filters=(b.cases(ours),),
            )
        (was, weight), (now, measured) = self._by_input(a, 0), self._by_input(b, 1)
        both = (weight > 0) & (measured > 0)
        family, was, now, weights = self._family[both], was[both], now[both], (weight[both], measured[both])
        changes = [paired_means(family, (was, now), weights, each) for each in (Z, z)]
        before, after = (
            rate(family, *each).figure() if both.any() else changes[0] for each in zip((was, now), weights, strict=True)
        )
        gain = was - now if b.of_failures else now - was
        filters = tuple(b.cases(ours, bad=bad).plus("twin", str(a.cases(theirs, bad=not bad))) for bad in (True, False))
        return Difference(
            kind=b.kind,
            name=b.name,
            before=before,
            after=after,
            change=changes[0],
            of_failures=b.of_failures,
            wide=changes[1],
            n=len(family),
            broke=int((gain < -1e-9).sum()),
            fixed=int((gain > 1e-9).sum()),
            filters=filters,
        )

    def _by_input(self, measure: Measure, side: int) -> tuple[Floats, Floats]:
        """Each input's mean over its attempts, and the weight of one attempt."""
        index = self._index[side][measure.rows]
        weights = np.ones(len(index)) if measure.weights is None else measure.weights
        total, attempts = np.bincount(index, weights, self._inputs), np.bincount(index, minlength=self._inputs)
        means = np.bincount(index, weights * measure.values, self._inputs) / np.maximum(total, 1)
        return means, total / np.maximum(attempts, 1)


class Comparison(Model):
    """One candidate against the baseline."""

    baseline: str
    candidate: str
    paired: bool
    shared: int
    unpaired: dict[Literal["baseline", "candidate"], int]  # The inputs that only that side has.
    differences: list[Difference]


class Spread(Model):
    """One figure across several runs."""

    kind: str
    name: str
    names: Hidden[list[str]]
    figures: Hidden[list[Estimate]]

    @computed
    def runs(self) -> dict[str, Estimate]:
        return dict(zip(self.names, self.figures, strict=True))

    @computed
    def spread(self) -> float | None:
        values = [each.value for each in self.figures if each.value is not None]
        return max(values) - min(values) if len(values) > 1 else None


class CompareResult(Result):
    """What changed between a baseline and each candidate."""

    names: Hidden[list[str]]
    comparisons: list[Comparison]
    spread: list[Spread]  # With more than two sides.
    common: Hidden[int | None]  # The inputs that all sides have, where the spread is of those.
    caveats: Caveats
    holdout: Hidden[splits.Holdout | None]


def side_named(db: Connection, name: str, chosen: Filter) -> Side:
    """A run's name, or else a filter."""
    is_run = ":" not in name or name in catalog.names_of(catalog.list_runs(db))
    return Side(db, name, (Filter().plus("run", name) if is_run else Filter.parse(name)) + chosen)


def without(db: Connection, baseline: Side, candidate: Side) -> Side:
    """The baseline less the candidate's outputs. Paired with themselves, those would hide any change."""
    ours, theirs = baseline.everything, candidate.everything
    if not (shared := len(ours.rows(theirs.facts.ids))):
        return baseline
    own = [term for term in theirs.filter.terms if term not in ours.filter.terms]
    scope = [term for key in ("since", "until", "run") for term in own if term.key == key]
    if shared == len(ours) or not (scope or len(own) == 1):
        raise DocketError(
            f'The baseline "{baseline.name}" has {plural(shared, "output")} of "{candidate.name}"'
            f"{', and no other' * (shared == len(ours))}. Name a baseline that has none."
        )
    term = (scope or own)[0]
    return Side(db, baseline.name, ours.filter + Filter((replace(term, negated=not term.negated),)))


def measure_fields(db: Connection, sides: Sequence[Side], ignored: Collection[str]) -> None:
    """The baseline comes first."""
    for side, found in zip(sides, field_measures(db, [side.frame for side in sides], ignored), strict=True):
        side.measures |= {(each.kind, each.name): each for each in found if len(each.rows)}


def refuse_unlike(db: Connection, sides: Sequence[Side]) -> None:
    runs = [run for side in sides for run in side.frame.runs]
    refuse_other_checks(db, runs)
    refuse_other_criteria(db, runs)
    for n in range(1, len(sides)):
        refuse_other_graders([(side.frame.runs[0], side.criteria) for side in sides[: n + 1]])


def compare(
    store: Store, names: Sequence[str], chosen: Filter, by: Sequence[str] = (), *, pairing: bool | None = None
) -> CompareResult:
    shapes.fill(store)
    with store.read() as db:
        sides = [side_named(db, name, chosen) for name in names]
        for candidate in sides[1:]:
            sides[0] = without(db, sides[0], candidate)
        refuse_unlike(db, sides)
        measure_fields(db, sides, ignored_in(sides[-1].frame.description))
        keys, slices = [side.input_keys(db) for side in sides], dict(labels.slice_members(db, name) for name in by)
        warnings, holdout = (
            counts.unfinished(db, [run.id for side in sides for run in side.frame.runs]),
            splits.holdout(db),
        )
    pairs = [
        Pair(sides[0], side, (keys[0], own), pairing=pairing) for side, own in zip(sides[1:], keys[1:], strict=True)
    ]
    warnings += [f'"{side.name}" has no output.' for side in sides if not len(side.frame)]
    warnings += sorted({said for side in sides for each in side.criteria for said in each.left_open})
    warnings += [warning for pair in pairs for warning in pair.warnings]
    common = reduce(np.intersect1d, keys) if all(pair.paired for pair in pairs) else None
    spread = list(_spread(sides, keys, common)) if len(sides) > 2 else []
    found = [_compared(pair, slices) for pair in pairs]
    return CompareResult(
        names=list(names),
        comparisons=found,
        spread=spread,
        common=None if common is None else len(common),
        caveats=warnings,
        holdout=holdout,
    )


def _compared(pair: Pair, slices: dict[str, dict[str, Ints]]) -> Comparison:
    keys, estimated = pair.shared_measures(), pair.estimated()
    z = z_for(len(keys) + len(estimated))
    found = [*(pair.difference(key, z) for key in keys), *(pair.of_estimates(a, b, z) for a, b in estimated)]
    for name, members in slices.items():
        found += sorted(pair.by_slice(name, members, z_for(3 * len(members))), key=lambda each: each.kind, reverse=True)
    return Comparison(
        baseline=pair.before.name,
        candidate=pair.after.name,
        paired=pair.paired,
        shared=pair.shared,
        unpaired={"baseline": pair.only[0], "candidate": pair.only[1]},
        differences=found,
    )


def _spread(sides: list[Side], keys: list[Ints], common: Ints | None) -> Iterator[Spread]:
    kept = [np.ones(len(own), bool) if common is None else np.isin(own, common) for own in keys]
    for key in dict.fromkeys(key for side in sides for key in side.measures):
        measures = [side.measures.get(key) for side in sides]
        if key[0] not in ("property", "fault") or any(each and each.against for each in measures):
            absent = Estimate.undefined("there is no output to measure it on")
            figures = [each.keeping(mask).figure if each else absent for each, mask in zip(measures, kept, strict=True)]
            yield Spread(kind=key[0], name=key[1], names=[side.name for side in sides], figures=figures)


_HEADINGS = {
    "score": "Overall",
    "fault": "Counted apart",
    "field": "Accuracy by gold field",
    "property": "Failure rates",
    "criterion": "Pass rate",
    "null": "Null",
    "empty": "Empty",
    "missing": "Missing",
    "extra": "Undeclared",
    "share": "Shares of values",
}


def draw_comparisons(page: Page, found: CompareResult) -> None:
    for warning in found.caveats:
        page.say(warning, "warning")
    if found.spread:
        _spread_in_words(page, found)
    for each in found.comparisons:
        _compared_in_words(page, each)
    page.add([])
    page.say(
        "Changes are in points, with 95% intervals. Better and worse ask for more than an interval that "
        "excludes zero, since so many rows were tested.",
        "dim",
    )
    draw_holdout(page, found.holdout)


def _compared_in_words(page: Page, each: Comparison) -> None:
    page.heading(f"From {each.baseline} to {each.candidate}")
    alone = f"{each.unpaired['baseline']:,} only in the baseline, {each.unpaired['candidate']:,} only in the candidate"
    if each.paired:
        page.say(f"Paired on {plural(each.shared, 'identical input')}. Did not pair: {alone}.")
    else:
        page.say(
            f"UNPAIRED: {plural(each.shared, 'input')} in common, {alone}. A change may come from the inputs, and "
            "not from the system.",
            "warning",
        )
    if not each.differences:
        page.say("They have no figure in common. Check both with a rubric, or grade both.")
    first = min(max(page.width - 57, 22), 50)
    for kind, rows in groupby(each.differences, lambda row: row.kind):
        page.add([])
        heads = f"{'before':>7}{'after':>7}{'change':>7}{'':23}" + f"{'broke':>6}{'fixed':>6}" * each.paired
        page.add([(fit(_HEADINGS.get(kind, kind), first + 1), "heading"), (heads[1:], "dim")])
        for row in rows:
            _difference(page, row, first)


def _difference(page: Page, row: Difference, first: int) -> None:
    change = UNDEFINED if row.change.value is None else points(row.change.value)
    pieces: list[Piece] = [
        (f"{share(row.before.value):>7}{share(row.after.value):>7}", "plain"),
        (change.rjust(7), "strong"),
        (f" {limits(row.change, points)}".ljust(17), "dim"),
        ((row.verdict or "").ljust(6), {"better": "good", "moved": "warning"}.get(row.verdict or "", "error")),
    ]
    name = (fit(row.name or "(the whole output)", first), "plain")
    if row.n is None:
        page.add([name, *pieces], str(row.filters[0]))
    else:
        counts = zip((row.broke, row.fixed), row.filters, strict=True)
        cells = [((f"{n:>6,}", "plain" if n else "dim"), str(cases) if n else None) for n, cases in counts]
        page.add_cells([*((piece, None) for piece in (name, *pieces)), *cells])


def _spread_in_words(page: Page, found: CompareResult) -> None:
    on = (
        "UNPAIRED, each on its own inputs"
        if found.common is None
        else f"on the {plural(found.common, 'input')} that all have"
    )
    page.heading(f"{len(found.names)} runs, {on}")
    page.say("  ".join(f"{n}: {name}" for n, name in enumerate(found.names, 1)))
    first = min(max(page.width - 8 * len(found.names) - 8, 16), 40)
    for kind, rows in groupby(found.spread, lambda row: row.kind):
        heads = "".join(f"{n:>8}" for n in range(1, len(found.names) + 1))
        page.add([(fit(_HEADINGS[kind], first), "heading"), (f"{heads}{'spread':>8}", "dim")])
        for row in rows:
            values = "".join(share(figure.value).rjust(8) for figure in row.figures)
            width = UNDEFINED if row.spread is None else f"{100 * row.spread:.1f}"
            page.add([(fit(row.name, first), "plain"), (values, "plain"), (width.rjust(8), "strong")])


def draw_compared(page: Page, found: CompareResult) -> None:
    """Outside the app, it ends with the way to the cases."""
    draw_comparisons(page, found)
    if any(each.paired for each in found.comparisons):
        page.say("To see the cases side by side: `evaldocket review --screen report`, then =.")
