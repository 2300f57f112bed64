"""The agreement of a grader that gives scores, and of one that compares pairs."""

from evaldocket.calibrating.agreement import Row, Subject
from evaldocket.measure.figure import Figure
from evaldocket.rubrics.contract.kinds import NUMBER
from evaldocket.scoring.pass_rates import Judged
from evaldocket.views.figures import change_in_words, direction, figure_line, in_words, limits, number, with_interval
from evaldocket.views.lines import Page, fit, plural

NAMES = {"spearman": "Spearman", "mae": "mean error", "auc": "AUC"}


def scored(row: Row) -> tuple[dict[str, Figure], bool]:
    """The row's figures of scores that have a value, and whether they are estimates."""
    if row.agreement is None:
        return {}, False
    for figures, estimated in ((row.agreement.estimated.scored, True), (row.agreement.scored, False)):
        if known := {name: figure for name, figure in figures.items() if figure.value is not None}:
            return known, estimated
    return {}, False


def in_a_sentence(run: str, row: Row) -> str:
    figures, estimated = scored(row)
    where = f"In run {run}" if estimated else "On the labelled outputs, which may be far from the whole"
    if "auc" in figures:
        return f"{where}, the grader scores a pass above a fail {in_words(figures['auc'])} of the time."
    said = {"spearman": "ranks outputs as people do with a correlation of", "mae": "is off on average by"}
    deeds = [f"{said[name]} {number(each.value or 0)} {limits(each, number)}".strip() for name, each in figures.items()]
    return f"{where}, the grader {', and '.join(deeds)}." if deeds else "No labelled output has a score of this grader."


def draw_scores(page: Page, subject: Subject, row: Row) -> None:
    figures, estimated = scored(row)
    for name, figure in figures.items():
        remark = [("" if estimated else " as labelled", "dim"), (figure.reason and f" {figure.reason}", "dim")]
        if name == "mae":
            page.add([(fit(NAMES[name], 11), "plain"), *with_interval(figure), *remark])
        else:
            figure_line(page, NAMES[name], figure, remark)
    if figures and subject.criterion.threshold is not None:
        page.say(f"By the rubric, a score of {subject.criterion.threshold:g} or more is a pass.", "dim")
    if row.threshold_moves:
        page.say(
            f"Passing scores of {row.threshold:g} or more would serve best, by the labels outside the holdout. To "
            f"adopt that, give the criterion `threshold: {row.threshold:g}` and run `evaldocket recheck`."
        )


def draw_pairs(page: Page, figures: dict[str, Figure]) -> None:
    figure_line(page, "grader's", figures["graders_win_rate"], [(" win rate of a, by the grader", "dim")])
    if (contradicted := figures["contradicted"]).value is not None:
        page.say(f"Asked in both orders, the grader contradicts itself {in_words(contradicted)} of the time.")
    if (bias := figures["longer_bias"]).value is not None:
        verdict = {1: "more than people do", -1: "less than people do", 0: "no more than people, as far as shows"}
        theirs, ours = (in_words(figures[name]) for name in ("prefers_longer", "people_prefer_longer"))
        page.say(
            f"The grader favours the longer answer {verdict[direction(bias)]}: {theirs} against {ours}, a difference "
            f"of {change_in_words(bias)}."
        )


def means_in_words(judged: Judged) -> list[str]:
    """A sentence for each grader that gives scores."""
    said = []
    for name, each in judged.graders.items():
        if each.mean and each.mean.value is not None:
            mean = f"{number(each.mean.value)} {limits(each.mean, number)}".strip()
            errors = f", with {plural(each.errors, 'grader error')}" * (
                judged.criterion.kind == NUMBER and each.errors > 0
            )
            said.append(f"The mean score by {name} is {mean}, over {plural(each.scored, 'output')}{errors}.")
    return said


def level_in_words(judged: Judged) -> str:
    if (level := judged.level) is None:
        return "`evaldocket agreement` says how often each option is chosen."
    name = "The win rate of {a} against {b}".format_map(judged.sides) if judged.sides else "The mean"
    if level.value is None:
        return f"{name} by people's labels is undefined: {level.reason}."
    said = f"{number(level.value)} {limits(level, number)}" if judged.criterion.kind == NUMBER else in_words(level)
    return f"{name} is {said}, by people's labels." + " A tie counts as half a win." * bool(judged.sides)
