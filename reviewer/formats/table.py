"""CSV and TSV, as spreadsheets and people save them."""

import csv
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeAlias

from evaldocket.formats import header as headers
from evaldocket.formats.cells import ABSENT, JSON_CELLS, OTHER_KEYS, json_in, unguarded, value_of
from evaldocket.formats.fields import JOINING, REQUIRED, record_from
from evaldocket.formats.header import Header
from evaldocket.formats.json_text import quoted
from evaldocket.formats.mapping import Mapping
from evaldocket.formats.shaping import SHAPED, shaped
from evaldocket.formats.source import CHUNK, Entry, Source
from evaldocket.formats.spellings import TimeColumn, refuse_doubtful
from evaldocket.rubrics.errors import RecordError
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import MAX_RECORD_BYTES, Json

Row: TypeAlias = tuple[int, str, list[str] | None]  # Its first line, text and cells; none if it cannot be split.
_QUOTING = 'a quoted cell ends with a quote just before the separator, and a quote inside it is doubled ("")'


def recognises(source: Source) -> bool:
    if source.suffix in (".csv", ".tsv", ".tab"):
        return True
    lines = source.head.split("\n")[:10]
    return not source.head.lstrip().startswith("<") and any(
        2 * sum(separator in line for line in lines) >= min(len(lines), 4) for separator in headers.SEPARATORS
    )


def read(source: Source) -> Iterator[Entry]:
    """The separator is taken from the header, not the file's name: `.csv` often holds semicolons or tabs."""
    header, feeds = headers.find(source, Mapping(source), list(headers.candidates(source)))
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
    columns = _Columns(header, feeds, source.options.required, Mapping(source).maps.keys() & SHAPED, times)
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
        if not any(cells[place].strip() for place in self._required):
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
