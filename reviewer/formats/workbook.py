"""Excel workbooks. A sheet is read like any other table."""

import csv
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date, datetime, time
from itertools import islice
from typing import Any
from xml.parsers import expat

from evaldocket.formats import archives, header, table
from evaldocket.formats.header import Header
from evaldocket.formats.mapping import Mapping
from evaldocket.formats.source import Entry, Source
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.values import as_text


def recognises(source: Source) -> bool:
    names = archives.names_in(source)
    return "xl/workbook.xml" in names if names is not None else source.is_zip and source.suffix != ".eval"


def read(source: Source) -> Iterator[Entry]:
    with opened(source) as books:
        title, found, feeds = _sheet(source, books)

        def below() -> Iterator[table.Row]:
            rows = islice(rows_of(source, [book[title] for book in books]), found.line, None)
            return _filled(rows, _merged(books[0][title]), found)

        for entry in table.entries(source, found, feeds, below):
            source.check_size(entry.line, entry.text)
            yield entry


@contextmanager
def opened(source: Source) -> Iterator[list[Any]]:
    """The workbook twice: with its cells' values, and with their formulas."""
    from openpyxl import load_workbook

    with archives.opened(source):
        pass  # For its limits: openpyxl opens the file itself.
    try:
        with warnings.catch_warnings(action="ignore"):  # About styles and extensions that are of no use here.
            books = [load_workbook(source.file, read_only=True, data_only=values) for values in (True, False)]
        with closing(books[0]), closing(books[1]):
            yield books
    except DocketError:
        raise
    except Exception as error:  # openpyxl lets through whatever its parsers raise.
        raise source.error(1, f"the workbook is damaged ({type(error).__name__}); save it again") from None


def _sheet(source: Source, books: list[Any]) -> tuple[str, Header, list[tuple[int, str]]]:
    titles, wanted = [sheet.title for sheet in books[0].worksheets], source.options.sheet
    if wanted and not (titles := [title for title in titles if title.casefold() == wanted.casefold()]):
        raise source.error(1, f'there is no sheet "{wanted}"; it has {", ".join(books[0].sheetnames)}')
    tables, errors = [], []
    for title in titles:
        top = islice(rows_of(source, [books[0][title]] * 2), header.SEARCHED)
        candidates = [Header(line, line, text.rstrip("\n"), ",", False, cells or []) for line, text, cells in top]
        try:
            tables.append((title, *header.find(source, Mapping(source), candidates)))
        except DocketError as error:
            errors.append((len(candidates), error, title))
    if len(tables) > 1:
        raise source.error(
            1, f"the sheets {', '.join(each[0] for each in tables)} all hold records; name one with --sheet"
        )
    if not tables:
        raise max(errors, key=lambda each: each[0])[1]
    why = {title: f" ({_first_sentence(error)})" if rows else " (empty)" for rows, error, title in errors}
    left = [
        f'"{sheet.title}"{why.get(sheet.title, "")}' for sheet in books[0].worksheets if sheet.title != tables[0][0]
    ]
    source.note(f'Read the sheet "{tables[0][0]}"' + f", and left out {', '.join(left)}" * bool(left) + ".")
    return tables[0]


def _first_sentence(error: DocketError) -> str:
    return re.split(r"[.;]\s", re.sub(r"^.*?:\d+: ", "", str(error)))[0]


def _merged(sheet: Any) -> list[Any]:
    """In its streaming mode, openpyxl does not report these ranges."""
    from openpyxl.worksheet.cell_range import CellRange

    ranges, parser = [], expat.ParserCreate(namespace_separator=" ")

    def met(name: str, attributes: dict[str, str]) -> None:
        if name.endswith(" mergeCell"):
            ranges.append(attributes["ref"])

    parser.StartElementHandler = met
    with sheet._get_source() as xml:
        parser.ParseFile(xml)
    return sorted(map(CellRange, ranges), key=lambda each: -each.min_row)


def _filled(rows: Iterator[table.Row], merged: list[Any], found: Header) -> Iterator[table.Row]:
    """A merged cell's value stands in each cell that it covers. A band across the table is a heading, and stays one."""
    width, shown = len(found.cells), list[tuple[Any, str]]()
    for line, text, cells in rows:
        shown = [each for each in shown if each[0].max_row >= line]
        cells = (cells or []) + [""] * (width - len(cells or ()))
        while merged and merged[-1].min_row <= line:
            span = merged.pop()
            if span.min_row == line and span.min_col <= width and span.size["columns"] < width:
                shown.append((span, cells[span.min_col - 1]))
        if shown and any(cells):  # A row that has nothing of its own only makes the one above it taller.
            for span, value in shown:
                for place in range(span.min_col - 1, min(span.max_col, width)):
                    cells[place] = value
            text = _line(cells)
        yield line, text, cells


def _line(cells: list[str]) -> str:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerow(cells)
    return text.getvalue()


def rows_of(source: Source, sheets: list[Any]) -> Iterator[table.Row]:
    """From one sheet's values and its formulas."""
    from openpyxl.utils.escape import unescape

    for sheet in sheets:
        sheet.reset_dimensions()  # Some programs state a smaller range than they wrote.
    for line, (values, written) in enumerate(zip(*(sheet.iter_rows() for sheet in sheets), strict=True), 1):
        for cell, formula in zip(values, written, strict=True):
            if cell.value is None and formula.data_type == "f" and cell.data_type == "n":
                raise source.error(
                    line, f"the formula in {formula.coordinate} has no stored result; save the file from a spreadsheet"
                )
        cells = [unescape(_text(cell.value)) for cell in values]
        yield line, _line(cells), cells


def _text(value: Any) -> str:
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    if isinstance(value, date | time):
        return value.isoformat()
    return "" if value is None else as_text(value) if isinstance(value, int | float) else str(value)
