"""Limits on one run's own pass rate, which hold even if somebody looks after every label and stops when content.

They are wider than a report's while little is labelled, and close on the counted rate as the run is used up.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from evaldocket.stats.estimate import Estimate
from evaldocket.stats.rates import dense, wilson
from evaldocket.stats.sampling import Sample, sample_of
from evaldocket.stats.sheet import Mask, Sheet

Z_ANY_TIME = 3.0
ROUNDING = 1e-9
_FIRST_LABELS = 5  # The queue gives every stratum this many before any gets more.


class Limits(NamedTuple):
    value: float | None  # None while some stratum has no sample. The limits then take it at its worst and its best.
    low: float
    high: float

    def against(self, floor: float) -> bool | None:
        """Whether the rate reaches the floor; None while it may lie on either side."""
        return True if self.low >= floor - ROUNDING else False if self.high < floor - ROUNDING else None

    def within(self, low: float, high: float) -> "Limits":
        value, *limits = (None if each is None else min(max(each, low), high) for each in self)
        return Limits(value, limits[0] or 0.0, limits[1] or 0.0)

    def figure(self, otherwise: str = "") -> Estimate:
        return Estimate.undefined(otherwise) if self.value is None else Estimate(*self)


@dataclass(frozen=True)
class Stratum:
    size: int
    sample: int
    rate: float  # Of the sample. With none, what is to be expected.
    worth: float  # Of one sample label, as a share of an independent one.
    deferred: float  # The share of its prefix that got no answer.
    passes: int  # Labels, those picked by hand included. They bound the rate for certain.
    fails: int

    def limits(self, z: float) -> Limits:
        if not self.sample:
            return Limits(None, self.passes / self.size, 1 - self.fails / self.size)
        found = wilson(self.rate, self.sample * self.worth, self.sample, z * math.sqrt(1 - self.sample / self.size))
        return Limits(*found.allowing_for(self.deferred)[:3])


def strata_of(sample: Sample, among: Mask | None = None) -> list[Stratum]:
    sheet, found = sample.sheet, []
    labelled, passed = sheet.label >= 0, sheet.label == sheet.passing
    order = np.argsort(sample.stratum, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(sample.stratum[order])) + 1):
        if len(rows) and (among is None or among[rows[0]]):
            used, verdict = rows[sample.used[rows]], int(sample.verdict[rows[0]])
            # A family always counts once. Judged by how alike its labels are, a failure could narrow the limits.
            worth = len(used) / max(int(np.square(np.bincount(dense(sheet.family[used]))).sum()), 1)
            rate = float(passed[used].mean()) if len(used) else float(verdict < 0 or verdict == sheet.passing)
            counts = int(passed[rows].sum()), int((labelled & ~passed)[rows].sum())
            deferred = float(sample.deferred_shares[sample.stratum[rows[0]]])
            found.append(Stratum(len(rows), len(used), rate, worth, deferred, *counts))
    return found


def limits_of(strata: Sequence[Stratum], z: float = Z_ANY_TIME) -> Limits:
    """Each stratum has limits of its own: a thousand inherited labels say nothing about a hundred new outputs."""
    total, parts = sum(each.size for each in strata), [(each.size, each.limits(z)) for each in strata]
    sampled = [(size / total, part.value, part) for size, part in parts if part.value is not None]
    value = sum(share * rate for share, rate, _ in sampled)
    low = value - math.hypot(*(share * (rate - part.low) for share, rate, part in sampled))
    high = value + math.hypot(*(share * (part.high - rate) for share, rate, part in sampled))
    for size, part in parts:
        if part.value is None:
            low, high = low + size / total * part.low, high + size / total * part.high
    return Limits(value if len(sampled) == len(parts) else None, low, high).within(*_certain(strata))


def labels_to_settle(strata: Sequence[Stratum], floor: float) -> int:
    """If the rates stay as they are, and labels go where the queue sends them. At worst, all that are missing."""

    def grown(step: int) -> list[Stratum]:
        level = step / math.sqrt(largest)
        return [
            _grown(each, max(_FIRST_LABELS, math.floor(level * math.sqrt(each.size) + ROUNDING))) for each in strata
        ]

    largest, missing = max(each.size for each in strata), sum(each.size - each.passes - each.fails for each in strata)
    step = bisect_left(range(largest + 1), True, key=lambda step: limits_of(grown(step)).against(floor) is not None)
    more = sum(new.sample - old.sample for old, new in zip(strata, grown(step), strict=True))
    return min(max(more, 1), missing)


def corrected(sheet: Sheet, grader: str, tpr: Estimate, tnr: Estimate) -> Limits | None:
    """The run's pass rate by a grader, allowing for its known errors (Rogan and Gladen). People settle what it did not.

    None where it decided nothing, or may be no better than chance.
    """
    sample = sample_of(sheet, grader)
    decided = sample.verdict >= 0
    if tpr.value is None or tnr.value is None or not decided.any() or (tpr.low or 0) + (tnr.low or 0) <= 1:
        return None
    passed = float((sample.verdict[decided] == sheet.passing).mean())

    def rate(sensitivity: float, specificity: float) -> float:
        return min(max((passed + specificity - 1) / (sensitivity + specificity - 1), 0.0), 1.0)

    value = rate(tpr.value, tnr.value)
    moves = [
        [0.0, *(rate(limit or 0, tnr.value) - value for limit in (tpr.low, tpr.high))],
        [0.0, *(rate(tpr.value, limit or 0) - value for limit in (tnr.low, tnr.high))],
    ]
    own = Limits(value, value - math.hypot(*map(min, moves)), value + math.hypot(*map(max, moves))).within(0, 1)
    share, rest = float(decided.mean()), own if decided.all() else limits_of(strata_of(sample, ~decided))
    both = [(value, value if rest.value is None else rest.value), (own.low, rest.low), (own.high, rest.high)]
    return Limits(*(share * ours + (1 - share) * theirs for ours, theirs in both)).within(*_certain(strata_of(sample)))


def _certain(strata: Sequence[Stratum]) -> tuple[float, float]:
    total = sum(each.size for each in strata)
    return sum(each.passes for each in strata) / total, 1 - sum(each.fails for each in strata) / total


def _grown(stratum: Stratum, sample: int) -> Stratum:
    if (sample := min(sample, stratum.size)) <= stratum.sample:
        return stratum
    passes = max(stratum.passes, min(round(sample * stratum.rate), stratum.size - stratum.fails))
    deferred = stratum.deferred * (sample < stratum.size)
    fails = max(stratum.fails, sample - passes)
    return replace(stratum, sample=sample, worth=stratum.worth or 1.0, deferred=deferred, passes=passes, fails=fails)
