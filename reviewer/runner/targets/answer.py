"""What a target gives back: the raw response, and what it says of how that came about."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields

from evaldocket.formats.json_text import parse
from evaldocket.formats.wire.messages import stop_of
from evaldocket.rubrics.errors import RecordError
from evaldocket.rubrics.record import SHAPES, STEP_KINDS, STOPS, tokens_of
from evaldocket.rubrics.values import Json, dumps
from evaldocket.rubrics.wording import brief, choose_from, clipped
from evaldocket.store.queries.counts import cached_in


@dataclass(frozen=True)
class Answer:
    """A function returns one of these to report more than its response."""

    output: Json
    stop: str = "complete"
    retries: int = 0
    tokens: dict[str, int] | None = None  # Its "input" and "output", and any "cache_read" or "cache_write".
    steps: Sequence[Json] = ()
    contexts: Sequence[Json] = ()


_KEYS = [each.name for each in fields(Answer)]
_RULES: dict[str, tuple[Callable[[Json], object], str]] = {
    "stop": (lambda value: isinstance(value, str) and stop_of(value), f"one of {', '.join(STOPS)}"),
    "retries": (lambda value: type(value) is int and 0 <= value < 10**6, "a whole number"),
    "tokens": (
        lambda value: tokens_of(value) and cached_in(value),
        'two whole numbers, as in {"input": 120, "output": 14}; "cache_read" and "cache_write" are parts of "input"',
    ),
    "steps": (SHAPES["steps"], f'a list of objects, each with a "kind": {", ".join(STEP_KINDS)}'),
    "contexts": (SHAPES["contexts"], 'a list of texts, or of objects with a "text"'),
}


def answer_in(text: str) -> Answer:
    """From a target that returns a record. Raises ValueError, with the text, since that was paid for."""
    try:
        return _answer(parse(text))
    except json.JSONDecodeError:
        fault = 'it is not JSON; give {"output": …}, or take `returns` out of the target file'
    except (RecordError, ValueError) as error:
        fault = str(error).rstrip(".")
    raise ValueError(f"its record cannot be read: {fault}. It returned: {clipped(text.strip(), 2000)}")


def _answer(record: Json) -> Answer:
    if not (isinstance(record, dict) and "output" in record):
        raise ValueError('it has no "output"; give {"output": …}, or take `returns` out of the target file')
    output = record.pop("output")
    given = {key: value for key, value in record.items() if value is not None}
    for key, value in given.items():
        if key not in _RULES:
            raise ValueError(f"{brief(key)} is an unknown key; {choose_from(key, _KEYS)}")
        fits, wanted = _RULES[key]
        if not fits(value):
            raise ValueError(f'"{key}" cannot be {brief(value)}; give {wanted}')
    given["stop"] = stop_of(given.get("stop", "complete"))
    return Answer(output if isinstance(output, str) else dumps(output), **given)
