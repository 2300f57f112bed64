"""LangChain's messages, in each way that they are dumped, and the results and states that hold them."""

from evaldocket.formats.wire import chat_completions, responses
from evaldocket.formats.wire.messages import CALL, REFUSAL, ROLES, Message, Part, first_of, result, stop_of
from evaldocket.rubrics.values import Json, as_text


def message(value: dict[str, Json]) -> Message | None:
    if "lc" in value and isinstance(value.get("kwargs"), dict):
        named = as_text(value.get("id")).rpartition('"')[0].rpartition('"')[2]  # The last of a path to its class.
        value = {"type": named, "content": None} | value["kwargs"]
    elif value.keys() == {"type", "data"} and isinstance(value["data"], dict):
        value = {"type": value["type"]} | value["data"]
    role = value.get("role") or as_text(value.get("type")).lower().removesuffix("chunk").removesuffix("message")
    extra, metadata = (value.get(key) or {} for key in ("additional_kwargs", "response_metadata"))
    if "content" not in value or not ((extra or metadata) if "role" in value else role in ROLES):
        return None
    # A call whose arguments did not parse was made all the same.
    calls = [*(value.get("tool_calls") or ()), *(value.get("invalid_tool_calls") or ())]
    kept = {key: extra[key] for key in ("tool_calls", "function_call", "reasoning_content") if extra.get(key)}
    found = chat_completions.message(value | kept | {"role": role} | ({"tool_calls": calls} if calls else {}))
    if found:
        found.parts += [Part(REFUSAL, extra["refusal"])] if extra.get("refusal") else []
        reason = first_of(metadata, "stop_reason", "stopReason", "finish_reason", "done_reason")
        found.stop = found.stop or responses.ending(metadata)[0] or stop_of(reason)
    return found


def part(value: dict[str, Json]) -> list[Part] | None:
    """Its standard content blocks."""
    kind = value.get("type")
    if kind in ("server_tool_call", "invalid_tool_call") and "args" in value:
        return [Part(CALL, value["args"], value.get("name"), value.get("id"), hosted=kind == "server_tool_call")]
    if kind == "server_tool_result":
        failed = value.get("status") == "error"
        return [result(value.get("output"), failed=failed, id=value.get("tool_call_id"), hosted=True)]
    return None


def choices(body: dict[str, Json]) -> list[Json] | None:
    """Those for the first prompt of an LLMResult."""
    found, listed = body.get("generations"), []
    found = found[0] if found and isinstance(found, list) and isinstance(found[0], list) else found
    if not (isinstance(found, list) and all(isinstance(e, dict) and e.keys() & {"message", "text"} for e in found)):
        return None
    for each in found:
        why = {"finish_reason": (each.get("generation_info") or {}).get("finish_reason")}
        written = each.get("message") or {"role": "assistant", "content": each["text"]}
        listed.append(written | ({"kwargs": why | written["kwargs"]} if "kwargs" in written else why))
    return listed
