"""Agreement as text: a sentence, the figures, the confusion matrix and the slices."""

from itertools import groupby
from typing import TYPE_CHECKING

from evaldocket.reports.agreement import FEWEST_TO_RANK, AgreementResult, Row, Subject, leading, led_by
from evaldocket.reports.holdout import draw_examples, draw_holdout
from evaldocket.rubrics.criteria import ABSTAIN, ERROR, FAIL
from evaldocket.rubrics.kinds import MULTI, NUMBER, PAIR
from evaldocket.stats.agreement import Agreement
from evaldocket.stats.alt_test import AltTest
from evaldocket.stats.estimate import Estimate
from evaldocket.text import (
    INTERVAL_WIDTH,
    UNDEFINED,
    Line,
    Page,
    Piece,
    bar,
    change_in_words,
    direction,
    figure_line,
    fit,
    in_words,
    limits,
    number,
    percent,
    plural,
    point,
    resting_on,
    under,
    width_of,
    with_interval,
)

if TYPE_CHECKING:  # It loads the readers of rubrics, which `agreement` has no use for.
    from evaldocket.reports.pass_rates import CriterionRates

NAMES = {"spearman": "Spearman", "mae": "mean error", "auc": "AUC"}
_MEANINGS = {
    "TPR": "passes what people pass",
    "TNR": "catches what people fail",
    "accuracy": "gives people's answer",
    "kappa": "agrees beyond chance",
    "weighted κ": "agrees beyond chance",
    "AC1": "agrees beyond chance",
    "macro F1": "matches on each option",
    "Spearman": "ranks as people do",
    "mean error": "is off on average",
    "AUC": "scores a pass above a fail",
}
_OF_AN_OPTION = {"TPR": "chooses it as people do", "TNR": "leaves it off as people do"}
_COLUMNS = {"F1*": "macro F1", "error": "mean error"}
_NAME_WIDTH = 35


def _explained(name: str, *, of_option: bool = False) -> str:
    return f"{(_MEANINGS | _OF_AN_OPTION if of_option else _MEANINGS)[name]} ({name})"


def legend(columns: list[str], *, of_option: bool = False) -> str:
    """What the figures in these columns say of a grader."""
    names = [name for column in columns if (name := _COLUMNS.get(column, column)) in _MEANINGS]
    return f"How far it {', '.join(_explained(name, of_option=of_option) for name in names)}."


def scored(row: Row) -> tuple[dict[str, Estimate], bool]:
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
            page.add([(fit(_explained(NAMES[name]), _NAME_WIDTH), "plain"), *with_interval(figure), *remark])
        else:
            figure_line(page, _explained(NAMES[name]), figure, [("", "dim")], name_width=_NAME_WIDTH)
            if said := "".join(text for text, _ in remark).strip():
                page.say(said.capitalize() + ".", "dim")
    if figures and subject.criterion.threshold is not None:
        page.say(f"By the rubric, a score of {subject.criterion.threshold:g} or more is a pass.", "dim")
    if row.threshold_moves:
        page.say(
            f"Passing scores of {row.threshold:g} or more would serve best, by the labels outside the holdout. To "
            f"adopt that, give the criterion `threshold: {row.threshold:g}` and run `evaldocket recheck`."
        )


def draw_pairs(page: Page, figures: dict[str, Estimate]) -> None:
    figure_line(page, "win rate of a, by the grader", figures["graders_win_rate"], name_width=_NAME_WIDTH)
    if (contradicted := figures["contradicted"]).value is not None:
        page.say(f"Asked in both orders, the grader contradicts itself {in_words(contradicted)} of the time.")
    if (bias := figures["longer_bias"]).value is not None:
        verdict = {1: "more than people do", -1: "less than people do", 0: "no more than people, as far as shows"}
        theirs, ours = (in_words(figures[name]) for name in ("prefers_longer", "people_prefer_longer"))
        page.say(
            f"The grader favours the longer answer {verdict[direction(bias)]}: {theirs} against {ours}, a difference "
            f"of {change_in_words(bias)}."
        )


def means_in_words(judged: "CriterionRates") -> list[str]:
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


def level_in_words(judged: "CriterionRates") -> str:
    if (level := judged.level) is None:
        return "`evaldocket agreement` says how often each option is chosen."
    name = "The win rate of {a} against {b}".format_map(judged.sides) if judged.sides else "The mean"
    if level.value is None:
        return f"{name} by people's labels is undefined: {level.reason}."
    said = f"{number(level.value)} {limits(level, number)}" if judged.criterion.kind == NUMBER else in_words(level)
    return f"{name} is {said}, by people's labels." + " A tie counts as half a win." * bool(judged.sides)


def draw_agreement(page: Page, measured: AgreementResult, only: tuple[Subject, str | None] | None = None) -> None:
    for warning in measured.caveats:
        page.say(warning, "warning")
    if not measured.subjects:
        page.say("No output here has a criterion to agree on. Import some, or loosen the filter.")
    for subject in [only[0]] if only else measured.subjects:
        for grader, grouped in groupby(subject.rows, lambda row: row.grader):
            if only is None or grader == only[1]:
                whole, *slices = grouped
                _overall(page, subject, whole)
                tables = [list(rows) for _, rows in groupby(slices, lambda row: row.slice and row.slice[0])]
                for rows in sorted(tables, key=lambda rows: leading(_ranked(rows)[0]).high or 1):
                    draw_slices(page, subject, rows, led_by(whole))
        _reviewers(page, subject)
    draw_holdout(page, measured.holdout)


def _overall(page: Page, subject: Subject, row: Row) -> None:
    retired = "" if subject.asked else " (not asked now)"
    page.heading(f"{subject.title}{retired} · {f'{row.grader} against people' if row.grader else 'no grader'}")
    page.say(meaning(subject, row))
    if not row.labels:
        return
    if (figures := row.agreement) is None:
        _level(page, subject, row)
    elif led_by(row) != "accuracy":
        draw_scores(page, subject, row)
        _level(page, subject, row)
        page.say(f"n = {figures.with_score:,} with a score and a label.", "dim")
    else:
        _figures(page, subject, row, figures)
        draw_scores(page, subject, row)
        if figures.estimated.pairs:
            _level(page, subject, row)
            draw_pairs(page, figures.estimated.pairs)
        _confusion(page, subject, row, figures)
    page.say(f"{row.labels:,} of {plural(row.outputs, 'output')} labelled: {resting_on(subject.bases)}.", "dim")
    draw_examples(page, row.examples)
    if row.stand_in:
        _stand_in(page, row.stand_in)
    if figures and subject.runs == 1 and 0 < (picked := row.labels - figures.estimated.sample) < row.labels:
        page.say(
            f"{picked:,} came up out of the sample's order, and enter the estimates once the queue reaches them.", "dim"
        )


def _stand_in(page: Page, test: AltTest) -> None:
    if test.winning_rate is None or test.advantage is None:
        page.say(f"Whether it can stand in for a reviewer is not known: {test.reason}.", "dim")
        return
    page.say(
        f"It {'can' if test.passes else 'is not shown to be able to'} stand in for a reviewer. Given a margin of "
        f"{test.epsilon:g}, it is as good as {round(test.winning_rate * test.reviewers)} of the {test.reviewers} "
        f"tested. On {percent(test.advantage)} of outputs it is as close as a reviewer to the other votes."
    )


def level_name(subject: Subject) -> str:
    return {PAIR: "win rate", NUMBER: "mean", MULTI: "chosen"}.get(subject.criterion.kind, "pass rate")


def _level(page: Page, subject: Subject, row: Row) -> None:
    figure = row.level or row.pass_rate
    if subject.criterion.kind == NUMBER and figure.value is not None:
        page.add([(fit("mean, by people", _NAME_WIDTH), "plain"), *with_interval(figure)], str(row.filter))
    else:
        name = f"{level_name(subject)}{' of a' * (subject.criterion.kind == PAIR)}, by people"
        figure_line(page, name, figure, link=str(row.filter), name_width=_NAME_WIDTH)


def _people(subject: Subject, row: Row) -> str:
    if (figure := row.level or row.pass_rate).value is None:
        return ""
    if subject.criterion.kind == NUMBER:
        return f"People give {number(figure.value)} on average."
    if subject.criterion.kind == PAIR:
        return (
            f"By people's labels, a wins {in_words(figure)} of the pairs, with a tie as half. {subject.sides}".strip()
        )
    return f"People {'choose it for' if subject.option else 'pass'} {in_words(figure)} of the outputs."


def meaning(subject: Subject, row: Row) -> str:
    """What the figures come to, in a sentence or two."""
    if not row.labels:
        return f"No label yet on {plural(row.outputs, 'output')}{under(row.filter)}. Answer some on the Review screen."
    run = subject.run + under(row.filter)
    people = _people(subject, row)
    if (figures := row.agreement) is None:
        return f"Run {run}: {people or f'no {level_name(subject)}, as {(row.level or row.pass_rate).reason}.'}"
    if led_by(row) != "accuracy":
        return f"{in_a_sentence(run, row)} {people}".strip()
    estimate = figures.estimated
    if estimate.accuracy.value is None:
        return (
            f"No estimate for run {run} yet: {estimate.accuracy.reason}. The figures below describe only the "
            "labelled outputs, which may be far from the whole; labelling from the queue fixes that."
        )
    said = ("passes {} of what people pass", "catches {} of what they fail")
    if subject.option:
        said = ("chooses it for {} of those that people do", "leaves it off {} of the rest")
    rates = zip(said, (estimate.tpr, estimate.tnr), strict=True)
    deeds = [words.format(in_words(figure)) for words, figure in rates if figure.value is not None] or [
        f"gives people's answer {in_words(estimate.accuracy)} of the time"
    ]
    return f"In run {run}, the grader {' and '.join(deeds)}. {people}".strip()


def _figures(page: Page, subject: Subject, row: Row, figures: Agreement) -> None:
    """Each figure once: its estimate for the run, or where there is none, its value on the labelled outputs."""
    estimate = figures.estimated
    known = estimate.accuracy.value is not None
    apart = known and (estimate.sample < estimate.outputs or subject.runs > 1)
    basis = f"Estimated from {plural(estimate.sample, 'sampled label')}" if apart else "As labelled"
    page.say(f"{basis}, with 95% intervals, on a scale of 0 to 1:", "dim")
    source, has_pass = estimate if known else figures, bool(subject.criterion.passing or subject.option)
    shown: dict[str, Estimate | None] = {"TPR": source.tpr, "TNR": source.tnr} if has_pass else {}
    shown |= {"accuracy": source.accuracy, "weighted κ" if subject.criterion.ordered else "kappa": source.kappa}
    only_plain = {"AC1": figures.ac1, "macro F1": figures.macro_f1}
    for name, figure in (shown | only_plain).items():
        if figure:
            meant = _explained(name, of_option=bool(subject.option)) + "*" * (apart and name in only_plain)
            figure_line(page, meant, figure, name_width=_NAME_WIDTH)
    if known and has_pass:
        figure_line(page, f"{level_name(subject)}, by people", row.pass_rate, name_width=_NAME_WIDTH)
    if apart:
        page.say("* As labelled, like the counts below. The queue shows failures more often than they occur.", "dim")


def _confusion(page: Page, subject: Subject, row: Row, figures: Agreement) -> None:
    options = list(figures.confusion)
    named = dict(zip(options, ("yes", "no") if subject.option else options, strict=True))
    longest = max(len(option) for option in options)
    side, cell = min(longest + 8, 24), max(7, min(longest + 2, (page.width - 24) // len(options)))
    page.add([])
    page.add(
        [(fit("grader →", side, right=True) + "".join(fit(name, cell, right=True) for name in named.values()), "dim")]
    )
    for label in options:
        cells: list[tuple[Piece, str | None]] = [((fit(f"label {named[label]}", side), "dim"), None)]
        for grade in options:
            count = figures.confusion.get(label, {}).get(grade, 0)
            role = "dim" if not count else "plain" if grade == label else "warning"
            link = str(row.filter.plus("label", label).plus("grade", grade))
            if option := subject.option:
                decided = row.filter.plus("is", "unlabelled", negated=True)
                decided = decided.plus("grade", ABSTAIN, negated=True).plus("grade", ERROR, negated=True)
                link = str(
                    decided.plus("label", option, negated=label == FAIL).plus("grade", option, negated=grade == FAIL)
                )
            cells.append(((f"{count:,}".rjust(cell), role), link if count else None))
        page.add_cells(cells)
    apart = [(ABSTAIN, figures.abstained, "abstention"), (ERROR, figures.errors, "grader error")]
    cells = [((f"n = {figures.n:,}; counted apart:", "dim"), None)]
    for verdict, count, noun in apart:
        cells.append(((f" {plural(count, noun)} ", "plain"), str(row.filter.plus("grade", verdict)) if count else None))
    page.add_cells(cells)


def _ranked(rows: list[Row]) -> list[Row]:
    """They come worst first. A slice of very few cases is worst or best by chance, so those go to the end."""
    return sorted(rows, key=lambda row: row.families < FEWEST_TO_RANK)


def draw_slices(page: Page, subject: Subject, rows: list[Row], lead: str) -> None:
    assert rows[0].slice
    name, rows = rows[0].slice[0], _ranked(rows)
    page.heading(f"By {name}" + ", worst first" * (rows[0].families >= FEWEST_TO_RANK))
    thin = next((row for row in rows if row.families < FEWEST_TO_RANK), None)
    graded, wide = rows[0].agreement is not None, page.width >= 155
    others = [name for name in _others(rows[0]) if any(_others(row)[name].value is not None for row in rows)]
    others = others if page.width >= 110 or "TPR" not in others else [name for name in others if name != "F1*"]
    size, bar_width = INTERVAL_WIDTH if wide else 6, 11 if page.width < 110 else 21
    digits = max(5, *(len(f"{row.outputs:,}") + 1 for row in rows))
    counts = f"{'n':>{digits}}{'abst':>{digits}}  " if graded else f"{'labels':>7}  "
    heads = counts + (NAMES.get(lead, lead) if graded else level_name(subject)).ljust(INTERVAL_WIDTH + bar_width)
    heads += "".join(f" {other}".ljust(size) if wide else other.rjust(size) for other in others)
    first = max(min(max(len(row.slice[1]) for row in rows if row.slice) + 1, page.width - len(heads)), 8)
    page.add([(" " * first + heads, "dim")])
    for row in rows:
        figures, starred = row.agreement, as_labelled(row)
        assert row.slice
        if row is thin:
            page.say(f"Not ranked, with under {FEWEST_TO_RANK} labelled cases each (variants count as one):", "dim")
        line: Line = [(fit(row.slice[1], first), "plain")]
        line.append(
            (
                f"{max(figures.n, figures.with_score):>{digits},}{figures.abstained:>{digits},}"
                if figures
                else f"{row.labels:>7,}",
                "plain",
            )
        )
        line += [
            ("*" if starred else " ", "warning"),
            *with_interval(leading(row)),
            *bar(leading(row), bar_width, *((0, 1) if graded else subject.criterion.range or (0, 1))),
            (" ", "plain"),
        ]
        for figure in map(_others(row).__getitem__, others):
            line += with_interval(figure) if wide else [(point(figure).rjust(size), "plain")]
        if not graded and leading(row).value is None:
            line = [*line[:3], (fit(f"{UNDEFINED} {leading(row).reason}", page.width - width_of(line[:3])), "dim")]
        erred = row.grader and figures and (figures.accuracy.value or 0) < 1 - 1e-9 and figures.n
        page.add(line, str(row.filter.plus("differs", row.grader) if erred else row.filter))
    if graded:
        meant = legend([NAMES.get(lead, lead), *others], of_option=bool(subject.option))
        page.say(f"{meant} n counts labelled outputs that it decided, and abst its abstentions.", "dim")
    if any(as_labelled(row) for row in rows):
        page.say("* As labelled: the slice's sample does not yet allow an estimate.", "dim")
    elif "F1*" in others:
        page.say("* Macro F1 is as labelled; the rest are estimates.", "dim")
    shown = (figure for row in rows for figure in [leading(row), *map(_others(row).__getitem__, others)])
    if graded and (reasons := list(dict.fromkeys(figure.reason for figure in shown if figure.value is None))):
        page.say(f"{UNDEFINED} Undefined: {'; '.join(reasons[:4])}.", "dim")


def as_labelled(row: Row) -> bool:
    if led_by(row) != "accuracy":
        return bool(scored(row)[0]) and not scored(row)[1]
    return row.agreement is not None and row.agreement.n > 0 and row.agreement.estimated.accuracy.value is None


def _others(row: Row) -> dict[str, Estimate]:
    if row.agreement is None:
        return {}
    source = row.agreement if as_labelled(row) else row.agreement.estimated
    matched = {"TPR": source.tpr, "TNR": source.tnr, "kappa": source.kappa, "F1*": row.agreement.macro_f1}
    if led_by(row) != "accuracy":
        matched = dict.fromkeys(matched, Estimate.undefined("the grader gives scores"))
    wins = row.level if row.agreement.confusion else None
    return matched | {"error": source.scored["mae"], "wins": wins or Estimate.undefined("these are no pairs")}


def _reviewers(page: Page, subject: Subject) -> None:
    reviewers = subject.reviewers
    if not subject.bases and not reviewers.pairs:
        return
    page.heading(f"{subject.title} · among reviewers")
    page.say("How far they agree beyond chance, where 0 is none and 1 is perfect:", "dim")
    names = [f"kappa {pair.a} · {pair.b}" for pair in reviewers.pairs]
    width = min(max(map(len, [*names, "Krippendorff's alpha"])) + 1, page.width - 50)
    figure_line(page, "Krippendorff's alpha", reviewers.alpha, name_width=width)
    for name, pair in zip(names, reviewers.pairs, strict=True):
        figure_line(page, name, pair.kappa, [(f" n {pair.n:,}", "dim")], name_width=width)


def table_of(measured: AgreementResult) -> list[list[str]]:
    """A heading, then a row for each grader and slice."""
    names = ("TPR", "TNR", "kappa")
    table = [["criterion", "grader", "slice", "labels", "figures", "agreement", *names, "by people"]]
    for subject in measured.subjects:
        for row in subject.rows:
            none = Estimate.undefined("no grader")
            figures = [leading(row) if row.agreement else none, *(_others(row).get(name, none) for name in names)]
            where = [subject.title, row.grader or UNDEFINED, ":".join(row.slice or ["all"]), f"{row.labels:,}"]
            cells = [f"{point(each)} {limits(each, number)}".strip() for each in (*figures, row.level or row.pass_rate)]
            cells[0] = f"{NAMES.get(led_by(row), led_by(row))} {cells[0]}" if row.agreement else cells[0]
            cells[-1] = f"{level_name(subject)} {cells[-1]}"
            table.append([*where, "as labelled" if as_labelled(row) else "estimated", *cells])
    return table
