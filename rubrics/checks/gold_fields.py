"""Making gold one field at a time: an output's fields, and a gold that has only some of them yet."""

from collections.abc import Iterator
from typing import NamedTuple

from evaldocket.rubrics.checks.gold import UNCHECKED, Path, as_value, offers_choices
from evaldocket.rubrics.checks.parsing import ParseError, parse_strictly
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.kinds import comma_advice
from evaldocket.rubrics.values import MISSING, Json, dumps, pointer
from evaldocket.rubrics.wording import brief


class Field(NamedTuple):
    path: Path
    said: Json  # By the output. MISSING where only the gold has it.
    gold: Json  # MISSING where nobody has checked it.

    @property
    def pointer(self) -> str:
        return pointer(self.path)


def fields_of(output: Json, gold: Json) -> list[Field]:
    """There are none in an output that is no JSON object or list."""
    output, gold = as_value(output), as_value(gold)
    if not (output and isinstance(output, dict | list)):
        return []
    return list(_fields(output, gold if type(gold) is type(output) else MISSING, ()))


def _fields(said: Json, gold: Json, path: Path) -> Iterator[Field]:
    """A list whose gold has another length is one field, since its items cannot be set side by side."""
    gold = MISSING if gold == UNCHECKED else gold
    alike = gold is MISSING or (type(gold) is type(said) and not offers_choices(gold))
    if said and isinstance(said, dict) and alike:
        known = {} if gold is MISSING else gold
        for key in said | known:
            yield from _fields(said.get(key, MISSING), known.get(key, MISSING), (*path, key))
    elif said and isinstance(said, list) and alike and (gold is MISSING or len(gold) == len(said)):
        for n, item in enumerate(said):
            yield from _fields(item, MISSING if gold is MISSING else gold[n], (*path, n))
    else:
        yield Field(path, said, gold)


def with_field(gold: Json, output: Json, path: Path, value: Json) -> Json:
    """A copy of the gold with one field set, or with MISSING removed. The other items of a new list are unchecked."""
    if not path:
        return value
    (step, *rest), output = path, output if isinstance(output, dict | list) else None
    if isinstance(step, int):
        items = list(gold) if isinstance(gold, list) else [UNCHECKED] * len(output or ())
        items += [UNCHECKED] * (step + 1 - len(items))
        inner = output[step] if isinstance(output, list) and step < len(output) else None
        new = with_field(items[step], inner, tuple(rest), value)
        return [*items[:step], UNCHECKED if new is MISSING else new, *items[step + 1 :]]
    members = dict(gold) if isinstance(gold, dict) and gold != UNCHECKED else {}
    inner = output.get(step) if isinstance(output, dict) else None
    if (new := with_field(members.get(step), inner, tuple(rest), value)) is MISSING:
        return {key: item for key, item in members.items() if key != step} or MISSING
    return members | {step: new}


def as_typed(value: Json) -> str:
    """So that `typed_value` reads it back."""
    is_plain = isinstance(value, str) and value.isprintable() and value == value.strip() and value not in ("", "null")
    return "" if value is MISSING else value if is_plain and not value.startswith('"') else dumps(value)


def typed_value(text: str, like: Json) -> Json:
    """Text needs no quotes where the field holds text, so a zip code keeps its zero. null is always null."""
    if isinstance(like, str) and text != "null" and not text.startswith('"'):
        return text
    if isinstance(like, bool) and text.lower() in ("yes", "true", "no", "false"):
        return text.lower() in ("yes", "true")
    try:
        return parse_strictly(text)
    except ParseError:
        if like is None or like is MISSING or isinstance(like, str):
            return text
    wanted = "true or false" if isinstance(like, bool) else "a number" if isinstance(like, int | float) else "JSON"
    raise DocketError(f"{brief(text)} is not {wanted}, as this field is.{comma_advice(text)}")
