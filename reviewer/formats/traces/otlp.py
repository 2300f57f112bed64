"""OpenTelemetry traces as OTLP JSON, in the GenAI and OpenInference conventions."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from evaldocket.formats import wire
from evaldocket.formats.json_text import first_keys
from evaldocket.formats.source import Entry, Source
from evaldocket.formats.tools.common import MISSHAPEN, Item, Written, converted
from evaldocket.formats.traces.common import PARTS, gathered, items_in
from evaldocket.formats.traces.spans import FAILED, MODEL, OTHER, RETRIEVAL, TOOL, Span, trace_record
from evaldocket.formats.wire.messages import decoded, first_of, stop_of, tokens_in
from evaldocket.rubrics.errors import RecordError
from evaldocket.rubrics.values import MAX_NESTING, Json, as_text, walk

_TOOL = "OpenTelemetry"
_LEVELS = ({"resourceSpans", "resource_spans", "batches"}, {"scopeSpans", "scope_spans"}, {"spans"})
_IDS = {"traceId", "spanId", "parentSpanId", "trace_id", "span_id", "parent_span_id"}
_HEX, _REMOTE_PARENT = re.compile("[0-9a-fA-F]+"), 0x200
_KINDS = (
    dict.fromkeys(("llm", "chat", "completion", "text_completion", "generate_content", "generation"), MODEL)
    | dict.fromkeys(("tool", "execute_tool"), TOOL)
    | dict.fromkeys(("retriever", "retrieval"), RETRIEVAL)
)
_WRAPPERS = ("message", "message_content", "tool_call", "document")  # OpenInference's, around each item of a list.
_MARKS = ('"gen_ai.', '"openinference.', '"traceloop.', '"langfuse.')
_NO_ANSWER = re.compile(
    r'"(gen_ai.operation.name|openinference.span.kind)", "value": {"\w+": "(create_agent|(?i:embeddings?))"'
)
_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_TOKENS = {
    "input_tokens": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    "output_tokens": ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
    "total_tokens": ("gen_ai.usage.total_tokens", "llm.usage.total_tokens", "llm.token_count.total"),
}
_CACHED = {
    "cache_read": ("gen_ai.usage.cache_read.input_tokens", "llm.token_count.prompt_details.cache_read"),
    "cache_creation": ("gen_ai.usage.cache_creation.input_tokens", "llm.token_count.prompt_details.cache_write"),
}
_PART_KEYS = {"text", "toolUse", "toolResult", "reasoningContent", "image", "document"}
_BLOCKS = ("tool_use", "tool_result", "_call", "thinking", "reasoning", "refusal")  # How their types end.


def recognises(source: Source) -> bool:
    return bool(first_keys(source) & _LEVELS[0]) and '"spans"' in source.head


def read(source: Source) -> Iterator[Entry]:
    def traces() -> Iterator[Item]:
        return gathered(source, _TOOL, items_in(source, *_LEVELS), lambda span: _field(span, "trace_id")[:])

    return converted(source, _TOOL, lambda: _of_models(source, traces()), _record)


def entries_of(source: Source, traces: list[Item]) -> Iterator[Entry]:
    """For traces that were gathered elsewhere."""
    return converted(source, _TOOL, lambda: _of_models(source, traces), _record)


class Received(NamedTuple):
    trace_id: str
    span_id: str
    span: dict[str, Json]


def spans_in(request: Json) -> tuple[list[Received], list[str]]:
    """The spans of one export request, and what is wrong with each that cannot be taken."""
    found = [request]
    for names in _LEVELS:
        below = [first_of(each, *sorted(names)) or [] if isinstance(each, dict) else None for each in found]
        if not all(isinstance(each, list) for each in below):
            raise RecordError("this is no OTLP request: it holds resourceSpans, then scopeSpans, then spans")
        found = [item for each in below for item in each or ()]
    spans, faults = [], []
    for span in found:
        ids = [_field(span, f"{name}_id") for name in ("trace", "span")] if isinstance(span, dict) else [None]
        if not all(isinstance(each, str) and 0 < len(each) <= 64 for each in ids):
            faults.append("a span has no traceId, or no spanId")
        elif any(len(path) > MAX_NESTING for path, _ in walk(span)):
            faults.append(f"a span is nested over {MAX_NESTING} levels deep")
        else:
            for key in (key for key in _IDS & span.keys() if _HEX.fullmatch(as_text(span[key]))):
                span[key] = as_text(span[key]).lower()
            spans.append(Received(_field(span, "trace_id"), _field(span, "span_id"), span))
    return spans, faults


def has_root(spans: Collection[Json]) -> bool:
    """Or a span whose parent is in another service, which may never send it here."""
    remote = (span["flags"] & _REMOTE_PARENT for span in spans if type(span.get("flags")) is int)
    return any(not _field(span, "parent_span_id") for span in spans) or any(remote)


def with_content(span: Json, changed: Callable[[Json], Json]) -> Json:
    """With its ids and times as they are, and with all that was said in it changed. What is never read is left out."""

    def pairs(written: Json) -> Json:
        plain = changed(_attributes(written))
        return [{"key": key, "value": _typed(value)} for key, value in plain.items()]

    def said(part: Json) -> Json:
        return {"name": changed(part.get("name")), "attributes": pairs(part.get("attributes"))}

    kept = {key: span[key] for key in span if key in _IDS or key == "flags" or key.endswith(("UnixNano", "unix_nano"))}
    try:
        return (
            kept
            | said(span)
            | {"status": changed(span.get("status")), "events": [*map(said, span.get("events") or ())]}
        )
    except MISSHAPEN:
        return changed(span) | kept


def _typed(value: Json) -> Json:
    if isinstance(value, list):
        return {"arrayValue": {"values": [_typed(each) for each in value]}}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": [{"key": key, "value": _typed(each)} for key, each in value.items()]}}
    return {{str: "stringValue", bool: "boolValue", int: "intValue"}.get(type(value), "doubleValue"): value}


def _of_models(source: Source, traces: Iterable[Item]) -> Iterator[Item]:
    others = idle = 0
    for line, trace in traces:
        marked = [text for text in map(json.dumps, trace[PARTS]) if any(mark in text for mark in _MARKS)]
        if not all(map(_NO_ANSWER.search, marked)):
            yield line, trace
        else:
            others, idle = others + (not marked), idle + bool(marked)
    if idle:
        source.note(f"Traces that were left out because they only create an agent or embed a text: {idle:,}.")
    if others:
        source.note(f"Traces that were left out because no span has a GenAI or OpenInference attribute: {others:,}.")


def _record(trace: Json) -> Written:
    return trace_record(trace["id"], [_span(each) for each in trace[PARTS]])


def _field(value: Json, name: str) -> Json:
    """Protobuf's JSON may spell a field either way."""
    first, *rest = name.split("_")
    return first_of(value, first + "".join(map(str.title, rest)), name)


def _value(typed: Json) -> Json:
    if listed := _field(typed, "array_value"):
        return [_value(each) for each in listed.get("values", [])]
    if pairs := _field(typed, "kvlist_value"):
        return _attributes(pairs.get("values"))
    if (whole := _field(typed, "int_value")) is not None:
        return int(whole)
    return next(iter(typed.values()), None)


def _attributes(pairs: Json) -> dict[str, Json]:
    return {pair["key"]: _value(pair.get("value") or {}) for pair in pairs or ()}


def _listed(attributes: dict[str, Json], prefix: str) -> Json:
    """A list that was flattened into keys such as PREFIX.0.message.role."""
    tree: dict[str, Json] = {}
    for key, value in attributes.items():
        if key.startswith(f"{prefix}."):
            *above, last = (step for step in key.removeprefix(f"{prefix}.").split(".") if step not in _WRAPPERS)
            branch = tree
            for step in above:
                branch = branch.setdefault(step, {})
            branch[last] = value
    return found if isinstance(found := _with_lists(tree), list) else None


def _with_lists(tree: Json) -> Json:
    if not isinstance(tree, dict):
        return tree
    if tree and all(map(str.isdecimal, tree)):
        return [_with_lists(tree[place]) for place in sorted(tree, key=int)]
    return {key: _with_lists(value) for key, value in tree.items()}


def _content(held: dict[str, Json], side: str, older: str, *, of_model: bool) -> Json:
    """A span's input or output, from the most exact attribute that it has."""
    raw = first_of(held, f"{side}.value", f"traceloop.entity.{side}", f"langfuse.observation.{side}")
    read = wire.request if side == "input" else wire.reply
    if raw is not None and (held.get(f"{side}.mime_type") == "application/json" or f"{side}.value" not in held):
        with suppress(json.JSONDecodeError):
            raw = _bare(json.loads(raw) if raw.startswith('"') else decoded(raw))
    if (messages := decoded(held.get(f"gen_ai.{side}.messages"))) is not None and (messages or raw is None):
        system = decoded(held.get("gen_ai.system_instructions")) if side == "input" else None
        if not isinstance(messages, list):
            return messages
        return [{"role": "system", "content": system}] * bool(system) + [*map(_with_blocks, messages)] or None
    # The body says more than the flattened messages do, which a chain's span has only in part.
    if raw is not None and (not of_model or (not isinstance(raw, str) and read(raw))):
        return raw
    flat = _listed(held, f"llm.{side}_messages") or _listed(held, f"gen_ai.{older}")
    if flat and side == "output":  # Only OpenInference's Responses items are marked by nothing but their order.
        are_items = any("contents" in each for each in flat) and len(flat) > 1 and "openinference.span.kind" in held
        return [{"role": "assistant"} | each | ({"type": "message"} if are_items else {}) for each in flat]
    return flat or (raw if raw is not None else decoded(held.get(f"gen_ai.{older}")))


def _bare(value: Json) -> Json:
    """Without what OpenLLMetry puts around the value that LangChain gave it."""
    keys = value.keys() & {"inputs", "input_str", "outputs", "output"} if isinstance(value, dict) else ()
    return first_of(value, "inputs", "outputs", "output", "input_str") if keys and "kwargs" in value else value


def _with_blocks(message: Json) -> Json:
    """OpenLLMetry writes a block that it does not know as a text part, and a model's reasoning after its answer."""

    def block(part: Json) -> Json:
        inner = decoded(part.get("content")) if isinstance(part, dict) and part.get("type") == "text" else None
        if not (isinstance(inner, dict) and inner.keys() & {"id", "signature", "tool_use_id"}):
            return part
        return inner if as_text(inner.get("type")).endswith(_BLOCKS) else part

    if not (isinstance(message, dict) and message.get("role") == "assistant" and message.get("parts")):
        return message
    *rest, last = parts = [*map(block, message["parts"])]
    return message | {"parts": [last, *rest] if isinstance(last, dict) and last.get("type") == "reasoning" else parts}


def _from_events(span: Json) -> dict[str, Json]:
    """The attributes that the conventions have put on events, and those that their older events stand for."""
    held, asked, choices = dict[str, Json](), [], []
    for event in span.get("events") or ():
        name, said = as_text(event.get("name")), _attributes(event.get("attributes"))
        body = {key: decoded(value) for key, value in said.items()}
        if name in _EVENTS:
            asked.append(_event_message(_EVENTS[name], said, body.get("content"), "content"))
        elif name == "gen_ai.choice":
            choices.append(_event_message("assistant", said, body.get("message"), "message"))
        elif name.startswith("gen_ai."):
            held |= said
    found = {"gen_ai.input.messages": asked, "gen_ai.output.messages": choices}
    return {key: each for key, each in found.items() if each} | held


def _event_message(role: str, said: dict[str, Json], content: Json, key: str) -> Json:
    """The content is parts, a whole message, or text, which may itself be JSON."""
    rest = {"role": role, "finish_reason": said.get("finish_reason"), "tool_calls": decoded(said.get("tool_calls"))}
    if isinstance(content, dict) and content.keys() & {"content", "tool_calls"} and key == "message":
        return rest | content
    if isinstance(content, list) and all(isinstance(each, dict) and each.keys() & _PART_KEYS for each in content):
        return rest | {"parts": content}
    return rest | {"content": said.get(key), "tool_call_id": said.get("id")}


def _error(span: Json) -> str | None:
    status = span.get("status") or {}
    if status.get("code") not in (2, "2", "STATUS_CODE_ERROR"):
        return None
    raised = [_attributes(event.get("attributes")) for event in span.get("events") or ()]
    message = next((each["exception.message"] for each in raised if each.get("exception.message")), None)
    return as_text(message or status.get("message") or FAILED)


def _span(span: Json) -> Span:
    held = _from_events(span) | _attributes(span.get("attributes"))
    keys = ("openinference.span.kind", "gen_ai.operation.name", "llm.request.type", "langfuse.observation.type")
    named = first_of(held, *keys, "traceloop.span.kind")
    kind = _KINDS.get(as_text(named).lower(), MODEL if named is None and "gen_ai.request.model" in held else OTHER)
    given, got = (
        _content(held, *side, of_model=kind == MODEL) for side in (("input", "prompt"), ("output", "completion"))
    )
    usage = {name: first_of(held, *keys) for name, keys in _TOKENS.items()}
    usage["input_token_details"] = {name: first_of(held, *keys) for name, keys in _CACHED.items()}
    reasons = decoded(first_of(held, "gen_ai.response.finish_reasons", "llm.finish_reason"))
    if kind == TOOL:
        given = _bare(decoded(held.get("gen_ai.tool.call.arguments", given)))
        got = _bare(decoded(held.get("gen_ai.tool.call.result", got)))
    elif kind == RETRIEVAL:
        given = held.get("gen_ai.retrieval.query.text", given)
        got = _listed(held, "retrieval.documents") or decoded(held.get("gen_ai.retrieval.documents", got))
    start, end = (int(_field(span, f"{edge}_time_unix_nano") or 0) for edge in ("start", "end"))
    return Span(
        id=_field(span, "span_id")[:],
        parent=_field(span, "parent_span_id"),
        kind=kind,
        name=first_of(held, "gen_ai.tool.name", "tool.name") or span.get("name"),
        start=start / 1e9,
        end=end / 1e9,
        order=f"{start:020}",
        input=given,
        output=held.get("final_result", got),
        error=_error(span),
        call_id=first_of(held, "gen_ai.tool.call.id", "tool_call.id"),
        model=first_of(held, "gen_ai.request.model", "llm.model_name"),
        metadata=decoded(held.get("metadata")),
        conversation=first_of(held, "gen_ai.conversation.id", "session.id", "langfuse.session.id"),
        stop=stop_of(reasons[0] if reasons and isinstance(reasons, list) else reasons),
        tokens=tokens_in(usage),
    )
