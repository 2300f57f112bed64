"""A store in a SQLite file."""

import sqlite3
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

from sqlalchemy import Connection, QueuePool, create_engine

from evaldocket.store.engine.errors import FULL, LOCKED, READ_ONLY, NoStoreError, StoreError, not_a_store

_APPLICATION_ID = 0x45564454  # "EVDT" in the SQLite header: known without locking or touching a stranger's file.
_WAIT_MS = 60_000
_CACHE_KIB, _BATCH_CACHE_KIB = 8192, 65_536  # For each connection. A reader is served as well by the system's cache.
_ADVICE = {
    "BUSY": LOCKED,
    "FULL": FULL,
    "READONLY": f"{READ_ONLY}. Get write access to the file and its folder, then try again.",
    "CANTOPEN": "it cannot be opened. Check the permissions of the file and its folder.",
    "IOERR": "the disk refused a read or write; it may be full. Check it, then try again.",
    "CORRUPT": "the file is damaged. Go back to a backup.",
}


class SQLite:
    def __init__(self, location: str, create: bool) -> None:
        path = Path(location).expanduser()
        if path.is_dir() or (path.exists() and path.stat().st_size and not is_store(path)):
            raise not_a_store(path)
        if not path.exists() and not create:
            raise NoStoreError(path)
        if not path.parent.is_dir():
            raise StoreError(
                f"{path}: the folder {path.parent} does not exist. Create it, or name another with --store."
            )
        self.name, self.folder, self._uri = location, path.parent, path.absolute().as_uri()
        self.engine = create_engine(
            "sqlite://", creator=self._connect, poolclass=QueuePool, max_overflow=-1, hide_parameters=True
        )

    def close(self) -> None:
        self.engine.dispose()

    def begin_reading(self, db: Connection) -> None:
        _driver(db).execute("BEGIN")

    def begin_writing(self, db: Connection, patience: float, *, durable: bool, alone: bool) -> None:
        driver, deadline = _driver(db), time.monotonic() + patience
        driver.execute(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
        # A long job rewrites the same index pages batch after batch, and they need only reach the file once.
        driver.execute(f"PRAGMA wal_autocheckpoint={1000 if durable else 12_000}")
        # SQLite's own wait backs off to 100 ms, and would miss the gaps that an import leaves between its batches.
        driver.execute("PRAGMA busy_timeout=3")
        try:
            while not driver.in_transaction:
                try:
                    # Lock now: a reader that later turns writer is refused at once instead of waiting its turn.
                    driver.execute("BEGIN IMMEDIATE")
                except sqlite3.OperationalError as error:
                    if _kind(error) != "BUSY" or time.monotonic() > deadline:
                        raise
        finally:
            driver.execute(f"PRAGMA busy_timeout={_WAIT_MS}")
        if alone and not durable:  # Checked at the commit, keys need no journal for each statement.
            driver.execute("PRAGMA defer_foreign_keys=ON")
            driver.execute(f"PRAGMA cache_size=-{_BATCH_CACHE_KIB}")

    def mark(self, db: Connection) -> None:
        db.exec_driver_sql(f"PRAGMA application_id={_APPLICATION_ID}")

    def opened(self, db: Connection) -> None:
        with suppress(sqlite3.OperationalError):  # A file that is read-only can still be read.
            _driver(db).execute("PRAGMA journal_mode=WAL")

    def compact(self, db: Connection) -> None:
        db.exec_driver_sql("VACUUM")
        if db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
            raise StoreError(f"{self.name}: a long read keeps the old text in the -wal file. Try again when it ends.")

    def lost_parent(self, error: BaseException) -> bool:
        return getattr(error, "sqlite_errorname", "") == "SQLITE_CONSTRAINT_FOREIGNKEY"

    def explain(self, error: BaseException) -> str | None:
        return _ADVICE.get(_kind(error), str(error).strip()) if _kind(error) != "CONSTRAINT" else None

    def _connect(self) -> sqlite3.Connection:
        driver = sqlite3.connect(
            self._uri, uri=True, timeout=_WAIT_MS / 1000, isolation_level=None, check_same_thread=False
        )
        driver.execute("PRAGMA foreign_keys=ON")
        driver.execute(f"PRAGMA cache_size=-{_CACHE_KIB}")
        return driver


class Copy(SQLite):
    """A scratch copy that goes by its original's name."""

    def __init__(self, path: Path) -> None:
        super().__init__(str(path), create=False)
        self._scratch = tempfile.TemporaryDirectory()
        copy = Path(self._scratch.name, "copy.db")
        try:
            with closing(sqlite3.connect(f"{self._uri}?mode=ro", uri=True)) as original:
                original.execute("VACUUM INTO ?", [str(copy)])
        except sqlite3.Error as error:
            self.close()
            raise StoreError(f"{path}: {self.explain(error)}") from error
        self._uri = copy.as_uri()

    def freeze(self) -> None:
        """A write that went to the copy would be lost, so from here on there is none."""
        self.engine.dispose()
        self._uri += "?mode=ro"

    def close(self) -> None:
        super().close()
        self._scratch.cleanup()


def is_store(path: Path) -> bool:
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as driver:
            return bool(driver.execute("PRAGMA application_id").fetchone()[0] == _APPLICATION_ID)
    except sqlite3.DatabaseError as error:
        # Read without locks, a store that is being written can look damaged. The real connection will tell.
        return _kind(error) != "NOTADB"


def _driver(db: Connection) -> sqlite3.Connection:
    driver = db.connection.driver_connection
    assert isinstance(driver, sqlite3.Connection)
    return driver


def _kind(error: BaseException) -> str:
    return str(getattr(error, "sqlite_errorname", "_")).split("_")[1]
