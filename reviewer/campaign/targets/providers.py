"""Targets behind an HTTP API, through the providers' own SDKs. Retrying is left to us, so that it can be counted."""

import json
import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from importlib import import_module
from typing import Any, ClassVar

from evaldocket.campaign.targets.enforcement import enforceable
from evaldocket.campaign.targets.prompts import Prompt
from evaldocket.campaign.targets.target import CallError, TargetError
from evaldocket.campaign.targets.target_file import ModelEntry
from evaldocket.formats.provider_replies import anthropic_reply, openai_reply
from evaldocket.rubrics.values import Json, dumps

_TOOL = "respond"
_HOPELESS = {
    401: "check the key in {key}",
    403: "check what the key in {key} may do",
    404: "check the model and base_url",
}
# A 400 about these is about the target file, and would come back for every input.
_ABOUT_THE_FILE = re.compile("schema|response_format|output_config|tool_choice|parameter|model.* not|credit", re.I)


class Provider:
    sdk_name: ClassVar[str]
    client_name: ClassVar[str]

    def __init__(self, entry: ModelEntry, prompts: dict[str, Prompt], schema: Json, timeout: float) -> None:
        try:
            self._sdk = import_module(self.sdk_name)
        except ImportError:
            raise TargetError(
                f"This target needs the {self.sdk_name} extra: install evaldocket[{self.sdk_name}]."
            ) from None
        self._entry, self._prompts, self._schema = entry, prompts, schema
        self.mode = "none" if schema is None else entry.schema_mode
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

    def send(self, system: str, user: str) -> Any:
        raise NotImplementedError

    def read(self, body: Json) -> tuple[str, str]:
        raise NotImplementedError

    def call(self, input: Json) -> tuple[str, str]:
        system, user = (self._prompts[name].render(input=input, schema=self._schema) for name in ("system", "prompt"))
        if self.mode == "described":
            system += f"\n\nAnswer with one JSON value that fits this schema, and nothing else:\n{dumps(self._schema)}"
        try:
            body = self.send(system.strip(), user).http_response.text
        except self._sdk.APITimeoutError:
            raise CallError("it gave no answer in time") from None
        except self._sdk.APIConnectionError as error:
            unreachable = type(error.__cause__).__name__ in ("ConnectError", "UnsupportedProtocol")
            cause = self._clean(
                f"no answer from {self._client.base_url.copy_with(userinfo=b'')} ({error.__cause__}); check base_url"
            )
            raise CallError(cause, retry=self._answered or not unreachable, fatal=unreachable) from None
        except self._sdk.APIStatusError as error:
            raise self._refused(error.status_code, error.response.text, error.response.headers) from None
        try:
            reply = self.read(json.loads(body))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise CallError(self._clean(f"the reply holds no answer: {body[:200]!r}")) from None
        self._answered = True
        return reply

    def close(self) -> None:
        self._client.close()

    def _refused(self, status: int, body: str, headers: Mapping[str, str]) -> CallError:
        said = self._clean(f"HTTP {status}: {' '.join(body.split())}")[:400]
        if status in _HOPELESS:
            return CallError(f"{said}; {_HOPELESS[status].format(key=self._key_name)}.", retry=False, fatal=True)
        if "insufficient_quota" in body or (
            status in (400, 422) and not self._answered and _ABOUT_THE_FILE.search(body) and "context" not in body
        ):
            return CallError(f"{said}; check the target file and your account.", retry=False, fatal=True)
        return CallError(said, retry=status in (408, 409, 429) or status >= 500, wait=_wait_asked(headers))

    def _clean(self, message: str) -> str:
        """Some servers quote the key that they refuse."""
        return message.replace(self._key, "…") if len(self._key) > 3 else message


class OpenAI(Provider):
    sdk_name, client_name = "openai", "OpenAI"

    def send(self, system: str, user: str) -> Any:
        messages = [{"role": "system", "content": system}] * bool(system) + [{"role": "user", "content": user}]
        more: dict[str, Json] = {}
        if self.mode == "strict":
            more["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "output", "strict": True, "schema": self._enforced},
            }
        elif self.mode == "tool":
            more["tools"] = [
                {"type": "function", "function": {"name": _TOOL, "strict": True, "parameters": self._enforced}}
            ]
            more["tool_choice"] = {"type": "function", "function": {"name": _TOOL}}
        create = self._client.chat.completions.with_raw_response.create
        return create(model=self._entry.model, messages=messages, extra_body=more | self._entry.parameters)

    def read(self, body: Json) -> tuple[str, str]:
        return openai_reply(body)


class Anthropic(Provider):
    sdk_name, client_name = "anthropic", "Anthropic"

    def send(self, system: str, user: str) -> Any:
        more: dict[str, Json] = ({"system": system} if system else {}) | self._entry.parameters
        if self.mode == "strict":
            more["output_config"] = {"format": {"type": "json_schema", "schema": self._enforced}} | more.get(
                "output_config", {}
            )
        elif self.mode == "tool":
            more["tools"] = [{"name": _TOOL, "strict": True, "input_schema": self._enforced}]
            more["tool_choice"] = {"type": "tool", "name": _TOOL}
        create, messages = self._client.messages.with_raw_response.create, [{"role": "user", "content": user}]
        return create(
            model=self._entry.model, max_tokens=more.pop("max_tokens", 4096), messages=messages, extra_body=more
        )

    def read(self, body: Json) -> tuple[str, str]:
        return anthropic_reply(body)


def _wait_asked(headers: Mapping[str, str]) -> float | None:
    for name, seconds in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) * seconds)
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None
