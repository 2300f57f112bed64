"""Rows from Python as plain JSON values, whatever library held them. None of those libraries is imported."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, is_dataclass
from datetime import date, time
from decimal import Decimal
from typing import Any
from uuid import UUID

from evaldocket.rubrics.errors import DocketError

_MISSING = ("NAType", "NaTType")  # pandas' marks for an empty cell, beside NaN.


def rows_of(given: Any) -> Iterator[dict[str, Any]]:
    """From dictionaries, or a table of pandas, Polars or Arrow. A table's empty cells are left out of their rows."""
    table = _table_rows(given)
    if table is None and isinstance(given, Mapping):
        given = [given]
    elif table is None and not hasattr(given, "__iter__"):
        raise DocketError(f"A {type(given).__name__} cannot be added. Give dictionaries, a data frame or a path.")
    for number, row in enumerate(given if table is None else table, 1):
        try:
            plain = _plain(row)
        except (TypeError, RecursionError) as error:
            raise DocketError(f"Row {number}: {error}. Nothing was imported.") from None
        if not isinstance(plain, dict):
            raise DocketError(f"Row {number} is a {type(row).__name__}. Give dictionaries with input and output.")
        yield plain if table is None else {key: value for key, value in plain.items() if not _empty(value)}


def _table_rows(given: Any) -> Any:
    if hasattr(given, "iter_rows"):
        return given.iter_rows(named=True)
    if hasattr(given, "to_pylist"):
        return given.to_pylist()
    if not (hasattr(given, "columns") and hasattr(given, "to_dict")):
        return None
    if len(set(given.columns)) < len(given.columns):
        raise DocketError("Two columns of the data frame have one name. Rename one.")
    # An index that has a name holds data, such as the ids.
    named = [name for name in given.index.names if name is not None and name not in given.columns]
    frame = given.reset_index(named) if named else given
    # One empty cell turns a column of whole numbers into floats, and the id 7 into 7.0.
    gappy = [name for name in frame.columns if frame[name].dtype.kind == "f" and frame[name].hasnans]
    return frame.assign(**{str(name): frame[name].convert_dtypes() for name in gappy}).to_dict("records")


def _empty(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _plain(value: Any) -> Any:
    if value is None or type(value) in (str, bool, int, float):
        return value
    if type(value).__name__ in _MISSING:
        return None
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, date | time):
        return value.isoformat()
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars.
        return _plain(value.tolist())
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if is_dataclass(value) and not isinstance(value, type):
        return _plain(asdict(value))
    if isinstance(value, Decimal | UUID):
        return float(value) if isinstance(value, Decimal) else str(value)
    if isinstance(value, str | int | float):  # A subclass, such as an enumeration's member.
        return getattr(value, "value", value)
    raise TypeError(f"a {type(value).__name__} is not JSON; turn it into text, a number, a list or a dictionary")
