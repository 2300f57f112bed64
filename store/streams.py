"""Streams: their days, how far each watched file has been read, and the spans of recent traces."""

import time
from collections.abc import Collection, Mapping
from datetime import UTC, date, datetime
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select, update

from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.values import Json, digest, pack, unpack
from evaldocket.store.database import upsert
from evaldocket.store.models import imports, outputs, runs, streams, traces, watched_files, watched_sources

DAY = 86_400
_QUIET = 60  # Seconds after its last record that a day which has ended is taken to be whole.


def day_of(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).date().isoformat()


def end_of(run: str) -> float:
    """Of the day that one of a stream's runs is named for."""
    day = date.fromisoformat(run.rpartition("/")[2])
    return datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp() + DAY


def begin(db: Connection, name: str) -> None:
    if db.scalar(select(runs.c.id).where(runs.c.name == name)):
        raise DocketError(f'"{name}" is a run that was not watched. Give the stream another name with --run.')
    if not db.scalar(select(streams.c.name).where(streams.c.name == name)):
        db.execute(insert(streams), {"name": name, "refused": 0, "late_spans": 0})


def count(db: Connection, name: str, *, refused: int = 0, late_spans: int = 0) -> None:
    more = {"refused": streams.c.refused + refused, "late_spans": streams.c.late_spans + late_spans}
    if refused or late_spans:
        db.execute(update(streams).where(streams.c.name == name).values(more))


def counts(db: Connection) -> dict[str, tuple[int, int]]:
    """For each stream, the records that it set aside, and the spans that came too late to be used."""
    return {row.name: (row.refused, row.late_spans) for row in db.execute(select(streams).order_by(streams.c.name))}


def import_for(db: Connection, stream: str, run_id: int, run: str) -> int:
    """The import that a day's new outputs go under: its first until that has closed, and then its second.

    The queue leaves an import alone while it is open, since a sample must be drawn from a closed set.
    """
    db.execute(update(runs).where(runs.c.id == run_id, runs.c.stream.is_(None)).values(stream=stream))
    now, first, second = time.time(), digest(["day", run_id]), digest(["late", run_id])
    until = db.scalar(select(imports.c.open_until).where(imports.c.fingerprint == first))
    fingerprint, open_until = first if until is None or until > now else second, max(end_of(run), now + _QUIET)
    kept_open = update(imports).where(imports.c.fingerprint == fingerprint).values(open_until=open_until)
    row = {"fingerprint": fingerprint, "sources": run, "started": now, "complete": True, "open_until": open_until}
    found = db.scalar(kept_open.returning(imports.c.id))
    return int(found or db.execute(insert(imports).values(row).returning(imports.c.id)).scalar_one())


def close_ended_days(db: Connection, stream: str) -> None:
    """When the watch has taken all there is, they need not wait for more."""
    now, days = time.time(), db.execute(select(runs.c.id, runs.c.name).where(runs.c.stream == stream))
    ended = [digest([part, n]) for n, name in days if end_of(name) <= now for part in ("day", "late")]
    still_open = update(imports).where(imports.c.fingerprint.in_(ended), imports.c.open_until > now)
    db.execute(still_open.values(open_until=now))


class Place(NamedTuple):
    """How far a file has been read. It is known by its inode and its bytes, since rotation changes its name."""

    key: bytes  # Random. The ids of records that have none are made from it.
    inode: str
    offset: int
    line: int  # The last that was read.
    head: bytes  # Digest of its first bytes.
    tail: bytes  # Digest of those before the offset.


def places(db: Connection, stream: str, source: bytes) -> list[Place]:
    mine = (watched_files.c.stream == stream, watched_files.c.source == source)
    return [Place(*row) for row in db.execute(select(*(watched_files.c[name] for name in Place._fields)).where(*mine))]


def move(db: Connection, stream: str, source: bytes, place: Place) -> None:
    """Call it in the transaction that stores the records before this place."""
    db.execute(upsert(db, watched_files), place._asdict() | {"stream": stream, "source": source})


def forget_places(db: Connection, keys: Collection[bytes]) -> None:
    db.execute(delete(watched_files).where(watched_files.c.key.in_(keys)))


class Pace(NamedTuple):
    """How a source's records have come, by their own times."""

    began: float  # When it was first watched.
    records: int = 0
    latest: float = 0.0
    longest_gap: float = 0.0


def pace(db: Connection, stream: str, source: bytes) -> Pace | None:
    mine = (watched_sources.c.stream == stream, watched_sources.c.source == source)
    row = db.execute(select(*(watched_sources.c[name] for name in Pace._fields)).where(*mine)).first()
    return Pace(*row) if row else None


def set_pace(db: Connection, stream: str, source: bytes, pace: Pace) -> None:
    db.execute(upsert(db, watched_sources), pace._asdict() | {"stream": stream, "source": source})


class Trace(NamedTuple):
    """The spans that have come of one trace. They outlast its output's making, since more may come."""

    spans: dict[str, Json]  # By their ids.
    arrived: float  # The last of them.
    due: float | None = None  # When to make an output of it; None once that is done.
    output_id: int | None = None


def traces_named(db: Connection, stream: str, ids: Collection[str]) -> dict[str, Trace]:
    rows = db.execute(select(traces).where(traces.c.stream == stream, traces.c.id.in_(ids)))
    return {row.id: Trace(unpack(row.spans), row.arrived, row.due, row.output_id) for row in rows}


def due_traces(db: Connection, stream: str, by: float, most: int) -> list[str]:
    due = select(traces.c.id).where(traces.c.stream == stream, traces.c.due.is_not(None), traces.c.due <= by)
    return list(db.scalars(due.order_by(traces.c.due).limit(most)))


def keep_traces(db: Connection, stream: str, kept: Mapping[str, Trace]) -> None:
    rows = [each._asdict() | {"stream": stream, "id": id, "spans": pack(each.spans)} for id, each in kept.items()]
    if rows:
        db.execute(upsert(db, traces), rows)


def drop_traces(db: Connection, stream: str, before: float) -> None:
    db.execute(delete(traces).where(traces.c.stream == stream, traces.c.due.is_(None), traces.c.arrived < before))


def outputs_named(db: Connection, stream: str, names: Collection[str]) -> dict[str, tuple[int, str]]:
    """By a record's id, its output and that output's run, on any day."""
    rows = select(outputs.c.name, outputs.c.id, runs.c.name).select_from(outputs.join(runs))
    return {
        name: (n, run) for name, n, run in db.execute(rows.where(outputs.c.name.in_(names), runs.c.stream == stream))
    }
