"""OpenAI's Responses API, where reasoning, calls and results are items that stand among the messages."""

from evaldocket.formats.wire.messages import (
    CALL,
    REASONING,
    TEXT,
    Message,
    Part,
    decoded,
    files_in,
    first_of,
    listed,
    mark_of,
    result,
    stop_of,
)
from evaldocket.rubrics.values import Json, as_text

_OWN_TOOLS = ("function_call", "custom_tool_call")
_NO_TURN = ("mcp_list_tools", "mcp_approval_request", "mcp_approval_response", "item_reference", "compaction")


def message(value: dict[str, Json]) -> Message | None:
    kind = as_text(value.get("type"))
    if kind == "message" and "role" not in value:
        return Message("assistant", listed(value.get("content")), stop_of(value.get("status")))
    if value.get("role") == "assistant" and (value.get("phase") == "commentary" or value.get("status") == "incomplete"):
        is_aside = value.get("phase") == "commentary"
        parts = [
            Part(TEXT, text, aside=is_aside) if (text := _text_of(each)) is not None else each
            for each in listed(value.get("content"))
        ]
        return Message("assistant", parts, stop_of(value.get("status")))
    if "role" not in value and (kind.endswith(("_call", "_call_output")) or kind in ("reasoning", *_NO_TURN)):
        role = "tool" if kind.endswith("_output") else "other" if kind in _NO_TURN else "assistant"
        return Message(role, [value], "truncated" if value.get("status") == "incomplete" else None, continues=True)
    return None


def part(value: dict[str, Json]) -> list[Part] | None:
    kind, failed = as_text(value.get("type")), value.get("status") == "failed"
    if kind == "reasoning":
        return [
            Part(
                REASONING, first_of(value, "text", "reasoning") or value.get("summary") or decoded(value.get("content"))
            )
        ]
    if kind.endswith("_call_output"):
        return [result(value.get("output"), failed=failed, id=first_of(value, "call_id", "id"))]
    if not kind.endswith("_call") or kind in ("tool_call", "server_tool_call", "invalid_tool_call"):
        return None
    given = first_of(value, "arguments", "input", "action", "actions", "operation", "queries", "code")
    name, call_id = value.get("name") or kind.removesuffix("_call"), first_of(value, "call_id", "id")
    # Only a call that the application must answer has an id to answer it by.
    if kind in _OWN_TOOLS or "call_id" in value:
        return [Part(CALL, given, name, call_id, free_text=kind == "custom_tool_call")]
    got = first_of(value, "output", "outputs", "results")
    if got is None and value.get("result") is not None:  # Such as an image that it drew.
        got = mark_of("result", value["result"])
    ended = result(value.get("error") or got, failed=failed or value.get("error"), id=call_id, name=name, hosted=True)
    ended.files = files_in(value.get("result"))
    return [Part(CALL, given, name, call_id, hosted=True), ended]


def ending(body: dict[str, Json]) -> tuple[str | None, str]:
    """Why a response stopped, and its error. LangChain keeps the same keys in a message's metadata."""
    status = body.get("status")
    if status == "incomplete":
        return stop_of((body.get("incomplete_details") or {}).get("reason")) or "truncated", ""
    if status in ("failed", "cancelled", "in_progress", "queued"):
        return "error", as_text((body.get("error") or {}).get("message") or status)
    return stop_of(status), ""


def _text_of(value: Json) -> Json:
    return value.get("text") if isinstance(value, dict) else value
