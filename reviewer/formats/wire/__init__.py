"""One reading of a model's request and reply, whichever format they are in and whichever tool logged them.

Each format has a module. Tracers mix them, as in Anthropic's blocks inside LangChain's message, so every format is
asked about every message and every part. A value of a known format with the wrong insides raises LookupError,
TypeError or AttributeError.
"""

from evaldocket.formats.provider_errors import is_filtered
from evaldocket.formats.wire import anthropic, chat_completions, genai, langchain, responses
from evaldocket.formats.wire.messages import (
    CALL,
    MEDIA,
    REASONING,
    REFUSAL,
    RESULT,
    ROLES,
    TEXT,
    UNKNOWN,
    Message,
    Part,
    Reply,
    files_in,
    first_of,
    joined,
    listed,
    mark_of,
    medium_of,
    tokens_in,
)
from evaldocket.rubrics.values import Json, as_text

_CHOICES = ("choices", "candidates")
_TEXTS = ("text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal")


def message(value: Json) -> Message | None:
    if isinstance(value, Message) or not isinstance(value, dict):
        return value if isinstance(value, Message) else None
    if "role" not in value and isinstance(value.get("message"), dict):
        return message(value["message"] | {key: value[key] for key in value.keys() & {"finish_reason"}})
    if found := langchain.message(value) or responses.message(value) or chat_completions.message(value):
        parts, found.parts = [part for each in found.parts for part in _parts(each)], []
        calls = set()
        for part in parts:  # LangChain and OpenInference list a call twice: among the content, and beside it.
            if part.kind != CALL or part.id is None or part.id not in calls:
                found.parts.append(part)
            calls |= {part.id} if part.kind == CALL else set()
    return found


def is_chat(value: Json) -> bool:
    """Whether this is a list of messages. It may hold other objects too, as long as they are the few."""
    if not (isinstance(value, list) and all(isinstance(each, dict) for each in value)):
        return False
    return 2 * sum(bool(found and found.role != "other") for found in map(message, value)) >= len(value) > 0


def conversation(value: Json) -> list[Json] | None:
    """The messages of a request or of an agent's state, with the system prompt first. None for another shape."""
    if isinstance(value, list):
        if value and all(isinstance(each, list) and len(each) == 2 and as_text(each[0]) in ROLES for each in value):
            return [{"role": role, "content": content} for role, content in value]
        return value if is_chat(value) else conversation(value[0]) if len(value) == 1 else None
    if not isinstance(value, dict):
        return None
    if message(value):
        return [value]
    system = first_of(value, "system", "instructions", "system_instruction")
    for key in ("messages", "input", "contents"):
        if found := conversation(value.get(key)):
            return [{"role": "system", "content": system}] * bool(system) + found
    return None


def request(value: Json) -> list[Json] | None:
    """Like `conversation`, for what is known to have gone to a model, and so may be plain text."""
    if found := conversation(value):
        return found
    holder = value if isinstance(value, dict) else {"input": value}
    text = first_of(holder, "input", "prompt", "prompts", "contents", "messages")
    text = text[0] if isinstance(text, list) and len(text) == 1 else text
    return conversation(holder | {"messages": [{"role": "user", "content": text}]}) if isinstance(text, str) else None


def reply(value: Json) -> Reply | None:
    """A response body, or what a tracer kept of one: its message, its choices or its items. None for another shape."""
    body = value if isinstance(value, dict) else {}
    if broken := next((each.get("error") for each in listed(body.get("choices")) if isinstance(each, dict)), None):
        return failure(broken)  # From a gateway that had begun its answer.
    if not all(isinstance(each, dict) for key in _CHOICES if isinstance(body.get(key), list) for each in body[key]):
        return None  # An application's own answer may have such a key.
    choices = chat_completions.choices(body) or langchain.choices(body) or genai.choices(body)
    if choices is None and (is_chat(body.get("output")) or (body.get("output") == [] and "status" in body)):
        items = body["output"]
    elif is_chat(items := choices or (value if isinstance(value, list) else [value])):
        # Whole messages side by side are choices. The Responses API's items have types, and make one turn.
        are_choices = choices or all(
            each.get("type") != "message" and each.get("role") == "assistant" for each in items
        )
        choices, items = (items, items[:1]) if are_choices else (None, items)
    elif error := body.get("error"):
        return failure(error)
    else:
        return None
    read = [message(each) or Message("other", _parts(each)) for each in items]
    if any(each.role == "user" for each in read):
        return None
    stop, error = responses.ending(body) if items is body.get("output") else (None, "")
    stops = [each.stop for each in read if each.stop]
    stop = stop or next((each for each in stops if each != "complete"), next(iter(stops), None))
    tokens = tokens_in(first_of(body, "usage", "usage_metadata", "usageMetadata"))
    tokens = tokens or next((each.tokens for each in read if each.tokens), None)
    stop = "refusal" if error and is_filtered(body.get("error")) else stop
    whole = Message("assistant", [part for each in read for part in each.parts], stop, tokens)
    return Reply(whole, body.get("model"), len(choices or [whole]), error)


def failure(error: Json) -> Reply:
    """From a provider's error. One that its content filter gave is a refusal."""
    inner = error.get("error", error) if isinstance(error, dict) else error
    said = (inner.get("message") if isinstance(inner, dict) else None) or as_text(inner)
    return Reply(Message("assistant", [], "refusal" if is_filtered(error) else "error"), error=as_text(said))


def _parts(value: Json) -> list[Part]:
    if isinstance(value, Part):
        found = [value]
    elif not isinstance(value, dict):
        found = [Part(TEXT if isinstance(value, str) else UNKNOWN, value)]
    else:
        found = anthropic.part(value) or responses.part(value) or genai.part(value) or langchain.part(value) or []
        found = found or [_plain(value)]
    for part in found:
        if part.kind in (RESULT, REASONING):
            part.files = part.files or ([] if isinstance(part.value, str) else files_in(part.value))
            part.value = _flat(part.value)
        # OpenAI's shapes have no flag for a failure, and "Error: …" is what agents' loops write in its place.
        if part.kind == RESULT and (part.error or (isinstance(part.value, str) and part.value.startswith("Error:"))):
            part.error = as_text(part.value) if part.value else "error"
    return found


def _plain(value: dict[str, Json]) -> Part:
    kind = as_text(value.get("type", "text"))
    if kind in _TEXTS and isinstance(text := first_of(value, "text", "content", "refusal"), str):
        return Part(REFUSAL if kind == "refusal" else TEXT, text)
    if medium := medium_of(value):
        return Part(MEDIA, mark_of(medium, value), files=files_in(value))
    return Part(UNKNOWN, value, value.get("type"))


def _flat(content: Json) -> Json:
    """Parts as one text, where they are all text."""
    if not (content and isinstance(content, list) and all(isinstance(each, dict) for each in content)):
        return content
    parts = [_plain(each) for each in content if "type" in each or each.keys() == {"text"}]
    return joined(parts, "\n") if sum(part.kind != UNKNOWN for part in parts) == len(content) else content
