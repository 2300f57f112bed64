"""An output's shape: which of its fields are null, empty, missing or extra, and which values its enums have.

A shape is a set of marks such as "null /po", one to a line. With a schema it holds only the schema's own words.
Without one it lists the output's keys, and what is missing or extra follows from the keys that outputs usually have.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from evaldocket.rubrics.checks.gold import field_pointer
from evaldocket.rubrics.checks.outline import Outline
from evaldocket.rubrics.checks.parsing import ParseError, parse_strictly
from evaldocket.rubrics.errors import Place
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import Json, any_position, as_text, pointer

ABSENCES = NULL, EMPTY, MISSING = "null", "empty", "missing"
EXTRA, VALUE = "extra", "value"
PARSED, KEY, OBJECT = "parsed", "key", "object"
UNNAMED = "unnamed"  # The object at this pointer has keys that are not listed.
_NUMBERS = frozenset((int, float, bool))
_DEEPEST, MOST_FIELDS, _MOST_VALUES, _LONGEST_KEY, _MOST_ITEMS = 5, 200, 50, 100, 1000


def text_of(marks: Iterable[str]) -> str:
    """Each mark stands between two line breaks, so that it can be sought."""
    return "\n".join(["", *sorted(marks), ""])


def marks_in(shape: str) -> frozenset[str]:
    return frozenset(filter(None, shape.split("\n")))


def parent_of(place: str) -> str:
    return place.rpartition("/")[0]


def is_ignored(place: str, ignored: Collection[str]) -> bool:
    return any(f"{place}/".startswith(f"{each}/") for each in ignored)


def ignored_in(description: dict[str, Json]) -> tuple[str, ...]:
    written = (description.get("alerts") or {}).get("ignore") or []
    return tuple(
        any_position(field_pointer(as_text(each))) for each in (written if isinstance(written, list) else [written])
    )


@dataclass(slots=True)
class _Field:
    place: str
    declared: frozenset[str] | None = None  # None where any key may stand.
    members: dict[str, "_Field"] = field(default_factory=dict)
    item: "_Field | None" = None
    values: dict[str, str] = field(default_factory=dict)  # The mark of each value of an enum.


class Shaper:
    """Works out shapes, from a rubric as the store keeps it."""

    def __init__(self, description: dict[str, Json]) -> None:
        self.ignored, self._schema = ignored_in(description), description.get("output_schema")
        self.has_schema, self._is_full = self._schema is not None, False

    def shape(self, record: Record) -> str:
        """Empty where the output did not parse or, without a schema, is no JSON object."""
        value = record.output
        if record.stop != "complete":
            return ""
        if isinstance(value, str):
            if not (self.has_schema or value.lstrip()[:1] == "{"):
                return ""
            try:
                value = parse_strictly(value)
            except ParseError:
                return ""
        marks = {PARSED}
        if self.has_schema:
            self._mark(self._fields[0], value, marks)
        elif isinstance(value, dict):
            self._list("", [value], marks, MOST_FIELDS)
        else:
            return ""
        return text_of(marks)

    @property
    def fields(self) -> list[str]:
        return [each.place for each in self._fields if each.place]

    @property
    def leaves_fields_out(self) -> bool:
        """The schema has more fields than a shape may hold."""
        return bool(self._fields) and self._is_full

    @property
    def enums(self) -> dict[str, list[str]]:
        return {each.place: list(each.values) for each in self._fields if each.values}

    @cached_property
    def _fields(self) -> list[_Field]:
        """The shallowest first, so that the limit drops the deepest."""
        outline = Outline(self._schema)
        found: list[tuple[_Field, Place]] = [(_Field(""), ())]

        def added(place: str, path: Place) -> _Field | None:
            if len(path) > _DEEPEST or is_ignored(place, self.ignored):
                return None
            if len(found) > MOST_FIELDS:
                self._is_full = True
                return None
            found.append((_Field(place), path))
            return found[-1][0]

        for own, path in found:
            nodes = outline.at(path)
            keys = dict.fromkeys(key for node in nodes for key in node.get("properties", {}))
            is_open = any(isinstance(n.get("additionalProperties"), dict) or "patternProperties" in n for n in nodes)
            own.declared = frozenset(keys) if keys and not is_open else None
            for key in filter(str.isprintable, keys):
                if member := added(own.place + pointer([key]), (*path, key)):
                    own.members[key] = member
            if any(isinstance(node.get("items"), dict) for node in nodes):
                own.item = added(f"{own.place}/*", (*path, 0))
            listed = [each for node in nodes for each in ([node["const"]] if "const" in node else node.get("enum", ()))]
            values = dict.fromkeys(as_text(each) for each in listed if isinstance(each, str | int | float))
            if 1 < len(values) <= _MOST_VALUES:
                own.values = {each: f"{VALUE} {own.place}={each}" for each in values if each.isprintable()}
        return [own for own, _ in found]

    def _mark(self, own: _Field, value: Json, marks: set[str]) -> None:
        if own.values and isinstance(value, str | int | float) and (mark := own.values.get(as_text(value))):
            marks.add(mark)
        if absence := _absence(value):
            marks.add(f"{absence} {own.place}")
        if type(value) is dict:
            for key, member in own.members.items():
                if key not in value:
                    marks.add(f"{MISSING} {member.place}")
                elif member.values or (
                    type(item := value[key]) not in _NUMBERS and not (type(item) is str and item.strip())
                ):
                    self._mark(member, value[key], marks)
            if own.declared is not None and not own.declared.issuperset(value):
                extra = (own.place + pointer([key]) for key in value if key not in own.declared)
                marks.update([EXTRA] * any(not is_ignored(each, self.ignored) for each in extra))
        elif own.item and type(value) is list:
            for item in value[:_MOST_ITEMS]:
                self._mark(own.item, item, marks)

    def _list(self, place: str, objects: list[dict[str, Json]], marks: set[str], room: int) -> int:
        """Of all the objects at one pointer. Returns how many more keys may be listed."""
        keys = objects[0].keys() if len(objects) == 1 else {key for each in objects for key in each}
        if len(keys) > room:
            marks.add(f"{UNNAMED} {place}")
            return room
        marks.add(f"{OBJECT} {place}")
        room -= len(keys)
        for key in sorted(keys):
            if len(key) > _LONGEST_KEY or not key.isprintable():
                marks.add(f"{UNNAMED} {place}")
                continue
            inner = place + _step(key)
            if self.ignored and is_ignored(inner, self.ignored):
                continue
            values = [each[key] for each in objects if key in each]
            marks.add(f"{KEY} {inner}")
            if len(values) < len(objects):
                marks.add(f"{MISSING} {inner}")
            members, items = [], []
            for value in values:
                if absence := _absence(value):
                    marks.add(f"{absence} {inner}")
                if type(value) is dict:
                    members.append(value)
                elif type(value) is list:
                    items += [each for each in value[:_MOST_ITEMS] if type(each) is dict]
            if members and inner.count("/") < _DEEPEST:
                room = self._list(inner, members, marks, room)
            if items and inner.count("/") < _DEEPEST - 1:
                room = self._list(f"{inner}/*", items, marks, room)
        return room


@lru_cache(maxsize=1024)
def _step(key: str) -> str:
    return pointer([key])


def _absence(value: Json) -> str | None:
    if type(value) is str:
        return None if value and not value.isspace() else EMPTY
    return NULL if value is None else EMPTY if type(value) in (list, dict) and not value else None


def has_too_many_keys(shape: str) -> bool:
    """Without a schema, an object whose keys would pass the limit has none of them listed."""
    if f"\n{UNNAMED} " not in shape:
        return False
    marks = marks_in(shape)
    return any(mark.startswith(f"{UNNAMED} ") and OBJECT + mark[len(UNNAMED) :] not in marks for mark in marks)


def usual_keys(shapes: Mapping[str, int]) -> frozenset[str]:
    """From how many outputs have each shape: the keys that are the system's own, and no one output's text."""
    counts = Counter[str]()
    for shape, count in shapes.items():
        counts.update({mark[len(KEY) + 1 :]: count for mark in marks_in(shape) if mark.startswith(f"{KEY} ")})
    fewest = max(sum(shapes.values()) / 20, 2)
    ranked = sorted(counts, key=lambda place: (-counts[place], place))
    return frozenset(place for place in ranked[:MOST_FIELDS] if counts[place] >= fewest)


def against(shape: str, usual: frozenset[str]) -> frozenset[str]:
    """The marks that a schema of the usual keys would have given. A shape that was made with a schema has them."""
    marks = marks_in(shape)
    if not any(mark.startswith((f"{OBJECT} ", f"{UNNAMED} ")) for mark in marks):
        return marks
    parents = {"", *map(parent_of, usual)}
    found = {
        PARSED,
        *(f"{MISSING} {p}" for p in usual if f"{OBJECT} {parent_of(p)}" in marks and f"{KEY} {p}" not in marks),
    }
    for mark in marks:
        kind, _, place = mark.partition(" ")
        if kind in ABSENCES and place in usual:
            found.add(mark)
        elif (kind == KEY and place not in usual and parent_of(place) in parents) or (
            kind == UNNAMED and place in parents
        ):
            found.add(EXTRA)
    return frozenset(found)


def renamed_keys(shape: str, rename: Callable[[str], str]) -> str:
    """A shape that was made with a schema holds no output's text, and stays as it is."""
    if f"\n{OBJECT} \n" not in shape:
        return shape
    parts = (mark.partition(" ") for mark in marks_in(shape))
    return text_of(kind + space + rename(place) for kind, space, place in parts)


def without_rare_keys(shape: str, usual: frozenset[str]) -> str:
    """What is kept once an output's text is erased. It counts as it did."""
    marks = marks_in(shape)
    if f"{OBJECT} " not in marks:
        return shape
    parents, kept = {"", *map(parent_of, usual)}, set()
    for mark in marks:
        kind, _, place = mark.partition(" ")
        if place in (parents if kind in (PARSED, OBJECT, UNNAMED) else usual):
            kept.add(mark)
        elif kind == KEY and parent_of(place) in parents:
            kept.add(f"{UNNAMED} {parent_of(place)}")
    return text_of(kept)
