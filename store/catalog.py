"""Runs, and what their outputs are measured with: rubrics, properties and criteria."""

import re
import time
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from sqlalchemy import ColumnElement, Connection, Table, bindparam, func, insert, select, update

from evaldocket.rubrics.checks.findings import Property
from evaldocket.rubrics.criteria import Criterion, name_key
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import MAX_NAME
from evaldocket.rubrics.values import Json, digest, pack, unpack
from evaldocket.store import journal
from evaldocket.store.database import require_alone, upsert
from evaldocket.store.models import criteria, imports, outputs, properties, rubrics, run_criteria, runs, streams

if TYPE_CHECKING:
    from evaldocket.rubrics.rubric import Rubric


@dataclass(frozen=True)
class RunCriterion:
    """A criterion's version, as one run has it."""

    id: int
    criterion: Criterion
    asked: bool
    current: bool
    lead: str | None


@dataclass(frozen=True)
class Run:
    id: int
    name: str
    created: float
    rechecking: bool
    closed: bool
    stream: str | None  # For a day that a watch wrote.
    importing: int | None
    rubric_id: int | None
    rubric_name: str | None
    rubric_digest: str | None
    checks_digest: str | None


_HIDDEN_TOO = select(
    *runs.c["id", "name", "created", "rechecking", "closed", "stream", "importing", "rubric_id"],
    *rubrics.c["name", "digest", "checks_digest"],
)
_HIDDEN_TOO = _HIDDEN_TOO.outerjoin(rubrics).order_by(runs.c.id.desc())
_SHOWN = _HIDDEN_TOO.where(runs.c.importing.is_(None))
_NAMED = _SHOWN.where(runs.c.name == bindparam("name"))


def list_runs(db: Connection, *, hidden: bool = False) -> list[Run]:
    """Every run, the newest first. One that an import may yet take back is `hidden`."""
    return [Run(*row) for row in db.execute(_HIDDEN_TOO if hidden else _SHOWN)]


def run_named(db: Connection, name: str | None) -> Run | None:
    """With no name, the newest. It reads no other run, and a stream may have thousands."""
    if name and not name.isprintable():  # A NUL, or half a surrogate pair, cannot be sent to every database.
        return next((run for run in list_runs(db) if run.name == name), None)
    row = db.execute(_SHOWN.limit(1) if name is None else _NAMED, {"name": name}).first()
    return Run(*row) if row else None


def checks_digests(db: Connection, run_ids: Collection[int]) -> dict[int, str | None]:
    rows = select(runs.c.id, rubrics.c.checks_digest).outerjoin(rubrics).where(runs.c.id.in_(run_ids))
    return dict(db.execute(rows).all())


def find_runs(db: Connection, name: str | None) -> list[Run]:
    """The named run, or every day of the named stream, the latest first. With no name, the newest run."""
    if run := run_named(db, name):
        return [run]
    known = list_runs(db)
    if not known:
        raise DocketError("The store holds no run yet. Add one with `evaldocket import FILE`.")
    if days := [each for each in known if each.stream == name]:
        return sorted(days, key=lambda day: day.name, reverse=True)
    raise DocketError(f'There is no run "{name}". The newest are: {", ".join(names_of(known)[:10])}.')


def find_run(db: Connection, name: str | None) -> Run:
    """The named run, or else the newest. A whole stream is refused."""
    if (run := find_runs(db, name)[0]).name != name and name is not None:
        raise DocketError(f'"{name}" is a stream, and this takes one of its days, as in --run {run.name}.')
    return run


def names_of(known: list[Run]) -> list[str]:
    """To choose from. Each stream stands where its newest day would, and the days come after all else."""
    days = sorted((run.name for run in known if run.stream), key=lambda name: name[-10:], reverse=True)
    return [*dict.fromkeys(run.stream or run.name for run in known), *days]


def newest_release(db: Connection) -> Run:
    """The newest run that is no day of a stream. Production is not a candidate for release."""
    if run := next((each for each in list_runs(db) if not each.stream), None):
        return run
    day = find_run(db, None)
    raise DocketError(f"The store has only watched outputs. Import a candidate, or name a day: --run {day.name}.")


def unfinished_imports(db: Connection) -> list[int]:
    """Those whose outputs are not shown yet. The replies that `run` has got so far are."""
    if not (begun := dict(db.execute(_UNFINISHED).all())):
        return []
    made_here = {digest(["run", name]) for name in db.scalars(select(runs.c.name).where(runs.c.details.is_not(None)))}
    return [n for n, fingerprint in begun.items() if fingerprint not in made_here]


_UNFINISHED = select(imports.c.id, imports.c.fingerprint).where(~imports.c.complete)


def last_watched(db: Connection) -> int:
    """The newest output's id, in a store that has a stream. Otherwise 0."""
    return db.scalar(select(func.max(outputs.c.id)).where(select(streams.c.name).exists())) or 0


def refuse_streams(db: Connection, name: str) -> None:
    """Only a watch may write under a stream's name, or to a day of it, even one that is yet to come."""
    meant = {name, re.sub(r"/\d{4}-\d\d-\d\d$", "", name)}
    if stream := db.scalar(select(streams.c.name).where(streams.c.name.in_(meant))):
        what = "a stream" if stream == name else f'a day of the stream "{stream}"'
        raise DocketError(f'"{name}" is {what}, which only `watch` writes to. Give this run another name with --run.')


def add_run(db: Connection, name: str, rubric: "Rubric | None") -> int:
    if len(name) > MAX_NAME and db.scalar(select(runs.c.id).where(runs.c.name == name)) is None:
        raise DocketError(f"A run's name has at most {MAX_NAME} characters. Give a shorter one with --run.")
    values = {"name": name, "created": time.time(), "rubric_id": rubric and save_rubric(db, rubric)}
    return find_or_add(db, runs, "name", values | {"id": journal.next_id(db, runs)})


def set_closed(db: Connection, run: Run, closed: bool) -> None:
    db.execute(update(runs).where(runs.c.id == run.id).values(closed=closed))


def save_rubric(db: Connection, rubric: "Rubric") -> int:
    named = {"digest": rubric.digest, "checks_digest": rubric.checks_digest, "name": rubric.name}
    from evaldocket.rubrics.checks.needs import NEEDS  # Only now, since it loads CEL.

    body = pack(rubric.description() | ({NEEDS: needs} if (needs := rubric.needs()) else {}))
    found = find_or_add(db, rubrics, "digest", named | {"body": body})
    if needs:  # An earlier format kept the same rubric without them.
        db.execute(update(rubrics).where(rubrics.c.id == found, rubrics.c.body != body).values(body=body))
    return found


def rubric_description(db: Connection, run_id: int) -> dict[str, Json]:
    body = db.scalar(select(rubrics.c.body).join(runs).where(runs.c.id == run_id))
    return unpack(body) if body else {}


def save_property(db: Connection, rule: Property) -> int:
    body = asdict(rule)
    return find_or_add(db, properties, "digest", {"digest": digest(body), "body": pack(body)})


def save_criterion(db: Connection, criterion: Criterion) -> int:
    """The id of this version. Guidance and the like are brought up to date, and a log's options only ever grow."""
    key = digest([criterion.id, criterion.version])
    stored = db.execute(select(criteria.c.id, criteria.c.body).where(criteria.c.digest == key)).first()
    if stored is None:
        named = {"name": criterion.id, "version": criterion.version, "is_finding": criterion.is_finding}
        return find_or_add(db, criteria, "digest", named | {"digest": key, "body": pack(asdict(criterion))})
    earlier = read_criterion(stored.body)
    thirds = {each[0]: each for each in (*criterion.thirds, *earlier.thirds)}  # Strata that are in use must not move.
    criterion = replace(criterion, thirds=tuple(sorted(thirds.values())))
    if not criterion.question:
        criterion = replace(
            criterion, kind=earlier.kind, options=tuple(dict.fromkeys(earlier.options + criterion.options))
        )
    if criterion != earlier:
        require_alone(db)
        db.execute(update(criteria).where(criteria.c.id == stored.id).values(body=pack(asdict(criterion))))
    return int(stored.id)


@lru_cache(maxsize=1024)
def read_criterion(body: bytes) -> Criterion:
    def frozen(value: Json) -> Json:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    return Criterion(**{name: frozen(value) for name, value in unpack(body).items()})


@lru_cache(maxsize=1024)
def read_property(body: bytes) -> Property:
    fields = unpack(body)
    return Property(**fields | {"reads": tuple(fields["reads"])})


def all_criteria(db: Connection) -> dict[int, Criterion]:
    """Every version of every criterion, by id, findings aside."""
    rows = db.execute(select(criteria.c.id, criteria.c.body).where(~criteria.c.is_finding).order_by(criteria.c.id))
    return {row.id: read_criterion(row.body) for row in rows}


def criteria_of(db: Connection, run_id: int) -> list[RunCriterion]:
    """Every version that a run has or had, in the order of asking."""
    return [held for _, held in _run_criteria(db, run_criteria.c.run_id == run_id)]


def runs_with(db: Connection, criterion_id: int) -> dict[int, RunCriterion]:
    return dict(_run_criteria(db, criteria.c.id == criterion_id))


def _run_criteria(db: Connection, condition: ColumnElement[bool]) -> list[tuple[int, RunCriterion]]:
    rows = db.execute(
        select(run_criteria, criteria.c.body)
        .join(criteria)
        .where(condition)
        .order_by(run_criteria.c.place, criteria.c.id)
    )
    return [
        (row.run_id, RunCriterion(row.criterion_id, read_criterion(row.body), row.asked, row.current, row.lead))
        for row in rows
    ]


def set_criteria(
    db: Connection, run_id: int, asked: list[Criterion], unasked: list[Criterion], leads: dict[str, str]
) -> None:
    """Make these the run's current criteria. Versions that they replace stay, with their votes."""
    leads = leads | {name_key(held.criterion.id): held.lead for held in criteria_of(db, run_id) if held.lead}
    db.execute(update(run_criteria).where(run_criteria.c.run_id == run_id).values(asked=False, current=False))
    for place, criterion in enumerate(asked + unasked):
        row = {"run_id": run_id, "criterion_id": save_criterion(db, criterion), "place": place, "current": True}
        db.execute(
            upsert(db, run_criteria), row | {"asked": place < len(asked), "lead": leads.get(name_key(criterion.id))}
        )


def find_or_add(db: Connection, table: Table, key: str, values: dict[str, Any]) -> int:
    found = db.scalar(select(table.c.id).where(table.c[key] == values[key]))
    return int(found or db.execute(insert(table).values(values).returning(table.c.id)).scalar_one())
