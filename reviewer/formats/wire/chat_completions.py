"""OpenAI's Chat Completions. Its message, a role with content, is also the one that the other formats build on."""

import unicodedata

from evaldocket.formats.wire.messages import (
    CALL,
    REASONING,
    REFUSAL,
    ROLES,
    Message,
    Part,
    first_of,
    listed,
    parts_attached_to,
    result,
    stop_of,
    tokens_in,
)
from evaldocket.rubrics.values import Json, as_text

_SAID = {"content", "parts", "contents", "tool_calls", "function_call", "refusal", "finish_reason", "stop_reason"}


def message(value: dict[str, Json]) -> Message | None:
    if "role" not in value or not (value.keys() & _SAID or value.keys() <= {"role", "name", "tool_call_id"}):
        return None
    role = ROLES.get(unicodedata.normalize("NFKC", as_text(value["role"])).strip(" .").lower(), "other")
    content = first_of(value, "content", "parts", "contents")
    if role == "tool" and "parts" not in value and not _holds_results(content):
        if _is_definition(content) and value.keys() == {"role", "content"}:  # Langfuse lists the tools on offer so.
            return Message(role, [])
        failed, call_id = value.get("is_error") or value.get("status") == "error", value.get("tool_call_id")
        return Message(role, [result(content, failed=failed, id=call_id, name=value.get("name"))])
    thought = first_of(value, "reasoning_content", "reasoning")
    parts = [Part(REASONING, thought)] if thought and isinstance(thought, str) else []
    parts += [*listed(content), *parts_attached_to(value)]
    parts += [Part(REFUSAL, value["refusal"])] if value.get("refusal") else []
    parts += map(call, value.get("tool_calls") or filter(None, [value.get("function_call")]))
    stop = stop_of(first_of(value, "finish_reason", "stop_reason"))
    tokens = tokens_in(first_of(value, "usage", "usage_metadata"))
    return Message(role, parts, stop, tokens, as_text(value["role"]) if role == "other" else None)


def call(value: dict[str, Json]) -> Part:
    called = value | (first_of(value, "function", "custom") or {})
    arguments = first_of(called, "arguments", "args", "input")
    return Part(CALL, arguments, called.get("name"), first_of(called, "call_id", "id"), free_text="custom" in value)


def choices(body: dict[str, Json]) -> list[Json] | None:
    """Each as a message with its finish reason. An older completion has text in place of a message."""
    if not isinstance(found := body.get("choices"), list):
        return None
    return [
        {"role": "assistant", "content": each.get("text"), "finish_reason": each.get("finish_reason")}
        | {key: item for key, item in (each.get("message") or {}).items() if item is not None}
        for each in sorted(found, key=lambda each: each.get("index") or 0)
        if "message" in each
        or ("text" in each and "finish_reason" in each)
        or stop_of(each.get("finish_reason")) not in (None, "complete")
    ]


def _holds_results(content: Json) -> bool:
    types = (as_text(part.get("type")) for part in content if isinstance(part, dict)) if type(content) is list else ()
    return any(each.endswith(("tool_result", "tool_call_response")) for each in types)


def _is_definition(content: Json) -> bool:
    """A function in either provider's shape, or a tool of the provider's own, which has only a type."""
    return isinstance(content, dict) and ("type" in content or bool(content.keys() & {"parameters", "input_schema"}))
