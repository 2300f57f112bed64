"""Estimates from the confusion matrix of grader against human, and how many more labels would narrow them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np

from evaldocket.stats.estimate import Estimate
from evaldocket.stats.rates import Rate, Z, rate_among, wilson
from evaldocket.stats.sampling import Group, Sample
from evaldocket.stats.sheet import Floats, Ints, Mask


class Cells(NamedTuple):
    """Shares that add up to 1. Positive means pass, and the human is the truth."""

    tp: float
    fp: float
    fn: float
    tn: float

    def pass_rate(self) -> float:
        return self.tp + self.fn

    def accuracy(self) -> float:
        return self.tp + self.tn

    def tpr(self) -> float:
        return self.tp / (self.tp + self.fn)

    def tnr(self) -> float:
        return self.tn / (self.tn + self.fp)

    def kappa(self) -> float:
        tp, fp, fn, tn = self
        return 2 * (tp * tn - fp * fn) / ((tp + fp) * (fp + tn) + (fn + tn) * (tp + fn))

    def ac1(self) -> float:
        passing = self.tp + (self.fp + self.fn) / 2
        return 1 - (self.fp + self.fn) / (1 - 2 * passing * (1 - passing))

    def macro_f1(self) -> float:
        """Over the classes that either side used."""
        wrong = self.fp + self.fn
        scores = [2 * right / (2 * right + wrong) for right in (self.tp, self.tn) if right + wrong]
        return sum(scores) / len(scores)


Side: TypeAlias = list[tuple[int, Rate]]  # Each group's number of outputs, and its human pass rate.


@dataclass(frozen=True)
class Confusion:
    share: Rate  # Of the outputs, those that the grader passed.
    passed: Side
    others: Side

    @classmethod
    def of(cls, sample: Sample, groups: list[Group], *, undecided_too: bool) -> "Confusion":
        """The table over the outputs that the grader decided, or over all. Each of their strata must have a sample.

        With no pass among two options, either will do as the positive: accuracy, kappa and F1 are symmetric.
        """
        positive = sample.sheet.passing or 0
        share = rate_among(sample.sheet.family, sample.verdict == positive, (sample.verdict >= 0) | undecided_too)
        if all(group.verdict < 0 for group in groups):
            share = share._replace(high=0.0)  # With no verdicts at all, there is no share to be unsure of.
        passed: Side = []
        others: Side = []
        for group in groups:
            if group.verdict >= 0 or undecided_too:
                (passed if group.verdict == positive else others).append((group.size, group.passing))
        return cls(share, passed, others)

    def of_class(self, *, passes: bool) -> Estimate:
        """TPR or TNR, never surer than if every output had a label.

        Moving one rate at a time forgets the doubt in the grader's share wherever a small group is all of one kind.
        """
        found, passing = self.figure(Cells.tpr if passes else Cells.tnr), self.figure(Cells.pass_rate).value or 0
        assert found.value is not None and found.low is not None and found.high is not None
        least = wilson(found.value, self.share.effective_n * (passing if passes else 1 - passing), self.share.n)
        return Estimate(found.value, min(found.low, least.low), max(found.high, least.high))

    def figure(self, statistic: Callable[[Cells], float], floor: float = 0.0) -> Estimate:
        """Moves each rate to its limits in turn, and adds the statistic's falls, and its rises, in quadrature."""
        value = min(1.0, statistic(_cells(self.share.value, _mean(self.passed), _mean(self.others))))
        falls, rises = [], []
        for tables in self._moves:
            changes = [0.0]
            for cells in tables:
                try:
                    changes.append(statistic(cells) - value)
                except ZeroDivisionError:
                    continue
            falls.append(min(changes))
            rises.append(max(changes))
        fall, rise = (max(math.hypot(*each[:-1]), abs(each[-1])) for each in (falls, rises))
        return Estimate(value, max(floor, value - fall), min(1.0, value + rise))

    @cached_property
    def _moves(self) -> list[list[Cells]]:
        """For each rate, the tables with it at its limits; and last, those with both sides moved."""
        s, a, b = self.share.value, _mean(self.passed), _mean(self.others)
        moves = [
            # A side with no outputs has no rate, and gets some when the share moves: try both extremes.
            [
                _cells(limit, a_then, b_then)
                for limit in (self.share.low, self.share.high)
                for a_then in ([a] if self.passed else [0.0, 1.0])
                for b_then in ([b] if self.others else [0.0, 1.0])
            ],
            *([_cells(s, moved, b) for moved in limits] for limits in _moved_means(self.passed)),
            *([_cells(s, a, moved) for moved in limits] for limits in _moved_means(self.others)),
        ]
        # In a ratio, one rate's move can do nothing until the other's has moved too: with no true negative in the
        # sample, TNR is 0 whatever the false positives. So both sides are also moved at once, each part of its way.
        both = [_cells(s, *moved) for moved in product(_part_way(self.passed), _part_way(self.others))]
        return [*moves, both]


def _cells(s: float, a: float, b: float) -> Cells:
    return Cells(s * a, s * (1 - a), (1 - s) * b, (1 - s) * (1 - b))


def _mean(side: Side) -> float:
    return sum(size * found.value for size, found in side) / sum(size for size, _ in side) if side else 0.0


def _moved_means(side: Side) -> list[list[float]]:
    """For each group, the side's mean with that group's rate at either limit."""
    mean, total = _mean(side), sum(size for size, _ in side)
    return [[mean + size / total * (limit - found.value) for limit in (found.low, found.high)] for size, found in side]


def _part_way(side: Side) -> list[float]:
    """The side's mean moved down and up, so far that two such moves add up in quadrature to a whole one."""
    mean, moved = _mean(side), _moved_means(side)
    fall, rise = (math.hypot(*(limits[n] - mean for limits in moved)) / math.sqrt(2) for n in (0, 1))
    return [mean - fall, mean + rise]


def labels_to_reach(table: Confusion, width: float) -> int | None:
    """If the rates stay as they are, and labels go where the queue sends them. None if not even all would do."""
    groups = table.passed + table.others
    deferrals = _width(table) - _width(_grown(table, 0))  # More labels do not settle what was passed over.
    low, high = 0.0, math.sqrt(max(size for size, _ in groups))
    if _width(table) <= width:
        return 0
    if _width(_grown(table, high)) + deferrals > width:
        return None
    for _ in range(30):
        level = (low + high) / 2
        low, high = (level, high) if _width(_grown(table, level)) + deferrals > width else (low, level)
    return math.ceil(sum(_labels(size, found.n, high) - found.n for size, found in groups))


def _labels(size: int, has: int, level: float) -> float:
    return min(size, max(has, level * math.sqrt(size)))


def _grown(table: Confusion, level: float) -> Confusion:
    def grown(q: Rate, labels: float) -> Rate:
        found = wilson(q.value, q.effective_n * labels / q.n, round(labels))
        return found.allowing_for_rare(round(q.value * labels), round((1 - q.value) * labels))

    def side(groups: Side) -> Side:
        return [(size, grown(q, _labels(size, q.n, level))) for size, q in groups]

    return replace(table, passed=side(table.passed), others=side(table.others))


def _width(table: Confusion) -> float:
    figure = table.figure(Cells.pass_rate)
    return (figure.high or 0) - (figure.low or 0)


# Kappa and macro F1 over three or more options, with intervals from leaving out one family at a time.
#
# Each statistic is a function of sums, so all the leave-outs come from subtracting a family's sums from the totals.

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

    def kappa(self) -> Estimate:
        """Cohen's. Each rater must have used two options or more."""
        total, agreed = self._sums(1.0), self._sums(self._first == self._second)
        family, option, first, second, _ = self._margins
        firsts, seconds = _sum_by(option, first), _sum_by(option, second)
        lost = first * seconds[option] + second * firsts[option] - first * second
        chance = self._less(float(firsts @ seconds), _sum_by(family, lost))
        return self._figure(total * agreed - chance, total**2 - chance, floor=-1.0)

    def quadratic_kappa(self) -> Estimate:
        """An option's score is its place in the order."""
        a, b = self._first, self._second
        chance = self._sums(a**2 + b**2) * self._sums(1.0) - 2 * self._sums(a) * self._sums(b)
        return self._figure(chance - self._sums((a - b) ** 2) * self._sums(1.0), chance, floor=-1.0)

    def macro_f1(self) -> Estimate:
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

    def _figure(self, above: Floats, below: Floats, floor: float) -> Estimate:
        value = min(1.0, max(floor, float(above[0] / below[0])))
        disagreeing = len(np.unique(self._family[self._first != self._second]))
        if self._families < MIN_FAMILIES or disagreeing < MIN_DISAGREEING or abs(value) == 1:
            return Estimate(value, reason=TOO_FEW)
        error = math.sqrt((self._families - 1) * float(np.var(above[1:] / below[1:])))
        if error < 1e-12:  # Families that are all alike show no spread, which is not the same as having none.
            return Estimate(value, reason=TOO_FEW)
        centre, reach = math.atanh(value), Z * error / (1 - value**2)
        return Estimate(value, max(floor, math.tanh(centre - reach)), math.tanh(centre + reach))
