"""Shapes of a model call that the recorded scenarios do not reach."""

import io
import json

import pytest

from evaldocket.formats import wire
from evaldocket.formats.readers import read_as
from evaldocket.formats.source import ReadOptions, Source
from evaldocket.formats.transcript import Transcript
from evaldocket.formats.wire.messages import tokens_in

ASKED = [{"role": "user", "content": "How long?"}]
CHAT = {"gen_ai.operation.name": "chat"}


def said(text, **more):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]} | more


def genai(role, *parts, **more):
    return {"role": role, "parts": [{"type": "text", "content": p} if isinstance(p, str) else p for p in parts]} | more


def span(number, attributes, parent=None, events=(), **more):
    def typed(pairs):
        return [{"key": k, "value": {"stringValue": v if type(v) is str else json.dumps(v)}} for k, v in pairs.items()]

    return more | {
        "traceId": "t",
        "spanId": str(number),
        "parentSpanId": parent and str(parent),
        "name": "span",
        "startTimeUnixNano": str(10**18 + number),
        "attributes": typed(attributes),
        "events": [{"name": name, "attributes": typed(pairs)} for name, pairs in events],
    }


def imported(name, *rows):
    source = Source(io.BytesIO("\n".join(map(json.dumps, rows)).encode()), "log.jsonl", ReadOptions())
    (entry,) = read_as(source, name)
    return entry.record, " ".join(source.notes)


def traced(*spans):
    return imported("otlp", {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})


@pytest.mark.parametrize(
    ("body", "response", "stop"),
    [
        ({"output": [said("Checking.", phase="commentary"), said("{}", phase="final_answer")]}, "{}", None),
        ({"output": [{"type": "custom_tool_call", "call_id": "c", "name": "f", "input": "x y"}]}, "x y", None),
        ({"status": "failed", "output": [], "error": {"message": "overloaded"}}, "overloaded", "error"),
        ({"error": {"code": "content_filter", "message": "No."}}, "No.", "refusal"),
        ({"choices": [{"text": "Five", "finish_reason": "length"}]}, "Five", "truncated"),
        (
            {"candidates": [{"content": {"parts": [{"text": "Five"}]}, "finishReason": "MAX_TOKENS"}]},
            "Five",
            "truncated",
        ),
        (
            {"stopReason": "end_turn", "output": {"message": {"role": "assistant", "content": [{"text": "5"}]}}},
            "5",
            "complete",
        ),
        (
            {
                "role": "assistant",
                "content": [
                    {"type": "text", "text": "Let me search."},
                    {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
                    {"type": "web_search_tool_result", "tool_use_id": "s", "content": []},
                    {"type": "text", "text": "{}"},
                ],
            },
            "{}",
            None,
        ),
    ],
)
def test_a_replys_response_is_its_answer_alone(body, response, stop):
    reply = wire.reply(body)
    assert (reply.response(), reply.stop) == (response, stop)


@pytest.mark.parametrize("key", ["choices", "candidates", "generations", "output"])
@pytest.mark.parametrize("value", [["a", "b"], [{"name": "a"}], "a", 3])
def test_an_applications_own_answer_is_not_taken_for_a_reply(key, value):
    assert wire.reply({key: value}) is None


def test_a_call_and_its_result_are_one_step_whatever_the_tool():
    failure = {"type": "web_search_tool_result_error", "error_code": "unavailable"}
    blocks = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": failure},
    ]
    parts = [
        {"type": "server_tool_call", "id": "w", "name": "fetch", "server_tool_call": {"type": "fetch", "url": "u"}},
        {"type": "server_tool_call_response", "id": "w", "server_tool_call_response": {"type": "fetch", "page": "p"}},
    ]
    items = [
        {"type": "apply_patch_call", "call_id": "p", "operation": {"path": "a.txt"}},
        {"type": "apply_patch_call_output", "call_id": "p", "status": "failed", "output": "read-only"},
    ]
    assert Transcript([{"role": "assistant", "content": blocks}, genai("assistant", *parts), *items]).steps == [
        {"kind": "tool", "name": "web_search", "input": {"query": "q"}, "error": "unavailable"},
        {"kind": "tool", "name": "fetch", "input": {"url": "u"}, "output": {"page": "p"}},
        {"kind": "tool", "name": "apply_patch", "input": {"path": "a.txt"}, "error": "read-only"},
    ]


def test_a_request_that_holds_only_a_result_joins_it_to_its_call():
    call = {"type": "tool_call", "id": "k", "name": "get_order", "arguments": {}}
    result = {"type": "tool_call_response", "id": "k", "response": "paid"}
    turns = [(genai("user", "Where?"), genai("assistant", call)), (genai("tool", result), genai("assistant", "Paid."))]
    calls = [CHAT | {"gen_ai.input.messages": [a], "gen_ai.output.messages": [b]} for a, b in turns]
    record, _ = traced(span(1, {}), span(2, calls[0], 1), span(3, calls[1], 1))
    assert record.steps[1:-1] == [{"kind": "tool", "name": "get_order", "input": {}, "output": "paid"}]


ANSWER = [{"role": "assistant", "content": "Five days."}]
NEWEST = {
    "gen_ai.input.messages": [genai("user", "How long?")],
    "gen_ai.output.messages": [genai("assistant", "Five days.")],
}


@pytest.mark.parametrize(
    "spans",
    [
        [span(1, CHAT | {"gen_ai.prompt": ASKED, "gen_ai.completion": ANSWER})],
        [
            span(
                1,
                CHAT,
                events=[
                    ("gen_ai.content.prompt", {"gen_ai.prompt": ASKED}),
                    ("gen_ai.content.completion", {"gen_ai.completion": ANSWER}),
                ],
            )
        ],
        [
            span(
                1,
                CHAT,
                events=[
                    ("gen_ai.user.message", {"content": "How long?"}),
                    ("gen_ai.choice", {"message": [{"text": "Five days."}]}),
                ],
            )
        ],
        [span(1, CHAT, events=[("gen_ai.client.inference.operation.details", NEWEST)])],
        [span(1, {}), span(2, CHAT | NEWEST, 1), span(3, CHAT, 2)],
        [span(1, CHAT | NEWEST), span(2, CHAT | NEWEST, 1)],
    ],
)
def test_a_calls_content_is_found_once_wherever_a_convention_puts_it(spans):
    record, _ = traced(*spans)
    assert (record.input, record.output, record.stop, len(record.steps)) == ("How long?", "Five days.", "complete", 2)


def test_no_earlier_turn_stands_in_for_an_answer():
    shots = [*ASKED, *ANSWER, {"role": "user", "content": "And by air?"}]
    filtered = {"choices": [{"finish_reason": "content_filter", "message": {"role": "assistant", "content": None}}]}
    record, _ = imported("chat", {"messages": shots, "response": filtered})
    assert (record.output, record.stop) == ("", "refusal")
    record, _ = traced(span(1, CHAT | {"gen_ai.prompt": shots}))
    assert (record.output, record.stop) == ("", "error")
    call = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "book", "arguments": "{}"}}]}
    assert imported("chat", {"messages": [*shots, call]})[0].output == {"name": "book", "arguments": {}}


@pytest.mark.parametrize(
    ("error", "stop"),
    [("KeyError: 'total'", "crash"), ("ReadTimeout: timed out", "error"), ("Your input was flagged", "refusal")],
)
def test_a_trace_that_failed_says_whose_fault_that_was(error, stop):
    assert traced(span(1, {}, status={"code": 2, "message": error}), span(2, CHAT | NEWEST, 1))[0].stop == stop


def test_a_reply_of_no_known_shape_is_named_with_its_line():
    odd = {"completions": [{"data": "Five days."}]}
    traced_call = {"openinference.span.kind": "LLM", "input.value": "How long?", "output.value": odd}
    traced_call |= {"output.mime_type": "application/json"}
    for _, notes in (imported("chat", {"messages": ASKED, "response": odd}), traced(span(1, traced_call))):
        assert "no known shape, and were kept as JSON, from line 1 on" in notes


def test_an_observations_own_scores_are_kept():
    row = {"id": "o", "traceId": "t", "type": "GENERATION", "level": "DEFAULT", "startTime": "2025-01-01T00:00:00Z"}
    record, _ = imported("langfuse", row | {"input": "How long?", "output": "Five days.", "tone": [0.5]})
    assert [(each.criterion, each.verdict) for each in record.grades] == [("tone", "0.5")]


def test_a_link_to_an_issue_is_no_grade():
    issue = {"assessment_name": "iss-1", "source": {"source_type": "CODE"}, "issue": {"issue_name": "Slow"}}
    root = {"span_id": "s", "name": "app", "start_time_unix_nano": 1, "attributes": {"mlflow.spanOutputs": '"Hi"'}}
    record, notes = imported("mlflow", {"info": {"trace_id": "t", "assessments": [issue]}, "data": {"spans": [root]}})
    assert (record.grades, record.hidden) == ([], {"issues": ["Slow"]}) and "Links to issues" in notes


def test_thinking_that_shows_only_in_the_total_is_output():
    assert tokens_in({"prompt_tokens": 20, "completion_tokens": 10, "total_tokens": 1030})["output"] == 1010
