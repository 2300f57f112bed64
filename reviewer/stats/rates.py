"""Rates with Wilson intervals that allow for families, their differences, and estimates made of several."""

import math
from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from evaldocket.stats.estimate import Estimate
from evaldocket.stats.sheet import Floats, Ints, Mask, holding, pieces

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

    def figure(self) -> Estimate:
        return Estimate(self.value, self.low, self.high)

    def at(self, z: float) -> Estimate:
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


def share(outcomes: Sequence[tuple[int, float]], otherwise: str) -> Estimate:
    """The rate of some (family, outcome); where there are none, the reason."""
    if not outcomes:
        return Estimate.undefined(otherwise)
    family, outcome = np.array(outcomes, float).T
    return rate(family.astype(int), outcome).figure()


LEVEL = 0.05
_OUT_OF_REACH = 5000  # Outcomes. At a bar of 0.8, it takes this many to tell a value that is one point away.
_MOST_GROWTH = 50  # Beyond it, the distance to the bar is under a third of a standard error, and so mostly noise.


def paired(family: Ints, change: Floats, weight: Floats | None = None, z: float = Z) -> Estimate:
    """The mean of changes from -1 to 1, with Bonett and Price's interval extended to families."""
    if not len(family):
        return Estimate.undefined("no case was decided on both sides")
    weight, index = np.ones(len(family)) if weight is None else weight, dense(family)
    d, m = np.bincount(index, weight * change), np.bincount(index, weight)
    n = float(m.sum())
    size = float(m @ m) / n
    centre = float(d.sum()) / (n + 2 * size)
    reach = z * math.sqrt(float(np.square(d - centre * m).sum()) + 2 * size**2 * (1 + centre**2)) / (n + 2 * size)
    return Estimate(float(d.sum()) / n, max(-1.0, centre - reach), min(1.0, centre + reach))


def paired_means(family: Ints, values: tuple[Floats, Floats], weights: tuple[Floats, Floats], z: float = Z) -> Estimate:
    """The difference of two weighted means of the same cases, where a case may weigh more on one side."""
    if not len(family):
        return paired(family, values[0])
    shares = [weight / weight.mean() for weight in weights]
    means = [float(np.average(each, weights=share)) for each, share in zip(values, shares, strict=True)]
    before, after = (share * (each - mean) for share, each, mean in zip(shares, values, means, strict=True))
    weight = (shares[0] + shares[1]) / 2
    return paired(family, (after - before) / weight + means[1] - means[0], weight, z)


def unpaired(before: Estimate, after: Estimate) -> Estimate:
    """From each side's own limits. Where the sides share cases, it errs on the wide side."""
    if before.value is None or after.value is None:
        return Estimate.undefined(before.reason or after.reason)
    change = after.value - before.value
    if before.low is None or before.high is None or after.low is None or after.high is None:
        return Estimate(change, reason=before.reason or after.reason)
    fall = math.hypot(after.value - after.low, before.high - before.value)
    rise = math.hypot(after.high - after.value, before.value - before.low)
    return Estimate(change, max(-1.0, change - fall), min(1.0, change + rise))


def below(found: Rate, bar: float) -> float:
    """The p-value of a rate this low, if the true one were at the bar."""
    from scipy.special import betainc

    p, n = found.value, found.effective_n
    return 1.0 if p >= 1 else 1 - float(betainc(p * n + 1, n * (1 - p), bar))


def growth_to_clear(value: float, limit: float, bar: float, *, correlation: bool = False) -> float:
    """How many times the evidence would bring an interval's limit to the bar, if the value stayed where it is.

    The limit is the one on the bar's side. It is infinite where the value is too near the bar for any likely sample.
    """

    def worth(end: float) -> float:
        """The independent outcomes at which Wilson's limit, or Fisher's, lies at this end."""
        if correlation:
            near, far = (math.atanh(max(-0.9999, min(0.9999, each))) for each in (value, end))
            return (Z / (near - far)) ** 2 if near != far else math.inf
        return Z**2 * end * (1 - end) / (value - end) ** 2 if value != end else math.inf

    growth = worth(bar) / max(worth(limit), 0.5)
    return math.inf if worth(bar) > _OUT_OF_REACH or growth > _MOST_GROWTH else growth


def discoveries(p_values: Sequence[float]) -> list[bool]:
    """Benjamini and Hochberg's procedure."""
    ranked = sorted(p_values)
    passed = [p for rank, p in enumerate(ranked, 1) if p <= LEVEL * rank / len(ranked)]
    return [bool(passed) and p <= passed[-1] for p in p_values]


def z_for(tests: int) -> float:
    """Bonferroni's: intervals this wide all hold at once, 19 times in 20."""
    return NormalDist().inv_cdf(1 - LEVEL / 2 / max(tests, 1))


# Figures made of other figures. Each part is moved to its limits, and the moves are added in quadrature.


def combined(parts: Sequence[Estimate], rising: Callable[[list[float]], float]) -> Estimate:
    """`rising` must not fall when a part rises."""
    if missing := next((part for part in parts if part.value is None), None):
        return missing
    values = [part.value or 0.0 for part in parts]
    value = rising(values)

    def reach(limits: list[float | None]) -> float:
        moved = ([*values[:n], limit or 0.0, *values[n + 1 :]] for n, limit in enumerate(limits))
        return math.hypot(*(rising(each) - value for each in moved))

    return Estimate(
        value, max(0.0, value - reach([p.low for p in parts])), min(1.0, value + reach([p.high for p in parts]))
    )


def percentile_95(family: Ints, values: Floats) -> Estimate:
    """The nearest rank. Its limits are the values at the limits of that share (Woodruff's interval)."""
    value = float(np.quantile(values, 0.95, method="inverted_cdf"))
    share = wilson(0.95, rate(family, values <= value).effective_n, len(values))
    if share.high > 1 - 1 / len(values):  # The upper limit lies beyond the slowest call that was seen.
        return Estimate(value, reason="too few for an interval")
    low, high = np.quantile(values, [share.low, share.high], method="inverted_cdf")
    return Estimate(value, float(low), float(high))
