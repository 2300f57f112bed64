"""What a scorecard is computed from, as NumPy columns. The arithmetic is done elsewhere."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import BigInteger, ColumnElement, Connection, cast, func, select

from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.record import STOPS
from evaldocket.store import blocks, catalog, shapes, splits
from evaldocket.store.arrays import Ints, Packed, columns_of, grouped
from evaldocket.store.models import (
    field_counts,
    findings,
    gold_edits,
    outputs,
)
from evaldocket.store.queries import selection
from evaldocket.store.queries.selection import Selection


class Reach(NamedTuple):
    """The outputs of a selection, in the form that whole columns are read by."""

    first: int
    last: int
    run_id: int | None
    chosen: NDArray[np.bool_] | None  # By id. None: all that the run, or the store, has.

    @classmethod
    def of(cls, db: Connection, selection: Selection, *, implied: str = "") -> Self:
        """What the reader of the columns sees to by itself, such as `criterion`, is `implied`."""
        terms = [term for term in selection.filter.terms if term.negated or term.key != implied]
        run = terms[0].value if len(terms) == 1 and terms[0].key == "run" and not terms[0].negated else None
        named = [] if run is None else catalog.find_runs(db, run)
        if (terms and len(named) != 1) or selection.unfinished or (selection.hides_sealed and splits.any_sealed(db)):
            ids = columns_of(db, select(selection.ids(once=False).subquery().c[0]))[0]
            chosen = np.zeros(ids.max(initial=0) + 1, bool)
            chosen[ids] = True
            return cls(int(ids.min(initial=len(chosen))), len(chosen) - 1, None, chosen)
        run_id = named[0].id if named else None
        its = [outputs.c.run_id == run_id] if run_id else []
        ends = (select(end(outputs.c.id)).where(*its).scalar_subquery() for end in (func.min, func.max))
        first, last = db.execute(select(*ends)).one()
        return cls(first or 1, last or 0, run_id, None)

    def spans(self, output_id: ColumnElement[int]) -> ColumnElement[bool]:
        """True of all of them, and of others that lie between."""
        return output_id.between(self.first, self.last)

    def packed(self, db: Connection, criterion_id: int = blocks.OF_OUTPUTS) -> Packed:
        numbers = list(range(self.first // blocks.SIZE, self.last // blocks.SIZE + 1))
        if (chosen := self.chosen) is not None:
            numbers = [n for n in numbers if chosen[n * blocks.SIZE : (n + 1) * blocks.SIZE].any()]
        return Packed(db, numbers, self.run_id, criterion_id)

    def rows_in(self, ids: Ints) -> NDArray[np.bool_] | slice:
        """Picks them out of what is `packed`."""
        return slice(None) if self.chosen is None else np.append(self.chosen, False).take(ids, mode="clip")


def among(groups: dict[Any, Ints], ids: Ints) -> dict[Any, Ints]:
    """Each group with only these outputs, unless that leaves it none."""
    here = np.zeros(int(ids.max(initial=0)) + 2, bool)
    here[ids] = True
    return {key: own for key, members in groups.items() if len(own := members[here.take(members, mode="clip")])}


_SMALL = ("stop", "sound", "invalid_request", "repaired_valid", "cold")
_SETS = 10_000  # In one statement.


class Facts(NamedTuple):
    """An item for each output, by id. A yes or no is 1 or 0; what was not logged is -1."""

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
    packed = (reach := Reach.of(db, selection)).packed(db)
    rows = reach.rows_in(ids := packed.pop("ids"))
    found = Facts(ids[rows], *(packed.pop(name, narrow=name in _SMALL)[rows] for name in Facts._fields[1:]))
    if (np.diff(found.ids) > 0).all():
        return found
    order = np.argsort(found.ids, kind="stable")
    return Facts(*(column[order] for column in found))


def ids_of(db: Connection, selection: Selection) -> Ints:
    return np.sort(columns_of(db, select(selection.ids().subquery().c[0]))[0])


def with_each_code(db: Connection, of: Facts) -> dict[str, Ints]:
    if not len(of.ids):
        return {}
    spanned = findings.c.output_id.between(int(of.ids[0]), int(of.ids[-1]))
    return among(grouped(db, select(findings.c.code, findings.c.output_id).where(spanned)), of.ids)


def with_finding_in(db: Connection, state: str, chosen: Filter, of: Facts) -> Ints:
    """Those of these outputs, and of others between them, whose finding of the filter's is confirmed or undecided."""
    output_id = selection.by_verdict(db, chosen, confirmed=state == "confirmed").subquery().c[0]
    return columns_of(db, select(output_id).where(output_id.between(int(of.ids[0]), int(of.ids[-1]))))[0]


def field_counts_of(db: Connection, of: Facts) -> list[tuple[str, int, int, int]]:
    """Field, set, leaves right and leaves, for the sets that these outputs have."""
    used = np.flatnonzero(np.bincount(of.field_set_ids[of.field_set_ids >= 0])).tolist()
    rows = select(field_counts.c.field, field_counts.c.set_id, field_counts.c.hits, field_counts.c.leaves)
    rows = rows.order_by(*field_counts.primary_key)
    pages = (rows.where(field_counts.c.set_id.in_(used[n : n + _SETS])) for n in range(0, len(used), _SETS))
    return [tuple(row) for page in pages for row in db.execute(page)]


def shapes_of(db: Connection, of: Facts) -> tuple[list[str], Ints]:
    """The different shapes, and which of them each output has."""
    rows = select(outputs.c.id, func.coalesce(outputs.c.shape_id, -outputs.c.id))  # One that has none stands alone.
    ids, keys = columns_of(
        db, rows.where(outputs.c.id.between(int(of.ids.min(initial=2**31 - 1)), int(of.ids.max(initial=0))))
    )
    order = np.argsort(ids)
    distinct, index = np.unique(keys[order][np.searchsorted(ids[order], of.ids)], return_inverse=True)
    found = shapes.of_outputs(db, [(-key, None if key < 0 else key) for key in distinct.tolist()])
    places: dict[str, int] = {}
    merged = [places.setdefault(found.get(-key, ""), len(places)) for key in distinct.tolist()]
    return list(places), np.array(merged, int)[index]


def input_keys(db: Connection, selection: Selection) -> Ints:
    """By output id, a number that is equal for equal inputs."""
    digests = db.scalars(select(outputs.c.case_digest).where(*selection.within(outputs.c.id)).order_by(outputs.c.id))
    return np.frombuffer(b"".join(digests), np.int64)[::2]


def times_of(db: Connection, of: Facts) -> list[Ints]:
    """The ids and whole seconds of those of these outputs, and of others between them, that have a time."""
    seconds = func.floor(outputs.c.moment) if db.dialect.name == "postgresql" else outputs.c.moment  # It would round.
    timed = select(outputs.c.id, cast(seconds, BigInteger)).where(outputs.c.moment.is_not(None))
    return columns_of(db, timed.where(outputs.c.id.between(int(of.ids[0]), int(of.ids[-1]))))


def golds_by_reviewers(db: Connection, selection: Selection) -> int:
    edited = select(func.count(func.distinct(gold_edits.c.output_id))).select_from(gold_edits.join(outputs))
    return db.execute(edited.where(outputs.c.field_set_id.is_not(None), *selection.holds(outputs.c.id))).scalar_one()


def totals(db: Connection, selection: Selection) -> Totals:
    """Enough for a point in a trend. Requests that are invalid on purpose are left out."""
    found = facts(db, selection)
    found = Facts(*(column[found.invalid_request == 0] for column in found)) if found.invalid_request.any() else found
    with_set = np.bincount(found.field_set_ids[found.field_set_ids >= 0]).tolist()
    fields: dict[str, tuple[int, int]] = {}
    for name, set_id, hits, leaves in field_counts_of(db, found):
        had = fields.get(name, (0, 0))
        fields[name] = (had[0] + hits * with_set[set_id], had[1] + leaves * with_set[set_id])
    sound = found.sound[found.stop != STOPS.index("error")]
    return Totals(len(sound), int(np.count_nonzero(sound)), fields)


def first_import(db: Connection, run_id: int) -> int | None:
    """The import that brought a run's first output."""
    first = select(outputs.c.import_id).where(outputs.c.run_id == run_id).order_by(outputs.c.id).limit(1)
    found: int | None = db.scalar(first)
    return found
