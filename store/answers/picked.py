"""Labels given to many outputs at once, for what is known of them. No estimate may start from these."""

from sqlalchemy import Connection, select

from evaldocket.store.answers import votes
from evaldocket.store.answers.votes import TaskKey
from evaldocket.store.engine.columns import insert_rows
from evaldocket.store.models import picked, tasks


def label(db: Connection, output_ids: list[int], criterion_id: int, reviewer: str, verdict: str) -> int:
    """Vote on those that are asked the question and have no vote yet. Returns how many are asked it."""
    asked = select(tasks.c.output_id, tasks.c.votes).where(tasks.c.stratum_id.is_not(None))
    found = db.execute(asked.where(tasks.c.criterion_id == criterion_id, tasks.c.output_id.in_(output_ids))).all()
    had = select(picked.c.output_id).where(picked.c.criterion_id == criterion_id, picked.c.output_id.in_(output_ids))
    before = set(db.scalars(had))
    keys = [TaskKey(n, criterion_id) for n, cast in found if not cast and n not in before]
    insert_rows(db, picked, [key._asdict() for key in keys])
    for key in keys:
        votes.cast(db, key, reviewer, verdict, blind=False)
    return len(found)
