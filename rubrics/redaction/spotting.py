"""Finding values in a text that may be JSON, a URL or HTML, where an escape can stand in a value or right before it."""

import html
import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from evaldocket.rubrics.record import PLACEHOLDER
from evaldocket.rubrics.redaction.kinds import PATTERN, Finder

_UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_MADE_OF_DIGITS = ("iban", "card", "phone")
# Full-width signs, and other spaces and dashes, as ASCII. Each stays one character, so that places do not move.
_NARROW = {n: n - 0xFEE0 for n in range(0xFF01, 0xFF5F)} | str.maketrans(
    dict.fromkeys("\u2007\u2009\u202f\u3000", " ") | dict.fromkeys("\u2010\u2011\u2012\u2013\u2212\u30fc", "-")
)
_ESCAPE = re.compile(r'\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt])')
_ENCODED = re.compile(
    r"%(?:25)*[0-7][0-9a-fA-F]|(?:%[89a-fA-F][0-9a-fA-F]){2,4}|&(?:amp;)?(?:#\d{1,7}|#[xX]\w{1,6}|[a-z]{2,8});"
)
_JSON, _JSON_IN_JSON = re.compile(r'[{\[]\s*"'), re.compile(r'[{\[](?:\s|\\n)*\\"')
_BEFORE_A_VALUE, _AFTER_A_VALUE = re.compile(r'(?:"\s*:|[\[,])\s*\Z'), re.compile(r"\s*[,\]}]")
_QUOTE = re.compile(r'\\.|"', re.DOTALL)


class Spotted(NamedTuple):
    start: int
    end: int
    kind: str
    value: str  # In one spelling for all.
    written: str  # As a reader sees it, with its escapes undone.


def spotted(text: str, finders: Sequence[tuple[str, Finder]]) -> list[Spotted]:
    """In the order of the text, and none within another or within a placeholder."""
    found: list[Spotted] = []
    taken = bytearray(len(text))
    for view, place in _views(text):
        view = PLACEHOLDER.sub(_blank, view)
        narrow = view if view.isascii() else view.translate(_NARROW)
        for kind, find in finders:
            seen = view if kind == PATTERN else narrow
            for start, end, value in find(_UUID.sub(_blank, seen) if kind in _MADE_OF_DIGITS else seen):
                first, last = place(start), place(end)
                if taken.find(1, first, last) < 0 and "\0\0" not in view[start:end]:
                    taken[first:last] = b"\1" * (last - first)
                    found.append(Spotted(first, last, kind, value, view[start:end]))
    return sorted(found)


def bare_numbers(text: str, found: Sequence[Spotted]) -> Iterator[bool]:
    """For each value, whether it is a number of a JSON text, whose placeholder needs quotes."""
    inside, at, is_json = False, 0, any(each.written.isdecimal() for each in found) and bool(_JSON.search(text))
    for each in found:
        if is_json:
            inside ^= sum(quote[0] == '"' for quote in _QUOTE.finditer(text, at, each.start)) % 2 == 1
            at = each.start
        alone = _BEFORE_A_VALUE.search(text[max(each.start - 40, 0) : each.start]) and _AFTER_A_VALUE.match(
            text, each.end
        )
        yield bool(is_json and not inside and each.written.isdecimal() and alone)


def _blank(found: re.Match[str]) -> str:
    return "\0" * len(found[0])


def _views(text: str) -> list[tuple[str, Callable[[int], int]]]:
    """The likeliest reading of its escapes, then the others. Each comes with the way back to a place in the text."""
    views: list[tuple[str, Callable[[int], int]]] = [(text, int)]
    if "\\" in text:
        depth = 2 if _JSON_IN_JSON.search(text) else 1 if _JSON.search(text) else 0
        while len(views) < depth + 2 and _ESCAPE.search(views[-1][0]):
            views.append(_unescaped(*views[-1], _ESCAPE, lambda escape: str(json.loads(f'"{escape}"'))))
        views = views[min(depth, len(views) - 1) :]
    if ("%" in text or "&" in text) and _ENCODED.search(views[0][0]):
        views.append(_unescaped(*views[0], _ENCODED, _decoded))
    return views


def _decoded(escape: str) -> str:
    if escape[0] == "&":
        return html.unescape(escape.replace("&amp;", "&") if escape != "&amp;" else escape) or " "
    return unquote(re.sub(r"^%(?:25)+(?=..)", "%", escape))


def _unescaped(
    text: str, outer: Callable[[int], int], pattern: re.Pattern[str], decode: Callable[[str], str]
) -> tuple[str, Callable[[int], int]]:
    ends, shifts = [0], [0]

    def read(escape: re.Match[str]) -> str:
        shifts.append(shifts[-1] + len(escape[0]) - len(meant := decode(escape[0])))
        ends.append(escape.end() - shifts[-1])
        return meant

    return pattern.sub(read, text), lambda at: outer(at + shifts[bisect_right(ends, at) - 1])
