"""Free tags on outputs. Each reviewer has their own, and a tag holds if anybody gave it."""

from sqlalchemy import Connection, delete, func, select

from rubrics.errors import DocketError
from rubrics.record import MAX_PLAIN
from store.columns import insert_rows
from store.selection import Selection
from store.tables import tags


def parse(text: str) -> list[str]:
    """Words between spaces or commas, in lower case, so that one failure mode is not counted under two spellings."""
    names = [name for word in text.lower().replace(",", " ").split() if (name := word.lstrip("#"))]
    if any(len(name) > MAX_PLAIN for name in names):
        raise DocketError(f"A tag is one word of at most {MAX_PLAIN} characters.")
    return list(dict.fromkeys(names))


def replace(db: Connection, output_id: int, reviewer: str, names: list[str]) -> None:
    db.execute(delete(tags).where(tags.c.output_id == output_id, tags.c.reviewer == reviewer))
    insert_rows(db, tags, "output_id reviewer tag", [(output_id, reviewer, name) for name in names])


def counted(db: Connection, selection: Selection | None = None) -> dict[str, int]:
    """The outputs with each tag, the commonest first."""
    count = func.count(func.distinct(tags.c.output_id))
    rows = select(tags.c.tag, count).where(*(selection.holds(tags.c.output_id) if selection else []))
    return dict(db.execute(rows.group_by(tags.c.tag).order_by(count.desc(), tags.c.tag)).all())
