"""One rate, with a Wilson interval on as many outputs as its families and weights are worth."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evaldocket.measure.figure import Figure
from evaldocket.measure.sheet import Floats, Ints, Mask

Z = 1.959964

# How many families' worth of belief goes to the worst case, that the members of a family always agree.
_CAUTION = 4


class Rate(NamedTuple):
    value: float
    low: float
    high: float
    effective_n: float
    n: int

    def allowing_for(self, deferred: float) -> "Rate":
        """Widened for the share of the sample that got no answer, and might have gone either way."""
        return self._replace(low=self.low * (1 - deferred), high=min(1.0, self.high * (1 - deferred) + deferred))

    def figure(self) -> Figure:
        return Figure(self.value, self.low, self.high)

    def at(self, z: float) -> Figure:
        """With an interval of another level."""
        return wilson(self.value, self.effective_n, self.n, z).figure()


def dense(keys: Ints) -> Ints:
    """Numbers in the same order that are small enough to count by. Sorting is avoided where the keys will do."""
    return keys if keys.max(initial=0) < 8 * len(keys) else np.unique(keys, return_inverse=True)[1]


def rate(family: Ints, outcome: Floats | Mask, weight: Floats | None = None) -> Rate:
    """The weighted mean of one or more outcomes, each from 0 to 1."""
    weight = np.ones(len(family)) if weight is None else weight
    index = dense(family)
    # Summed apart, so that a family with no misses has exactly none, whatever the rounding.
    hits, misses = np.bincount(index, weight * outcome), np.bincount(index, weight * (1.0 - outcome))
    mass = hits + misses
    total = float(hits.sum() + misses.sum())
    p = float(hits.sum()) / total

    # Each of these is a variance over p(1 - p), which is one over an effective n.
    best, worst = float(np.square(weight).sum()) / total**2, float(np.square(mass).sum()) / total**2
    families = int(np.count_nonzero(mass))
    informative = int(min(np.count_nonzero(hits), np.count_nonzero(misses))) if families > 1 else 0
    blend = worst
    if informative:
        seen = families / (families - 1) * float(np.square(hits - p * mass).sum()) / (total**2 * p * (1 - p))
        blend = (informative * seen + _CAUTION * worst) / (informative + _CAUTION)
    return wilson(p, 1 / min(max(blend, best), worst), len(family))


def wilson(p: float, n: float, count: int, z: float = Z) -> Rate:
    """For `count` outcomes that are worth `n` independent ones."""

    centre, reach = p + z**2 / (2 * n), z * math.sqrt(p * (1 - p) / n + z**2 / (4 * n**2))
    scale = 1 + z**2 / n
    return Rate(p, (centre - reach) / scale if p > 0 else 0.0, (centre + reach) / scale if p < 1 else 1.0, n, count)


def share(outcomes: Sequence[tuple[int, float]], otherwise: str) -> Figure:
    """The rate of some (family, outcome); where there are none, the reason."""
    if not outcomes:
        return Figure.undefined(otherwise)
    family, outcome = np.array(outcomes, float).T
    return rate(family.astype(int), outcome).figure()
