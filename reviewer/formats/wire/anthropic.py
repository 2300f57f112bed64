"""Anthropic's Messages, where thinking, calls and results are blocks of a message's content."""

from evaldocket.formats.wire.messages import CALL, REASONING, Part, decoded, first_of, result
from evaldocket.rubrics.values import Json, as_text


def part(value: dict[str, Json]) -> list[Part] | None:
    kind = as_text(value.get("type"))
    if kind in ("thinking", "redacted_thinking"):
        return [Part(REASONING, first_of(value, "thinking", "content", "text"))]
    if kind in ("tool_use", "server_tool_use", "mcp_tool_use"):
        called = value | (value.get("function") or {})  # OpenInference writes it as OpenAI would.
        given = first_of(called, "input", "arguments")
        if not given and called.get("partial_json"):  # LangChain leaves a streamed call so.
            given = called["partial_json"]
        return [Part(CALL, given, called.get("name"), called.get("id"), hosted=kind != "tool_use")]
    if not kind.endswith("tool_result") or "tool_call_id" in value:
        return None
    if "tool_use_id" not in value and isinstance(whole := decoded(value.get("text")), dict):
        value = whole  # OpenInference keeps a block that it does not know as text.
    content = value.get("content")
    broke = isinstance(content, dict) and as_text(content.get("type")).endswith("_error")
    output = content.get("error_code", content) if broke and isinstance(content, dict) else content
    failed, call_id = broke or value.get("is_error"), value.get("tool_use_id")
    return [result(output, failed=failed, id=call_id, name=value.get("name"), hosted=kind != "tool_result")]
