"""Whether a provider's error says that its content filter stopped the call."""

import json
import re
from contextlib import suppress

from evaldocket.rubrics.values import Json

# In lower case, without separators. A code may go on after a dot, with its grounds.
_CODES = {
    *("contentfilter", "contentfiltered", "contentpolicyviolation", "contentpolicyviolationerror"),
    *("cyberpolicy", "biopolicy", "misalignmentpolicyviolation", "moderationblocked", "imagecontentpolicyviolation"),
    *("responsibleaipolicyviolation", "prohibitedcontent", "guardrailintervened", "datainspectionfailed", "refusal"),
    *("sensitivecontentdetected", "inputtextsensitivecontentdetected", "outputtextsensitivecontentdetected"),
    "1301",  # Zhipu's.
}
# Whole phrases, since an error about a setting or an outage may also name the filter.
_PHRASES = (
    r"blocked by (the )?content filtering policy",  # Anthropic, and Bedrock.
    r"appears to violate our usage policy",
    r"flagged as potentially violating our usage polic",  # OpenAI, whose code invalid_prompt has other uses too.
    r"limited access to this content for safety reasons",
    r"rejected (as a result of|by) (our|the) safety system",
    r"content that is not allowed by our safety system",
    r"request was rejected by the content filter",  # The exception of OpenAI's `parse`.
    r"flagged for possible \w+ risk",
    r"triggering \S+ ?\S* content management policy",  # Azure.
    r"(prompt|response) was filtered\b",
    r"your (input|prompt|request) was flagged",  # OpenRouter.
    r"content violates (usage|safety) guidelines",  # xAI.
    r"\bprohibited_content\b|blocked (due to|for|by) (safety|recitation)",  # Gemini.
    r"content exists risk",  # DeepSeek.
    r"data may contain inappropriate content",  # Alibaba.
    r"rejected because it was considered high risk",  # Moonshot.
    r"\bContentPolicyViolationError\b|violated (\w+ )?guardrail policy",  # LiteLLM.
    # An SDK's exception prints the body as a Python dict.
    r"""["'](code|type)["']: ["'](content_filter|content_policy_violation|moderation_blocked|\w+_policy)["']""",
)
_WORDS = re.compile("|".join(_PHRASES), re.I)
_INNER = ("error", "innererror", "inner_error", "metadata", "raw", "details", "detail", "message", "body", "response")
_DEEPEST = 8


def is_filtered(error: Json) -> bool:
    """Whether an error object, a whole error body, or the text of either is a refusal of the input."""
    return _is_filtered(error, _DEEPEST)


def _is_filtered(error: Json, depth: int) -> bool:
    """Only the keys that describe an error are followed, since others may repeat the request."""
    if not depth:
        return False
    if isinstance(error, str):
        with suppress(ValueError, RecursionError):  # A gateway passes the provider's own body on as text.
            if isinstance(body := json.loads(error), dict | list):
                return _is_filtered(body, depth - 1)
        return _is_code(error) or bool(_WORDS.search(error))
    if isinstance(error, list):
        return any(_is_filtered(each, depth - 1) for each in error)
    if not isinstance(error, dict):
        return False
    feedback = error.get("promptFeedback") or error.get("prompt_feedback")
    return (
        "flagged_input" in error
        or (isinstance(feedback, dict) and bool(feedback.get("blockReason") or feedback.get("block_reason")))
        or any(_is_code(error.get(key)) for key in ("code", "type", "status", "reason", "error_type"))
        or any(_is_filtered(error.get(key), depth - 1) for key in _INNER)
    )


def _is_code(code: Json) -> bool:
    return isinstance(code, str | int) and re.sub(r"[_-]", "", str(code).partition(".")[0]).lower() in _CODES
