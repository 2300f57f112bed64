"""One rate, with a Wilson interval on as many outputs as its families and weights are worth."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evaldocket.measure.counting import holding, pieces
from evaldocket.measure.figure import Figure
from evaldocket.measure.sheet import Floats, Ints, Mask

Z = 1.959964

# How many families' worth of belief goes to the worst case, that the members of a family always agree.
_CAUTION = 4
_MANY = 2**15
# The mean at which a Poisson count of at least 1, 2 and 3 has a chance of 5%, over that count.
_RARE = {1: 0.0513, 2: 0.3554 / 2, 3: 0.8177 / 3}
_SMALL = 50  # From this many outcomes on, only a lone one counts as rare.


class Rate(NamedTuple):
    value: float
    low: float
    high: float
    effective_n: float
    n: int

    def allowing_for(self, deferred: float) -> "Rate":
        """Widened for the share of the sample that got no answer, and might have gone either way."""
        return self._replace(low=self.low * (1 - deferred), high=min(1.0, self.high * (1 - deferred) + deferred))

    def allowing_for_rare(self, hits: int, misses: int) -> "Rate":
        """Widened towards 0 where few families have a hit, and towards 1 where few have a miss.

        There Wilson's limit is too near: after one miss in one try it rules out a rate of 0.8, at which that happens
        one time in five. This is Brown, Cai and DasGupta's modification.
        """
        rare = _RARE if self.n < _SMALL else {1: _RARE[1]}
        low = min(self.low, self.value * rare.get(hits, 1))
        return self._replace(low=low, high=max(self.high, 1 - (1 - self.value) * rare.get(misses, 1)))

    def figure(self) -> Figure:
        return Figure(self.value, self.low, self.high)

    def at(self, z: float) -> Figure:
        """With an interval of another level."""
        return wilson(self.value, self.effective_n, self.n, z).figure()


def dense(keys: Ints) -> Ints:
    """Numbers in the same order that are small enough to count by. Sorting is avoided where the keys will do."""
    return keys if int(keys.max(initial=0)) < 8 * len(keys) else np.unique(keys, return_inverse=True)[1]


class _Sums(NamedTuple):
    """All that a rate and its interval depend on."""

    p: float
    total: float
    squared_weights: float
    squared_masses: float  # A family's mass is the sum of its weights.
    spread: float  # Over the families, the square of their hits less what `p` expects of them.
    families: int
    informative: int  # Families with a hit or those with a miss, whichever are fewer.


def rate(family: Ints, outcome: Floats | Mask, weight: Floats | None = None) -> Rate:
    """The weighted mean of one or more outcomes, each from 0 to 1."""
    if weight is None and outcome.dtype == bool and len(family) > _MANY:
        return rate_among(family, outcome, np.ones(len(family), bool))
    return _with_interval(_weighed(family, outcome, np.ones(len(family)) if weight is None else weight), len(family))


def rate_among(family: Ints, outcome: Floats | Mask, among: Mask) -> Rate:
    """The share of some rows that have an outcome, which is true or false. Where they are many, nothing is copied."""
    if (count := int(np.count_nonzero(among))) <= _MANY:
        return rate(family[among], outcome[among])
    keys, at = np.empty(count, holding(2 * int(family.max()) + 1)), 0
    for piece in pieces(len(family)):
        some = (family[piece].astype(keys.dtype) << 1 | outcome[piece].astype(np.int8))[among[piece]]
        keys[at : at + len(some)], at = some, at + len(some)
    return _with_interval(_counted(keys), count)


def _with_interval(sums: _Sums, count: int) -> Rate:
    p, total, families = sums.p, sums.total, sums.families
    # Each of these is a variance over p(1 - p), which is one over an effective n.
    best, worst = sums.squared_weights / total**2, sums.squared_masses / total**2
    blend = worst
    if sums.informative and families > 1:
        seen = families / (families - 1) * sums.spread / (total**2 * p * (1 - p))
        blend = (sums.informative * seen + _CAUTION * worst) / (sums.informative + _CAUTION)
    return wilson(p, 1 / min(max(blend, best), worst), count)


def _weighed(family: Ints, outcome: Floats | Mask, weight: Floats) -> _Sums:
    index = dense(family)
    # Summed apart, so that a family with no misses has exactly none, whatever the rounding.
    hits, misses = np.bincount(index, weight * outcome), np.bincount(index, weight * (1.0 - outcome))
    mass = hits + misses
    total = float(hits.sum() + misses.sum())
    p = float(hits.sum()) / total
    squares = (float(np.square(each).sum()) for each in (weight, mass, hits - p * mass))
    informative = int(min(np.count_nonzero(hits), np.count_nonzero(misses)))
    return _Sums(p, total, next(squares), next(squares), next(squares), int(np.count_nonzero(mass)), informative)


def _counted(keys: Ints) -> _Sums:
    """The same in whole numbers, and a fraction of the time and memory. A key is twice a family, and one for a hit."""
    # A family need only be together, and often is already.
    if any(((keys[1:][piece] | 1) < keys[:-1][piece]).any() for piece in pieces(len(keys))):
        keys.sort()
    sums, start = [0] * 7, 0
    while start < len(keys):  # A piece of whole families at a time.
        end = int(keys.searchsorted(keys[min(start + _MANY // 2, len(keys)) - 1] | 1, "right"))
        piece, start = keys[start:end], end
        lasts = np.flatnonzero(np.append(np.diff(piece >> 1) != 0, True))
        mass, hits = np.diff(lasts, prepend=-1), np.diff(np.cumsum(piece & 1)[lasts], prepend=0)
        having = np.count_nonzero([mass, hits, mass - hits], axis=1)
        more = [hits.sum(), mass @ mass, hits @ mass, hits @ hits, *having]
        sums = [had + int(each) for had, each in zip(sums, more, strict=True)]
    (k, masses, crossed, squared_hits, families, *kinds), n = sums, len(keys)
    spread = (n * n * squared_hits - 2 * n * k * crossed + k * k * masses) / n**2
    return _Sums(k / n, n, n, masses, spread, families, min(kinds))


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
