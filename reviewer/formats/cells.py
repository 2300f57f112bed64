"""What a table's cell means. Reading and writing both go by this, so that an export imports back."""

import json
from contextlib import suppress

from evaldocket.formats.fields import JUDGEMENTS
from evaldocket.formats.json_text import parse, quoted, syntax_fault
from evaldocket.rubrics.errors import RecordError
from evaldocket.rubrics.record import SHAPES, are_rulings
from evaldocket.rubrics.values import Json

JSON_CELLS = "_json_cells"  # Lists the cells of its row that are written as JSON, because text could not carry them.
OTHER_KEYS = "_other_keys"  # An object of the unknown keys whose names could not be a header.
GUARD = "'"  # Makes a spreadsheet take a cell as text.

ABSENT = object()

_RAW = ("output", "repaired")
MAY_HOLD_JSON = ("input", "gold", "provenance", "slices", "grades", "votes", OTHER_KEYS)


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
