"""JSON as logs hold it: read leniently, within the limits, and written so that it comes back equal."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from typing import TextIO

from evaldocket.rubrics.errors import RecordError
from evaldocket.rubrics.values import MAX_INTEGER_DIGITS, MAX_NESTING, Json, dumps, nested_deeper

TOO_DEEP = f"nesting is over the limit of {MAX_NESTING} levels; flatten the value, or store it as text"
_TOO_LONG = f"an integer is over the limit of {MAX_INTEGER_DIGITS:,} digits; store it as text"

# What the encoder leaves bare, though a terminal acts on it or UTF-8 cannot hold it.
_UNSAFE = re.compile("[\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def parse(text: str) -> Json:
    """The value of a text. Raises JSONDecodeError where it is not JSON, and RecordError where it is refused."""
    try:
        value = _LENIENT.decode(text)
    except RecursionError:
        raise RecordError(TOO_DEEP) from None
    if text.count("[") + text.count("{") > MAX_NESTING and nested_deeper(value):
        raise RecordError(TOO_DEEP)
    return value


def _integer(digits: str) -> int:
    if len(digits.lstrip("-")) > MAX_INTEGER_DIGITS:
        raise RecordError(_TOO_LONG)
    return int(digits)


def _object(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    value = dict(pairs)
    if len(value) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise RecordError(f"the key {quoted(key)} appears twice in one object; remove or rename one")
    return value


_LENIENT = json.JSONDecoder(strict=False, parse_int=_integer, object_pairs_hook=_object)


def syntax_fault(error: json.JSONDecodeError) -> str:
    """What the parser met, in words that can follow "not JSON: "."""
    before, after = error.doc[: error.pos].rstrip()[-1:], error.doc[error.pos : error.pos + 1]
    if not after or error.msg.startswith("Unterminated"):
        return "the record stops before its end"
    if before == "," and after in "}]":
        return f'a comma stands before the closing "{after}"'
    if error.msg == "Extra data":
        return "more text follows the record"
    return f"{error.msg[0].lower()}{error.msg[1:]} at {quoted(error.doc[error.pos : error.pos + 20])}"


def safe_dumps(value: Json) -> str:
    """One line of JSON that any UTF-8 stream can take and no terminal acts on."""
    text = dumps(value)
    if text.isascii() and "\x7f" not in text:
        return text
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def quoted(value: Json, limit: int = 60) -> str:
    """A value, short enough for a message."""
    text = safe_dumps(value)
    return text if len(text) <= limit else text[:limit] + "…"


def write_json_array(rows: Iterable[dict[str, Json]], out: TextIO) -> int:
    """Like `write_jsonl`, as one array, which is also YAML."""
    count = 0
    for count, row in enumerate(rows, 1):
        out.write(("[\n" if count == 1 else ",\n") + safe_dumps(row))
    out.write("\n]\n" if count else "[]\n")
    return count


def write_jsonl(rows: Iterable[dict[str, Json]], out: TextIO) -> int:
    """Writes a line for each row, and returns how many."""
    count = 0
    for row in rows:
        out.write(safe_dumps(row) + "\n")
        count += 1
    return count
