"""Inputs and outputs as lines of sanitized text. They are produced lazily, so a huge value costs only what is shown."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, TypeAlias

from evaldocket.review.blocks import CALLS, Block, Mark, Marked, Part, Spelled, formatted, parse_as_written, place_marks
from evaldocket.rubrics.attachments import name_in, short_name
from evaldocket.rubrics.checks.parsing import ParseError
from evaldocket.rubrics.values import Json, as_text, dumps
from evaldocket.text import Line, fit, width_of, wrap
from evaldocket.tui.wrap import Piece, cells, flow, rows, shown

CARET = "▲"


def mark_lines(labels: Iterable[str], width: int, indent: int = 0) -> Iterator[Line]:
    for label in dict.fromkeys(labels):
        yield from flow([Piece(f"{CARET} {label}", "mark")], width, indent, hang=2)


def raw_lines(text: str, width: int, marks: Iterable[Mark] = ()) -> Iterator[Line]:
    """Marks with no offset come first. An offset at the end of the text points just after its last character."""
    width = max(width, 1)
    marks = list(marks)
    yield from mark_lines((mark.label for mark in marks if mark.offset is None), width)
    carets = {(min(max(mark.offset, 0), len(text)), mark.label) for mark in marks if mark.offset is not None}
    waiting = sorted(carets, reverse=True)
    start = 0
    for row, end in rows(text, width, width):
        yield [(row, "plain")]
        while waiting and waiting[-1][0] < end:
            offset, label = waiting.pop()
            yield from _caret(min(cells(shown(text[start:offset])), width - 1), label, width)
        start = end


def _caret(column: int, label: str, width: int) -> Iterator[Line]:
    visible = shown(label)
    needed = width if "\n" in label else cells(visible) + 1
    if column + needed < width:
        yield [(" " * column, "plain"), (f"{CARET} {visible}", "mark")]
    elif needed <= column:
        yield [(" " * (column - needed), "plain"), (f"{visible} {CARET}", "mark")]
    else:
        yield [(" " * column, "plain"), (CARET, "mark")]
        yield from flow([Piece(label, "mark")], width)


_ROLES = {"system", "developer", "user", "assistant", "tool", "function", "human", "ai", "model"}
_TEXT_BLOCKS = {"text", "input_text", "output_text"}
_IDENTIFIERS = ("name", "id", "call_id", "tool_call_id", "tool_use_id")
_SAMPLE = 20  # Items looked at to decide what a list is.
_MAX_ARGUMENTS = 50_000  # Characters. Longer arguments stay text, since parsing cannot be done lazily.

Form: TypeAlias = Literal["text", "parts", "value", "member"]


@dataclass
class Turn:
    """A message, or a block or a call inside one. Each of its fields is in the heading or in the body."""

    heading: list[Piece] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)  # Of the marks on what the heading stands for.
    body: list[tuple[Form, str, Json, Marked]] = field(default_factory=list)


def is_message(value: Json) -> bool:
    if not isinstance(value, dict) or not isinstance(role := value.get("role"), str) or role not in _ROLES:
        return False
    return "content" in value or "tool_calls" in value or "function_call" in value


def is_conversation(items: list[Json]) -> bool:
    sample = items[:_SAMPLE]
    return any(is_message(item) or _is_call(item) for item in sample) and all(
        isinstance(item, dict) and ("role" in item or "type" in item) for item in sample
    )


def chat_turn(item: Json, marked: Marked) -> Turn | None:
    """None for what is better shown as plain JSON."""
    if not isinstance(item, dict) or len(item) > _SAMPLE:
        return None
    fields = {key: (value, marked.at(key)) for key, value in item.items()}
    result = Turn(labels=list(marked.labels))

    def take(key: str) -> str:
        value, marks = fields.pop(key)
        result.labels += marks.labels
        return str(value)

    def is_text(key: str) -> bool:
        return key in fields and isinstance(fields[key][0], str)

    def show(form: Form, key: str, value: Json) -> None:
        result.body.append((form, key, value, fields.pop(key)[1]))

    kind = item["type"] if is_text("type") else ""
    if is_text("role"):
        result.heading.append(Piece(take("role"), "speaker", "▌ "))
    elif kind in _TEXT_BLOCKS and is_text("text") and item["text"]:
        take("type")
        show("text", "text", item["text"])
    elif _is_call(item, untyped=True):
        if _wraps_function(item):
            function, marks = fields.pop("function")
            result.labels += marks.labels
            fields = {key: (value, marks.at(key)) for key, value in function.items()} | fields
        result.heading.append(Piece(take("name"), "speaker", "→ "))
        key = "arguments" if "arguments" in fields else "input"
        show("value", key, _parsed(fields[key][0]) if key == "arguments" else fields[key][0])
    elif kind.endswith(("_result", "_call_output")):
        result.heading.append(Piece(take("type"), "speaker", "← "))
    else:
        return None

    if result.heading:
        result.heading += [Piece(f"{key}: {take(key)}", "dim", "  ") for key in ("type", *_IDENTIFIERS) if is_text(key)]
    for key in ("content", "tool_calls", "function_call"):
        value = fields[key][0] if key in fields else None
        if value and key == "content" and isinstance(value, str):
            show("text", key, value)
        elif value and (isinstance(value, list) or _is_call(value, untyped=True)):
            show("parts", key, value)
    for key, (value, _) in list(fields.items()):
        show("member", key, value)
    return result


def _is_call(item: Json, *, untyped: bool = False) -> bool:
    """Inside a message, a name with arguments is a call even with no `type` to say so."""
    if not isinstance(item, dict):
        return False
    if not (untyped or item.get("type") in ("function", "function_call", "tool_use")):
        return False
    return _wraps_function(item) or (isinstance(item.get("name"), str) and ("arguments" in item or "input" in item))


def _wraps_function(item: dict[str, Json]) -> bool:
    function = item.get("function")
    if not isinstance(function, dict) or len(function) > _SAMPLE or function.keys() & item.keys():
        return False
    return isinstance(function.get("name"), str) and "arguments" in function


def _parsed(arguments: Json) -> Json:
    if not isinstance(arguments, str) or len(arguments) > _MAX_ARGUMENTS:
        return arguments
    try:
        value = parse_as_written(arguments)
    except ParseError:
        return arguments  # Broken arguments are what a reviewer needs to see as written.
    return value if isinstance(value, dict) else arguments


# A part yields its own lines, and the parts inside it for `value_lines` to run. Delegating with `yield from` would
# pass every line up through every level of nesting.
_Part: TypeAlias = Iterator["Line | _Part"]

_STEP = 2
_MARK_WITHIN = 6  # Lines. The mark on a longer text goes under its first line, where it is seen without scrolling.


def value_lines(value: Json, width: int, marks: Iterable[Mark] = ()) -> Iterator[Line]:
    if isinstance(value, str):
        yield from raw_lines(value, width, marks)
        return
    width = max(width, 1)
    marks = list(marks)
    yield from mark_lines((mark.label for mark in marks if not mark.pointer), width)
    marked = place_marks(value, (mark for mark in marks if mark.pointer))
    running = [_Layout(width).value(value, marked, 0, [], "")]
    while running:
        for item in running[-1]:
            if not isinstance(item, list):
                running.append(item)
                break
            yield item
        else:
            running.pop()


class _Layout:
    def __init__(self, width: int) -> None:
        self._width = width

    def value(self, value: Json, marked: Marked, indent: int, key: list[Piece], comma: str) -> _Part:
        """`key` is what stands before the value on its first line, and `comma` what follows it."""
        if not isinstance(value, dict | list):
            return self._lines([*key, _scalar(value, comma)], marked.labels, indent)
        if not value:
            return self._lines([*key, Piece(dumps(value) + comma, "punctuation")], marked.labels, indent)
        if (name := name_in(value)) and not marked.inside:
            return self._lines([*key, Piece(short_name(name), "literal", "<", ">" + comma)], marked.labels, indent)
        if isinstance(value, dict):
            if is_message(value) and (message := chat_turn(value, Marked(inside=marked.inside))):
                return self._between("{}", self._turn(message, indent + _STEP), marked, indent, key, comma)
            return self._between("{}", self._members(value, marked, indent + _STEP), marked, indent, key, comma)
        if not marked.inside and (inline := self._on_one_line(value, indent, key, comma)):
            return self._lines(inline, marked.labels, indent)
        if not is_conversation(value):
            return self._between("[]", self._items(value, marked, indent + _STEP), marked, indent, key, comma)
        if indent or marked.labels:
            return self._between("[]", self._turns(value, marked, indent + _STEP), marked, indent, key, comma)
        return self._turns(value, marked, 0)

    def _lines(self, pieces: list[Piece], labels: list[str], indent: int, hang: int = _STEP) -> Iterator[Line]:
        lines = flow(pieces, self._width, indent, hang)
        return self._with_marks(lines, labels, indent) if labels else lines

    def _with_marks(self, lines: Iterator[Line], labels: list[str], indent: int) -> Iterator[Line]:
        head = list(islice(lines, _MARK_WITHIN + 1))
        above = 1 if len(head) > _MARK_WITHIN else len(head)
        yield from head[:above]
        yield from mark_lines(labels, self._width, indent)
        yield from head[above:]
        yield from lines

    def _between(self, pair: str, inner: _Part, marked: Marked, indent: int, key: list[Piece], comma: str) -> _Part:
        yield self._lines([*key, Piece(pair[0], "punctuation")], [], indent)
        yield mark_lines(marked.labels, self._width, indent + _STEP)
        yield inner
        yield self._lines([Piece(pair[1] + comma, "punctuation")], [], indent)

    def _members(self, members: dict[str, Json], marked: Marked, indent: int) -> _Part:
        for count, (name, item) in enumerate(members.items(), 1):
            yield self.value(item, marked.at(name), indent, _key(name), "," if count < len(members) else "")

    def _items(self, items: list[Json], marked: Marked, indent: int) -> _Part:
        for index, item in enumerate(items):
            inside, comma = marked.at(index), "," if index + 1 < len(items) else ""
            if _is_small_and_flat(item) and not inside.labels:
                yield self._hugged(item, inside, indent, comma)
            else:
                yield self.value(item, inside, indent, [], comma)

    def _hugged(self, members: dict[str, Json], marked: Marked, indent: int, comma: str) -> _Part:
        """Braces on lines of their own would take half of a small screen from a list of short objects."""
        for count, (name, item) in enumerate(members.items(), 1):
            opening, step = ([Piece("{ ", "punctuation")], 0) if count == 1 else ([], _STEP)
            pieces = [*opening, *_key(name), _scalar(item, "," if count < len(members) else " }" + comma)]
            yield self._lines(pieces, marked.at(name).labels, indent + step, hang=2 * _STEP - step)

    def _on_one_line(self, items: list[Json], indent: int, key: list[Piece], comma: str) -> list[Piece] | None:
        room = self._width - indent
        if len(items) > room or any(isinstance(item, dict | list) for item in items):
            return None
        scalars = [*(_scalar(item, ", ") for item in items[:-1]), _scalar(items[-1], "")]
        pieces = [*key, Piece("[", "punctuation"), *scalars, Piece("]" + comma, "punctuation")]
        for text, _, before, after in pieces:
            if len(text) > room or "\n" in text:
                return None
            room -= len(before) + cells(shown(text)) + len(after)
        return pieces if room >= 0 else None

    def _turns(self, items: list[Json], marked: Marked, indent: int) -> _Part:
        for index, item in enumerate(items):
            if index and isinstance(item, dict) and "role" in item:
                yield []
            yield self._part(item, marked.at(index), indent)

    def _part(self, item: Json, marked: Marked, indent: int) -> _Part:
        turn = chat_turn(item, marked)
        return self._turn(turn, indent) if turn else self.value(item, marked, indent, [], "")

    def _turn(self, turn: Turn, indent: int) -> _Part:
        labels = turn.labels
        if turn.heading:
            yield self._lines(turn.heading, labels, indent)
            labels, indent = [], indent + _STEP
        for form, name, value, marked in turn.body:
            if form == "text":
                yield self._lines([Piece(value, "plain")], labels + marked.labels, indent, hang=0)
                labels = []
            elif form != "parts":
                yield self.value(value, marked, indent, _key(name) if form == "member" else [], "")
            elif isinstance(value, list):
                yield mark_lines(marked.labels, self._width, indent)
                yield self._turns(value, marked, indent)
            else:
                yield self._part(value, marked, indent)


def _is_small_and_flat(value: Json) -> bool:
    if not isinstance(value, dict) or not 0 < len(value) <= 8 or is_message(value) or name_in(value):
        return False
    return not any(isinstance(item, dict | list) for item in value.values())


def _key(name: str) -> list[Piece]:
    return [Piece(name, "key", '"', '": ')]


def _scalar(value: Json, comma: str) -> Piece:
    if isinstance(value, str):
        return Piece(value, "string", '"', '"' + comma)
    if isinstance(value, Spelled):
        return Piece(value.text, "number", "", comma)
    if type(value) is int:
        return Piece(str(value), "number", "", comma)
    return Piece(dumps(value), "number" if isinstance(value, float) else "literal", "", comma)


__all__ = ["Line", "Mark", "raw_lines", "value_lines"]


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


def lit_across(lines: list[Line], sought: re.Pattern[str]) -> Iterator[Line]:
    """The same for a page's text under its heading, where a match may run on into the next line."""
    yield lines[0]
    line: Line = []
    for text, role in lit([("\n".join("".join(text for text, _ in each) for each in lines[1:]), "plain")], sought):
        first, *rest = text.split("\n")
        line.append((first, role))
        for each in rest:
            yield line
            line = [(each, role)]
    yield line


def _part_lines(block: Block, part: Part, width: int, raw: bool) -> Iterator[Line]:
    value, marks = part.value, list(part.marks)
    if block.role in CALLS and not marks and 0 < len(text := as_text(value)) <= width:
        return raw_lines(text, width)
    if block.role == "page":
        return raw_lines(value, width)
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
