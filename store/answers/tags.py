"""Tags on outputs. Each reviewer has their own, and a tag holds if anybody gave it.

Every change is appended with its events, and `tags` is what they add up to.
"""

import time
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from sqlalchemy import BindParameter, Connection, bindparam, delete, insert, select

from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import IMPORTED, MAX_PLAIN
from evaldocket.store.engine import redaction
from evaldocket.store.engine.columns import insert_rows
from evaldocket.store.models import outputs, tag_changes, tag_events, tags


class Given(NamedTuple):
    output_id: int
    reviewer: str
    tag: str


_REMOVE = delete(tags).where(*(tags.c[name] == bindparam(name) for name in Given._fields))
_AT_ONCE = 5000


def parse(text: str) -> list[str]:
    """Words between spaces or commas, in lower case, so that one failure mode is not counted under two spellings."""
    names = [name for word in text.lower().replace(",", " ").split() if (name := word.lstrip("#"))]
    if any(len(name) > MAX_PLAIN for name in names):
        raise DocketError(f"A tag is one word of at most {MAX_PLAIN} characters.")
    return list(dict.fromkeys(names))


def on(db: Connection, output_ids: Collection[int]) -> set[Given]:
    ids = list(output_ids)
    pages = (ids[start : start + _AT_ONCE] for start in range(0, len(ids), _AT_ONCE))
    return {Given(*row) for page in pages for row in db.execute(select(tags).where(tags.c.output_id.in_(page)))}


def named(db: Connection, tag: str) -> set[Given]:
    return {Given(*row) for row in db.execute(select(tags).where(tags.c.tag == tag))}


def change(
    db: Connection, who: str, add: Iterable[Given] = (), remove: Iterable[Given] = (), undoes: int | None = None
) -> int:
    """One step for `undo`. Returns how many outputs it changed."""
    wanted, unwanted = _as_stored(db, add), set(remove)
    held = on(db, {each.output_id for each in wanted | unwanted})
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


def _as_stored(db: Connection, given: Iterable[Given]) -> set[Given]:
    return {Given(**row) for row in redaction.rows(db, tags, [each._asdict() for each in given])}


def _ids_of(given: set[Given]) -> BindParameter[Any]:
    return bindparam(None, sorted({each.output_id for each in given}), expanding=True, literal_execute=True)


def replace(db: Connection, output_id: int, reviewer: str, names: list[str]) -> None:
    mine = (each for each in on(db, [output_id]) if each.reviewer == reviewer)
    change(db, reviewer, (Given(output_id, reviewer, name) for name in names), mine)


def undo(db: Connection, who: str) -> int | None:
    """Take back someone's last change that stands. Returns how many outputs that changed, or None if there is none."""
    later = tag_changes.alias()
    undone = select(later.c.undoes_id).where(later.c.undoes_id.is_not(None))
    mine = select(tag_changes.c.id).where(tag_changes.c.who == who, tag_changes.c.undoes_id.is_(None))
    if not (last := db.scalar(mine.where(tag_changes.c.id.not_in(undone)).order_by(tag_changes.c.id.desc()).limit(1))):
        return None
    events = db.execute(select(tag_events).where(tag_events.c.change_id == last)).all()
    gone, came = ([Given(e.output_id, e.reviewer, e.tag) for e in events if e.added == way] for way in (False, True))
    return change(db, who, gone, came, last)


def import_tags(db: Connection, given: Collection[tuple[int, str]]) -> int:
    """Returns how many were new. One that an output has had is not, so that a second import undoes no renaming."""
    wanted = {(each.output_id, each.tag) for each in _as_stored(db, (Given(n, IMPORTED, tag) for n, tag in given))}
    ids = {n for n, _ in wanted}
    for table in (tags, tag_events) if ids else ():
        rows = db.execute(select(table.c.output_id, table.c.tag).where(table.c.output_id.in_(ids)))
        wanted -= {(n, tag) for n, tag in rows}
    if new := [Given(n, IMPORTED, tag) for n, tag in wanted]:
        change(db, IMPORTED, new)
    return len(new)
