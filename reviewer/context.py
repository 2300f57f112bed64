"""What a job runs with: its store, who is acting, and who hears of its progress."""

import getpass
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from evaldocket.events import Confirmation, Event, Finished, Notice, OnEvent, Progress, Stopping
from evaldocket.project import saved_reviewer
from evaldocket.rubrics.errors import DocketError

if TYPE_CHECKING:
    from evaldocket.results import Drawing, Result
    from evaldocket.rubrics.filters import Filter
    from evaldocket.rubrics.rubric import Rubric
    from evaldocket.store.database import Store


def reviewer_given(name: str | None) -> str | None:
    return (os.environ.get("EVALDOCKET_REVIEWER") or saved_reviewer()) if name is None else name


def reviewer_named(name: str | None) -> str:
    try:
        return getpass.getuser() if (given := reviewer_given(name)) is None else given
    except (KeyError, OSError) as error:
        raise DocketError("You have no login name here. Say who reviews with --as NAME.") from error


def someone() -> str:
    """For the log of a command that has no --as, and must work in a container with no login name."""
    try:
        return reviewer_named(None)
    except DocketError:
        return "(unknown)"


Part = TypeVar("Part")
Kind = TypeVar("Kind", bound="Result")


class Interrupted(KeyboardInterrupt):
    """An event stopped the job. It unwinds as Ctrl-C does, which every job already survives."""


class LazyStore:
    """A store that is opened when it is first asked for. One that is given open is left open."""

    def __init__(self, store: "str | Path | Store") -> None:
        self.store = None if isinstance(store, str | Path) else store
        self.location = str(store) if self.store is None else None

    def opened(self, *, create: bool = False, salt: str | None = None) -> "Store":
        """Raises `NoStoreError` where there is none, unless it may `create` one."""
        from evaldocket.store.database import Store

        if self.store is None:
            self.store = Store.open(self.location or "", create=create, salt=salt)
        return self.store

    def close(self) -> None:
        if self.store and self.location is not None:
            self.store.close()


class Context:
    """One job's store, reviewer and interpreter, and the way that its events go out."""

    def __init__(
        self,
        store: "str | Path | Store | LazyStore",
        on_event: OnEvent | None = None,
        *,
        reviewer: str | None = None,
        python: str | None = None,
    ) -> None:
        self._lazy, self._on_event = store if isinstance(store, LazyStore) else LazyStore(store), on_event
        self.opened, self.python = self._lazy.opened, python
        self.reviewer = reviewer  # As given; `who` falls back on the login name.
        self.warnings: list[str] = []
        self._sent: list[str] = []

    def warn(self, *lines: str) -> None:
        for line in lines:
            self.warnings.append(line)
            self._emit(Notice(line))

    def progress(self, what: str, done: int, total: int) -> None:
        self._emit(Progress(what, done, total))

    def finished(self, part: Part, lines: Iterable[str]) -> Part:
        event = Finished(part, list(lines))
        self._sent += event.lines
        self._emit(event)
        return part

    def stopping(self, calls: int) -> None:
        if self._on_event:  # It is too late for this one to stop anything.
            self._on_event(Stopping(calls))

    def confirm(self, lines: list[str]) -> None:
        self._emit(asked := Confirmation(lines))
        if not asked.confirmed:
            raise DocketError("\n".join([*lines, "Nothing was erased; to go on, pass yes=True."]))

    def result(self, result: Kind, body: "Drawing" = (), **printing: Any) -> Kind:
        """The result, with how it prints and all that this job has said. `printing` is other fields of `Printed`."""
        from evaldocket.results import Printed

        return result._with(Printed(body if callable(body) else list(body), self.warnings, self._sent, **printing))

    def _emit(self, event: Event) -> None:
        if self._on_event:
            self._on_event(event)
            if event.stops:
                raise Interrupted

    @property
    def who(self) -> str:
        """As the store spells the name, once it is open."""
        from evaldocket.store.names import reviewer_meant

        name = reviewer_named(self.reviewer)
        if self._lazy.store is None:
            return name
        with self.store.read() as db:
            known = reviewer_meant(db, name.strip())
        if known != name.strip() and (said := f'"{name}" is "{known}" in this store.') not in self.warnings:
            self.warn(said)
        return known

    @property
    def store(self) -> "Store":
        return self.opened()

    def discard_store(self) -> bool:
        """For a job that made the store, and has nothing to keep in it. Returns whether it is gone."""
        if is_gone := self.store.remove():
            self._lazy.store = None
        return is_gone

    def unsealed(self, reason: str | None, command: str) -> "Store":
        """With a reason, which is logged first, a way into the store that reaches the holdout too."""
        from evaldocket.store import splits

        if reason is not None and not reason.strip():
            raise DocketError('Say why the holdout is read, as in --unseal "final check of judge-3".')
        return splits.unseal(self.store, self.who, command, reason) if reason else self.store

    def filter(self, text: str, **terms: str | None) -> "Filter":
        """The filter with each term that has a value. A slice's value that no output has is warned of."""
        from evaldocket.store.names import parse_filter, unknown_values

        with self.store.read() as db:
            chosen = parse_filter(db, text, lambda: reviewer_named(self.reviewer))
            self.warn(*unknown_values(db, chosen))
        for key, value in terms.items():
            chosen = chosen.plus(key, value)
        return chosen

    def rubric(self, path: str | Path) -> "Rubric":
        from evaldocket.rubrics.rubric import load_rubric

        rubric = load_rubric(Path(path), self.python)
        self.warn(*(f"Warning: {warning}" for warning in rubric.warnings))
        return rubric

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._lazy.close()
