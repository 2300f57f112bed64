"""Whether a grader can stand in for a reviewer: the alternative annotator test of Calderon, Reichart and Dror."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from evaldocket.stats.rates import discoveries
from evaldocket.stats.sheet import Mask

EPSILON = 0.1
REVIEWERS, OUTPUTS = 3, 30  # The fewest: of reviewers in all, and of outputs for one to be tested.


class AltTest(NamedTuple):
    """The outcome of the alternative annotator test."""

    epsilon: float
    reviewers: int  # Those who had enough outputs to be tested.
    winning_rate: float | None
    advantage: float | None

    @property
    def passes(self) -> bool | None:
        return None if self.winning_rate is None else self.winning_rate >= 0.5

    @property
    def reason(self) -> str:
        return f"no reviewer has {OUTPUTS} outputs that the grader decided and another voted on" * (not self.reviewers)


class Contests:
    """Each vote beside the grade, to see which is closer to the other votes on its output."""

    def __init__(self, ballots: Iterable[tuple[int, float, dict[str, float]]], *, ordered: bool) -> None:
        """A ballot is a row, the grader's answer, and the answers of two or more reviewers."""
        distance: Callable[[float, float], float] = (lambda a, b: (a - b) ** 2) if ordered else (lambda a, b: a != b)
        names: dict[str, int] = {}
        found = []
        for row, grade, votes in ballots:
            for reviewer, vote in votes.items():
                rest = [other for name, other in votes.items() if name != reviewer]
                lead = round(sum(distance(vote, other) - distance(grade, other) for other in rest), 9)
                found.append((row, names.setdefault(reviewer, len(names)), lead >= 0, lead <= 0))
        self.rows, self._reviewer, self._grader_wins, self._reviewer_wins = np.array(found, int).reshape(-1, 4).T

    def test(self, among: Mask, epsilon: float) -> AltTest | None:
        """`among` has an item for each of `rows`. None with too few reviewers."""
        counts = np.bincount(self._reviewer[among])
        if np.count_nonzero(counts) < REVIEWERS:
            return None
        tested = [among & (self._reviewer == reviewer) for reviewer in np.flatnonzero(counts >= OUTPUTS)]
        if not tested:
            return AltTest(epsilon, 0, None, None)
        from scipy.special import stdtr

        p_values = []
        for rows in tested:
            lead = self._reviewer_wins[rows] - self._grader_wins[rows]
            error, gap = float(lead.std(ddof=1)) / math.sqrt(len(lead)), float(lead.mean()) - epsilon
            p_values.append(float(stdtr(len(lead) - 1, gap / error)) if error else float(gap >= 0))
        dependence = sum(1 / n for n in range(1, len(tested) + 1))  # Benjamini and Yekutieli's factor.
        won = discoveries([p * dependence for p in p_values])
        advantage = float(np.mean([self._grader_wins[rows].mean() for rows in tested]))
        return AltTest(epsilon, len(tested), sum(won) / len(won), advantage)
