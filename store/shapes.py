"""The shapes of stored outputs. Outputs that are alike in this share one row, which outlasts their text.

An output of an earlier format has none until `fill` gives it one. Until then, readers work it out from its record.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, bindparam, delete, func, or_, select, update

from evaldocket.rubrics import shapes as marks
from evaldocket.rubrics.checks.gold import field_pointer
from evaldocket.rubrics.filters import ANY, FilterError, Term
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.shapes import OBJECT, Shaper, usual_keys, without_rare_keys
from evaldocket.rubrics.values import any_position, unpack
from evaldocket.store import catalog
from evaldocket.store.catalog import Run
from evaldocket.store.columns import insert_rows, rows_with
from evaldocket.store.database import Store
from evaldocket.store.errors import ReadOnlyError
from evaldocket.store.models import bodies, outputs, shapes

UNPARSED = 0  # In place of a shape's id.
_UNKNOWN = (outputs.c.shape_id.is_(None), outputs.c.purged.is_(None))
_SET = update(outputs).where(outputs.c.id == bindparam("n"))
_AT_ONCE, _FIRST, _FEWEST = 1000, 500, 50


def _digest(shape: str) -> bytes:
    return hashlib.sha256(shape.encode("utf-8", "surrogatepass")).digest()[:16]


def ids_for(db: Connection, given: Sequence[str | None]) -> list[int | None]:
    digests = {shape: _digest(shape) for shape in set(given) if shape}
    ids = {bytes(key): n for key, n in rows_with(db, shapes, "digest id", digests.values())}
    if new := {key: shape for shape, key in digests.items() if key not in ids}:
        insert_rows(db, shapes, [{"digest": key, "marks": shape} for key, shape in new.items()])
        ids |= {bytes(key): n for key, n in rows_with(db, shapes, "digest id", new)}
    return [ids[digests[shape]] if shape else None if shape is None else UNPARSED for shape in given]


def replace(db: Connection, by_output: dict[int, str]) -> None:
    ids = ids_for(db, list(by_output.values()))
    if rows := [{"n": n, "shape_id": shape_id} for n, shape_id in zip(by_output, ids, strict=True)]:
        db.execute(_SET, rows)


def shaper_of(db: Connection, run_id: int) -> Shaper:
    return Shaper(catalog.rubric_description(db, run_id))


def _worked_out(db: Connection, *conditions: ColumnElement[bool], most: int | None = None) -> Iterator[tuple[int, str]]:
    """Of the outputs that have no shape yet."""
    shaper = cache(lambda run_id: shaper_of(db, run_id))
    rows = select(outputs.c.id, outputs.c.run_id, bodies.c.record).join(bodies).where(*_UNKNOWN, *conditions)
    for n, run_id, body in db.execute(rows.limit(most), execution_options={"yield_per": 20}):
        yield n, shaper(run_id).shape(Record.from_body(unpack(body)))


def fill(store: Store) -> None:
    with suppress(ReadOnlyError):
        while True:
            with store.read() as db:
                found = dict(_worked_out(db, most=_AT_ONCE))
            if not found:
                return
            with store.batch() as db:  # A purge or a recheck may have come between.
                still = db.scalars(select(outputs.c.id).where(outputs.c.id.in_(found), *_UNKNOWN))
                replace(db, {n: found[n] for n in still})


def texts(db: Connection, shape_ids: Iterable[int]) -> dict[int, str]:
    wanted, found = sorted(set(shape_ids)), {UNPARSED: ""}
    for start in range(0, len(wanted), _AT_ONCE):
        some = shapes.c.id.in_(wanted[start : start + _AT_ONCE])
        found.update(db.execute(select(shapes.c.id, shapes.c.marks).where(some)).all())
    return found


def of_outputs(db: Connection, rows: Sequence[tuple[int, int | None]]) -> dict[int, str]:
    """From outputs and the ids of their shapes. One that an earlier format purged has none."""
    known = texts(db, (shape_id for _, shape_id in rows if shape_id))
    found, unknown = {n: known[its] for n, its in rows if its is not None}, [n for n, its in rows if its is None]
    for start in range(0, len(unknown), _AT_ONCE):
        found.update(_worked_out(db, outputs.c.id.in_(unknown[start : start + _AT_ONCE])))
    return found


def usual(db: Connection, run: Run) -> frozenset[str]:
    """The keys that stand in for a schema: those of the first outputs of the run, or of its stream."""
    days = [each for each in catalog.list_runs(db) if each.stream == run.stream] if run.stream else [run]
    first: list[Any] = []
    for day in sorted(days, key=lambda each: each.name):
        rows = select(outputs.c.id, outputs.c.shape_id, outputs.c.moment).where(outputs.c.run_id == day.id)
        first += db.execute(rows.order_by(outputs.c.moment.nulls_last(), outputs.c.id).limit(_FIRST)).all()
        if len(first) >= _FEWEST:
            break
    day_one = first[_FEWEST - 1].moment if len(first) > _FEWEST else None
    first = [row for row in first if day_one is None or (row.moment or 0) < day_one + 86_400]
    return usual_keys(Counter(filter(None, of_outputs(db, [row[:2] for row in first]).values())))


def drop_rare_keys(db: Connection, output_ids: list[int]) -> None:
    """Call it before their text is erased. A key that few outputs have is part of that text."""
    rows = db.execute(select(outputs.c.id, outputs.c.shape_id, outputs.c.run_id).where(outputs.c.id.in_(output_ids)))
    had, runs = (
        {n: (shape_id, run_id) for n, shape_id, run_id in rows},
        {run.id: run for run in catalog.list_runs(db, hidden=True)},
    )
    keys_of = cache(lambda run_id: usual(db, runs[run_id]))
    was = of_outputs(db, [(n, shape_id) for n, (shape_id, _) in had.items()])
    now = {n: without_rare_keys(s, keys_of(had[n][1])) if f"\n{OBJECT} " in s else s for n, s in was.items()}
    changed = {n: shape for n, shape in now.items() if shape != was[n] or had[n][0] is None}
    replace(db, changed)
    drop_unused(db, {shape_id for n in changed if (shape_id := had[n][0])})


def drop_unused(db: Connection, among: Collection[int] | None = None) -> None:
    unused = ~select(outputs.c.id).where(outputs.c.shape_id == shapes.c.id).exists()
    db.execute(delete(shapes).where(unused, *([] if among is None else [shapes.c.id.in_(among)])))


def picked(db: Connection, term: Term, runs: Sequence[Run], listed: Callable[[list[int]], Select[Any]]) -> Select[Any]:
    """The outputs that a filter's word about fields picks. It need only be right for these runs."""
    kind, place = (term.key or "").lower(), any_position(field_pointer(term.value))
    if kind == marks.VALUE:
        name, equals, value = term.value.partition("=")
        if not equals:
            raise FilterError(f'"{term}" needs a field and one of its values, as in value:/currency=EUR.')
        place = f"{any_position(field_pointer(name))}={value}"
    elif term.value == ANY and kind != marks.EXTRA:
        raise FilterError(f'"{term}" needs a field, as in {kind}:/total.')

    def by(holds: Callable[[str], bool], its: list[Run], ids: Any) -> ColumnElement[bool]:
        mine = [run.id for run in its]
        older = [n for n, shape in _worked_out(db, outputs.c.run_id.in_(mine)) if holds(shape)]
        known = outputs.c.shape_id.in_(ids) & (outputs.c.run_id + 0).in_(mine)
        return known | outputs.c.id.in_(listed(older)) if older else known

    def having(mark: str, *otherwise: str) -> ColumnElement[bool]:
        """This mark; or else the first of the others without the second."""

        def holds(shape: str) -> bool:
            has = [f"\n{each}\n" in shape for each in (mark, *otherwise)]
            return has[0] or has[1:] == [True, False]

        has = [func.replace(shapes.c.marks, f"\n{each}\n", "") != shapes.c.marks for each in (mark, *otherwise)]
        return by(holds, [*runs], select(shapes.c.id).where(has[0] | (has[1] & ~has[2]) if otherwise else has[0]))

    def unusual(its: list[Run]) -> ColumnElement[bool]:
        keys = usual(db, its[0])
        holds = cache(lambda shape: marks.EXTRA in marks.against(shape, keys))
        used = shapes.c.id.in_(select(outputs.c.shape_id).where(outputs.c.run_id.in_([run.id for run in its])))
        ids = [n for n, shape in db.execute(select(shapes.c.id, shapes.c.marks).where(used)) if holds(shape)]
        return by(holds, its, bindparam(None, ids, expanding=True, literal_execute=True))

    if kind == "is":
        found = having(marks.PARSED)
    elif kind == marks.MISSING:
        found = having(f"{kind} {place}", f"{marks.OBJECT} {marks.parent_of(place)}", f"{marks.KEY} {place}")
    elif kind != marks.EXTRA:
        found = having(f"{kind} {place}")
    elif term.value != ANY:
        found = having(f"{marks.KEY} {place}")
    else:
        alike: dict[str, list[Run]] = {}
        for run in runs:
            alike.setdefault(run.stream or run.name, []).append(run)
        found = or_(outputs.c.id.is_(None), *map(unusual, alike.values()))
    return select(outputs.c.id).where(found)
