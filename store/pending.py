"""What an import writes before its last record is accepted. Nothing sees it, and it can be taken back.

New outputs go into runs that are hidden, and get their names at the end. Whatever would touch older data, or needs the
whole file, waits in a table until then. The import holds a lock while it lives, so what a dead one left can be told.
"""

import hashlib
import pickle
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from operator import methodcaller
from typing import TYPE_CHECKING

from sqlalchemy import Connection, delete, func, insert, select, update

from evaldocket.rubrics.criteria import Criterion
from evaldocket.rubrics.errors import DocketError
from evaldocket.store import catalog, ingest, redaction
from evaldocket.store import models as t
from evaldocket.store.database import Store
from evaldocket.store.erase import deletion
from evaldocket.store.errors import BusyError, StoreError
from evaldocket.store.families import OlderDataError
from evaldocket.store.incoming import Incoming, pickled

if TYPE_CHECKING:
    from evaldocket.rubrics.rubric import Rubric

_DISTURBED = "Another program has changed what this import had written so far. Run it again."
# What runs share, each with a column that refers to it.
_SHARED = (
    (t.rubrics, t.runs.c.rubric_id),
    (t.properties, t.findings.c.property_id),
    (t.criteria, t.run_criteria.c.criterion_id),
)


class Pending:
    """One import, from its first write until it is closed."""

    def __init__(self, store: Store, sources: str) -> None:
        sweep(store)
        self._store, self._sources, self._token = store, sources, secrets.token_bytes(16)
        self._hidden: dict[str, int] = {}  # By the name that each run will have.
        self._written: list[range] = []
        self._digests: list[bytes] = []  # Of the batches that wait.
        self._lock = ExitStack()
        self._lock.enter_context(_lock(store, self._token))
        with self._lock, store.write() as db:
            row = {"fingerprint": self._token, "owner": self._token, "sources": sources, "started": time.time()}
            self.id: int = db.execute(insert(t.imports).values(row).returning(t.imports.c.id)).scalar_one()
            self._before = [db.scalar(select(func.max(table.c.id))) or 0 for table, _ in _SHARED]
            self._lock = self._lock.pop_all()

    def hide_run(
        self, name: str, rubric: "Rubric | None", redacted: Sequence[str], criteria: Sequence[Criterion]
    ) -> None:
        if name not in self._hidden:
            with self._store.batch() as db:
                run_id = catalog.add_run(db, self._alias(len(self._hidden)), rubric)
                db.execute(update(t.runs).where(t.runs.c.id == run_id).values(importing=self.id))
                redaction.extend(db, run_id, redacted)
                catalog.set_criteria(db, run_id, list(criteria), [], {})
            self._hidden[name] = run_id

    def write(self, batch: Sequence[Incoming], added: ingest.Added, *, graded: bool) -> range | None:
        """Store new outputs in their hidden runs, and give their ids. None if that would change older data."""
        aliases = {name: self._alias(n) for n, name in enumerate(self._hidden)}
        batch = [Incoming(aliases[item.run], *item[1:]) for item in batch]
        with suppress(OlderDataError):
            self._written.append(
                self._store.beside(lambda db: ingest.write_new(db, self.id, batch, added, self._is_own, graded=graded))
            )
            return self._written[-1]
        return None

    def keep(self, batch: Sequence[Incoming]) -> None:
        """Until the last record is accepted."""
        body = pickled(batch)
        row = {"import_id": self.id, "number": len(self._digests), "body": body}
        self._store.beside(lambda db: db.execute(insert(t.waiting_batches), row))
        self._digests.append(hashlib.sha256(body).digest())

    def accept(self, db: Connection, fingerprint: bytes, met: dict[int, int]) -> int:
        """Give the runs their names. From here on nothing is taken back. Returns the import to go on under."""
        if sum(ingest.count_outputs(db, n) for n in self._hidden.values()) != sum(map(len, self._written)):
            raise DocketError(_DISTURBED)
        for name, run_id in self._hidden.items():
            db.execute(update(t.runs).where(t.runs.c.id == run_id).values(name=name, importing=None))
        if self._written or not db.scalar(select(t.imports.c.id).where(t.imports.c.fingerprint == fingerprint)):
            older = update(t.imports).where(t.imports.c.fingerprint == fingerprint)
            db.execute(older.values(fingerprint=secrets.token_bytes(16)))
            db.execute(update(t.imports).where(t.imports.c.id == self.id).values(fingerprint=fingerprint))
        return ingest.begin_import(db, fingerprint, self._sources, met)

    def kept(self) -> Iterator[list[Incoming]]:
        """Each goes once the next is asked for, so that the outputs take its room."""
        for number, digest in enumerate(self._digests):
            this = (t.waiting_batches.c.import_id == self.id) & (t.waiting_batches.c.number == number)
            taken = delete(t.waiting_batches).where(this).returning(t.waiting_batches.c.body)
            body = bytes(self._store.beside(methodcaller("scalar", taken)) or b"")
            if hashlib.sha256(body).digest() != digest:  # Only what this very process wrote is ever unpickled.
                raise DocketError(_DISTURBED)
            yield pickle.loads(body)

    def is_all_there_is(self) -> bool:
        """Whether the store holds nothing but what would be taken back."""
        with self._store.read() as db:
            others = select(t.imports.c.id).where(t.imports.c.fingerprint != self._token)
            return not (catalog.list_runs(db) or db.scalar(others.limit(1)))

    def clear(self) -> None:
        """Take back all that was not accepted. If that fails too, the next import does it."""
        with suppress(StoreError):
            if _clear(self._store, self.id):
                with self._store.write() as db:
                    for (table, user), last in zip(_SHARED, self._before, strict=True):
                        unused = delete(table).where(
                            table.c.id > last, table.c.id.not_in(select(user).where(user > last))
                        )
                        db.execute(unused.where(~table.c.is_finding) if table is t.criteria else unused)

    def close(self) -> None:
        self._lock.close()

    def _alias(self, number: int) -> str:
        return f"importing-{self._token.hex()}-{number}"

    def _is_own(self, family_id: int) -> bool:
        return any(family_id in ids for ids in reversed(self._written))


def sweep(store: Store) -> None:
    """Take back what imports left when they were killed."""
    with store.read() as db:
        begun = db.execute(select(t.imports.c.id, t.imports.c.owner).where(t.imports.c.owner.is_not(None))).all()
    for import_id, token in begun:
        with suppress(BusyError), _lock(store, bytes(token)):
            with store.read() as db:  # It may have ended meanwhile, and another have got its id.
                is_dead = db.scalar(select(t.imports.c.owner).where(t.imports.c.id == import_id)) == token
            if is_dead:
                _clear(store, import_id)


def _lock(store: Store, token: bytes) -> AbstractContextManager[None]:
    return store.only_one(f"import {token.hex()}", "That import is still running.")


def _clear(store: Store, import_id: int) -> bool:
    """Returns whether it had hidden runs."""
    this, its_batches = t.imports.c.id == import_id, t.waiting_batches.c.import_id == import_id
    with store.read() as db:
        hidden = [run for run in catalog.list_runs(db, hidden=True) if run.importing == import_id]
        numbers = db.scalars(select(t.waiting_batches.c.number).where(its_batches)).all()
    for number in numbers:
        with store.batch() as db:
            db.execute(delete(t.waiting_batches).where(its_batches, t.waiting_batches.c.number == number))
    for run in hidden:
        deletion.take_back(store, run)
    with store.write() as db:
        db.execute(delete(t.imports).where(this, t.imports.c.fingerprint == t.imports.c.owner))
        db.execute(update(t.imports).where(this).values(owner=None))
    return bool(hidden)
