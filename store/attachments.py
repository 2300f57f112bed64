"""Attachments' bytes, each kept once under its name, and which outputs have them."""

from collections.abc import Callable, Collection, Iterable, Mapping

from sqlalchemy import Connection, delete, insert, select

from evaldocket.rubrics.attachments import NAME
from evaldocket.store.columns import insert_rows, rows_with
from evaldocket.store.database import Store
from evaldocket.store.models import attached, attachments, calls, outputs, runs

_AT_ONCE = 2**23  # Bytes in one transaction, so that a vote does not wait.
_NAMES = 5000  # In one statement. A batch of outputs may have more than a database takes.


def add(store: Store, names: Iterable[str], content_of: Callable[[str], bytes]) -> None:
    """Store those that are new, ahead of the outputs that have them."""
    waiting = list(dict.fromkeys(names))
    while waiting:
        with store.batch() as db:
            size = 0
            while waiting and size < _AT_ONCE:
                if not rows_with(db, attachments, "name", [name := waiting.pop()]):
                    db.execute(insert(attachments), {"name": name, "content": (content := content_of(name))})
                    size += len(content)


def link(db: Connection, by_output: Mapping[int, Collection[str]]) -> None:
    insert_rows(db, attached, [{"output_id": n, "name": name} for n, names in by_output.items() for name in names])


def content(db: Connection, name: str) -> bytes | None:
    """Ask only for a name among a record's `attachments`. Any other may have been written by a model."""
    found = db.scalar(select(attachments.c.content).where(attachments.c.name == name))
    return None if found is None else bytes(found)


def exist(db: Connection) -> bool:
    return db.scalar(select(attachments.c.name).limit(1)) is not None


def of_output(db: Connection, name: str, run: str | None) -> set[str]:
    """Those of the outputs with this id, in one run or in any."""
    rows = select(attached.c.name).select_from(attached.join(outputs).join(runs)).where(outputs.c.name == name)
    return set(db.scalars(rows if run is None else rows.where(runs.c.name == run)))


def unlink(db: Connection, output_ids: Collection[int]) -> None:
    """With the bytes that no other output has."""
    names = db.scalars(delete(attached).where(attached.c.output_id.in_(output_ids)).returning(attached.c.name)).all()
    if names:
        drop_unused(db, set(names))


def drop_unused(db: Connection, among: Collection[str] | None = None) -> None:
    """A call that a run has yet to make keeps its own."""
    used = select(attached.c.name).where(attached.c.name == attachments.c.name).exists()
    rows, names = select(attachments.c.name).where(~used), list(among or ())
    pages = (rows.where(attachments.c.name.in_(names[n : n + _NAMES])) for n in range(0, len(names), _NAMES))
    if unused := {name for page in ([rows] if among is None else pages) for name in db.scalars(page)}:
        for request in db.scalars(select(calls.c.request), execution_options={"yield_per": 100}):
            unused -= set(NAME.findall(bytes(request).decode(errors="replace")))
    for name in unused:
        db.execute(delete(attachments).where(attachments.c.name == name))
