"""A definition of OpenAI Graders, read as a grader file: `string_check`, `label_model` or `score_model`."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import Field

from evaldocket.graders.prompts import Messages, fenced
from evaldocket.rubrics.checks.expressions import parsed
from evaldocket.rubrics.criteria import FAIL, Criterion, fold
from evaldocket.rubrics.kinds import CHOICE, NUMBER
from evaldocket.rubrics.rubric_keys import Entry, Text, read_entry
from evaldocket.rubrics.values import MISSING, Json, as_text, at
from evaldocket.rubrics.yamlfile import YamlFile
from evaldocket.runner.targets.target import CallError

STRING_CHECK, LABEL_MODEL, SCORE_MODEL = TYPES = ("string_check", "label_model", "score_model")
OURS = ("examples", "guidance")  # Keys that `improve` adds to a definition.
_NEEDED = {
    STRING_CHECK: ("input", "reference", "operation"),
    LABEL_MODEL: ("input", "model", "labels", "passing_labels"),
    SCORE_MODEL: ("input", "model"),
}
_VARIABLE = re.compile(r"\{\{\s*(.*?)\s*\}\}")
_KNOWN = re.compile(r"(item\.[^.\[\s]+|sample\.output_(text|json))(\.[^.\[\s]+|\[\d+\])*")
_OPERATIONS: dict[str, Callable[[str, str], bool]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "like": operator.contains,
    "ilike": lambda text, part: part.casefold() in text.casefold(),
}


class DefinitionEntry(Entry):
    noun = "definition"
    required = ("name",)

    type: Text = ""
    name: Text = ""
    input: Json = None
    reference: Text = ""
    operation: Literal["eq", "ne", "like", "ilike"] = "eq"
    model: Text = ""
    labels: list[Text] = Field(default=[])
    passing_labels: list[Text] = Field(default=[])
    range: list[float] | None = Field(default=None, min_length=2, max_length=2)
    pass_threshold: float | None = None
    sampling_params: dict[str, Json] | None = None
    examples: Text = ""
    guidance: dict[str, Text] = Field(default={})


@dataclass(frozen=True)
class Definition:
    entry: DefinitionEntry
    asked: Criterion  # The question as the model gets it: with the definition's labels, or its range.
    criterion: Criterion  # The rubric's, able to read those answers.
    system: str
    user: str

    @property
    def model(self) -> dict[str, Json]:
        given = (self.entry.sampling_params or {}).items()
        parameters = {name.replace("completions", "completion"): value for name, value in given if value is not None}
        return {"model": self.entry.model, "parameters": parameters}

    def messages(self, request: dict[str, Json]) -> dict[str, str]:
        """The definition's own, with each variable fenced, and then the frame that asks for evidence and a reason."""
        ours = Messages(self.asked, "", "")(request | {"options": list(self.asked.options), "range": self.asked.range})
        system, user = (_filled(each, request, fenced) for each in (self.system, self.user))
        return {"system": f"{system}\n\n{ours['system']}".strip(), "user": user}

    def check(self, request: Json) -> dict[str, Json]:
        text, reference = (_filled(each, request, lambda _, value: as_text(value)) for each in (self.user, self.system))
        held = _OPERATIONS[self.entry.operation](text, reference)
        reason = f"{self.entry.operation} {'holds' if held else 'does not hold'} against the reference."
        return {"evidence": ["/output"], "reason": reason, "verdict": self.criterion.passing if held else FAIL}


def is_definition(content: Json) -> bool:
    return isinstance(content, dict) and "type" in content


def read_definition(file: YamlFile, criterion: Criterion) -> Definition:
    if (kind := file.content["type"]) not in TYPES:
        file.mistake(
            ("type",), f'a grader of the type "{as_text(kind)}" is not read', f"use one of: {', '.join(TYPES)}"
        )
        file.raise_mistakes()
    entry, _ = read_entry(DefinitionEntry, file, (), file.content)
    for key in (key for key in _NEEDED[kind] if file.content.get(key) is None):
        file.mistake((), f'a {kind} has no "{key}"', "add it")
    file.raise_mistakes()
    system, user = (entry.reference, as_text(entry.input)) if kind == STRING_CHECK else _texts(file, entry.input)
    for variable in (each for each in _VARIABLE.findall(system + user) if not _KNOWN.fullmatch(each)):
        file.mistake(
            ("input",), f"{{{{ {variable} }}}} is not known", "use item.FIELD, sample.output_text or sample.output_json"
        )
    asked, reading = _questions(file, entry, criterion)
    file.raise_mistakes()
    return Definition(entry, asked, reading, system, user)


def _questions(file: YamlFile, entry: DefinitionEntry, criterion: Criterion) -> tuple[Criterion, Criterion]:
    binary = criterion.passing and criterion.vote(FAIL)
    if entry.type == SCORE_MODEL and (binary or criterion.kind == NUMBER):
        low, high = entry.range or (0, 1)
        if criterion.kind == NUMBER and criterion.range != (low, high):
            file.mistake(("range",), f'its range is not that of "{criterion.id}"', "make the two the same")
        bar = entry.pass_threshold if binary and criterion.threshold is None else criterion.threshold
        return replace(criterion, kind=NUMBER, range=(low, high), threshold=None), replace(criterion, threshold=bar)
    asked = replace(criterion, options=tuple(entry.labels), threshold=None)
    if entry.type == LABEL_MODEL and criterion.kind == CHOICE and not binary and all(map(criterion.vote, entry.labels)):
        return asked, criterion
    if not binary:
        file.mistake(("type",), f'its answers are not those of "{criterion.id}"', "give that the options pass and fail")
    for label in (each for each in entry.passing_labels if each not in entry.labels):
        file.mistake(("passing_labels",), f'"{label}" is not among the labels', "add it there")
    meant = {fold(each): str(criterion.passing) if each in entry.passing_labels else FAIL for each in entry.labels}
    if any(fold(option) in meant and fold(meant[fold(option)]) != fold(option) for option in criterion.options):
        meant = {word: option for word, option in meant.items() if word not in map(fold, criterion.options)}
        file.warn(("labels",), f'a label that is an option of "{criterion.id}" is taken as that option.')
    return asked, replace(criterion, renamed=(*criterion.renamed, *meant.items()), threshold=None)


def _texts(file: YamlFile, messages: Json) -> tuple[str, str]:
    texts: dict[bool, list[str]] = {True: [], False: []}
    for n, message in enumerate(messages if isinstance(messages, list) else [None]):
        role, content = (message.get(key) if isinstance(message, dict) else None for key in ("role", "content"))
        for part in content if isinstance(content, list) else [content]:
            if isinstance(text := part.get("text") if isinstance(part, dict) else part, str):
                texts[role in ("system", "developer")].append("Assistant: " * (role == "assistant") + text)
            else:
                file.mistake(("input", n), "this is not a message of text", "give a role and text; images are not read")
    return "\n\n".join(texts[True]), "\n\n".join(texts[False]) or "{{ sample.output_text }}"


def _filled(template: str, request: dict[str, Json], spell: Callable[[str, Json], str]) -> str:
    """An item is what the criterion shows, with the fields of the input and the gold at its top as well."""
    item = {name: request[name] for name in ("input", "output", "gold", "steps", "contexts") if name in request}
    for whole in (request.get("gold"), request.get("input")):
        item |= whole if isinstance(whole, dict) else {}
    output = request.get("output", "")
    known = {"item": item, "sample": {"output_text": as_text(output), "output_json": parsed(output)}}

    def value(found: re.Match[str]) -> str:
        if (given := at(known, re.findall(r"[^.\[\]]+", found[1]))) is MISSING:
            hint = "" if "gold" in request else "; for the gold, add it to the criterion's `shows`"
            raise CallError(f"this case has no {found[1]}: its item has {', '.join(item)}{hint}", retry=False)
        return spell(found[1], given)

    return _VARIABLE.sub(value, template)
