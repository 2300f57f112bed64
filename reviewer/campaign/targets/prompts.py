"""Prompt templates: Jinja in its sandbox, with values that are not text written as JSON."""

from typing import Any

from jinja2 import StrictUndefined, TemplateError, TemplateSyntaxError, Undefined
from jinja2.sandbox import ImmutableSandboxedEnvironment

from evaldocket.campaign.targets.target import CallError
from evaldocket.rubrics.errors import Mistake
from evaldocket.rubrics.values import Json, dumps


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
            raise Mistake(f"the template is not valid: {error.message}", "write fields as {{ input.name }}") from None

    def render(self, **values: Json) -> str:
        try:
            # No provider takes half a surrogate pair.
            return self._template.render(values).encode(errors="replace").decode()
        except (TemplateError, TypeError, ValueError, ArithmeticError) as error:
            raise CallError(f"the prompt template does not fit this input: {error}", retry=False) from None
