"""A release decision, for a terminal or a pull request."""

import re
import shlex
from collections.abc import Iterator

from evaldocket.flags import DEFAULT_STORE
from evaldocket.rubrics.inert import inert, one_line
from evaldocket.rubrics.values import Json
from evaldocket.scoring.deciding import ESCALATE, FOUND, HOLD, PASSED, SHIP, SKIPPED, WAIVED, WARN, Check
from evaldocket.scoring.gate import Decision
from evaldocket.views.holdout import draw_holdout, holdout_in_words
from evaldocket.views.lines import Page, plural, wrap
from evaldocket.views.reasons import Reason, reasons_of

_ROLES = {SHIP: "good", HOLD: "error", ESCALATE: "warning"}
_HEADINGS = {
    HOLD: "Hold",
    ESCALATE: "Escalate",
    WAIVED: "Waived",
    WARN: "Warnings",
    FOUND: "Found",
    PASSED: "Passed",
    SKIPPED: "Not evaluated",
}


def _command(check: Check, store: str | None) -> str | None:
    # A URL is left to EVALDOCKET_STORE: without its password it would not work, and with it, it must not be printed.
    named = ["--store", store] if store and store != DEFAULT_STORE and "://" not in store else []
    words = ["evaldocket", "review", *named, "--screen", check.screen]
    return None if check.cases is None else shlex.join([*words, "--filter", str(check.cases)])


def _sections(decided: Decision) -> dict[str, list[Reason]]:
    reasons = list(reasons_of(decided.checks))
    return {level: [reason for reason in reasons if reason.check.level == level] for level in _HEADINGS}


def without_commands(text: str) -> str:
    """The text for a reader with no terminal: without its sentences that say what to type."""
    sentences = re.split(r"(?<=\.) (?=[A-Z`])", text)
    return " ".join(each for each in sentences if not re.search(r"`(evaldocket |gate: )", each))


def plain_reasons(decided: Decision) -> dict[str, list[str]]:
    """By level, for a reader with no terminal."""

    def said(reason: Reason) -> str:
        if reason.check.kind == "no baseline":
            return "No earlier version was compared, so this says nothing about regressions."
        return without_commands(reason.text) or reason.text

    return {level: list(map(said, reasons)) for level, reasons in _sections(decided).items()}


def gate_json(decided: Decision, store: str | None) -> dict[str, Json]:
    details = [
        {"level": each.check.level, "text": each.text, "command": _command(each.check, store)}
        for each in reasons_of(decided.checks)
    ]
    checks = [
        {"kind": each.kind, "name": each.name, "level": each.level, "bar": each.bar}
        | {"figure": each.figure and each.figure.to_json(), "more_labels": each.facts.get("more")}
        for each in decided.checks
        if each.bar is not None
    ]
    return {"decision": decided.decision, "outputs": decided.outputs, "details": details, "checks": checks}


def _subject(decided: Decision) -> str:
    against = f" against {decided.baseline}" if decided.baseline else ""
    return f"{decided.subject}{against}, {plural(decided.outputs, 'output')}"


def draw_gate(page: Page, decided: Decision, store: str | None) -> None:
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


def markdown(decided: Decision, store: str | None) -> Iterator[str]:
    yield f"## {decided.decision.capitalize()}: {_text(_subject(decided))}"
    for level, reasons in _sections(decided).items():
        if reasons:
            yield f"\n**{_HEADINGS[level]}**\n"
        for reason in reasons:
            yield f"- {_text(reason.text)}"
            if command := _command(reason.check, store):
                fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", command))])
                yield from (f"  {line}" for line in (f"{fence}sh", *inert(command).split("\n"), fence))
    if decided.holdout:
        yield f"\nHoldout: {holdout_in_words(decided.holdout)}"


def _text(text: str) -> str:
    """Nothing in it can become markup. A zero-width space keeps a name from becoming a mention or a link."""
    escaped = re.sub(r"[\\`*_\[\]<>|~&$!]", r"\\\g<0>", one_line(text, 2000))
    return re.sub(r"@|#(?=\d)|:(?=//)|www(?=\.)", "\\g<0>&#8203;", escaped)
