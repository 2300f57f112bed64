"""Prompt templates: Jinja in its sandbox, with values that are not text written as JSON."""

import json
from typing import Any, NamedTuple

from jinja2 import StrictUndefined, TemplateError, TemplateSyntaxError, Undefined
from jinja2.sandbox import ImmutableSandboxedEnvironment

from evaldocket.rubrics.errors import ConfigError, Place
from evaldocket.rubrics.values import Json, dumps, walk
from evaldocket.rubrics.wording import brief
from evaldocket.rubrics.yamlfile import YamlFile
from evaldocket.runner.targets.config import ModelEntry
from evaldocket.runner.targets.target import CallError


class _Environment(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        # Otherwise `input.items` would be the dictionary's method, and not the field.
        return obj[attribute] if isinstance(obj, dict) and attribute in obj else super().getattr(obj, attribute)


def _written(value: Any) -> Any:
    return value if isinstance(value, str | Undefined) else dumps(value)


_ENVIRONMENT = _Environment(undefined=StrictUndefined, finalize=_written)


class Prompt:
    def __init__(self, source: str) -> None:
        try:
            self._template = _ENVIRONMENT.from_string(source)
        except TemplateSyntaxError as error:
            raise ConfigError(
                f"the template is not valid: {error.message}", "write fields as {{ input.name }}"
            ) from None

    def render(self, **values: Json) -> str:
        try:
            # No provider takes half a surrogate pair.
            return self._template.render(values).encode(errors="replace").decode()
        except (TemplateError, TypeError, ValueError, ArithmeticError) as error:
            raise CallError(f"the prompt template does not fit this input: {error}", retry=False) from None


class Asked(NamedTuple):
    system: str
    messages: list[dict[str, Json]]
    tools: list[dict[str, Json]]


_NEEDED = {"messages": ("role",), "tools": ("name", "type")}  # One of these keys, in each item.


class Templates:
    """What a model is sent for an input. Mistakes are noted in the file."""

    def __init__(self, file: YamlFile, kind: str, model: ModelEntry) -> None:
        self._file, self._kind = file, kind
        self._prompts: dict[str, Prompt] = {}
        self._system = model.system
        self._last = "" if model.messages and "prompt" not in model.model_fields_set else model.prompt
        self._lists = {key: self._items(key, getattr(model, key)) for key in _NEEDED}
        used = {key: self._compile(key, value) for key, value in self._lists.items()}
        used |= {"system": self._compile("system", self._system), "prompt": self._compile("prompt", self._last)}
        self.varying = {"messages", *(key for key in used if used[key])}  # The request's keys that follow the input.
        if not any(used.values()):
            place = (kind, "messages" if model.messages else "prompt")
            file.mistake(place, "the prompt never uses the input", "write {{ input }} or {{ input.FIELD }} in it")

    def fill(self, input: Json, schema: Json, *, described: bool) -> Asked:
        values = {"input": input, "schema": schema}
        system = self._filled(self._system, values)
        if described:
            system += f"\n\nAnswer with one JSON value that fits this schema, and nothing else:\n{dumps(schema)}"
        messages, tools = (self._listed(key, values) for key in ("messages", "tools"))
        if self._last or not self._lists["messages"]:
            messages.append({"role": "user", "content": self._filled(self._last, values)})
        if not messages:
            raise CallError("this input has no messages", retry=False)
        return Asked(system.strip(), messages, tools)

    def _items(self, key: str, written: Json) -> list[Json]:
        items = written if isinstance(written, list) else [] if written is None else [written]
        for index, item in enumerate(items):
            if not (_fits(key, item) or _is_template(item)):
                remedy = f'write a mapping with "{_NEEDED[key][0]}", or a template such as "{{{{ input.{key} }}}}"'
                self._file.mistake((self._kind, key, index), f'"{key}" cannot hold {brief(item)}', remedy)
        return items

    def _compile(self, key: str, written: Json) -> bool:
        """Whether anything in it is a template."""
        texts: list[tuple[Place, str]] = [(path, each) for path, each in walk(written) if isinstance(each, str)]
        for path, text in texts:
            try:
                self._prompts[text] = Prompt(text)
            except ConfigError as mistake:
                self._file.mistake((self._kind, key, *path), mistake.what, mistake.remedy)
        return any(_is_template(text) for _, text in texts)

    def _filled(self, written: Json, values: dict[str, Json]) -> Json:
        if isinstance(written, dict):
            return {key: self._filled(each, values) for key, each in written.items()}
        if isinstance(written, list):
            return [self._filled(each, values) for each in written]
        return self._prompts[written].render(**values) if isinstance(written, str) else written

    def _listed(self, key: str, values: dict[str, Json]) -> list[dict[str, Json]]:
        found: list[Json] = []
        for item in self._lists[key]:
            filled = self._filled(item, values)
            try:
                filled = json.loads(filled) if isinstance(filled, str) else filled
            except (ValueError, RecursionError):
                filled = [filled]
            found += filled if isinstance(filled, list) else [] if filled is None else [filled]
        if not all(_fits(key, each) for each in found):
            raise CallError(f'"{key}" must give a list of objects that each have "{_NEEDED[key][0]}"', retry=False)
        return found


def _is_template(value: Json) -> bool:
    return isinstance(value, str) and ("{{" in value or "{%" in value)


def _fits(key: str, item: Json) -> bool:
    return isinstance(item, dict) and any(name in item for name in _NEEDED[key])
