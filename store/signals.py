"""What the outputs of a stretch of time contribute to the signals. It reads narrow rows, and no text."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, func, literal_column, select

from evaldocket.store import catalog, shapes
from evaldocket.store.columns import rows_with
from evaldocket.store.models import INDEXED_TOGETHER, field_counts, findings, grades, outputs, slices

_AT_ONCE = 5000


class Outcome(NamedTuple):
    """Many outputs have the same."""

    stop: str | None
    sound: bool
    shape: str | None
    fields: tuple[tuple[str, float], ...]  # Of the gold, each with the share of its leaves that are wrong.
    findings: tuple[tuple[str, str], ...]  # Code and severity.
    grades: tuple[tuple[int, str, str], ...]  # Criterion, grader and verdict.


class Seen(NamedTuple):
    id: int
    family: int
    moment: float
    outcome: Outcome


def between(db: Connection, run_id: int, start: float, end: float, most: int | None = None) -> list[Seen]:
    """The run's outputs from one time to before another, or the latest of them."""
    ends = (
        select(each(outputs.c.id)).where(outputs.c.run_id == run_id).scalar_subquery() for each in (func.min, func.max)
    )
    first, last = db.execute(select(*ends)).one()
    numbers = range((first or 0) // INDEXED_TOGETHER, (last or 0) // INDEXED_TOGETHER + 1)
    in_blocks = outputs.c.id.op("/")(literal_column(str(INDEXED_TOGETHER))).in_(numbers)  # As the index of times goes.
    asked = select(*outputs.c["id", "shape_id", "family_id", "moment", "stop", "sound", "field_set_id"])
    asked = asked.where(in_blocks, outputs.c.moment >= start, outputs.c.moment < end, outputs.c.run_id + 0 == run_id)
    if unfinished := catalog.unfinished_imports(db):
        asked = asked.where(outputs.c.import_id.not_in(unfinished))
    rows = db.execute(asked.order_by(outputs.c.moment.desc(), outputs.c.id).limit(most) if most else asked).all()
    shaped, found, graded = shapes.of_outputs(db, [row[:2] for row in rows]), defaultdict(set), defaultdict(set)
    for ids in _pages([row.id for row in rows]):
        for n, code, severity in rows_with(db, findings, "output_id code severity", ids):
            found[n].add((code, severity))
        for n, *grade in db.execute(
            select(*grades.c["output_id", "criterion_id", "grader", "verdict"]).where(grades.c.output_id.in_(ids))
        ):
            graded[n].add(tuple(grade))
    wrong = defaultdict(list)
    for ids in _pages(list({row.field_set_id for row in rows} - {None})):
        for row in db.execute(select(field_counts).where(field_counts.c.set_id.in_(ids), field_counts.c.leaves > 0)):
            wrong[row.set_id].append((row.field, 1 - row.hits / row.leaves))
    fields = {set_id: tuple(sorted(each)) for set_id, each in wrong.items()}
    return [
        Seen(
            n,
            family,
            moment,
            Outcome(
                stop,
                bool(sound),
                shaped.get(n),
                fields.get(set_id, ()),
                tuple(sorted(found.get(n, ()))),
                tuple(sorted(graded.get(n, ()))),
            ),
        )
        for n, _, family, moment, stop, sound, set_id in rows
    ]


def slices_of(db: Connection, output_ids: Sequence[int]) -> Iterator[tuple[int, str, str]]:
    for ids in _pages(output_ids):
        rows = select(slices.c.output_id, slices.c.name, slices.c.value).where(slices.c.output_id.in_(ids))
        yield from db.execute(rows).all()


def _pages(ids: Sequence[int]) -> Iterator[Sequence[int]]:
    return (ids[start : start + _AT_ONCE] for start in range(0, len(ids), _AT_ONCE))
