"""The same call gives the same record, whichever SDK made it and whichever tracer wrote it down.

The files under `recorded` are what the real libraries wrote for these scenarios. `make conformance` writes them anew.
"""

import gzip
import io
import json
import os
import re
from pathlib import Path

import pytest

from evaldocket.formats.readers import read
from evaldocket.formats.source import ReadOptions
from evaldocket.rubrics.record import Record
from evaldocket.runner.targets import load_target
from tests.conformance import mock
from tests.conformance.scenarios import EVERY_API, SCENARIOS

RECORDED = Path(os.environ.get("RECORDED") or Path(__file__).with_name("recorded"))
ROUTES = sorted(path.name.partition(".")[0] for path in RECORDED.glob("*-*-*.jsonl.gz"))
STOPPED = ("content filter", "cut-off answer")
LOOPS = [name for name, each in SCENARIOS.items() if each.has_tools]
# What a tracer does not write down, and so no reader can know: routes, scenarios, the keys that then differ, and why.
GAPS = [
    ("log-.*", LOOPS, "tokens", "A log of the last call has only that call's tokens."),
    ("langfuse-(sdk-chat|langchain-.*)|mlflow-langchain-.*", STOPPED, "stop", "No finish reason is kept."),
    ("(langfuse|mlflow)-langchain-anthropic", ["refusal"], "stop", "The same."),
    ("openllmetry-langchain-(responses|anthropic)", STOPPED, "stop", "The finish reason is empty."),
    ("openllmetry-langchain-anthropic", ["refusal"], "stop", "The same."),
    ("langfuse-sdk-responses", ["content filter"], "stop", "A response with no item leaves no output."),
    ("(langfuse-sdk|mlflow-langchain|openllmetry-langchain)-chat", ["refusal"], "output stop steps", "It is dropped."),
    ("openllmetry-sdk-responses", ["refusal"], "output stop steps", "The same."),
    ("(mlflow|openllmetry)-langgraph-chat", ["refusal"], "steps", "Only the agent's state has it."),
    ("langfuse-langchain-chat", ["several choices"], "output steps", "Only the last choice is kept."),
    ("langfuse-langgraph-chat", ["several choices"], "steps", "The same."),
    ("(mlflow|openllmetry)-lang.*-chat", ["several choices"], "tokens", "Tokens are added up for each choice."),
    ("openllmetry-.*", ["server-side tool"], "steps", "The provider's own tools are dropped."),
    ("openllmetry-lang.*", ["reasoning"], "steps", "Reasoning is dropped."),
    ("openllmetry-sdk-responses", STOPPED, "trace", "An incomplete response gets no span."),
    ("mlflow-sdk-anthropic", ["streaming", "streamed tool loop"], "trace", "`messages.stream` is not traced."),
]


def records_in(text):
    entries = list(read(io.BytesIO(text), "log.jsonl", ReadOptions()))
    assert not [entry.fault for entry in entries if entry.fault]
    return [entry.record for entry in entries]


def summary(record):
    """Without what differs between providers: the wording of a failure, and a search's other keys and results."""

    def short(step):
        if step["kind"] != "tool":
            return [step.get("name") or step["kind"], step.get("output")]
        if step["name"] == "web_search":
            return ["search", step["input"]["query"]]
        return [step["name"], step["input"], "failed" if "error" in step else step["output"], "parallel" in step]

    output, tokens = record.output, record.extras.get("tokens") or {}
    return {
        "output": output if isinstance(output, str) else json.dumps(output),
        "stop": record.stop,
        "steps": [short(step) for step in record.steps],
        "tokens": [tokens.get("input"), tokens.get("output")],
    }


@pytest.mark.parametrize("route", ROUTES)
def test_each_scenario_gives_its_record(route):
    _, client, api = route.split("-")
    wanted = {n: s for n, s in SCENARIOS.items() if api in s.apis and not (client == "langchain" and s.has_tools)}
    records = records_in(gzip.decompress((RECORDED / f"{route}.jsonl.gz").read_bytes()))
    records = [each for each in records if each.input is not None or route != "mlflow-sdk-anthropic"]  # See the gaps.
    gaps = {name: keys for routes, names, keys, _ in GAPS if re.fullmatch(routes, route) for name in names}
    wanted = {name: each for name, each in wanted.items() if gaps.get(name) != "trace"}
    assert sorted(each.input for each in records) == sorted(each.question for each in wanted.values())
    found, differing = {each.input: summary(each) for each in records}, {}
    for name, scenario in wanted.items():
        if wrong := [key for key, value in scenario.record().items() if found[scenario.question][key] != value]:
            differing[name] = " ".join(wrong)
    assert differing == {name: keys for name, keys in gaps.items() if name in wanted}


@pytest.mark.parametrize("api", EVERY_API)
def test_a_batch_and_a_run_read_a_reply_as_the_tracers_do(api, tmp_path):
    wanted = [each for each in SCENARIOS.values() if api in each.apis and not (each.has_tools or each.streams)]
    bodies = [getattr(mock, api)(each.turns[0]) for each in wanted]
    rows = [
        {"custom_id": n, "result": {"type": "succeeded", "message": body}}
        if api == "anthropic"
        else {"custom_id": n, "error": None, "response": {"status_code": 200, "body": body}}
        for n, body in enumerate(bodies)
    ]
    routes = [records_in("".join(json.dumps(row) + "\n" for row in rows).encode())]
    if api != "responses":  # A target is called through the other two.
        with mock.Mock() as server:
            model = {"model": "simulated", "base_url": server.url + "/v1" * (api == "chat")}
            kind = "openai" if api == "chat" else api
            (tmp_path / "t.yaml").write_text(json.dumps({"name": "t", kind: model}))
            with load_target(tmp_path / "t.yaml") as target:
                routes.append([target.call(each.question).record(Record(each.question, None)) for each in wanted])
    for records in routes:
        for scenario, record in zip(wanted, records, strict=True):
            found, stated = summary(record), scenario.record()
            # These have steps only where the reply is more than its text, and none for the request.
            found["steps"] = [step for step in found["steps"] if step[0] != "user"]
            stated["steps"] = stated["steps"][2:] if len(stated["steps"]) > 3 else []
            assert found == stated
