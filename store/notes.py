"""What reviewers attach to outputs beside votes: notes, tags, and marks on the first step that went wrong."""

import re
import time
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from sqlalchemy import (
    BindParameter,
    ColumnElement,
    Connection,
    Select,
    Subquery,
    bindparam,
    delete,
    func,
    insert,
    literal,
    null,
    select,
    union_all,
)

from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import IMPORTED, MAX_PLAIN, Note
from evaldocket.store import redaction
from evaldocket.store.columns import insert_rows
from evaldocket.store.models import (
    AnyText,
    answers,
    aside,
    notes,
    outputs,
    readings,
    step_marks,
    tag_changes,
    tag_events,
    tags,
    votes,
)
from evaldocket.store.votes import DEFER, NOTE, VOTE
from evaldocket.store.words import Phrase

# Notes, those written with votes included, and which outputs a reviewer has read. All of it is appended.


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


# Tags on outputs. Each reviewer has their own, and a tag holds if anybody gave it.
#
# Every change is appended with its events, and `tags` is what they add up to.


class GivenTag(NamedTuple):
    output_id: int
    reviewer: str
    tag: str


_REMOVE = delete(tags).where(*(tags.c[name] == bindparam(name) for name in GivenTag._fields))
_AT_ONCE = 5000


def parse_tags(text: str) -> list[str]:
    """Words between spaces or commas, in lower case, so that one failure mode is not counted under two spellings."""
    names = [name for word in text.lower().replace(",", " ").split() if (name := word.lstrip("#"))]
    if any(len(name) > MAX_PLAIN for name in names):
        raise DocketError(f"A tag is one word of at most {MAX_PLAIN} characters.")
    return list(dict.fromkeys(names))


def typed_tags(text: str) -> list[str]:
    """As a person types them: a comma or a # begins the next tag, and the words of one are joined by hyphens."""
    return parse_tags(" ".join("-".join(tag.split()) for tag in re.split(r",|(?<!\S)#", text)))


def tags_on(db: Connection, output_ids: Collection[int]) -> set[GivenTag]:
    ids = list(output_ids)
    pages = (ids[start : start + _AT_ONCE] for start in range(0, len(ids), _AT_ONCE))
    return {GivenTag(*row) for page in pages for row in db.execute(select(tags).where(tags.c.output_id.in_(page)))}


def tagged_with(db: Connection, tag: str) -> set[GivenTag]:
    return {GivenTag(*row) for row in db.execute(select(tags).where(tags.c.tag == tag))}


def change_tags(
    db: Connection, who: str, add: Iterable[GivenTag] = (), remove: Iterable[GivenTag] = (), undoes: int | None = None
) -> int:
    """One step for `undo`. Returns how many outputs it changed."""
    wanted, unwanted = _as_stored(db, add), set(remove)
    held = tags_on(db, {each.output_id for each in wanted | unwanted})
    erased = set(db.scalars(select(outputs.c.id).where(outputs.c.id.in_(_ids_of(wanted)), outputs.c.purged)))
    added = sorted(each for each in wanted - held if each.output_id not in erased)
    removed = sorted((unwanted - wanted) & held)
    if added or removed or undoes:
        row = {"who": who, "time": time.time(), "undoes_id": undoes}
        change_id = db.execute(insert(tag_changes).returning(tag_changes.c.id), row).scalar_one()
        events = [each._asdict() | {"change_id": change_id, "added": each in wanted} for each in added + removed]
        insert_rows(db, tag_events, events)
        insert_rows(db, tags, [each._asdict() for each in added])
        if removed:
            db.execute(_REMOVE, [each._asdict() for each in removed])
    return len({each.output_id for each in added + removed})


def _as_stored(db: Connection, given: Iterable[GivenTag]) -> set[GivenTag]:
    return {GivenTag(**row) for row in redaction.rows(db, tags, [each._asdict() for each in given])}


def _ids_of(given: set[GivenTag]) -> BindParameter[Any]:
    return bindparam(None, sorted({each.output_id for each in given}), expanding=True, literal_execute=True)


def replace_tags(db: Connection, output_id: int, reviewer: str, names: list[str]) -> None:
    mine = (each for each in tags_on(db, [output_id]) if each.reviewer == reviewer)
    change_tags(db, reviewer, (GivenTag(output_id, reviewer, name) for name in names), mine)


def undo_tags(db: Connection, who: str) -> int | None:
    """Take back someone's last change that stands. Returns how many outputs that changed, or None if there is none."""
    later = tag_changes.alias()
    undone = select(later.c.undoes_id).where(later.c.undoes_id.is_not(None))
    mine = select(tag_changes.c.id).where(tag_changes.c.who == who, tag_changes.c.undoes_id.is_(None))
    if not (last := db.scalar(mine.where(tag_changes.c.id.not_in(undone)).order_by(tag_changes.c.id.desc()).limit(1))):
        return None
    events = db.execute(select(tag_events).where(tag_events.c.change_id == last)).all()
    gone, came = ([GivenTag(e.output_id, e.reviewer, e.tag) for e in events if e.added == way] for way in (False, True))
    return change_tags(db, who, gone, came, last)


def import_tags(db: Connection, given: Collection[tuple[int, str]]) -> int:
    """Returns how many were new. One that an output has had is not, so that a second import undoes no renaming."""
    wanted = {(each.output_id, each.tag) for each in _as_stored(db, (GivenTag(n, IMPORTED, tag) for n, tag in given))}
    ids = {n for n, _ in wanted}
    for table in (tags, tag_events) if ids else ():
        rows = db.execute(select(table.c.output_id, table.c.tag).where(table.c.output_id.in_(ids)))
        wanted -= {(n, tag) for n, tag in rows}
    if new := [GivenTag(n, IMPORTED, tag) for n, tag in wanted]:
        change_tags(db, IMPORTED, new)
    return len(new)


# The first step that went wrong, as each reviewer marks it. Marks are appended, and a reviewer's last one holds.


class WrongStep(NamedTuple):
    pointer: str
    kind: str
    tool: str  # Empty for a turn.


class Blamed(NamedTuple):
    kind: str
    tool: str
    outputs: int


OUTPUT = step_marks.c.output_id
_later_mark = step_marks.alias()
_HOLDS = (step_marks.c.pointer != "") & ~select(_later_mark.c.id).where(
    _later_mark.c.output_id == step_marks.c.output_id,
    _later_mark.c.reviewer == step_marks.c.reviewer,
    _later_mark.c.id > step_marks.c.id,
).exists()


def mark_wrong_step(db: Connection, output_id: int, reviewer: str, step: WrongStep | None) -> None:
    """With no step, it takes the reviewer's mark away."""
    row = (step or WrongStep("", "", ""))._asdict()
    db.execute(insert(step_marks), row | {"output_id": output_id, "reviewer": reviewer, "time": time.time()})


def wrong_steps_on(db: Connection, output_id: int) -> dict[str, WrongStep]:
    rows = db.execute(select(step_marks).where(step_marks.c.output_id == output_id, _HOLDS).order_by(step_marks.c.id))
    return {row.reviewer: WrongStep(row.pointer, row.kind, row.tool) for row in rows}


def wrong_steps_by_tool(db: Connection, chosen: list[ColumnElement[bool]]) -> list[Blamed]:
    """The commonest first. `chosen` narrows OUTPUT. Where reviewers blame two tools, the output counts for both."""
    count, named = func.count(func.distinct(OUTPUT)), (step_marks.c.kind, step_marks.c.tool)
    rows = select(*named, count).where(_HOLDS, step_marks.c.reviewer.not_in(select(aside.c.reviewer)), *chosen)
    return [Blamed(*row) for row in db.execute(rows.group_by(*named).order_by(count.desc(), *named))]
