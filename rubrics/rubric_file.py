"""From a rubric file to its working parts. Reading goes on after an error, so that all are reported at once."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from evaldocket.rubrics.checks.expressions import Expression, Scope
from evaldocket.rubrics.checks.findings import FINDING_PREFIX, MAX_POINTER, Property
from evaldocket.rubrics.checks.gold import field_pointer
from evaldocket.rubrics.checks.layers import BUILT_IN, Rule
from evaldocket.rubrics.checks.outline import Outline
from evaldocket.rubrics.checks.python_rules import POINTER, PythonFiles, PythonRule, split_reference
from evaldocket.rubrics.checks.schemas import Schema
from evaldocket.rubrics.criteria import FAIL, PASS, RESERVED, Criterion, fold, name_key
from evaldocket.rubrics.errors import ConfigError, DocketError, Place
from evaldocket.rubrics.filters import Filter, FilterError
from evaldocket.rubrics.kinds import CHOICE, MULTI, NUMBER, PAIR, PAIR_OPTIONS
from evaldocket.rubrics.policy import read_replay
from evaldocket.rubrics.record import MAX_PLAIN
from evaldocket.rubrics.rubric_keys import (
    AlertsEntry,
    CriterionEntry,
    FieldEntry,
    GateEntry,
    GenerateEntry,
    PropertyEntry,
    RubricEntry,
    TemplateEntry,
    TrustEntry,
    WaiverEntry,
    WeightsEntry,
    read_entries,
    read_entry,
)
from evaldocket.rubrics.schema_bundle import Bundle, read_schema
from evaldocket.rubrics.values import Json, as_text, pointer, steps, walk
from evaldocket.rubrics.wording import choose_from, nearest
from evaldocket.rubrics.workers.clients import Model, Repair, load_model
from evaldocket.rubrics.yamlfile import YamlFile

_OF_KINDS = {"options": (CHOICE, MULTI), "ordered": (CHOICE,), "threshold": (CHOICE,), "range": (NUMBER,)}


def criterion_from(file: YamlFile, place: Place, entry: CriterionEntry) -> Criterion:
    written = tuple(option.strip() for option in entry.options)
    criterion = Criterion(
        id=entry.id.strip(),
        question=entry.question.strip(),
        options={NUMBER: (), PAIR: PAIR_OPTIONS}.get(entry.kind, written),
        ordered=entry.ordered,
        guidance=entry.guidance.strip(),
        severity=entry.severity,
        owner=entry.owner,
        kind=entry.kind,
        range=(entry.range[0], entry.range[1]) if entry.range else None,
        threshold=entry.threshold,
        shows=tuple(dict.fromkeys(entry.shows)),
    )
    for inside, what, remedy in _mistakes(entry, criterion):
        file.mistake((*place, *inside), what, remedy)
    read_entry(TrustEntry, file, (*place, "trust"), entry.trust)
    exact = {fold(option): option for option in criterion.options}
    others = [(old, new) for each in entry.adopts.values() for old, new in each.items()]
    others += [(spelling, new) for new, spellings in entry.spellings.items() for spelling in spellings]
    return replace(criterion, renamed=tuple((fold(old), exact.get(fold(new), new)) for old, new in others))


def _mistakes(entry: CriterionEntry, criterion: Criterion) -> Iterator[tuple[Place, str, str]]:
    name, options, met = criterion.id, criterion.options, set[str]()
    if name.startswith(FINDING_PREFIX) or len(name) > MAX_PLAIN:
        remedy = f'use up to {MAX_PLAIN} characters, not starting with "{FINDING_PREFIX}"'
        yield ("id",), f'"{name}" cannot name a criterion', remedy
    for key, kinds in _OF_KINDS.items():
        if key in entry.model_fields_set and entry.kind not in kinds:
            yield (
                (key,),
                f'a criterion of the kind {entry.kind} has no "{key}"',
                f"remove it, or write kind: {kinds[0]}",
            )
    if entry.kind == NUMBER and not (criterion.range and criterion.range[0] < criterion.range[1]):
        yield ("range",), "a number needs its lowest and its highest value", "write, for example, range: [0, 10]"
    if entry.kind == MULTI and "options" not in entry.model_fields_set:
        yield ("kind",), "this question has nothing to choose from", "add options"
    if entry.kind != NUMBER and len(options) < 2:
        yield ("options",), "a question needs at least two options", "add more"
    for index, option in enumerate(options):
        if not 0 < len(option) <= MAX_PLAIN:
            yield ("options", index), "an option is empty or too long", f"use 1 to {MAX_PLAIN} characters"
        elif fold(option) in RESERVED:
            yield ("options", index), f'the option "{option}" is reserved', "remove it: not knowing is counted apart"
        elif fold(option) in met:
            yield ("options", index), f'duplicate option "{option}"', "letter case and spaces do not tell them apart"
        met.add(fold(option))
    if entry.threshold is not None and entry.kind == CHOICE and not {PASS, FAIL} <= met:
        yield ("threshold",), "a threshold parts pass from fail", "give the criterion those options, or remove it"
    if entry.shows and "output" not in entry.shows and entry.kind == PAIR:
        yield ("shows",), "a pair cannot be judged without its outputs", "add output"
    targets = [(("adopts", old), new) for old, each in entry.adopts.items() for new in each.values()]
    for inside, new in [*targets, *((("spellings", new), new) for new in entry.spellings)]:
        if criterion.vote(new) is None if entry.kind == NUMBER else fold(new) not in met:
            yield inside, f'"{new}" is not an option', choose_from(new, options) if options else "write a number"
    meant = {option: option for option in met}
    for new, spellings in entry.spellings.items():
        for spelling in spellings:
            if meant.setdefault(fold(spelling), fold(new)) != fold(new) or fold(spelling) in RESERVED:
                yield ("spellings", new), f'"{spelling}" already means something else', "remove it"


BUILT_IN_STRATEGIES = ("spread", "boundaries", "adversarial")
_SLOT = re.compile(r"\{(\w+)\}")


def rotation(entry: GenerateEntry, has_schema: bool) -> list[str]:
    """The strategies in the order of their turns. Half of the built-in turns spread."""
    first = ["own"] if entry.strategy else ["spread", "boundaries", "spread", "adversarial"] * has_schema
    return [*first, *entry.templates, *entry.strategies]


def filled(written: Json, slots: dict[str, Json]) -> Json:
    """Text that is one slot and nothing else takes its value's type."""
    if isinstance(written, dict):
        return {key: filled(item, slots) for key, item in written.items()}
    if isinstance(written, list):
        return [filled(item, slots) for item in written]
    if not isinstance(written, str):
        return written
    if (whole := _SLOT.fullmatch(written)) and whole[1] in slots:
        return slots[whole[1]]
    return _SLOT.sub(lambda slot: as_text(slots.get(slot[1], slot[0])), written)


def check_strategies(file: YamlFile, entry: GenerateEntry, has_schema: bool) -> None:
    taken = {*BUILT_IN_STRATEGIES, "own"}
    for key, names in (("templates", entry.templates), ("strategies", entry.strategies)):
        for name in names:
            if name in taken:
                file.mistake(("generate", key, name), f'"{name}" already names a strategy', "give it another name")
            taken.add(name)
    for name, written in entry.templates.items():
        _check_template(file, name, written)
    turns = dict.fromkeys(rotation(entry, has_schema))
    if entry.sealed is not None and entry.sealed not in turns:
        remedy = choose_from(entry.sealed, turns) if turns else "add an input_schema or a template"
        file.mistake(("generate", "sealed"), f'there is no strategy "{entry.sealed}"', remedy)
    elif entry.sealed and len(turns) == 1:
        file.mistake(("generate", "sealed"), "the only strategy cannot be sealed", "add another")


def _check_template(file: YamlFile, name: str, written: Json) -> None:
    template, sound = read_entry(TemplateEntry, file, place := ("generate", "templates", name), written)
    if not sound:
        return
    used = [slot for _, text in walk(template.input) if isinstance(text, str) for slot in _SLOT.findall(text)]
    for slot, values in template.slots.items():
        if not values:
            file.mistake((*place, "slots", slot), f'the slot "{slot}" has no values', "list some")
        elif slot not in used:
            remedy = f'write "{{{slot}}}" in the input, inside quotes'
            file.mistake((*place, "slots", slot), f'the slot "{slot}" is never used', remedy)
    for slot in dict.fromkeys(used):
        if slot not in template.slots:
            file.warn((*place, "input"), f'"{{{slot}}}" is no slot, so it stays as it is written')


_CODE = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,99}")
_SLICE_NAME = re.compile(r"\w[\w.-]{0,99}")
# A slice named like another of a filter's keys, such as owner, is reached as slices.owner.
_FILTER_KEYS = ("run", "code", "severity", "criterion", "grade", "label", "origin", "family", "split", "tag", "is")


class RubricFile:
    """A rubric file, parsed into its parts. Raises `RubricError` unless the whole file is sound."""

    def __init__(self, path: Path, python: str | None) -> None:
        self.file = YamlFile(path)
        self.python = python
        self.functions = PythonFiles(path.parent)
        self._first_lines: dict[tuple[str, str], int] = {}
        self.input_scope = Scope("input")
        self.rule_scope = Scope("input", "output", "intended_valid", "steps", "contexts")

        self.top, _ = read_entry(RubricEntry, self.file, (), self.file.content)
        self.models: dict[str, Model] = {}  # By key, for a schema that is a Pydantic model.
        self.schemas = {
            "output": self._schema("output_schema", self.top.output_schema),
            "input": self._schema("input_schema", self.top.input_schema),
        }
        self.domain = [
            expression
            for index, source in enumerate(self.top.domain)
            if (expression := self._compile(self.input_scope, ("domain", index), source))
        ]
        self.slices = {
            name: expression for name, source in self.top.slices.items() if (expression := self._slice(name, source))
        }
        self.properties = dict(BUILT_IN)
        self.rules: list[Rule] = []
        self.premises: dict[str, Expression] = {}
        for place, entry, sound in read_entries(PropertyEntry, self.file, "properties", self.top.properties):
            self._property(place, entry, sound)
        self.adopts: dict[str, dict[str, dict[str, str]]] = {}
        self.criteria = tuple(
            self._criterion(place, criterion)
            for place, criterion, _ in read_entries(CriterionEntry, self.file, "criteria", self.top.criteria)
        )
        read_entry(TrustEntry, self.file, ("trust",), self.top.trust)
        self.generate = self._generate()
        self.replay = read_replay(self.file, self.top.replay)
        self.normalise = self._function("normalise", self.top.normalise, "input")
        self.repair: Repair | None = None
        with self._at("repair"):
            self.repair = Repair(self.top.repair, path.parent, python) if self.top.repair else None
        self.redact = self._redact()
        self._scoring()
        self.file.raise_mistakes()

    def _redact(self) -> list[str]:
        if not self.top.redact:
            return []
        from evaldocket.rubrics.redaction import finder, listed

        for kind in (wanted := listed(self.top.redact)):
            try:
                finder(kind)
            except DocketError as error:
                self.file.mistake(("redact",), "this cannot be redacted", str(error))
        return wanted

    def _scoring(self) -> None:
        for name, written in self.top.fields.items():
            read_entry(FieldEntry, self.file, ("fields", name), written or {})
            self._doubt_pointer(("fields", name), name)
        gate, _ = read_entry(GateEntry, self.file, ("gate",), self.top.gate)
        if gate.evidence == "point":
            self.file.warn(("gate", "evidence"), '"evidence: point" is ignored, and intervals decide; remove it')
        for name in gate.fields:
            self._doubt_pointer(("gate", "fields", name), name)
        known = {name_key(each.id): each for each in self.criteria}
        for name in gate.criteria if known else ():  # Without criteria of its own, it may gate a log's.
            if (criterion := known.get(name_key(name))) is None:
                self.file.mistake(
                    ("gate", "criteria", name), f'there is no criterion "{name}"', choose_from(name, known)
                )
            elif criterion.passing is None:
                self.file.mistake(("gate", "criteria", name), f'"{name}" has no pass rate', 'give it a "pass" option')
        for code in gate.properties:
            self._known_code(("gate", "properties", code), code)
        for index, written in enumerate(gate.waive):
            waiver, _ = read_entry(WaiverEntry, self.file, place := ("gate", "waive", index), written)
            self._known_code((*place, "code"), waiver.code)
            try:
                Filter.parse(waiver.filter)
            except FilterError as error:
                self.file.mistake((*place, "filter"), "this is no filter", str(error))
        for index, name in enumerate(read_entry(AlertsEntry, self.file, ("alerts",), self.top.alerts)[0].ignore):
            if not name.strip("/ "):
                self.file.mistake(("alerts", "ignore", index), "this names no field", "write it like /debug")
        if self.top.weights is not None:
            read_entry(WeightsEntry, self.file, ("weights",), self.top.weights)

    def _known_code(self, place: Place, code: str) -> None:
        if code and code not in self.properties and ("code", code) not in self._first_lines:
            self.file.mistake(place, f'there is no property "{code}"', choose_from(code, self.properties))

    def _doubt_pointer(self, place: Place, written: str) -> None:
        path = steps(field_pointer(written))
        if any(step.isdecimal() for step in path):
            self.file.warn(place, f'"{written}" matches no list item; write * for the position')
        elif (schema := self.schemas["output"]) and path:
            *above, last = [0 if step == "*" else step for step in path]
            outline = Outline(schema.document)
            named = [key for node in outline.at(above) for key in node.get("properties", {})]
            if named and last not in named:
                self.file.warn(place, f'output_schema has no field "{written}"; {choose_from(str(last), named)}')

    def _generate(self) -> GenerateEntry:
        entry, _ = read_entry(GenerateEntry, self.file, ("generate",), self.top.generate)
        for place, words in entry.vocabularies.items():
            if not words or (place.startswith("/") and not POINTER.fullmatch(place)):
                self.file.mistake(
                    ("generate", "vocabularies", place),
                    "this is no vocabulary",
                    "write a field's name or pointer, then a list of values",
                )
            elif fields := self._input_fields():
                name = place.rstrip("/*").rpartition("/")[2]
                if name and name not in fields:
                    self.file.warn(
                        ("generate", "vocabularies", place),
                        f'input_schema has no field "{name}"; {choose_from(name, fields)}',
                    )
        if entry.strategy:
            with self._at("generate", "strategy"):
                split_reference(entry.strategy, self.file.path.parent, "strategies.py:requests")
        for name, reference in entry.strategies.items():
            with self._at("generate", "strategies", name):
                split_reference(reference, self.file.path.parent, "strategies.py:requests")
        check_strategies(self.file, entry, self.top.input_schema is not None)
        return entry

    def _input_fields(self) -> list[str]:
        nodes = walk(schema.document) if (schema := self.schemas["input"]) else ()
        return [str(path[-1]) for path, _ in nodes if path[-2:-1] == ("properties",)]

    def _function(self, key: str, reference: str | None, *parameters: str) -> Callable[..., object] | None:
        with self._at(key):
            return None if reference is None else self.functions.function(reference, *parameters)[0]
        return None

    @contextmanager
    def _at(self, *place: str | int) -> Iterator[None]:
        try:
            yield
        except ConfigError as mistake:
            self.file.mistake((*place, *mistake.inside), mistake.what, mistake.remedy)

    def _once(self, place: Place, noun: str, name: str) -> None:
        if (noun, name) in self._first_lines:
            first = self._first_lines[noun, name]
            self.file.mistake(place, f'duplicate {noun} "{name}", first on line {first}', "rename or remove one")
        elif name:
            self._first_lines[noun, name] = self.file.line(place)

    def _schema(self, key: str, written: Json) -> Schema | None:
        if written is None:
            return None
        path = self.file.path
        with self._at(key):
            document = written
            if isinstance(written, str) and "://" in written:
                raise ConfigError(f'"{written}" is remote, and nothing is fetched', "save it and give the file's path")
            if isinstance(written, str) and re.search(r"\.py(:|$)", written):
                self.models[key] = load_model(written, path.parent, self.python)
                document = self.models[key].schema
            elif isinstance(written, str):
                path = path.parent / written
                document = read_schema(path)

            def within(place: Place) -> str:
                return f"in {written} at {pointer(place) or 'the top'}, " if isinstance(written, str) else ""

            bundle = Bundle(document, path)
            for place, doubt in bundle.doubts:
                self.file.warn((key, *place), within(place) + doubt)
            mistakes = bundle.mistakes
            if not mistakes:
                try:
                    return Schema(bundle.schema, self.models.get(key))
                except ConfigError as mistake:
                    mistakes = [mistake]
            for each in mistakes:
                self.file.mistake((key, *each.inside), within(each.inside) + each.what, each.remedy)
        return None

    def _compile(self, scope: Scope, place: Place, source: str, *, boolean: bool = True) -> Expression | None:
        with self._at(*place):
            expression = scope.compile(source, boolean=boolean)
            for variable, *path in expression.mentions.values():
                if path:
                    self._doubt_field(place, str(variable), str(path[0]))
            return expression
        return None

    def _doubt_field(self, place: Place, variable: str, name: str) -> None:
        """A misspelt field compiles, and would then be a CHECK_ERROR on every output."""
        schema = self.schemas.get(variable)
        if variable == "output" and self.top.output_schema is None:
            self.file.warn(place, f"output.{name} is read, but responses are not parsed; add an output_schema")
        elif schema and isinstance(schema.document, dict) and (fields := schema.document.get("properties")):
            meant = nearest(name, fields, cutoff=0.8)
            if name not in fields and (meant or schema.document.get("additionalProperties") is False):
                remedy = f'did you mean "{meant}"?' if meant else "check the name"
                self.file.warn(place, f'{variable}_schema has no field "{name}"; {remedy}')

    def _slice(self, name: str, source: str) -> Expression | None:
        place = ("slices", name)
        if name in _FILTER_KEYS:
            self.file.mistake(place, f'"{name}" already means something in filters', "give the slice another name")
        elif not _SLICE_NAME.fullmatch(name):
            self.file.mistake(place, f'"{name}" cannot name a slice', "use up to 100 letters, digits and _ . -")
        return self._compile(self.input_scope, place, source, boolean=False)

    def _property(self, place: Place, entry: PropertyEntry, sound: bool) -> None:
        self._once((*place, "code"), "code", entry.code)
        if entry.premise is not None and (
            premise := self._compile(self.input_scope, (*place, "premise"), entry.premise)
        ):
            self.premises[entry.code] = premise
        if entry.code in BUILT_IN:
            self._override(place, entry)
            return
        if entry.code and not _CODE.fullmatch(entry.code):
            remedy = "start with a letter and use up to 100 letters, digits and _ . -"
            self.file.mistake((*place, "code"), f'"{entry.code}" cannot be a code', remedy)
        if len(entry.at) > MAX_POINTER or not POINTER.fullmatch(entry.at):
            self.file.mistake((*place, "at"), f'"{entry.at}" is not a JSON Pointer', "write it like /items/0/price")
        if entry.rejection and (first := next((rule for rule in self.rules if rule.rejection), None)):
            what = f"{first.property.code} already says what a proper refusal is"
            self.file.mistake((*place, "rejection"), what, "join the two rules with &&")
        if test := self._test(place, entry, sound):
            paths = test.mentions.values() if isinstance(test, Expression) else ()
            reads = tuple(dict.fromkeys(pointer(path[1:]) for path in paths if path[0] == "output" and path[1:]))
            says = entry.says.strip() or (entry.holds or f"{entry.python} holds.").strip()
            rule = Property(entry.code, entry.layer, entry.severity or "major", entry.owner, says, reads)
            self.properties[entry.code] = rule
            self.rules.append(Rule(rule, test, entry.at, entry.rejection))

    def _test(self, place: Place, entry: PropertyEntry, sound: bool) -> Expression | PythonRule | None:
        if entry.holds is not None and entry.python is not None:
            self.file.mistake((*place, "python"), f'{entry.code} has both "holds" and "python"', "keep one")
        if entry.holds is not None:
            return self._compile(self.rule_scope, (*place, "holds"), entry.holds)
        if entry.python is not None:
            with self._at(*place, "python"):
                return self.functions.rule(entry.python)
        elif sound:  # Otherwise the rule is likely to be under the key that was just reported.
            meant = nearest(entry.code, BUILT_IN, cutoff=0.8)
            remedy = f'did you mean the built-in "{meant}"?' if meant else 'add "holds" or "python"'
            self.file.mistake(place, f"{entry.code} has no rule", remedy)
        return None

    def _override(self, place: Place, entry: PropertyEntry) -> None:
        for key in sorted(entry.model_fields_set & {"holds", "python", "layer", "at", "rejection"}):
            remedy = "remove it, or give your rule a code of its own"
            self.file.mistake((*place, key), f'{entry.code} is built in and takes no "{key}"', remedy)
        rule = BUILT_IN[entry.code]
        self.properties[entry.code] = replace(
            rule, severity=entry.severity or rule.severity, owner=entry.owner, says=entry.says.strip() or rule.says
        )

    def _criterion(self, place: Place, entry: CriterionEntry) -> Criterion:
        self._once((*place, "id"), "criterion", name := entry.id.strip())
        for old, renamed in entry.adopts.items():
            self.adopts.setdefault(name_key(name), {})[name_key(old)] = {fold(a): b for a, b in renamed.items()}
        return criterion_from(self.file, place, entry)
