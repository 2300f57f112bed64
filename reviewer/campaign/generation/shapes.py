"""All that a schema asks of one value, with its references followed and one branch of each choice taken."""

import re
from contextlib import suppress
from random import Random
from typing import Any, NamedTuple

from jsonschema_specifications import REGISTRY
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from evaldocket.rubrics.checks.drafts import draft_of
from evaldocket.rubrics.checks.outline import types_of
from evaldocket.rubrics.values import Json

_LOWER = ("minimum", "minLength", "minItems", "minProperties")
_UPPER = ("maximum", "maxLength", "maxItems", "maxProperties")
_IMPLIED = {
    "object": {"patternProperties", "additionalProperties", "minProperties"},
    "array": {"minItems", "contains"},
    "number": {"maximum", "multipleOf", "exclusiveMinimum", "exclusiveMaximum"},
}
_MOST_PARTS = 100  # A reference may lead back to itself.


class Part(NamedTuple):
    node: Json
    resolver: Any  # For the references in it.


class Shapes:
    def __init__(self, schema: Json) -> None:
        self._draft = draft_of(schema)
        self._dialect = specification_with(self._draft.uri)
        self.root = Part(schema, REGISTRY.resolver_with_root(self._dialect.create_resource(schema)))

    def open(self, parts: list[Part], rng: Random) -> "Shape":
        waiting, opened = list(parts), list[Part]()
        for _ in range(_MOST_PARTS):
            if not waiting:
                break
            node, resolver = waiting.pop(0)
            if not isinstance(node, dict):
                continue
            for key in ("$ref", "$dynamicRef", "$recursiveRef"):
                if isinstance(node.get(key), str):
                    with suppress(Unresolvable):  # Validation then says what is wrong with the value.
                        found = resolver.lookup(node[key])
                        waiting.append(Part(found.contents, found.resolver))
            if self._draft.legacy and "$ref" in node:
                continue
            opened.append(part := Part(node, resolver))
            more = [*node.get("allOf", []), *(rng.choice(node[key]) for key in ("anyOf", "oneOf") if node.get(key))]
            if "if" in node:
                more += rng.choice([[node["if"], node.get("then")], [node.get("else")]])
            waiting += [self.inside(part, each) for each in more]
        return Shape(self, opened)

    def inside(self, parent: Part, node: Json) -> Part:
        if isinstance(node, dict) and isinstance(node.get(self._draft.id_key), str):
            return Part(node, parent.resolver.in_subresource(self._dialect.create_resource(node)))
        return Part(node, parent.resolver)


class Shape:
    def __init__(self, shapes: Shapes, parts: list[Part]) -> None:
        self._shapes, self.parts = shapes, parts
        self.keywords: dict[str, Json] = {}  # The tightest of each limit, and otherwise the first.
        for node, _ in reversed(parts):
            both = node.keys() & self.keywords.keys()
            tighter = {key: max(node[key], self.keywords[key]) for key in both.intersection(_LOWER)}
            tighter |= {key: min(node[key], self.keywords[key]) for key in both.intersection(_UPPER)}
            self.keywords |= node | tighter

    def types(self) -> list[str]:
        named = [types_of(node) for node, _ in self.parts if "type" in node]
        shared = set.intersection(*(each | {"integer"} if "number" in each else each for each in named or [set()]))
        implied = {kind for kind, keys in _IMPLIED.items() if keys & self.keywords.keys()}
        return sorted(shared or types_of(self.keywords) or implied) or ["string"]

    def names(self, *keys: str) -> list[str]:
        """Under these keywords, in any part."""
        return list(dict.fromkeys(name for node, _ in self.parts for key in keys for name in node.get(key, ())))

    def under(self, key: str) -> list[Part]:
        return [self._shapes.inside(part, part.node[key]) for part in self.parts if key in part.node]

    def needed_with(self, name: str) -> list[str]:
        keys = ("dependencies", "dependentRequired", "dependentSchemas")
        found = [node[key][name] for node, _ in self.parts for key in keys if name in node.get(key, ())]
        lists = [each.get("required", []) if isinstance(each, dict) else each for each in found]
        return [other for each in lists if isinstance(each, list) for other in each]

    def member(self, name: str) -> list[Part]:
        found = []
        for part in self.parts:
            own = [each for pattern, each in part.node.get("patternProperties", {}).items() if _matches(pattern, name)]
            own += [part.node["properties"][name]] if name in part.node.get("properties", ()) else []
            found += [self._shapes.inside(part, each) for each in own or [part.node.get("additionalProperties")]]
        return found

    def item(self, n: int) -> list[Part]:
        found = []
        for part in self.parts:
            first, rest = part.node.get("prefixItems", []), part.node.get("items")
            if isinstance(rest, list):
                first, rest = rest, part.node.get("additionalItems")
            found.append(self._shapes.inside(part, first[n] if n < len(first) else rest))
        return found


def _matches(pattern: str, name: str) -> bool:
    try:
        return bool(re.search(pattern, name))
    except re.error:
        return False
