"""The keys of a target file, and its `variants`."""

import itertools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field

from evaldocket.rubrics.errors import DocketError, Place
from evaldocket.rubrics.rubric_keys import Entry, Text
from evaldocket.rubrics.values import Json, as_text, at
from evaldocket.rubrics.wording import choose_from
from evaldocket.rubrics.yamlfile import YamlFile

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


MOST = 100
_ONE_AXIS = "variant"
_LONGEST_NAME = 60


@dataclass(frozen=True)
class Variant:
    levels: dict[str, str]  # By axis. Empty where the file is taken as one target.
    file: YamlFile

    @property
    def name(self) -> str:
        return "/".join(self.levels.values())


def variants_in(path: Path) -> list[Variant]:
    """Every variant. A file without any, or `FILE:VARIANT`, gives one that has no levels."""
    path, chosen = _split(path)
    file = YamlFile(path)
    if not isinstance(file.content, dict) or file.content.get("variants") is None:
        if chosen:
            raise DocketError(f'{path} has no variants. Leave ":{chosen}" out.')
        return [Variant({}, file)]
    axes = _axes(file)
    if (count := math.prod(map(len, axes.values()))) > MOST:
        file.mistake(("variants",), f"these make {count:,} runs, and the limit is {MOST}", "sweep fewer at a time")
    file.raise_mistakes()
    crossed = itertools.product(*(levels.items() for levels in axes.values()))
    found = [_variant(file, dict(zip(axes, each, strict=True))) for each in crossed]
    if not chosen:
        return found
    by_name = {each.name: each for each in found}
    if chosen not in by_name:
        raise DocketError(f'{path} has no variant "{chosen}"; {choose_from(chosen, by_name)}')
    return [Variant({}, by_name[chosen].file)]


def _split(path: Path) -> tuple[Path, str]:
    file, _, variant = str(path).rpartition(":")
    return (Path(file), variant) if file and not path.exists() and Path(file).is_file() else (path, "")


def _axes(file: YamlFile) -> dict[str, dict[str, Place]]:
    """For each axis, where each of its levels is written."""
    written = file.content["variants"]
    if not (written and isinstance(written, list)):
        return {_ONE_AXIS: _levels(file, ("variants",), written)}
    axes = {}
    for index, item in enumerate(written):
        if not (isinstance(item, dict) and len(item) == 1):
            remedy = 'write "- mode:", and indent its variants under it'
            file.mistake(("variants", index), "an item of this list is one axis", remedy)
            continue
        ((axis, levels),) = item.items()
        if axis in axes:
            file.mistake(("variants", index), f'there are two axes named "{axis}"', "rename one")
        axes[axis] = _levels(file, ("variants", index, axis), levels)
    return axes


def _levels(file: YamlFile, place: Place, written: Json) -> dict[str, Place]:
    if not (written and isinstance(written, dict)):
        file.mistake(
            place, "no variant is named here", 'write names with keys, as in "free: {openai: {schema_mode: none}}"'
        )
        return {}
    for name, changes in written.items():
        if not (0 < len(name) <= _LONGEST_NAME and name == name.strip() and name.strip(".")) or {*name} & {*"/:"}:
            remedy = f"use up to {_LONGEST_NAME} characters, without / or :"
            file.mistake((*place, name), f'"{name}" cannot name a variant', remedy)
        if not isinstance(changes, dict | None):
            file.mistake((*place, name), f'the variant "{name}" is not a mapping', "write the keys that it changes")
        elif changes and "variants" in changes:
            file.mistake((*place, name, "variants"), "variants do not nest", "make `variants` a list of axes")
    return {name: (*place, name) for name in written}


def _variant(file: YamlFile, chosen: dict[str, tuple[str, Place]]) -> Variant:
    content = {key: value for key, value in file.content.items() if key != "variants"}
    levels = {axis: level for axis, (level, _) in chosen.items()}
    if content.get("name"):
        content["name"] = "/".join([as_text(content["name"]), *levels.values()])
    for _, place in chosen.values():
        changes = at(file.content, place) or {}
        if kinds := {kind for kind in KINDS if changes.get(kind)}:  # One of another kind takes the file's place.
            content = {key: value for key, value in content.items() if key in kinds or key not in KINDS}
        content = _merged(content, changes)
    return Variant(levels, file.overlaid(content, [place for _, place in chosen.values()]))


def _merged(base: Json, changes: Json) -> Json:
    """Mappings merge key by key, a null takes its key away, and anything else replaces what was there."""
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    merged = base | {key: _merged(base.get(key), value) for key, value in changes.items()}
    return {key: value for key, value in merged.items() if value is not None or key not in changes}
