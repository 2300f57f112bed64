"""Notes, those written with votes included, and which outputs a reviewer has read. All of it is appended."""

import time
from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, Subquery, func, insert, literal, null, select, union_all

from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import Note
from evaldocket.store.answers.votes import DEFER, NOTE, VOTE
from evaldocket.store.engine import redaction
from evaldocket.store.engine.columns import insert_rows
from evaldocket.store.engine.words import Phrase
from evaldocket.store.models import AnyText, answers, notes, outputs, readings, votes


class Written(NamedTuple):
    id: int | None  # None for one that goes with a vote.
    output_id: int
    reviewer: str
    text: str
    pointer: str
    time: float


_newer, _later, _reread = notes.alias(), votes.alias(), readings.alias()
STANDS = (notes.c.text != "") & ~select(_newer.c.id).where(_newer.c.replaces_id == notes.c.id).exists()
OWN = select(*(notes.c[name] for name in Written._fields)).where(STANDS)
_SAID = (VOTE, DEFER, NOTE)


def _same_task(table: Any) -> list[ColumnElement[bool]]:
    return [table.c[name] == votes.c[name] for name in ("output_id", "criterion_id", "reviewer")]


# As `Question.note_of` has it: the note of the vote that stands, or with no such vote the last one written.
_WITH_VOTES = select(
    null(), votes.c.output_id, votes.c.reviewer, votes.c.note, literal("", AnyText), votes.c.time
).where(
    votes.c.note != "",
    votes.c.act.in_(_SAID),
    votes.c.id
    == func.coalesce(
        select(answers.c.vote_id).where(*_same_task(answers), answers.c.verdict.is_not(None)).scalar_subquery(),
        select(func.max(_later.c.id)).where(*_same_task(_later), _later.c.act.in_(_SAID)).scalar_subquery(),
    ),
)
READ = readings.c.read & ~(
    select(_reread.c.id)
    .where(_reread.c.output_id == readings.c.output_id, _reread.c.reviewer == readings.c.reviewer)
    .where(_reread.c.id > readings.c.id)
    .exists()
)


def every() -> Subquery:
    """The notes that stand, with the columns of `Written`."""
    return union_all(OWN, _WITH_VOTES).subquery()


def write(db: Connection, output_id: int, reviewer: str, text: str, pointer: str, replaces: int | None = None) -> None:
    """With no text, it takes away the note that it `replaces`."""
    if db.scalar(select(outputs.c.purged).where(outputs.c.id == output_id)):
        raise DocketError("This output was purged, and takes no note.")
    row = {"output_id": output_id, "reviewer": reviewer, "text": text, "pointer": pointer, "replaces_id": replaces}
    db.execute(insert(notes), row | {"time": time.time()})


def import_notes(db: Connection, given: Collection[tuple[int, Note]]) -> int:
    """Add those that the history lacks, and return how many."""
    if not given:
        return 0
    ids = {n for n, _ in given}
    own = select(notes.c.output_id, notes.c.reviewer, notes.c.text, notes.c.pointer).where(notes.c.output_id.in_(ids))
    voted = select(votes.c.output_id, votes.c.reviewer, votes.c.note, literal("")).where(votes.c.output_id.in_(ids))
    seen = {tuple(row) for rows in (own, voted) for row in db.execute(rows)}
    stored = redaction.rows(db, notes, [{"output_id": n} | note._asdict() for n, note in given if note.text.strip()])
    new = [each for each in dict.fromkeys(tuple(row.values()) for row in stored) if each not in seen]
    names, now = ("output_id", *Note._fields), time.time()
    insert_rows(db, notes, [dict(zip(names, each, strict=True)) | {"time": now} for each in new])
    return len(new)


def mark_read(db: Connection, output_id: int, reviewer: str, *, read: bool = True) -> None:
    db.execute(insert(readings), {"output_id": output_id, "reviewer": reviewer, "read": read, "time": time.time()})


def read_by(reviewer: str) -> Select[int]:
    return select(readings.c.output_id).where(readings.c.reviewer == reviewer, READ)


def outputs_saying(db: Connection, phrase: str) -> list[int]:
    """It reads the notes, and no output. A lone * is any note."""
    written, sought = every().c, Phrase(phrase)
    return sorted({n for n, text in db.execute(select(written.output_id, written.text)) if sought.is_in(text)})
