"""What a schema says about one place in a value. It guides cuts and draws; validation has the last word."""

from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import unquote

from evaldocket.rubrics.values import MISSING, Json, at, steps, walk

_IMPLIED = {"properties": "object", "required": "object", "items": "array", "prefixItems": "array", "minimum": "number"}


class Outline:
    """A schema, read for what it says of one place in a value."""

    def __init__(self, root: Json) -> None:
        self.root = root
        self._named = {
            node["$id"]: node for _, node in walk(root) if isinstance(node, dict) and isinstance(node.get("$id"), str)
        }

    def at(self, path: Iterable[str | int]) -> list[dict[str, Json]]:
        """Every subschema that may apply at this path, with references and combinations opened."""
        found = list(self._opened(self.root, self.root, set()))
        for step in path:
            found = [each for node, base in found for each in self._opened(_inside(node, step), base, set())]
        return [node for node, _ in found]

    def requires_even_null(self, path: Sequence[str | int]) -> bool:
        """Whether the field at this path must be there, and may be null."""
        required = any(path[-1] in node.get("required", ()) for node in self.at(path[:-1]))
        return required and any(
            "null" in types_of(node) or None in node.get("enum", ()) or node.get("const", MISSING) is None
            for node in self.at(path)
        )

    def referred(self, reference: str, base: Json) -> tuple[Json, Json]:
        """What a `$ref` leads to, and the document that it is in."""
        name, _, fragment = reference.partition("#")
        document = self._named.get(name, MISSING) if name else base
        return at(document, steps(unquote(fragment))), document

    def _opened(self, node: Json, base: Json, seen: set[int]) -> Iterator[tuple[dict[str, Json], Json]]:
        if not isinstance(node, dict) or id(node) in seen:
            return
        seen.add(id(node))
        base = node if "$id" in node else base
        yield node, base
        if isinstance(reference := node.get("$ref"), str):
            yield from self._opened(*self.referred(reference, base), seen)
        for key in ("allOf", "anyOf", "oneOf"):
            for branch in node.get(key, []):
                yield from self._opened(branch, base, seen)


def types_of(node: dict[str, Json]) -> set[str]:
    """The types that a schema names, or else implies."""
    if "type" in node:
        return {node["type"]} if isinstance(node["type"], str) else set(node["type"])
    return {kind for key, kind in _IMPLIED.items() if key in node}


def _inside(node: dict[str, Json], step: str | int) -> Json:
    if isinstance(step, str):
        return node.get("properties", {}).get(step, node.get("additionalProperties"))
    items = node.get("items")
    first = items if isinstance(items, list) else node.get("prefixItems", [])
    return first[step] if step < len(first) else items
