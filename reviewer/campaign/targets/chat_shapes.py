"""Messages and tools, written in either provider's shape, in that of the one being called.

Text, tool calls and their results are translated. Anything else, such as an image, is sent as it is.
"""

from contextlib import suppress
from typing import TypeAlias

from evaldocket.campaign.targets.enforcement import enforceable
from evaldocket.formats.wire.messages import decoded
from evaldocket.rubrics.values import Json, as_text

Message: TypeAlias = dict[str, Json]


def openai_messages(messages: list[Message]) -> list[Message]:
    sent = []
    for message in messages:
        calls, results = _blocks(message, "tool_use"), _blocks(message, "tool_result")
        if not (calls or results):
            sent.append(message)
            continue
        sent += [{"role": "tool", "tool_call_id": e["tool_use_id"], "content": e.get("content", "")} for e in results]
        rest = [each for each in message["content"] if each not in calls + results]
        made = [
            {"id": e["id"], "type": "function", "function": {"name": e["name"], "arguments": as_text(e["input"])}}
            for e in calls
        ]
        if rest or made:
            sent.append(message | {"content": rest or None} | ({"tool_calls": made} if made else {}))
    return sent


def anthropic_messages(messages: list[Message]) -> tuple[list[str], list[Message]]:
    """The system prompts, which go apart, and the turns."""
    system, sent, answering = list[str](), list[Message](), False
    for message in messages:
        role, content = message["role"], message.get("content")
        if role in ("system", "developer"):
            system += [each["text"] for each in _parts(content)]
        elif role == "tool":
            if not answering:  # The results of calls that were made together share one turn.
                sent.append({"role": "user", "content": []})
            result = {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": content or ""}
            sent[-1]["content"].append(result)
        elif calls := message.get("tool_calls"):
            sent.append({"role": role, "content": [*_parts(content), *map(_tool_use, calls)]})
        else:
            sent.append({"role": role, "content": content or ""})
        answering = role == "tool"
    return system, sent


def openai_tool(tool: dict[str, Json]) -> dict[str, Json]:
    if (plain := _function(tool, "parameters")) is None:
        return tool
    return {"type": "function", "function": _strict(plain, "parameters", "openai", {})}


def anthropic_tool(tool: dict[str, Json]) -> dict[str, Json]:
    if (plain := _function(tool, "input_schema")) is None:
        return tool
    return _strict({"input_schema": {"type": "object"}} | plain, "input_schema", "anthropic", {})


def notes_on_tools(tools: Json, provider: str) -> dict[str, None]:
    """What the provider will not enforce of the strict tools that a target file spells out."""
    notes: dict[str, None] = {}
    for tool in tools if isinstance(tools, list) else ():
        with suppress(LookupError, TypeError, AttributeError):  # A template, or a mistake that the call reports.
            _strict(_function(tool, "parameters") or {}, "parameters", provider, notes)
    return notes


def _strict(tool: dict[str, Json], key: str, provider: str, notes: dict[str, None]) -> dict[str, Json]:
    return tool | {key: enforceable(tool[key], provider, notes)} if tool.get("strict") and key in tool else tool


def _function(tool: dict[str, Json], schema_key: str) -> dict[str, Json] | None:
    """None for a tool of the provider's own, such as its search."""
    if tool.get("type", "function") != "function":
        return None
    renamed = dict.fromkeys(("parameters", "input_schema"), schema_key)
    return {renamed.get(key, key): value for key, value in tool.get("function", tool).items() if key != "type"}


def _tool_use(call: dict[str, Json]) -> dict[str, Json]:
    called = call["function"]
    return {"type": "tool_use", "id": call["id"], "name": called["name"], "input": decoded(called["arguments"] or {})}


def _parts(content: Json) -> list[Json]:
    return content if isinstance(content, list) else [{"type": "text", "text": content}] if content else []


def _blocks(message: Message, kind: str) -> list[Json]:
    return [each for each in _parts(message.get("content")) if isinstance(each, dict) and each.get("type") == kind]
