"""Free tags on outputs. Each reviewer has their own, and a tag holds if anybody gave it."""

from sqlalchemy import Connection, delete

from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import MAX_PLAIN
from evaldocket.store.engine.columns import insert_rows
from evaldocket.store.engine.tables import tags


def parse(text: str) -> list[str]:
    """Words between spaces or commas, in lower case, so that one failure mode is not counted under two spellings."""
    names = [name for word in text.lower().replace(",", " ").split() if (name := word.lstrip("#"))]
    if any(len(name) > MAX_PLAIN for name in names):
        raise DocketError(f"A tag is one word of at most {MAX_PLAIN} characters.")
    return list(dict.fromkeys(names))


def replace(db: Connection, output_id: int, reviewer: str, names: list[str]) -> None:
    db.execute(delete(tags).where(tags.c.output_id == output_id, tags.c.reviewer == reviewer))
    insert_rows(db, tags, [{"output_id": output_id, "reviewer": reviewer, "tag": name} for name in names])
