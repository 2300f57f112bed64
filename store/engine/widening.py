"""PostgreSQL indexes no more than about 2,700 bytes of a row, and the first format let SQLite hold longer names."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Table, inspect

from evaldocket.store.models import AnyText, escape

_WIDEST = 2600


class Widener:
    """Replaces an index that some rows would not fit with one on digests of its texts. Keys stay unique."""

    def __init__(self, db: Connection, table: Table) -> None:
        self._db, self._table = db, table
        self._texts = [column.name for column in table.c if isinstance(column.type, AnyText)]

    def make_room(self, rows: Sequence[Mapping[str, Any]]) -> None:
        if self._db.dialect.name != "postgresql" or not (wide := [row for row in rows if self._over(row, self._texts)]):
            return
        found, table = inspect(self._db), self._table.name
        key = found.get_pk_constraint(table)
        keys = [(key["name"], key["constrained_columns"])]
        keys += [(each["name"], each["column_names"]) for each in found.get_unique_constraints(table)]
        for name, columns in keys:
            if any(self._over(row, columns) for row in wide):
                self._db.exec_driver_sql(f'ALTER TABLE {table} DROP CONSTRAINT "{name}"')
                self._create("UNIQUE INDEX", name, columns)
        for index in inspect(self._db).get_indexes(table):
            if any(self._over(row, index["column_names"]) for row in wide):
                self._db.exec_driver_sql(f'DROP INDEX "{index["name"]}"')
                self._create("INDEX", index["name"], index["column_names"])

    def _over(self, row: Mapping[str, Any], columns: Sequence[str | None]) -> bool:
        texts = [row[name] for name in self._texts if name in columns and row[name]]
        return 5 * sum(map(len, texts)) > _WIDEST < sum(len((escape(text) or "").encode()) for text in texts)

    def _create(self, kind: str, name: str | None, columns: Sequence[str | None]) -> None:
        parts = ", ".join(f'md5("{each}")' if each in self._texts else f'"{each}"' for each in columns)
        self._db.exec_driver_sql(f'CREATE {kind} "{name}" ON {self._table.name} ({parts})')
