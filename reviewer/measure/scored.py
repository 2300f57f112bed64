"""The figures of a sample that go beyond matching options: those of scores, and those of pairs."""

import numpy as np

from evaldocket.measure import numbers
from evaldocket.measure.differences import paired
from evaldocket.measure.figure import Figure
from evaldocket.measure.rates import rate
from evaldocket.measure.sampling import Sample
from evaldocket.measure.sheet import Floats, Ints, Mask
from evaldocket.rubrics.contract.kinds import NUMBER, PAIR, PAIR_OPTIONS

_TIE = PAIR_OPTIONS.index("tie")


def of_scores(sample: Sample) -> dict[str, Figure]:
    sheet, scores = sample.sheet, sample.sheet.scores.get(sample.grader or "")
    found = dict.fromkeys(("spearman", "mae", "auc"), Figure.undefined("the grader gives no score"))
    if scores is None:
        return found
    used = ~np.isnan(scores) & sample.used
    # Scores are read only where there is a label, so an unlabelled output counts as scored if its like are.
    scored = (sample.verdict >= 0) | np.isin(sample.verdict, sample.verdict[~np.isnan(scores)])
    if reason := sample.refusal(scored):
        return dict.fromkeys(found, Figure.undefined(reason))
    if not used.any():
        return dict.fromkeys(found, Figure.undefined("no labelled output has a score"))
    family, weight = sheet.family[used], sample.weight_of(used)
    found = dict.fromkeys(found, Figure.undefined("people's labels are not numbers"))
    found["auc"] = Figure.undefined("people's labels are not pass and fail")
    if sheet.numbers is not None:
        found["spearman"] = numbers.spearman(family, sheet.numbers[used], scores[used], weight)
        found["mae"] = numbers.mean_error(family, sheet.numbers[used], scores[used], weight)
    if sheet.passing is not None:
        found["auc"] = numbers.area_under_curve(family, sheet.label[used] == sheet.passing, scores[used], weight)
    ends = {"spearman": (-1.0, 1.0), "mae": (0.0, float(np.ptp(sheet.range or scores[used]))), "auc": (0.0, 1.0)}
    return {name: sample.allowing_for_deferred(figure, scored, *ends[name]) for name, figure in found.items()}


def suggested_threshold(sample: Sample) -> float | None:
    sheet, scores = sample.sheet, sample.sheet.scores.get(sample.grader or "")
    if scores is None or sheet.passing is None:
        return None
    used = ~np.isnan(scores) & sample.used
    return numbers.best_threshold(sheet.label[used] == sheet.passing, scores[used], sample.weight_of(used))


def level_of(sample: Sample) -> Figure:
    """What people would say of the whole: a pair's win rate, or a number's mean."""
    sheet, everything = sample.sheet, np.ones(len(sample.sheet), bool)
    if reason := sample.refusal(everything):
        return Figure.undefined(reason)
    if sheet.kind == NUMBER and sheet.numbers is not None and sheet.range:
        low, span = sheet.range[0], sheet.range[1] - sheet.range[0] or 1
        found = sample.rate(np.clip((np.nan_to_num(sheet.numbers) - low) / span, 0, 1), everything)
        return Figure(low + span * found.value, low + span * found.low, low + span * found.high)
    return sample.rate(wins(sheet.label), everything).figure()


def wins(verdicts: Ints) -> Floats:
    """For a pair's first output, with a tie as half a win."""
    return np.where(verdicts == _TIE, 0.5, verdicts == 0)


def of_pairs(sample: Sample) -> dict[str, Figure]:
    sheet, verdict = sample.sheet, sample.verdict
    if sheet.kind != PAIR or sheet.longer is None:
        return {}

    def share(outcome: Floats | Mask, among: Mask, otherwise: str) -> Figure:
        return rate(sheet.family[among], outcome[among]).figure() if among.any() else Figure.undefined(otherwise)

    twice = sheet.contradicted.get(sample.grader or "", np.full(len(sheet), np.nan))
    found = {
        "graders_win_rate": share(wins(verdict), verdict >= 0, "the grader decided none"),
        "contradicted": share(np.nan_to_num(twice), ~np.isnan(twice), "it was not asked in both orders here"),
    }
    unequal = (sheet.longer != _TIE) & (verdict >= 0)
    used, names = unequal & sample.used, ("prefers_longer", "people_prefer_longer", "longer_bias")
    if reason := sample.refusal(unequal) or ("" if used.any() else "no labelled pair differs in length"):
        return found | dict.fromkeys(names, Figure.undefined(reason))
    theirs, ours = (np.where(sheet.longer == 0, wins(each), 1 - wins(each)) for each in (verdict, sheet.label))
    bias = paired(sheet.family[used], (theirs - ours)[used], sample.weight_of(used))
    shares = (sample.rate(each, unequal).figure() for each in (theirs, ours))
    return found | dict(zip(names, (*shares, bias), strict=True))
