"""A JSON array of records, or records written one after another over several lines each. Both are streamed."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import IO

from evaldocket.formats.json_scanner import Scanner
from evaldocket.formats.objects import entries
from evaldocket.formats.source import Entry, Source
from evaldocket.rubrics.wording import choose_from

_NAMED = 40  # Paths that are kept, to suggest one.
_UNFINISHED_LINE = re.compile(r"^[ \t]*(\{.*[^}\s]|\{)[ \t\r]*\n", re.MULTILINE)


def recognises(source: Source) -> bool:
    head = source.head.lstrip()
    if head.startswith("["):
        lines_follow = re.match(r"\[.*\]\s*\n\s*\{", head)
        return not lines_follow and (source.suffix == ".json" or bool(re.match(r"\[\s*([{\]]|$)", head)))
    if not head.startswith("{") or not (unfinished := _UNFINISHED_LINE.search(head)):
        return False
    # Either a record that goes on below, or a damaged line of JSON Lines, which can be skipped on its own.
    try:
        json.JSONDecoder().raw_decode(head, unfinished.start(1))
    except (ValueError, RecursionError):
        return bool(re.match(r"\{\s*\n\s*[^\s{]", head))
    return True


def read(source: Source) -> Iterator[Entry]:
    return entries(source, lambda: Scanner(source).top_level())


def narrowed(source: Source, path: str, scratch: IO[bytes]) -> Source:
    """The array at a dotted path, as a file of its own in which every record is still on its line."""
    if source.is_zip or not source.head.lstrip().startswith(("{", "[")):
        raise source.error(1, "--records is for JSON, and this file is not; leave it out")
    scanner, met, line, opening = Scanner(source), dict[str, bool](), 1, "["
    while scanner.peek():
        for at, text in _items_at(scanner, path, "", met):
            scratch.write((opening + "\n" * (at - line) + text).encode("utf-8", "surrogatepass"))
            line, opening = at + text.count("\n"), ","
    if not met.get(path):
        arrays = [name for name, is_array in met.items() if is_array]
        advice = choose_from(path, arrays or met) if met else "leave it out"
        raise source.error(1, f'--records "{path}" names no array in this file; {advice}')
    scratch.write(b"]" if opening == "," else b"[]")
    return Source(scratch, source.name, replace(source.options, encoding="utf-8"))


def _items_at(scanner: Scanner, path: str, here: str, met: dict[str, bool]) -> Iterator[tuple[int, str]]:
    """`met` gains each path on the way, and whether it holds an array."""
    mark = scanner.peek()
    if here and (len(met) < _NAMED or here == path):
        met[here] = met.get(here) or mark == "["
    if here == path and mark == "[":
        yield from (scanner.value() for _ in scanner.items())
    elif mark in ("{", "[") and (not here or path.startswith(f"{here}.")):
        for key in scanner.members() if mark == "{" else (str(n) for n, _ in enumerate(scanner.items())):
            yield from _items_at(scanner, path, f"{here}.{key}" if here else key or ".", met)
    else:
        scanner.skip()
