"""A first look at a file's columns before it is imported, and a guess at which field each one holds."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from evaldocket.formats import json_files, table, workbook
from evaldocket.formats.fields import OBJECTS, field_named
from evaldocket.formats.mapping import list_in
from evaldocket.formats.readers import GENERAL, format_of, sources_at
from evaldocket.formats.source import ReadOptions, Source
from evaldocket.rubrics.values import as_text

ROWS = 200  # Enough to meet each verdict.
# The words in a column's name that suggest a field. The first field that fits is taken.
_HINTS = {
    "vote": {"human", "annotator", "rater", "reviewer", "expert", "label", "vote"},
    "grade": {"judge", "grader", "grade", "verdict"},
    "gold": {"reference", "truth", "expected", "ideal"},
    "input": {"prompt", "question", "instruction", "query", "request", "message"},
    "output": {"response", "reply", "answer", "completion", "generation", "prediction"},
}
_FILE = re.compile(r"""\.(?:png|jpe?g|webp|gif|tiff?|pdf)(?:["']?\])?$""", re.IGNORECASE)  # Or the last of a list.
_REMARKS = {
    "reason",
    "reasoning",
    "explanation",
    "rationale",
    "comment",
    "note",
    "notes",
    "name",
    "id",
    "model",
    "time",
}


def first_rows(path: Path, options: ReadOptions) -> dict[str, list[str]]:
    """Each column's first cells. A tool's own log has none to map, and gives no column."""
    with ExitStack() as stack:
        source, *_ = sources_at(stack, path, options)
        if (format := format_of(source)) not in GENERAL:
            return {}
        rows = list(islice(_rows(source, format), ROWS))
    return {name: [row.get(name, "") for row in rows] for row in rows for name in row}


def _rows(source: Source, format: str) -> Iterator[dict[str, str]]:
    if format in ("json", "jsonl", "parquet"):
        objects = (value for _, value in json_files.values_in(source) if isinstance(value, dict))
        yield from ({key: as_text(item) for key, item in each.items()} for each in objects)
        return
    if format == "xlsx":
        with workbook.opened(source) as books:
            named = (
                each for each in books[0].worksheets if each.title.casefold() == (source.options.sheet or "").casefold()
            )
            top = list(
                islice(workbook.rows_of(source, [next(named, books[0].worksheets[0])] * 2), table.SEARCHED + ROWS)
            )
        header = table.likeliest(workbook.headers_in(top[: table.SEARCHED]))
        below = iter([row for row in top if header and row[0] > header.line])
    else:
        header = table.likeliest(list(table.candidates(source)))
        below = table.rows(source, header) if header else iter(())
    for _, _, cells in below:
        if header and cells and not table.is_filler(header, cells):
            yield dict(zip(header.names, cells, strict=False))


def guessed(columns: list[str]) -> dict[str, str]:
    """By column, for those that are not named as a field already. No two are taken for the same single field."""
    taken, found = {field_named(name) for name in columns}, dict[str, str]()
    for name in columns:
        words = set(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))
        field = next((field for field, hints in _HINTS.items() if words & hints), None)
        if name.lower() == "versus" or (
            field == "output" and "output" in found.values()
        ):  # As in response1 and response2.
            field = "versus"
        if field and field not in taken and not (field_named(name) or words & _REMARKS):
            found[name] = field
            taken |= {field} - {"vote", "grade"}
    return found


def holding_paths(columns: Mapping[str, list[str]], folder: Path) -> list[str]:
    """Those in which every filled cell names an image or a PDF, and some of these files are in the folder.

    A column of names whose files are elsewhere is left to the user, since attaching it would refuse every row.
    """

    def is_there(cell: str) -> bool:
        first = next(iter(listed), "") if isinstance(listed := list_in(cell), list) else cell
        return os.path.isfile(folder / as_text(first).replace("\\", "/"))  # noqa: PTH113  It raises on no name.

    filled = {name: [cell.strip() for cell in cells if cell.strip()] for name, cells in columns.items()}
    filled = {name: cells for name, cells in filled.items() if (field_named(name) or "input").split(".")[0] in OBJECTS}
    return [name for name, cells in filled.items() if all(map(_FILE.search, cells)) and any(map(is_there, cells))]
