"""The strategies of a rubric's `generate` section: their names, and the slots of its templates."""

import re

from evaldocket.rubrics.contract.entries import GenerateEntry, TemplateEntry, read_entry
from evaldocket.rubrics.contract.yamlfile import YamlFile
from evaldocket.rubrics.values import Json, as_text, walk
from evaldocket.rubrics.wording import choose_from

BUILT_IN = ("spread", "boundaries", "adversarial")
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
    taken = {*BUILT_IN, "own"}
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
