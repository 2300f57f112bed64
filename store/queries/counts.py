"""Counts of what a store holds: outputs, labels, tags and tokens."""

import time
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import islice
from typing import NamedTuple

from sqlalchemy import Connection, case, func, select

from evaldocket.rubrics.filters import SLICE_PREFIX
from evaldocket.rubrics.kinds import NUMBER
from evaldocket.rubrics.values import Json, unpack
from evaldocket.store import catalog, journal, splits
from evaldocket.store.columns import insert_rows
from evaldocket.store.labels import COUNTED
from evaldocket.store.models import (
    answers,
    cached_tokens,
    criteria,
    findings,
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
            | {"stream": run.stream}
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
    if run_ids is not None:  # One that has yet to show all of its runs may be for any.
        its_runs = select(strata.c.run_id).where(strata.c.import_id == imports.c.id)
        open_ended = ~its_runs.exists() | imports.c.owner.is_not(None)
        begun = begun.where(its_runs.where(strata.c.run_id.in_(run_ids)).exists() | open_ended)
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


def open_imports(db: Connection) -> dict[int, str]:
    """Those that a watch may still add to, each with its day. No sample is drawn from them yet."""
    return dict(db.execute(select(imports.c.id, imports.c.sources).where(imports.c.open_until > time.time())).all())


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


def waiting(db: Connection, run_id: int) -> dict[str, int]:
    """A run's questions that still need a vote, by criterion. All findings count as one."""
    pools = splits.served_strata(strata.c.id).where(strata.c.run_id == run_id)
    rows = select(criteria.c.name, criteria.c.is_finding, func.count()).select_from(tasks.join(criteria))
    rows = rows.where(tasks.c.stratum_id.in_(pools), tasks.c.open).group_by(criteria.c.name, criteria.c.is_finding)
    found = Counter[str]()
    for name, is_finding, count in db.execute(rows):
        found["findings" if is_finding else name] += count
    return dict(found)
