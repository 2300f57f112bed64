"""Opening a store, and its transactions."""

import hashlib
import secrets
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, Self, TypeVar

from sqlalchemy import Connection, Table, insert, inspect, select
from sqlalchemy.exc import DBAPIError

from evaldocket.store import blocks, cancellation, redaction, search
from evaldocket.store.errors import (
    READ_ONLY,
    DeletedError,
    NoStoreError,
    NotAloneError,
    ReadOnlyError,
    StoreError,
    not_a_store,
)
from evaldocket.store.models import metadata, settings, strata
from evaldocket.store.postgres import Postgres
from evaldocket.store.sqlite import Copy, SQLite

__all__ = ["FORMAT", "Connection", "NoStoreError", "Store", "StoreError", "new_salt", "upsert"]

FORMAT = 3  # The number of the newest migration.
PATIENCE = 60.0  # Seconds that a command waits for a lock.
_GAP = 0.005  # Seconds between two batches, in which a vote that was waiting gets the lock.

Done = TypeVar("Done")


class _NotMigratedError(ReadOnlyError):
    """An older format, in a store that cannot be written."""


class Store:
    """An open store on either database, and its transactions."""

    def __init__(self, backend: SQLite | Postgres) -> None:
        self._backend = backend
        self.engine = backend.engine
        redaction.install(self.engine)
        self.name = backend.name  # Fit to show: without a password.
        self.folder = backend.folder  # Where files that belong with the store go.
        self._wrote_at = 0.0

    @classmethod
    def open(cls, location: str | Path, *, create: bool = False, salt: str | None = None) -> Self:
        store = cls(Postgres(str(location)) if "://" in str(location) else SQLite(str(location), create))
        try:
            store._prepare(create, salt or new_salt())
        except _NotMigratedError as error:
            store.close()
            if isinstance(store._backend, Postgres):
                raise StoreError(f"An older release wrote this store, and it must be migrated once. {error}") from error
            return cls.open_copy(Path(location).expanduser())
        except BaseException:
            store.close()
            raise
        return store

    @classmethod
    def open_copy(cls, path: Path) -> Self:
        """To read a SQLite store that must stay as it is: a scratch copy is migrated, and takes no further write."""
        backend = Copy(path)
        try:
            (store := cls(backend))._prepare(False, "")
        except BaseException:
            backend.close()
            raise
        backend.freeze()
        return store

    def close(self) -> None:
        try:
            if self._wrote_at and sys.exception() is None:  # After a long job, unless that was cut short.
                with suppress(StoreError):
                    self.catch_up()
        finally:
            self._backend.close()

    def remove(self) -> bool:
        """Remove a store that was made for nothing, where that is safe. Returns whether it is gone."""
        return self._backend.remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """One consistent view, which holds up no writer."""
        with self._connection() as db, cancellation.watched(db):
            self._backend.begin_reading(db)
            yield db
            db.commit()  # A rollback would make psycopg forget its prepared statements.
        self._backend.end_reading()

    @contextmanager
    def write(self, *, patience: float = PATIENCE, durable: bool = True, alone: bool = True) -> Iterator[Connection]:
        """A transaction that is on disk when the block ends. One that is not `durable` may be lost to a power cut.

        A writer that locks the rows it needs does not have to be `alone`, where the database allows that.
        """
        with self._connection() as db, db.begin():
            self._backend.begin_writing(db, patience, durable=durable, alone=alone)
            yield db

    @contextmanager
    def batch(self) -> Iterator[Connection]:
        """One of a long job's many writes. Run again, the job must redo any that a power cut took."""
        time.sleep(max(self._wrote_at + _GAP - time.monotonic(), 0))
        with self.write(durable=False) as db:
            yield db
        self._wrote_at = time.monotonic()

    def beside(self, work: Callable[[Connection], Done], *, durable: bool = False) -> Done:
        """A batch of new outputs. On PostgreSQL it is written beside other batches and votes.

        Where it meets another writer, or finds that it must change older rows, it is undone and `work` is called again
        with the store to itself.
        """
        if isinstance(backend := self._backend, Postgres):
            with suppress(NotAloneError), self.write(durable=durable, alone=False) as db, backend.giving_way():
                done = work(db.execution_options(beside=True))
                self._wrote_at = time.monotonic()
                return done
        with self.write() if durable else self.batch() as db:
            return work(db)

    def only_one(self, job: str, otherwise: str) -> AbstractContextManager[None]:
        """A lock that is given up however its process ends. Raises BusyError if another has it."""
        return self._backend.only_one(hashlib.sha256(ascii(job).encode()).digest()[:7], otherwise)

    def catch_up(self) -> None:
        """Make the blocks that are not kept from their rows, so that figures are quick again."""
        with self.read() as db:
            numbers = blocks.missing(db)
        for number in numbers:
            from evaldocket.store.arrays import keep  # Only now, since it loads NumPy.

            with self.batch() as db:
                keep(db, number)

    def compact(self) -> None:
        """Rewrite the database's files, so that what was erased is gone from them. Writers wait meanwhile."""
        with self._connection() as db:
            self._backend.compact(db)

    def outside_transaction(self, statement: str, *values: str) -> None:
        with self._connection() as db:
            db.exec_driver_sql(statement, values)

    def setting(self, name: str) -> str | None:
        with self.read() as db:
            return db.scalars(select(settings.c.value).where(settings.c.name == name)).first()

    def set(self, name: str, value: str) -> None:
        with self.write() as db:
            db.execute(upsert(db, settings), {"name": name, "value": value})
        self.forget_settings()

    def forget_settings(self) -> None:
        vars(self).pop("salt", None)

    @cached_property
    def salt(self) -> str:
        return self.setting("salt") or ""

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as db:
                yield db
        except (DBAPIError, self.engine.dialect.loaded_dbapi.Error) as error:
            if self._backend.lost_parent(original := getattr(error, "orig", error)):
                raise DeletedError from error
            if (cause := self._backend.explain(original)) is None:
                raise  # Our fault, not the user's.
            raise (ReadOnlyError if cause.startswith(READ_ONLY) else StoreError)(f"{self.name}: {cause}") from error

    def _prepare(self, create: bool, salt: str) -> None:
        with self.read() as db:
            self._backend.require_fit(db)
            found = self._format(db)
        if found is None and not create:
            raise NoStoreError(self.name)
        if found is not None and found > FORMAT:
            raise StoreError(
                f"{self.name} was written by a newer evaldocket (format {found}; this one reads up to {FORMAT}). "
                "Upgrade evaldocket to open it."
            )
        try:
            if found != FORMAT:
                self._bring_up_to_date(salt)
        except ReadOnlyError as error:
            raise (error if found is None else _NotMigratedError(str(error))) from None
        with self._connection() as db:
            self._backend.opened(db)

    def _bring_up_to_date(self, salt: str) -> None:
        with self.write() as db:
            if self._format(db) is None:  # Asked again under the lock: another process may have come first.
                self._backend.mark(db)
                _create(db)
                db.execute(insert(settings), [{"name": "salt", "value": salt}, {"name": "id", "value": new_salt()}])
            else:
                from evaldocket.store.migrations import upgrade

                upgrade(db)
            db.execute(upsert(db, settings), {"name": "format", "value": str(FORMAT)})

    def _format(self, db: Connection) -> int | None:
        if not (names := inspect(db).get_table_names()):
            return None
        if settings.name not in names or strata.name not in names:
            raise not_a_store(self.name)
        return int(db.execute(select(settings.c.value).where(settings.c.name == "format")).scalar_one())


def is_alone(db: Connection) -> bool:
    return not db.get_execution_options().get("beside")


def require_alone(db: Connection) -> None:
    """Call it before changing a row that another batch, or a vote, may be relying on."""
    if not is_alone(db):
        raise NotAloneError


def new_salt() -> str:
    return secrets.token_hex(16)


def _create(db: Connection) -> None:
    """What the migrations would make, as a test holds, without the time that Alembic takes to load."""
    metadata.create_all(db, checkfirst=False)
    search.create(db)
    db.exec_driver_sql("CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY)")
    db.exec_driver_sql(f"INSERT INTO alembic_version VALUES ('{FORMAT}')")


def upsert(db: Connection, table: Table) -> Any:
    """An insert that replaces the row with the same primary key."""
    key = (db.dialect.name, table.name)
    if key not in _upserts:
        statement = import_module(f"sqlalchemy.dialects.{db.dialect.name}").insert(table)
        changed = {column.name: statement.excluded[column.name] for column in table.c if not column.primary_key}
        _upserts[key] = statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=changed)
    return _upserts[key]


_upserts: dict[tuple[str, str], Any] = {}
