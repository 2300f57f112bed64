"""A model call's messages in no provider's shape, and the words and counts that every format shares."""

import base64
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from evaldocket.formats.json_text import parse
from evaldocket.rubrics.attachments import ENCODED, encoded_in
from evaldocket.rubrics.errors import RecordError
from evaldocket.rubrics.record import tokens_of
from evaldocket.rubrics.values import Json, as_text, at, digest, dumps

TEXT, REFUSAL, REASONING, CALL, RESULT, MEDIA, UNKNOWN = "text", "refusal", "reasoning", "call", "result", "media", "?"

ROLES = (
    dict.fromkeys(("system", "developer"), "system")
    | dict.fromkeys(("user", "human"), "user")
    | dict.fromkeys(("assistant", "ai", "model"), "assistant")
    | dict.fromkeys(("tool", "function"), "tool")
)
_STOPS = {
    "complete": (
        "stop",
        "end_turn",
        "stop_sequence",
        "tool_calls",
        "tool_call",
        "tool_use",
        "function_call",
        "completed",
    ),
    "truncated": (
        *("length", "model_length", "max_tokens", "max_output_tokens", "model_context_window_exceeded", "incomplete"),
        *("pause_turn", "compaction"),
    ),
    # The provider withheld or disowned the answer. That counts against validity, as an error would not.
    "refusal": (
        *("content_filter", "content-filter", "content_filtered", "function_call_filter", "schema_enforcement_failed"),
        *("guardrail_intervened", "safety", "recitation", "prohibited_content", "blocklist", "spii", "sensitive"),
    ),
    "error": ("abort", "server_timeout", "insufficient_system_resource"),
    "crash": (),
}
_MEDIA = ("image", "audio", "video", "file", "document", "blob", "uri")
# Keys beside a message's content, or a row's text, that hold or name such things.
_ATTACHED = {f"{each}{end}" for each in (*_MEDIA[:-1], "pdf", "attachment") for end in ("", "s", "_url", "_urls")}
_ATTACHED = _ATTACHED - {"document", "documents"} | {"experimental_attachments", "image_path", "file_path", "ocr"}


@dataclass
class Part:
    kind: str
    value: Json = None  # A text, a call's arguments as they were written, or a result.
    name: Json = None  # Of a tool, or of a part's unknown type.
    id: Json = None  # Joins a call and its result.
    error: Json = None
    hosted: bool = False  # The provider ran this tool itself, within its turn.
    aside: bool = False  # Text on the way to the answer, and no part of it.
    free_text: bool = False  # A call's input is not JSON.
    files: Sequence[str] = ()  # The images and PDFs in it, as data URIs.


@dataclass
class Message:
    role: str  # A kind of step.
    parts: list[Json]  # A format may leave a part as it was written, since tracers mix formats. `wire` reads those.
    stop: str | None = None
    tokens: dict[str, int] | None = None
    name: str | None = None  # The role as written, where it is unknown.
    continues: bool = False  # It is an item of the same turn as the message before it.


@dataclass
class Reply:
    """What one call gave: its first choice, as one message."""

    message: Message
    model: Json = None
    choices: int = 1
    error: str = ""

    @property
    def stop(self) -> str | None:
        refused = any(part.kind == REFUSAL for part in self.message.parts)
        return "refusal" if refused else self.message.stop

    @property
    def calls(self) -> list[Part]:
        """Those that are left for the application to run."""
        return [part for part in self.message.parts if part.kind == CALL and not part.hosted]

    @property
    def text(self) -> str:
        """Its last words: not those before a tool that the provider ran, nor commentary."""
        parts: list[Part] = self.message.parts
        start = max((n for n, part in enumerate(parts) if part.hosted), default=0)
        words = [[part for part in some if part.kind in (TEXT, REFUSAL, MEDIA)] for some in (parts[start:], parts)]
        said = [part for part in words[0] if part.kind == REFUSAL] or words[0] or words[1]
        return self.error or joined([part for part in said if not part.aside] or said, "")

    def response(self, *, named: bool = False) -> str:
        """The raw response. A call's arguments stand for the text, and with `named` its name too."""
        if not (calls := self.calls) or self.stop == "refusal":
            return self.text
        if not named:
            return payload([each.value for each in calls], "")
        given = [
            dumps(each.value) if each.free_text or not isinstance(each.value, str) else each.value for each in calls
        ]
        made = [f'{{"name": {dumps(each.name)}, "arguments": {text}}}' for each, text in zip(calls, given, strict=True)]
        return f"[{', '.join(made)}]" if made[1:] else made[0]


def payload(arguments: list[Json], text: str) -> str:
    """A tool call's arguments are the answer. Several stand one after another, which strict parsing then reports."""
    return "\n".join(each if isinstance(each, str) else dumps(each) for each in arguments) if arguments else text


def joined(parts: list[Part], between: str) -> str:
    """A mark for an image stands on a line of its own."""
    said = [part for part in parts if part.value]
    gaps = ["\n" if MEDIA in (a.kind, b.kind) else between for a, b in pairwise(said)]
    return "".join(gap + part.value for gap, part in zip(["", *gaps], said, strict=False))


def decoded(value: Json) -> Json:
    """The object or list that a text spells in JSON. Anything else is returned as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(json.JSONDecodeError, RecordError):
            return parse(value)
    return value


def first_of(value: dict[str, Json], *keys: str) -> Json:
    return next((value[key] for key in keys if value.get(key) is not None), None)


def listed(content: Json) -> list[Json]:
    return content if isinstance(content, list) else [] if content is None else [as_text(content)]


def result(output: Json, *, failed: object, id: Json, name: Json = None, hosted: bool = False) -> Part:
    return Part(RESULT, output, name, id, bool(failed) or None, hosted)


def stop_of(reason: Json) -> str | None:
    """Our word for a provider's. Gemini adds its grounds, as in `content_filter: RECITATION`."""
    word = str(reason).partition(":")[0].strip().lower()
    return next((stop for stop, words in _STOPS.items() if word == stop or word in words), None)


def tokens_in(usage: Json) -> dict[str, int] | None:
    """A record's `tokens`, from a reply's usage. OpenAI's input includes the cached tokens; Anthropic's does not."""

    def count(*paths: str) -> int:
        return next((n for path in paths if type(n := at(usage, path.split("."))) is int and n > 0), 0)

    if not isinstance(usage, dict):
        return None
    read = first_of(usage, "prompt_tokens", "input_tokens", "inputTokens", "promptTokenCount")
    written = first_of(usage, "completion_tokens", "output_tokens", "outputTokens", "candidatesTokenCount")
    if not (counts := tokens_of({"input": read, "output": written})):
        return None
    details = ("prompt_tokens_details", "input_tokens_details", "input_token_details")
    reads = count(*(f"{each}.{key}" for each in details for key in ("cached_tokens", "cache_read")))
    reads = reads or count("prompt_cache_hit_tokens", "cached_tokens", "cache_read_input_tokens")
    keys = ("cache_write_tokens", "cache_creation_tokens", "cache_creation")
    writes = count(*(f"{each}.{key}" for each in details for key in keys), "cache_creation_input_tokens")
    for_an_hour = min(count("cache_creation.ephemeral_1h_input_tokens"), writes)
    beside = reads + writes > counts[0] or usage.keys().isdisjoint(("prompt_tokens", "total_tokens", *details))
    whole = counts[0] + (reads + writes) * beside
    # Gemini and xAI bill thinking as output, and show it only in the total.
    output = max(counts[1], count("total_tokens", "totalTokenCount") - whole)
    cached = {"cache_read": reads, "cache_write": writes - for_an_hour, "cache_write_1h": for_an_hour}
    return {"input": whole, "output": output} | {name: each for name, each in cached.items() if each}


def medium_of(part: dict[str, Json]) -> str | None:
    words = as_text(part.get("type", "")).split("_")
    return next((each for each in _MEDIA if each in words), None)


def mark_of(medium: str, content: Json) -> str:
    """The text that stands for something left out. It holds a digest, so that two scans are never one input."""
    if isinstance(content, dict):  # Where a provider's cache ends says nothing of the content.
        content = {key: value for key, value in content.items() if key != "cache_control" and value is not None}
    return f"[{medium} {base64.b32encode(digest(content)[:10]).decode().lower()}]"


def files_in(value: Json) -> list[str]:
    """The images and PDFs whose bytes stand in a part, or anywhere below it, each as a data URI."""
    if (text := encoded_in(value) or (value if isinstance(value, str) else "")) and ENCODED.match(text[:200]):
        return [f"data:;base64,{text}"]
    below = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [found for each in below for found in files_in(each)]


def parts_attached_to(holder: dict[str, Json]) -> list[Part]:
    held = [(key.lower(), value) for key, value in sorted(holder.items()) if value and key.lower() in _ATTACHED]
    return [Part(MEDIA, mark_of(key, value), files=files_in(value)) for key, value in held]


def attached_to(holder: dict[str, Json]) -> list[str]:
    """A mark for each of its keys that holds images, sounds or files, as Ollama's `images` does."""
    return [part.value for part in parts_attached_to(holder)]


def with_marks(value: Json, marks: list[str]) -> Json:
    """An input that is told apart by what came with it."""
    if not marks:
        return value
    if isinstance(value, str):
        return "\n".join(filter(None, [value, *marks]))
    return (value if isinstance(value, dict) else {"input": value}) | {"attached": marks}
