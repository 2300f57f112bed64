"""Wrapping text to a width in terminal cells. No step looks further ahead than about one line."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from rich.cells import cell_len

from evaldocket.rubrics.sanitize import sanitize
from evaldocket.text import Line

_JOINER, _AS_EMOJI = "\u200d", "\ufe0f"
_WORTH_STARTING = 12  # With fewer cells left on a line, a long piece starts on the next.


def shown(text: str) -> str:
    return text if text.isprintable() else sanitize(text).replace("\t", "    ")


def cells(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


class _Widths(dict[str, int]):
    """The most cells that each character can take once it is shown."""

    def __missing__(self, character: str) -> int:
        self[character] = 1 if character == _AS_EMOJI else cells(shown(character))
        return self[character]


_width = _Widths().__getitem__


def rows(text: str, first: int, rest: int) -> Iterator[tuple[str, int]]:
    """Rows as shown, each with the index at which the next begins. The first has `first` cells, the others `rest`."""
    start, room = 0, first
    while start <= len(text):
        # Combining marks take no cell, so a row can hold more characters than cells.
        window, newline, _ = text[start : start + 2 * room + 1].partition("\n")
        if window.isascii() and window.isprintable():
            fit = room
        else:
            fit = bisect_right(list(accumulate(map(_width, window))), room)
        if fit >= len(window) and (newline or start + len(window) == len(text)):
            row, start = shown(window), start + len(window) + 1
        elif fit == 0:
            row, start = "…", start + 1  # The line is narrower than this one character.
        else:
            end, dropped = _break(window, min(fit, len(window) - 1))
            row, start = shown(window[:end]), start + end + dropped
        yield row, start
        room = rest


def _break(window: str, fit: int) -> tuple[int, int]:
    """Where a row ends, and how many characters (one space, or none) the break stands for."""
    space = window.rfind(" ", 0, fit + 1)
    # Chinese and Japanese break anywhere, so a distant space is not worth a short row.
    if space > 0 and (space == fit or _width(window[fit]) < 2) and not window[:space].isspace():
        return space, 1
    end = fit
    while end and (window[end] == _AS_EMOJI or window[end - 1] == _JOINER or not _width(window[end])):
        end -= 1  # Keep an accent with its letter, and a joined emoji whole.
    return end or fit, 0


class Piece(NamedTuple):
    """Text of any length, between a few characters of punctuation that stay with it."""

    text: str
    role: str
    before: str = ""
    after: str = ""


def flow(pieces: Iterable[Piece], width: int, indent: int = 0, hang: int = 0) -> Iterator[Line]:
    """The pieces one after another, wrapped. Lines after the first are indented by `hang` more."""
    # Deep nesting stops indenting, to leave room for the text.
    indent = min(indent, width // 3)
    margin = min(indent + hang, width // 2)
    line, used = _blank(indent), indent
    for text, role, before, after in pieces:
        if width - margin <= len(before) + len(after):
            text, before, after = before + text + after, "", ""
        frame = len(before) + len(after)
        whole = shown(text) if len(text) <= width and "\n" not in text else None
        needed = width + 1 if whole is None else cells(whole) + frame
        if used > margin and width - used < min(needed, _WORTH_STARTING):
            yield line
            line, used = _blank(margin), margin
        if before:
            line.append((before, "punctuation"))
        if whole is None or used + needed > width:
            wrapped = rows(text, width - used - frame, width - margin - len(after))
            whole, _ = next(wrapped)
            for row, _ in wrapped:
                line.append((whole, role))
                yield line
                line, used, whole = _blank(margin), margin - len(before), row
        line.append((whole, role))
        if after:
            line.append((after, "punctuation"))
        used += cells(whole) + frame
    yield line


def _blank(indent: int) -> Line:
    return [(" " * indent, "plain")] if indent else []
