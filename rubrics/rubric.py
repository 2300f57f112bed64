"""The rubric: what "right" means for one kind of output."""

import copy
from collections.abc import Container
from dataclasses import replace
from pathlib import Path

from evaldocket.rubrics.checks.expressions import Expression, RuleError
from evaldocket.rubrics.checks.findings import MAX_VIOLATIONS, Assessment, Finding, stopped
from evaldocket.rubrics.checks.gold import Gold, field_pointer
from evaldocket.rubrics.checks.layers import BUILT_IN, CRASH, Checks, Rule
from evaldocket.rubrics.checks.needs import python_needs
from evaldocket.rubrics.checks.outline import Outline
from evaldocket.rubrics.checks.python_rules import PythonRule, call_on_copies
from evaldocket.rubrics.criteria import Criterion, name_key
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.file_reads import changed
from evaldocket.rubrics.record import MAX_NAME, Record
from evaldocket.rubrics.rubric_file import RubricFile
from evaldocket.rubrics.rubric_keys import LAYERS
from evaldocket.rubrics.shapes import Shaper
from evaldocket.rubrics.values import Json, as_text, digest
from evaldocket.rubrics.wording import choose_from
from evaldocket.rubrics.yamlfile import RubricError

__all__ = ["Rubric", "RubricError", "load_rubric"]


def load_rubric(path: Path, python: str | None = None) -> "Rubric":
    """Raises `RubricError` with every mistake in the file. Pydantic models load under `python`."""
    return Rubric(RubricFile(path, python))


class Rubric:
    """A loaded rubric: its checks, criteria and digests."""

    def __init__(self, parsed: RubricFile) -> None:
        self._file = parsed
        self.name = parsed.top.name.strip()
        self.path, self.python = parsed.file.path, parsed.python
        self.criteria = parsed.criteria
        self.adopts = parsed.adopts  # By criterion, the earlier ones that it adopts, each with its renamed options.
        self.properties = parsed.properties
        self.replay, self.generate = parsed.replay, parsed.generate
        self.redact, self.keep_attachments = parsed.redact, parsed.top.keep_attachments
        self.warnings = list(dict.fromkeys(parsed.file.warnings))
        output_schema, input_schema = parsed.schemas["output"], parsed.schemas["input"]
        self.output_schema: Json = output_schema.document if output_schema else None
        self.input_schema: Json = input_schema.document if input_schema else None
        rules = sorted(parsed.rules, key=lambda rule: LAYERS.index(rule.property.layer))
        gold = Gold(parsed.top.fields, free_text=output_schema is None, decimals=self._from_models().get("decimals"))
        model = Outline(self.output_schema) if "output_schema" in parsed.models else None
        self._checks = Checks(self.properties, output_schema, rules, parsed.rule_scope, gold, model)
        self.shaper = Shaper(self.description())
        self.digest = digest(self.description()).hex()
        self.checks_digest = digest(self._what_decides_findings()).hex()

    @property
    def schemas(self) -> tuple[tuple[str, Json], ...]:
        """Each field of a record that it has a schema for."""
        named = {"input": self.input_schema, "output": self.output_schema, "gold": self.output_schema}
        return tuple((field, schema) for field, schema in named.items() if schema is not None)

    def check(self, record: Record) -> list[Finding]:
        """The output's findings, layer by layer. Never raises, and never changes the record."""
        return self._checks.run(record).findings

    def assess(self, record: Record) -> Assessment:
        """Its findings, with all else that is stored beside them."""
        found, repaired, repair = self._checks.run(record), record.repaired, self._file.repair
        found.slices = self.slices(record.input)
        if repaired is None and repair and record.stop not in ("error", "crash") and stopped(found.findings):
            repaired = found.repaired = repair(as_text(record.output))
            found.repaired_valid = False
        if repaired is not None and self.output_schema is not None:
            found.repaired_valid = not self._checks.validated(repaired)[1]
        return found

    def past_the_schema(self, record: Record, codes: Container[str]) -> Assessment:
        """These rules and the gold alone, for an output that fitted the schema until it was redacted."""
        parsed = replace(record, output=self._checks.validated(record.output)[0])
        rules = [rule for rule in self._checks.rules if rule.property.code in codes]
        return replace(self._checks, schema=None, model=None, rules=rules).run(parsed)

    def on_steps(self, record: Record) -> list[Finding]:
        """What is still checked of an output that failed transport, parse or schema."""
        return self._checks.on_steps(record)

    def files_read(self) -> dict[str, str]:
        """The files beyond its digest that its rules and validators have read so far, each with its hash."""
        found = dict(self._file.functions.recorder.files)
        for model in self._file.models.values():
            found |= model.data_files
        return found

    def changed_files(self) -> list[str]:
        """Of all that its Python has read, those that have changed since."""
        found = self.files_read() | (self._file.repair.files if self._file.repair else {})
        for model in self._file.models.values():
            found |= model.files
        return changed(found, self.path.parent)

    def needs(self) -> dict[str, Json]:
        """What each Python rule looks for in a trace. A store keeps this beside the description."""
        tests = {rule.test.name: rule.test for rule in self._checks.rules if isinstance(rule.test, PythonRule)}
        return {name: python_needs(test.source, test.wants)._asdict() for name, test in tests.items() if test.wants}

    def criteria_named(self, name: str | None) -> list[Criterion]:
        """The one with this name; with none, all."""
        if found := [each for each in self.criteria if name is None or name_key(each.id) == name_key(name)]:
            return found
        advice = choose_from(name, (each.id for each in self.criteria)) if name and self.criteria else "add one"
        raise DocketError(f"{self.path} has no criterion{f' {name}' if name else ''}; {advice}")

    def slices(self, input: Json) -> dict[str, str]:
        """A slice is left out where its expression breaks, or gives anything but text, a number or a boolean."""
        if not self._file.slices:
            return {}
        bound = self._file.input_scope.bind({"input": input})
        found = {}
        for name, expression in self._file.slices.items():
            try:
                value = expression.value(bound)
            except RuleError:
                continue
            if isinstance(value, str | int | float) and (text := as_text(value).strip()):
                found[name] = text[:MAX_NAME]
        return found

    def outside_domain(self, input: Json, code: str | None = None) -> list[str]:
        """Why the input breaks `input_schema`, `domain`, or the premise of `code`. Empty if it is inside."""
        parsed = self._file
        if (schema := parsed.schemas["input"]) and (violations := schema.violations(input)):
            return [f"input{each.pointer}: {each.message}" for each in violations[:MAX_VIOLATIONS]]
        conditions = [("the domain rule", expression) for expression in parsed.domain]
        if code in parsed.premises:
            conditions.append((f"the premise of {code}", parsed.premises[code]))
        values = {"input": input}
        bound = parsed.input_scope.bind(values)
        reasons = []
        for name, expression in conditions:
            subject = f"{name} `{' '.join(expression.source.split())}`"
            try:
                if not expression.holds(bound):
                    reasons.append(f"{subject} does not hold: {expression.seen(values)}")
            except RuleError as error:
                reasons.append(f"{subject} could not be checked: {error}")
        return reasons

    def declares_domain(self, code: str) -> bool:
        return bool(self.input_schema is not None or self._file.domain or code in self._file.premises)

    def normalise(self, input: Json) -> Json:
        """The input with the relations restored that a cut broke. Raises `RuleError` if the rubric's function does."""
        return input if self._file.normalise is None else call_on_copies(self._file.normalise, input)

    def description(self) -> dict[str, Json]:
        """The file's content, with its schemas resolved and a digest of each Python rule's source."""
        content: dict[str, Json] = dict(self._file.file.content)
        for key, schema in (("output_schema", self.output_schema), ("input_schema", self.input_schema)):
            if schema is not None:
                content[key] = schema
        rules = self._checks.rules
        if sources := {r.test.name: r.test.source_digest for r in rules if isinstance(r.test, PythonRule)}:
            content["python_digests"] = sources
        if self._file.repair:
            content["repair_digest"] = self._file.repair.digest
        return copy.deepcopy(content | self._from_models())

    def _from_models(self) -> dict[str, Json]:
        """What models ask beyond their JSON Schema. A rubric whose models ask no more gets nothing."""
        models = self._file.models
        digests = {key: each.digest for key, each in models.items() if each.digest}
        decimals = models["output_schema"].decimals if "output_schema" in models else None
        return {name: value for name, value in (("validator_digests", digests), ("decimals", decimals)) if value}

    def _what_decides_findings(self) -> Json:
        """Not the name, criteria, slices, owners or sentences: runs stay comparable when those are edited."""
        parsed = self._file
        return {
            "schemas": [self.output_schema, self.input_schema],
            "properties": {  # A rubric that says nothing of the newest code keeps its digest.
                code: [rule.layer, rule.severity]
                for code, rule in self.properties.items()
                if code != CRASH or rule.severity != BUILT_IN[code].severity
            },
            "rules": {
                rule.property.code: [rule.at, _source(rule), *["rejection"] * rule.rejection] for rule in parsed.rules
            },
            "fields": {field_pointer(name): rule for name, rule in parsed.top.fields.items()},
            "domain": sorted(expression.source.strip() for expression in parsed.domain),
            "premises": {code: expression.source.strip() for code, expression in parsed.premises.items()},
        } | self._from_models()


def _source(rule: Rule) -> Json:
    test = rule.test
    return test.source.strip() if isinstance(test, Expression) else [test.name.rpartition(":")[2], test.source_digest]
