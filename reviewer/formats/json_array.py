"""A JSON array of records, or records written one after another over several lines each. Both are streamed."""

import json
import re
from collections.abc import Iterator

from evaldocket.formats.json_scanner import Scanner
from evaldocket.formats.objects import entries
from evaldocket.formats.source import Entry, Source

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
    return entries(source, Scanner(source).top_level())
