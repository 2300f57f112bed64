"""Figures of the two-by-two table of grader against human, with intervals built from those of its rates (MOVER)."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, TypeAlias

from evaldocket.measure.figure import Figure
from evaldocket.measure.rates import Rate, rate_among, wilson
from evaldocket.measure.sampling import Group, Sample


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
class Fourfold:
    share: Rate  # Of the outputs, those that the grader passed.
    passed: Side
    others: Side

    @classmethod
    def of(cls, sample: Sample, groups: list[Group], *, undecided_too: bool) -> "Fourfold":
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

    def of_class(self, *, passes: bool) -> Figure:
        """TPR or TNR, never surer than if every output had a label.

        Moving one rate at a time forgets the doubt in the grader's share wherever a small group is all of one kind.
        """
        found, passing = self.figure(Cells.tpr if passes else Cells.tnr), self.figure(Cells.pass_rate).value or 0
        assert found.value is not None and found.low is not None and found.high is not None
        least = wilson(found.value, self.share.effective_n * (passing if passes else 1 - passing), self.share.n)
        return Figure(found.value, min(found.low, least.low), max(found.high, least.high))

    def figure(self, statistic: Callable[[Cells], float], floor: float = 0.0) -> Figure:
        """Moves each rate to its limits in turn, and adds the statistic's falls, and its rises, in quadrature."""
        s, a, b = self.share.value, _mean(self.passed), _mean(self.others)
        value = min(1.0, statistic(_cells(s, a, b)))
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
        falls, rises = [], []
        for tables in [*moves, both]:
            changes = [0.0]
            for cells in tables:
                with suppress(ZeroDivisionError):
                    changes.append(statistic(cells) - value)
            falls.append(min(changes))
            rises.append(max(changes))
        fall, rise = (max(math.hypot(*each[:-1]), abs(each[-1])) for each in (falls, rises))
        return Figure(value, max(floor, value - fall), min(1.0, value + rise))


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
