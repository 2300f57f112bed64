"""A column as the record's steps, contexts or second output, in the shapes that logs give it."""

import ast
import re
import warnings
from contextlib import suppress

from evaldocket.formats.json_text import parse, quoted, safe_dumps
from evaldocket.formats.transcript import Transcript, passages
from evaldocket.formats.wire import conversation
from evaldocket.formats.wire.messages import decoded
from evaldocket.rubrics.errors import RecordError
from evaldocket.rubrics.record import SHAPES, STEP_KINDS
from evaldocket.rubrics.values import Json

SHAPED = ("steps", "contexts", "versus")
_STRING = re.compile(r"""("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')(\s+(?=["']))?""")


def list_in(cell: Json) -> Json:
    """The list that a cell spells in JSON, or as Python and pandas print it. Anything else is returned as it is."""
    value = decoded(cell)
    if isinstance(value, str) and value.lstrip().startswith("["):
        # NumPy prints no commas, and Python would join such texts into one.
        listed = _STRING.sub(lambda found: found[1] + ("," if found[2] else ""), value.strip())
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return parse(safe_dumps(ast.literal_eval(listed)))
    return value


def shaped(field: str, value: Json) -> Json:
    """What a mapped value gives its field; None where it gives nothing."""
    if field not in SHAPED or value is None:
        return value
    if field == "versus":
        return value if SHAPES[field](value) else {"output": value}
    if isinstance(value := list_in(value), str) and not value.strip():
        return []
    if SHAPES[field](value):
        return value
    if field == "contexts":
        return passages(value)
    with suppress(LookupError, TypeError, AttributeError):
        if messages := conversation(value):
            return Transcript(messages).steps
    raise RecordError(
        f'"steps" is {quoted(value)}; map a list of chat messages, or of objects whose "kind" is one of '
        + ", ".join(STEP_KINDS)
    )
