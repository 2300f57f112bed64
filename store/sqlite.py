"""A store in a SQLite file."""

import fcntl
import os
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from sqlalchemy import Connection, QueuePool, create_engine

from evaldocket.store.errors import FULL, LOCKED, READ_ONLY, BusyError, NoStoreError, StoreError, not_a_store

_APPLICATION_ID = 0x45564454  # "EVDT" in the SQLite header: known without locking or touching a stranger's file.
_WAIT_MS = 60_000
_CACHE_KIB, _BATCH_CACHE_KIB = 8192, 65_536  # For each connection. A reader is served as well by the system's cache.
_ADVICE = {
    "BUSY": LOCKED,
    "FULL": FULL,
    "READONLY": f"{READ_ONLY}. Get write access to the file, its folder, and any -wal and -shm file beside it.",
    "CANTOPEN": "it cannot be opened. Check the permissions of the file and its folder.",
    "IOERR": "the disk refused a read or write; it may be full. Check it, then try again.",
    "CORRUPT": "the file is damaged. Go back to a backup.",
}


class SQLite:
    """What a store does differently on SQLite."""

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
        self._path, self._scratch = path.resolve(), ExitStack()
        self._unlocked_at: tuple[int, ...] | None = None
        if path.exists() and not (
            os.access(path, os.W_OK) and (os.access(self._path.parent, os.W_OK) or self._has("-shm"))
        ):
            self._uri = self._only_to_read()
        self.engine = create_engine(
            "sqlite://", creator=self._connect, poolclass=QueuePool, max_overflow=-1, hide_parameters=True
        )

    def close(self) -> None:
        if isinstance(pool := self.engine.pool, QueuePool) and pool.checkedout():
            # The last connection to close moves the votes out of the -wal file, but a thread still holds one.
            with suppress(sqlite3.Error), closing(self._connect()) as driver:
                driver.execute("PRAGMA wal_checkpoint(PASSIVE)")
        self.engine.dispose()
        self._scratch.close()

    @contextmanager
    def only_one(self, key: bytes, otherwise: str) -> Iterator[None]:
        path = self._path.with_name(f".{self._path.name}.{key.hex()}.lock")
        while True:
            with path.open("wb") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise BusyError(otherwise) from None
                if os.fstat(file.fileno()).st_nlink:  # Or else its last holder has just removed it.
                    try:
                        yield
                    finally:
                        path.unlink(missing_ok=True)
                    return

    def remove(self) -> bool:
        """Unless another program has it open, which keeps its -wal file there."""
        self.engine.dispose()
        if is_free := not self._has("-wal"):
            self._path.unlink()
        return is_free

    def begin_reading(self, db: Connection) -> None:
        _driver(db).execute("BEGIN")

    def end_reading(self) -> None:
        if self._unlocked_at and self._unlocked_at != self._stamp():
            raise StoreError(f"{self.name} was written while it was being read without write access. Try again.")

    def _only_to_read(self) -> str:
        """SQLite reads through a -shm file, which it would fail to make here, or make read-only and leave behind."""
        if self._has("-wal") and self._has("-shm"):
            return f"{self._path.as_uri()}?mode=ro"
        if not self._has("-wal"):
            self._unlocked_at = self._stamp()
            return f"{self._path.as_uri()}?mode=ro&immutable=1"
        copy = self._scratch_file()
        for ending in ("", "-wal"):
            shutil.copyfile(f"{self._path}{ending}", f"{copy}{ending}")
        return f"{copy.as_uri()}?mode=ro"

    def _has(self, ending: str) -> bool:
        return Path(f"{self._path}{ending}").exists()

    def _stamp(self) -> tuple[int, ...]:
        return (found := self._path.stat()).st_mtime_ns, found.st_size

    def _scratch_file(self) -> Path:
        return Path(self._scratch.enter_context(tempfile.TemporaryDirectory()), "copy.db")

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

    def require_fit(self, db: Connection) -> None:
        """Any file that is a store will do."""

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
        driver.execute("PRAGMA secure_delete=ON")  # A reply that waited for its checks leaves no copy in a free page.
        driver.execute(f"PRAGMA cache_size=-{_CACHE_KIB}")
        return driver


class Copy(SQLite):
    """A scratch copy that goes by its original's name."""

    def __init__(self, path: Path) -> None:
        super().__init__(str(path), create=False)
        copy = self._scratch_file()
        try:
            with closing(sqlite3.connect(self._only_to_read(), uri=True)) as original:
                original.execute("VACUUM INTO ?", [str(copy)])
        except sqlite3.Error as error:
            self.close()
            raise StoreError(f"{path}: {self.explain(error)}") from error
        self.end_reading()
        self._uri, self._unlocked_at = copy.as_uri(), None

    def freeze(self) -> None:
        """A write that went to the copy would be lost, so from here on there is none."""
        self.engine.dispose()
        self._uri += "?mode=ro"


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
