"""Reading plain JSON records in the workers, which check each in the same step.

Only a record that needs nothing from the rest of its file is read there. Any other comes back unread, and the import
reads it as it would with no workers. So a result never depends on who made it.
"""

import io
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

from evaldocket.formats.fields import record_from
from evaldocket.formats.json_text import parse
from evaldocket.formats.mapping import FieldMap
from evaldocket.formats.source import Entry, ReadOptions, Source
from evaldocket.formats.spellings import TimeColumn
from evaldocket.importer.prepare import Accepted, default_id, prepare
from evaldocket.importer.workers import Checker, Kept, Workers
from evaldocket.rubrics.attachments import may_hold_one
from evaldocket.rubrics.errors import RecordError
from evaldocket.rubrics.record import Record
from evaldocket.store.incoming import Incoming, digests_of

_LINES, _BYTES = 750, 2**20


@dataclass(slots=True)
class ReadAhead(Entry):
    prepared: Incoming | None = None  # Whoever changes the record, but for its grades and votes, must drop this.


def read_ahead(
    workers: Workers, options: ReadOptions, run: str, forced: bool, texts: Iterable[tuple[int, str]]
) -> Iterator[Entry]:
    """An entry for each line number and text. One with no record is yet to be read."""
    batches = ((batch, [text for _, text in batch]) for batch in _batches(texts))
    for batch, read in workers.map(partial(_read, options, run, forced), batches):
        for (line, text), each in zip(batch, read, strict=True):
            yield ReadAhead(line, text, each[0], prepared=each[1]) if each else Entry(line, text, None)


def check_ahead(workers: Workers, batches: Iterable[tuple[Kept, list[Entry]]]) -> Iterator[tuple[Kept, list[Entry]]]:
    """For records that are read already, and have their runs and ids."""

    def sent(entries: list[Entry]) -> dict[int, Record]:
        whole = ((n, each.record) for n, each in enumerate(entries) if each.record and not may_hold_one(each.text))
        return {n: record for n, record in whole if _stands_alone(record)}

    chosen = ((kept, entries, sent(entries)) for kept, entries in batches)
    for (kept, entries, records), done in workers.map(_check, ((each, [*each[2].values()]) for each in chosen)):
        for place, checked in zip(records, done, strict=True):
            own = checked._replace(grades=records[place].grades, votes=records[place].votes)  # Names may yet change.
            entries[place] = ReadAhead(
                **{name: getattr(entries[place], name) for name in Entry.__match_args__}, prepared=own
            )
        yield kept, entries


def _stands_alone(record: Record) -> bool:
    return record.shrunk_from is None and not record.notes


def _check(checker: Checker, records: Sequence[Record]) -> list[Incoming]:
    return prepare(checker, [Accepted(record, digests_of(record)) for record in records])


def _batches(texts: Iterable[tuple[int, str]]) -> Iterator[list[tuple[int, str]]]:
    batch, size = [], 0
    for each in texts:
        batch.append(each)
        size += len(each[1])
        if len(batch) >= _LINES or size >= _BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _needs_the_file(*_: str) -> NoReturn:
    raise RecordError("its time can only be read beside the others")


def _read(
    options: ReadOptions, run: str, forced: bool, checker: Checker, texts: Sequence[str]
) -> list[tuple[Record, Incoming] | None]:
    mapping, times = FieldMap(Source(io.BytesIO(), "", options)), TimeColumn(_needs_the_file, _needs_the_file)
    records: dict[int, Record] = {}
    for place, text in enumerate(texts):
        with suppress(json.JSONDecodeError, RecordError):
            if not may_hold_one(text) and isinstance(value := parse(text), dict):
                record = record_from(times.settled(mapping.apply(value) if mapping.maps else value), options.required)
                if _stands_alone(record):
                    records[place] = record
    written, batch = [(record.run, record.id) for record in records.values()], []
    for record in records.values():
        batch.append(Accepted(record, digests := digests_of(record)))
        record.run = run if forced else record.run or run
        record.id = default_id(digests[1]) if record.id is None else record.id
    prepared = dict(zip(records, prepare(checker, batch), strict=True))
    for record, names in zip(records.values(), written, strict=True):
        record.run, record.id = names
    return [(records[place], prepared[place]) if place in records else None for place in range(len(texts))]
