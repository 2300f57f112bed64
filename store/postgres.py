"""A store in a PostgreSQL database. No message made here holds the password."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection, LargeBinary, create_engine, inspect, make_url, select
from sqlalchemy.exc import ArgumentError, DBAPIError

from evaldocket.store.errors import FULL, LOCKED, READ_ONLY, BusyError, NotAloneError, StoreError
from evaldocket.store.models import AnyText, declare_for_postgres, metadata

_WRITERS = 0x45564454  # The advisory lock that votes and new outputs share, and that every other writer takes alone.
# A connection that went silent must fail while the reviewer is still looking.
_SETTINGS = {"connect_timeout": "10", "tcp_user_timeout": "10000", "keepalives_idle": "30", "client_encoding": "utf8"}
_ADVICE = {
    "55P03": LOCKED,
    "40P01": "it met another writer. Try again.",
    "53100": FULL,
    "25006": f"{READ_ONLY}. Connect to the primary, with a role that may write.",
    "42501": "your role lacks a privilege. Ask the database's owner to grant it.",
}


class Postgres:
    """What a store does differently on PostgreSQL."""

    def __init__(self, location: str) -> None:
        try:
            url = make_url(location).set(drivername="postgresql+psycopg")
            if "@" in f"{url.host}{url.database}" or not location.startswith("postgres"):
                raise ValueError
        except (ArgumentError, ValueError):
            raise StoreError(
                "A store is a file, or postgresql://USER:PASSWORD@HOST:PORT/DATABASE. Write an @ in a password as %40."
            ) from None
        secrets = [name for name in url.query if "password" in name.lower()]
        self.name = url.difference_update_query(secrets).set(drivername="postgresql").render_as_string()
        self.folder = Path()
        try:
            self.engine = create_engine(
                url.update_query_dict(_SETTINGS | dict(url.query)),
                max_overflow=-1,
                hide_parameters=True,
                pool_pre_ping=True,
            )
        except ImportError:
            raise StoreError("PostgreSQL needs the postgres extra: install evaldocket[postgres].") from None

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def only_one(self, key: bytes, otherwise: str) -> Iterator[None]:
        with self.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as db:
            try:
                if not db.exec_driver_sql(f"SELECT pg_try_advisory_lock({int.from_bytes(key)})").scalar():
                    raise BusyError(otherwise)
                yield
            finally:
                db.invalidate()  # The lock ends with the session.

    def remove(self) -> bool:
        """The database is its owner's, so its empty tables stay."""
        return False

    def begin_reading(self, db: Connection) -> None:
        db.execution_options(isolation_level="REPEATABLE READ")

    def begin_writing(self, db: Connection, patience: float, *, durable: bool, alone: bool) -> None:
        lazy = "" if durable else "SET LOCAL synchronous_commit = off; "
        lock = f"pg_advisory_xact_lock{'' if alone else '_shared'}({_WRITERS})"
        db.exec_driver_sql(f"{lazy}SET LOCAL lock_timeout = {max(int(patience * 1000), 1)}; SELECT {lock}")

    @contextmanager
    def giving_way(self) -> Iterator[None]:
        """Another batch has added the same key, or the two wait for each other."""
        try:
            yield
        except (DBAPIError, self.engine.dialect.loaded_dbapi.Error) as error:
            if getattr(getattr(error, "orig", error), "sqlstate", None) in ("23505", "40P01"):
                raise NotAloneError from error
            raise

    def end_reading(self) -> None:
        """The server has kept the view consistent."""

    def require_fit(self, db: Connection) -> None:
        """In any other encoding, some record's text would be refused, perhaps months from now."""
        encoding = db.exec_driver_sql("SHOW server_encoding").scalar()
        if encoding != "UTF8" and not inspect(db).has_table("strata"):
            raise StoreError(
                f"{self.name} has the encoding {encoding}, and a store needs UTF8. "
                "Make its database with `createdb --encoding UTF8 --template template0 NAME`."
            )

    def mark(self, db: Connection) -> None:
        """Its tables, which are made next, tell a store from another database."""
        declare_for_postgres()

    def opened(self, db: Connection) -> None:
        """The server needs no setting of ours."""

    def compact(self, db: Connection) -> None:
        """The planner's statistics hold samples of the values, so they are taken anew."""
        db.execution_options(isolation_level="AUTOCOMMIT")
        for table in metadata.tables.values():
            if not db.scalar(select(select(table).exists())):  # It would keep its old ones, unless its types are set.
                texts = [column for column in table.c if isinstance(column.type, AnyText | LargeBinary)]
                if changes := [f'ALTER "{each.name}" TYPE {each.type.compile(db.dialect)}' for each in texts]:
                    db.exec_driver_sql(f"ALTER TABLE {table.name} {', '.join(changes)}")
        if not db.exec_driver_sql("SELECT EXISTS (SELECT FROM search)").scalar():
            db.exec_driver_sql("ALTER TABLE search ALTER words TYPE TSVECTOR, ALTER in_order TYPE TEXT")
        db.exec_driver_sql(f"VACUUM (FULL, ANALYZE) search, {', '.join(metadata.tables)}")

    def lost_parent(self, error: BaseException) -> bool:
        return getattr(error, "sqlstate", "") == "23503"

    def explain(self, error: BaseException) -> str | None:
        state, said = getattr(error, "sqlstate", None), " ".join(str(error).split())
        if state in _ADVICE:
            return _ADVICE[state]
        if state is None or state.startswith(("08", "57P")):
            return f"there is no connection: {said}"
        return None if state.startswith(("23", "42")) else said
