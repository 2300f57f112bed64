"""From chat messages to steps, whichever of OpenAI's, Anthropic's, OpenTelemetry's or LangChain's shapes they have."""

import base64
import json
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import TypeAlias

from evaldocket.formats.json_text import parse
from evaldocket.rubrics.errors import RecordError
from evaldocket.rubrics.record import PARALLEL
from evaldocket.rubrics.values import Json, as_text, canonical, digest

Step: TypeAlias = dict[str, Json]

_KINDS = (
    dict.fromkeys(("system", "developer"), "system")
    | dict.fromkeys(("user", "human"), "user")
    | dict.fromkeys(("assistant", "ai", "model"), "assistant")
    | dict.fromkeys(("tool", "function"), "tool")
)
_GIVERS = ("system", "user")
_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "function_call", "custom_tool_call", "mcp_call")
_RESULTS = ("tool_result", "tool_call_response", "_call_output")  # How their types end.
_THOUGHTS = ("thinking", "reasoning", "redacted_thinking")
_TEXTS = ("text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal")
_MEDIA = ("image", "audio", "video", "file", "document", "blob", "uri")
# Keys beside a message's content, or a row's text, that hold or name such things.
_ATTACHED = {f"{each}{end}" for each in (*_MEDIA[:-1], "pdf", "attachment") for end in ("", "s", "_url", "_urls")}
_ATTACHED = _ATTACHED - {"document", "documents"} | {"experimental_attachments", "image_path", "file_path", "ocr"}
_NO_ROLE = "Messages with an unknown role, which were kept as other steps"
_NOT_KEPT = "Images, sounds and files that were left out, each with a mark such as [image DIGEST] in its place"


def decoded(value: Json) -> Json:
    """The object or list that a text spells in JSON. Anything else is returned as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(json.JSONDecodeError, RecordError):
            return parse(value)
    return value


def first_of(value: dict[str, Json], *keys: str) -> Json:
    return next((value[key] for key in keys if value.get(key) is not None), None)


def mark_of(medium: str, content: Json) -> str:
    """The text that stands for something left out. It holds a digest, so that two scans are never one input."""
    if isinstance(content, dict):  # Where a provider's cache ends says nothing of the content.
        content = {key: value for key, value in content.items() if key != "cache_control" and value is not None}
    return f"[{medium} {base64.b32encode(digest(content)[:10]).decode().lower()}]"


def attached_to(holder: dict[str, Json]) -> list[str]:
    """A mark for each of its keys that holds images, sounds or files, as Ollama's `images` does."""
    return [mark_of(key.lower(), value) for key, value in sorted(holder.items()) if value and key.lower() in _ATTACHED]


def with_marks(value: Json, marks: list[str]) -> Json:
    """An input that is told apart by what came with it."""
    if not marks:
        return value
    if isinstance(value, str):
        return "\n".join(filter(None, [value, *marks]))
    return (value if isinstance(value, dict) else {"input": value}) | {"attached": marks}


def unwrapped(message: Json) -> Json:
    """A message without what LangChain, or a completion's choice, puts around it."""
    if not isinstance(message, dict) or "role" in message:
        return message
    if isinstance(message.get("message"), dict):
        return unwrapped(message["message"])
    if "lc" in message and isinstance(message.get("kwargs"), dict):
        named = as_text(message.get("id")).rpartition('"')[0].rpartition('"')[2]  # The last of a path to its class.
        return {"type": named.removesuffix("Chunk").removesuffix("Message").lower()} | message["kwargs"]
    if message.keys() == {"type", "data"} and isinstance(message["data"], dict):
        return {"type": message["type"]} | message["data"]
    return message


def _role(written: Json) -> str:
    return unicodedata.normalize("NFKC", as_text(written)).strip(" .").lower()


def _kind(message: Json) -> str | None:
    if not isinstance(message, dict):
        return None
    if "role" in message:
        said = message.keys() & {"content", "parts", "contents", "tool_calls", "function_call", "refusal"}
        return _KINDS.get(_role(message["role"]), "other") if said or len(message) == 1 else None
    return _KINDS.get(_role(message.get("type"))) if "content" in message else None


def _is_item(value: Json) -> bool:
    """Whether it is one of the roleless items that the Responses API puts among messages."""
    kind = as_text(value.get("type")) if isinstance(value, dict) else ""
    return kind.endswith(("_call", "_call_output")) or kind == "reasoning"


def is_chat(value: Json) -> bool:
    """Whether this is a list of messages. It may hold other objects too, as long as they are the few."""
    if not (isinstance(value, list) and all(isinstance(each, dict) for each in value)):
        return False
    return 2 * sum(_kind(unwrapped(each)) not in (None, "other") or _is_item(each) for each in value) >= len(value) > 0


def messages_in(value: Json) -> list[Json] | None:
    """The messages of a model's request or reply, or None if it has another shape."""
    if isinstance(value, list):
        return value if is_chat(value) else messages_in(value[0]) if len(value) == 1 else None
    if not isinstance(value, dict):
        return None
    if _kind(unwrapped(value)):
        return [value]
    for key in ("messages", "input", "output", "choices", "generations"):
        if found := messages_in(value.get(key)):
            system = first_of(value, "system", "instructions") if key in ("messages", "input") else None
            return [{"role": "system", "content": system}] * bool(system) + (found[:1] if key == "choices" else found)
    return None


def passages(documents: Json) -> list[Json]:
    """Retrieved documents as contexts. One whose text cannot be found is shown whole."""
    if isinstance(documents, dict):
        documents = first_of(documents, "documents", "output", "results") or documents
    return [_passage(each) for each in (documents if isinstance(documents, list) else [documents]) if each is not None]


def _passage(document: Json) -> Json:
    text = first_of(document, "text", "page_content", "content") if isinstance(document, dict) else None
    if not isinstance(text, str):
        return as_text(document)
    metadata = decoded(document.get("metadata"))
    facts = (metadata if isinstance(metadata, dict) else {}) | {k: v for k, v in document.items() if v is not None}
    # A passage's file is where its text came from, and that text is here.
    text = with_marks(text, [each for each in attached_to(document) if not each.startswith(("[file", "[pdf"))])
    known = {"id": first_of(facts, "id", "doc_uri", "source"), "text": text, "score": facts.get("score")}
    return {key: value for key, value in known.items() if value is not None}


class Transcript:
    """Steps in order. A tool's call and its result are one step, and keep no id, which would differ on every run."""

    def __init__(self, messages: Iterable[Json] = ()) -> None:
        self.steps: list[Step] = []
        self.remarks: list[str] = []
        self.refused = False  # The last answer is one that the provider marked as a refusal.
        self._waiting: list[tuple[Json, Step]] = []  # Calls with no result yet, and their ids.
        self._ids: dict[int, Json] = {}  # Of every call, by its step's identity.
        self._together = False  # The next call was asked for with the last one.
        self._marks: list[str] = []  # Of what was given to the model, and is not text.
        self.extend(messages)

    def question(self, otherwise: Json = None) -> Json:
        """The user's first words, with a mark for each image, file or unknown part that was given elsewhere."""
        first = next(iter(self.said("user")), "" if self._marks else otherwise)
        return with_marks(first, [each for each in dict.fromkeys(self._marks) if each not in as_text(first)])

    def said(self, kind: str) -> list[Json]:
        return [step["output"] for step in self.steps if step["kind"] == kind and "output" in step]

    def answer(self) -> Json:
        """The assistant's last words, else its last call, else None."""
        calls = [{"name": s.get("name"), "arguments": s.get("input")} for s in self.steps if s["kind"] == "tool"]
        return next(reversed(self.said("assistant") or calls), None)

    def add(self, kind: str, **fields: Json) -> Step:
        self.steps.append({"kind": kind} | {key: value for key, value in fields.items() if value is not None})
        return self.steps[-1]

    def call(self, name: Json, arguments: Json, call_id: Json = None) -> None:
        self._waiting.append((call_id, step := self.add("tool", name=name, input=decoded(arguments))))
        self._ids[id(step)] = call_id
        if self._together:
            step[PARALLEL] = True
        self._together = True

    def result(
        self, output: Json, error: Json = None, *, call_id: Json = None, name: Json = None, arguments: Json = None
    ) -> Step:
        """Gives a waiting call its result. Ids may be reused or missing, and parallel results come in any order."""
        self._together = False
        fitting = [each for each in self._waiting if call_id is not None and each[0] == call_id] or [
            each for each in self._waiting if None in (call_id, each[0]) and name in (None, each[1].get("name"))
        ]
        alike = (each for each in fitting if arguments is not None and _given(each[1].get("input"), arguments))
        if found := next(alike, fitting[0] if fitting else None):
            self._waiting = [each for each in self._waiting if each is not found]
        step = found[1] if found else self.add("tool", name=name)
        if isinstance(arguments, dict) or (arguments is not None and "input" not in step):
            step["input"] = arguments
        if output is not None and output != error:
            step["output"] = decoded(output)
        if error:
            step["error"] = error
        return step

    def extend(self, messages: Iterable[Json]) -> None:
        for message in map(unwrapped, messages):
            if (kind := _kind(message)) is None:
                self._part("other", message, [])
            elif kind == "tool" and "parts" not in message and not _holds_results(message.get("content")):
                self._result(message)
            else:
                self._together = False
                self._turn(kind, message)
                self._together = False

    def catch_up(self, history: Iterable[Json]) -> None:
        """Takes what is new in a model's request, which repeats the conversation so far."""
        told, met, mine = Transcript(history), Counter[str](), defaultdict(list)
        for step in self.steps:
            mine[_likeness(step)].append(step)
        # What was retrieved for the first request was retrieved because of the question in it.
        earlier, self.steps = ([], self.steps) if self.said("user") else (self.steps, [])
        for step in told.steps:
            met[likeness := _likeness(step)] += 1
            call_id = told._ids.get(id(step))
            if any(call_id is not None and call_id == waiting for waiting, _ in self._waiting):
                self.result(step.get("output"), step.get("error"), call_id=call_id)
            elif met[likeness] > len(mine[likeness]):
                self.steps.append(step)
            elif call_id is None and any(each is mine[likeness][met[likeness] - 1] for _, each in self._waiting):
                self.result(step.get("output"), step.get("error"), name=step.get("name"))
            elif PARALLEL in step:  # Known so far only from the tool's own span.
                mine[likeness][met[likeness] - 1][PARALLEL] = True
        self._marks += told._marks
        self._together = False
        if earlier:
            asked = [place for place, step in enumerate(self.steps, 1) if step["kind"] == "user"]
            self.steps[(at := asked[-1] if asked else len(self.steps)) : at] = earlier
        self.remarks += (Counter(told.remarks) - Counter(self.remarks)).elements()

    def _turn(self, kind: str, message: dict[str, Json]) -> None:
        content, texts = first_of(message, "content", "parts", "contents"), list[str]()
        before, name = len(self.steps), as_text(message["role"]) if kind == "other" else None
        self.remarks += [_NO_ROLE] * (kind == "other")
        self.refused &= kind != "assistant"
        for part in content if isinstance(content, list) else [] if content is None else [as_text(content)]:
            self._part(kind, part, texts)
        for mark in attached_to(message):
            self._part(kind, mark, texts)
            self._marks += [mark] * (kind != "assistant")
            self.remarks.append(_NOT_KEPT)
        if message.get("refusal"):
            self._part(kind, {"type": "refusal", "refusal": message["refusal"]}, texts)
        self._say(kind, texts, name)
        self.refused |= message.get("stop_reason") == "refusal"
        # LangChain lists Anthropic's calls twice: among the parts, and here.
        made = [self._ids.get(id(step)) for step in self.steps[before:]]
        for call in message.get("tool_calls") or filter(None, [message.get("function_call")]):
            if call.get("id") is None or call["id"] not in made:
                self._call(call | (first_of(call, "function", "custom") or {}))

    def _say(self, kind: str, texts: list[str], name: str | None = None) -> None:
        if text := "\n".join(filter(None, texts)):
            self.add(kind, name=name, output=text)
        texts.clear()

    def _part(self, kind: str, part: Json, texts: list[str]) -> None:
        if (text := self._text(part)) is not None and (kind != "other" or isinstance(part, str)):
            texts.append(text)
            self._marks += [text] * (kind in _GIVERS and _medium(part) is not None)
            self.refused |= isinstance(part, dict) and part.get("type") == "refusal"
            return
        self._say(kind, texts)
        form = as_text(part.get("type", "")) if isinstance(part, dict) else ""
        if form.endswith(_RESULTS):
            self._result(part)
        elif form in _CALLS and part.get("output") is None and not part.get("error"):
            self._call(part)
        elif form in _CALLS or form.endswith("_call"):  # A tool that the provider ran itself.
            given, got = first_of(part, "arguments", "action", "queries", "code"), first_of(part, "output", "results")
            name, self._together = part.get("name") or form.removesuffix("_call"), False
            if got is None and part.get("result") is not None:  # Such as an image that it drew.
                got = mark_of("result", part["result"])
            self.add("tool", name=name, input=decoded(given), output=decoded(got), error=part.get("error"))
        elif form in _THOUGHTS:
            thought = self._flat(part.get("thinking") or part.get("summary") or part.get("content"))
            self.add("other", name="reasoning", output=thought or None)
        else:
            # Later on, an unknown part may be a tool's result, which is no part of the question.
            if kind in _GIVERS and all(step["kind"] in (*_GIVERS, "other") for step in self.steps):
                self._marks.append(mark_of(form or "part", part))
            self.add("other", name=form or None, output=part if text is None else text)

    def _text(self, part: Json) -> str | None:
        if not isinstance(part, dict):
            return part if isinstance(part, str) else None
        form = as_text(part.get("type", "text"))
        if form in _TEXTS and isinstance(text := first_of(part, "text", "content", "refusal"), str):
            return text
        if medium := _medium(part):
            self.remarks.append(_NOT_KEPT)
            return mark_of(medium, part)
        return None

    def _flat(self, content: Json) -> Json:
        """Parts as one text, where they are all text."""
        if not (content and isinstance(content, list) and all(isinstance(e, dict) and "type" in e for e in content)):
            return content
        texts = [text for text in map(self._text, content) if text is not None]
        return "\n".join(texts) if len(texts) == len(content) else content

    def _call(self, call: dict[str, Json]) -> None:
        self.call(call.get("name"), first_of(call, "arguments", "args", "input"), first_of(call, "call_id", "id"))

    def _result(self, result: dict[str, Json]) -> None:
        output = self._flat(first_of(result, "content", "output", "response", "result"))
        # OpenAI's shapes have no flag for a failure, and "Error: …" is what agents' loops write in its place.
        failed = result.get("is_error") or result.get("status") == "error" or as_text(output).startswith("Error:")
        own_id = result.get("id") if result.get("type") == "tool_call_response" else None
        call_id = first_of(result, "tool_call_id", "tool_use_id", "call_id") or own_id
        error = (as_text(output) if output else "error") if failed else None
        self.result(output, error, call_id=call_id, name=result.get("name"))


def _medium(part: Json) -> str | None:
    words = as_text(part.get("type", "")).split("_") if isinstance(part, dict) else []
    return next((each for each in _MEDIA if each in words), None)


def _holds_results(content: Json) -> bool:
    return isinstance(content, list) and any(
        isinstance(part, dict) and as_text(part.get("type")).endswith(_RESULTS) for part in content
    )


def _given(asked: Json, arguments: Json) -> bool:
    """Whether a tool ran with what a call asked for. Some tracers log a lone argument without its name."""
    return bool(asked == arguments or (isinstance(asked, dict) and list(asked.values()) == [arguments]))


def _likeness(step: Step) -> str:
    said = None if step["kind"] == "tool" else step.get("output")
    return f"{step['kind']} {step.get('name')} {said if isinstance(said, str) else canonical(said)}"
