"""A provider's response body as a raw response and why it stopped. Raises LookupError where it holds none."""

from evaldocket.rubrics.record import tokens_of
from evaldocket.rubrics.values import Json, at, dumps

_STOPS = {
    "complete": ("stop", "end_turn", "stop_sequence", "tool_calls", "tool_use", "function_call"),
    "truncated": ("length", "model_length", "max_tokens", "model_context_window_exceeded", "pause_turn", "compaction"),
    # The provider withheld or disowned the answer. That counts against validity, as an error would not.
    "refusal": ("content_filter", "function_call_filter", "schema_enforcement_failed"),
    "error": ("abort", "server_timeout", "insufficient_system_resource"),
}


def stop_of(reason: Json) -> str | None:
    """Our word for a provider's. Gemini adds its grounds, as in `content_filter: RECITATION`."""
    word = str(reason).partition(":")[0].strip().lower()
    return next((stop for stop, words in _STOPS.items() if word == stop or word in words), None)


def openai_reply(body: Json) -> tuple[str, str]:
    choice = body["choices"][0]
    stop = stop_of(choice.get("finish_reason")) or "complete"
    message = choice["message"] if stop == "complete" else choice.get("message") or {}
    if message.get("refusal"):
        return message["refusal"], "refusal"
    calls = [call.get("function") or {"arguments": call["custom"]["input"]} for call in message.get("tool_calls") or []]
    content = message.get("content") or ""
    text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
    return payload([call["arguments"] for call in calls], text), stop


def anthropic_reply(body: Json) -> tuple[str, str]:
    blocks = body["content"]
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    calls = [block["input"] for block in blocks if block["type"] == "tool_use"]
    return payload(calls, text), stop_of(body.get("stop_reason")) or "complete"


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


def tokens_in(usage: Json) -> dict[str, int] | None:
    """A record's `tokens`, from a reply's usage. OpenAI's input includes the cached tokens; Anthropic's does not."""

    def count(*paths: str) -> int:
        return next((n for path in paths if type(n := at(usage, path.split("."))) is int and n > 0), 0)

    if not isinstance(usage, dict):
        return None
    chat = "prompt_tokens" in usage
    read, written = map(
        usage.get, ("prompt_tokens", "completion_tokens") if chat else ("input_tokens", "output_tokens")
    )
    if not (counts := tokens_of({"input": read, "output": written})):
        return None
    details = "prompt_tokens_details" if chat else "input_tokens_details"
    reads = count(f"{details}.cached_tokens", "prompt_cache_hit_tokens", "cached_tokens", "cache_read_input_tokens")
    writes = count(f"{details}.cache_write_tokens", f"{details}.cache_creation_tokens", "cache_creation_input_tokens")
    for_an_hour = min(count("cache_creation.ephemeral_1h_input_tokens"), writes)
    beside = reads + writes > counts[0] or not (chat or details in usage)
    cached = {"cache_read": reads, "cache_write": writes - for_an_hour, "cache_write_1h": for_an_hour}
    whole = {"input": counts[0] + (reads + writes) * beside, "output": counts[1]}
    return whole | {name: each for name, each in cached.items() if each}


def payload(arguments: list[Json], text: str) -> str:
    """A tool call's arguments are the answer. Several stand one after another, which strict parsing then reports."""
    return "\n".join(each if isinstance(each, str) else dumps(each) for each in arguments) if arguments else text
