"""The rows that are written in bulk. Each key is a column of the table, and mypy checks every value."""

from collections.abc import Sequence
from typing import TypedDict

from sqlalchemy import Connection, insert, select

from evaldocket.rubrics.checks.gold import Counts
from evaldocket.rubrics.values import digest
from evaldocket.store.columns import insert_rows
from evaldocket.store.incoming import OutputFacts
from evaldocket.store.models import field_counts, field_sets


class OutputRow(OutputFacts):
    id: int
    run_id: int
    name: str
    attempt: int
    import_id: int
    case_digest: bytes
    content: bytes
    family_id: int
    split: str | None
    field_set_id: int | None
    shape_id: int | None
    repeats: bool | None


class BodyRow(TypedDict):
    output_id: int
    record: bytes
    repaired: bytes | None


class SliceRow(TypedDict):
    name: str
    value: str
    output_id: int


class GradeRow(TypedDict):
    output_id: int
    criterion_id: int
    grader: str
    verdict: str
    written: str
    reason: str
    extras: bytes | None


class FindingRow(TypedDict):
    output_id: int
    place: int
    property_id: int
    code: str
    severity: str
    pointer: str
    message: str
    character: int | None
    marks: bytes | None


class TaskRow(TypedDict):
    output_id: int
    criterion_id: int
    stratum_id: int | None
    position: int
    needed: int
    source_id: int | None
    votes: int
    open: bool
    deferred: bool
    disputed: bool


class StepRow(TypedDict):
    run_id: int
    name: str
    attempt: int
    content: bytes
    record: bytes


class FieldCountRow(TypedDict):
    set_id: int
    field: str
    hits: int
    leaves: int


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
