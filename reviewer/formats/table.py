"""CSV and TSV, as spreadsheets and people save them: the separator, the header and the rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TypeAlias

from evaldocket.formats.cells import ABSENT, JSON_CELLS, OTHER_KEYS, json_in, unguarded, value_of
from evaldocket.formats.fields import JOINING, OBJECTS, REQUIRED, field_named, record_from
from evaldocket.formats.json_text import quoted
from evaldocket.formats.mapping import SHAPED, FieldMap, missing_fields, no_such_column, shaped
from evaldocket.formats.source import CHUNK, Entry, IncompleteError, Source
from evaldocket.formats.spellings import TimeColumn, refuse_doubtful
from evaldocket.rubrics.errors import RecordError
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import MAX_RECORD_BYTES, Json

SEPARATORS = ",\t;|"
SEARCHED = 50  # Lines in which the header may stand, below titles and notes.
_SEP_LINE = re.compile(r'"?sep=([^"\r\n])"?\s*', re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    line: int
    last_line: int
    text: str  # With Excel's `sep=` line above it, where the separator could not be told without.
    separator: str
    padded: bool  # Typed with a space after each separator.
    cells: list[str]

    @property
    def names(self) -> list[str]:
        """The columns' names, up to the last that has one."""
        names = [cell.strip() for cell in self.cells]
        while names and not names[-1]:
            names.pop()
        return [name or f"column {place}" for place, name in enumerate(names, 1)]


def candidates(source: Source) -> Iterator[Header]:
    """Each of the first lines, split at each separator that it holds."""
    lines = list(io.StringIO(source.head, newline=""))
    declared = _SEP_LINE.fullmatch(lines[0]) if lines else None
    preamble = lines[0] if declared and declared[1] not in SEPARATORS else ""
    for start in range(bool(declared), min(len(lines), SEARCHED)):
        for separator in declared[1] if declared else SEPARATORS:
            line = lines[start].rstrip()
            padded = separator != "\t" and 0 < line.count(separator) == line.count(separator + " ")
            reader = csv.reader(islice(lines, start, None), delimiter=separator, skipinitialspace=padded)
            cells = next(reader)
            text = preamble + "".join(lines[start : start + reader.line_num]).rstrip("\r\n")
            yield Header(start + 1, start + reader.line_num, text, separator, padded, cells)


def find(source: Source, mapping: FieldMap, headers: list[Header]) -> tuple[Header, list[tuple[int, str]]]:
    """The first line that names an input and an output, and the place of the cell that feeds each field or key."""
    fitting = (
        header for header in headers if source.options.required and not _lacking(source, _feeds(header, mapping))
    )
    header = next(fitting, None) or likeliest(headers)
    if header is None:
        raise source.error(1, "the file holds no header; its first row must name the columns, as in id,input,output")
    for field, column in mapping.maps.items():
        places = _places(header.names, column)
        if not places:
            raise source.error(header.line, no_such_column(field, column, header.names))
        if len(places) > 1:
            raise source.error(header.line, f"two columns are named {quoted(column)}; rename one")
    feeds = _feeds(header, mapping)
    if lacking := _lacking(source, feeds):
        raise source.error(header.line, missing_fields(lacking, header.names, "column"), IncompleteError)
    for field, times in Counter(field for _, field in feeds).items():
        if times > 1:
            raise source.error(header.line, f"two columns are named {quoted(field)}; rename or remove one")
    return header, feeds


def _feeds(header: Header, mapping: FieldMap) -> list[tuple[int, str]]:
    names = header.names
    mapped = [(place, field) for field, column in mapping.maps.items() for place in _places(names, column)[:1]]
    feeds = []
    for place, name in enumerate(names):
        if kept := mapping.left_as(field_named(name) or name, [field for at, field in mapped if at == place]):
            feeds.append((place, kept))
    whole = {field for _, field in feeds + mapped if field in OBJECTS}
    # Beside a whole `input`, the column `Input.id` is no part of it, and keeps the name that it was given.
    return [
        (place, names[place] if "." in field and field.partition(".")[0] in whole else field) for place, field in feeds
    ] + mapped


def _places(names: list[str], column: str) -> list[int]:
    exact = [place for place, name in enumerate(names) if name == column]
    return exact or [place for place, name in enumerate(names) if _fold(name) == _fold(column)]


def _fold(name: str) -> str:
    return " ".join(name.casefold().split())


def _lacking(source: Source, feeds: list[tuple[int, str]]) -> list[str]:
    fed = {"id" if field.lower() == "custom_id" else field.partition(".")[0] for _, field in feeds}
    return [name for name in source.options.required if name not in fed]


def likeliest(headers: list[Header]) -> Header | None:
    """Where no line names the fields: the first of the width that most lines have."""
    filled = [header for header in headers if header.names]
    split = [header for header in filled if sum(bool(cell.strip()) for cell in header.cells) > 1]
    # The lines of a quoted cell can outnumber the rows, so a first line as wide as any other is believed.
    if not split or len(split[0].cells) >= max(len(header.cells) for header in split[:5]):
        return next(iter(split or filled), None)
    shapes = Counter((header.separator, len(header.cells)) for header in split)
    return max(split, key=lambda header: shapes[header.separator, len(header.cells)])


Row: TypeAlias = tuple[int, str, list[str] | None]  # Its first line, text and cells; none if it cannot be split.
_QUOTING = 'a quoted cell ends with a quote just before the separator, and a quote inside it is doubled ("")'


def recognises(source: Source) -> bool:
    if source.suffix in (".csv", ".tsv", ".tab"):
        return True
    lines = source.head.split("\n")[:10]
    return not source.head.lstrip().startswith("<") and any(
        2 * sum(separator in line for line in lines) >= min(len(lines), 4) for separator in SEPARATORS
    )


def read(source: Source) -> Iterator[Entry]:
    """The separator is taken from the header, not the file's name: `.csv` often holds semicolons or tabs."""
    header, feeds = find(source, FieldMap(source), list(candidates(source)))
    return entries(source, header, feeds, lambda: rows(source, header))


def entries(
    source: Source, header: Header, feeds: list[tuple[int, str]], below: Callable[[], Iterable[Row]]
) -> Iterator[Entry]:
    """`below` is called again if a time needs the other rows to be understood."""
    timed = [place for place, field in feeds if field == "time"]
    times = TimeColumn(
        lambda: (cells[place] for _, _, cells in below() for place in timed if cells and place < len(cells)),
        source.note,
    )
    columns = _Columns(header, feeds, source.options.required, FieldMap(source).maps.keys() & SHAPED, times)
    named = next((place for place, field in feeds if field == "id"), None)
    for row, (line, text, cells) in enumerate(below(), header.line + 1):
        if cells is not None and is_filler(header, cells):
            continue
        shown = text.removesuffix("\n").removesuffix("\r")
        try:
            if cells is None:
                raise RecordError(f"a quote is out of place; {_QUOTING}")
            entry = Entry(line, shown, columns.record(cells, ended=shown != text), None, header.text)
        except RecordError as error:
            entry = Entry(line, shown, None, str(error), header.text)
        entry.row, entry.name = row, cells[named] if named is not None and named < len(cells or ()) and cells else ""
        yield entry


def rows(source: Source, header: Header) -> Iterator[Row]:
    # The module's own limit is 128 KiB a cell, and global. Ours is on the row, and is met first.
    csv.field_size_limit(max(csv.field_size_limit(), 2 * (MAX_RECORD_BYTES + CHUNK)))
    start, size = header.last_line + 1, 0
    taken: list[str] = []

    def lines() -> Iterator[str]:
        nonlocal size
        for line in islice(source.lines(), header.last_line, None):
            taken.append(line)
            size += len(line)
            if size > MAX_RECORD_BYTES + 2 and len(taken) > 1:
                raise source.error(
                    start, f"this row is over the limit of {MAX_RECORD_BYTES // 2**20} MiB; is a quote never closed?"
                )
            yield line

    reader = csv.reader(lines(), delimiter=header.separator, skipinitialspace=header.padded, strict=True)
    while True:
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            # Once a quote has swallowed line ends, nobody can say where the next row starts.
            if len(taken) > 1 or "end of data" in str(error):
                raise source.error(
                    start, f"a quote opened in this row is never closed, or the file is cut off; {_QUOTING}"
                ) from None
            cells = None
        text = "".join(taken)
        source.check_size(start, text.rstrip("\r\n"))
        yield start, text, cells
        start, size = start + len(taken), 0
        taken.clear()


def is_filler(header: Header, cells: list[str]) -> bool:
    """An empty row, or the header again where files were joined."""
    return not any(map(str.strip, cells)) or [cells[0].removeprefix("\ufeff"), *cells[1:]] == header.cells


class _Columns:
    def __init__(
        self,
        header: Header,
        feeds: list[tuple[int, str]],
        required: tuple[str, ...],
        to_shape: set[str],
        times: TimeColumn,
    ) -> None:
        self._times = times
        self._to_shape = to_shape
        self._fields_required = required
        self._header = header
        self._names = header.names
        self._feeds = [(place, field) for place, field in feeds if field != JSON_CELLS]
        self._listing = next((place for place, field in feeds if field == JSON_CELLS), None)
        needed = ("id", "custom_id") if required == JOINING else REQUIRED
        self._required = [place for place, field in feeds if field.lower().partition(".")[0] in needed]

    def record(self, cells: list[str], ended: bool) -> Record:
        cells = self._fitted(cells, ended)
        if self._fields_required == JOINING:  # It may be a sheet that we wrote.
            cells = list(map(unguarded, cells))
        if self._fields_required and not any(cells[place].strip() for place in self._required):
            blank = "the id is blank" if self._fields_required == JOINING else "the input and the output are both blank"
            raise RecordError(f"{blank}; fill them in, or remove the row")
        encoded = self._json_cells(cells)
        value: dict[str, Json] = {}
        for place, field in self._feeds:
            name, cell = self._names[place], cells[place]
            item = json_in(name, cell) if name in encoded else value_of(field, cell)
            if field in self._to_shape:
                item = shaped(field, item if name in encoded else cell)
            if item is not ABSENT:
                value[field] = item
        if self._header.separator == ";" and value.get("latency_ms"):
            # Semicolons are the mark of a spreadsheet that may write fourteen hundred as 1.400.
            refuse_doubtful("latency_ms", value["latency_ms"], marks=",.")
        if isinstance(value.get(OTHER_KEYS), dict):
            others = value.pop(OTHER_KEYS)
            value |= others
        return record_from(self._times.settled(value), self._fields_required)

    def _fitted(self, cells: list[str], ended: bool) -> list[str]:
        width = len(self._names)
        if len(cells) == width:
            return cells
        sizes = f"the row has {len(cells)} {'cell' if len(cells) == 1 else 'cells'} and the header {width}"
        if any(map(str.strip, cells[width:])):
            raise RecordError(f"{sizes}; put quotes around a cell that holds {quoted(self._header.separator)}")
        # Blank cells are often left off the end of a row. In a last line with no ending, it looks like a cut.
        if len(cells) <= max(self._required, default=0) or (len(cells) < width and not ended):
            raise RecordError(f"{sizes}; add the missing cells, or put quotes around a cell that holds a line break")
        return cells + [""] * (width - len(cells))

    def _json_cells(self, cells: list[str]) -> list[Json]:
        if self._listing is None or not cells[self._listing].strip():
            return []
        names = value_of("input", cells[self._listing])
        if not isinstance(names, list):
            raise RecordError(f'"{JSON_CELLS}" is {quoted(names)}; write a list of columns, as in ["output"]')
        return names
