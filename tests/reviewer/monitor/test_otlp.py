"""The receiver, with the real OpenTelemetry exporter and with requests written by hand."""

import gzip
import json
import threading
import time
from pathlib import Path

import pytest
import requests
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from evaldocket import DocketError
from evaldocket.monitor import receiver, traces

BOTH = pytest.mark.parametrize("database", ["sqlite", "postgres"])
EMAIL = "maria@example.org"


def said(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


def chat(question, answer):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": said("user", question),
        "gen_ai.output.messages": said("assistant", answer),
    }


def span(trace, id, attributes, parent=None):
    start = 1_780_000_000 * 10**9 + id
    return {
        "traceId": f"{trace:032X}",
        "spanId": f"{id:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": "span",
        "startTimeUnixNano": str(start),
        "endTimeUnixNano": str(start + 1),
        "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
    }


def request(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


ROOT = span(171, 1, {"gen_ai.operation.name": "invoke_agent"})
TOOL = span(171, 2, {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "refund"}, 1)
CALL = span(171, 3, chat("Refund me", f"Done, {EMAIL}"), 1)


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(traces, "_AFTER_ROOT", 0.0)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


def tools(record):
    return [step["name"] for step in record["steps"] if step["kind"] == "tool"]


@pytest.mark.parametrize("compression", [Compression.NoCompression, Compression.Gzip])
def test_the_real_exporter_s_spans_become_one_output(watching, compression):
    with watching(otlp=0) as watch:
        provider = TracerProvider()
        provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(watch.url, compression=compression)))
        tracer = provider.get_tracer("shop")
        with tracer.start_as_current_span("request") as root:
            tracer.start_span("chat", attributes=chat("Hi", "Hello")).end()
        provider.shutdown()
        (record,) = watch.records(1)
    assert (record["id"], record["output"]) == (f"{root.get_span_context().trace_id:032x}", "Hello")


@BOTH
def test_spans_may_come_twice_out_of_order_and_after_a_restart(watching, docket):
    with watching(otlp=0) as watch:
        for spans in ([CALL], [CALL]):
            assert requests.post(watch.url, json=request(*spans)).json() == {}
    assert not docket.run_names()
    with watching(otlp=0) as watch:
        requests.post(watch.url, json=request(ROOT))
        assert tools(watch.records(1)[0]) == []
        requests.post(watch.url, json=request(TOOL, ROOT))
        watch.until(lambda: tools(watch.records(1)[0]) == ["refund"])
    (record,) = docket.records()
    assert record["id"].endswith("ab") and docket.next("ana").id == record["id"] and watch.result.outputs == 1


def test_a_late_span_does_not_change_an_output_that_has_a_vote(watching, docket):
    with watching(otlp=0) as watch:
        requests.post(watch.url, json=request(ROOT, CALL))
        watch.records(1)
    docket.vote(docket.next("ana"), "pass")
    with watching(otlp=0) as watch:
        requests.post(watch.url, json=request(TOOL))
        watch.until(lambda: docket.status()["streams"]["prod"]["late_spans"])
    assert tools(next(docket.records())) == []


@pytest.mark.parametrize("restarts", [False, True])
def test_under_redact_no_raw_text_is_written_and_a_rule_says_when_it_saw_none(watching, docket, tmp_path, restarts):
    rule = "{code: LEAK, layer: invariant, severity: critical, says: No address., holds: \"!output.contains('@')\"}"
    Path("rubric.yaml").write_text(f"name: r\nredact: [email]\nproperties: [{rule}]\n")
    if restarts:
        with watching(otlp=0, rubric="rubric.yaml") as watch:
            requests.post(watch.url, json=request(CALL))
    with watching(otlp=0, rubric="rubric.yaml") as watch:
        for each in [ROOT] if restarts else [CALL, ROOT]:
            requests.post(watch.url, json=request(each))
        assert list(docket.records("code:CHECK_ERROR" if restarts else "code:LEAK"))
        assert not any(EMAIL.encode() in path.read_bytes() for path in tmp_path.glob("evaldocket.db*"))
    assert watch.result.not_evaluated == restarts


def test_a_purge_reaches_the_spans_that_wait(watching, docket, tmp_path):
    with watching(otlp=0) as watch:
        requests.post(watch.url, json=request(ROOT, CALL, span(172, 5, chat("Who?", EMAIL), 4)))
        watch.records(1)
    docket.purge(filter=EMAIL, reason="asked", yes=True)
    assert not any(EMAIL.encode() in path.read_bytes() for path in tmp_path.glob("evaldocket.db*"))


def test_what_cannot_be_taken_gets_the_status_that_the_specification_names(watching):
    as_json, as_protobuf = {"Content-Type": "application/json"}, {"Content-Type": "application/x-protobuf"}
    with watching(otlp=0) as watch:

        def post(body, headers, url=watch.url):
            return requests.post(url, data=body, headers=headers)

        assert post(b"{", as_json).status_code == post(b"[]", as_json).status_code == 400
        assert (refused := post(b"\xff\xff", as_protobuf)).status_code == 400
        assert refused.headers["Content-Type"] == "application/x-protobuf"
        assert post(b"no", as_json | {"Content-Encoding": "gzip"}).status_code == 400
        assert post(gzip.compress(b" " * 2**25), as_json | {"Content-Encoding": "gzip"}).status_code == 413
        assert post(b" " * (2**24 + 1), as_json).status_code == 413
        assert post(b"{}", {"Content-Type": "text/plain"}).status_code == 415
        assert post(b"{}", as_json, watch.url.replace("traces", "logs")).status_code == 404
        assert post(b"{}", as_json | {"Origin": "https://example.org"}).status_code == 403
        assert post(iter([b"{", b"}"]), as_json).status_code == 200
        partly = requests.post(watch.url, json=request(ROOT, CALL, {"name": "no ids"})).json()
        assert partly["partialSuccess"]["rejectedSpans"] == "1" and watch.records(1)


def test_nothing_is_acknowledged_while_the_store_is_locked_and_too_many_are_told_to_wait(watching, store, monkeypatch):
    monkeypatch.setattr(receiver, "_WAITING", 1)
    with watching(otlp=0) as watch:
        statuses = []
        first = threading.Thread(
            target=lambda: statuses.append(requests.post(watch.url, json=request(CALL)).status_code)
        )
        with store.write():
            first.start()
            time.sleep(0.5)
            second = requests.post(watch.url, json=request(ROOT))
            assert (statuses, second.status_code, second.headers["Retry-After"]) == ([], 429, "1")
        first.join()
    assert statuses == [200]


def test_a_token_is_needed_beyond_loopback_and_is_then_asked_for(watching, docket, monkeypatch):
    with pytest.raises(DocketError, match="EVALDOCKET_OTLP_TOKEN"):
        docket.watch(run="prod", otlp="0.0.0.0:0")
    monkeypatch.setenv("EVALDOCKET_OTLP_TOKEN", "sesame")
    with watching(otlp=0) as watch:
        assert requests.post(watch.url, json={}).status_code == 401
        assert requests.post(watch.url, json={}, headers={"Authorization": "Bearer sesame"}).status_code == 200


def test_a_collector_s_file_is_gathered_across_its_lines(docket):
    lines = [json.dumps(request(each)) for each in (CALL, TOOL, ROOT, CALL)]
    Path("logs/spans.jsonl").write_text("\n".join([*lines, "{broken\n"]))
    done = docket.watch("logs", run="prod", once=True)
    assert (done.outputs, done.refused, tools(next(docket.records()))) == (1, 1, ["refund"])
