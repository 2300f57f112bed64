"""Bulk inserts and look-ups that escape text as its columns do."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

from sqlalchemy import Connection, Table

from evaldocket.store.models import AnyText, escape, unescape

ROW_FILTER = "row_filter"  # The execution option that names a function through which `insert_rows` sends its rows.
_TOGETHER = 50  # Rows in one statement.
_WORTH_A_COPY = 20


def insert_rows(db: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert rows that all have the same keys, without the per-row work that costs half of an import."""
    if not rows:
        return
    if row_filter := db.get_execution_options().get(ROW_FILTER):
        rows = row_filter(db, table, rows)
    if db.dialect.name == "postgresql" and len(rows) >= _WORTH_A_COPY:
        escaped = [_escaped(table, name, list(map(itemgetter(name), rows))) for name in rows[0]]
        copy_rows(db, table.name, list(rows[0]), zip(*escaped, strict=True))
        return
    sqlite, columns, slots = db.dialect.name == "sqlite", [], []
    for name in rows[0]:
        values = list(map(itemgetter(name), rows))
        first = values[0]
        if (first is None or type(first) is bool) and values.count(first) == len(values):
            slots.append("NULL" if first is None else str(first))  # These are the slowest values to bind.
            continue
        columns.append(_escaped(table, name, values))
        slots.append("?" if sqlite else "%s")
    quote = db.dialect.identifier_preparer.quote
    # An error ends the whole transaction, so SQLite need not journal each statement in order to undo it alone.
    opening = f"INSERT {'OR FAIL ' * sqlite}INTO {quote(table.name)} ({', '.join(map(quote, rows[0]))}) VALUES "
    flat, row = tuple(chain.from_iterable(zip(*columns, strict=True))), f"({', '.join(slots)})"
    whole, step = len(flat) - len(flat) % (_TOGETHER * len(columns)), _TOGETHER * len(columns)
    if whole:
        db.exec_driver_sql(opening + ", ".join([row] * _TOGETHER), [flat[n : n + step] for n in range(0, whole, step)])
    if rest := [flat[n : n + len(columns)] for n in range(whole, len(flat), len(columns))]:
        db.exec_driver_sql(opening + row, rest)


def _escaped(table: Table, name: str, values: list[Any]) -> Iterable[Any]:
    plain = not isinstance(table.c[name].type, AnyText) or "".join(filter(None, values)).isprintable()
    return values if plain else map(escape, values)


def copy_rows(db: Connection, table: str, names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """PostgreSQL's own way to load many."""
    quote = db.dialect.identifier_preparer.quote
    cursor: Any = db.connection.cursor()
    with cursor, cursor.copy(f"COPY {quote(table)} ({', '.join(map(quote, names))}) FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


def rows_with(
    db: Connection, table: Table, names: str, keys: Collection[Any], also: str = "TRUE"
) -> list[Sequence[Any]]:
    """The space-separated columns of the rows whose first is among the keys. Thousands make `in_` slow to compile."""
    key, *rest = names.split()
    is_text, slot = isinstance(table.c[key].type, AnyText), "?" if db.dialect.name == "sqlite" else "%s"
    if not keys:
        return []
    statement = f"SELECT {', '.join([key, *rest])} FROM {table.name} WHERE {key} IN ({', '.join([slot] * len(keys))})"
    found = db.exec_driver_sql(f"{statement} AND {also}", tuple(map(escape, keys) if is_text else keys))
    return [(unescape(row[0]), *row[1:]) for row in found] if is_text else list(found)
