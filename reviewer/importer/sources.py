"""An import's files and data frames, opened and recognised, with the flags that change records applied."""

import math
import pickle
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, dataclass, is_dataclass, replace
from datetime import date, time
from decimal import Decimal
from itertools import islice, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import UUID

from evaldocket.formats import json_files
from evaldocket.formats.fields import JOINING, UNSAID
from evaldocket.formats.mapping import find, paths_in, without
from evaldocket.formats.parquet import files as parquet
from evaldocket.formats.readers import GENERAL, SCORES, TRACES, format_of, read_as
from evaldocket.formats.source import Entry, IncompleteError, ReadOptions, Source
from evaldocket.importer.validate import REPLACED
from evaldocket.rubrics.criteria import fold, is_missing, name_key
from evaldocket.rubrics.errors import DocketError, RecordError
from evaldocket.rubrics.record import MAX_NAME, Grade, Record, Vote
from evaldocket.rubrics.values import Json, as_text, canonical
from evaldocket.rubrics.wording import choose_from
from evaldocket.store import ingest
from evaldocket.store.database import Store
from evaldocket.store.ingest import Named
from evaldocket.store.queries import cases
from evaldocket.store.staging import PendingRows

if TYPE_CHECKING:
    from evaldocket.rubrics.redaction import Redactor


# An import's files, opened and recognised. Those that only add to other records are joined to them by id.

STDIN = "-"
_REQUESTS, _RESULTS = "batch-requests", "batch"
_SAID = ("grades", "votes", "tags", "notes")
_AT_ONCE = 200
_LOOKED_AT = 1000  # Rows in which a file must show a gold, grade or vote, to be taken as one that joins.


@dataclass
class File:
    source: Source
    format: str
    run: str  # For records that name none.
    size: int
    joins: bool = False
    otherwise: DocketError | None = None  # What is wrong with it, if it is not meant to join.

    @property
    def folder(self) -> Path | None:
        """Where the paths in it start. A pipe has none."""
        path = Path(self.source.name)
        is_own = self.source.name not in ("stdin", json_files.ROWS) and not path.absolute().is_relative_to("/dev/fd")
        return path.parent if is_own and path.is_file() and str(path) != "/dev/stdin" else None

    def entries(self) -> Iterator[Entry]:
        return read_as(self.source, self.format)


class Sources:
    """An import's files in reading order, each with its entries."""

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
        self._shelf = stack.enter_context(closing(PendingRows(in_memory=redactor is not None)))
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
        return [*dict.fromkeys(note for file in self.files for note in file.source.notes), *replaced]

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
        for entry, named, records in self._looked_up(file.entries()):
            try:
                part = entry.record
                entry.record, entry.joins = part and self._stored(part, named, records), True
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

    def _looked_up(self, entries: Iterator[Entry]) -> Iterator[tuple[Entry, list[Named], dict[int, Record]]]:
        """Each that says anything, with the stored outputs that have its id, and the record of the first."""
        said, page = (each for each in entries if not each.record or _says_anything(each.record)), list[Entry]()
        if self._store is None:
            yield from ((each, [], {}) for each in said)
            return
        while page := page + list(islice(said, _AT_ONCE - len(page))):
            names = [(each.record and each.record.id) or "" for each in page]
            names = list(map(self._redactor.text, names)) if self._redactor else names
            with self._store.read() as db:  # A spreadsheet may have made 17.0 of 17.
                known = ingest.named(db, {*names, *(name.removesuffix(".0") for name in names)})
                found = [
                    self._meant(each.record, known.get(name) or known.get(name.removesuffix(".0"), []))
                    for each, name in zip(page, names, strict=True)
                ]
                records = cases.records_of(db, cases.within_budget(db, [named[0].id for named in found if named]))
            loaded = next((n for n, named in enumerate(found) if named and named[0].id not in records), len(page))
            yield from zip(page[:loaded], found, repeat(records))
            page = page[loaded:]

    def _meant(self, part: Record | None, named: list[Named]) -> list[Named]:
        run = part and (self._run or part.run)
        return [each for each in named if part and run in (None, each.run) and part.attempt in (UNSAID, each.attempt)]

    def _stored(self, part: Record, found: list[Named], records: dict[int, Record]) -> Record:
        run = self._run or part.run
        if not found:
            where = f'the run "{run}"' if run else "the store"
            raise LookupError(f'{where} has no output with the id "{part.id}"; check it')
        if len(runs := sorted({each.run for each in found})) > 1:
            raise RecordError(f'the id "{part.id}" is in the runs {", ".join(runs[:5])}; name one with --run')
        if len(found) > 1:
            raise RecordError(f'the id "{part.id}" has several attempts; add an attempt column')
        said = {name: getattr(part, name) for name in _SAID}
        return replace(records[found[0].id], run=runs[0], **said)


def _says_anything(part: Record) -> bool:
    return any(getattr(part, name) for name in _SAID)


def sources_of(
    stack: ExitStack, files: Sequence[str | Path], rows: Iterable[Mapping[str, Any]] | None, options: ReadOptions
) -> Iterator[Source]:
    if rows is not None:
        yield json_files.as_source(rows, stack.enter_context(options.scratch()), options)
    for name in files:
        if name != STDIN and Path(name).is_dir():
            yield from parquet.in_folder(Path(name), options)
        else:
            yield parquet.as_read(_opened(stack, str(name), options))


def narrowed(stack: ExitStack, sources: Iterable[Source], path: str | None) -> Iterator[Source]:
    for source in sources:
        yield json_files.narrowed(source, path, stack.enter_context(source.options.scratch())) if path else source


def _opened(stack: ExitStack, name: str, options: ReadOptions) -> Source:
    if name == STDIN and sys.stdin.isatty():
        raise DocketError("Name a file to import, or pipe records into `evaldocket import -`.")
    stream = sys.stdin.buffer if name == STDIN else stack.enter_context(Path(name).open("rb"))  # noqa: SIM115
    if name == STDIN or not stream.seekable():  # Readers need to seek.
        shutil.copyfileobj(stream, copy := stack.enter_context(options.scratch()))
        stream = copy
    return Source(stream, "stdin" if name == STDIN else name, options)


def _recognised(source: Source, run: str | None) -> File:
    kind, options = format_of(source), source.options
    file = File(source, kind, run or source.stem, source.file.seek(0, 2), joins=kind == _REQUESTS)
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


# Rows from Python as plain JSON values, whatever library held them. None of those libraries is imported.

_MISSING = ("NAType", "NaTType")  # pandas' marks for an empty cell, beside NaN.


def rows_of(given: Any) -> Iterator[dict[str, Any]]:
    """From dictionaries, or a table of pandas, Polars or Arrow. A table's empty cells are left out of their rows."""
    table = _table_rows(given)
    if table is None and isinstance(given, Mapping):
        given = [given]
    elif table is None and not hasattr(given, "__iter__"):
        raise DocketError(f"A {type(given).__name__} cannot be added. Give dictionaries, a data frame or a path.")
    for number, row in enumerate(given if table is None else table, 1):
        try:
            plain = _plain(row)
        except (TypeError, RecursionError) as error:
            raise DocketError(f"Row {number}: {error}. Nothing was imported.") from None
        if not isinstance(plain, dict):
            raise DocketError(f"Row {number} is a {type(row).__name__}. Give dictionaries with input and output.")
        yield plain if table is None else {key: value for key, value in plain.items() if not _empty(value)}


def _table_rows(given: Any) -> Any:
    if hasattr(given, "iter_rows"):
        return given.iter_rows(named=True)
    if hasattr(given, "to_pylist"):
        return given.to_pylist()
    if not (hasattr(given, "columns") and hasattr(given, "to_dict")):
        return None
    if len(set(given.columns)) < len(given.columns):
        raise DocketError("Two columns of the data frame have one name. Rename one.")
    # An index that has a name holds data, such as the ids.
    named = [name for name in given.index.names if name is not None and name not in given.columns]
    frame = given.reset_index(named) if named else given
    # One empty cell turns a column of whole numbers into floats, and the id 7 into 7.0.
    gappy = [name for name in frame.columns if frame[name].dtype.kind == "f" and frame[name].hasnans]
    return frame.assign(**{str(name): frame[name].convert_dtypes() for name in gappy}).to_dict("records")


def _empty(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _plain(value: Any) -> Any:
    if value is None or type(value) in (str, bool, int, float):
        return value
    if type(value).__name__ in _MISSING:
        return None
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, date | time):
        return value.isoformat()
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars.
        return _plain(value.tolist())
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if is_dataclass(value) and not isinstance(value, type):
        return _plain(asdict(value))
    if isinstance(value, Decimal | UUID):
        return float(value) if isinstance(value, Decimal) else str(value)
    if isinstance(value, str | int | float):  # A subclass, such as an enumeration's member.
        return getattr(value, "value", value)
    raise TypeError(f"a {type(value).__name__} is not JSON; turn it into text, a number, a list or a dictionary")


_OBJECTS = ("input", "gold", "provenance")


class FieldOptions:
    """`--hide`, `--by` and `--spelling`, applied to each record as it is read."""

    def __init__(self, hide: Sequence[str], by: Sequence[str], spellings: Sequence[str] = ()) -> None:
        pairs = [each.rpartition("=")[::2] for each in spellings]
        if not all(word.strip() and option.strip() for word, option in pairs):
            raise DocketError("--spelling takes a verdict as the file has it, and the option that it means, as in 1=a.")
        self._spelled = {fold(word): option.strip() for word, option in pairs}
        self._unspelled = set(self._spelled)
        self._hide, self._by = ([name.strip() for name in names] for names in (hide, by))
        self._unmet = {"--hide": set(self._hide), "--by": set(self._by)}
        self._paths: list[str] = []
        self._unsliced = dict.fromkeys(self._by, 0)
        self._unchecked: set[str] = set()

    def applied(self, entries: Iterator[Entry]) -> Iterator[Entry]:
        return map(self._apply, entries) if self._hide or self._by or self._spelled else entries

    def faults(self) -> Iterator[str]:
        """A slip of the hand must not leave the answer in view."""
        for name in sorted(self._unmet["--hide"]):
            yield (
                f'--hide "{name}" names no unknown key, no slice, and nothing in the input or the gold; '
                f"{choose_from(name, self._paths) if self._paths else 'leave it out'}."
            )
        for name in sorted(self._unmet["--by"]):
            yield (
                f'--by "{name}" names no field that holds a number, a boolean or a line of text; '
                f"{choose_from(name, self._paths) if self._paths else 'leave it out'}."
            )

    def remarks(self, stored: int) -> Iterator[str]:
        if self._unspelled:
            yield f"No vote or grade is {' or '.join(sorted(self._unspelled))}, so its --spelling changed nothing."
        for name, count in self._unsliced.items():
            if count:
                yield f'Records that have no plain value for "{name}", and so are in no slice of it: {count:,}.'
        if self._unchecked:
            yield f"Rules, gold checks and targets will not see these either: {', '.join(sorted(self._unchecked))}."
        if stored and (self._hide or self._by):
            yield (
                f"--hide and --by do not change the {stored:,} records that were stored already. "
                "To start afresh, import under another --run or --store."
            )

    def _apply(self, entry: Entry) -> Entry:
        if (record := entry.record) is None:
            return entry
        if self._spelled:
            verdicts: list[Vote | Grade] = [*record.votes, *record.grades]
            for said in verdicts:
                self._unspelled.discard(word := fold(said.verdict))
                said.verdict = self._spelled.get(word, said.verdict)
        if entry.joins:
            return entry
        self._paths = self._paths or paths_in(record.extras | record.slices | _objects(record))
        for name in self._hide:
            if self._hidden(record, name):
                self._unmet["--hide"].discard(name)
        for name in self._by:
            if _sliced(record, name):
                self._unmet["--by"].discard(name)
            else:
                self._unsliced[name] += 1
        return entry

    def _hidden(self, record: Record, name: str) -> bool:
        """Every field that the name can mean is hidden."""
        if found := find(record.extras, name):
            record.extras, record.hidden[name] = without(record.extras, found[0]) or {}, found[1]
        if name in ("tags", "notes") and getattr(record, name):
            record.hidden[name] = record.to_json()[name]
            setattr(record, name, [])
        bare = name.removeprefix("slices.").removeprefix("metadata.")  # A tool's metadata have become slices.
        if in_slices := bare in record.slices:
            record.hidden.setdefault(bare, record.slices.pop(bare))
        for path in (name, f"input.{name}"):
            if (found := find(_objects(record), path)) and path != "input":
                field, *inside = found[0]
                left = without(getattr(record, str(field)), tuple(inside))
                setattr(record, str(field), {} if left is None and field == "input" else left)
                record.hidden[path] = found[1]
                self._unchecked |= {path} if field != "provenance" else set()
        return in_slices or any(find(record.hidden, path) for path in (name, f"input.{name}"))


def _objects(record: Record) -> dict[str, Json]:
    return {name: value for name in _OBJECTS if (value := getattr(record, name)) is not None}


def _sliced(record: Record, written: str) -> bool:
    """A slice of what is hidden is hidden too."""
    name = written.removeprefix("input.")
    for fields, kept in ((_objects(record) | record.extras | record.slices, record.slices), (record.hidden,) * 2):
        found = find(fields, f"input.{name}") or find(fields, written)
        if found and isinstance(found[1], str | int | float):
            text = as_text(found[1]).strip()
            if 0 < len(text) <= MAX_NAME and "\n" not in text:
                kept.setdefault(name, text)
                return True
    return False
