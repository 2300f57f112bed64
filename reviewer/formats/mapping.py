"""`--map FIELD=COLUMN`: other people's names and shapes for the record's fields."""

import ast
import difflib
import re
import shlex
import warnings
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import TypeAlias

from evaldocket.formats.fields import FIELDS, JUDGEMENTS, OBJECTS, field_named
from evaldocket.formats.json_text import parse, quoted, safe_dumps
from evaldocket.formats.source import Source
from evaldocket.formats.transcript import Transcript, passages
from evaldocket.formats.wire import conversation
from evaldocket.formats.wire.messages import decoded
from evaldocket.rubrics.errors import RecordError
from evaldocket.rubrics.record import SHAPES, STEP_KINDS
from evaldocket.rubrics.sanitize import one_line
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


Path: TypeAlias = tuple[str | int, ...]

# These take any value, so a column of that name can feed its own field and another. Any other column is moved:
# that is the way out for an `origin` or a `time` that means something else.
_SHARED = {"input", "output", "gold", "repaired", "id", "run", "family", "provenance", "shrunk_from"}
_LISTED = 40
USUAL_NAMES = {
    "id": ("id",),
    "input": ("input", "prompt", "question", "instruction", "query", "messages", "request"),
    "output": ("output", "response", "completion", "answer", "prediction", "reply", "result"),
}


class FieldMap:
    """The `--map` flags of one import: for each field of the record, the column that feeds it."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.maps: dict[str, str] = {}  # Field to column.
        for word in source.options.maps:
            written, _, column = word.partition("=")
            field = field_named(written) or next((name for name in SHAPED if name == written.strip().lower()), None)
            if not column.strip():
                raise source.error(1, f"--map {quoted(word)} is not FIELD=COLUMN; write it as in --map input=prompt")
            if field is None:
                raise source.error(1, _unknown_field(written, column))
            if field in self.maps:
                raise source.error(1, f"--map gives {quoted(field)} twice; keep one, or give each column its own key")
            self.maps[field] = column.strip()
        built = {kind for field in self.maps if "." in field and (kind := field.partition(".")[0]) in OBJECTS}
        if both := sorted(built & self.maps.keys()):
            raise source.error(1, f"--map gives both {both[0]} and {both[0]}.KEY; keep one of the two")
        self._replaced = built | self.maps.keys()
        self._unfound = dict(self.maps)
        self._paths: list[str] = []

    @property
    def has_found_all(self) -> bool:
        return not self._unfound

    def left_as(self, name: str, mapped_to: Collection[str]) -> str | None:
        """The name under which a column stays in the record, if it does, given the fields it was mapped to."""
        if name in self._replaced:
            # Another column feeds its field. It is kept all the same: nothing in a log is dropped unasked.
            return None if mapped_to else f"original_{name}"
        return name if not mapped_to or name in _SHARED else None

    def apply(self, written: dict[str, Json]) -> dict[str, Json]:
        """A JSON record with the mapped values moved to their fields."""
        self._paths = self._paths or paths_in(written)
        mapped, rest = {}, written
        moved: list[Path] = []
        for field, column in self.maps.items():
            if found := find(written, column):
                path, mapped[field] = found
                self._unfound.pop(field, None)
                if self._moves(path, field):
                    moved.append(path)
        for path in moved:
            rest = without(rest, path) or {}
        return {self.left_as(name, ()) or name: value for name, value in rest.items()} | _given(mapped)

    def overlay(self, written: dict[str, Json], *originals: Json) -> dict[str, Json]:
        """For a tool's log: the record made from it, with the mapped values taken from the tool's own JSON."""
        self._paths = self._paths or paths_in(originals[0])
        mapped = {}
        for field, column in self.maps.items():
            if found := next(filter(None, (find(each, column) for each in (*originals, written))), None):
                mapped[field] = found[1]
                self._unfound.pop(field, None)
        return {name: value for name, value in written.items() if name not in self._replaced} | _given(mapped)

    def _moves(self, path: Path, field: str) -> bool:
        top = str(path[0])
        if len(path) == 1:
            return self.left_as(top, [field]) is None
        # A field keeps its parts, except a verdict where it would be shown beside the case.
        gives_away = field.partition(".")[0] in JUDGEMENTS and top not in OBJECTS
        return top not in FIELDS or top in self._replaced or gives_away

    def check_all_found(self, fields: Collection[str] | None = None) -> None:
        """Refuses a path that no record had, for any field or for these: a slip of the hand must not drop votes."""
        for field, column in self._unfound.items():
            if (
                self._paths
                and not (self._source.options.growing or self._source.declares(column))
                and (fields is None or field.partition(".")[0] in fields)
            ):
                raise self._source.error(1, no_such_column(field, column, self._paths))


def _given(mapped: dict[str, Json]) -> dict[str, Json]:
    return {field: shaped(field, value) for field, value in mapped.items() if value is not None or field not in SHAPED}


def find(value: Json, dotted: str) -> tuple[Path, Json] | None:
    """The steps to a dotted path and the value there. Keys may hold dots themselves; the longest that fits wins."""
    cut = len(dotted)
    while cut > 0:
        if (step := _step(value, dotted[:cut])) is not None:
            if cut == len(dotted):
                return (step,), value[step]
            if found := find(value[step], dotted[cut + 1 :]):
                return (step, *found[0]), found[1]
        cut = dotted.rfind(".", 0, cut)
    return None


def _step(value: Json, word: str) -> str | int | None:
    if isinstance(value, dict):
        return word if word in value else None
    if isinstance(value, list) and word.removeprefix("-").isdecimal() and -len(value) <= int(word) < len(value):
        return int(word) % len(value)
    return None


def without(value: Json, path: Path) -> Json:
    """A copy without what is at the path, or None if nothing is left. The original may be a field's value too."""
    if not path:
        return None
    step = path[0]
    if isinstance(value, list) and isinstance(step, int):
        # Items keep their places, which other paths count on.
        items = [*value[:step], without(value[step], path[1:]), *value[step + 1 :]]
        return items if any(item is not None for item in items) else None
    if not isinstance(value, dict) or step not in value:
        return value
    kept = value | {step: without(value[step], path[1:])}
    if kept[step] is None:
        del kept[step]
    return kept or None


def paths_in(value: dict[str, Json]) -> list[str]:
    """The dotted paths that --map could name, shallowest first."""
    paths: list[str] = []
    level = list(value.items())
    while level and len(paths) <= _LISTED:
        paths += [path for path, _ in level]
        level = [(f"{path}.{key}", item) for path, parent in level for key, item in _children(parent)]
    return paths


def _children(value: Json) -> Iterable[tuple[str | int, Json]]:
    if isinstance(value, dict):
        return value.items()
    return enumerate(value[:1]) if isinstance(value, list) else ()


def missing_fields(fields: list[str], columns: list[str], noun: str) -> str:
    flags = " ".join(_flag(field, _likely(field, columns)) for field in fields)
    names = " or ".join(f'"{field}"' for field in fields)
    return f"no {names} {noun}; found {_listed(columns)}. Say which to use, as in: {flags}"


def no_such_column(field: str, column: str, columns: list[str]) -> str:
    close = difflib.get_close_matches(column, columns, n=1)
    advice = f"Did you mean {_flag(field, close[0])}?" if close else "Name one of those."
    return f"{_flag(field, column)} names nothing in this file; found {_listed(columns)}. {advice}"


def _unknown_field(written: str, column: str) -> str:
    if field_named(column):
        return f"--map takes the record's field first; did you mean {_flag(column, written)}?"
    return (
        f"--map cannot feed {quoted(written)}; the fields are {', '.join(FIELDS + SHAPED)}, input.KEY, output.KEY, "
        "gold.KEY, slices.NAME, grade.CRITERION.GRADER, reason.CRITERION.GRADER, vote.CRITERION.REVIEWER "
        "and note.CRITERION.REVIEWER"
    )


def _likely(field: str, columns: list[str]) -> str:
    return next((column for name in USUAL_NAMES[field] for column in columns if name in column.lower()), "COLUMN")


def _flag(field: str, column: str) -> str:
    return "--map " + shlex.quote(f"{field}={one_line(column, 100)}")


def _listed(columns: list[str]) -> str:
    names = ", ".join(one_line(column, 60) for column in columns[:_LISTED]) or "none"
    return names + (" and more" if len(columns) > _LISTED else "")
