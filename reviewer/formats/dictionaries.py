"""Dictionaries from Python. They are written as JSON Lines, so that they are read exactly as a file would be."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date, time
from typing import IO, Any

from evaldocket.formats.source import ReadOptions, Source
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.values import Json

ROWS = "rows"


def as_source(rows: Iterable[Mapping[str, Any]], scratch: IO[bytes], options: ReadOptions) -> Source:
    """Row n is line n."""
    source, encode = Source(scratch, ROWS, replace(options, encoding="utf-8")), json.JSONEncoder(default=_plain).encode
    for line, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            raise source.error(line, f"the row is of type {type(row).__name__}; give a list of dictionaries")
        try:
            scratch.write(f"{encode(row)}\n".encode())
        except (TypeError, ValueError, RecursionError) as error:
            raise source.error(line, f"the row is not JSON ({error}); use text, numbers, lists and dicts") from None
    if not scratch.tell():
        raise DocketError("There is no row to import.")
    return source


def _plain(value: object) -> Json:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays.
        return value.tolist()
    raise TypeError(f"it holds a value of type {type(value).__name__}")
