"""Copying a whole store, history included, between databases of either kind."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Table, delete, func, insert, inspect, select

from evaldocket.rubrics.errors import DocketError
from evaldocket.store import search
from evaldocket.store.database import Store
from evaldocket.store.models import AnyText, escape, metadata, runs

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


_ROWS, _BYTES = 1000, 8 * 2**20


def write_copy(store: Store, path: Path) -> None:
    """A SQLite store as of one moment. It holds up nobody."""
    if store.engine.dialect.name == "sqlite":
        store.outside_transaction("VACUUM INTO ?", str(path))
    else:
        with Store.open(path, create=True) as copy:
            load(copy, store)


def load(empty: Store, source: Store) -> None:
    """All of it, or nothing."""
    with source.read() as reading, empty.write() as db:
        if db.scalar(select(func.count()).select_from(runs)):
            raise DocketError(f"{empty.name} holds data, and was left as it is. Name an empty store with --store.")
        db.execution_options(verbatim=True)
        for table in reversed(metadata.sorted_tables):
            db.execute(delete(table))
        for table in metadata.sorted_tables:
            rows, size = [], 0
            for row in reading.execute(
                select(table).order_by(*table.primary_key), execution_options={"yield_per": 100}
            ):
                rows.append(row._asdict())
                size += sum(len(value) for value in row if isinstance(value, bytes | str))
                if len(rows) >= _ROWS or size >= _BYTES:
                    _insert(db, table, rows)
                    rows, size = [], 0
            if rows:
                _insert(db, table, rows)
            if db.dialect.name == "postgresql" and (counter := table.autoincrement_column) is not None:
                db.execute(
                    select(func.setval(func.pg_get_serial_sequence(table.name, counter.name), func.max(counter)))
                )
        search.rebuild(db)


def _insert(db: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    Widener(db, table).make_room(rows)
    db.execute(insert(table), rows)
