"""Figures made of other figures. Each part is moved to its limits, and the moves are added in quadrature."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from evaldocket.measure.figure import Figure
from evaldocket.measure.rates import rate, wilson
from evaldocket.measure.sheet import Floats, Ints


def combined(parts: Sequence[Figure], rising: Callable[[list[float]], float]) -> Figure:
    """`rising` must not fall when a part rises."""
    if missing := next((part for part in parts if part.value is None), None):
        return missing
    values = [part.value or 0.0 for part in parts]
    value = rising(values)

    def reach(limits: list[float | None]) -> float:
        moved = ([*values[:n], limit or 0.0, *values[n + 1 :]] for n, limit in enumerate(limits))
        return math.hypot(*(rising(each) - value for each in moved))

    return Figure(
        value, max(0.0, value - reach([p.low for p in parts])), min(1.0, value + reach([p.high for p in parts]))
    )


def percentile_95(family: Ints, values: Floats) -> Figure:
    """The nearest rank. Its limits are the values at the limits of that share (Woodruff's interval)."""
    value = float(np.quantile(values, 0.95, method="inverted_cdf"))
    share = wilson(0.95, rate(family, values <= value).effective_n, len(values))
    if share.high > 1 - 1 / len(values):  # The upper limit lies beyond the slowest call that was seen.
        return Figure(value, reason="too few for an interval")
    low, high = np.quantile(values, [share.low, share.high], method="inverted_cdf")
    return Figure(value, float(low), float(high))
