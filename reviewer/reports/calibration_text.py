"""Calibration as a page: whether to trust a grader and why, where it is weak or untested, and the true pass rate."""

import math
import time
from dataclasses import replace

from evaldocket.reports.agreement import in_part
from evaldocket.reports.agreement_text import legend
from evaldocket.reports.calibration import CalibrationResult, GraderCalibration, SliceAccuracy
from evaldocket.reports.grader_comparison import BridgeResult
from evaldocket.reports.holdout import draw_examples, draw_holdout
from evaldocket.reports.trust import HOLDOUT, NOT_TRUSTED, OPEN_CASES, PICKED, TRUSTED, UNSURE, Bar, Trust
from evaldocket.rubrics.filters import Filter
from evaldocket.stats.estimate import Estimate
from evaldocket.text import (
    Line,
    Page,
    change_in_words,
    direction,
    fit,
    in_words,
    limits,
    number,
    plural,
    point,
    resting_on,
    under,
    with_interval,
    wrap,
)

ROLES = {TRUSTED: "good", NOT_TRUSTED: "error", UNSURE: "warning"}
_BARS = {True: ("✓", "good"), False: ("✗", "error"), None: ("?", "warning")}
_NO_PROOF = {
    OPEN_CASES: "Once a store is split, only the holdout can make a grader trusted. These figures have none of it.",
    PICKED: "The filter picks outputs by their grades or labels, so these figures cannot make a grader trusted.",
}
_LISTED, _LOWEST = 12, 3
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


def trust_in_words(each: GraderCalibration) -> str:
    """Trusted or not, why, and what it would take to know."""
    trust = each.trust

    def deed(bar: Bar, *, cleared: bool) -> str:
        does = (_SENTENCES | _OF_AN_OPTION if each.option else _SENTENCES)[bar.name][0]
        side = ("at most" if cleared else "over") if bar.at_most else ("at least" if cleared else "under")
        return does.format(f"{side} {bar.bar:g}" if bar.name == "Spearman" else f"{side} {100 * bar.bar:g}%")

    if trust.changed:
        return (
            "Not trusted: it has changed behind its name, and errs on labelled cases that it had graded rightly. "
            "Its figures are from before that. Give its file a new `version`, and measure that on labels."
        )
    if trust.conclusion == TRUSTED:
        return f"Trusted: it {' and '.join(deed(bar, cleared=True) for bar in trust.bars if not bar.at_most)}."
    if trust.conclusion == NOT_TRUSTED:
        return (
            f"Not trusted: it {' and '.join(deed(bar, cleared=False) for bar in trust.bars if bar.cleared is False)}."
        )
    if (outlook := trust.outlook) is None:
        return f"Not enough evidence. {_NO_PROOF[trust.rests_on]}"
    shown = f"it is not yet shown that it {deed(outlook.bar, cleared=True)}"
    return f"Not enough evidence: {shown}. {_what_it_takes(trust, *outlook)}"


def _what_it_takes(trust: Trust, bar: Bar, more: int | None) -> str:
    held = " in the holdout" * (trust.rests_on == HOLDOUT)
    if bar.at_most:
        return f"That takes more graded cases{held}; labels do not change it."
    if bar.growth == math.inf:
        return "It sits on or near that bar, and while it stays there no likely number of labels would settle it."
    if more is None:
        return f"It is too early to say how many labels{held} that takes: {bar.figure.reason}."
    about, way = f"About {plural(more, 'more label')}{held}", " against it" * bar.is_short
    if more <= trust.unlabelled:
        return f"{about} should settle that{way}, if the figures hold."
    left = f"only {trust.unlabelled:,} can" if trust.unlabelled else "no more can"
    return f"{about} should settle that{way}, but {left} be had from these outputs: grade more cases."


def draw_verdict(page: Page, each: GraderCalibration) -> None:
    """What a page about a grader opens with."""
    page.heading(f"{each.title} · {each.grader}")
    page.say(trust_in_words(each), ROLES[each.trust.conclusion], str(each.filter))
    worst = next(iter(each.ranked), None)
    if worst and worst.accuracy.value is not None and worst.accuracy.value < each.accuracy_bar:
        said = f"Its weakest slice is {':'.join(worst.slice)}, where it is right {in_words(worst.accuracy)} of the time"
        page.say(said + ("." if worst.weak else ", which may be chance."), link=_mistakes(each, worst))


def _mistakes(each: GraderCalibration, part: SliceAccuracy) -> str:
    return str(part.filter.plus("differs", each.grader))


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
        draw_verdict(page, each)
        _evidence(page, each)
        if each.slices:
            _slices(page, each)
        if each.trust.bars[0].name == "TPR" and not each.option:
            _pass_rate(page, each)
        if few := [part for part in each.slices if not (part.can_be_ranked or part.weak)]:
            page.heading("Too few labelled cases to tell")
            _thin(page, few)
        if each.difficulty:
            page.heading("How often it is right, by difficulty")
            _parts(page, each, each.difficulty)
    draw_holdout(page, calibration.holdout)


def _evidence(page: Page, each: GraderCalibration) -> None:
    trust = each.trust
    page.add([])
    for bar in trust.bars:
        sign, role = _BARS[bar.cleared]
        for line in wrap(
            [(f"{sign} ", role), (bar_in_words(bar, of_option=bool(each.option)), "plain")], page.width, 2
        ):
            page.add(line)
    if trust.bars[0].name != "Spearman" and trust.kappa.value is not None:
        said = (
            f"Beyond chance, where 0 is none and 1 is perfect, it agrees with people {_plainly(trust.kappa)} (kappa)."
        )
        if each.ceiling.value is not None:
            said += f" They agree with each other {_plainly(each.ceiling)} (alpha), which is its ceiling."
        page.say(said)
    elif each.ceiling.value is not None:
        page.say(f"People agree with each other {_plainly(each.ceiling)} (alpha, where 1 is perfect).")
    if trust.runs:
        runs = ", ".join(f"{run.name} ({_age(run.created)})" for run in trust.runs[:5]) + ", …" * (len(trust.runs) > 5)
        held = " in the holdout" * (trust.rests_on == HOLDOUT) + under(each.filter)
        page.say(
            f"This rests on {plural(trust.labels, 'label')} from the sample of {runs}{held}. Each range is a 95% "
            "interval.",
            "dim",
        )
    if trust.rests_on in _NO_PROOF and trust.conclusion != UNSURE:
        page.say(_NO_PROOF[trust.rests_on], "dim")
    if trust.unsplit_labels:
        late = f"{plural(trust.unsplit_labels, 'label')} came after the split, and can count only against the grader."
        page.say(f"{late} `evaldocket split` deals their families out.", "warning")
    draw_examples(page, trust.examples_left_out)


def _plainly(figure: Estimate) -> str:
    return f"at {point(figure)} {limits(figure, number)}".strip()


def _slices(page: Page, each: GraderCalibration) -> None:
    bar, ranked = f"{100 * each.accuracy_bar:g}%", each.ranked
    weak = [part for part in ranked if part.weak] + [p for p in each.slices if p.weak and not p.can_be_ranked]
    if weak:
        page.heading(f"Weak slices: it is right under {bar} of the time")
        _parts(page, each, weak)
        if len({part.slice[0] for part in weak}) > 1:
            first = in_part(Filter(), weak[0].slice).terms[0]
            rest = replace(first, negated=not first.negated)
            page.say(f"One may be weak only because it overlaps another. To check, filter by {rest}.", "dim")
    elif ranked:
        page.heading("Lowest slices")
        _parts(page, each, ranked[:_LOWEST])
        doubt = any((part.accuracy.low or 0) < each.accuracy_bar for part in ranked)
        page.say(
            f"No slice is shown to be under {bar}, allowing for how many were tested."
            + " One whose range reaches below that may still be." * doubt,
            "dim",
        )


def _pass_rate(page: Page, each: GraderCalibration) -> None:
    page.heading(f"Pass rate of {each.run}{under(each.filter)}")
    true, own = each.pass_rate, each.graders_pass_rate
    said = f"People would pass {in_words(true)} of the outputs." if true.value is not None else ""
    said = said or f"How many people would pass is not known: {true.reason}."
    if own.value is not None:
        said += f" The grader passes {in_words(own)} of those that it decided."
    page.say(said, link=str(each.filter))
    if true.low is not None and true.high is not None:
        wide, more = f"The first range is {100 * (true.high - true.low):.0f} points wide", each.more_labels
        wanted = f"{100 * each.wanted_width:g}"
        if more is None:
            page.say(f"{wide}. Labels alone cannot bring it to {wanted}: that takes more cases.")
        else:
            onward = f". About {plural(more, 'more label')} would bring it to" if more else ", within"
            page.say(f"{wide}{onward} {wanted}.")
    apart = f"Counted apart: {plural(each.abstained, 'abstention')}, {plural(each.errors, 'grader error')}."
    page.say(f"{apart} Labels: {resting_on(each.bases)}.", "dim")


def _named(part: SliceAccuracy) -> Line:
    return [(fit(":".join(part.slice), 30), "plain"), (f"{plural(part.labels, 'label'):>13}  ", "dim")]


def _parts(page: Page, each: GraderCalibration, parts: list[SliceAccuracy]) -> None:
    """A row leads to the grader's mistakes, where it has made some."""
    for part in parts[:_LISTED]:
        value = part.accuracy.value
        right = "" if value is None else f"right {in_words(part.accuracy)}"
        erred = value is not None and value < 1 - 1e-9
        page.add([*_named(part), (right, "strong")], _mistakes(each, part) if erred else str(part.filter))
    _the_rest(page, parts)


def _thin(page: Page, parts: list[SliceAccuracy]) -> None:
    for part in sorted(parts, key=lambda part: (part.families, part.labels))[:_LISTED]:
        alike = f"on variants of {plural(part.families, 'case')}" * (part.families < part.labels)
        page.add([*_named(part), (alike, "dim")], str(part.filter))
    _the_rest(page, parts)


def _the_rest(page: Page, parts: list[SliceAccuracy]) -> None:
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
        page.say(legend(["TPR", "TNR", "kappa"]), "dim")
        page.add([])
        page.say(f"Of {plural(each.n, 'labelled output')} that both decided:")
        page.say(f"{each.fixed:>7,} fixed", "good", str(each.filter.plus("differs", old).plus("agrees", new)))
        page.say(f"{each.broken:>7,} broken", "warning", str(each.filter.plus("agrees", old).plus("differs", new)))
        page.say(f"Labels: {resting_on(each.bases)}.", "dim")
    draw_holdout(page, found.holdout)
