"""JSON values: bytes for the store, equality, and JSON Pointers."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

Json: TypeAlias = Any

MAX_RECORD_BYTES = 16 * 2**20
MAX_NESTING = 200
MAX_INTEGER_DIGITS = 4300

_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode
_sorted = json.JSONEncoder(separators=(",", ":"), sort_keys=True, check_circular=False).encode


def dumps(value: Json) -> str:
    """Compact JSON that keeps key order, non-Latin text and NaN."""
    return _compact(value)


def pack(value: Json) -> bytes:
    """Bytes that any database can hold, even with NUL or half a surrogate pair in the text."""
    return _compact(value).encode("utf-8", "surrogatepass")


def unpack(body: bytes) -> Json:
    return json.loads(body.decode("utf-8", "surrogatepass"))


def canonical(value: Json) -> str:
    """The same text for values that are equal as JSON: key order aside, and 1.0 equal to 1."""
    return _sorted(_whole(value))


def digest(value: Json) -> bytes:
    return hashlib.sha256(canonical(value).encode()).digest()[:16]


def _whole(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: item if type(item) is str else _whole(item) for key, item in value.items()}
    if isinstance(value, list):
        return [item if type(item) is str else _whole(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def as_text(value: Json) -> str:
    """Text as itself and anything else as JSON, so that the id 7 and the id "7" are one."""
    return value if isinstance(value, str) else dumps(_whole(value))


def nested_deeper(value: Json, limit: int = MAX_NESTING) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limit):
        if not level:
            break
        level = [
            item
            for parent in level
            for item in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(item, (dict, list))
        ]
    return bool(level)


def pointer(path: Iterable[str | int]) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


def steps(place: str) -> list[str]:
    return [step.replace("~1", "/").replace("~0", "~") for step in place.split("/")[1:]]


def any_position(place: str) -> str:
    """A pointer with its list positions set aside: /items/3/id gives /items/*/id."""
    return "/".join("*" if step.isdecimal() else step for step in place.split("/"))


def walk(value: Json, path: tuple[str | int, ...] = ()) -> Iterator[tuple[tuple[str | int, ...], Json]]:
    """Every value inside this one with its path, parents first."""
    yield path, value
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from walk(item, (*path, key))


MISSING: Json = object()


def at(value: Json, path: Iterable[str | int]) -> Json:
    """The value at a path or at a pointer's steps; MISSING where there is none."""
    for step in path:
        if isinstance(value, list) and str(step).isdecimal() and int(step) < len(value):
            value = value[int(step)]
        elif isinstance(value, dict) and step in value:
            value = value[step]
        else:
            return MISSING
    return value


def replaced(value: Json, path: tuple[str | int, ...], new: Json) -> Json:
    """A copy with another value at the path. It shares what is not on the way there."""
    if not path:
        return new
    changed = value.copy()
    changed[path[0]] = replaced(value[path[0]], path[1:], new) if path[1:] else new
    return changed
