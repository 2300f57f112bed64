"""A block of a case as lines."""

import re
from collections.abc import Iterator
from contextlib import suppress

from evaldocket.rubrics.checks.parsing import ParseError
from evaldocket.rubrics.values import Json, as_text, dumps
from evaldocket.tui.documents.marks import mark_lines
from evaldocket.tui.documents.raw import raw_lines
from evaldocket.tui.documents.trees import value_lines
from evaldocket.views.lines import Line, fit, width_of, wrap
from evaldocket.views.showing.blocks import CALLS, Block, Mark, Part
from evaldocket.views.showing.numbers import parse_as_written
from evaldocket.views.showing.prose import formatted

_SIGNS = {"result": ("← ", "speaker"), "error": ("✗ ", "error")}


def block_lines(block: Block, width: int, *, folded: bool, raw: bool) -> Iterator[Line]:
    if block.role == "remark":
        yield from wrap([(block.text, "dim")], width)
        return
    if block.title:
        yield heading(block, width, folded=folded)
    yield from mark_lines(block.labels, width)
    margin: Line = [("  ", "plain")] if block.number else []
    for part in block.parts:
        lead = [*margin, *([_SIGNS[part.label]] if part.label else [])]
        room = max(width - width_of(lead), 4)
        hidden = folded and not part.stays
        for line in [[(fit(as_text(part.value), room), "dim")]] if hidden else _part_lines(block, part, room, raw):
            yield lead + line
            lead = [(" " * width_of(lead), "plain")] if lead else []


def heading(block: Block, width: int, *, folded: bool = False) -> Line:
    fold = " ▸ folded" * folded
    if not block.number:
        return rule_line(block.title + fold, width)
    sign = f"{'→' if block.role in CALLS else '▌'} {block.number} "
    title = fit(sign + block.title, width - len(fold)).rstrip()
    return [(title, "error" if block.failed else "speaker"), (fold, "dim")]


def rule_line(title: str, width: int) -> Line:
    line = [(f"┄ {fit(title, width - 3).rstrip()} ", "dim")]
    return [*line, ("┄" * (width - width_of(line)), "dim")]


def response_lines(output: Json, width: int, marks: list[Mark], *, raw: bool, prose: bool = False) -> Iterator[Line]:
    if not isinstance(output, str):
        return raw_lines(dumps(output), width, marks) if raw else value_lines(output, width, marks)
    if not output:
        return iter([[("(empty)", "dim")]])
    if not raw:
        with suppress(ParseError):
            return value_lines(parse_as_written(output), width, marks)
    return _prose_lines(output, width, marks) if prose and not raw else raw_lines(output, width, marks)


def lit(line: Line, sought: re.Pattern[str]) -> Line:
    """With each match picked out. The pattern is one group."""
    return [(each, "found" if n % 2 else role) for text, role in line for n, each in enumerate(sought.split(text))]


def _part_lines(block: Block, part: Part, width: int, raw: bool) -> Iterator[Line]:
    value, marks = part.value, list(part.marks)
    if block.role in CALLS and not marks and 0 < len(text := as_text(value)) <= width:
        return raw_lines(text, width)
    if block.role == "input" and isinstance(value, str):
        return raw_lines(value, width, marks) if raw else _prose_lines(value, width, marks)
    as_written = raw and (block.role == "output" or isinstance(value, str))
    return response_lines(value, width, marks, raw=as_written, prose=part.prose)


def _prose_lines(text: str, width: int, marks: list[Mark]) -> Iterator[Line]:
    if (paragraphs := formatted(text)) is None:
        yield from raw_lines(text, width, marks)
        return
    yield from mark_lines((mark.label for mark in marks), width)
    for lead, pieces in paragraphs:
        lead = lead[-(width // 2) :]
        for line in wrap(pieces, width - len(lead)):
            yield [(lead, "dim"), *line]
            lead = re.sub("[^│]", " ", lead)
