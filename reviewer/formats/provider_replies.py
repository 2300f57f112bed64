"""A provider's response body as a raw response and why it stopped. Raises LookupError where it holds none."""

from evaldocket.rubrics.values import Json, dumps

_OPENAI_STOPS = {"length": "truncated", "content_filter": "refusal"}
_ANTHROPIC_STOPS = {"max_tokens": "truncated", "model_context_window_exceeded": "truncated", "refusal": "refusal"}


def openai_reply(body: Json) -> tuple[str, str]:
    choice = body["choices"][0]
    message = choice["message"]
    if message.get("refusal"):
        return message["refusal"], "refusal"
    calls = [call.get("function") or {"arguments": call["custom"]["input"]} for call in message.get("tool_calls") or []]
    content = message.get("content") or ""
    text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
    return payload([call["arguments"] for call in calls], text), _OPENAI_STOPS.get(
        choice.get("finish_reason"), "complete"
    )


def anthropic_reply(body: Json) -> tuple[str, str]:
    blocks = body["content"]
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    calls = [block["input"] for block in blocks if block["type"] == "tool_use"]
    return payload(calls, text), _ANTHROPIC_STOPS.get(body.get("stop_reason"), "complete")


def responses_reply(body: Json) -> tuple[str, str]:
    """OpenAI's Responses API."""
    parts = [part for item in body["output"] if item["type"] == "message" for part in item["content"]]
    if refusals := [part["refusal"] for part in parts if part["type"] == "refusal"]:
        return "".join(refusals), "refusal"
    if body.get("status") not in (None, "completed", "incomplete"):
        return (body.get("error") or {}).get("message") or body["status"], "error"
    calls = [item["arguments"] for item in body["output"] if item["type"] == "function_call"]
    filtered = (body.get("incomplete_details") or {}).get("reason") == "content_filter"
    stop = "refusal" if filtered else "truncated" if body.get("status") == "incomplete" else "complete"
    return payload(calls, "".join(part.get("text", "") for part in parts)), stop


def payload(arguments: list[Json], text: str) -> str:
    """A tool call's arguments are the answer. Several stand one after another, which strict parsing then reports."""
    return "\n".join(each if isinstance(each, str) else dumps(each) for each in arguments) if arguments else text
