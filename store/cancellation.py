"""Queries that another thread can cancel, once nobody waits for their answer."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, TypeVar

from sqlalchemy import Connection, event

from evaldocket.store.errors import StoreError

T = TypeVar("T")
_current: ContextVar["CancellableQuery | None"] = ContextVar("query", default=None)


class CancelledError(StoreError):
    def __init__(self) -> None:
        super().__init__("The count was cancelled.")


class CancellableQuery:
    """A query that another thread can cancel. Only reads are ended. A write that has begun goes on."""

    def __init__(self) -> None:
        self.cancelled = False
        self._drivers: list[Any] = []
        self._lock = threading.Lock()  # Held while one is interrupted, so that it cannot pass to other work meanwhile.

    def run(self, work: Callable[[], T]) -> T:
        token = _current.set(self)
        try:
            return work()
        finally:
            _current.reset(token)

    def cancel(self) -> None:
        """It returns at once: a server is told over a new connection, which no key should wait for."""
        self.cancelled = True
        if self._drivers:
            threading.Thread(target=self._interrupt, daemon=True).start()

    @contextmanager
    def _reading(self, db: Connection) -> Iterator[None]:
        event.listen(db, "before_cursor_execute", self._go_on)
        self._drivers.append(driver := db.connection.driver_connection)
        try:
            yield
        finally:
            with self._lock:
                self._drivers.remove(driver)
            if self.cancelled:
                db.invalidate()  # An interruption can outlast its statement, and must not meet the next user.
                raise CancelledError

    def _go_on(self, *_: object) -> None:
        if self.cancelled:
            raise CancelledError

    def _interrupt(self) -> None:
        with self._lock:
            for driver in self._drivers:
                if isinstance(driver, sqlite3.Connection):
                    driver.interrupt()
                else:
                    with suppress(driver.OperationalError):  # Then the statement runs to its end.
                        driver.cancel_safe(timeout=5)


@contextmanager
def watched(db: Connection) -> Iterator[None]:
    """A read, as part of this thread's cancellable query if it has one."""
    if (query := _current.get()) is None:
        yield
    else:
        with query._reading(db):
            yield
