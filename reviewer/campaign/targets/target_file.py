"""The keys of a target file."""

from typing import Literal

from pydantic import Field

from evaldocket.rubrics.contract.entries import Entry, Text
from evaldocket.rubrics.values import Json

KINDS = ("command", "python", "openai", "anthropic")


class ModelEntry(Entry):
    noun = "model"
    required = ("model",)

    model: Text = ""
    base_url: Text | None = None
    api_key_env: Text = ""
    system: Text = ""
    prompt: Text = "{{ input }}"  # Beside messages, it has no default.
    messages: Json = None
    tools: Json = None
    parameters: dict[str, Json] = Field(default={})
    schema_mode: Literal["strict", "tool", "described", "none"] | None = None  # Strict, unless there are tools.


class PricesEntry(Entry):
    """In dollars for a million tokens."""

    noun = "price list"
    required = ("input", "output")

    input: float = Field(default=0, ge=0)
    output: float = Field(default=0, ge=0)
    cache_read: float | None = Field(default=None, ge=0)
    cache_write: float | None = Field(default=None, ge=0)
    cache_write_1h: float | None = Field(default=None, ge=0)


class TargetEntry(Entry):
    noun = "target"
    required = ("name",)

    name: Text = ""
    command: list[Text] | None = None
    python: Text | None = None
    openai: Json = None
    anthropic: Json = None
    timeout: float = Field(default=60, gt=0, le=86_400)
    concurrency: int = Field(default=4, ge=1, le=256)
    retries: int | None = Field(default=None, ge=0, le=20)
    version: Text = ""
    files: list[Text] = Field(default=[])
    prompt_version: Text = ""
    snapshot: Json = None
    returns: Literal["response", "record"] = "response"
    parameters: dict[str, Json] = Field(default={})  # A Python function's keyword arguments.
    prices: Json = None
    variants: Json = None  # Written out before an entry is read, so only a grader's are left here.


class GraderEntry(TargetEntry):
    noun = "grader"

    examples: Text = ""
    guidance: dict[str, Text] = Field(default={})  # By criterion, in place of the rubric's.


class PanelFileEntry(Entry):
    noun = "grader"
    required = ("name", "panel")

    name: Text = ""
    panel: Json = None


class PanelEntry(Entry):
    noun = "panel"
    required = ("graders", "agreement")

    graders: list[Text] = Field(default=[], min_length=1)
    agreement: float = Field(default=1, gt=0, le=1)
