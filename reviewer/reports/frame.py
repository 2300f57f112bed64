"""Some outputs as columns, and the rates that can be measured on them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from evaldocket.rubrics.checks.findings import STOPPING_LAYERS, Property
from evaldocket.rubrics.checks.gold import GOLD_CODES
from evaldocket.rubrics.filters import ANY, Filter, Term
from evaldocket.rubrics.policy import properties_in, rejection_in
from evaldocket.rubrics.record import STOPS
from evaldocket.rubrics.values import Json
from evaldocket.stats.estimate import Estimate
from evaldocket.stats.rates import Rate, rate
from evaldocket.stats.sheet import Floats, Ints, Mask, present, where
from evaldocket.store import catalog
from evaldocket.store.catalog import Run
from evaldocket.store.database import Connection
from evaldocket.store.queries import scores
from evaldocket.store.queries.scores import Facts
from evaldocket.store.queries.selection import Selection

ANSWERED, VALID = Filter().plus("is", "unanswered", negated=True), Filter().plus("is", "valid")
NOT_FAILURES = ("TRANSPORT_ERROR", "CHECK_ERROR")


@dataclass(frozen=True, eq=False)
class Measure:
    """A rate: a value from 0 to 1 for each output that it can be measured on."""

    kind: str
    name: str
    rows: Ints
    family: Ints
    values: Floats | Mask
    among: Filter  # Picks the outputs that it is measured on,
    bad: Term  # and of those, the ones that count against it.
    weights: Floats | None = None
    of_failures: bool = False  # Lower is better.
    otherwise: str = "there is no output to measure it on"

    @cached_property
    def rate(self) -> Rate | None:
        return rate(self.family, self.values, self.weights) if len(self.rows) else None

    @property
    def figure(self) -> Estimate:
        return self.rate.figure() if self.rate else Estimate.undefined(self.otherwise)

    @property
    def against(self) -> int:
        return int(np.count_nonzero(self.values > 0 if self.of_failures else self.values < 1))

    def cases(self, chosen: Filter, *, bad: bool = True) -> Filter:
        return chosen + self.among + Filter((self.bad if bad else replace(self.bad, negated=not self.bad.negated),))

    def keeping(self, kept: Mask) -> "Measure":
        """Over the frame's rows that are kept."""
        here = kept[self.rows]
        weights = None if self.weights is None else self.weights[here]
        return replace(self, rows=self.rows[here], family=self.family[here], values=self.values[here], weights=weights)


def scope_of(db: Connection, chosen: Filter, *, release: bool = False) -> Filter:
    """The newest run, unless the filter names a run or a stretch of time. For a `release`, no day of a stream."""
    if any(chosen.values(key) for key in ("run", "since", "until")):
        return chosen
    return Filter().plus("run", (catalog.newest_release(db) if release else catalog.find_run(db, None)).name) + chosen


@dataclass(frozen=True, eq=False)
class Frame:
    filter: Filter
    runs: list[Run]  # The newest first.
    description: dict[str, Json]  # The newest run's rubric.
    facts: Facts
    _codes: dict[str, Ints]
    _field_counts: list[tuple[str, int, int, int]]

    @classmethod
    def load(cls, db: Connection, selection: Selection) -> Self:
        columns, named = scores.facts(db, selection), selection.filter.values("run")
        here = set(present(columns.run_ids))
        runs = [run for run in catalog.list_runs(db) if run.id in here or run.name in named]
        runs = runs or catalog.find_runs(db, next(iter(named), None))[:1]
        counted = scores.with_each_code(db, columns), scores.field_counts_of(db, columns)
        return cls(selection.filter, runs, catalog.rubric_description(db, runs[0].id), columns, *counted)

    @property
    def names(self) -> list[str]:
        """Of its runs, where a stream that was named stands for its days."""
        named = self.filter.values("run")
        return list(dict.fromkeys(run.stream if run.stream and run.stream in named else run.name for run in self.runs))

    def __len__(self) -> int:
        return len(self.facts.ids)

    def take(self, rows: Ints, chosen: Filter) -> "Frame":
        part = replace(self, filter=chosen, facts=Facts(*(column[rows] for column in self.facts)))
        vars(part).update(_set_totals=self._set_totals, properties=self.properties)
        return part

    @cached_property
    def main(self) -> "Frame":
        """Without the requests that are invalid on purpose, unless there are no others."""
        rows = np.flatnonzero(self.facts.invalid_request == 0)
        return (
            self.take(rows, self.filter.plus("is", "invalid-request", negated=True))
            if 0 < len(rows) < len(self)
            else self
        )

    @property
    def invalid_requests(self) -> "Frame | None":
        """Those that `main` leaves out."""
        if self.main is self:
            return None
        return self.take(np.flatnonzero(self.facts.invalid_request), self.filter.plus("is", "invalid-request"))

    def rows(self, output_ids: Ints) -> Ints:
        """Where those of these outputs that are here stand."""
        if not len(ids := self.facts.ids):
            return output_ids[:0]
        within = output_ids[(output_ids >= ids[0]) & (output_ids <= ids[-1])]
        if ids[-1] - ids[0] == len(ids) - 1:  # None is missing between them, as in most runs.
            return np.asarray(within - ids[0])
        places = np.searchsorted(ids, within.astype(ids.dtype))
        return np.asarray(places[ids[places] == within])

    def having(self, codes: Iterable[str]) -> Mask:
        found = np.zeros(len(self), bool)
        for code in set(codes) & self._codes.keys():
            found[self.rows(self._codes[code])] = True
        return found

    def stopped(self, stop: str) -> Mask:
        return np.asarray(self.facts.stop == STOPS.index(stop))

    @property
    def checked(self) -> bool:
        return self.runs[0].rubric_id is not None

    @property
    def examined(self) -> Mask:
        """The outputs that a schema, a rule or a gold was held against. A rubric may have only criteria."""
        if self.checked and (self.has_schema or self.description.get("properties")):
            return np.ones(len(self), bool)
        return np.asarray(self.facts.field_set_ids >= 0)

    @property
    def has_schema(self) -> bool:
        return self.description.get("output_schema") is not None

    @cached_property
    def properties(self) -> dict[str, Property]:
        return properties_in(self.description)

    @property
    def codes(self) -> dict[str, int]:
        counts = {code: len(self.rows(ids)) for code, ids in self._codes.items()}
        return {code: n for code, n in sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])) if n}

    def measure(self, kind: str, name: str, values: Mask, over: Mask, among: Filter, bad: Term) -> Measure:
        if over.all():
            return Measure(kind, name, self._every_row, self.facts.families, values, among, bad)
        return Measure(kind, name, where(over), self.facts.families[over], values[over], among, bad)

    def failures(self, kind: str, name: str, failed: Mask, bad: Term) -> Measure:
        """Over the outputs that the model answered."""
        return replace(self.measure(kind, name, failed, ~self.stopped("error"), ANSWERED, bad), of_failures=True)

    def validity(self, *, repaired: bool = False) -> Measure:
        valid = (
            np.where(self.facts.repaired_valid >= 0, self.facts.repaired_valid, self.facts.sound)
            if repaired
            else self.facts.sound
        )
        found = self.measure(
            "score", "validity", valid == 1, ~self.stopped("error") & self.has_schema, ANSWERED, Term("is", "invalid")
        )
        why = "the model answered none" if self.has_schema else "the rubric has no output_schema"
        return replace(found, otherwise=why if self.checked else "the run was not checked with a rubric")

    def completeness(self) -> Measure:
        """What stands for validity where outputs are free text."""
        over, bad = ~self.stopped("error"), Term("is", "invalid")
        found = self.measure("score", "validity", self.stopped("complete"), over, ANSWERED, bad)
        return replace(found, otherwise="the model answered none")

    def unanswered(self) -> Measure:
        everything = np.ones(len(self), bool)
        found = self.measure(
            "fault", "transport errors", self.stopped("error"), everything, Filter(), Term("is", "unanswered")
        )
        return replace(found, of_failures=True)

    def broken_checks(self) -> Measure:
        return self.failures("fault", "checks that broke", self.having(["CHECK_ERROR"]), Term("code", "CHECK_ERROR"))

    def any_failure(self) -> Measure:
        """An output on which a rule broke, and that has no other finding, is not known to be sound."""
        failed = self.having(self.properties.keys() - NOT_FAILURES)
        found = self.failures("score", "any failure", failed, Term("is", "failure"))
        return (
            found.keeping(failed | ~self.having(["CHECK_ERROR"]))
            if self.checked
            else replace(found.keeping(np.zeros(len(self), bool)), otherwise="nothing was checked")
        )

    def property_failures(self) -> list[Measure]:
        """Each over the outputs that reached its layer. A built-in code is listed only where it could occur."""
        found, unsure = [], self.having(["CHECK_ERROR"])
        for code, rule in self.properties.items() if self.checked else ():
            failed, bad = self.having([code]), Term("code", code)
            if code in NOT_FAILURES or code == rejection_in(self.description):
                continue
            if rule.layer in STOPPING_LAYERS:
                found.append(self.failures("property", code, failed, bad))
                continue
            reached = (
                self.facts.field_set_ids >= 0 if code in GOLD_CODES else (self.facts.sound == 1) & (failed | ~unsure)
            )
            found.append(replace(self.measure("property", code, failed, reached, VALID, bad), of_failures=True))
        return found

    def wrongly_accepted(self, code: str) -> Measure:
        """Over the requests that are invalid on purpose, where the rejection rule could judge the answer."""
        failed, among = self.having([code]), VALID.plus("is", "invalid-request")
        judged = (self.facts.sound == 1) & (failed | ~self.having(["CHECK_ERROR"])) & (self.facts.invalid_request == 1)
        found = self.measure("property", code, failed, judged, among, Term("code", code))
        return replace(found, of_failures=True, otherwise="no request that is invalid on purpose was judged")

    def field_accuracy(self) -> Measure:
        hits, leaves = self._set_totals
        rows = where((leaves > 0)[self.facts.field_set_ids])
        sets = self.facts.field_set_ids[rows]
        why = "no valid output has a gold" if self.checked else "the run was not checked with a rubric"
        return replace(self._leaves("score", "field accuracy", ANY, rows, hits[sets], leaves[sets]), otherwise=why)

    def fields(self) -> list[Measure]:
        set_ids, by_field = self.facts.field_set_ids, defaultdict(list)
        for name, *tallies in self._field_counts:
            by_field[name].append(tallies)
        order, found = np.argsort(set_ids, kind="stable"), []
        in_order = set_ids[order]
        for name, of_sets in sorted(by_field.items()):
            sets, hits, leaves = np.array(of_sets).T
            starts = np.searchsorted(in_order, sets)
            sizes = np.searchsorted(in_order, sets, "right") - starts
            # Each set's stretch of `order`, one after another, so that a rare field costs little.
            rows = order[np.repeat(starts - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())]
            if len(rows):
                found.append(self._leaves("field", name, name, rows, np.repeat(hits, sizes), np.repeat(leaves, sizes)))
        return found

    def _leaves(self, kind: str, name: str, pointer: str, rows: Ints, hits: Ints, leaves: Ints) -> Measure:
        among, bad = Filter().plus("is", "gold"), Term("wrong", pointer or ANY)
        return Measure(kind, name, rows, self.facts.families[rows], hits / leaves, among, bad, leaves.astype(float))

    @cached_property
    def _every_row(self) -> Ints:
        return np.arange(len(self), dtype=np.int32)

    @cached_property
    def _set_totals(self) -> tuple[Ints, Ints]:
        """By set, with a last item of zero for the outputs that have none."""
        sets, hits, leaves = np.array([counts[1:] for counts in self._field_counts], int).reshape(-1, 3).T
        size = int(sets.max(initial=0)) + 2
        return np.bincount(sets, hits, size).astype(int), np.bincount(sets, leaves, size).astype(int)
