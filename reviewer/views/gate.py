"""A release decision, for a terminal or a pull request."""

import re
from collections.abc import Iterator

from reviewer.inert import inert, one_line
from reviewer.scoring.gate import ESCALATE, HOLD, PASSED, SHIP, SKIPPED, WARN, Decision
from reviewer.views.holdout import draw_holdout, holdout_in_words
from reviewer.views.lines import Page, plural, wrap

_ROLES = {SHIP: "good", HOLD: "error", ESCALATE: "warning"}
_HEADINGS = {HOLD: "Hold", ESCALATE: "Escalate", WARN: "Warnings", PASSED: "Passed", SKIPPED: "Not evaluated"}


def _subject(decided: Decision) -> str:
    against = f" against {decided.baseline}" if decided.baseline else ""
    return f"{decided.subject}{against}, {plural(decided.outputs, 'output')}"


def draw_gate(page: Page, decided: Decision, store: str | None) -> None:
    page.say(f"{decided.decision.upper()}: {_subject(decided)}", _ROLES[decided.decision])
    for level, heading in _HEADINGS.items():
        if decided.at(level):
            page.heading(heading)
        for reason in decided.at(level):
            for line in wrap([(f"- {reason.text}", "plain")], page.width, 2):
                page.add(line)
            if command := reason.command(store):
                page.add([(f"  {command}", "dim")])  # In one piece, to be copied.
    draw_holdout(page, decided.holdout)


def markdown(decided: Decision, store: str | None) -> Iterator[str]:
    yield f"## {decided.decision.capitalize()}: {_text(_subject(decided))}"
    for level, heading in _HEADINGS.items():
        if decided.at(level):
            yield f"\n**{heading}**\n"
        for reason in decided.at(level):
            yield f"- {_text(reason.text)}"
            if command := reason.command(store):
                fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", command))])
                yield from (f"  {line}" for line in (f"{fence}sh", *inert(command).split("\n"), fence))
    if decided.holdout:
        yield f"\nHoldout: {holdout_in_words(decided.holdout)}"


def _text(text: str) -> str:
    """Nothing in it can become markup. A zero-width space keeps a name from becoming a mention or a link."""
    escaped = re.sub(r"[\\`*_\[\]<>|~&$!]", r"\\\g<0>", one_line(text, 2000))
    return re.sub(r"@|#(?=\d)|:(?=//)|www(?=\.)", "\\g<0>&#8203;", escaped)
