"""Whole columns of integers as arrays. Fetched row by row, a million of them would take ten times as long."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, Select, Text, cast, func

Ints: TypeAlias = NDArray[np.signedinteger[Any]]


def joined(column: Any) -> Any:
    return func.aggregate_strings(cast(column, Text), ",")


def parsed(text: str | None) -> Ints:
    return np.fromstring(text or "", np.int64, sep=",")


def columns_of(db: Connection, rows: Select[*tuple[Any, ...]]) -> list[Ints]:
    """An array for each of the query's columns, which must never be null. The rows come in any order."""
    whole = rows.with_only_columns(*map(joined, rows.selected_columns), maintain_column_froms=True)
    return [parsed(text) for text in db.execute(whole).one()]


def grouped(db: Connection, rows: Select[*tuple[Any, ...]]) -> dict[Any, Ints]:
    """From a query of keys and then an id, the ids of each key. Several keys make a tuple.

    The keys are sorted here, since a database's order depends on its plan and its collation.
    """
    *keys, values = rows.selected_columns
    groups = db.execute(rows.with_only_columns(*keys, joined(values), maintain_column_froms=True).group_by(*keys))
    found = sorted(groups, key=lambda row: [key or "" for key in row[:-1]])
    return {row[0] if len(keys) == 1 else tuple(row[:-1]): _distinct(parsed(row[-1]).astype(np.int32)) for row in found}


def _distinct(values: Ints) -> Ints:
    """Sorted. They mostly come so, and then `np.unique` takes thirty times as long."""
    return values if (np.diff(values) > 0).all() else np.unique(values)
