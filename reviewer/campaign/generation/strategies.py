"""A Hypothesis strategy for an input schema: readable, and leaning toward its boundaries.

It may give values that the schema refuses, under keywords such as `not`. The caller validates every one.
"""

import math
import re
import string
from typing import TypeAlias

from hypothesis import strategies as st

from evaldocket.campaign.features import LONG_TEXT
from evaldocket.campaign.generation import words
from evaldocket.rubrics.checks.outline import Outline, types_of
from evaldocket.rubrics.values import Json, canonical

Path: TypeAlias = tuple[str | int, ...]
_DEPTH = 6  # Below this, only what is required is drawn, so that recursion ends.
_ID_NAME = re.compile(r"(?:^|_)ids?$|Ids?$|IDs?$|sku|key$|code$", re.A)


def from_schema(schema: Json, vocabularies: dict[str, list[Json]]) -> st.SearchStrategy[Json]:
    outline = Outline(schema)
    return st.composite(lambda draw: _Case(draw, outline, vocabularies).value(schema, schema, ()))()


class _Case:
    def __init__(self, draw: st.DrawFn, outline: Outline, vocabularies: dict[str, list[Json]]) -> None:
        self._draw, self._outline, self._vocabularies = draw, outline, vocabularies
        self._ids: list[str] = []  # Reused within the case, since domains tie one field's ids to another's.

    def value(self, node: Json, base: Json, path: Path) -> Json:
        if len(path) > 4 * _DEPTH:
            return None
        node, base = self._flattened(node, base)
        if "const" in node:
            return node["const"]
        if "enum" in node:
            return self._pick(node["enum"])
        types = sorted(types_of(node)) or ["string"]
        kind = "null" if "null" in types and len(path) > _DEPTH else self._pick(types)
        known = words.vocabulary_for(path, self._vocabularies) or list(node.get("examples", []))
        if kind == "string":
            return self._text(node, path, [each for each in known if isinstance(each, str)])
        if (fitting := [each for each in known if isinstance(each, list) == (kind == "array")]) and self._chance(2):
            return self._pick(fitting)
        if kind == "object":
            required = node.get("required", [])
            fields = dict.fromkeys(required, True) | node.get("properties", {})
            wanted = [key for key in fields if key in required or (len(path) < _DEPTH and self._chance(2))]
            return {key: self.value(fields[key], base, (*path, key)) for key in wanted}
        if kind == "array":
            return self._list(node, base, path)
        return (
            None if kind == "null" else self._chance(2) if kind == "boolean" else self._number(node, kind == "integer")
        )

    def _flattened(self, node: Json, base: Json, depth: int = 0) -> tuple[dict[str, Json], Json]:
        """The schema with its reference followed, its `allOf` merged, and one branch of each choice taken."""
        if not isinstance(node, dict) or depth > 20:
            return {}, base
        base = node if "$id" in node else base
        parts = [(each, base) for each in node.get("allOf", [])]
        parts += [(self._pick(node[key]), base) for key in ("anyOf", "oneOf") if key in node]
        parts += [self._outline.referred(node["$ref"], base)] if "$ref" in node else []
        flat = {key: value for key, value in node.items() if key not in ("allOf", "anyOf", "oneOf", "$ref")}
        for each in parts:
            part, base = self._flattened(*each, depth + 1)
            both = {"properties": part.get("properties", {}) | flat.get("properties", {})}
            both["required"] = [*part.get("required", []), *flat.get("required", [])]
            flat = part | flat | {key: value for key, value in both.items() if value}
        return flat, base

    def _list(self, node: dict[str, Json], base: Json, path: Path) -> list[Json]:
        items = node.get("items", {})
        first = items if isinstance(items, list) else node.get("prefixItems", [])
        low = node.get("minItems", 0)
        high = min(node.get("maxItems", low + 8), len(first) if items is False or isinstance(items, list) else 200)
        sizes = [low] if len(path) >= _DEPTH else [max(len(first), 1), 2, 1, 3, 2, low, high if len(path) < 3 else low]
        size = max(low, min(self._pick(sizes), high))
        drawn = [self.value(first[n] if n < len(first) else items, base, (*path, n)) for n in range(size)]
        if node.get("uniqueItems") or not (first or self._chance(4)):
            distinct = list({canonical(item): item for item in drawn}.values())
            return distinct if len(distinct) >= low and (size < high or node.get("uniqueItems")) else drawn
        return drawn

    def _number(self, node: dict[str, Json], whole: bool) -> Json:
        unit = node.get("multipleOf", 1 if whole else 0.01)
        low = node.get("minimum", node["exclusiveMinimum"] + unit if "exclusiveMinimum" in node else None)
        high = node.get("maximum", node["exclusiveMaximum"] - unit if "exclusiveMaximum" in node else None)
        start = low if low is not None else min(0, (high or 0) - 1000)
        first = math.ceil(round(start / unit, 6))
        last = first + 20_000 if high is None else math.floor(round(high / unit, 6))
        edges = [first, first + 1, *([2**31] if high is None else [last, last - 1]), *([-1] if low is None else [])]
        edges += [0] if first <= 0 <= last else []
        steps = self._pick(edges) if self._chance(3) else self._draw(st.integers(first, max(first, last)))
        return steps * unit if isinstance(unit, int) else round(steps * unit, 9)

    def _text(self, node: dict[str, Json], path: Path, known: list[str]) -> str:
        if not known and node.get("format") in words.FORMATS:
            return str(self._pick(words.FORMATS[node["format"]]))
        if not known and "pattern" in node:
            return self._draw(st.from_regex(node["pattern"], fullmatch=True, alphabet=string.printable[:95]))
        name = next((step for step in reversed(path) if isinstance(step, str)), "")
        prose = any(" " in each.strip() for each in known) if known else not _ID_NAME.search(name)
        if node.keys() & {"format", "pattern"}:
            return str(self._pick(known))
        if not prose:
            earlier = [each for each in self._ids if each in (known or words.IDS)]
            in_list_of_ids = bool(path) and isinstance(path[-1], int)
            self._ids.append(
                self._pick(earlier if earlier and not (in_list_of_ids or self._chance(12)) else known or words.IDS)
            )
            return _sized(self._ids[-1], node.get("minLength", 0), node.get("maxLength"))
        text = " ".join(self._pick(known or words.SENTENCES) for _ in range(self._pick([1, 2, 3])))
        low, high = node.get("minLength", 0), node.get("maxLength")
        edge = self._pick([None] * 14 + ["unusual", "unusual", "short", "long"])
        if edge == "unusual":
            text = f"{self._pick(words.UNUSUAL)} {text}"
        elif edge == "short":
            high = low
        elif edge == "long":
            low = min(high or 2 * LONG_TEXT, 100 * LONG_TEXT)
        return _sized(text, low, high)

    def _pick(self, choices: list[Json]) -> Json:
        return choices[self._draw(st.integers(0, len(choices) - 1))] if len(choices) > 1 else choices[0]

    def _chance(self, one_in: int) -> bool:
        return self._draw(st.integers(1, one_in)) == one_in


def _sized(text: str, low: int, high: int | None) -> str:
    if len(text) < low:
        text = (f"{text} " * (low // (len(text) + 1) + 1))[:low]
    return text[:high]
