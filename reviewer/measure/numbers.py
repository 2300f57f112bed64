"""Figures of scores: rank correlation, mean error, the area under the ROC curve, and reviewers' alpha.

Each statistic takes a matrix of weights, with a row for the whole sample and one for each family left out.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from evaldocket.measure.figure import Figure
from evaldocket.measure.jackknife import MIN_DISAGREEING, MIN_FAMILIES, TOO_FEW
from evaldocket.measure.rates import Z
from evaldocket.measure.sheet import Floats, Ints, Mask

_CELLS = 2_000_000  # In the matrix. Beyond that, several families are left out at a time.
_Scale = tuple[Callable[[float], float], Callable[[float], float], Callable[[float], float]]  # To, slope, back.
_FISHER: _Scale = (math.atanh, lambda x: 1 / (1 - x * x), math.tanh)
_LOGIT: _Scale = (lambda x: math.log(x / (1 - x)), lambda x: 1 / (x * (1 - x)), lambda x: (1 + math.tanh(x / 2)) / 2)
_LOG: _Scale = (math.log, lambda x: 1 / x, math.exp)


def spearman(family: Ints, labels: Floats, scores: Floats, weight: Floats) -> Figure:
    for rater, column in (("the reviewers", labels), ("the grader", scores)):
        if column.min() == column.max():
            return Figure.undefined(f"{rater} gave only {column[0]:g}")
    weights = _leaving_out(family, weight)
    x, y = (_ranks(column, weights) - 0.5 for column in (labels, scores))
    with np.errstate(invalid="ignore", divide="ignore"):
        values = (weights * x * y).sum(1) / np.sqrt((weights * x * x).sum(1) * (weights * y * y).sum(1))
    return _figure(np.clip(values, -1, 1), _FISHER, enough=abs(values[0]) < 1 - 1e-9)


def mean_error(family: Ints, labels: Floats, scores: Floats, weight: Floats) -> Figure:
    weights, errors = _leaving_out(family, weight), np.abs(labels - scores)
    with np.errstate(invalid="ignore"):
        values = weights @ errors / weights.sum(1)
    return _figure(values, _LOG, enough=len(np.unique(family[errors > 0])) >= MIN_DISAGREEING)


def area_under_curve(family: Ints, passed: Mask, scores: Floats, weight: Floats) -> Figure:
    """The chance that an output which people pass scores higher than one which they fail."""
    if passed.all() or not passed.any():
        return Figure.undefined("every output is labelled pass" if passed.any() else "no output is labelled pass")
    weights = _leaving_out(family, weight)
    with np.errstate(invalid="ignore", divide="ignore"):
        values = (weights * passed * _ranks(scores, weights * ~passed)).sum(1) / (weights @ passed)
    fewest = min(len(np.unique(family[side])) for side in (passed, ~passed))
    return _figure(np.clip(values, 0, 1), _LOGIT, enough=fewest >= MIN_DISAGREEING and 1e-9 < values[0] < 1 - 1e-9)


def best_threshold(passed: Mask, scores: Floats, weight: Floats) -> float | None:
    """The lowest passing score at which TPR + TNR is largest. None where no threshold beats chance."""
    if passed.all() or not passed.any():
        return None
    levels, index = np.unique(scores, return_inverse=True)
    passes, fails = (np.bincount(index, weight * side) / (weight @ side) for side in (passed, ~passed))
    gain = np.cumsum((passes - fails)[::-1])[::-1]
    return float(levels[gain.argmax()]) if gain.max() > 1e-9 else None


def interval_alpha(ballots: Sequence[tuple[int, Sequence[float]]]) -> Figure:
    """Krippendorff's, from the family and the votes of each output that has two or more."""
    if not ballots:
        return Figure.undefined("no output has votes from two reviewers")
    if len({vote for _, votes in ballots for vote in votes}) == 1:
        return Figure.undefined(f"every vote is {ballots[0][1][0]:g}")
    family = np.array([each for each, _ in ballots])
    size, total, squares = np.array([(len(v), sum(v), sum(x * x for x in v)) for _, v in ballots], float).T
    weights = _leaving_out(family, np.ones(len(family)))
    n, within = weights @ size, weights @ ((size * squares - total**2) / (size - 1))
    with np.errstate(invalid="ignore", divide="ignore"):
        values = 1 - (n - 1) * within / (n * (weights @ squares) - (weights @ total) ** 2)
    return _figure(values, _FISHER, enough=abs(values[0]) < 1 - 1e-9)


def _leaving_out(family: Ints, weight: Floats) -> Floats:
    families, index = np.unique(family, return_inverse=True)
    parts = min(len(families), max(MIN_FAMILIES, _CELLS // len(family)))
    return np.asarray(weight * (index % parts != np.arange(-1, parts)[:, None]))


def _ranks(values: Floats, weights: Floats) -> Floats:
    """For each row of weights, the share of the weight below each value, with ties counted half."""
    order = np.argsort(values, kind="stable")
    _, starts, level = np.unique(values[order], return_index=True, return_inverse=True)
    mass = np.add.reduceat(weights[:, order], starts, axis=1)
    ranks = np.empty_like(weights)
    with np.errstate(invalid="ignore"):
        ranks[:, order] = ((mass.cumsum(1) - mass / 2) / mass.sum(1, keepdims=True))[:, level]
    return ranks


def _figure(values: Floats, scale: _Scale, *, enough: bool) -> Figure:
    value, rest = round(float(values[0]), 12), values[1:]
    error = math.sqrt((len(rest) - 1) * float(np.var(rest)))
    if not (enough and len(rest) >= MIN_FAMILIES and error > 1e-12):  # It is NaN if one family holds all the spread.
        return Figure(value, reason=TOO_FEW)
    to, slope, back = scale
    reach = Z * error * slope(value)
    return Figure(value, back(to(value) - reach), back(to(value) + reach))
