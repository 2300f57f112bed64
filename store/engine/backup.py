"""Copying a whole store, history included, between databases of either kind."""

from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Table, delete, func, insert, select

from evaldocket.rubrics.errors import DocketError
from evaldocket.store.engine import fulltext
from evaldocket.store.engine.database import Store
from evaldocket.store.engine.widening import Widener
from evaldocket.store.models import metadata, runs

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
        fulltext.rebuild(db)


def _insert(db: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    Widener(db, table).make_room(rows)
    db.execute(insert(table), rows)
