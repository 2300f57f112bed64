"""A JSON value as highlighted lines, with any chat messages in it as a conversation."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeAlias

from evaldocket.rubrics.values import Json, dumps
from evaldocket.tui.documents import chat
from evaldocket.tui.documents.marks import mark_lines
from evaldocket.tui.documents.raw import raw_lines
from evaldocket.tui.documents.wrapping import Line, Piece, cells, flow, shown
from evaldocket.views.showing.blocks import Mark
from evaldocket.views.showing.numbers import Spelled
from evaldocket.views.showing.placing import Marked, place_marks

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
        if isinstance(value, dict):
            if chat.is_message(value) and (message := chat.turn(value, Marked(inside=marked.inside))):
                return self._between("{}", self._turn(message, indent + _STEP), marked, indent, key, comma)
            return self._between("{}", self._members(value, marked, indent + _STEP), marked, indent, key, comma)
        if not marked.inside and (inline := self._on_one_line(value, indent, key, comma)):
            return self._lines(inline, marked.labels, indent)
        if not chat.is_conversation(value):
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
        turn = chat.turn(item, marked)
        return self._turn(turn, indent) if turn else self.value(item, marked, indent, [], "")

    def _turn(self, turn: chat.Turn, indent: int) -> _Part:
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
    if not isinstance(value, dict) or not 0 < len(value) <= 8 or chat.is_message(value):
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
