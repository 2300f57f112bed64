"""JSON Lines: a record on each line."""

import json
import re
from collections.abc import Iterable, Iterator

from evaldocket.formats.json_text import parse, syntax_fault
from evaldocket.formats.objects import entries
from evaldocket.formats.source import Entry, Source
from evaldocket.rubrics.errors import RecordError
from evaldocket.rubrics.values import Json

_OBJECT = re.compile(r'\s*\{\s*["}]')


def recognises(source: Source) -> bool:
    if _OBJECT.match(source.head) or source.suffix in (".jsonl", ".ndjson", ".json"):
        return True
    # A log may open with a banner or half a line.
    lines = source.head.strip().split("\n")
    return source.suffix not in (".csv", ".tsv") and 2 * sum(bool(_OBJECT.match(line)) for line in lines) >= len(lines)


def read(source: Source) -> Iterator[Entry]:
    return entries(source, lambda: _lines(source.lines()))


def read_live(source: Source, lines: Iterable[bytes]) -> Iterator[Entry]:
    """Each line as soon as it is there. A byte that is not UTF-8 is kept, and is then a PARSE_ERROR in an output."""
    return entries(source, lambda: _lines(line.decode(errors="surrogateescape") for line in lines), live=True)


def _lines(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(lines, 1):
        # Files that were joined with `cat` keep their byte-order marks.
        text = line.rstrip("\r\n").removeprefix("\ufeff")
        if text and not text.isspace():
            yield number, text


def values_in(source: Source) -> Iterator[tuple[int, Json]]:
    """Each line's number and value, for a file in which one bad line spoils the whole."""
    for number, text in _lines(source.lines()):
        source.check_size(number, text)
        try:
            yield number, parse(text)
        except json.JSONDecodeError as error:
            raise source.error(number, f"not JSON: {syntax_fault(error)}; mend the line or remove it") from None
        except RecordError as error:
            raise source.error(number, str(error)) from None
