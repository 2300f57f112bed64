"""Targets behind an HTTP API, through the providers' own SDKs. Retrying is left to us, so that it can be counted."""

import json
import os
from collections.abc import Mapping
from importlib import import_module
from typing import Any, ClassVar

from evaldocket.campaign.targets import chat_shapes
from evaldocket.campaign.targets.answer import Answer
from evaldocket.campaign.targets.enforcement import enforceable
from evaldocket.campaign.targets.prompts import Asked, Templates
from evaldocket.campaign.targets.statuses import SETTINGS, Complaint
from evaldocket.campaign.targets.target import CallError, TargetError
from evaldocket.campaign.targets.target_file import ModelEntry
from evaldocket.formats import wire
from evaldocket.formats.transcript import Transcript
from evaldocket.formats.wire.messages import REASONING
from evaldocket.rubrics.values import Json

_TOOL = "respond"
_MISSHAPEN = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class Provider:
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
        self._answered = False

    def request(self, asked: Asked) -> dict[str, Json]:
        raise NotImplementedError

    def send(self, request: dict[str, Json]) -> Any:
        raise NotImplementedError

    def call(self, input: Json) -> Answer:
        asked = self._templates.fill(input, self._schema, described=self.mode == "described")
        try:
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
        return answer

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

    def request(self, asked: Asked) -> dict[str, Json]:
        system = [{"role": "system", "content": asked.system}] * bool(asked.system)
        sent: dict[str, Json] = {
            "model": self._entry.model,
            "messages": system + chat_shapes.openai_messages(asked.messages),
        }
        if asked.tools:
            sent["tools"] = [*map(chat_shapes.openai_tool, asked.tools)]
        if self.mode == "strict":
            sent["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "output", "strict": True, "schema": self._enforced},
            }
        elif self.mode == "tool":
            sent["tools"] = [chat_shapes.openai_tool({"name": _TOOL, "strict": True, "parameters": self._enforced})]
            sent["tool_choice"] = {"type": "function", "function": {"name": _TOOL}}
        return sent | self._entry.parameters

    def send(self, request: dict[str, Json]) -> Any:
        create = self._client.chat.completions.with_raw_response.create
        return create(model=request["model"], messages=[], extra_body=request)  # The extra body has the last word.


class Anthropic(Provider):
    sdk_name, client_name = "anthropic", "Anthropic"

    def request(self, asked: Asked) -> dict[str, Json]:
        own, messages = chat_shapes.anthropic_messages(asked.messages)
        sent: dict[str, Json] = {"model": self._entry.model, "max_tokens": 4096, "messages": messages}
        if system := "\n\n".join(filter(None, [asked.system, *own])):
            sent["system"] = system
        if asked.tools:
            sent["tools"] = [*map(chat_shapes.anthropic_tool, asked.tools)]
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
