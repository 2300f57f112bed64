"""The layered checks of one output: transport, strict parse, schema, rules and gold."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import islice

from evaldocket.rubrics.attachments import KEY, found_in
from evaldocket.rubrics.checks.expressions import QUOTED, STEP, Bound, Expression, RuleError, Scope, path_in
from evaldocket.rubrics.checks.findings import (
    MAX_POINTER,
    MAX_VIOLATIONS,
    SEVERITIES,
    Assessment,
    Finding,
    Property,
    capped,
)
from evaldocket.rubrics.checks.gold import OMITTED_FIELD, WRONG_VALUE, Gold
from evaldocket.rubrics.checks.outline import Outline, types_of
from evaldocket.rubrics.checks.parsing import ParseError, flaw_in, parse_strictly
from evaldocket.rubrics.checks.python_rules import Complaint, PythonRule
from evaldocket.rubrics.checks.schemas import Schema, Violation
from evaldocket.rubrics.errors import ConfigError, Place
from evaldocket.rubrics.record import PLACEHOLDER, Record
from evaldocket.rubrics.values import MISSING, Json, as_text, at, dumps, pointer
from evaldocket.rubrics.wording import brief, clipped

# Which items made an `all()` false. CEL does not say, so the rule's body is run again on each.

_SANITIZED = re.compile(rf"(//[^\n]*)|{QUOTED}", re.DOTALL)
_LIST = re.compile(rf"(?P<root>\w+)(?P<steps>(?:{STEP.pattern})*)")
_MACRO = re.compile(r"\s*\.\s*(all|filter)\s*\(\s*(\w+)\s*,")
_ROOTS = ("input", "output", "steps", "contexts")


def culprits(expression: Expression, bound: Bound) -> Iterator[Place]:
    """For an expression that is false, each item's path from the record's root."""
    if "all" in expression.source:
        values = bound.readable(expression.mentions.values())
        yield from _within(_uncommented(expression.source), values, {name: (name,) for name in _ROOTS})


def _within(source: str, values: dict[str, Json], places: dict[str, Place]) -> Iterator[Place]:
    """Only through what leaves an `all()` to blame: brackets, &&, ||, and the branch taken by `? :`."""
    source = source.strip()
    if asks := _cuts(source, "?"):
        condition, rest = source[: asks[0]], source[asks[0] + 1 :]
        colon = _cuts(rest, ":")[0]
        taken = rest[:colon] if _answer(condition, values) else rest[colon + 1 :]
        yield from _within(taken, values, places)
    elif cuts := _cuts(source, "||") or _cuts(source, "&&"):
        for start, end in zip([-2, *cuts], [*cuts, len(source)], strict=True):
            if "all" in (part := source[start + 2 : end]) and _answer(part, values) is False:
                yield from _within(part, values, places)
    elif source.startswith("(") and _cuts(source[1:], ")")[0] == len(source) - 2:
        yield from _within(source[1:-1], values, places)
    elif (named := _LIST.match(source)) and named["root"] in places:
        path = path_in(named["steps"])
        items = at(values, (named["root"], *path))
        yield from _items(source[named.end() :], items, (*places[named["root"]], *path), values, places)


def _items(calls: str, items: Json, place: Place, values: dict[str, Json], places: dict[str, Place]) -> Iterator[Place]:
    """`calls` is what follows the list's name: any `filter()`s, and then `all()`."""
    macros = []
    while found := _MACRO.match(calls):
        end = found.end() + _cuts(calls[found.end() :], ")")[0]
        macros.append((found[1], found[2], calls[found.end() : end]))
        calls = calls[end + 1 :]
    if calls.strip() or not macros or macros[-1][0] != "all" or items is MISSING:
        return
    *filters, (_, name, body) = macros
    members: list[tuple[str | int, Json]]
    members = list(enumerate(items)) if isinstance(items, list) else [(key, key) for key in items]
    for key, item in members:
        kept = all(_answer(condition, values | {each: item}) for _, each, condition in filters)
        if kept and _answer(body, inner := values | {name: item}) is False:
            yield from list(_within(body, inner, places | {name: (*place, key)})) or [(*place, key)]


def _answer(source: str, values: dict[str, Json]) -> bool | None:
    try:
        scope, expression = _compiled(source, tuple(values))
        return expression.holds(scope.bind(values, vetted=True))
    except (RuleError, ConfigError):
        return None


@lru_cache(maxsize=1024)
def _compiled(source: str, names: tuple[str, ...]) -> tuple[Scope, Expression]:
    scope = Scope(*names)
    return scope, scope.compile(source)


@lru_cache(maxsize=1024)
def _uncommented(source: str) -> str:
    return _SANITIZED.sub(lambda found: " " if found[1] else found[0], source)


@lru_cache(maxsize=4096)
def _cuts(source: str, sign: str) -> list[int]:
    """Where a sign stands outside every bracket and string."""
    plain, depth, found = _SANITIZED.sub(lambda text: "_" * len(text[0]), source), 0, []
    for n, character in enumerate(plain):
        if depth == 0 and plain.startswith(sign, n):
            found.append(n)
        depth += (character in "([{") - (character in ")]}")
    return found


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


CRASH = "TARGET_CRASH"
BUILT_IN = {
    rule.code: rule
    for rule in (
        Property("TRANSPORT_ERROR", "transport", "major", "", "The call returns a response."),
        Property("REFUSAL", "transport", "major", "", "The model does not refuse."),
        Property("TRUNCATED", "transport", "major", "", "The response is not cut short."),
        Property(CRASH, "transport", "major", "", "The system raises no exception."),
        Property("PARSE_ERROR", "parse", "major", "", "The response is one JSON value and nothing else."),
        Property("MISSING_FIELD", "schema", "major", "", "Every required field is there."),
        Property("UNEXPECTED_PROPERTY", "schema", "minor", "", "There is no field that the schema does not allow."),
        Property("WRONG_TYPE", "schema", "major", "", "Every value has the type that the schema gives it."),
        Property("ENUM_VIOLATION", "schema", "major", "", "A value is one of those allowed."),
        Property("ENUM_CASE", "schema", "major", "", "An allowed value is written in the right letter case."),
        Property("FORMAT_VIOLATION", "schema", "major", "", "Text fits its format or pattern."),
        Property("OUT_OF_RANGE", "schema", "major", "", "Numbers and lengths lie within their limits."),
        Property("SCHEMA_VIOLATION", "schema", "major", "", "The output fits its schema."),
        Property(WRONG_VALUE, "gold", "major", "", "A value is the gold one."),
        Property(OMITTED_FIELD, "gold", "major", "", "Every field of the gold is there."),
        Property("CHECK_ERROR", "check", "major", "", "Every check can be run on the output."),
    )
}

_STOPS = {
    "error": ("TRANSPORT_ERROR", "the call ended in an error"),
    "refusal": ("REFUSAL", "the provider reported a refusal"),
    "truncated": ("TRUNCATED", "the provider reported that the response was cut short"),
    "crash": (CRASH, "the system failed"),
}
_STEP_TEXTS = ("input", "output", "error")


@dataclass(frozen=True)
class Rule:
    property: Property
    test: Expression | PythonRule
    at: str = ""
    rejection: bool = False  # It says what a proper refusal is, and applies only to requests invalid on purpose.


@dataclass(frozen=True)
class Checks:
    """A rubric's schema, rules and gold, run on an output layer by layer."""

    properties: dict[str, Property]
    schema: Schema | None  # None where outputs are free text.
    rules: Sequence[Rule]
    scope: Scope
    gold: Gold
    model: Outline | None = None  # Where the schema is a Pydantic model's.

    def run(self, record: Record) -> Assessment:
        if record.stop in _STOPS:
            return Assessment([_stopped(record, self.properties), *self.on_steps(record)])
        output, findings = self.validated(record.output)
        extra = self._extra_fields(self.model, output, findings) if self.model else []
        if findings:
            return Assessment(findings + extra + self.on_steps(record))
        findings = extra + self._apply_rules(self.rules, record, output) if self.rules else extra
        if record.gold is None:
            return Assessment(findings)
        compared = self.gold.compare(record.gold, output)
        return Assessment(findings + compared.findings(self.properties), compared.counts())

    def on_steps(self, record: Record) -> list[Finding]:
        """The critical rules that read the steps and not the output. A call stands, whatever became of the reply."""
        rules = [
            rule
            for rule in self.rules
            if rule.property.severity == "critical" and isinstance(rule.test, Expression)
            if "steps" in rule.test.variables and "output" not in rule.test.variables
        ]
        return self._apply_rules(rules, record, None) if rules and record.steps else []

    def validated(self, output: Json) -> tuple[Json, list[Finding]]:
        """The output parsed, and what parsing or the schema has against it."""
        if self.schema is None:
            return output, []
        was_parsed = not isinstance(output, str)
        if isinstance(output, str):
            try:
                output = parse_strictly(output)
            except ParseError as error:
                return None, [Finding(self.properties["PARSE_ERROR"], "", error.message, error.offset)]
        elif flaw := flaw_in(output):
            at = flaw.pointer if len(flaw.pointer) <= MAX_POINTER else ""
            return None, [Finding(self.properties["PARSE_ERROR"], at, flaw.message)]
        violations = self.schema.violations(output)
        if violations and was_parsed and (files := {pointer(place) for place, _ in found_in(output)}):
            # A data URI has been replaced by its attachment's name, which no schema expects.
            violations = [
                v for v in violations if v.pointer not in files and v.pointer.removesuffix(f"/{KEY}") not in files
            ]
        if not violations:
            return output, []
        findings = capped(Finding(self.properties[each.code], each.pointer, each.message) for each in violations)
        worst = min(SEVERITIES.index(each.property.severity) for each in findings)
        worse = [
            rule.code
            for rule in self.properties.values()
            if rule.layer == "schema"
            if rule.severity in SEVERITIES[:worst]
        ]
        if worse and violations[0].partial:
            said = f"the output is too large or too deep to list its faults, so it may also have {' or '.join(worse)}"
            findings.append(Finding(self.properties["CHECK_ERROR"], "", said))
        return output, findings

    def _extra_fields(self, model: Outline, output: Json, found: list[Finding]) -> list[Finding]:
        """In a layer of their own, which leaves the output valid."""
        rule = replace(self.properties["UNEXPECTED_PROPERTY"], layer="extra")
        forbidden = {each.pointer for each in found if each.property.code == rule.code}
        keys = {
            Violation(rule.code, path, "").pointer: path[-1]
            for path in islice(undeclared(model, output), MAX_VIOLATIONS)
        }
        return [
            Finding(rule, place, f"the model does not declare {brief(key)}")
            for place, key in keys.items()
            if place not in forbidden
        ]

    @cached_property
    def _variables(self) -> set[str | int]:
        """Those that some expression reads. A trace can be large, and is handed to CEL only if it is wanted."""
        return {name for rule in self.rules if isinstance(rule.test, Expression) for name in rule.test.variables}

    def _apply_rules(self, rules: Sequence[Rule], record: Record, output: Json) -> list[Finding]:
        values = {"input": record.input, "output": output, "intended_valid": record.intended_valid}
        if "steps" in self._variables:
            values["steps"] = _for_expressions(record.steps)
        if "contexts" in self._variables:
            values["contexts"] = record.contexts
        bound = self.scope.bind(values)
        findings, broken, said = [], [], dict[str, list[Complaint]]()
        for rule in rules:
            if rule.rejection and record.intended_valid:
                continue
            test = rule.test
            try:
                if isinstance(test, Expression):
                    found = [] if test.holds(bound) else [_false(rule, test, bound)]
                else:
                    if test.name not in said:  # One call answers for every property that names the function.
                        said[test.name] = self._ask(test, record, output)
                    found = _complained_of(rule, said[test.name])
                findings += found
                if record.redacted and not found and _reads_a_placeholder(test, record, output):
                    raise RuleError("it was not evaluated, since what it reads has been redacted")
            except RuleError as error:
                broken.append(f"{rule.property.code}: {error}")
        if broken:  # One finding for them all, since a code and a pointer name one question.
            findings.append(Finding(self.properties["CHECK_ERROR"], "", clipped(". ".join(broken), 1000)))
        return findings

    def _ask(self, test: PythonRule, record: Record, output: Json) -> list[Complaint]:
        complaints = test.complaints(record, output)
        for code in filter(None, (each.code for each in complaints)):
            if not any(rule.property.code == code and rule.test == test for rule in self.rules):
                raise RuleError(f"it returned the code {brief(code)}; add a property with that code and this function")
        return complaints


def _stopped(record: Record, properties: dict[str, Property]) -> Finding:
    code, message = _STOPS[record.stop]
    said = " ".join(as_text(record.output)[:2000].split()) if record.stop == "crash" else ""
    return Finding(properties[code], "", f"{message}: {clipped(said, 300)}" if said else message)


def _reads_a_placeholder(test: Expression | PythonRule, record: Record, output: Json) -> bool:
    values = {"input": record.input, "output": output, "steps": record.steps, "contexts": record.contexts}
    if isinstance(test, PythonRule):
        return bool(PLACEHOLDER.search(dumps([values[name] for name in ("input", "output", *test.wants)])))
    # Most rules on steps read only their names.
    unread = [name for name in _STEP_TEXTS if not re.search(rf"""[.'"]\s*{name}\b""", test.source)]
    values["steps"] = [{key: item for key, item in step.items() if key not in unread} for step in record.steps]
    read = [found for path in test.mentions.values() if (found := at(values, path)) is not MISSING]
    return bool(PLACEHOLDER.search(dumps(read)))


def _complained_of(rule: Rule, complaints: list[Complaint]) -> list[Finding]:
    """One finding for each place, since a code and a pointer name one question."""
    by_place: dict[str, list[Complaint]] = {}
    for each in complaints:
        if not each.code or each.code == rule.property.code:
            by_place.setdefault(rule.at if each.pointer is None else each.pointer, []).append(each)
    return [
        Finding(
            rule.property,
            place,
            clipped("; ".join(dict.fromkeys(each.message for each in here if each.message)), 1000),
            marks=tuple(dict.fromkeys(f"/steps/{each.step}" for each in here if each.step is not None)),
        )
        for place, here in islice(by_place.items(), MAX_VIOLATIONS)
    ]


def _false(rule: Rule, test: Expression, bound: Bound) -> Finding:
    paths, message = list(dict.fromkeys(islice(culprits(test, bound), MAX_VIOLATIONS))), test.seen(bound.values)
    if paths:
        others = ", and so do others" if len(paths) > 2 else ", and so does another" * (len(paths) - 1)
        message = f"{_item(paths[0], bound.values)} breaks it{others}: {message}"
    return Finding(rule.property, rule.at, message, marks=tuple(map(pointer, paths)))


def _item(path: Place, values: dict[str, Json]) -> str:
    if path[0] == "steps" and isinstance(path[1], int):
        step = values["steps"][path[1]]
        return f"step {path[1] + 1} ({clipped(str(step['name'] or step['kind']), 60)})"
    name = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)[1:]
    return f"{clipped(name, 100)} = {brief(at(values, path))}"


def _for_expressions(steps: list[dict[str, Json]]) -> list[dict[str, Json]]:
    """Each step with every key, since CEL breaks on a missing one, and with the tools that had worked before it."""
    filled, earlier, done = [], list[Json](), list[Json]()
    for step in steps:
        name, error = step.get("name") or "", step.get("error") or None
        parallel = step.get("parallel") is True  # Asked for with the call before it, so without that call's result.
        earlier = earlier if parallel or step["kind"] != "tool" else done
        known = {"name": name, "error": error, "parallel": parallel}
        filled.append({"input": None, "output": None} | step | known | {"earlier_tools": earlier if parallel else done})
        if step["kind"] == "tool" and not error and name not in done:
            done = [*done, name]
    return filled


def unchecked(record: Record) -> Assessment:
    """With no rubric. A call that failed is still no answer, and so must not be put to a reviewer as one."""
    return Assessment([_stopped(record, BUILT_IN)] if record.stop in ("error", "crash") else [])
