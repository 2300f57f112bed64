"""Targets behind OpenAI's and Anthropic's APIs: their requests, their replies, and what their errors mean."""

import json
import os
import re
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from email.utils import parsedate_to_datetime
from importlib import import_module
from typing import Any, ClassVar, Self, TypeAlias

from evaldocket.formats import wire
from evaldocket.formats.provider_errors import is_filtered
from evaldocket.formats.transcript import Transcript
from evaldocket.formats.wire.messages import REASONING, decoded
from evaldocket.rubrics.case_files import Files
from evaldocket.rubrics.values import Json, as_text
from evaldocket.runner.targets.answer import Answer
from evaldocket.runner.targets.attachments import Parts, anthropic_part, openai_part
from evaldocket.runner.targets.config import ModelEntry
from evaldocket.runner.targets.prompts import Asked, Templates
from evaldocket.runner.targets.strict_schema import enforceable
from evaldocket.runner.targets.target import CallError, TargetError, refuse_placeholders

# What a provider's error means: wait and retry, give up this input, or stop until something is fixed.
#
# The status and the error's code decide. Its words count only where a provider is known to send no code.

# No input sets these. A gateway may add one that the target file does not send.
SETTINGS = {"schema", "response_format", "temperature", "top_p", "max_tokens", "max_completion_tokens"}
_ACCOUNT = {
    *("insufficient_quota", "credit_balance_exhausted", "billing_not_active", "billing_hard_limit_reached"),
    *("usage_limit_exceeded", "organization_usage_limit_exceeded", "billing_error"),
    *("organization_spend_limit_exceeded", "project_spend_limit_exceeded"),
}
_KEY = {"invalid_api_key", "authentication_error", "api_key_invalid", "unauthenticated"}
_INPUT = {
    *("context_length_exceeded", "exceed_context_size_error", "string_above_max_length", "request_too_large"),
    *("invalid_prompt", "invalid_image", "invalid_image_format", "invalid_image_url", "invalid_base64_image"),
}
_SETTING = {"unsupported_value", "unsupported_parameter", "unknown_parameter", "invalid_json_schema"}

# Each of these comes as a plain 400, from Anthropic, Gemini or vLLM.
_ACCOUNT_WORDS = re.compile(r"^(your credit balance is too low|you have reached your specified .*usage limits)", re.I)
_KEY_WORDS = re.compile(r"^(api key (not valid|expired)|please pass a valid api key|incorrect api key)", re.I)
_INPUT_WORDS = re.compile(r"prompt is too long|context (length|window|size|limit)|input token count", re.I)


@dataclass(frozen=True)
class Complaint:
    """A provider's error, and what it says should be done."""

    status: int
    message: str
    codes: frozenset[str]
    param: str  # The request's top-level key that it is about.
    is_refusal: bool

    @classmethod
    def of(cls, status: int, body: str) -> Self:
        error = _error_in(body)
        details = error["details"] if isinstance(error.get("details"), list) else []
        reasons = [each.get("reason") for each in details if isinstance(each, dict)]
        named = [error.get("code"), error.get("type"), error.get("status"), *reasons]
        if status < 300 and error.get("message"):  # From a gateway that had already sent its own 200.
            status = error["code"] if type(error.get("code")) is int else 502
        codes = frozenset(each.lower() for each in named if isinstance(each, str))
        param = re.split(r"[.\[]", as_text(error.get("param") or ""))[0]
        message = " ".join(as_text(error.get("message") or body).split())
        return cls(status, message, codes, param, is_filtered(body))

    def error(self, headers: Mapping[str, str], key_name: str, unproven: Collection[str]) -> CallError:
        """`unproven` are the keys that every request has alike, until one request has been answered."""
        said = f"HTTP {self.status}: {self.message[:400]}"
        if remedy := self._remedy(key_name, unproven):
            return CallError(f"{said.rstrip('.')}; {remedy}.", retry=False, fatal=True)
        passing = self.status in (408, 409, 429) or self.status >= 500  # As both SDKs have it, with the header.
        retry = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), passing)
        return CallError(said, retry=retry and not self.codes & _INPUT, wait=_wait_asked(headers))

    def _remedy(self, key_name: str, unproven: Collection[str]) -> str:
        if self.status == 402 or self.codes & _ACCOUNT or _ACCOUNT_WORDS.search(self.message):
            return "add credit or raise the limit, and the same command resumes"
        if self.status == 401 or self.codes & _KEY or _KEY_WORDS.search(self.message):
            return f"check the key in {key_name}"
        if self.codes & _INPUT:
            return ""
        if self.status == 403:
            return f"check what the key in {key_name} may do"
        if self.status in (404, 405) or "model_not_found" in self.codes:
            return "check the model and base_url"
        if self.status not in (400, 422) or not unproven or _INPUT_WORDS.search(self.message):
            return ""
        blamed = [self.param] if self.param else re.findall(r"\w+", self.message.lower())
        # Messages about anything say "this model", so it is the last suspect.
        if suspects := sorted(set(blamed) & set(unproven), key=lambda name: (name == "model", blamed.index(name))):
            if suspects[0] in ("schema", "response_format", "output_config", "tool_choice"):
                return "check the rubric's output_schema, and schema_mode in the target file"
            if suspects[0] != "model" or self.param or re.search(r"model.* not|invalid model", self.message, re.I):
                return f"check {suspects[0]} in the target file"
        return "check the target file" if self.codes & _SETTING and not self.param else ""


def _error_in(body: str) -> dict[str, Json]:
    with suppress(ValueError, RecursionError, LookupError, AttributeError):
        whole = json.loads(body)
        whole = whole[0] if isinstance(whole, list) else whole  # Gemini's comes in a list.
        error = whole.get("error", whole)
        return error if isinstance(error, dict) else whole | {"message": whole.get("message", error)}
    return {}


def _wait_asked(headers: Mapping[str, str]) -> float | None:
    for name, seconds in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) * seconds)
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None


# Messages and tools, written in either provider's shape, in that of the one being called.
#
# Text, tool calls and their results are translated. Anything else, such as a link to an image, is sent as it is.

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


# Targets behind an HTTP API, through the providers' own SDKs. Retrying is left to us, so that it can be counted.

_TOOL = "respond"
_MISSHAPEN = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class Provider:
    """The base of the targets that are called through a provider's SDK."""

    sdk_name: ClassVar[str]
    client_name: ClassVar[str]

    def __init__(self, entry: ModelEntry, templates: Templates, schema: Json, timeout: float) -> None:
        try:
            self._sdk = import_module(self.sdk_name)
        except ImportError:
            raise TargetError(
                f"This target needs the {self.sdk_name} extra: install evaldocket[{self.sdk_name}]."
            ) from None
        self._entry, self._templates, self._schema = entry, templates, schema
        self.mode = "none" if schema is None else entry.schema_mode or ("none" if entry.tools else "strict")
        self.notes: dict[str, None] = {}
        self._enforced = enforceable(schema, self.sdk_name, self.notes) if self.mode in ("strict", "tool") else None
        self._key_name = entry.api_key_env or f"{self.sdk_name.upper()}_API_KEY"
        self._key = os.environ.get(self._key_name, "").strip()
        elsewhere = entry.base_url or os.environ.get(f"{self.sdk_name.upper()}_BASE_URL")
        if not self._key and (entry.api_key_env or not elsewhere):  # A local server needs none.
            raise TargetError(f"{self._key_name} is not set. Export your key under that name.")
        options = {"api_key": self._key or "none", "base_url": entry.base_url, "timeout": timeout, "max_retries": 0}
        self._client = getattr(self._sdk, self.client_name)(**options)
        self._answered, self.left_out = False, 0  # Calls whose templates left an attachment out.

    def parts(self, files: Files) -> Parts:
        raise NotImplementedError

    def request(self, asked: Asked) -> dict[str, Json]:
        raise NotImplementedError

    def send(self, request: dict[str, Json]) -> Any:
        raise NotImplementedError

    def call(self, input: Json, files: Files) -> Answer:
        asked, parts = self._templates.fill(input, self._schema, described=self.mode == "described"), self.parts(files)
        refuse_placeholders([asked.system, asked.messages])
        try:
            if files:
                asked = Asked(*parts.placed(asked.system, asked.messages), asked.tools)
            json.dumps(request := self.request(asked), ensure_ascii=False, allow_nan=False).encode()
            Transcript(asked.messages)  # What could not be kept as steps is found before it is paid for.
        except _MISSHAPEN as error:
            fault = f"has no {error}" if isinstance(error, KeyError) else "has a part that cannot be sent"
            raise CallError(f"a message or tool of this input {fault}", retry=False) from None
        try:
            response = self.send(request).http_response
        except self._sdk.APITimeoutError:
            raise CallError("it gave no answer in time") from None
        except self._sdk.APIConnectionError as error:
            unreachable = type(error.__cause__).__name__ in ("ConnectError", "UnsupportedProtocol")
            cause = self._clean(
                f"no answer from {self._client.base_url.copy_with(userinfo=b'')} ({error.__cause__}); check base_url"
            )
            raise CallError(cause, retry=self._answered or not unreachable, fatal=unreachable) from None
        except self._sdk.APIStatusError as error:
            response = error.response
        try:
            answer = self._answer(asked, json.loads(response.text)) if response.is_success else None
        except _MISSHAPEN:
            answer = None
        if answer is None:
            return self._unanswered(request, response.status_code, self._clean(response.text), response.headers)
        if answer.stop == "error":
            raise CallError(self._clean(f"the provider broke off its answer: {answer.output[:200]!r}"))
        self._answered = True
        self.left_out += bool(files.keys() - parts.sent)
        return replace(answer, steps=parts.named(answer.steps)) if files else answer

    def close(self) -> None:
        self._client.close()

    def _answer(self, asked: Asked, body: Json) -> Answer | None:
        if (reply := None if body.get("error") and "choices" not in body else wire.reply(body)) is None:
            return None
        (told := Transcript(asked.messages)).take_reply(reply)
        # A prompt and its answer need no steps, unless the model also thought aloud or ran a tool of its own.
        more = any(part.kind == REASONING or part.hosted for part in reply.message.parts)
        steps = told.steps if self._entry.messages or self._entry.tools or more else []
        text = reply.response(named=bool(self._entry.tools))
        return Answer(text, reply.stop or "complete", tokens=reply.message.tokens, steps=steps)

    def _unanswered(self, request: dict[str, Json], status: int, body: str, headers: Mapping[str, str]) -> Answer:
        complaint = Complaint.of(status, body)
        if complaint.is_refusal:
            return Answer(complaint.message, "refusal")
        if complaint.status < 300:
            raise CallError(f"the reply holds no answer: {body[:200]!r}")
        alike = (request.keys() | SETTINGS) - self._templates.varying
        if "tools" in self._templates.varying:  # Each has a schema of its own.
            alike -= {"schema"}
        raise complaint.error(headers, self._key_name, () if self._answered else alike)

    def _clean(self, message: str) -> str:
        """Some servers quote the key that they refuse."""
        return message.replace(self._key, "…") if len(self._key) > 3 else message


class OpenAI(Provider):
    sdk_name, client_name = "openai", "OpenAI"

    def parts(self, files: Files) -> Parts:
        return Parts(files, openai_part, in_results=False)

    def request(self, asked: Asked) -> dict[str, Json]:
        system = [{"role": "system", "content": asked.system}] * bool(asked.system)
        sent: dict[str, Json] = {
            "model": self._entry.model,
            "messages": system + openai_messages(asked.messages),
        }
        if asked.tools:
            sent["tools"] = [*map(openai_tool, asked.tools)]
        if self.mode == "strict":
            sent["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "output", "strict": True, "schema": self._enforced},
            }
        elif self.mode == "tool":
            sent["tools"] = [openai_tool({"name": _TOOL, "strict": True, "parameters": self._enforced})]
            sent["tool_choice"] = {"type": "function", "function": {"name": _TOOL}}
        return sent | self._entry.parameters

    def send(self, request: dict[str, Json]) -> Any:
        create = self._client.chat.completions.with_raw_response.create
        return create(model=request["model"], messages=[], extra_body=request)  # The extra body has the last word.


class Anthropic(Provider):
    sdk_name, client_name = "anthropic", "Anthropic"

    def parts(self, files: Files) -> Parts:
        return Parts(files, anthropic_part, in_results=True)

    def request(self, asked: Asked) -> dict[str, Json]:
        own, messages = anthropic_messages(asked.messages)
        sent: dict[str, Json] = {"model": self._entry.model, "max_tokens": 4096, "messages": messages}
        if system := "\n\n".join(filter(None, [asked.system, *own])):
            sent["system"] = system
        if asked.tools:
            sent["tools"] = [*map(anthropic_tool, asked.tools)]
        sent |= self._entry.parameters
        if self.mode == "strict":
            enforced = {"format": {"type": "json_schema", "schema": self._enforced}}
            sent["output_config"] = enforced | sent.get("output_config", {})
        elif self.mode == "tool":
            sent["tools"] = [{"name": _TOOL, "strict": True, "input_schema": self._enforced}]
            sent["tool_choice"] = {"type": "tool", "name": _TOOL}
        return sent

    def send(self, request: dict[str, Json]) -> Any:
        create = self._client.messages.with_raw_response.create
        return create(model=request["model"], max_tokens=request["max_tokens"], messages=[], extra_body=request)
