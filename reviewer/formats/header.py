"""Finding a table's header and separator, and which field each column feeds."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from evaldocket.formats.fields import OBJECTS, field_named
from evaldocket.formats.json_text import quoted
from evaldocket.formats.mapping import Mapping, missing_fields, no_such_column
from evaldocket.formats.source import IncompleteError, Source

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


def find(source: Source, mapping: Mapping, headers: list[Header]) -> tuple[Header, list[tuple[int, str]]]:
    """The first line that names an input and an output, and the place of the cell that feeds each field or key."""
    header = next((header for header in headers if not _lacking(source, _feeds(header, mapping))), None) or _likeliest(
        headers
    )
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


def _feeds(header: Header, mapping: Mapping) -> list[tuple[int, str]]:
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


def _likeliest(headers: list[Header]) -> Header | None:
    """For the message where no line will do: the first of the width that most lines have."""
    filled = [header for header in headers if header.names]
    split = [header for header in filled if sum(bool(cell.strip()) for cell in header.cells) > 1]
    # The lines of a quoted cell can outnumber the rows, so a first line as wide as any other is believed.
    if not split or len(split[0].cells) >= max(len(header.cells) for header in split[:5]):
        return next(iter(split or filled), None)
    shapes = Counter((header.separator, len(header.cells)) for header in split)
    return max(split, key=lambda header: shapes[header.separator, len(header.cells)])
