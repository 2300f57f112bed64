"""What a scorecard is computed from, as columns. The arithmetic is done elsewhere."""

from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, Integer, case, cast, func, select

from evaldocket.rubrics.record import STOPS
from evaldocket.store.engine.arrays import Ints, columns_of, grouped
from evaldocket.store.engine.tables import field_counts, findings, gold_edits, outputs
from evaldocket.store.queries.selection import Selection

UNKNOWN = -1


class Facts(NamedTuple):
    """An item for each output, by id. A yes or no is 1 or 0; what was not logged is UNKNOWN."""

    ids: Ints
    run_ids: Ints
    families: Ints
    stop: Ints  # An index into STOPS.
    sound: Ints
    invalid_request: Ints
    field_set_ids: Ints
    repaired_valid: Ints
    latency_us: Ints
    cold: Ints
    retries: Ints
    gold_keys: Ints


class Totals(NamedTuple):
    answered: int
    valid: int
    fields: dict[str, tuple[int, int]]


def facts(db: Connection, selection: Selection) -> Facts:
    def number(name: str) -> Any:
        column = outputs.c[name]
        return func.coalesce(cast(column, Integer) if column.type.python_type is bool else column, UNKNOWN)

    stop = case({name: n for n, name in enumerate(STOPS)}, value=outputs.c.stop, else_=0)
    wanted = [
        *map(number, ("id", "run_id", "family_id")),
        stop,
        *map(number, ("sound", "invalid_request", "field_set_id")),
    ]
    wanted += map(number, ("repaired_valid", "latency_us", "cold", "retries", "gold_key"))
    arrays = columns_of(db, select(*wanted).where(*selection.within(outputs.c.id)))
    order = np.argsort(arrays[0], kind="stable")
    return Facts(*(array[order] for array in arrays))


def ids_of(db: Connection, selection: Selection) -> Ints:
    return np.sort(columns_of(db, select(selection.ids().subquery().c[0]))[0])


def with_each_code(db: Connection, selection: Selection) -> dict[str, Ints]:
    return grouped(db, select(findings.c.code, findings.c.output_id).where(*selection.holds(findings.c.output_id)))


def field_counts_of(db: Connection, selection: Selection) -> list[tuple[str, int, int, int]]:
    """Field, set, leaves right and leaves, for the sets that these outputs have."""
    used = select(outputs.c.field_set_id).where(outputs.c.field_set_id.is_not(None), *selection.holds(outputs.c.id))
    rows = select(field_counts.c.field, field_counts.c.set_id, field_counts.c.hits, field_counts.c.leaves)
    return [tuple(row) for row in db.execute(rows.where(field_counts.c.set_id.in_(used)))]


def input_keys(db: Connection, selection: Selection) -> Ints:
    """By output id, a number that is equal for equal inputs."""
    digests = db.scalars(select(outputs.c.case_digest).where(*selection.within(outputs.c.id)).order_by(outputs.c.id))
    return np.frombuffer(b"".join(digests), np.int64)[::2]


def golds_by_reviewers(db: Connection, selection: Selection) -> int:
    edited = select(func.count(func.distinct(gold_edits.c.output_id))).select_from(gold_edits.join(outputs))
    return db.execute(edited.where(outputs.c.field_set_id.is_not(None), *selection.holds(outputs.c.id))).scalar_one()


def totals(db: Connection, selection: Selection) -> Totals:
    """Enough for a point in a trend, without fetching a row for each output."""
    keys = (outputs.c.stop, outputs.c.sound, outputs.c.field_set_id)
    kinds = db.execute(select(*keys, func.count()).where(*selection.within(outputs.c.id)).group_by(*keys)).all()
    with_set = {set_id: count for _, _, set_id, count in kinds}
    fields: dict[str, tuple[int, int]] = {}
    for name, set_id, hits, leaves in field_counts_of(db, selection) if any(with_set) else ():
        had = fields.get(name, (0, 0))
        fields[name] = (had[0] + hits * with_set[set_id], had[1] + leaves * with_set[set_id])
    answered = [(sound, count) for stop, sound, _, count in kinds if stop != "error"]
    return Totals(sum(count for _, count in answered), sum(count for sound, count in answered if sound), fields)
