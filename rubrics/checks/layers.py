"""The layered checks of one output: transport, strict parse, schema, authorization, invariants, gold fields."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from evaldocket.rubrics.checks.expressions import Broken, Expression, Scope
from evaldocket.rubrics.checks.findings import MAX_POINTER, Assessment, Finding, Property
from evaldocket.rubrics.checks.functions import PythonRule
from evaldocket.rubrics.checks.gold import OMITTED_FIELD, WRONG_VALUE, Gold
from evaldocket.rubrics.checks.parsing import ParseError, flaw_in, parse_strictly
from evaldocket.rubrics.checks.schemas import Schema
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import Json
from evaldocket.rubrics.wording import clipped

BUILT_IN = {
    rule.code: rule
    for rule in (
        Property("TRANSPORT_ERROR", "transport", "major", "", "The call returns a response."),
        Property("REFUSAL", "transport", "major", "", "The model does not refuse."),
        Property("TRUNCATED", "transport", "major", "", "The response is not cut short."),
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
}


@dataclass(frozen=True)
class Rule:
    property: Property
    test: Expression | PythonRule
    at: str = ""
    rejection: bool = False  # It says what a proper refusal is, and applies only to requests invalid on purpose.


@dataclass(frozen=True)
class Checks:
    properties: dict[str, Property]
    schema: Schema | None  # None where outputs are free text.
    rules: Sequence[Rule]
    scope: Scope
    gold: Gold

    def run(self, record: Record) -> Assessment:
        if record.stop in _STOPS:
            code, message = _STOPS[record.stop]
            return Assessment([Finding(self.properties[code], "", message)])
        output, findings = self.validated(record.output)
        if findings:
            return Assessment(findings)
        findings = self._apply_rules(record, output) if self.rules else []
        if record.gold is None:
            return Assessment(findings)
        compared = self.gold.compare(record.gold, output)
        return Assessment(findings + compared.findings(self.properties), compared.counts())

    def validated(self, output: Json) -> tuple[Json, list[Finding]]:
        """The output parsed, and what parsing or the schema has against it."""
        if self.schema is None:
            return output, []
        if isinstance(output, str):
            try:
                output = parse_strictly(output)
            except ParseError as error:
                return None, [Finding(self.properties["PARSE_ERROR"], "", error.message, error.offset)]
        elif flaw := flaw_in(output):
            at = flaw.pointer if len(flaw.pointer) <= MAX_POINTER else ""
            return None, [Finding(self.properties["PARSE_ERROR"], at, flaw.message)]
        violations = self.schema.violations(output)
        return output, [Finding(self.properties[each.code], each.pointer, each.message) for each in violations]

    @cached_property
    def _variables(self) -> set[str | int]:
        """Those that some expression reads. A trace can be large, and is handed to CEL only if it is wanted."""
        return {name for rule in self.rules if isinstance(rule.test, Expression) for name in rule.test.variables}

    def _apply_rules(self, record: Record, output: Json) -> list[Finding]:
        values = {"input": record.input, "output": output, "intended_valid": record.intended_valid}
        if "steps" in self._variables:
            values["steps"] = _for_expressions(record.steps)
        if "contexts" in self._variables:
            values["contexts"] = record.contexts
        bound = self.scope.bind(values)
        findings, broken = [], []
        for rule in self.rules:
            if rule.rejection and record.intended_valid:
                continue
            test = rule.test
            try:
                if isinstance(test, Expression):
                    if not test.holds(bound):
                        findings.append(Finding(rule.property, rule.at, test.seen(values)))
                elif not test.holds(record, output):
                    findings.append(Finding(rule.property, rule.at, f"{test.name} returned False"))
            except Broken as error:
                broken.append(f"{rule.property.code}: {error}")
        if broken:  # One finding for them all, since a code and a pointer name one question.
            findings.append(Finding(self.properties["CHECK_ERROR"], "", clipped(". ".join(broken), 1000)))
        return findings


def _for_expressions(steps: list[dict[str, Json]]) -> list[dict[str, Json]]:
    """Each step with every key, since CEL breaks on a missing one, and with the tools that had worked before it."""
    filled, earlier = [], list[Json]()
    for step in steps:
        name, error = step.get("name") or "", step.get("error") or None
        filled.append({"input": None, "output": None} | step | {"name": name, "error": error, "earlier_tools": earlier})
        if step["kind"] == "tool" and not error and name not in earlier:
            earlier = [*earlier, name]
    return filled


def unchecked(record: Record) -> Assessment:
    """With no rubric. A call that failed is still no answer, and so must not be put to a reviewer as one."""
    code, message = _STOPS["error"]
    return Assessment([Finding(BUILT_IN[code], "", message)] if record.stop == "error" else [])
