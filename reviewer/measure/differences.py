"""The difference between two rates, and which of many tests to believe."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from evaldocket.measure.figure import Figure
from evaldocket.measure.rates import Rate, Z, dense
from evaldocket.measure.sheet import Floats, Ints

LEVEL = 0.05


def paired(family: Ints, change: Floats, weight: Floats | None = None, z: float = Z) -> Figure:
    """The mean of changes from -1 to 1, with Bonett and Price's interval extended to families."""
    if not len(family):
        return Figure.undefined("no case was decided on both sides")
    weight, index = np.ones(len(family)) if weight is None else weight, dense(family)
    d, m = np.bincount(index, weight * change), np.bincount(index, weight)
    n = float(m.sum())
    size = float(m @ m) / n
    centre = float(d.sum()) / (n + 2 * size)
    reach = z * math.sqrt(float(np.square(d - centre * m).sum()) + 2 * size**2 * (1 + centre**2)) / (n + 2 * size)
    return Figure(float(d.sum()) / n, max(-1.0, centre - reach), min(1.0, centre + reach))


def paired_means(family: Ints, values: tuple[Floats, Floats], weights: tuple[Floats, Floats], z: float = Z) -> Figure:
    """The difference of two weighted means of the same cases, where a case may weigh more on one side."""
    if not len(family):
        return paired(family, values[0])
    shares = [weight / weight.mean() for weight in weights]
    means = [float(np.average(each, weights=share)) for each, share in zip(values, shares, strict=True)]
    before, after = (share * (each - mean) for share, each, mean in zip(shares, values, means, strict=True))
    weight = (shares[0] + shares[1]) / 2
    return paired(family, (after - before) / weight + means[1] - means[0], weight, z)


def unpaired(before: Figure, after: Figure) -> Figure:
    """From each side's own limits. Where the sides share cases, it errs on the wide side."""
    if before.value is None or after.value is None:
        return Figure.undefined(before.reason or after.reason)
    change = after.value - before.value
    if before.low is None or before.high is None or after.low is None or after.high is None:
        return Figure(change, reason=before.reason or after.reason)
    fall = math.hypot(after.value - after.low, before.high - before.value)
    rise = math.hypot(after.high - after.value, before.value - before.low)
    return Figure(change, max(-1.0, change - fall), min(1.0, change + rise))


def below(found: Rate, bar: float) -> float:
    """The p-value of a rate this low, if the true one were at the bar."""
    from scipy.special import betainc

    p, n = found.value, found.effective_n
    return 1.0 if p >= 1 else 1 - float(betainc(p * n + 1, n * (1 - p), bar))


def discoveries(p_values: Sequence[float]) -> list[bool]:
    """Benjamini and Hochberg's procedure."""
    ranked = sorted(p_values)
    passed = [p for rank, p in enumerate(ranked, 1) if p <= LEVEL * rank / len(ranked)]
    return [bool(passed) and p <= passed[-1] for p in p_values]


def z_for(tests: int) -> float:
    """Bonferroni's: intervals this wide all hold at once, 19 times in 20."""
    return NormalDist().inv_cdf(1 - LEVEL / 2 / max(tests, 1))
