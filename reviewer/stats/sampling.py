"""Which labels may speak for the outputs that have none, and for how many each speaks."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evaldocket.rubrics.criteria import FAIL, PASS, fold
from evaldocket.stats.estimate import Estimate
from evaldocket.stats.rates import Rate, dense, rate
from evaldocket.stats.sheet import (
    ABSTAINED,
    ERRED,
    NONE,
    Floats,
    Ints,
    Mask,
    Sheet,
    distinct,
    holding,
    pieces,
    present,
    tally,
)

NO_LABELS = "no labels yet"


@dataclass(frozen=True, eq=False)
class Sample:
    """The outputs that an estimate describes, seen from one grader."""

    sheet: Sheet
    grader: str | None
    verdict: Ints
    group: Ints  # Equal for outputs on which this grader and the lead each gave the same verdict.
    stratum: Ints
    used: Mask  # A label in its stratum's sample.
    # The rest have an item for each stratum.
    sizes: Ints
    labels: Ints  # In its sample.
    deferred_shares: Floats  # Of its prefix.

    @cached_property
    def weight(self) -> Floats:
        """N/n for a label in its stratum's sample, and 0 for every other row."""
        weight = np.zeros(len(self.sheet))
        weight[self.used] = self.weight_of(self.used)
        return weight

    def weight_of(self, rows: Ints | Mask) -> Floats:
        """Of some rows that are all `used`."""
        return np.asarray((self.sizes / np.maximum(self.labels, 1))[self.stratum[rows]])

    def rate(self, outcome: Mask | Floats, among: Mask) -> Rate:
        """The estimated share of these outputs that have the outcome."""
        rows = np.flatnonzero(among & self.used)
        family, outcomes = self.sheet.family[rows], outcome[rows]
        having = (distinct(family[some]) for some in (outcomes > 0, outcomes < 1))
        found = rate(family, outcomes, self.weight_of(rows)).allowing_for_rare(*having)
        return found.allowing_for(self._deferred(among))

    def allowing_for_deferred(self, figure: Estimate, among: Mask, least: float = 0.0, most: float = 1.0) -> Estimate:
        """A figure that is no rate, widened as one is: those that got no answer might have pulled it to either end."""
        if figure.low is None or figure.high is None or not (share := self._deferred(among)):
            return figure
        low, high = figure.low + share * (least - figure.low), figure.high + share * max(most - figure.high, 0)
        return Estimate(figure.value, low, high)

    def _deferred(self, among: Mask) -> float:
        return float(self.deferred_shares[self.stratum[among]].mean()) if self.deferred_shares.any() else 0.0

    def refusal(self, among: Mask) -> str | None:
        """Why nothing can be estimated for these outputs, if that is so."""
        sheet = self.sheet
        if not (sheet.label >= 0).any():
            return NO_LABELS
        unsampled = (self.labels == 0) & (self.sizes > 0)
        if not (unsampled.any() and (gaps := among & unsampled[self.stratum]).any()):
            return None
        row = int(gaps.argmax())
        reason = f"no label yet among {self._stratum_in_words(row)}"
        if (sheet.label[self.stratum == self.stratum[row]] >= 0).any():
            return f"{reason}, but for some picked by hand or met with a finding, which the queue has yet to reach"
        away = sheet.packed is not None and sheet.packed[self.stratum == self.stratum[row]].all()
        return reason + ", all of which went into packets" * bool(away)

    def strata(self) -> Iterator[dict[str, str | float]]:
        """Those that have a sample: their size, their labels, and what each of those weighs."""
        used = np.flatnonzero(self.used)
        for stratum, first in zip(*np.unique(self.stratum[used], return_index=True), strict=True):
            outputs, labels = int(self.sizes[stratum]), int(self.labels[stratum])
            words = self._stratum_in_words(int(used[first]))
            yield {"stratum": words, "outputs": outputs, "labels": labels, "weight": outputs / labels}

    def _stratum_in_words(self, row: int) -> str:
        sheet = self.sheet
        who = {} if self.grader is None else {"the grader": self.verdict}
        if sheet.lead not in (None, self.grader):
            who[str(sheet.lead)] = sheet.verdicts(sheet.lead)
        deeds = " and ".join(f"{name} {_deed(sheet.options, int(column[row]))}" for name, column in who.items())
        several = len(present(sheet.batch[sheet.batch >= 0])) > 1
        return f"the outputs {deeds}".rstrip() + (f" in {sheet.batch_names[sheet.batch[row]]}" if several else "")


@dataclass(frozen=True)
class Group:
    """The outputs of a sample on which its grader and the lead each gave the same verdict."""

    sample: Sample
    number: int
    size: int

    @property
    def verdict(self) -> int:
        return self.number // (len(self.sample.sheet.options) - ERRED) + ERRED

    @cached_property
    def passing(self) -> Rate:
        """The share that people would pass; with no such option, the share of the first."""
        sheet = self.sample.sheet
        return self.sample.rate(sheet.label == (sheet.passing or 0), self.sample.group == self.number)


def groups_of(sample: Sample) -> list[Group]:
    return [Group(sample, number, size) for number, size in enumerate(tally(sample.group).tolist()) if size]


def sample_of(sheet: Sheet, grader: str | None) -> Sample:
    """A stratum's sample is its outputs up to the first that is neither labelled nor deferred.

    The order is random, so that prefix is a random sample. A label beyond it was picked by hand, perhaps for being
    interesting, and would bias the estimate.
    """
    asked = (sheet.batch != NONE) | (sheet.label >= 0)
    sheet = sheet if asked.all() else sheet.take(asked)
    verdict, kinds = sheet.verdicts(grader), len(sheet.options) - ERRED
    kind = holding((int(sheet.batch.max(initial=0)) + 2) * kinds**2)
    group = (verdict.astype(kind) - ERRED) * kinds + (sheet.verdicts(sheet.lead).astype(kind) - ERRED)
    stratum = dense((sheet.batch.astype(kind) - NONE) * kinds**2 + group)
    sizes, seen = tally(stratum, 1), (sheet.label >= 0) | sheet.deferred
    ends, passed = _ends_of_prefixes(sheet, stratum, len(sizes), seen), np.flatnonzero(seen)
    in_prefix = passed[passed < ends[stratum[passed]]]
    used = np.zeros(len(sheet), bool)
    used[in_prefix] = sheet.label[in_prefix] >= 0
    prefix, labels = tally(stratum[in_prefix], len(sizes)), tally(stratum[used], len(sizes))
    return Sample(
        sheet, grader, verdict, group, stratum, used, sizes, labels, (prefix - labels) / np.maximum(prefix, 1)
    )


def _ends_of_prefixes(sheet: Sheet, stratum: Ints, strata: int, seen: Mask) -> Ints:
    """For each stratum, the first row that lies beyond its prefix."""
    waiting, ends = ~(seen if sheet.packed is None else seen | sheet.packed), np.full(strata, len(sheet))
    for piece in pieces(len(sheet)):
        rows = np.flatnonzero(waiting[piece]) + piece.start
        np.minimum.at(ends, stratum[rows], rows)
    if sheet.picked is None:
        return ends
    # Labels from a tag are all failures. Those at the end of a prefix are there only because they are.
    passed, reached = np.flatnonzero(seen & ~sheet.picked), np.zeros(strata, int)
    passed = passed[passed < ends[stratum[passed]]]
    np.maximum.at(reached, stratum[passed], passed + 1)
    return np.where(ends == len(sheet), ends, reached)


def _deed(options: tuple[str, ...], verdict: int) -> str:
    if verdict < 0:
        return {NONE: "has not graded", ABSTAINED: "abstained on", ERRED: "gave an error for"}[verdict]
    return {PASS: "passed", FAIL: "failed"}.get(fold(options[verdict]), f'graded "{options[verdict]}"')
