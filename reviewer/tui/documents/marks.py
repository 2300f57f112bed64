"""Marks as lines."""

from collections.abc import Iterable, Iterator

from evaldocket.tui.documents.wrapping import Line, Piece, flow

CARET = "▲"


def mark_lines(labels: Iterable[str], width: int, indent: int = 0) -> Iterator[Line]:
    for label in dict.fromkeys(labels):
        yield from flow([Piece(f"{CARET} {label}", "mark")], width, indent, hang=2)
