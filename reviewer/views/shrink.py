"""A shrink in words: its steps, its outputs, its checks and what was decided."""

from collections.abc import Iterator, Sequence

from evaldocket.campaign.shrinking.confirming import Check, Group, domain_check, reproduction_check
from evaldocket.rubrics.checks.findings import Finding
from evaldocket.rubrics.values import Json, any_position, at, dumps, steps
from evaldocket.store.answers.decisions import CONFIRM, REJECTIONS
from evaldocket.store.trials.lineages import MET, Cause, Shrink, Step
from evaldocket.views.case import finding_lines
from evaldocket.views.lines import Line, fit, flow, wrap

_TICKS = {True: ("✓", "good"), False: ("✗", "error"), None: ("?", "dim")}


def step_line(step: Step, width: int, *, kept: bool, note: str) -> Line:
    hits, trials = step.tally()
    line = [(f"{step.size:>7,} B ", "plain"), (f"{hits}/{trials}".rjust(5) + " ", "plain" if hits else "dim")]
    why = "" if kept else "✗ passed: " if trials and not hits else "✗ not kept: "
    cut = fit(why + (step.cut or "the original"), width - 17 - len(note))
    return [*line, (cut, "plain" if kept else "dim"), (note, "warning")]


def finding_in(shrink: Shrink, step: Step) -> Finding | None:
    found = step.shown.findings if step.shown else []
    same = (each for each in found if (each[0], any_position(each[1])) == shrink.failure)
    return next((Finding(shrink.property, each[1], each[2], each[3], *map(tuple, each[4:])) for each in same), None)


def property_lines(shrink: Shrink, step: Step, width: int) -> Iterator[Line]:
    return finding_lines(finding_in(shrink, step) or Finding(shrink.property, shrink.failure.pointer), width)


def cause_lines(cause: Cause, input: Json, width: int) -> Iterator[Line]:
    wide = f"; {cause.passing:,} that pass satisfy it too" * bool(cause.passing)
    yield from wrap([("Cause ", "heading"), (cause.condition, "strong")], width, 2)
    yield from wrap([(f"Explains {cause.explains:,} of {cause.of:,}", "plain"), (wide, "warning")], width, 2)
    for place, matters in sorted(cause.matters.items(), key=lambda each: each[1] == "free"):
        value = fit(f"{place} {dumps(at(input, steps(place)))}", width - 7).rstrip()
        yield [
            (matters.ljust(7), "dim" if matters == "free" else "mark"),
            (value, "dim" if matters == "free" else "plain"),
        ]


def check_lines(group: Group, step: Step, width: int, *, live: bool) -> Iterator[Line]:
    decision = group.decision
    explained = decision is not None and decision.act == CONFIRM and decision.step_id == step.id
    reproduces = reproduction_check(step)
    if not live:
        reproduces = reproduces._replace(says=f"{reproduces.says}; not checked here")
    checks = [
        domain_check(step),
        reproduces,
        Check(explained or None, "explained" if explained else "can you explain it?"),
    ]
    return flow(
        [[_TICKS[check.passed], (f" {fit(check.says, width - 2).rstrip()}", "plain")] for check in checks], width
    )


def decision_lines(group: Group, width: int) -> Iterator[Line]:
    if decision := group.decision:
        said = (
            f"Confirmed: {decision.explanation}"
            if decision.act == CONFIRM
            else f"Rejected as {REJECTIONS[decision.act]}"
            if decision.act in REJECTIONS
            else f"Rejected: {decision.explanation}"
        )
        excuse = f" (despite a failed check: {decision.excuse})" if decision.excuse else ""
        yield from wrap([(said + excuse, "strong"), (f" · {decision.reviewer}", "dim")], width)
    elif group.shrink.source == MET:
        yield [("This turned up while another failure was being shrunk.", "dim")]


def option_lines(width: int, digits: Sequence[str], cause: Cause | None) -> Iterator[Line]:
    options = ["confirm", "ancestor", *(words.removeprefix("a ") for words in REJECTIONS.values())]
    options += [f"confirm all {cause.explains:,} of this cause"] if cause else []
    keyed = [[(digit, "keycap"), (f" {words}", "plain")] for digit, words in zip(digits, options, strict=False)]
    return flow(keyed, width)
