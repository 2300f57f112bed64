"""Train, dev and the sealed holdout, and the strata that tasks are sampled from."""

import copy
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Double, Select, bindparam, delete, false, func, select, update

from evaldocket.store import journal
from evaldocket.store.columns import insert_rows
from evaldocket.store.database import Store
from evaldocket.store.models import (
    cases,
    criteria,
    imports,
    outputs,
    run_criteria,
    runs,
    shrinks,
    splits,
    strata,
    tasks,
    votes,
)

# Train, dev and the sealed holdout. A family is assigned once, and its outputs never move.

TRAIN, DEV, HOLDOUT, CONTAMINATED = "train", "dev", "holdout", "contaminated"
SPLITS, SEALED = (TRAIN, DEV, HOLDOUT), (HOLDOUT, CONTAMINATED)
UNSEAL, BACKUP, LOOK = "unseal", "backup", "look"


class Holdout(NamedTuple):
    outputs: int
    seen: int
    contaminated: int
    looks: int  # The times that it was unsealed.
    backups: int
    scored: int  # Versions of graders that were scored on it.


def unseal(store: Store, who: str, command: str, reason: str) -> Store:
    """A way into the store that reads the holdout. The look is on disk first."""
    with store.write() as db:
        journal.log(db, who, UNSEAL, command, reason)
    return reach_sealed(store)


def reach_sealed(store: Store) -> Store:
    """A twin, so that other threads that share the store stay sealed."""
    twin = copy.copy(store)
    twin.engine = store.engine.execution_options(unsealed=True)
    return twin


def is_unsealed(db: Connection) -> bool:
    return bool(db.get_execution_options().get("unsealed"))


def any_sealed(db: Connection) -> bool:
    return db.scalar(select(outputs.c.id).where(outputs.c.split.in_(SEALED)).limit(1)) is not None


def sizes(db: Connection) -> dict[str, int]:
    rows = select(outputs.c.split, func.count()).where(outputs.c.split.is_not(None)).group_by(outputs.c.split)
    found = dict(db.execute(rows).all())
    return {name: found[name] for name in (*SPLITS, CONTAMINATED) if name in found}


def holdout(db: Connection) -> Holdout | None:
    counted = sizes(db)
    if not counted.keys() & SEALED:
        return None
    seen = select(func.count()).select_from(outputs.join(splits, splits.c.family_id == outputs.c.family_id))
    acts = Counter(entry.act for entry in journal.entries(db))
    before = db.execute(seen.where(outputs.c.split == HOLDOUT, splits.c.seen)).scalar_one()
    sealed = counted.get(HOLDOUT, 0), before, counted.get(CONTAMINATED, 0)
    return Holdout(*sealed, acts[UNSEAL], acts[BACKUP], acts[LOOK])


def sealed_among(db: Connection, digests: Collection[bytes]) -> int:
    """How many of these inputs are of a family in the holdout."""
    rows = select(func.count()).select_from(cases.join(splits, splits.c.family_id == cases.c.family_id))
    return db.execute(rows.where(cases.c.digest.in_(digests), splits.c.split == HOLDOUT)).scalar_one()


def unassigned(db: Connection) -> dict[int, str]:
    """The families without a split, each with its commonest label on the most labelled criterion, or with ""."""
    hidden = select(runs.c.id).where(runs.c.importing.is_not(None))
    waiting = outputs.c.family_id.not_in(select(splits.c.family_id)) & outputs.c.run_id.not_in(hidden)
    labelled = select(tasks.c.criterion_id, outputs.c.family_id, tasks.c.label).select_from(
        tasks.join(outputs).join(criteria)
    )
    rows = db.execute(labelled.where(waiting, tasks.c.label.is_not(None), ~criteria.c.is_finding)).all()
    lead = next(iter(Counter(row.criterion_id for row in rows).most_common(1)), (None,))[0]
    labels: dict[int, Counter[str]] = defaultdict(Counter)
    for row in rows:
        if row.criterion_id == lead:
            labels[row.family_id][row.label] += 1
    families = db.scalars(select(outputs.c.family_id).where(waiting).distinct().order_by(outputs.c.family_id))
    return {family: max(sorted(labels[family]), key=labels[family].__getitem__, default="") for family in families}


def families_in(db: Connection) -> Counter[str]:
    return Counter(dict(db.execute(select(splits.c.split, func.count()).group_by(splits.c.split)).all()))


def assign(db: Connection, chosen: dict[int, str]) -> None:
    """Families that were assigned or joined to another meanwhile are left alone."""
    mine = select(outputs.c.family_id).where(outputs.c.family_id.in_(chosen))
    free = set(db.scalars(mine.where(outputs.c.family_id.not_in(select(splits.c.family_id)))))
    seen = {
        family
        for table in (votes, shrinks)
        for family in db.scalars(mine.join(table, table.c.output_id == outputs.c.id))
    }
    # What is left of a contaminated family has been in the open, and so cannot be held out.
    tainted = set(db.scalars(mine.where(outputs.c.split == CONTAMINATED)))
    given = {family: DEV if family in tainted and chosen[family] == HOLDOUT else chosen[family] for family in free}
    insert_rows(db, splits, [{"family_id": n, "split": name, "seen": n in seen} for n, name in given.items()])
    for name in SPLITS:
        _mark(db, [family for family in free if given[family] == name], name)


def for_new_outputs(db: Connection, members: Sequence[tuple[int, int]], first_id: int) -> list[str | None]:
    """The split of each new (run, family). A family whose id is under `first_id` was there before."""
    sealed = set(db.scalars(select(runs.c.id).where(runs.c.sealed)))
    older = {family for _, family in members if family < first_id}
    known = dict(db.execute(select(splits.c.family_id, splits.c.split).where(splits.c.family_id.in_(older))).all())
    fresh = {family for run_id, family in members if run_id in sealed and family not in older}
    insert_rows(db, splits, [{"family_id": family, "split": HOLDOUT, "seen": False} for family in fresh])
    known |= dict.fromkeys(fresh, HOLDOUT)
    return [
        CONTAMINATED if run in sealed and known.get(family) != HOLDOUT else known.get(family) for run, family in members
    ]


def join(db: Connection, kept: int, absorbed: int) -> None:
    """Two families have turned out to be one. Call it before their outputs are brought together."""
    rows = {row.family_id: row for row in db.execute(select(splits).where(splits.c.family_id.in_([kept, absorbed])))}
    if not rows:
        return
    names = {rows[family].split if family in rows else None for family in (kept, absorbed)}
    if HOLDOUT in names and len(names) > 1:
        held = update(outputs).where(outputs.c.family_id.in_(rows), outputs.c.split == HOLDOUT)
        db.execute(held.values(split=CONTAMINATED))
        names.remove(HOLDOUT)
    db.execute(delete(splits).where(splits.c.family_id.in_(rows)))
    if name := next((each for each in SPLITS if each in names), None):
        insert_rows(db, splits, [{"family_id": kept, "split": name, "seen": any(row.seen for row in rows.values())}])
        _mark(db, [kept, absorbed], name)


def _mark(db: Connection, families: list[int], name: str) -> None:
    db.execute(update(outputs).where(outputs.c.family_id.in_(families), outputs.c.split.is_(None)).values(split=name))


HELD = (run_criteria.c.run_id == strata.c.run_id) & (run_criteria.c.criterion_id == strata.c.criterion_id)
# The task's question has not been replaced by a newer version.
CURRENT = (
    select(strata.c.id)
    .outerjoin(run_criteria, HELD)
    .where(run_criteria.c.current.is_not(false()), strata.c.id == tasks.c.stratum_id)
    .exists()
)


_NOW = bindparam("served_at", callable_=lambda: time.time(), type_=Double)


def served_strata(*columns: Any) -> Select[Any]:
    """The strata whose tasks are served: those of whole, closed imports and current questions."""
    joined = strata.join(imports).join(runs, runs.c.id == strata.c.run_id).outerjoin(run_criteria, HELD)
    served = (
        imports.c.complete,
        imports.c.open_until.is_(None) | (imports.c.open_until <= _NOW),
        ~runs.c.rechecking,
        ~runs.c.closed,
        run_criteria.c.asked.is_not(false()),
        strata.c.size > 0,
    )
    return select(*columns).select_from(joined).where(*served)


# Said of each task, and not as a list of strata, this leaves the database free to choose a better index.
SERVED = served_strata(strata.c.id).where(strata.c.id == tasks.c.stratum_id).exists()
