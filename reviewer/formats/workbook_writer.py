"""Rows as an Excel workbook, in which text stays text."""

import math
import re
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.values import Json, as_text, pack, unpack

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
