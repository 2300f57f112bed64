"""Agreement on scores: rank correlation, mean error and the area under the curve."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from evaldocket.rubrics.kinds import NUMBER, PAIR, PAIR_OPTIONS
from evaldocket.stats.confusion import MIN_DISAGREEING, MIN_FAMILIES, TOO_FEW
from evaldocket.stats.estimate import Estimate
from evaldocket.stats.rates import Z, paired, rate
from evaldocket.stats.sampling import Sample
from evaldocket.stats.sheet import Floats, Ints, Mask

# Figures of scores: rank correlation, mean error, the area under the ROC curve, and reviewers' alpha.
#
# Each statistic takes a matrix of weights, with a row for the whole sample and one for each family left out.

_CELLS = 2_000_000  # In the matrix. Beyond that, several families are left out at a time.
_Scale = tuple[Callable[[float], float], Callable[[float], float], Callable[[float], float]]  # To, slope, back.
_FISHER: _Scale = (math.atanh, lambda x: 1 / (1 - x * x), math.tanh)
_LOGIT: _Scale = (lambda x: math.log(x / (1 - x)), lambda x: 1 / (x * (1 - x)), lambda x: (1 + math.tanh(x / 2)) / 2)
_LOG: _Scale = (math.log, lambda x: 1 / x, math.exp)


def spearman(family: Ints, labels: Floats, scores: Floats, weight: Floats) -> Estimate:
    for rater, column in (("the reviewers", labels), ("the grader", scores)):
        if column.min() == column.max():
            return Estimate.undefined(f"{rater} gave only {column[0]:g}")
    weights = _leaving_out(family, weight)
    x, y = (_ranks(column, weights) - 0.5 for column in (labels, scores))
    with np.errstate(invalid="ignore", divide="ignore"):
        values = (weights * x * y).sum(1) / np.sqrt((weights * x * x).sum(1) * (weights * y * y).sum(1))
    return _figure(np.clip(values, -1, 1), _FISHER, enough=abs(values[0]) < 1 - 1e-9)


def mean_error(family: Ints, labels: Floats, scores: Floats, weight: Floats) -> Estimate:
    weights, errors = _leaving_out(family, weight), np.abs(labels - scores)
    with np.errstate(invalid="ignore"):
        values = weights @ errors / weights.sum(1)
    return _figure(values, _LOG, enough=len(np.unique(family[errors > 0])) >= MIN_DISAGREEING)


def area_under_curve(family: Ints, passed: Mask, scores: Floats, weight: Floats) -> Estimate:
    """The chance that an output which people pass scores higher than one which they fail."""
    if passed.all() or not passed.any():
        return Estimate.undefined("every output is labelled pass" if passed.any() else "no output is labelled pass")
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


def interval_alpha(ballots: Sequence[tuple[int, Sequence[float]]]) -> Estimate:
    """Krippendorff's, from the family and the votes of each output that has two or more."""
    if not ballots:
        return Estimate.undefined("no output has votes from two reviewers")
    if len({vote for _, votes in ballots for vote in votes}) == 1:
        return Estimate.undefined(f"every vote is {ballots[0][1][0]:g}")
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


def _figure(values: Floats, scale: _Scale, *, enough: bool) -> Estimate:
    value, rest = round(float(values[0]), 12), values[1:]
    error = math.sqrt((len(rest) - 1) * float(np.var(rest)))
    if not (enough and len(rest) >= MIN_FAMILIES and error > 1e-12):  # It is NaN if one family holds all the spread.
        return Estimate(value, reason=TOO_FEW)
    to, slope, back = scale
    reach = Z * error * slope(value)
    return Estimate(value, back(to(value) - reach), back(to(value) + reach))


_TIE = PAIR_OPTIONS.index("tie")


def of_scores(sample: Sample) -> dict[str, Estimate]:
    sheet, scores = sample.sheet, sample.sheet.scores.get(sample.grader or "")
    found = dict.fromkeys(("spearman", "mae", "auc"), Estimate.undefined("the grader gives no score"))
    if scores is None:
        return found
    used = ~np.isnan(scores) & sample.used
    # Scores are read only where there is a label, so an unlabelled output counts as scored if its like are.
    scored = (sample.verdict >= 0) | np.isin(sample.verdict, sample.verdict[~np.isnan(scores)])
    if reason := sample.refusal(scored):
        return dict.fromkeys(found, Estimate.undefined(reason))
    if not used.any():
        return dict.fromkeys(found, Estimate.undefined("no labelled output has a score"))
    family, weight = sheet.family[used], sample.weight_of(used)
    found = dict.fromkeys(found, Estimate.undefined("people's labels are not numbers"))
    found["auc"] = Estimate.undefined("people's labels are not pass and fail")
    if sheet.numbers is not None:
        found["spearman"] = spearman(family, sheet.numbers[used], scores[used], weight)
        found["mae"] = mean_error(family, sheet.numbers[used], scores[used], weight)
    if sheet.passing is not None:
        found["auc"] = area_under_curve(family, sheet.label[used] == sheet.passing, scores[used], weight)
    ends = {"spearman": (-1.0, 1.0), "mae": (0.0, float(np.ptp(sheet.range or scores[used]))), "auc": (0.0, 1.0)}
    return {name: sample.allowing_for_deferred(figure, scored, *ends[name]) for name, figure in found.items()}


def suggested_threshold(sample: Sample) -> float | None:
    sheet, scores = sample.sheet, sample.sheet.scores.get(sample.grader or "")
    if scores is None or sheet.passing is None:
        return None
    used = ~np.isnan(scores) & sample.used
    return best_threshold(sheet.label[used] == sheet.passing, scores[used], sample.weight_of(used))


def level_of(sample: Sample) -> Estimate:
    """What people would say of the whole: a pair's win rate, or a number's mean."""
    sheet, everything = sample.sheet, np.ones(len(sample.sheet), bool)
    if reason := sample.refusal(everything):
        return Estimate.undefined(reason)
    if sheet.kind == NUMBER and sheet.numbers is not None and sheet.range:
        low, span = sheet.range[0], sheet.range[1] - sheet.range[0] or 1
        found = sample.rate(np.clip((np.nan_to_num(sheet.numbers) - low) / span, 0, 1), everything)
        return Estimate(low + span * found.value, low + span * found.low, low + span * found.high)
    return sample.rate(wins(sheet.label), everything).figure()


def wins(verdicts: Ints) -> Floats:
    """For a pair's first output, with a tie as half a win."""
    return np.where(verdicts == _TIE, 0.5, verdicts == 0)


def of_pairs(sample: Sample) -> dict[str, Estimate]:
    sheet, verdict = sample.sheet, sample.verdict
    if sheet.kind != PAIR or sheet.longer is None:
        return {}

    def share(outcome: Floats | Mask, among: Mask, otherwise: str) -> Estimate:
        return rate(sheet.family[among], outcome[among]).figure() if among.any() else Estimate.undefined(otherwise)

    twice = sheet.contradicted.get(sample.grader or "", np.full(len(sheet), np.nan))
    found = {
        "graders_win_rate": share(wins(verdict), verdict >= 0, "the grader decided none"),
        "contradicted": share(np.nan_to_num(twice), ~np.isnan(twice), "it was not asked in both orders here"),
    }
    unequal = (sheet.longer != _TIE) & (verdict >= 0)
    used, names = unequal & sample.used, ("prefers_longer", "people_prefer_longer", "longer_bias")
    if reason := sample.refusal(unequal) or ("" if used.any() else "no labelled pair differs in length"):
        return found | dict.fromkeys(names, Estimate.undefined(reason))
    theirs, ours = (np.where(sheet.longer == 0, wins(each), 1 - wins(each)) for each in (verdict, sheet.label))
    bias = paired(sheet.family[used], (theirs - ours)[used], sample.weight_of(used))
    shares = (sample.rate(each, unequal).figure() for each in (theirs, ours))
    return found | dict(zip(names, (*shares, bias), strict=True))
