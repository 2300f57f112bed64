"""Where a job is done: on which store, by whom, and who hears of it."""

from pathlib import Path
from typing import TYPE_CHECKING, Self

from evaldocket.desk.identity import reviewer_named
from evaldocket.desk.listening import Listener
from evaldocket.rubrics.errors import DocketError

if TYPE_CHECKING:  # A job that needs no store, or no rubric, must not wait for their libraries to load.
    from evaldocket.rubrics.contract.rubric import Rubric
    from evaldocket.rubrics.filters import Filter
    from evaldocket.store.engine.database import Store

DEFAULT_STORE = "evaldocket.db"


class Desk:
    """Opens its store when first asked, and closes what it opened. One that is given a store leaves it open."""

    def __init__(
        self,
        store: "str | Path | Store",
        listener: Listener | None = None,
        *,
        reviewer: str | None = None,
        python: str | None = None,
    ) -> None:
        self.listener, self.python = listener or Listener(), python
        self.warn, self.warnings = self.listener.warn, self.listener.warnings
        self.reviewer = reviewer  # As given; `who` falls back on the login name.
        self._store = None if isinstance(store, str | Path) else store
        self.location = str(store) if self._store is None else None

    @property
    def who(self) -> str:
        """As the store spells the name, once it is open."""
        from evaldocket.store.groups.naming import reviewer_meant

        name = reviewer_named(self.reviewer)
        if self._store is None:
            return name
        with self._store.read() as db:
            known = reviewer_meant(db, name.strip())
        if known != name.strip() and (said := f'"{name}" is "{known}" in this store.') not in self.warnings:
            self.warn(said)
        return known

    @property
    def store(self) -> "Store":
        return self.opened()

    def opened(self, *, create: bool = False, salt: str | None = None) -> "Store":
        """Raises `NoStoreError` where there is none, unless it may `create` one."""
        from evaldocket.store.engine.database import Store

        if self._store is None:
            self._store = Store.open(self.location or "", create=create, salt=salt)
        return self._store

    def unsealed(self, reason: str | None, command: str) -> "Store":
        """With a reason, which is logged first, a way into the store that reaches the holdout too."""
        from evaldocket.store.groups import splits

        if reason is not None and not reason.strip():
            raise DocketError('Say why the holdout is read, as in --unseal "final check of judge-3".')
        return splits.unseal(self.store, self.who, command, reason) if reason else self.store

    def filter(self, text: str, **terms: str | None) -> "Filter":
        """The filter with each term that has a value. A slice's value that no output has is warned of."""
        from evaldocket.rubrics.filters import Filter
        from evaldocket.store.groups.slicing import unknown_values

        chosen = Filter.parse(text)
        with self.store.read() as db:
            self.warn(*unknown_values(db, chosen))
        for key, value in terms.items():
            chosen = chosen.plus(key, value)
        return chosen

    def rubric(self, path: str | Path) -> "Rubric":
        from evaldocket.rubrics.contract.rubric import load_rubric

        rubric = load_rubric(Path(path), self.python)
        self.warn(*(f"Warning: {warning}" for warning in rubric.warnings))
        return rubric

    def close(self) -> None:
        if self._store and self.location is not None:
            self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
