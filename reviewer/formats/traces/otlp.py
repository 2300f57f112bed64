"""OpenTelemetry traces as OTLP JSON, in the GenAI and OpenInference conventions."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from evaldocket.formats.json_scanner import first_keys
from evaldocket.formats.source import Entry, Source
from evaldocket.formats.tools.converting import Item, Written, converted
from evaldocket.formats.traces.exports import PARTS, gathered, items_in
from evaldocket.formats.traces.spans import FAILED, MODEL, OTHER, RETRIEVAL, TOOL, Span, trace_record
from evaldocket.formats.transcript import decoded, first_of
from evaldocket.rubrics.values import Json, as_text

_TOOL = "OpenTelemetry"
_LEVELS = ({"resourceSpans", "resource_spans", "batches"}, {"scopeSpans", "scope_spans"}, {"spans"})
_KINDS = (
    dict.fromkeys(("llm", "chat", "text_completion", "generate_content"), MODEL)
    | dict.fromkeys(("tool", "execute_tool"), TOOL)
    | dict.fromkeys(("retriever", "retrieval"), RETRIEVAL)
)
_WRAPPERS = ("message", "message_content", "tool_call", "document")  # OpenInference's, around each item of a list.
_MARKS = ('"gen_ai.', '"openinference.')


def recognises(source: Source) -> bool:
    return bool(first_keys(source) & _LEVELS[0]) and '"spans"' in source.head


def read(source: Source) -> Iterator[Entry]:
    return converted(source, _TOOL, partial(_traces, source), _record)


def _traces(source: Source) -> Iterator[Item]:
    others = 0
    for line, trace in gathered(source, _TOOL, items_in(source, *_LEVELS), lambda span: _field(span, "trace_id")[:]):
        if any(mark in text for text in map(json.dumps, trace[PARTS]) for mark in _MARKS):
            yield line, trace
        else:
            others += 1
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


def _content(attributes: dict[str, Json], side: str, older: str) -> Json:
    """A span's input or output, from the most exact attribute that it has."""
    if messages := decoded(attributes.get(f"gen_ai.{side}.messages")):
        system = decoded(attributes.get("gen_ai.system_instructions")) if side == "input" else None
        return [{"role": "system", "content": system}, *messages] if system and isinstance(messages, list) else messages
    if messages := _listed(attributes, f"llm.{side}_messages") or _listed(attributes, f"gen_ai.{older}"):
        return messages
    value = attributes.get(f"{side}.value")
    if value is not None and attributes.get(f"{side}.mime_type") == "application/json":
        with suppress(json.JSONDecodeError):
            return json.loads(value) if value.startswith('"') else decoded(value)
    return value


def _error(span: Json) -> str | None:
    status = span.get("status") or {}
    if status.get("code") not in (2, "2", "STATUS_CODE_ERROR"):
        return None
    raised = [_attributes(event.get("attributes")) for event in span.get("events") or ()]
    message = next((each["exception.message"] for each in raised if each.get("exception.message")), None)
    return as_text(message or status.get("message") or FAILED)


def _span(span: Json) -> Span:
    held = _attributes(span.get("attributes"))
    named = first_of(held, "openinference.span.kind", "gen_ai.operation.name")
    kind = _KINDS.get(as_text(named).lower(), MODEL if named is None and "gen_ai.request.model" in held else OTHER)
    given, got = _content(held, "input", "prompt"), _content(held, "output", "completion")
    if kind == TOOL:
        given = decoded(held.get("gen_ai.tool.call.arguments", given))
        got = held.get("gen_ai.tool.call.result", got)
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
    )
