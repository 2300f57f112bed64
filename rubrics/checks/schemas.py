"""Validating a value against a JSON Schema, with each violation given a built-in code and a place."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import jsonschema_rs
from jsonschema_rs import ValidationError

from evaldocket.rubrics.checks.drafts import fan_out
from evaldocket.rubrics.checks.findings import MAX_POINTER, MAX_VIOLATIONS
from evaldocket.rubrics.errors import Mistake, Place
from evaldocket.rubrics.values import Json, nested_deeper, pointer, walk
from evaldocket.rubrics.wording import brief, clipped

_MAX_VALUES = 50_000  # The validator builds every error before it yields one, so a larger value gets only its first.
_MAX_ALTERNATIVES = 500

_CODES = {
    **dict.fromkeys(("format", "pattern"), "FORMAT_VIOLATION"),
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), "OUT_OF_RANGE"),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems"), "OUT_OF_RANGE"),
}
_ENUM_CODES = ("ENUM_VIOLATION", "ENUM_CASE")


@dataclass(frozen=True)
class Violation:
    code: str
    path: Place
    message: str
    allowed: tuple[Json, ...] = ()  # The types, or the values, that would have been right.
    found: Json = None
    partial: bool = False  # The value may have other faults, which could not be listed.

    @property
    def pointer(self) -> str:
        whole = pointer(self.path)
        return whole if len(whole) <= MAX_POINTER else whole[: whole.rindex("/", 0, MAX_POINTER + 1)]


class Schema:
    """`document` must be self-contained: see `Bundle`."""

    def __init__(self, document: Json, model: Callable[[Json, list[Violation]], list[Violation]] | None = None) -> None:
        self.document = document
        self._model = model  # The one that the schema was made from.
        try:
            # The mask keeps a 5 MB value out of the messages.
            self._validator = jsonschema_rs.validator_for(document, validate_formats=True, offline=True, mask="it")
        except ValueError as error:
            reason, place = getattr(error, "message", str(error)), tuple(getattr(error, "instance_path", ()))
            raise Mistake(f"not a valid schema: {clipped(reason, 200)}", "correct it", place) from None

    def violations(self, value: Json) -> list[Violation]:
        """At most one for each code and place. Never raises."""
        try:
            found = [] if self._validator.is_valid(value) else self._listed(value)
        except (ValueError, RecursionError) as error:
            reason = "it holds half a surrogate pair" if isinstance(error, UnicodeError) else clipped(str(error), 160)
            return [Violation("CHECK_ERROR", (), f"the schema could not be applied: {reason}")]
        distinct: dict[tuple[str, str], Violation] = {}
        for each in self._model(value, found) if self._model and not (found and found[0].partial) else found:
            distinct.setdefault((each.code, each.pointer), each)
        return list(distinct.values())

    def _listed(self, value: Json) -> list[Violation]:
        if self._too_tangled(value):
            return [Violation("SCHEMA_VIOLATION", (), "it fits none of the schema's nested alternatives", partial=True)]
        if next(islice(walk(value), _MAX_VALUES, None), None) is None:
            return [found for error in self._validator.iter_errors(value) for found in _classify(error, value)]
        try:
            self._validator.validate(value)
        except ValidationError as error:
            return [replace(each, partial=True) for each in _classify(error, value)]
        return []

    def _too_tangled(self, value: Json) -> bool:
        """Listing errors tries every alternative at every level, which in a recursive union takes exponential time."""
        return self._fan_out > 1 and nested_deeper(value, int(math.log(_MAX_ALTERNATIVES, self._fan_out)))

    @cached_property
    def _fan_out(self) -> int:
        return fan_out(self.document)


def _classify(error: ValidationError, root: Json) -> list[Violation]:
    keyword, found = error.kind.name, error.instance
    reported = tuple(error.instance_path)
    path = next(_true_paths(root, reported, found), reported)
    details = error.kind.as_dict()
    match keyword:
        case "required":
            name = details["property"]
            return [Violation("MISSING_FIELD", (*path, name), f"{brief(name)} is required")]
        case "additionalProperties" | "unevaluatedProperties":
            names = details["unexpected"][:MAX_VIOLATIONS]
            return [Violation("UNEXPECTED_PROPERTY", (*path, name), f"{brief(name)} is not allowed") for name in names]
        case "falseSchema" if path and isinstance(path[-1], str):
            return [Violation("UNEXPECTED_PROPERTY", path, f"{brief(path[-1])} is not allowed")]
        case "type":
            return [_wrong_type(path, found, details["types"])]
        case "enum" | "const":
            return [_not_among(path, found, details["options"] if keyword == "enum" else [details["expected_value"]])]
        case "pattern" if "error" in details:
            return [Violation("CHECK_ERROR", path, f"the schema's pattern could not be applied: {details['error']}")]
        case "anyOf" | "oneOf" if all(details["context"]):  # With a branch that fits, oneOf had too many.
            branches = [[each for inner in branch for each in _classify(inner, root)] for branch in details["context"]]
            if closest := _closest(branches, path, found):
                return closest
    message = brief(found) + error.message[2:] if error.message.startswith("it ") else error.message
    return [Violation(_CODES.get(keyword, "SCHEMA_VIOLATION"), path, clipped(message, 200))]


def _closest(branches: list[list[Violation]], path: Place, found: Json) -> list[Violation] | None:
    """The violations of the alternative that was evidently meant: by its type, then by a tag such as "kind"."""

    def mistyped(branch: list[Violation]) -> list[Violation]:
        return [each for each in branch if each.code == "WRONG_TYPE" and each.path == path]

    def tags(branch: list[Violation]) -> dict[Place, Violation]:
        return {each.path: each for each in branch if each.code in _ENUM_CODES and len(each.path) <= len(path) + 1}

    fitting = [branch for branch in branches if not mistyped(branch)]
    if not fitting:
        return [_wrong_type(path, found, [kind for branch in branches for kind in mistyped(branch)[0].allowed])]
    if len(fitting) == 1:
        return fitting[0]
    for at, tag in tags(fitting[0]).items():
        others = [tags(branch).get(at) for branch in fitting]
        if all(others) and any(other and other.allowed != tag.allowed for other in others):
            return [_not_among(at, tag.found, [option for other in others if other for option in other.allowed])]
    tagged = [branch for branch in fitting if all(len(tag.allowed) > 1 for tag in tags(branch).values())] or fitting
    agree = len({frozenset((each.code, each.path) for each in branch) for branch in tagged}) == 1
    return tagged[0] if agree else None


def _wrong_type(path: Place, found: Json, types: list[str]) -> Violation:
    allowed = tuple(dict.fromkeys(types))
    return Violation("WRONG_TYPE", path, f"expected {' or '.join(allowed)}, found {brief(found)}", allowed, found)


def _not_among(path: Place, found: Json, options: list[Json]) -> Violation:
    for option in options:
        if isinstance(found, str) and isinstance(option, str) and found.casefold() == option.casefold():
            return Violation("ENUM_CASE", path, f"{brief(found)} should be {brief(option)}", tuple(options), found)
    listed = clipped(", ".join(brief(option) for option in options[:20]), 140)
    return Violation("ENUM_VIOLATION", path, f"{brief(found)} is not one of {listed}", tuple(options), found)


def _true_paths(value: Json, reported: Place, found: Json) -> Iterator[Place]:
    """jsonschema-rs reports the key "007" as 7 and leaves the key "" out. These are the paths that it may mean."""
    if not reported and value == found:
        yield ()
    step = reported[0] if reported else None
    if isinstance(value, list) and isinstance(step, int) and step < len(value):
        yield from ((step, *rest) for rest in _true_paths(value[step], reported[1:], found))
    if isinstance(value, dict):
        for key in _spellings(step, value):
            yield from ((key, *rest) for rest in _true_paths(value[key], reported[1:], found))
        if "" in value:
            yield from (("", *rest) for rest in _true_paths(value[""], reported, found))


def _spellings(step: str | int | None, members: dict[str, Json]) -> Iterator[str]:
    if step is not None and str(step) in members:
        yield str(step)
    if isinstance(step, int):
        yield from (key for key in members if key[:1] in ("0", "+") and (key.lstrip("+0") or "0") == str(step))
