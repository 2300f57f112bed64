"""What has been read, noted and tagged among the outputs of a selection."""

from collections.abc import Iterator

from sqlalchemy import ColumnElement, Connection, Select, func, select, union_all

from evaldocket.rubrics.record import IMPORTED
from evaldocket.store import notes
from evaldocket.store.models import answers, imports, outputs, readings, runs, tag_changes, tag_events, tags
from evaldocket.store.notes import Written
from evaldocket.store.queries.selection import Selection
from evaldocket.store.splits import SEALED

_READABLE = (
    select(outputs.c.id)
    .where(outputs.c.purged.is_(None), outputs.c.split.is_(None) | outputs.c.split.not_in(SEALED))
    .where(select(runs.c.id).where(runs.c.id == outputs.c.run_id, ~runs.c.closed).exists())
    .where(select(imports.c.id).where(imports.c.id == outputs.c.import_id, imports.c.complete).exists())
)


def written(db: Connection, selection: Selection) -> Iterator[Written]:
    """The newest first."""
    every = notes.every()
    rows = select(every).where(*selection.holds(every.c.output_id))
    return map(Written._make, db.execute(rows.order_by(every.c.time.desc(), every.c.output_id, every.c.text)))


def names(db: Connection, output_ids: list[int]) -> dict[int, tuple[str, str]]:
    """Each output's run and id."""
    rows = select(outputs.c.id, runs.c.name, outputs.c.name).select_from(outputs.join(runs))
    pages = (output_ids[start : start + 5000] for start in range(0, len(output_ids), 5000))
    return {n: (run, name) for page in pages for n, run, name in db.execute(rows.where(outputs.c.id.in_(page)))}


def tagged(db: Connection, selection: Selection, tag: str, most: int | None = None) -> list[int]:
    rows = select(tags.c.output_id).where(tags.c.tag == tag, *selection.holds(tags.c.output_id)).distinct()
    return list(db.scalars(rows.order_by(tags.c.output_id).limit(most)))


def in_reading_order(db: Connection, selection: Selection) -> list[int]:
    """The outputs that somebody has read in a pass, noted or tagged, by when that first happened."""
    every = notes.every().c
    by_hand = select(tag_events.c.output_id, tag_changes.c.time).join(tag_changes).where(tag_changes.c.who != IMPORTED)
    read = select(readings.c.output_id, readings.c.time).where(notes.READ)
    met = union_all(read, select(every.output_id, every.time), by_hand).subquery().c
    rows = select(met.output_id).where(*selection.holds(met.output_id)).group_by(met.output_id)
    return list(db.scalars(rows.order_by(func.min(met.time), met.output_id)))


def last_read(db: Connection, reviewer: str, most: int) -> list[int]:
    return list(db.scalars(notes.read_by(reviewer).order_by(readings.c.id.desc()).limit(most)))


def _unread(selection: Selection, reviewer: str | None) -> Select[int]:
    seen: list[ColumnElement[bool]]
    if reviewer is None:
        others = (select(answers.c.output_id), select(tags.c.output_id).where(tags.c.reviewer != IMPORTED))
        lists = (*others, select(readings.c.output_id).where(notes.READ), select(notes.every().c.output_id))
        seen = [outputs.c.id.in_(each) for each in lists]
    else:
        seen = [outputs.c.id.in_(notes.read_by(reviewer))]
    return _READABLE.where(*selection.holds(outputs.c.id), *(~each for each in seen))


def unread(db: Connection, selection: Selection, reviewer: str | None, most: int) -> list[int]:
    """A random sample of what a reviewer has yet to read; with none named, of what nobody has read or voted on."""
    return list(db.scalars(_unread(selection, reviewer).order_by(outputs.c.position).limit(most)))


def first_unread(db: Connection, selection: Selection, reviewer: str, after: int, among: list[int] | None) -> list[int]:
    """Some that need no sorting to be found: the next ones as imported, or those `among` a list."""
    rows = _unread(selection, reviewer).where(outputs.c.id > after if among is None else outputs.c.id.in_(among))
    return list(db.scalars(rows.order_by(outputs.c.id).limit(20 if among is None else None)))


def has_votes(db: Connection, criterion_id: int) -> bool:
    return db.scalar(select(answers.c.vote_id).where(answers.c.criterion_id == criterion_id).limit(1)) is not None
