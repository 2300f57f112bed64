"""Kappa and macro F1 over three or more options, with intervals from leaving out one family at a time.

Each statistic is a function of sums, so all the leave-outs come from subtracting a family's sums from the totals.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evaldocket.measure.figure import Figure
from evaldocket.measure.rates import Z
from evaldocket.measure.sheet import Floats, Ints, Mask

MIN_FAMILIES = 30
MIN_DISAGREEING = 10
TOO_FEW = "too few for an interval"


def _sum_by(index: Ints, values: Floats | Mask, length: int = 0) -> Floats:
    return np.bincount(index, values, length).astype(float)


class _Margins(NamedTuple):
    """Weights for each pair of a family and an option that occurs: a full table could be vast, and is mostly zeros."""

    family: Ints
    option: Ints
    first: Floats
    second: Floats
    both: Floats


class Ratings:
    """Two raters' options for the same outputs."""

    def __init__(self, family: Ints, first: Ints, second: Ints, weight: Floats) -> None:
        self._first, self._second, self._weight = first.astype(np.int64), second.astype(np.int64), weight
        families, self._family = np.unique(family, return_inverse=True)
        self._families = len(families)

    def kappa(self) -> Figure:
        """Cohen's. Each rater must have used two options or more."""
        total, agreed = self._sums(1.0), self._sums(self._first == self._second)
        family, option, first, second, _ = self._margins
        firsts, seconds = _sum_by(option, first), _sum_by(option, second)
        lost = first * seconds[option] + second * firsts[option] - first * second
        chance = self._less(float(firsts @ seconds), _sum_by(family, lost))
        return self._figure(total * agreed - chance, total**2 - chance, floor=-1.0)

    def quadratic_kappa(self) -> Figure:
        """An option's score is its place in the order."""
        a, b = self._first, self._second
        chance = self._sums(a**2 + b**2) * self._sums(1.0) - 2 * self._sums(a) * self._sums(b)
        return self._figure(chance - self._sums((a - b) ** 2) * self._sums(1.0), chance, floor=-1.0)

    def macro_f1(self) -> Figure:
        """Over the options that either rater used."""
        family, option, first, second, both = self._margins
        agreed, used = _sum_by(option, both), _sum_by(option, first + second)
        scores = 2 * agreed / np.where(used > 0, used, 1)
        vanishes = np.bincount(option)[option] == 1  # Only this family used the option.
        without = 2 * (agreed[option] - both) / np.where(vanishes, 1, used[option] - first - second)
        summed = self._less(float(scores.sum()), _sum_by(family, scores[option] - without))
        return self._figure(summed, self._less(float((used > 0).sum()), _sum_by(family, vanishes)), floor=0.0)

    @cached_property
    def _margins(self) -> _Margins:
        options = int(max(self._first.max(), self._second.max())) + 1
        keys = np.concatenate([self._family * options + self._first, self._family * options + self._second])
        pairs, index = np.unique(keys, return_inverse=True)
        of_first, of_second = np.split(index, 2)
        return _Margins(
            pairs // options,
            pairs % options,
            _sum_by(of_first, self._weight, len(pairs)),
            _sum_by(of_second, self._weight, len(pairs)),
            _sum_by(of_first, self._weight * (self._first == self._second), len(pairs)),
        )

    def _sums(self, values: Ints | Mask | float) -> Floats:
        by_family = _sum_by(self._family, self._weight * values)
        return self._less(float(by_family.sum()), by_family)

    @staticmethod
    def _less(whole: float, by_family: Floats) -> Floats:
        """The whole, and then the whole without each family."""
        return np.concatenate([[whole], whole - by_family])

    def _figure(self, above: Floats, below: Floats, floor: float) -> Figure:
        value = min(1.0, max(floor, float(above[0] / below[0])))
        disagreeing = len(np.unique(self._family[self._first != self._second]))
        if self._families < MIN_FAMILIES or disagreeing < MIN_DISAGREEING or abs(value) == 1:
            return Figure(value, reason=TOO_FEW)
        error = math.sqrt((self._families - 1) * float(np.var(above[1:] / below[1:])))
        if error < 1e-12:  # Families that are all alike show no spread, which is not the same as having none.
            return Figure(value, reason=TOO_FEW)
        centre, reach = math.atanh(value), Z * error / (1 - value**2)
        return Figure(value, max(floor, math.tanh(centre - reach)), math.tanh(centre + reach))
