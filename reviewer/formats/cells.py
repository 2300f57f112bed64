"""What a table's cell means. Reading and writing both go by this, so that an export imports back."""

import json
import re
from contextlib import suppress

from evaldocket.formats.fields import JUDGEMENTS
from evaldocket.formats.json_text import parse, quoted, syntax_fault
from evaldocket.rubrics.errors import RecordError
from evaldocket.rubrics.record import SHAPES, are_rulings
from evaldocket.rubrics.values import Json

JSON_CELLS = "_json_cells"  # Lists the cells of its row that are written as JSON, because text could not carry them.
OTHER_KEYS = "_other_keys"  # An object of the unknown keys whose names could not be a header.
GUARD = "'"  # Makes a spreadsheet take a cell as text.

# Spreadsheets skip leading blanks, and some take the full-width signs too. A program that splits rows at another
# separator than the comma ignores our quotes, so for it a cell also begins after each separator and line break.
_SIGN, _SEPARATOR = "[=+\\-@＝＋－＠]", r"[;|\t\r\n\v\f\x85\u2028\u2029]"
_FORMULA = re.compile(rf"[\t\r\n]|[\s\x00-\x1f\ufeff]*{_SIGN}")
_STRETCH = re.compile(rf'{_SEPARATOR}[\s\x00-\x1f\ufeff"]*+({_SIGN})?')
_GUARDS = re.compile(rf"(?:^|(?<={_SEPARATOR})){GUARD}(?=[\s\x00-\x1f\ufeff\"=+\-@＝＋－＠])")

ABSENT = object()

_RAW = ("output", "repaired")
MAY_HOLD_JSON = ("input", "gold", "provenance", "slices", "grades", "votes", OTHER_KEYS)


def guarded(text: str) -> str:
    """The text with a guard wherever a spreadsheet could find a formula in it."""

    def guard(stretch: re.Match[str]) -> str:
        return re.sub(_SEPARATOR, rf"\g<0>{GUARD}", stretch[0]) if stretch[1] else stretch[0]

    return GUARD * bool(_FORMULA.match(text)) + _STRETCH.sub(guard, text)


def guarded_json(text: str) -> str:
    """The same value with no formula in it. JSON has separators only inside its strings, where they can be escaped."""

    def escape(stretch: re.Match[str]) -> str:
        return re.sub(_SEPARATOR, lambda each: f"\\u{ord(each[0]):04x}", stretch[0]) if stretch[1] else stretch[0]

    return _STRETCH.sub(escape, text)


def unguarded(cell: str) -> str:
    """What `guarded` was given, for a cell that comes back in a sheet."""
    bare = _GUARDS.sub("", cell)
    return bare if guarded(bare) == cell else cell


def value_of(field: str, cell: str) -> Json:
    """The value that a cell gives a field or an unknown key, or ABSENT."""
    kind, dot, _ = field.partition(".")
    text = cell.strip()
    if not text and kind not in ("input", "output"):
        return "" if dot and kind in JUDGEMENTS and field.count(".") > 1 else ABSENT
    if field in _RAW:
        return cell
    if field in MAY_HOLD_JSON or (dot and kind in ("input", "output", "gold")):
        if text.startswith(("{", "[")):
            with suppress(json.JSONDecodeError):
                return parse(text)
        return cell
    if (fits := are_rulings if field == "rulings" else SHAPES.get(field)) and text.startswith(("{", "[")):
        with suppress(json.JSONDecodeError, RecordError):
            if fits(value := parse(text)):
                return value
    return text


def json_in(column: str, cell: str) -> Json:
    try:
        return parse(cell.removeprefix(GUARD))
    except json.JSONDecodeError as error:
        raise RecordError(
            f"the {quoted(column)} cell is not JSON: {syntax_fault(error)}; mend it, or take it out of {JSON_CELLS}"
        ) from None
