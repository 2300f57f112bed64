"""One small conversation, as each tracing tool and chat API would log it."""

import json

import pytest

ASKED, ANSWER, ARGUMENTS, RESULT = "Rain in Oslo?", "Take a coat.", {"city": "Oslo"}, {"rain": True}
USER, REPLY = {"role": "user", "content": ASKED}, {"role": "assistant", "content": ANSWER}
STEPS = [
    {"kind": "user", "output": ASKED},
    {"kind": "tool", "name": "weather", "input": ARGUMENTS, "output": RESULT},
    {"kind": "assistant", "output": ANSWER},
]
CALL = {"name": "weather", "arguments": json.dumps(ARGUMENTS)}
OPENAI = [
    USER,
    {"role": "assistant", "content": None, "tool_calls": [{"id": "c", "function": CALL}]},
    {"role": "tool", "tool_call_id": "c", "content": json.dumps(RESULT)},
    REPLY,
]
# Id, parent, start, name, input and output, in the order in which they ended.
SPANS = [
    ("b", "a", 2, "weather", ARGUMENTS, RESULT),
    ("c", "a", 3, "model", [USER], REPLY),
    ("a", None, 1, "agent", ASKED, ANSWER),
]


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def otlp(attributes):
    def batch(span, parent, start, name, given, got):
        pairs = [{"key": key, "value": {"stringValue": text}} for key, text in attributes(span, given, got).items()]
        held = {"traceId": "t", "spanId": span, "parentSpanId": parent, "name": name, "attributes": pairs}
        return {"resourceSpans": [{"scopeSpans": [{"spans": [held | {"startTimeUnixNano": f"{start}000000000"}]}]}]}

    return lines(*(batch(*span) for span in SPANS))


def genai(span, given, got):
    content = {
        "a": {},
        "b": {"gen_ai.tool.call.arguments": json.dumps(given), "gen_ai.tool.call.result": json.dumps(got)},
        "c": {"gen_ai.input.messages": json.dumps(given), "gen_ai.output.messages": json.dumps([got])},
    }
    return {"gen_ai.operation.name": {"a": "invoke_agent", "b": "execute_tool", "c": "chat"}[span]} | content[span]


def openinference(span, given, got):
    kind = {"openinference.span.kind": {"a": "AGENT", "b": "TOOL", "c": "LLM"}[span]}
    if span == "c":
        sides = {"input": USER, "output": REPLY}
        return kind | {f"llm.{side}_messages.0.message.{k}": v for side in sides for k, v in sides[side].items()}
    types = {"input.mime_type": "application/json", "output.mime_type": "application/json"}
    return kind | types | {"input.value": json.dumps(given), "output.value": json.dumps(got)}


def mlflow(trace="t", assessments=()):
    kinds = {"a": "AGENT", "b": "TOOL", "c": "LLM"}
    spans = [
        {"span_id": span, "parent_span_id": parent, "name": name, "start_time_unix_nano": start * 10**9}
        | {
            "attributes": {
                f"mlflow.span{k}": json.dumps(v)
                for k, v in (("Type", kinds[span]), ("Inputs", given), ("Outputs", got))
            }
        }
        for span, parent, start, name, given, got in SPANS
    ]
    return {"info": {"trace_id": trace, "state": "OK", "assessments": assessments}, "data": {"spans": spans}}


OBSERVATIONS = [
    {"id": span, "traceId": "t", "parentObservationId": parent, "name": name, "input": given, "output": got}
    | {
        "type": {"a": "SPAN", "b": "TOOL", "c": "GENERATION"}[span],
        "startTime": f"2025-01-01T00:00:0{start}Z",
        "level": "DEFAULT",
    }
    for span, parent, start, name, given, got in SPANS
]
RUNS = [
    {"id": span, "trace_id": "t", "parent_run_id": parent, "name": name, "start_time": f"2025-01-01T00:00:0{start}"}
    | {
        "run_type": {"a": "chain", "b": "tool", "c": "llm"}[span],
        "inputs": {"input": given},
        "outputs": {"output": got},
    }
    for span, parent, start, name, given, got in SPANS
]
DEEPEVAL = {
    "input": ASKED,
    "actualOutput": ANSWER,
    "toolsCalled": [{"name": "weather", "inputParameters": ARGUMENTS, "output": RESULT}],
}
RAGAS = [
    {"type": "human", "content": ASKED},
    {"type": "ai", "content": "", "tool_calls": [{"name": "weather", "args": ARGUMENTS}]},
    {"type": "tool", "content": json.dumps(RESULT)},
    {"type": "ai", "content": ANSWER},
]
ANTHROPIC = [
    USER,
    {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "weather", "input": ARGUMENTS}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": json.dumps(RESULT)}]},
    REPLY,
]
RESPONSES = [
    USER,
    {"type": "function_call", "id": "other", "call_id": "c"} | CALL,
    {"type": "function_call_output", "call_id": "c", "output": json.dumps(RESULT)},
    REPLY,
]
FILES = {
    "genai": otlp(genai),
    "openinference": otlp(openinference),
    "mlflow": lines(mlflow()),
    "langfuse": lines({"data": OBSERVATIONS, "meta": {}}),
    "langsmith": lines(*RUNS),
    "deepeval": lines({"testCases": [DEEPEVAL | {"metricsData": []}]}),
    "ragas": lines({"user_input": RAGAS}),
    "openai": lines({"dialogue": OPENAI}),
    "bare": lines(OPENAI),
    "anthropic": lines({"request": {"messages": ANTHROPIC}}),
    "responses": lines({"input": RESPONSES}),
}


def verdicts(record):
    return [(g.criterion, g.grader, g.verdict) for g in record.grades] + [(v.reviewer, v.verdict) for v in record.votes]


@pytest.mark.parametrize("tool", FILES)
def test_every_tool_gives_the_same_steps(records, tool):
    (record,) = records(FILES[tool])
    assert (record.input, record.output, record.steps) == (ASKED, ANSWER, STEPS)


@pytest.mark.parametrize("tool", FILES)
def test_a_file_that_is_cut_off_is_refused(cli, tmp_path, tool):
    (tmp_path / "log.jsonl").write_text(FILES[tool][:-10])
    assert "log.jsonl:" in cli("import", "log.jsonl", code=2).err


def test_parallel_results_join_by_id_even_where_ids_are_used_again(records):
    def turn(*cities):
        calls = [{"id": f"c{n}", "function": {"name": "weather", "arguments": city}} for n, city in enumerate(cities)]
        results = [{"role": "tool", "tool_call_id": f"c{n}", "content": city.upper()} for n, city in enumerate(cities)]
        return [{"role": "assistant", "tool_calls": calls}, *reversed(results)]

    (record,) = records(lines([USER | {"role": " User"}, *turn("Oslo", "Rome"), *turn("Lima"), REPLY]))
    assert record.input == ASKED
    assert {s["input"]: s["output"] for s in record.steps[1:-1]} == {"Oslo": "OSLO", "Rome": "ROME", "Lima": "LIMA"}


def test_a_judges_failure_in_mlflow_goes_under_the_judge(records):
    def said(kind, by, **feedback):
        return {"assessment_name": "apt", "source": {"source_type": kind, "source_id": by}, "feedback": feedback}

    broken = mlflow("t1", [said("CODE", "apt", error={"error_message": "timeout"})])
    judged = mlflow("t2", [said("LLM_JUDGE", "judge", value=True), said("HUMAN", "r1", value=False)])
    assert [verdicts(record) for record in records(lines(broken, judged))] == [
        [("apt", "judge", "error")],
        [("apt", "judge", "pass"), ("r1", "fail")],
    ]


def test_a_metric_that_broke_is_no_fail(records):
    metrics = [{"name": "apt", "success": False, "error": "timeout"}, {"name": "toxic", "success": True, "score": 0}]
    (record,) = records(lines({"testCases": [DEEPEVAL | {"metricsData": metrics}]}))
    assert verdicts(record) == [("apt", "deepeval", "error"), ("toxic", "deepeval", "pass")]
    (record,) = records(",user_input,retrieved_contexts,response,apt,true\n0,q,\"['a, b' 'c']\",r,,0.5\n", "r.csv")
    assert (record.contexts, verdicts(record)) == (["a, b", "c"], [("apt", "ragas", "error"), ("true", "ragas", "0.5")])


def test_a_stray_cell_leaves_a_metric_a_metric_and_a_short_row_is_a_fault(entries):
    *found, short = entries("user_input,response,apt,\nq,a,1,0\nq,b,#DIV/0!,1\nq,c,0.5,2\nq\n", "r.csv")
    assert [(e.record.grades[0].verdict, e.record.extras) for e in found] == [("1", {}), ("error", {}), ("0.5", {})]
    assert "cut short" in short.fault


def test_files_of_scores_give_grades_and_votes(records):
    score = {"name": "apt", "dataType": "BOOLEAN", "subject": {"kind": "trace", "id": "t"}}
    page = [score | {"source": "EVAL", "value": 1}, score | {"source": "ANNOTATION", "authorUserId": "r1", "value": 0}]
    (record,) = records(lines({"data": page}))
    assert (record.id, verdicts(record)) == ("t", [("apt", "langfuse-eval", "pass"), ("r1", "fail")])
    broken = {"run_id": "t", "key": "apt", "feedback_source": {"type": "model"}, "extra": {"error": True}}
    voted = {"run_id": "t", "key": "apt", "feedback_source": {"type": "app", "user_name": "r1"}, "score": True}
    (record,) = records(lines(broken, voted))
    assert (record.id, verdicts(record)) == ("t", [("apt", "langsmith-model", "error"), ("r1", "pass")])


def test_what_reads_as_plain_records_stays_so(records):
    long = [USER | {"content": "x" * 2_000_000}, REPLY]
    for row, maps in [
        ({"input": OPENAI, "output": "a"}, ()),
        ({"input": long, "output": "a"}, ()),
        ({"messages": OPENAI, "reply": "a"}, ("input=messages", "output=reply")),
        ({"user_input": "q", "response": "a"}, ("input=user_input", "output=response")),
    ]:
        (record,) = records(lines(row), "log", *maps)
        assert (record.output, record.steps, record.grades) == ("a", [], [])


def test_langfuses_rows_need_no_format(cli, tmp_path):
    (tmp_path / "rows.jsonl").write_text(lines(*OBSERVATIONS))
    assert cli("import", "rows.jsonl", "--format", "jsonl", "--json").json["records"] == 3
    cli("import", "rows.jsonl", "--run", "traces")
    assert [row["steps"] for row in cli("export", "records", "--filter", "run:traces").rows] == [STEPS]


def test_a_sheet_of_labels_still_joins_by_id(cli, tmp_path):
    (tmp_path / "log.jsonl").write_text(lines({"id": "c1", "input": "q", "output": "a"}))
    (tmp_path / "labels.csv").write_text("id,user_input,response,vote.apt.r1\nc1,q,a,pass\n")
    cli("import", "log.jsonl", "labels.csv")
    assert [len(row["votes"]) for row in cli("export", "records").rows] == [1]


def test_columns_map_to_steps_contexts_and_a_second_output(records, entries):
    maps = ("steps=chat", "contexts=docs", "versus=other")
    row = {"input": "q", "output": "a", "chat": OPENAI, "docs": [{"page_content": "p", "id": 1}], "other": "b"}
    (record,) = records(lines(row), "log", *maps)
    assert (record.steps, record.contexts, record.extras) == (STEPS, [{"id": 1, "text": "p"}], {})
    assert record.versus == {"output": "b"}
    (record,) = records("input,output,docs,other\nq,a,\"['p', 'r']\",b\n", "log.csv", *maps[1:])
    assert (record.contexts, record.versus) == (["p", "r"], {"output": "b"})
    assert "map a list of chat messages" in entries(lines(row | {"chat": 3}), "log", *maps)[0].fault
