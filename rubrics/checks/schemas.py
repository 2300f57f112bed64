"""Validating a value against a JSON Schema of any draft, with each violation as a finding."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import islice
from urllib.parse import unquote, urldefrag

import jsonschema_rs
from jsonschema_rs import ValidationError

from evaldocket.rubrics.checks.findings import MAX_POINTER, MAX_VIOLATIONS
from evaldocket.rubrics.errors import ConfigError, Place
from evaldocket.rubrics.values import Json, nested_deeper, pointer, walk
from evaldocket.rubrics.wording import brief, clipped, nearest


@dataclass(frozen=True)
class Draft:
    uri: str
    number: int  # As jsonschema-rs knows it.
    id_key: str = "$id"
    legacy: bool = False  # Up to draft 7, whatever stands beside a $ref is ignored.

    @property
    def definitions_key(self) -> str:
        return "definitions" if self.legacy else "$defs"


LATEST = Draft("https://json-schema.org/draft/2020-12/schema", jsonschema_rs.Draft202012)
_DRAFTS = (
    Draft("http://json-schema.org/draft-04/schema#", jsonschema_rs.Draft4, id_key="id", legacy=True),
    Draft("http://json-schema.org/draft-06/schema#", jsonschema_rs.Draft6, legacy=True),
    Draft("http://json-schema.org/draft-07/schema#", jsonschema_rs.Draft7, legacy=True),
    Draft("https://json-schema.org/draft/2019-09/schema", jsonschema_rs.Draft201909),
    LATEST,
)

_HOLD_SCHEMAS = {
    *("additionalItems", "additionalProperties", "allOf", "anyOf", "contains", "contentSchema", "else", "if", "items"),
    *("not", "oneOf", "prefixItems", "propertyNames", "then", "unevaluatedItems", "unevaluatedProperties"),
}
_NAME_SCHEMAS = {"$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"}
_ANNOTATIONS = ("title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly", "id")
_KEYWORDS = {
    *_HOLD_SCHEMAS,
    *_NAME_SCHEMAS,
    *("$ref", "$schema", "const", "dependentRequired", "enum", "exclusiveMaximum", "exclusiveMinimum", "format"),
    *("maxContains", "maxItems", "maxLength", "maxProperties", "maximum", "minContains", "minItems", "minLength"),
    *("minProperties", "minimum", "multipleOf", "pattern", "required", "type", "uniqueItems"),
}


def draft_of(schema: Json, default: Draft = LATEST) -> Draft:
    if not isinstance(schema, dict) or "$schema" not in schema:
        return default
    for draft in _DRAFTS:
        if _bare(draft.uri) == _bare(str(schema["$schema"])):
            return draft
    what = f'$schema "{schema["$schema"]}" is not draft 4, 6, 7, 2019-09 or 2020-12'
    raise ConfigError(what, f"write {LATEST.uri}, or leave it out", ("$schema",))


def _bare(uri: str) -> str:
    return re.sub(r"^https?://|#$", "", uri)


def children(schema: dict[str, Json]) -> Iterator[tuple[Place, dict[str, Json]]]:
    """The schemas directly inside this one. What stands under `const` or `enum` is data, whatever it looks like."""
    for key, value in schema.items():
        found: list[tuple[Place, Json]] = []
        if key in _NAME_SCHEMAS and isinstance(value, dict):
            found = [((key, name), item) for name, item in value.items()]
        elif key in _HOLD_SCHEMAS:
            found = [((key, n), item) for n, item in enumerate(value)] if isinstance(value, list) else [((key,), value)]
        yield from ((place, item) for place, item in found if isinstance(item, dict))


def subschemas(schema: Json, place: Place = ()) -> Iterator[tuple[Place, dict[str, Json]]]:
    if isinstance(schema, dict):
        yield place, schema
        for steps, child in children(schema):
            yield from subschemas(child, (*place, *steps))


def fan_out(schema: Json) -> int:
    """The most alternatives of one anyOf or oneOf that can lead back to it. In doubt, a $ref is taken to."""
    nodes = dict(subschemas(schema))
    pointers = {place: pointer(place) for place in nodes}

    @cache
    def targets(reference: str) -> list[Place]:
        address, fragment = urldefrag(reference)
        if fragment.startswith("/"):
            return [place for place in nodes if pointers[place].endswith(unquote(fragment))]
        names = ("$id", "id", "$anchor", "$dynamicAnchor")
        if name := fragment or address:
            return [place for place, node in nodes.items() if any(str(node.get(key)).endswith(name) for key in names)]
        return [place for place, node in nodes.items() if not place or "$id" in node]

    def leads(start: Place, goal: Place) -> bool:
        reached, waiting = {start}, [start] if start in nodes else []
        while waiting and goal not in reached:
            node = nodes[place := waiting.pop()]
            onward = {(*place, *steps) for steps, _ in children(node) if steps[0] not in ("$defs", "definitions")}
            for key in node.keys() & {"$ref", "$dynamicRef", "$recursiveRef"}:
                onward.update(targets(str(node[key])))
            waiting += onward - reached
            reached |= onward
        return goal in reached

    unions = [(place, key) for place, node in nodes.items() for key in ("anyOf", "oneOf") if key in node]
    counts = (sum(leads((*place, key, n), place) for n in range(len(nodes[place][key]))) for place, key in unions)
    return max(counts, default=0)


def schema_mistakes(schema: Json, draft: Draft) -> list[ConfigError]:
    if not isinstance(schema, dict | bool):
        return [ConfigError("this is not a schema", "write a JSON Schema, a path to one, or file.py:Model")]
    if isinstance(schema, bool) or jsonschema_rs.meta.is_valid(schema | {"$schema": draft.uri}):
        return []
    import jsonschema  # Slow to import, and needed only to list every fault.

    checker = jsonschema.validators.validator_for({"$schema": draft.uri})
    errors = (jsonschema.exceptions.best_match([error]) for error in checker(checker.META_SCHEMA).iter_errors(schema))
    mistakes = {}
    for error in errors:
        place = tuple(error.absolute_path)
        enums = [each.validator_value for each in (error, *error.context) if each.validator == "enum"]
        meant = nearest(str(error.instance), enums[0]) if enums else None
        remedy = f'did you mean "{meant}"?' if meant else f"correct it, or set $schema if it is not {draft.uri}"
        reason = f"{error.instance!r} is not one of {', '.join(enums[0])}" if enums else error.message
        mistakes[place] = ConfigError(f"not a valid schema: {clipped(reason, 160)}", remedy, place)
    return list(mistakes.values())


def schema_doubts(schema: Json, draft: Draft) -> Iterator[tuple[Place, str]]:
    """What the standard allows and silently ignores, though its author most likely meant it to be checked."""
    formats = jsonschema_rs.known_formats(draft.number)
    for place, node in subschemas(schema):
        if isinstance(name := node.get("format"), str) and name not in formats:
            meant = nearest(name, formats)
            remedy = f'did you mean "{meant}"?' if meant else "use a pattern to check it"
            yield (*place, "format"), f'the format "{name}" is not known, so it is not checked; {remedy}'
        for key in node:
            if key not in _KEYWORDS and not key.startswith("x-") and (meant := nearest(key, _KEYWORDS, cutoff=0.8)):
                yield (*place, key), f'"{key}" is not a schema keyword, so it is ignored; did you mean "{meant}"?'


def misspelt_checks(schema: Json) -> Iterator[str]:
    """The doubts that leave something unchecked which was almost certainly meant to be."""
    formats = jsonschema_rs.known_formats(LATEST.number)
    for _, node in subschemas(schema):
        name = node.get("format")
        unknown = isinstance(name, str) and name not in formats and not name.startswith("uuid")  # Pydantic has uuid4.
        if unknown and (meant := nearest(str(name), formats, cutoff=0.85)):
            yield f'the format "{name}" checks nothing, and "{meant}" would'
        for key in sorted(node.keys() - _KEYWORDS):
            meant = None if key.startswith("x-") else nearest(key, _KEYWORDS, cutoff=0.8)
            if meant and meant not in _ANNOTATIONS and not meant.startswith(("$", "content")):
                yield f'the keyword "{key}" checks nothing, and "{meant}" would'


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
    """A JSON Schema, ready to validate values. `document` must be self-contained: see `Bundle`."""

    def __init__(self, document: Json, model: Callable[[Json, list[Violation]], list[Violation]] | None = None) -> None:
        self.document = document
        self._model = model  # The one that the schema was made from.
        try:
            # The mask keeps a 5 MB value out of the messages.
            self._validator = jsonschema_rs.validator_for(document, validate_formats=True, offline=True, mask="it")
        except ValueError as error:
            reason, place = getattr(error, "message", str(error)), tuple(getattr(error, "instance_path", ()))
            raise ConfigError(f"not a valid schema: {clipped(reason, 200)}", "correct it", place) from None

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
