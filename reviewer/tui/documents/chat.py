"""Recognising chat messages, in the shapes of the OpenAI and Anthropic APIs, and taking them apart."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from evaldocket.rubrics.checks.parsing import ParseError
from evaldocket.rubrics.values import Json
from evaldocket.tui.documents.wrapping import Piece
from evaldocket.views.showing.numbers import parse_as_written
from evaldocket.views.showing.placing import Marked

_ROLES = {"system", "developer", "user", "assistant", "tool", "function", "human", "ai", "model"}
_TEXT_BLOCKS = {"text", "input_text", "output_text"}
_IDENTIFIERS = ("name", "id", "call_id", "tool_call_id", "tool_use_id")
_SAMPLE = 20  # Items looked at to decide what a list is.
_MAX_ARGUMENTS = 50_000  # Characters. Longer arguments stay text, since parsing cannot be done lazily.

Form: TypeAlias = Literal["text", "parts", "value", "member"]


@dataclass
class Turn:
    """A message, or a block or a call inside one. Each of its fields is in the heading or in the body."""

    heading: list[Piece] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)  # Of the marks on what the heading stands for.
    body: list[tuple[Form, str, Json, Marked]] = field(default_factory=list)


def is_message(value: Json) -> bool:
    if not isinstance(value, dict) or not isinstance(role := value.get("role"), str) or role not in _ROLES:
        return False
    return "content" in value or "tool_calls" in value or "function_call" in value


def is_conversation(items: list[Json]) -> bool:
    sample = items[:_SAMPLE]
    return any(is_message(item) or _is_call(item) for item in sample) and all(
        isinstance(item, dict) and ("role" in item or "type" in item) for item in sample
    )


def turn(item: Json, marked: Marked) -> Turn | None:
    """None for what is better shown as plain JSON."""
    if not isinstance(item, dict) or len(item) > _SAMPLE:
        return None
    fields = {key: (value, marked.at(key)) for key, value in item.items()}
    result = Turn(labels=list(marked.labels))

    def take(key: str) -> str:
        value, marks = fields.pop(key)
        result.labels += marks.labels
        return str(value)

    def is_text(key: str) -> bool:
        return key in fields and isinstance(fields[key][0], str)

    def show(form: Form, key: str, value: Json) -> None:
        result.body.append((form, key, value, fields.pop(key)[1]))

    kind = item["type"] if is_text("type") else ""
    if is_text("role"):
        result.heading.append(Piece(take("role"), "speaker", "▌ "))
    elif kind in _TEXT_BLOCKS and is_text("text") and item["text"]:
        take("type")
        show("text", "text", item["text"])
    elif _is_call(item, untyped=True):
        if _wraps_function(item):
            function, marks = fields.pop("function")
            result.labels += marks.labels
            fields = {key: (value, marks.at(key)) for key, value in function.items()} | fields
        result.heading.append(Piece(take("name"), "speaker", "→ "))
        key = "arguments" if "arguments" in fields else "input"
        show("value", key, _parsed(fields[key][0]) if key == "arguments" else fields[key][0])
    elif kind.endswith(("_result", "_call_output")):
        result.heading.append(Piece(take("type"), "speaker", "← "))
    else:
        return None

    if result.heading:
        result.heading += [Piece(f"{key}: {take(key)}", "dim", "  ") for key in ("type", *_IDENTIFIERS) if is_text(key)]
    for key in ("content", "tool_calls", "function_call"):
        value = fields[key][0] if key in fields else None
        if value and key == "content" and isinstance(value, str):
            show("text", key, value)
        elif value and (isinstance(value, list) or _is_call(value, untyped=True)):
            show("parts", key, value)
    for key, (value, _) in list(fields.items()):
        show("member", key, value)
    return result


def _is_call(item: Json, *, untyped: bool = False) -> bool:
    """Inside a message, a name with arguments is a call even with no `type` to say so."""
    if not isinstance(item, dict):
        return False
    if not (untyped or item.get("type") in ("function", "function_call", "tool_use")):
        return False
    return _wraps_function(item) or (isinstance(item.get("name"), str) and ("arguments" in item or "input" in item))


def _wraps_function(item: dict[str, Json]) -> bool:
    function = item.get("function")
    if not isinstance(function, dict) or len(function) > _SAMPLE or function.keys() & item.keys():
        return False
    return isinstance(function.get("name"), str) and "arguments" in function


def _parsed(arguments: Json) -> Json:
    if not isinstance(arguments, str) or len(arguments) > _MAX_ARGUMENTS:
        return arguments
    try:
        value = parse_as_written(arguments)
    except ParseError:
        return arguments  # Broken arguments are what a reviewer needs to see as written.
    return value if isinstance(value, dict) else arguments
