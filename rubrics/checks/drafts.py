"""The drafts of JSON Schema: which one a schema is written in, where its subschemas are, and whether it is sound."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from urllib.parse import unquote, urldefrag

import jsonschema_rs

from evaldocket.rubrics.errors import Mistake, Place
from evaldocket.rubrics.values import Json, pointer
from evaldocket.rubrics.wording import clipped, nearest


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
    raise Mistake(what, f"write {LATEST.uri}, or leave it out", ("$schema",))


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


def schema_mistakes(schema: Json, draft: Draft) -> list[Mistake]:
    if not isinstance(schema, dict | bool):
        return [Mistake("this is not a schema", "write a JSON Schema, a path to one, or file.py:Model")]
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
        mistakes[place] = Mistake(f"not a valid schema: {clipped(reason, 160)}", remedy, place)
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
