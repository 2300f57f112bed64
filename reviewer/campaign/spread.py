"""How widely each field of a run's inputs varies, and whether that is too little."""

import math
from collections import Counter
from collections.abc import Iterator

from evaldocket.rubrics.checks.outline import Outline, types_of
from evaldocket.rubrics.errors import Place
from evaldocket.rubrics.values import Json, canonical, pointer

COUNTED = 10_000  # Distinct values of one field.
_ENOUGH = 20  # Values, before a field can be called thin.
_DEPTH = 5


class Spread:
    """Over the fields that the schema names. A list's value is its length."""

    def __init__(self, schema: Json) -> None:
        self._outline = Outline(schema)
        self._fields: dict[Place, _Field] = {}

    def add(self, value: Json, path: Place = ()) -> None:
        if (field := self._fields.get(path)) is None:
            field = self._fields[path] = _Field(self._outline.at(path))
        if not isinstance(value, dict):
            field.add(value)
        if isinstance(value, dict | list) and len(path) < _DEPTH:
            for step, item in value.items() if isinstance(value, dict) else ((10**6, item) for item in value):
                if step in field.named or isinstance(step, int):
                    self.add(item, (*path, step))

    def rows(self, *, ranges: bool) -> Iterator[dict[str, Json]]:
        for path, field in self._fields.items():
            if field.nodes and field.values:
                measure = max(field.ranges, key=lambda each: field.measured[each], default=None)
                low, high = field.ranges[measure] if measure and ranges else (None, None)
                yield {
                    "field": pointer("*" if isinstance(step, int) else step for step in path) or "input",
                    "values": field.values,
                    "distinct": len(field.counts),
                    "measure": measure,
                    "low": low,
                    "high": high,
                    "thin": field.thin(),
                }


class _Field:
    def __init__(self, nodes: list[dict[str, Json]]) -> None:
        self.nodes, self.values = nodes, 0
        self.named = {key for node in nodes for key in node.get("properties", {})}
        self.counts, self.measured = Counter[int](), Counter[str]()
        self.ranges: dict[str, tuple[Json, Json]] = {}
        self._dated = any(node.get("format") in ("date", "date-time") for node in nodes)
        self._limits = next(((n["minimum"], n["maximum"]) for n in nodes if {"minimum", "maximum"} <= n.keys()), None)
        self._tenths: set[int] = set()
        self._months: set[str] = set()

    def add(self, value: Json) -> None:
        self.values += 1
        key = hash(canonical(len(value) if isinstance(value, list) else value))
        if key in self.counts or len(self.counts) < COUNTED:
            self.counts[key] += 1
        if isinstance(value, list):
            self._measure("items", len(value))
        elif isinstance(value, str) and self._dated and value[:4].isdecimal():
            self._measure("date", value[:10])
            self._months.add(value[5:7])
        elif isinstance(value, str) and not any("enum" in node for node in self.nodes):
            self._measure("characters", len(value))
        elif type(value) is int or (type(value) is float and math.isfinite(value)):
            self._measure("number", value)
            if self._limits and self._limits[0] <= value < self._limits[1] and self._limits[1] - self._limits[0] < 1e9:
                self._tenths.add(int(10 * (value - self._limits[0]) / (self._limits[1] - self._limits[0])))

    def _measure(self, name: str, size: Json) -> None:
        low, high = self.ranges.get(name, (size, size))
        self.ranges[name] = min(low, size), max(high, size)
        self.measured[name] += 1

    def thin(self) -> str | None:
        """Why, if it is."""
        allowed, distinct = sum(map(_allowed, self.nodes)) or math.inf, len(self.counts)
        if self.values < _ENOUGH or allowed == 1:
            return None
        if distinct < 0.6 * min(allowed, self.values / 4, 8 if allowed == math.inf and "items" in self.ranges else 30):
            noun = ("length" if "items" in self.ranges else "value") + "s" * (distinct > 1)
            return f"only {distinct} distinct {noun}" + (f" of {allowed:,}" if allowed < 1000 else "")
        if (share := max(self.counts.values()) / self.values) > 0.9:
            return f"{share:.0%} of its values are the same"
        if 0 < len(self._months) < 6:
            return f"its dates fall in only {len(self._months)} of the 12 months"
        if 0 < len(self._tenths) < 4 and allowed > 10:
            return f"its values reach only {len(self._tenths)} of the 10 tenths of its range"
        return None


def _allowed(node: dict[str, Json]) -> float:
    """How many values, or lengths of a list. Zero where the node does not say what type it is."""
    if "const" in node or "enum" in node:
        return len(node.get("enum", [None]))
    counts = {"null": 1, "boolean": 2, "object": 0}
    counts["array"] = node.get("maxItems", math.inf) - node.get("minItems", 0) + 1
    counts["integer"] = node.get("maximum", math.inf) - node.get("minimum", -math.inf) + 1
    if counts["integer"] < math.inf:
        counts["integer"] = math.ceil(counts["integer"] / max(1, node.get("multipleOf", 1)))
    return sum(counts.get(kind, math.inf) for kind in types_of(node))
