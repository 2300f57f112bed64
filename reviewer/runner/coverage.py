"""What a run's inputs reached and never reached, and how widely each of their fields varies."""

import math
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal

from evaldocket.results import Model, Result
from evaldocket.rubrics.checks.outline import Outline, types_of
from evaldocket.rubrics.errors import DocketError, Place
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.values import Json, canonical, pointer
from evaldocket.runner.features import Feature, Features
from evaldocket.store import catalog
from evaldocket.store.database import Store
from evaldocket.store.queries import exports
from evaldocket.store.queries.selection import Selection
from evaldocket.text import Page, fit, plural

COUNTED = 10_000  # Distinct values of one field.
_ENOUGH = 20  # Values, before a field can be called thin.
_DEPTH = 5


class FeatureCount(Model):
    """How many cases reach one kind of input."""

    kind: str
    feature: str
    cases: int
    by_origin: dict[str, int]


class FieldSpread(Model):
    """How widely one field of the inputs varies."""

    field: str
    values: int
    distinct: int
    measure: str | None  # What `low` and `high` are of: items, characters, a number or a date.
    low: Json
    high: Json
    thin: str | None  # Why it varies too little, if it does.


class CoverageResult(Result):
    """The kinds of input that a run reached, and those that it never did."""

    run: str
    cases: dict[str, int]  # By origin.
    invalid: int
    features: list[FeatureCount]
    fields: list[FieldSpread]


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

    def rows(self, *, ranges: bool) -> Iterator[FieldSpread]:
        for path, field in self._fields.items():
            if field.nodes and field.values:
                measure = max(field.ranges, key=lambda each: field.measured[each], default=None)
                low, high = field.ranges[measure] if measure and ranges else (None, None)
                yield FieldSpread(
                    field=pointer("*" if isinstance(step, int) else step for step in path) or "input",
                    values=field.values,
                    distinct=len(field.counts),
                    measure=measure,
                    low=low,
                    high=high,
                    thin=field.thin(),
                )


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


SLICE = "rubric slices"


def coverage(store: Store, run_name: str | None, chosen: Filter) -> CoverageResult:
    """Requests that are invalid on purpose are counted apart: they reach nothing that a valid one should."""
    with store.read() as db:
        run = catalog.find_runs(db, run_name)[0]
        name = run_name or run.name
        rubric, selection = (
            catalog.rubric_description(db, run.id),
            Selection(db, chosen.plus("run", name), counting=True),
        )
    if not (rubric.get("input_schema") or rubric.get("slices")):
        raise DocketError(
            f'The run "{name}" has no rubric with an input_schema or slices. Add one, and `evaldocket recheck`.'
        )
    features, names = Features(rubric.get("input_schema")), list(rubric.get("slices") or {})
    reached = {feature: Counter[str]() for feature in features.possible}
    origins, invalid, seen = Counter[str](), 0, set()
    spread, sealed = Spread(rubric.get("input_schema")), False
    for case, _ in exports.every_case(store, selection):
        record = case.record
        if record.id in seen:  # Another attempt at the same input.
            continue
        seen.add(record.id)
        if not record.intended_valid:
            invalid += 1
            continue
        origins[record.origin] += 1
        spread.add(record.input)
        sealed |= case.sealed
        sliced = (Feature(SLICE, f"{name}:{case.slices[name]}") for name in names if name in case.slices)
        for feature in (*features.of(record.input), *sliced):
            reached.setdefault(feature, Counter())[record.origin] += 1
    if not seen:
        raise DocketError(f"No output matches {selection.filter}, so there is nothing to measure. Widen the filter.")
    for name in names:
        values = {feature.name.removeprefix(f"{name}:") for feature in reached if feature.name.startswith(f"{name}:")}
        # A slice that only ever said "false" is a pattern, such as a known incident's, that was never reached.
        for value in ("true", "false") if values <= {"true", "false"} else ():
            reached.setdefault(Feature(SLICE, f"{name}:{value}"), Counter())
    rows = [
        FeatureCount(kind=each.kind, feature=each.name, cases=counts.total(), by_origin=dict(counts))
        for each, counts in reached.items()
    ]
    fields = list(spread.rows(ranges=not sealed))  # The ends of a range are values of single cases.
    return CoverageResult(run=name, cases=dict(origins), invalid=invalid, features=rows, fields=fields)


def draw_coverage(page: Page, covered: CoverageResult) -> None:
    rows, origins = covered.features, list(covered.cases)
    reached = sum(row.cases > 0 for row in rows)
    cases = plural(sum(covered.cases.values()), "case")
    more = plural(covered.invalid, "more is", "more are")
    apart = f" {more} invalid on purpose, and left out." * bool(covered.invalid)
    page.say(f"The {cases} of {covered.run} reach {reached} of {len(rows)} features.{apart}", "strong")
    for field in covered.fields:
        if field.thin:
            page.say(f"{field.field} is thin: {field.thin}.", "warning")
    _fields(page, covered.fields)
    first = min(max((len(row.feature) for row in rows), default=0) + 2, page.width - 11 * len(origins))
    for kind in dict.fromkeys(row.kind for row in rows):
        page.add([])
        page.add(
            [(fit(kind.capitalize(), first), "heading"), *((fit(origin, 11, right=True), "dim") for origin in origins)]
        )
        for row in sorted((row for row in rows if row.kind == kind), key=lambda row: row.cases > 0):
            counts = [row.by_origin.get(origin, 0) for origin in origins]
            cells = [(f"{count:>11,}", "plain") if count else (f"{'never':>11}", "warning") for count in counts]
            page.add([(fit(row.feature, first), "plain"), *cells])


def _fields(page: Page, fields: list[FieldSpread]) -> None:
    if not fields:
        return
    first = max(8, min(max(len(each.field) for each in fields) + 2, page.width - 50))
    page.add([])
    page.add([(fit("Fields", first), "heading"), (f"{'values':>9}{'distinct':>10}  spread", "dim")])
    for each in fields:
        distinct = f"{each.distinct:,}" + "+" * (each.distinct == COUNTED)
        counts = (f"{each.values:>9,}{distinct:>10}", "warning" if each.thin else "plain")
        page.add([(fit(each.field, first), "plain"), counts, (f"  {_range(each)}", "dim")])


def _range(field: FieldSpread) -> str:
    if field.low is None:
        return ""
    ends = dict.fromkeys(map(_end, (field.low, field.high)))
    return " to ".join(ends) + f" {field.measure}" * (field.measure in ("items", "characters"))


def _end(value: Json) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,}" if isinstance(value, int) and abs(value) < 10**9 else f"{Decimal(str(value)):.4g}"
