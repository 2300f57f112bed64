"""What a provider's error means: wait and retry, give up this input, or stop until something is fixed.

The status and the error's code decide. Its words count only where a provider is known to send no code.
"""

import json
import re
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Self

from evaldocket.campaign.targets.target import CallError
from evaldocket.formats.provider_errors import is_filtered
from evaldocket.rubrics.values import Json, as_text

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
