"""What a table's cell means, and writing CSV in which no cell can become a formula."""

import csv
import json
import math
import re
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import TextIO

from evaldocket.formats.fields import FIELDS, JUDGEMENTS, REQUIRED, field_named
from evaldocket.formats.json_text import parse, quoted, safe_dumps, syntax_fault
from evaldocket.rubrics.errors import RecordError
from evaldocket.rubrics.record import SHAPES, are_rulings
from evaldocket.rubrics.sanitize import sanitize
from evaldocket.rubrics.values import Json, pack, unpack

# What a table's cell means. Reading and writing both go by this, so that an export imports back.

JSON_CELLS = "_json_cells"  # Lists the cells of its row that are written as JSON, because text could not carry them.
OTHER_KEYS = "_other_keys"  # An object of the unknown keys whose names could not be a header.
GUARD = "'"  # Makes a spreadsheet take a cell as text.

# Spreadsheets skip leading blanks, and some take the full-width signs too. A program that splits rows at another
# separator than the comma ignores our quotes, so for it a cell also begins after each separator and line break.
_SIGN, _SEPARATOR = "[=+\\-@＝＋－＠]", r"[;|\t\r\n\v\f\x85\u2028\u2029]"
_FORMULA = re.compile(rf"[\t\r\n]|[\s\x00-\x1f\ufeff]*{_SIGN}")
_STRETCH = re.compile(rf'{_SEPARATOR}[\s\x00-\x1f\ufeff"]*+({_SIGN})?')
_GUARDS = re.compile(rf"(?:^|(?<={_SEPARATOR})){GUARD}(?=[\s\x00-\x1f\ufeff\"=+\-@＝＋－＠])")

ABSENT = object()

_RAW = ("output", "repaired")
MAY_HOLD_JSON = ("input", "gold", "provenance", "slices", "grades", "votes", OTHER_KEYS)


def guarded(text: str) -> str:
    """The text with a guard wherever a spreadsheet could find a formula in it."""

    def guard(stretch: re.Match[str]) -> str:
        return re.sub(_SEPARATOR, rf"\g<0>{GUARD}", stretch[0]) if stretch[1] else stretch[0]

    return GUARD * bool(_FORMULA.match(text)) + _STRETCH.sub(guard, text)


def guarded_json(text: str) -> str:
    """The same value with no formula in it. JSON has separators only inside its strings, where they can be escaped."""

    def escape(stretch: re.Match[str]) -> str:
        return re.sub(_SEPARATOR, lambda each: f"\\u{ord(each[0]):04x}", stretch[0]) if stretch[1] else stretch[0]

    return _STRETCH.sub(escape, text)


def unguarded(cell: str) -> str:
    """What `guarded` was given, for a cell that comes back in a sheet."""
    bare = _GUARDS.sub("", cell)
    return bare if guarded(bare) == cell else cell


def value_of(field: str, cell: str) -> Json:
    """The value that a cell gives a field or an unknown key, or ABSENT."""
    kind, dot, _ = field.partition(".")
    text = cell.strip()
    if not text and kind not in ("input", "output"):
        return "" if dot and kind in JUDGEMENTS and field.count(".") > 1 else ABSENT
    if field in _RAW:
        return cell
    if field in MAY_HOLD_JSON or (dot and kind in ("input", "output", "gold")):
        if text.startswith(("{", "[")):
            with suppress(json.JSONDecodeError):
                return parse(text)
        return cell
    if (fits := are_rulings if field == "rulings" else SHAPES.get(field)) and text.startswith(("{", "[")):
        with suppress(json.JSONDecodeError, RecordError):
            if fits(value := parse(text)):
                return value
    return text


def json_in(column: str, cell: str) -> Json:
    try:
        return parse(cell.removeprefix(GUARD))
    except json.JSONDecodeError as error:
        raise RecordError(
            f"the {quoted(column)} cell is not JSON: {syntax_fault(error)}; fix it, or take it out of {JSON_CELLS}"
        ) from None


_UNWRITABLE = re.compile("[\x00\ud800-\udfff]")
_TYPED = ("attempt", "latency_ms", "cold", "retries", "intended_valid")  # Read back from text by their field.


def write_csv(rows: Iterable[dict[str, Json]], out: TextIO) -> int:
    """Writes rows for people to read, a column for each key, and returns how many."""
    on_screen = out.isatty()

    def cell(value: Json) -> str:
        if not isinstance(value, str):
            return "" if value is None else _json_cell(value)
        text = sanitize(value) if on_screen else _UNWRITABLE.sub(lambda found: sanitize(found[0]), value)
        return guarded(text)

    with _Spool() as spool:
        for row in rows:
            spool.add({key: cell(value) for key, value in row.items()})
        return spool.write({key: cell(key) for key in spool.keys}, out)


def write_records_csv(rows: Iterable[dict[str, Json]], out: TextIO) -> int:
    """Writes rows of `Record.to_json()` so that they import back as equal records, and returns how many."""
    with _Spool() as spool:
        for row in rows:
            spool.add(_record_cells(row))
        fields = [name for name in FIELDS if name in spool.keys or name in REQUIRED]
        unknown = [name for name in spool.keys if name not in FIELDS and name != JSON_CELLS]
        return spool.write({name: name for name in (*fields, *unknown, JSON_CELLS)}, out)


def _record_cells(row: dict[str, Json]) -> dict[str, str]:
    cells, encoded, others = {}, [], {}
    for key, value in row.items():
        if not _can_head_a_column(key):
            others[key] = value
        elif isinstance(value, str) and _is_plain(value) and value_of(key, value) == value:
            cells[key] = value
        else:
            cells[key] = _json_cell(value)
            if not _reads_unlisted(key, value):
                encoded.append(key)
    if others:
        cells[OTHER_KEYS] = _json_cell(others)
    if encoded:
        cells[JSON_CELLS] = _json_cell(encoded)
    return cells


def _reads_unlisted(key: str, value: Json) -> bool:
    """Whether a JSON cell gives back its value without being named among the row's JSON cells."""
    if key in _TYPED:
        return bool(value != -math.inf)
    return key in MAY_HOLD_JSON and isinstance(value, dict | list)


@lru_cache(maxsize=4096)
def _can_head_a_column(key: str) -> bool:
    if key in FIELDS:
        return True
    reads_as_itself = key == key.strip() and field_named(key) is None and key not in (JSON_CELLS, OTHER_KEYS)
    # A separator in a name could make the header look like another kind of table.
    return reads_as_itself and _is_plain(key) and len(key) <= 100 and not re.search(r"[\n\t,;|]|^(in|out)put\.", key)


def _is_plain(text: str) -> bool:
    return bool(text.strip()) and guarded(text) == text and sanitize(text) == text


def _json_cell(value: Json) -> str:
    # A negative number is a number to a spreadsheet, but -Infinity is a formula.
    return (GUARD if value == -math.inf else "") + guarded_json(safe_dumps(value))


class _Spool:
    """Rows kept on disk until the last has shown which columns there are."""

    def __init__(self) -> None:
        self.keys: dict[str, None] = {}
        self._count = 0

    def __enter__(self) -> "_Spool":
        self._file = tempfile.TemporaryFile()
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, cells: dict[str, str]) -> None:
        self.keys |= dict.fromkeys(cells)
        self._file.write(pack(cells) + b"\n")
        self._count += 1

    def write(self, headings: dict[str, str], out: TextIO) -> int:
        writer = csv.writer(out, quoting=csv.QUOTE_ALL, lineterminator="\n")
        if headings:
            writer.writerow(headings.values())
        self._file.seek(0)
        for line in self._file:
            cells = unpack(line)
            writer.writerow([cells.get(key, "") for key in headings])
        return self._count
