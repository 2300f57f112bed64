"""A target file's `variants`: each is the file with some keys changed, and several axes are crossed."""

import itertools
import math
from dataclasses import dataclass
from pathlib import Path

from evaldocket.campaign.targets.target_file import KINDS
from evaldocket.rubrics.contract.yamlfile import YamlFile
from evaldocket.rubrics.errors import DocketError, Place
from evaldocket.rubrics.values import Json, as_text, at
from evaldocket.rubrics.wording import choose_from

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
