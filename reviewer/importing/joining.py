"""An import's files, opened and recognised. Those that only add to other records are joined to them by id."""

import pickle
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evaldocket.formats import dictionaries, json_array
from evaldocket.formats.fields import JOINING, UNSAID
from evaldocket.formats.readers import GENERAL, SCORES, TRACES, format_of, read_as
from evaldocket.formats.source import Entry, IncompleteError, ReadOptions, Source
from evaldocket.importing.survey import REPLACED
from evaldocket.rubrics.contract.criteria import fold, is_missing, name_key
from evaldocket.rubrics.errors import DocketError, RecordError
from evaldocket.rubrics.record import Record, Vote
from evaldocket.rubrics.values import canonical
from evaldocket.store.engine.database import Store
from evaldocket.store.intake import ingest
from evaldocket.store.intake.staging import Shelf
from evaldocket.store.queries import cases

if TYPE_CHECKING:
    from evaldocket.rubrics.redaction.redactor import Redactor

STDIN = "-"
_REQUESTS, _RESULTS = "batch-requests", "batch"
_SAID = ("grades", "votes", "tags", "notes")
_LOOKED_AT = 1000  # Rows in which a file must show a gold, grade or vote, to be taken as one that joins.


@dataclass
class File:
    source: Source
    format: str
    run: str  # For records that name none.
    size: int
    joins: bool = False
    otherwise: DocketError | None = None  # What is wrong with it, if it is not meant to join.

    def entries(self) -> Iterator[Entry]:
        return read_as(self.source, self.format)


class Intake:
    def __init__(
        self,
        stack: ExitStack,
        sources: Iterable[Source],
        store: Store | None,
        run: str | None,
        redactor: "Redactor | None",
    ) -> None:
        self.files = [_recognised(source, run) for source in sources]
        self._replaced = 0
        self._store, self._run, self._redactor = store, run, redactor
        self._shelf = stack.enter_context(closing(Shelf(in_memory=redactor is not None)))
        self._whole, self._joining = ([file for file in self.files if file.joins == joins] for joins in (False, True))
        results = [file for file in self._whole if file.format == _RESULTS]
        for file in results:  # A batch's errors belong to the run of its results.
            file.run = max(results, key=lambda each: each.size).run
        if requests := next((file for file in self._joining if file.format == _REQUESTS), None):
            if not results:
                raise requests.source.error(
                    1, "these are a batch's requests; name its result and error files with them"
                )
        elif results:
            results[0].source.note("Results hold no input, so reviewers will see only ids. Name the request file too.")

    @property
    def notes(self) -> list[str]:
        replaced = [f"{REPLACED}: {self._replaced:,}."] if self._replaced else []
        return [note for file in self.files for note in file.source.notes] + replaced

    def __iter__(self) -> Iterator[tuple[File, Iterator[Entry]]]:
        """Each file's entries, which must be read before the next file's are asked for."""
        for file in self._joining:
            yield file, self._shelved(file) if self._whole else self._onto_stored(file)
        for file in self._whole:
            yield file, map(self._completed, file.entries()) if self._joining else file.entries()
        for place, file in enumerate(self._joining) if self._whole else ():
            yield file, self._left_over(place, file)

    def _shelved(self, file: File) -> Iterator[Entry]:
        for entry in file.entries():
            if entry.record is None:
                yield entry
            else:
                self._shelf.put(entry.record.id or "", pickle.dumps((self._joining.index(file), entry)))

    def _completed(self, entry: Entry) -> Entry:
        if (record := entry.record) is None:
            return entry
        given: dict[str, str] = {}
        votes: dict[int, list[Vote]] = {}  # By the file's place.
        for number, packed in self._shelf.under(record.id or ""):
            place, row = pickle.loads(packed)
            part, is_request = row.record, self._joining[place].format == _REQUESTS
            if is_request or (part.attempt in (UNSAID, record.attempt) and part.run in (None, record.run or part.run)):
                self._shelf.use(number)
                for name, value in (("input", part.input if is_request else None), ("gold", part.gold)):
                    if value is not None and given.setdefault(name, canonical(value)) != canonical(value):
                        return replace(
                            entry,
                            record=None,
                            fault=f'the other files give "{record.id}" two different {name}s; remove one',
                        )
                    if value is not None:
                        setattr(record, name, value)
                record.slices |= part.slices
                record.grades += part.grades
                record.tags, record.notes = record.tags + part.tags, record.notes + part.notes
                votes.setdefault(place, []).extend(part.votes)
                entry.joined += row.text
        for later in votes.values():
            cast = (vote for vote in later if not (vote.ruling or is_missing(vote.verdict)))
            said = {(name_key(vote.criterion), vote.reviewer): fold(vote.verdict) for vote in cast}
            kept = [
                vote
                for vote in record.votes
                if vote.ruling
                or is_missing(vote.verdict)
                or said.get((name_key(vote.criterion), vote.reviewer)) in (None, fold(vote.verdict))
            ]
            self._replaced += len(record.votes) - len(kept)
            record.votes = kept + later
        return entry

    def _left_over(self, place: int, file: File) -> Iterator[Entry]:
        spare = 0
        for _, entry in (each for each in map(pickle.loads, self._shelf.unused()) if each[0] == place):
            if file.format == _REQUESTS:
                yield replace(
                    entry,
                    record=None,
                    fault=f'"{entry.record.id}" has no result; is the error file named, and the result file whole?',
                )
            elif entry.record.grades or entry.record.votes or entry.record.notes:
                yield replace(entry, record=None, fault=f'no other file has the id "{entry.record.id}"; check it')
            else:
                spare += 1
        if spare:
            file.source.note(f"{spare:,} of its ids are in no other file, and were not used.")

    def _onto_stored(self, file: File) -> Iterator[Entry]:
        matched, held = False, []
        for entry in file.entries():
            if (part := entry.record) and not _says_anything(part):
                continue
            try:
                entry.record, entry.joins = part and self._stored(part), True
                matched |= entry.record is not None
            except LookupError as error:
                entry.record, entry.fault = None, error.args[0]
            except RecordError as error:
                entry.record, entry.fault, matched = None, str(error), True
            held.append(entry)
            if matched:
                yield from held
                held.clear()
            elif len(held) > _LOOKED_AT:
                break
        if not matched:
            how = (
                "Its grades and votes could join stored outputs by id, but none has its ids"
                if held
                else "A file of gold alone goes in the same command as its outputs"
            )
            raise DocketError(f"{file.otherwise}\n{how}.")

    def _stored(self, part: Record) -> Record:
        run, found = self._run or part.run, []
        if self._store:
            with self._store.read() as db:
                name = part.id or ""  # A spreadsheet may have made 17.0 of 17.
                name = self._redactor.text(name) if self._redactor else name
                found = [
                    each
                    for each in ingest.named(db, name) or ingest.named(db, name.removesuffix(".0"))
                    if run in (None, each[1]) and part.attempt in (UNSAID, each[2])
                ]
                records = cases.records_of(db, [each[0] for each in found[:1]])
        if not found:
            where = f'the run "{run}"' if run else "the store"
            raise LookupError(f'{where} has no output with the id "{part.id}"; check it')
        if len(runs := sorted({each[1] for each in found})) > 1:
            raise RecordError(f'the id "{part.id}" is in the runs {", ".join(runs[:5])}; name one with --run')
        if len(found) > 1:
            raise RecordError(f'the id "{part.id}" has several attempts; add an attempt column')
        said = {name: getattr(part, name) for name in _SAID}
        return replace(records[found[0][0]], run=runs[0], **said)


def _says_anything(part: Record) -> bool:
    return any(getattr(part, name) for name in _SAID)


def sources_of(
    stack: ExitStack, files: Sequence[str | Path], rows: Iterable[Mapping[str, Any]] | None, options: ReadOptions
) -> Iterator[Source]:
    if rows is not None:
        yield dictionaries.as_source(rows, stack.enter_context(options.scratch()), options)
    for name in files:
        yield _opened(stack, str(name), options)


def narrowed(stack: ExitStack, sources: Iterable[Source], path: str | None) -> Iterator[Source]:
    for source in sources:
        yield json_array.narrowed(source, path, stack.enter_context(source.options.scratch())) if path else source


def _opened(stack: ExitStack, name: str, options: ReadOptions) -> Source:
    if name == STDIN and sys.stdin.isatty():
        raise DocketError("Name a file to import, or pipe records into `evaldocket import -`.")
    if Path(name).is_dir():
        raise DocketError(f"{name} is a folder. Name the files in it, as in {name.rstrip('/')}/*")
    stream = sys.stdin.buffer if name == STDIN else stack.enter_context(Path(name).open("rb"))  # noqa: SIM115
    if name == STDIN or not stream.seekable():  # Readers need to seek.
        shutil.copyfileobj(stream, copy := stack.enter_context(options.scratch()))
        stream = copy
    return Source(stream, "stdin" if name == STDIN else name, options)


def _recognised(source: Source, run: str | None) -> File:
    kind, options = format_of(source), source.options
    file = File(source, kind, run or Path(source.name).stem, source.file.seek(0, 2), joins=kind == _REQUESTS)
    if kind in SCORES:
        file.joins, file.otherwise = True, source.error(1, "these are scores; name the file of their traces with them")
    if kind in GENERAL:
        others = () if options.format or source.is_zip else TRACES
        known = next((name for name in others if TRACES[name].recognises(source)), None)
        if known and not options.maps:
            source.note(f"This was read as a plain file. To read the steps and scores in it, give --format {known}.")
        try:
            next(file.entries(), None)
        except IncompleteError as error:
            joining = replace(
                file, source=replace(source, options=replace(options, required=JOINING)), joins=True, otherwise=error
            )
            with suppress(IncompleteError):
                rows = (entry.record for entry in islice(joining.entries(), _LOOKED_AT) if entry.record)
                if any(_says_anything(row) or row.gold is not None for row in rows):
                    return joining
            if known and options.maps:
                raise IncompleteError(f"{error}\nOr keep your --map, and add --format {known}.") from None
            raise error from None
    return file
