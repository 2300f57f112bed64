"""Counts and columns for the scorecard. The arithmetic is done elsewhere."""

from collections.abc import Collection, Mapping
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Connection, case, func, select

from evaldocket.rubrics.filters import SLICE_PREFIX, Filter
from evaldocket.rubrics.kinds import NUMBER
from evaldocket.rubrics.record import STOPS
from evaldocket.rubrics.values import Json, unpack
from evaldocket.store import blocks, catalog, journal, splits
from evaldocket.store.arrays import Ints, Packed, columns_of, grouped
from evaldocket.store.columns import insert_rows
from evaldocket.store.labels import COUNTED
from evaldocket.store.models import (
    answers,
    cached_tokens,
    criteria,
    field_counts,
    findings,
    gold_edits,
    grades,
    imports,
    outputs,
    run_criteria,
    runs,
    slices,
    strata,
    tags,
    tasks,
)
from evaldocket.store.names import slice_names
from evaldocket.store.queries import selection
from evaldocket.store.queries.selection import DECIDED, Selection
from evaldocket.store.splits import CURRENT, SERVED
from evaldocket.store.votes import CAST

BUILT_IN_SLICES = ("run", "code", "tag", "split")


def status(db: Connection, selection: Selection) -> dict[str, Json]:
    within = selection.within

    per_code = select(findings.c.code, func.count(func.distinct(findings.c.output_id))).group_by(findings.c.code)
    current = (run_criteria.c.run_id == outputs.c.run_id) & (run_criteria.c.criterion_id == grades.c.criterion_id)
    numbers = [n for n, each in catalog.all_criteria(db).items() if each.kind == NUMBER]
    scored = case((grades.c.criterion_id.in_(numbers) & DECIDED, "scored"), else_=grades.c.verdict).label("said")
    keys = (criteria.c.name, grades.c.grader, scored if numbers else grades.c.verdict)
    graded = select(*keys, func.count()).select_from(grades.join(criteria).join(outputs).join(run_criteria, current))
    tally: dict[str, dict[str, dict[str, int]]] = {}
    for criterion, grader, verdict, count in sorted(
        db.execute(graded.where(run_criteria.c.current, *within(grades.c.output_id)).group_by(*keys))
    ):
        tally.setdefault(criterion, {}).setdefault(grader, {})[verdict] = count
    sizes = dict(
        db.execute(select(outputs.c.run_id, func.count()).where(*within(outputs.c.id)).group_by(outputs.c.run_id)).all()
    )
    return {
        "outputs": sum(sizes.values()),
        "votes": db.scalar(
            select(func.count()).select_from(answers).where(CAST, COUNTED, *within(answers.c.output_id))
        ),
        "codes": dict(
            sorted(db.execute(per_code.where(*within(findings.c.output_id))), key=lambda row: (-row[1], row[0]))
        ),
        "grades": tally,
        "labels": bases(db, selection),
        "disputes": db.scalar(select(func.count()).where(tasks.c.disputed, SERVED, *within(tasks.c.output_id))),
        "tags": tagged(db, selection),
        "runs": [
            {"name": run.name, "outputs": sizes.get(run.id, 0), "rubric": run.rubric_name, "closed": run.closed}
            for run in catalog.list_runs(db)
        ],
        "splits": splits.sizes(db),
        "unfinished": unfinished(db),
    }


def bases(db: Connection, selection: Selection) -> dict[str, int]:
    """How many labels rest on a ruling, a split vote, a single vote and so on, among the questions still asked."""
    rows = select(tasks.c.basis, func.count()).where(tasks.c.label.is_not(None), *selection.holds(tasks.c.output_id))
    return dict(sorted(db.execute(rows.where(CURRENT).group_by(tasks.c.basis)), key=lambda row: (-row[1], row[0])))


def unfinished(db: Connection, run_ids: Collection[int] | None = None) -> list[str]:
    """What was started and not completed, each with the way to finish it."""
    begun, rechecked = (
        select(imports.c.sources).where(~imports.c.complete),
        select(runs.c.name).where(runs.c.rechecking),
    )
    if run_ids is not None:  # One that has stored nothing yet may be for any run.
        its_runs = select(strata.c.run_id).where(strata.c.import_id == imports.c.id)
        begun = begun.where(its_runs.where(strata.c.run_id.in_(run_ids)).exists() | ~its_runs.exists())
        rechecked = rechecked.where(runs.c.id.in_(run_ids))
    importing, rechecking = db.scalars(begun).all(), db.scalars(rechecked).all()
    erasing = [
        f"A {act} is incomplete, and the store still holds some of its text. Run the same command again to finish it."
        for act in sorted(set(journal.unfinished(db).values()))
    ]
    return (
        erasing
        + [
            f"The import of {sources} is incomplete, and the queue skips it. Run the same command again to finish it."
            for sources in importing
        ]
        + [
            f"The recheck of {run} is incomplete, and the queue skips it. Run it again to finish it."
            for run in rechecking
        ]
    )


def likely_slices(db: Connection) -> list[str]:
    """A few slices to show before any is chosen: those that divide the outputs, but not into crumbs."""

    def divides(name: str) -> bool:
        return 1 < len(db.scalars(select(slices.c.value).where(slices.c.name == name).distinct().limit(61)).all()) <= 60

    names = sorted(slice_names(db), key=lambda name: name == "origin")
    return [SLICE_PREFIX * (name in BUILT_IN_SLICES) + name for name in islice(filter(divides, names), 3)]


def tagged(db: Connection, selection: Selection | None = None) -> dict[str, int]:
    """The outputs with each tag, the commonest first."""
    count = func.count(func.distinct(tags.c.output_id))
    rows = select(tags.c.tag, count).where(*(selection.holds(tags.c.output_id) if selection else []))
    return dict(db.execute(rows.group_by(tags.c.tag).order_by(count.desc(), tags.c.tag)).all())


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
        if (terms and run is None) or (selection.hides_sealed and splits.any_sealed(db)):
            ids = columns_of(db, select(selection.ids(once=False).subquery().c[0]))[0]
            chosen = np.zeros(ids.max(initial=0) + 1, bool)
            chosen[ids] = True
            return cls(int(ids.min(initial=len(chosen))), len(chosen) - 1, None, chosen)
        run_id = None if run is None else catalog.find_run(db, run).id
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


def input_keys(db: Connection, selection: Selection) -> Ints:
    """By output id, a number that is equal for equal inputs."""
    digests = db.scalars(select(outputs.c.case_digest).where(*selection.within(outputs.c.id)).order_by(outputs.c.id))
    return np.frombuffer(b"".join(digests), np.int64)[::2]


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


CACHED = ("cache_read", "cache_write", "cache_write_1h")


class Tokens(NamedTuple):
    outputs: int = 0  # Those that say how many they took.
    input: int = 0  # All that were read, the cached ones included.
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0


def cached_in(tokens: dict[str, Json]) -> dict[str, int] | None:
    """The cached tokens among those that an output reports. None unless they are counts that fit into its input."""
    counts = {name: tokens.get(name) or 0 for name in CACHED}
    fit = all(type(each) is int and each >= 0 for each in counts.values()) and sum(counts.values()) <= tokens["input"]
    return counts if fit else None


def add_cached(db: Connection, bodies: Mapping[int, bytes]) -> None:
    """Keep the cached tokens of new outputs, from their packed records."""
    told = {n: unpack(body).get("extras", {}).get("tokens") for n, body in bodies.items() if b'"cache_' in body}
    counts = {n: cached_in(tokens) for n, tokens in told.items() if tokens}
    insert_rows(db, cached_tokens, [{"output_id": n} | each for n, each in counts.items() if each])


def by_run(db: Connection, selection: Selection) -> dict[int, Tokens]:
    metered = outputs.c.tokens_in.is_not(None)
    if db.scalar(select(outputs.c.id).where(metered).limit(1)) is None:  # One probe, where no output has any.
        return {}
    chosen = selection.within(outputs.c.id)
    sums = select(outputs.c.run_id, *(func.sum(cached_tokens.c[name]) for name in CACHED))
    sums = sums.join_from(cached_tokens, outputs).where(*chosen).group_by(outputs.c.run_id)
    cached = {run_id: counts for run_id, *counts in db.execute(sums)}
    sums = select(outputs.c.run_id, func.count(), func.sum(outputs.c.tokens_in), func.sum(outputs.c.tokens_out))
    rows = db.execute(sums.where(metered, *chosen).group_by(outputs.c.run_id))
    return {run_id: Tokens(*map(int, [*counts, *cached.get(run_id, ())])) for run_id, *counts in rows}
