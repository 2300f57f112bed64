"""The parts of OpenTelemetry's GenAI messages, and Gemini's and Bedrock's, which some tracers put among them."""

from evaldocket.formats.wire import chat_completions
from evaldocket.formats.wire.messages import CALL, REASONING, Part, first_of, result
from evaldocket.rubrics.values import Json


def part(value: dict[str, Json]) -> list[Part] | None:
    kind, call_id = value.get("type"), value.get("id")
    if kind == "tool_call":
        return [chat_completions.call(value)]
    if kind == "tool_call_response":
        return [result(first_of(value, "response", "result"), failed=False, id=call_id, name=value.get("name"))]
    if kind == "server_tool_call" and "args" not in value:
        return [Part(CALL, _untyped(value.get(kind)), value.get("name"), call_id, hosted=True)]
    if kind == "server_tool_call_response":
        return [result(_untyped(value.get(kind)), failed=False, id=call_id, hosted=True)]
    if kind is not None:
        return None
    if value.get("thought") is True or "reasoningContent" in value:
        return [Part(REASONING, value.get("reasoningContent", {}).get("reasoningText", value).get("text"))]
    if called := first_of(value, "function_call", "functionCall", "toolUse"):
        return [Part(CALL, first_of(called, "args", "input"), called.get("name"), first_of(called, "id", "toolUseId"))]
    if got := first_of(value, "function_response", "functionResponse", "toolResult"):
        output, call_id = first_of(got, "response", "content"), first_of(got, "id", "toolUseId")
        return [result(output, failed=got.get("status") == "error", id=call_id, name=got.get("name"))]
    return None


def choices(body: dict[str, Json]) -> list[Json] | None:
    if isinstance(candidates := body.get("candidates"), list):
        return [
            {"role": "model", "finish_reason": first_of(each, "finishReason", "finish_reason")}
            | {"parts": (each.get("content") or {}).get("parts")}
            for each in candidates
            if isinstance(each.get("content"), dict) or "finishReason" in each
        ]
    if "stopReason" in body and isinstance(body.get("output"), dict):
        return [body["output"]["message"] | {"finish_reason": body["stopReason"]}]
    return None


def _untyped(details: Json) -> Json:
    return {key: item for key, item in details.items() if key != "type"} if isinstance(details, dict) else details
