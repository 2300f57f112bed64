"""Opening a store, and its transactions."""

import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, Self

from sqlalchemy import Connection, Engine, QueuePool, Table, create_engine, insert, inspect, select
from sqlalchemy.exc import DBAPIError, IntegrityError, ProgrammingError

from rubrics.errors import DocketError
from store.tables import settings

__all__ = ["FORMAT", "Connection", "NoStoreError", "Store", "StoreError", "is_store", "upsert"]

FORMAT = 1  # The number of the newest migration.
_APPLICATION_ID = 0x45564454  # "EVDT" in the SQLite header: known without locking or touching a stranger's file.
PATIENCE = 60.0  # Seconds that a command waits for a lock.


class StoreError(DocketError):
    """The store cannot be opened, read or written."""


class NoStoreError(StoreError):
    """Nothing is there yet."""


class Store:
    def __init__(self, engine: Engine, name: str) -> None:
        self.engine = engine
        self.name = name

    @classmethod
    def open(cls, location: str | Path, *, create: bool = False) -> Self:
        store = cls(_sqlite_engine(Path(location).expanduser(), create), str(location))
        try:
            store._prepare(create)
        except BaseException:
            store.close()
            raise
        return store

    def close(self) -> None:
        self.engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """One consistent view, which holds up no writer."""
        with self._connection() as db:
            _driver(db).execute("BEGIN")
            yield db

    @contextmanager
    def write(self, *, patience: float = PATIENCE, durable: bool = True) -> Iterator[Connection]:
        """A transaction that is on disk when the block ends. One that is not `durable` may be lost to a power cut."""
        with self._connection() as db, db.begin():
            driver = _driver(db)
            driver.execute(f"PRAGMA busy_timeout={int(patience * 1000)}")
            driver.execute(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
            # Lock now: a reader that later turns writer is refused at once instead of waiting its turn.
            driver.execute("BEGIN IMMEDIATE")
            yield db

    def setting(self, name: str) -> str | None:
        with self.read() as db:
            return db.scalars(select(settings.c.value).where(settings.c.name == name)).first()

    def set(self, name: str, value: str) -> None:
        with self.write() as db:
            db.execute(upsert(db, settings), {"name": name, "value": value})

    @property
    def folder(self) -> Path:
        """Where files that belong with the store go."""
        return Path(self.name).expanduser().parent

    @cached_property
    def salt(self) -> str:
        return self.setting("salt") or ""

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as db:
                yield db
        except (IntegrityError, ProgrammingError):
            raise  # Our fault, not the user's.
        except (DBAPIError, sqlite3.Error) as error:
            raise StoreError(f"{self.name}: {_explain(getattr(error, 'orig', error))}") from error

    def _prepare(self, create: bool) -> None:
        with self.read() as db:
            found = _format_of(db)
        if found is None and not create:
            raise _no_store(self.name)
        if found is not None and found > FORMAT:
            raise StoreError(
                f"{self.name} was written by a newer evaldocket (format {found}; this one reads up to {FORMAT}). "
                "Upgrade evaldocket to open it."
            )
        if found != FORMAT:
            from store.migrations import upgrade

            with self.write() as db:
                if _format_of(db) is None:  # Asked again under the lock: another process may have come first.
                    db.exec_driver_sql(f"PRAGMA application_id={_APPLICATION_ID}")
                    upgrade(db)
                    db.execute(insert(settings), {"name": "salt", "value": secrets.token_hex(16)})
                else:
                    upgrade(db)
                db.execute(upsert(db, settings), {"name": "format", "value": str(FORMAT)})
        with self._connection() as db:
            _driver(db).execute("PRAGMA journal_mode=WAL")


def upsert(db: Connection, table: Table) -> Any:
    """An insert that replaces the row with the same primary key."""
    key = (db.dialect.name, table.name)
    if key not in _upserts:
        statement = import_module(f"sqlalchemy.dialects.{db.dialect.name}").insert(table)
        changed = {column.name: statement.excluded[column.name] for column in table.c if not column.primary_key}
        _upserts[key] = statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=changed)
    return _upserts[key]


_upserts: dict[tuple[str, str], Any] = {}


def _driver(db: Connection) -> Any:
    return db.connection.driver_connection


def _format_of(db: Connection) -> int | None:
    if not inspect(db).has_table(settings.name):
        return None
    return int(db.execute(select(settings.c.value).where(settings.c.name == "format")).scalar_one())


def _no_store(name: object) -> NoStoreError:
    return NoStoreError(
        f"There is no store at {name}. Start one with `evaldocket import FILE`, "
        "name another with --store, or try `evaldocket demo`."
    )


def _sqlite_engine(path: Path, create: bool) -> Engine:
    uri = path.absolute().as_uri()
    if path.is_dir() or (path.exists() and path.stat().st_size and not is_store(path)):
        raise StoreError(f"{path} is not an evaldocket store, and was left as it is. Name another with --store.")
    if not path.exists() and not create:
        raise _no_store(path)
    if not path.parent.is_dir():
        raise StoreError(f"{path}: the folder {path.parent} does not exist. Create it, or name another with --store.")

    def connect() -> sqlite3.Connection:
        driver = sqlite3.connect(uri, uri=True, timeout=PATIENCE, isolation_level=None, check_same_thread=False)
        driver.execute("PRAGMA foreign_keys=ON")
        driver.execute("PRAGMA cache_size=-32768")
        return driver

    return create_engine("sqlite://", creator=connect, poolclass=QueuePool, hide_parameters=True)


def is_store(path: Path) -> bool:
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as driver:
            return bool(driver.execute("PRAGMA application_id").fetchone()[0] == _APPLICATION_ID)
    except sqlite3.DatabaseError as error:
        # Read without locks, a store that is being written can look damaged. The real connection will tell.
        return error.sqlite_errorname != "SQLITE_NOTADB"


def _explain(error: BaseException) -> str:
    advice = {
        "BUSY": "another program has held it locked for too long. Let that finish, then try again.",
        "FULL": "the disk is full. Free some space, then try again.",
        "READONLY": "it is read-only. Get write access to the file and its folder, then try again.",
        "CANTOPEN": "it cannot be opened. Check the permissions of the file and its folder.",
        "IOERR": "the disk refused a read or write; it may be full. Check it, then try again.",
        "CORRUPT": "the file is damaged. Go back to a backup.",
    }
    kind = getattr(error, "sqlite_errorname", "_").split("_")[1]
    return advice.get(kind, str(error).strip())
