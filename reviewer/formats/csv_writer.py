"""CSV for spreadsheets: no cell can become a formula."""

import csv
import math
import re
import tempfile
from collections.abc import Iterable
from functools import lru_cache
from typing import TextIO

from evaldocket.formats.cells import GUARD, JSON_CELLS, MAY_HOLD_JSON, OTHER_KEYS, guarded, guarded_json, value_of
from evaldocket.formats.fields import FIELDS, REQUIRED, field_named
from evaldocket.formats.json_text import safe_dumps
from evaldocket.rubrics.inert import inert
from evaldocket.rubrics.values import Json, pack, unpack

_UNWRITABLE = re.compile("[\x00\ud800-\udfff]")
_TYPED = ("attempt", "latency_ms", "cold", "retries", "intended_valid")  # Read back from text by their field.


def write_csv(rows: Iterable[dict[str, Json]], out: TextIO) -> int:
    """Writes rows for people to read, a column for each key, and returns how many."""
    on_screen = out.isatty()

    def cell(value: Json) -> str:
        if not isinstance(value, str):
            return "" if value is None else _json_cell(value)
        text = inert(value) if on_screen else _UNWRITABLE.sub(lambda found: inert(found[0]), value)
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
    return bool(text.strip()) and guarded(text) == text and inert(text) == text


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
