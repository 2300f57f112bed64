"""A response as it was received, with a caret under each character that a mark names."""

from collections.abc import Iterable, Iterator

from evaldocket.tui.documents.marks import CARET, mark_lines
from evaldocket.tui.documents.wrapping import Line, Piece, cells, flow, rows, shown
from evaldocket.views.showing.blocks import Mark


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
