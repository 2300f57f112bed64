"""What targets are sent beyond one prompt, and what they report beyond the response."""

import json
from pathlib import Path

import pytest

from evaldocket import Answer, Docket
from evaldocket.rubrics.errors import DocketError
from tests.provider import chat, claude
from tests.support import write_lines

SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}}
ASK = {"role": "user", "content": "Where are 1 and 2?"}
AS_OPENAI = {
    "messages": [
        ASK,
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [
                {"id": f"c{n}", "type": "function", "function": {"name": "find", "arguments": f'{{"id":{n}}}'}}
                for n in (1, 2)
            ],
        },
        *({"role": "tool", "tool_call_id": f"c{n}", "content": "lost"} for n in (1, 2)),
    ],
    "tools": [{"type": "function", "function": {"name": "find", "parameters": SCHEMA}}],
}
AS_ANTHROPIC = {
    "messages": [
        ASK,
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": f"c{n}", "name": "find", "input": {"id": n}} for n in (1, 2)],
        },
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": f"c{n}", "content": "lost"} for n in (1, 2)],
        },
    ],
    "tools": [{"name": "find", "input_schema": SCHEMA}],
}
FROM_INPUT = {"messages": "{{ input.messages }}", "tools": "{{ input.tools }}"}


@pytest.mark.parametrize(("kind", "wanted"), [("openai", AS_OPENAI), ("anthropic", AS_ANTHROPIC)])
def test_a_conversation_in_either_shape_reaches_either_provider(target, provider, kind, wanted):
    usage = {"prompt_tokens": 30, "completion_tokens": 4, "input_tokens": 10, "cache_read_input_tokens": 20}
    provider.default = (
        chat(None, tool_calls=[{"id": "c3", "function": {"name": "refund", "arguments": '{"id":1}'}}])
        | claude({"type": "tool_use", "id": "c3", "name": "refund", "input": {"id": 1}})
        | {"usage": usage | {"output_tokens": 4}}
    )
    system = target(SCHEMA, **{kind: {"model": "m", "base_url": provider.url} | FROM_INPUT})
    for reply in map(system.call, (AS_OPENAI, AS_ANTHROPIC)):
        sent = provider.requests.pop()
        assert {key: sent[key] for key in sent.keys() - {"model", "max_tokens"}} == wanted
        assert reply.text == '{"name": "refund", "arguments": {"id":1}}'
        assert reply.tokens == {"input": 30, "output": 4, "cache_read": 20}
        assert [(step.get("name"), step.get("output")) for step in reply.steps] == [
            (None, ASK["content"]),
            *[("find", "lost")] * 2,
            ("refund", None),
        ]
    for message, said in [("Hi", '"role"'), (ASK | {"content": float("nan")}, "cannot be sent")]:
        assert said in system.call({"messages": [message], "tools": []}).error and not provider.requests


def test_written_turns_stand_beside_the_inputs_and_broken_arguments_stay_broken(target, provider):
    provider.default = chat(None, tool_calls=[{"function": {"name": "f", "arguments": each}} for each in ("{}", "{'a")])
    turns = [{"role": "user", "content": "I am {{ input.who }}."}, "{{ input.history }}"]
    model = {"model": "m", "base_url": provider.url, "messages": turns, "prompt": "Go on.", "tools": [{"name": "f"}]}
    reply = target(openai=model).call({"who": "Al", "history": [{"role": "assistant", "content": "{{ 1 }}"}]})
    assert [each["content"] for each in provider.requests[0]["messages"]] == ["I am Al.", "{{ 1 }}", "Go on."]
    assert reply.text == """[{"name": "f", "arguments": {}}, {"name": "f", "arguments": {'a}]"""


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"openai": {"model": "m", "messages": "input.messages"}}, '"messages" cannot hold'),
        ({"openai": {"model": "m", "tools": [{"name": "f"}], "schema_mode": "tool"}}, "tools unused"),
        ({"openai": {"model": "m"}, "parameters": {"seed": 1}}, "indent them under the model"),
        ({"openai": {"model": "m"}, "returns": "record"}, "for a command or a function"),
        ({"command": ["cat"], "prices": {"input": 1}}, 'has no "output"'),
    ],
)
def test_keys_that_cannot_work_are_refused_before_any_call(target, keys, said):
    with pytest.raises(DocketError, match=f"target.yaml:1: .*{said}"):
        target(**keys)


def test_a_command_reports_in_a_record_only_where_its_file_says_so(target):
    record = {"output": " {", "stop": "length", "retries": 2, "contexts": ["a"]}
    assert json.loads(target(command=["cat"]).call(record).text) == record
    echo = target(command=["cat"], returns="record")
    reply = echo.call(record)
    assert (reply.text, reply.stop, reply.retries, reply.contexts) == (" {", "truncated", 2, ["a"])
    assert echo.call({"output": "No GPU.", "stop": "error"}).error == "No GPU."
    for wrong, said in [({"retrys": 1}, '"retries"'), ({"tokens": 7}, "two whole numbers"), ({"steps": [1]}, '"kind"')]:
        assert said in (error := echo.call({"output": "paid for"} | wrong).error) and "paid for" in error


APP = """
def answer(n, each):
    tokens = {"input": each * n, "output": n} if n else None
    return {"output": {"n": n}, "retries": n // 2, "tokens": tokens, "steps": [{"kind": "tool", "name": "guess"}] * n}
"""


def test_what_a_function_reports_reaches_the_rules_and_the_report(cli):
    Path("app.py").write_text(APP)
    Path("r.yaml").write_text("{name: r, properties: [{code: SLOW, holds: size(steps) < 3}]}")
    entry = "name: t\npython: app.py:answer\nconcurrency: 1\nreturns: record\nparameters: {each: 1000}\n"
    Path("t.yaml").write_text(entry)
    write_lines("in.jsonl", [{"input": n, "tokens": {"input": 5, "output": 5}} for n in range(4)])
    words = ["run", "--rubric", "r.yaml", "--target", "t.yaml", "--inputs", "in.jsonl", "--run", "r", "--json"]
    assert cli(*words).json["codes"] == {"SLOW": 1}
    card = cli("report", "--json").json
    assert (card["tokens"], card["cost"]) == ({"outputs": 3, "input": 6000, "output": 6}, None)
    assert card["faults"]["retried"]["count"] == 2

    Path("t.yaml").write_text(entry + "prices: {input: 2, output: 1000}")
    assert cli(*words).json["calls"] == 0
    assert cli("report", "--json").json["cost"] == {"outputs": 3, "dollars": 0.018}
    assert "$0.0180 $6.00 a thousand outputs, in 3 of 4 outputs" in cli("report").out
    assert cli("report", "--json", "--filter", "code:SLOW").json["tokens"] == {"outputs": 1, "input": 3000, "output": 3}


def test_a_callable_reports_in_an_answer(cli, location):
    Path("r.yaml").write_text("name: r")
    write_lines("in.jsonl", [{"input": 1, "tokens": "few"}])
    told = Answer("No.", stop="refusal", tokens={"input": 3, "output": 1})
    with Docket.open(location, create=True) as docket:
        docket.run(rubric="r.yaml", target=lambda _: told, run="r", inputs="in.jsonl")
        (record,) = docket.records("code:REFUSAL tokens:few")
    assert (record["output"], record["tokens"]) == ("No.", told.tokens)
