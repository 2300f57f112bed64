"""Calibration as a page: the conclusion, the true pass rate, and where the grader is weak or untested."""

import time
from dataclasses import replace

from evaldocket.reports.agreement import in_part
from evaldocket.reports.calibration import CalibrationResult, GraderCalibration, SliceAccuracy
from evaldocket.reports.grader_comparison import BridgeResult
from evaldocket.reports.holdout import draw_examples, draw_holdout
from evaldocket.reports.trust import FEWEST, HOLDOUT, NOT_TRUSTED, OPEN_CASES, PICKED, TRUSTED, UNSURE, Bar
from evaldocket.rubrics.filters import Filter
from evaldocket.text import (
    Line,
    Page,
    change_in_words,
    direction,
    figure_line,
    fit,
    in_words,
    number,
    plural,
    resting_on,
    under,
    with_interval,
)

_ROLES = {TRUSTED: "good", NOT_TRUSTED: "error", UNSURE: "warning"}
_BARS = {True: ("✓", "good"), False: ("✗", "error"), None: ("?", "warning")}
_NO_PROOF = {
    OPEN_CASES: "Once a store is split, only the holdout can make a grader trusted. These figures have none of it.",
    PICKED: "The filter picks outputs by their grades or labels, so these figures cannot make a grader trusted.",
}
_LISTED = 12
# By bar: what the grader does, what it must do, and what is unknown where there is no figure.
_SENTENCES = {
    "TNR": ("catches {} of what people fail", "catch {}", "How much it catches of what people fail"),
    "TPR": ("passes {} of what people pass", "pass {}", "How much it passes of what people pass"),
    "accuracy": ("gives people's answer {} of the time", "do so {} of the time", "How often it gives people's answer"),
    "Spearman": ("ranks outputs as people do with a correlation of {}", "reach {}", "How well it ranks outputs"),
    "abstention": ("declines to answer {} of the time", "stay within {}", "How often it declines to answer"),
    "errors": ("gives no usable answer {} of the time", "stay within {}", "How often it gives no usable answer"),
}
_OF_AN_OPTION = {
    "TNR": ("leaves this option off {} of the time that people do", "reach {}", "How often it rightly leaves it off"),
    "TPR": ("chooses this option {} of the time that people do", "reach {}", "How often it rightly chooses it"),
}


def bar_in_words(bar: Bar, *, of_option: bool = False) -> str:
    """What the grader does, what it must do, and whether that is shown."""
    does, must, unknown = (_SENTENCES | _OF_AN_OPTION if of_option else _SENTENCES)[bar.name]
    figure = bar.figure
    if figure.value is None:
        return f"{unknown} is not known: {figure.reason}."
    value, wanted = in_words(figure), f"{100 * bar.bar:g}%"
    if bar.name == "Spearman":
        ends = "" if figure.low is None or figure.high is None else f" ({number(figure.low)} to {number(figure.high)})"
        value, wanted = number(figure.value) + ends, f"{bar.bar:g}"
    shown = {True: ".", False: ", and falls short.", None: ", and the evidence does not yet settle that."}[bar.cleared]
    return f"The grader {does.format(value)}. It must {must.format(wanted)}{shown}"


def trust_basis(each: GraderCalibration) -> str:
    """Which labels a grader's trust rests on, and what keeps them from proving it."""
    trust = each.trust
    if not trust.runs:
        return "People have not yet labelled a sample of what it graded."
    held = ", in the holdout: cases that were set aside to test graders" * (trust.rests_on == HOLDOUT)
    runs = ", ".join(run.name for run in trust.runs[:5]) + " and others" * (len(trust.runs) > 5)
    caveat = _NO_PROOF.get(trust.rests_on, "")
    return f"This rests on people's labels of {runs}{under(each.filter)}{held}. {caveat}".strip()


def draw_calibration(page: Page, calibration: CalibrationResult, only: GraderCalibration | None = None) -> None:
    for warning in calibration.caveats:
        page.say(warning, "warning")
    if calibration.retired:
        page.say(f"Retired: {', '.join(calibration.retired)}. `--restore NAME` brings one back.", "dim")
    elif not calibration.graders:
        page.say("No grader has graded these outputs. Import its grades, or run one with `evaldocket grade`.")
    for each in [only] if only else calibration.graders:
        _trust(page, each)
        if each.trust.bars[0].name == "TPR" and not each.option:
            _pass_rate(page, each)
        weak = [part for part in each.slices if part.weak]
        if each.slices:
            page.heading(f"Weak slices: accuracy under {each.accuracy_bar:g}, allowing for how many were tested")
            _parts(page, weak)
        if len({part.slice[0] for part in weak}) > 1:
            first = in_part(Filter(), weak[0].slice).terms[0]
            rest = replace(first, negated=not first.negated)
            page.say(f"One may be weak only because it overlaps another. To check, filter by {rest}.", "dim")
        if each.slices and not weak:
            page.say("None is flagged. With few labels, that does not show that they are good.", "dim")
        if few := [part for part in each.slices if part.too_few]:
            page.heading("Too few labels to tell")
            _parts(page, few)
        if each.difficulty:
            page.heading("Accuracy by difficulty")
            _parts(page, each.difficulty)
    draw_holdout(page, calibration.holdout)


def _trust(page: Page, each: GraderCalibration) -> None:
    trust = each.trust
    page.heading(f"{each.criterion}{f': {each.option}' if each.option else ''} · {each.grader}")
    runs = ", ".join(f"{run.name} ({_age(run.created)})" for run in trust.runs[:5]) + ", …" * (len(trust.runs) > 5)
    rests = f"on the sample of {runs}" if runs else "as no run has a sample yet"
    rests += " in the holdout" * (trust.rests_on == HOLDOUT)
    rests += under(each.filter)
    page.say(f"{trust.conclusion.capitalize()}, {rests}.", _ROLES[trust.conclusion], str(each.filter))
    if trust.rests_on in _NO_PROOF:
        page.say(_NO_PROOF[trust.rests_on], "dim")
    if trust.unsplit_labels:
        late = f"{plural(trust.unsplit_labels, 'label')} came after the split, and can count only against the grader."
        page.say(f"{late} `evaldocket split` deals their families out.", "warning")
    draw_examples(page, trust.examples_left_out)
    for bar in trust.bars:
        sign, role = _BARS[bar.cleared]
        wanted = f"{'≤' if bar.at_most else '≥'} {bar.bar:g}" + f"; only {bar.n} so far" * (bar.n < FEWEST)
        figure_line(page, bar.name, bar.figure, [(f" {sign} ", role), (wanted, "dim")])
    if trust.bars[0].name == "TPR":
        figure_line(page, "accuracy", trust.accuracy, [(" over all slices", "dim")])
    if trust.bars[0].name != "Spearman":
        figure_line(page, "kappa", trust.kappa, [(" grader against people", "dim")])
    figure_line(page, "ceiling", each.ceiling, [(" alpha among people", "dim")])


def _pass_rate(page: Page, each: GraderCalibration) -> None:
    page.heading(f"Pass rate of {each.run}{under(each.filter)}")
    figure_line(page, "true", each.pass_rate, [(" corrected by labels", "dim")], str(each.filter))
    figure_line(page, "grader's", each.graders_pass_rate, [(" of those it decided", "dim")])
    if each.pass_rate.low is not None and each.pass_rate.high is not None:
        wide, more = f"The interval is {number(each.pass_rate.high - each.pass_rate.low)} wide", each.more_labels
        if more is None:
            page.say(f"{wide}. Labels alone cannot bring it to {each.wanted_width:g}: that takes more cases.")
        else:
            onward = f". About {plural(more, 'more label')} would bring it to" if more else ", within"
            page.say(f"{wide}{onward} {each.wanted_width:g}.")
    apart = f"Counted apart: {plural(each.abstained, 'abstention')}, {plural(each.errors, 'grader error')}."
    page.say(f"{apart} Labels: {resting_on(each.bases)}.", "dim")


def _parts(page: Page, parts: list[SliceAccuracy]) -> None:
    for part in parts[:_LISTED]:
        line: Line = [(fit(":".join(part.slice), 30), "plain"), (f"{plural(part.labels, 'label'):>13} ", "dim")]
        page.add([*line, *([] if part.too_few and not part.labels else with_interval(part.accuracy))], str(part.filter))
    if len(parts) > _LISTED:
        page.say(f"… and {len(parts) - _LISTED:,} more, which `evaldocket calibration --json` lists.", "dim")


def _age(created: float) -> str:
    days = int((time.time() - created) // 86_400)
    return f"{plural(days, 'day')} old" if days > 0 else "under a day old"


def draw_bridges(page: Page, found: BridgeResult) -> None:
    for warning in found.caveats:
        page.say(warning, "warning")
    for each in found.bridges:
        old, new = (side.grader or "" for side in each.graders)
        page.heading(f"{each.criterion} in {each.run}{under(each.filter)} · from {old} to {new}")
        verdict = {1: "better", -1: "worse", 0: "not shown to be better or worse"}[direction(each.difference)]
        how = "" if each.estimated else ", as labelled"
        page.say(f"The new grader is {verdict}. Accuracy{how}: {change_in_words(each.difference)}.", "strong")
        page.say(f"The share of outputs that it passes: {change_in_words(each.shift)}.")
        known = all(figures.estimated.accuracy.value is not None for figures in each.graders)
        page.add([])
        page.add([(fit("estimated" if known else "as labelled", 12) + fit(old, 28) + fit(new, 28), "dim")])
        for name in ("TPR", "TNR", "accuracy", "kappa"):
            line: Line = [(fit(name, 11), "plain")]
            for figures in each.graders:
                line += [
                    *with_interval(getattr(figures.estimated if known else figures, name.lower())),
                    (" " * 7, "plain"),
                ]
            page.add(line)
        page.add([("abstained  " + "".join(f"{side.abstained:>5,}".ljust(28) for side in each.graders), "plain")])
        page.add([])
        page.say(f"Of {plural(each.n, 'labelled output')} that both decided:")
        page.say(f"{each.fixed:>7,} fixed", "good", str(each.filter.plus("differs", old).plus("agrees", new)))
        page.say(f"{each.broken:>7,} broken", "warning", str(each.filter.plus("agrees", old).plus("differs", new)))
        page.say(f"Labels: {resting_on(each.bases)}.", "dim")
    draw_holdout(page, found.holdout)
