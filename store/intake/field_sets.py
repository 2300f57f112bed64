"""How outputs compare with their gold, field by field."""

from collections.abc import Sequence

from sqlalchemy import Connection, insert, select

from evaldocket.rubrics.checks.gold import Counts, as_value
from evaldocket.rubrics.values import Json, digest
from evaldocket.store.engine.columns import insert_rows
from evaldocket.store.intake.shapes import FieldCountRow
from evaldocket.store.models import field_counts, field_sets


def set_ids(db: Connection, compared: Sequence[Counts]) -> list[int | None]:
    """The id under which each is kept; None where nothing was compared."""
    alike = {key: counts for counts in compared if (key := tuple(counts.items()))}
    digests = {key: digest(counts) for key, counts in alike.items()}
    if not digests:
        return [None] * len(compared)
    stored = select(field_sets.c.digest, field_sets.c.id).where(field_sets.c.digest.in_(digests.values()))
    ids = dict(db.execute(stored).all())
    if new := {digests[key]: counts for key, counts in alike.items() if digests[key] not in ids}:
        db.execute(insert(field_sets), [{"digest": each} for each in new])
        ids = dict(db.execute(stored).all())
        rows = [
            FieldCountRow(set_id=ids[each], field=name, hits=hits, leaves=leaves)
            for each, counts in new.items()
            for name, (hits, leaves) in counts.items()
        ]
        insert_rows(db, field_counts, rows)
    return [ids[digests[tuple(counts.items())]] if counts else None for counts in compared]


def gold_key(gold: Json) -> int | None:
    return None if gold is None else int.from_bytes(digest(as_value(gold))[:4]) >> 1
