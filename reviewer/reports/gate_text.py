"""A release decision as text, for a terminal or a pull request. Each check is one sentence."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from evaldocket.flags import review_command
from evaldocket.reports.gate import (
    ESCALATE,
    FOUND,
    HOLD,
    PASSED,
    SHIP,
    SKIPPED,
    WAIVED,
    WARN,
    Check,
    Detail,
    GateResult,
    Kind,
    Level,
)
from evaldocket.reports.holdout import draw_holdout, holdout_in_words
from evaldocket.reports.trust import NOT_TRUSTED
from evaldocket.rubrics.sanitize import one_line, sanitize
from evaldocket.rubrics.shapes import ABSENCES
from evaldocket.stats.sequential import Limits
from evaldocket.text import Page, plural, share, wrap

_FLOORS = {
    "validity": "Validity",
    "complete": "The share of answers that are complete",
    "score": "The score",
}
_COUNTS = {
    "confirmed": "a confirmed critical violation",
    "undecided": "a critical finding that is neither confirmed nor dismissed",
    "broken": "a check that was not evaluated: it broke, or saw only placeholders (CHECK_ERROR)",
    "minor": "a minor finding",
}
_PLAIN: dict[Kind, str] = {
    "unfinished": "{name}",
    "other gold": "{name}",
    "look": "{name}",
    "trust file": "{name}",
    "empty": "The run is empty: no output was evaluated.",
    "picked": "The filter {name} picks outputs by how they did, so this says nothing about the others.",
    "unapplied": "The run was never checked against the rubric's {name}. `evaldocket recheck --rubric FILE` does that.",
    "policy only": "Only the policy of {name} was used. `evaldocket recheck` applies its checks.",
    "unchecked": "Properties: the run was not checked with a rubric.",
    "field without gold": "The policy sets a floor for {name}, which was compared with no gold.",
    "never asked": "The policy gates {name}, which no output here was asked or graded on with a pass option.",
    "ungated": "The criterion {name}: the rubric's gate.criteria does not name it.",
    "no baseline": "Regressions: there is no --baseline.",
    "empty baseline": "The baseline is empty, so nothing was compared.",
    "unpaired": "The runs have different inputs, so they were compared unpaired.",
}


@dataclass(frozen=True)
class Reason:
    check: Check
    text: str


def reasons_of(checks: Sequence[Check]) -> Iterator[Reason]:
    """The gold fields that pass share one sentence: there may be hundreds."""
    fields = [check for check in checks if check.kind == "field"]
    sound = [check for check in fields if check.level == PASSED]
    for check in checks:
        if sound and check is sound[0]:
            yield Reason(check, f"{len(sound):,} of {len(fields):,} gold fields reach their floor.")
        elif not (check.kind == "field" and check.level == PASSED):
            yield Reason(check, in_words(check))


def in_words(check: Check) -> str:
    if check.kind in _PLAIN:
        return _PLAIN[check.kind].replace("{name}", check.name)
    text = _WORDS[check.kind](check)
    if check.level == WAIVED and check.kind != "waiver":
        return f"{text} A waiver covers it."
    left = check.facts.get("unwaived")
    if left and check.level != PASSED and left.count != check.facts["count"]:
        return f"{text} Waived failures aside, that is {left.count:,} of {left.of:,}."
    return text


def _floor(check: Check) -> str:
    assert check.figure
    name = _FLOORS.get(check.kind) or f"The field {check.name or '(the whole output)'}"
    if check.figure.value is None:
        return f"{name} is undefined: {check.figure.reason}."
    if check.level == PASSED:
        return f"{name} is {_value(check)}, which reaches {_bar(check)}, on {plural(check.facts['of'], 'output')}."
    short = f" ({check.facts['count']:,} of {check.facts['of']:,} outputs fall short)" * (check.kind != "score")
    return f"{name} is {_value(check)}, under {_bar(check)}{short}."


def _property(check: Check) -> str:
    assert check.figure
    if check.figure.value is None:
        return f"{check.name}: no output reached this check."
    which = "requests that are invalid on purpose" if check.kind == "property when invalid" else "outputs"
    counted = f"{check.facts['count']:,} of {check.facts['of']:,} {which} ({_value(check)})"
    return (
        f"{check.name} fails {counted}, {'within' if check.level == PASSED else 'over'} its ceiling of {_bar(check)}."
    )


def _count(check: Check) -> str:
    count = check.facts["count"]
    return f"{count:,} {'output has' if count == 1 else 'outputs have'} {_COUNTS[check.kind]}."


def _critical(check: Check) -> str:
    outputs = plural(check.facts["count"], "output")
    if check.kind == "critical dispute":
        return f"The critical criterion {check.name} has an open dispute on {outputs}."
    if check.kind == "critical grade" and check.cases:
        grader = check.cases.values("grader")[-1]
        return f"{grader} failed {outputs} on the critical criterion {check.name}, and nobody has labelled them."
    if check.kind == "unjudged":
        return (
            f"The critical criterion {check.name} has neither a label nor a grader's verdict on {outputs}. Label or "
            "grade them, or give it a floor in gate.criteria so that a sample will do."
        )
    if not check.facts["count"]:
        labels = plural(check.facts["labels"], "output")
        return f"No output is known to fail the critical criterion {check.name}. People have labelled {labels}."
    allowed = f", within the {check.bar:g} allowed" * (check.level == PASSED)
    return f"People failed {outputs} on the critical criterion {check.name}{allowed}."


def _occurred(check: Check) -> str:
    codes = ", ".join(f"{code} in {count:,}" for code, count in check.facts.items())
    return f"Outputs with {check.name} findings: {codes}."


def _nothing(check: Check) -> str:
    if not check.facts["checked"]:
        return "Nothing was evaluated. Apply a rubric: `evaldocket recheck --rubric FILE`."
    if check.facts["idle"]:
        return "Nothing was evaluated: none of the rubric's rules had anything to look at."
    return (
        "Nothing was evaluated: the rubric has no schema, property or gold, and gates no criterion. To gate one, add "
        "`gate: {criteria: {NAME: 0.9}}` to it."
    )


def _no_gold(check: Check) -> str:
    why = "no valid output has a gold" if check.facts["checked"] else "the run was not checked with a rubric"
    return f"Gold fields: {why}."


def _waiver(check: Check) -> str:
    entry, outputs = check.facts["entry"], plural(check.facts["outputs"], "output")
    what = f"{entry.code}{f' under {entry.filter}' if entry.filter else ''}"
    why = f"({entry.owner}: {entry.reason.strip().rstrip('.')})"
    if check.facts["expired"]:
        return f"The waiver of {what} expired on {entry.until}, and no longer counts {why}."
    if check.facts["fault"]:
        return f"The waiver of {what}, until {entry.until}, covers nothing {why}. {check.facts['fault']}"
    return f"{what} is waived until {entry.until} {why}. That covers {outputs} here."


def _between(limits: Limits) -> str:
    return f"between {share(limits.low)} and {share(limits.high)}"


def _labels(check: Check) -> str:
    limits, labels, outputs = (check.facts[name] for name in ("limits", "labels", "outputs"))
    side = f"which reaches {_bar(check)}" if check.level == PASSED else f"under {_bar(check)}"
    if labels == outputs:
        return f"{check.name} passes {_value(check)} by people's labels, {side}."
    return f"{check.name} passes {_between(limits)}, by people's labels on {labels:,} of {outputs:,}, {side}."


def _unsettled(check: Check) -> str:
    limits, labels, outputs, more = (check.facts[name] for name in ("limits", "labels", "outputs", "more"))
    puts = "puts" if labels == 1 else "put"
    have = f"{plural(labels, 'label')} of {outputs:,} {puts} its pass rate {_between(limits)}"
    known = have if labels else f"none of its {plural(outputs, 'output')} has a label in the queue's order"
    onward = (
        f"About {plural(more, 'more label')} would settle it, if they {'go as these did' if labels else 'go well'}."
    )
    closed = " The run is closed: reopen it with `evaldocket close --reopen --run NAME`." * check.facts["closed"]
    ungraded = " A trusted grader could stand in: `evaldocket grade` runs one." * check.facts["ungraded"]
    return f"{check.name} is not settled against its floor of {_bar(check)}: {known}. {onward}{closed}{ungraded}"


def _grader(check: Check) -> str:
    grader, limits = check.facts["grader"], check.facts["limits"]
    rate = f"about {share(limits.value)}, and {_between(limits)}"
    how = f"{grader.name} passes {share(grader.passed.value)} of the {grader.decided:,} that it decided"
    if check.kind == "contradicted":
        return f"This run's labels contradict the grader of {check.name}: {how}, which would mean {rate}."
    side = {PASSED: "which reaches", HOLD: "under", WARN: "which does not settle"}[check.level]
    return (
        f"{check.name} passes {rate}, {side} {_bar(check)}. {how}, and that is corrected for its known errors, "
        "assuming that it errs on this run as it did on the labelled ones."
    ) + f" Those are the {grader.recorded}." * bool(grader.recorded)


def _untrusted(check: Check) -> str:
    grader = check.facts["grader"]
    why = "" if grader.conclusion == NOT_TRUSTED else f" ({grader.conclusion})"
    return f"The grader of {check.name} is not trusted: {grader.name}{why}."


def _from_to(check: Check) -> str:
    each = check.facts["difference"]
    return f"from {each.before.value:.1%} to {each.after.value:.1%}"


def _regression(check: Check) -> str:
    each = check.facts["difference"]
    what = f" {each.kind}" if each.kind in ABSENCES else " failing" * each.of_failures
    return f"Regression: {check.name} went {_from_to(check)}{what}."


def _inconclusive(check: Check) -> str:
    names = check.facts["names"]
    listed = ", ".join(names[:5]) + f" and {len(names) - 5} more" * (len(names) > 5)
    return f"Inconclusive: a loss of over {100 * (check.bar or 0):g} points is not ruled out for {listed}."


def _no_regression(check: Check) -> str:
    if check.level == SKIPPED:
        return "Regressions: beyond validity, there is no gold field, failing rule or gated criterion to compare."
    return f"No regression is supported, of {check.facts['tested']:,} tested."


def _number(check: Check) -> float:
    return (check.figure and check.figure.value) or 0.0


def _bar(check: Check) -> str:
    return f"{100 * (check.bar or 0):g}%"


def _value(check: Check) -> str:
    """With as many decimals as it takes to tell it from the bar."""
    value = _number(check)
    apart = (n for n in range(1, 7) if f"{value:.{n}%}" != f"{check.bar:.{n}%}")
    return f"{value:.{next(apart, 1)}%}"


_WORDS: dict[str, Callable[[Check], str]] = {
    **dict.fromkeys([*_FLOORS, "field"], _floor),
    **dict.fromkeys(_COUNTS, _count),
    **dict.fromkeys(["property", "property when invalid"], _property),
    **dict.fromkeys(["grader", "contradicted"], _grader),
    **dict.fromkeys(["critical", "critical grade", "critical dispute", "unjudged"], _critical),
    "unmatched": lambda c: f"This run has no output for {plural(c.facts['count'], 'input')} of the baseline.",
    "idle": lambda c: f"{c.name} was not evaluated: {c.facts['why']}.",
    "occurred": _occurred,
    "nothing": _nothing,
    "waiver": _waiver,
    "labels": _labels,
    "unsettled": _unsettled,
    "untrusted": _untrusted,
    "inconclusive": _inconclusive,
    "no regression": _no_regression,
    "transport": lambda c: f"Transport errors are {_value(c)}, over {_bar(c)}.",
    "no gold": _no_gold,
    "disputes": lambda c: f"{c.name} has {plural(int(_number(c)), 'open dispute')}.",
    "missing grader": lambda c: (
        f"The grader of record for {c.name}, {c.facts['grader']}, is retired or has graded nothing here. "
        "`evaldocket grade` runs it, and `evaldocket calibration --restore NAME` brings it back."
    ),
    "fall": lambda c: f"Validity fell by {-100 * _number(c):.3g} points, more than {100 * (c.bar or 0):g}.",
    "extra fields": lambda c: f"Extra fields rose {_from_to(c)}.",
    "regression": _regression,
    "share": lambda c: f"The share of {c.name} went {_from_to(c)}.",
}


_ROLES = {SHIP: "good", HOLD: "error", ESCALATE: "warning"}
_HEADINGS: dict[Level, str] = {
    HOLD: "Hold",
    ESCALATE: "Escalate",
    WAIVED: "Waived",
    WARN: "Warnings",
    FOUND: "Found",
    PASSED: "Passed",
    SKIPPED: "Not evaluated",
}


def _command(check: Check, store: str | None) -> str | None:
    return None if check.cases is None else review_command(str(check.cases), store, check.screen)


def _sections(decided: GateResult) -> dict[Level, list[Reason]]:
    reasons = list(reasons_of(decided.checks))
    return {level: [reason for reason in reasons if reason.check.level == level] for level in _HEADINGS}


def without_commands(text: str) -> str:
    """The text for a reader with no terminal: without its sentences that say what to type."""
    sentences = re.split(r"(?<=\.) (?=[A-Z`])", text)
    return " ".join(each for each in sentences if not re.search(r"`(evaldocket |gate: )", each))


def plain_reasons(decided: GateResult) -> dict[str, list[str]]:
    """By level, for a reader with no terminal."""

    def said(reason: Reason) -> str:
        if reason.check.kind == "no baseline":
            return "No earlier version was compared, so this says nothing about regressions."
        return without_commands(reason.text) or reason.text

    return {level: list(map(said, reasons)) for level, reasons in _sections(decided).items()}


def details_of(decided: GateResult, store: str | None) -> list[Detail]:
    reasons = reasons_of(decided.checks)
    return [Detail(level=each.check.level, text=each.text, command=_command(each.check, store)) for each in reasons]


def _subject(decided: GateResult) -> str:
    against = f" against {decided.baseline}" if decided.baseline else ""
    return f"{decided.subject}{against}, {plural(decided.outputs, 'output')}"


def draw_gate(page: Page, decided: GateResult, store: str | None) -> None:
    page.say(f"{decided.decision.upper()}: {_subject(decided)}", _ROLES[decided.decision])
    for level, reasons in _sections(decided).items():
        if reasons:
            page.heading(_HEADINGS[level])
        for reason in reasons:
            for line in wrap([(f"- {reason.text}", "plain")], page.width, 2):
                page.add(line)
            if command := _command(reason.check, store):
                page.add([(f"  {command}", "dim")])  # In one piece, to be copied.
    draw_holdout(page, decided.holdout)


def markdown(decided: GateResult, store: str | None) -> Iterator[str]:
    yield f"## {decided.decision.capitalize()}: {_text(_subject(decided))}"
    for level, reasons in _sections(decided).items():
        if reasons:
            yield f"\n**{_HEADINGS[level]}**\n"
        for reason in reasons:
            yield f"- {_text(reason.text)}"
            if command := _command(reason.check, store):
                fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", command))])
                yield from (f"  {line}" for line in (f"{fence}sh", *sanitize(command).split("\n"), fence))
    if decided.holdout:
        yield f"\nHoldout: {holdout_in_words(decided.holdout)}"


def _text(text: str) -> str:
    """Nothing in it can become markup. A zero-width space keeps a name from becoming a mention or a link."""
    escaped = re.sub(r"[\\`*_\[\]<>|~&$!]", r"\\\g<0>", one_line(text, 2000))
    return re.sub(r"@|#(?=\d)|:(?=//)|www(?=\.)", "\\g<0>&#8203;", escaped)
