"""The features that an input schema allows, and those that an input has. Generation and coverage share them."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations, product
from typing import NamedTuple

from evaldocket.rubrics.checks.outline import Outline, types_of
from evaldocket.rubrics.errors import Place
from evaldocket.rubrics.values import Json, canonical, dumps, pointer

ENUM, BOUNDARY, SIZE, PAIR = "enum values", "boundary classes", "list sizes", "optional fields"
LONG_TEXT = 1000
_DEPTH = 5  # A recursive schema has no end.
_ANY = 10**6  # A list position past any that has a schema of its own.
_PAIRED = 12  # Optional fields of one object that are taken in pairs.


class Feature(NamedTuple):
    kind: str
    name: str


Test = tuple[Feature, Callable[[Json], bool]]


class Features:
    """The features of one input schema: its fields, enum values and boundaries."""

    def __init__(self, schema: Json) -> None:
        self._outline = Outline(schema)
        self._known: dict[Place, tuple[list[Test], list[str | int]]] = {}

    @property
    def possible(self) -> list[Feature]:
        return list(self._below(()))

    def of(self, value: Json, path: Place = ()) -> set[Feature]:
        tests, onward = self._at(path)
        found = {feature for feature, has in tests if has(value)}
        if isinstance(value, dict | list):
            for step, item in value.items() if isinstance(value, dict) else ((_ANY, item) for item in value):
                if step in onward:
                    found |= self.of(item, (*path, step))
        return found

    def _below(self, path: Place) -> Iterator[Feature]:
        tests, onward = self._at(path)
        yield from (feature for feature, _ in tests)
        for step in onward:
            yield from self._below((*path, step))

    def _at(self, path: Place) -> tuple[list[Test], list[str | int]]:
        """The tests of one place, and the steps that lead on from it."""
        if path not in self._known:
            place = pointer("*" if isinstance(step, int) else step for step in path)
            nodes = self._outline.at(path)
            tests = dict(test for node in nodes for test in _tests(node, place or "input"))
            onward: list[str | int] = list(dict.fromkeys(key for node in nodes for key in node.get("properties", {})))
            onward += [_ANY] * any(isinstance(node.get("items"), dict) for node in nodes)
            self._known[path] = list(tests.items()), onward if len(path) < _DEPTH else []
        return self._known[path]


def _tests(node: dict[str, Json], at: str) -> Iterator[Test]:
    types = types_of(node)
    values = node.get("enum") or [True, False] * ("boolean" in types) + [None] * ("null" in types)
    for value in values:
        yield Feature(ENUM, f"{at} = {dumps(value)}"), partial(_equals, canonical(value))
    if "enum" in node or "const" in node:
        return
    if types & {"integer", "number"}:
        yield from _typed((int, float), BOUNDARY, at, _numbers(node))
    if "string" in types and not node.keys() & {"format", "pattern"}:
        yield from _typed((str,), BOUNDARY, at, _texts(node))
    if "array" in types:
        yield from _typed((list,), SIZE, at, _sizes(node))
        if node.get("maxItems", 2) > 1 and not node.get("uniqueItems"):
            yield from _typed((list,), BOUNDARY, at, {"has a duplicate": _has_duplicate})
    optional = [key for key in node.get("properties", {}) if key not in node.get("required", ())]
    for keys in list(combinations(optional[:_PAIRED], 2)) or [(key,) for key in optional]:
        for there in product((True, False), repeat=len(keys)):
            name = ", ".join(
                f"{'with' if is_there else 'without'} {key}" for key, is_there in zip(keys, there, strict=True)
            )
            yield from _typed((dict,), PAIR, at, {name: partial(_has_just, keys, there)})


def _typed(types: tuple[type, ...], kind: str, at: str, tests: dict[str, Callable[[Json], bool]]) -> Iterator[Test]:
    for name, has in tests.items():
        yield Feature(kind, f"{at} {name}"), partial(_if_typed, types, has)


def _if_typed(types: tuple[type, ...], has: Callable[[Json], bool], value: Json) -> bool:
    return type(value) in types and has(value)


def _numbers(node: dict[str, Json]) -> dict[str, Callable[[Json], bool]]:
    low, high = (node.get(key, node.get(f"exclusive{key.title()}")) for key in ("minimum", "maximum"))
    tests: dict[str, Callable[[Json], bool]] = {}
    if "minimum" in node and node.get("exclusiveMinimum") is not True:
        tests[f"at its minimum, {low}"] = lambda v: v == low
    if "maximum" in node and node.get("exclusiveMaximum") is not True:
        tests[f"at its maximum, {high}"] = lambda v: v == high
    if low is None or low < 0:
        tests["negative"] = lambda v: v < 0
        if high is None or high > 0:
            tests["zero"] = lambda v: v == 0
    if high is None:
        tests["over a million"] = lambda v: v > 10**6
    return tests


def _texts(node: dict[str, Json]) -> dict[str, Callable[[Json], bool]]:
    tests: dict[str, Callable[[Json], bool]] = {"not ASCII": lambda v: not v.isascii()}
    shortest = node.get("minLength", 0)
    tests["at its shortest" if shortest else "empty"] = lambda v: len(v) == shortest
    if "maxLength" in node:
        tests["at its longest"] = lambda v: len(v) == node["maxLength"]
    else:
        tests[f"over {LONG_TEXT:,} characters"] = lambda v: len(v) > LONG_TEXT
    return tests


def _sizes(node: dict[str, Json]) -> dict[str, Callable[[Json], bool]]:
    low, high = node.get("minItems", 0), node.get("maxItems", 10**9)
    bands = {"empty": range(1), "of 1": range(1, 2), "of 2 or 3": range(2, 4), "of 4 or more": range(4, 10**9)}
    bands |= {f"full, at {high}": range(high, high + 1)} if "maxItems" in node else {}
    return {name: partial(_sized, band) for name, band in bands.items() if band.start <= high and band.stop > low}


def _sized(band: range, items: list[Json]) -> bool:
    return len(items) in band


def _has_duplicate(items: list[Json]) -> bool:
    ids = [canonical(item.get("id", item) if isinstance(item, dict) else item) for item in items]
    return len(set(ids)) < len(ids)


def _equals(text: str, value: Json) -> bool:
    return canonical(value) == text


def _has_just(keys: tuple[str, ...], there: tuple[bool, ...], value: dict[str, Json]) -> bool:
    return tuple(key in value for key in keys) == there
