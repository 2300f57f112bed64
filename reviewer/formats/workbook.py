"""Reading and writing Excel workbooks. A sheet is read like any other table, and text stays text."""

import csv
import io
import math
import re
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import date, datetime, time
from itertools import islice
from pathlib import Path
from typing import Any
from xml.parsers import expat

from evaldocket.formats import table
from evaldocket.formats.mapping import FieldMap
from evaldocket.formats.source import Entry, Source, names_in, opened_archive
from evaldocket.formats.table import Header
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.values import Json, as_text, pack, unpack


def recognises(source: Source) -> bool:
    names = names_in(source)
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

    with opened_archive(source):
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
        top = islice(rows_of(source, [books[0][title]] * 2), table.SEARCHED)
        candidates = headers_in(top)
        try:
            tables.append((title, *table.find(source, FieldMap(source), candidates)))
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


def headers_in(rows: Iterable[table.Row]) -> list[Header]:
    """Each row as if it were the header."""
    return [Header(line, line, text.rstrip("\n"), ",", False, cells or []) for line, text, cells in rows]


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


CELL, ROWS, COLUMNS = 32_767, 1_048_575, 16_384  # The format's limits. A cell's is in UTF-16 units.
CUT = " … [cut: too long for a cell]"
# What XML cannot hold or would change, and text that only looks like the format's escape for it.
_UNWRITABLE = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9a-fA-F]{4}_)")
_NARROWEST, _WIDEST, _TALLEST = 11, 60, 24  # In characters, and in lines.


@dataclass
class Form:
    """What makes a workbook one to fill in. Each row's `answer` has the choices, or the range, of its `by`."""

    guidance: list[list[str]]
    choices: dict[str, list[str] | tuple[float, float] | None]
    by: str
    answer: str


def write_workbook(rows: Iterable[dict[str, Json]], path: Path, form: Form | None = None) -> tuple[int, int]:
    """Returns the number of rows, and of cells that were cut."""
    from openpyxl import Workbook
    from openpyxl.utils import get_column_letter

    with tempfile.TemporaryFile() as spool:  # Only the last row shows which columns there are.
        widths, count = dict[str, int](), 0
        for count, row in enumerate(rows, 1):
            widths = _widened(widths, row)
            if count > ROWS or len(widths) > COLUMNS:
                raise DocketError(
                    f"A workbook holds {ROWS:,} rows of {COLUMNS:,} cells. Narrow it with --filter, or write CSV."
                )
            spool.write(pack(row) + b"\n")
        book, cells = Workbook(write_only=True), _Cells()
        sheet, places = book.create_sheet("Cases" if form else "Rows"), dict[str, list[int]]()
        letters = {name: get_column_letter(n) for n, name in enumerate(widths, 1)}
        for name, width in widths.items():
            sheet.column_dimensions[letters[name]].width = max(width, 30 * bool(form and name == "note")) + 2
        sheet.freeze_panes = "A2"
        if count:
            sheet.auto_filter.ref = f"A1:{get_column_letter(len(widths))}{count + 1}"
        sheet.append([cells.of(sheet, name, heading=True) for name in widths])
        spool.seek(0)
        for number, row in enumerate(map(unpack, spool), 2):
            if form:
                places.setdefault(row[form.by], []).append(number)
                sheet.row_dimensions[number].height = _height((row[name], widths[name]) for name in row)
            sheet.append(
                [
                    cells.of(sheet, row.get(name), typed_in=bool(form and name in (form.answer, "note")))
                    for name in widths
                ]
            )
    if form and count:
        _finish_form(book, sheet, form, letters[form.answer], places, cells)
    book.save(path)
    return count, cells.cut


def _widened(widths: dict[str, int], row: dict[str, Json]) -> dict[str, int]:
    """A new column goes before the one that follows it in its row."""
    if not row.keys() <= widths.keys():
        names, at = list(widths), len(widths)
        for name in reversed(row):
            if name in widths:
                at = names.index(name)
            else:
                names.insert(at, name)
        widths = {name: widths.get(name, max(_NARROWEST, min(len(name) + 3, _WIDEST))) for name in names}
    for name, value in row.items():
        if widths[name] < _WIDEST and value is not None:
            widths[name] = min(max(widths[name], len(as_text(value))), _WIDEST)
    return widths


def _height(cells: Iterable[tuple[Json, int]]) -> int:
    """In points. Not every program fits a row to its text by itself."""
    lines = (sum(len(line) // width + 1 for line in as_text(value).split("\n")) for value, width in cells)
    return 15 * min(max(lines), _TALLEST) + 4


class _Cells:
    def __init__(self) -> None:
        from openpyxl.styles import Alignment, Font, PatternFill

        self.cut = 0
        self._wrapped, self._bold = Alignment(wrap_text=True, vertical="top"), Font(bold=True)
        self._grey, self._yellow = (PatternFill("solid", fgColor=colour) for colour in ("E8E6DF", "FDF3DC"))

    def of(self, sheet: Any, value: Json, *, heading: bool = False, typed_in: bool = False) -> Any:
        from openpyxl.cell import WriteOnlyCell

        # A spreadsheet keeps fifteen digits of a number, so a longer one goes as text.
        exact = type(value) in (int, float) and abs(value) < 1e15 and math.isfinite(value)
        cell = WriteOnlyCell(sheet, value if exact or isinstance(value, bool) else None)
        if cell.value is None and value not in (None, ""):
            cell.value = self._fitted(as_text(value))
            cell.data_type, cell.quotePrefix = "s", cell.value.startswith(tuple("=+-@"))
        cell.alignment = self._wrapped
        if heading:
            cell.font, cell.fill = self._bold, self._grey
        elif typed_in:
            cell.fill = self._yellow
        return cell

    def _fitted(self, text: str) -> str:
        text = _UNWRITABLE.sub(lambda found: f"_x{ord(found[0]):04X}_", text[: CELL + 1])
        if len(units := text.encode("utf-16-le")) <= 2 * CELL:
            return text
        self.cut += 1
        return units[: 2 * (CELL - len(CUT))].decode("utf-16-le", "ignore") + CUT


def _finish_form(book: Any, cases: Any, form: Form, column: str, places: dict[str, list[int]], cells: _Cells) -> None:
    """The lists stand in a sheet of their own, since one written into a rule can hold no comma and few characters."""
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    guidance, lists = book.create_sheet("Guidance"), book.create_sheet("Choices")
    guidance.column_dimensions["A"].width, guidance.column_dimensions["B"].width = 26, 100
    for number, (name, text) in enumerate(form.guidance, 1):
        guidance.row_dimensions[number].height = _height([(text, 100)])
        guidance.append([cells.of(guidance, name, heading=True), cells.of(guidance, text)])
    lists.sheet_state = "hidden"
    for number, (name, rows) in enumerate(places.items(), 1):
        choices = form.choices[name]
        lists.append([cells.of(lists, each) for each in choices] if isinstance(choices, list) else [])
        if isinstance(choices, list):
            rule = DataValidation("list", formula1=f"Choices!$A${number}:${get_column_letter(len(choices))}${number}")
        elif choices:
            rule = DataValidation("decimal", operator="between", formula1=str(choices[0]), formula2=str(choices[1]))
        else:
            continue
        # Only a warning: sorting moves the rows and leaves the rules where they were.
        rule.allow_blank, rule.showErrorMessage, rule.errorStyle = True, True, "warning"
        rule.sqref = (
            f"{column}2:{column}{len(rows) + 1}" if len(places) == 1 else " ".join(f"{column}{n}" for n in rows)
        )
        cases.data_validations.append(rule)
