"""The keys of an output that its Pydantic model does not declare, and would drop or keep without a word."""

from collections.abc import Iterator

from evaldocket.rubrics.checks.outline import Outline, types_of
from evaldocket.rubrics.errors import Place
from evaldocket.rubrics.values import Json

_LEADS_ON = {"$ref", "anyOf", "oneOf", "allOf", "enum", "const"}


def undeclared(outline: Outline, value: Json, path: Place = ()) -> Iterator[Place]:
    """In a union, a key counts as declared if any member declares it."""
    if not isinstance(value, dict | list) or not (nodes := outline.at(path)):
        return
    if any(not types_of(node) and not node.keys() & _LEADS_ON for node in nodes):  # The type is Any.
        return
    objects = [node for node in nodes if "object" in types_of(node)]
    modelled = isinstance(value, dict) and objects and all(map(_is_model, objects))
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if modelled and not any(key in node["properties"] for node in objects):
            yield (*path, key)
        else:
            yield from undeclared(outline, item, (*path, key))


def _is_model(node: dict[str, Json]) -> bool:
    """As against a dictionary, whose keys are data."""
    return "properties" in node and not isinstance(node.get("additionalProperties"), dict)
