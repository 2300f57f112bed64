"""Runs every scenario under one tracer, and writes what it recorded. This runs in the conformance environment.

    python -m tests.conformance.tracers TRACER CLIENT FOLDER

Langfuse's and LangSmith's servers are not run. What their SDKs sent is put into the rows that their APIs give back.
"""

import base64
import gzip
import json
import os
import re
import sys
import tempfile
from contextlib import nullcontext
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path

from tests.conformance import clients
from tests.conformance.mock import Mock
from tests.conformance.scenarios import EVERY_API, SCENARIOS


def otlp_json(request):
    """Protobuf's own JSON writes ids in base64, and OTLP's in hex."""
    from google.protobuf.json_format import MessageToDict

    written = MessageToDict(request, use_integers_for_enums=True)
    for span in (s for each in written["resourceSpans"] for scope in each["scopeSpans"] for s in scope["spans"]):
        span |= {key: base64.b64decode(span[key]).hex() for key in ("traceId", "spanId", "parentSpanId") if key in span}
    return written


class Log:
    """No tracer: the application logs its last request and the reply."""

    def __init__(self, mock, libraries):
        self.mock, self.config, self.logged = mock, {}, []

    def client(self, api):
        if api == "anthropic":
            return import_module("anthropic").Anthropic(base_url=self.mock.url, api_key="none")
        return import_module("openai").OpenAI(base_url=f"{self.mock.url}/v1", api_key="none")

    def around(self):
        """What makes one trace of an application's several calls."""
        return nullcontext()

    def rows(self):
        taken, self.logged = self.logged, []
        return taken


class OpenInference(Log):
    package = "openinference.instrumentation"

    def __init__(self, mock, libraries):
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

        super().__init__(mock, libraries)
        self.provider, self.spans = TracerProvider(), InMemorySpanExporter()
        self.provider.add_span_processor(SimpleSpanProcessor(self.spans))
        for library in libraries:
            module = import_module(f"{self.package}.{library}")
            (name,) = [each for each in vars(module) if each.lower() == f"{library}instrumentor"]
            getattr(module, name)().instrument(tracer_provider=self.provider)

    def around(self):
        return self.provider.get_tracer("application").start_as_current_span("request")

    def rows(self):
        from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

        written = otlp_json(encode_spans(self.spans.get_finished_spans()))
        self.spans.clear()
        return [written]


class OpenLLMetry(OpenInference):
    package = "opentelemetry.instrumentation"


class MLflow(Log):
    def __init__(self, mock, libraries):
        super().__init__(mock, libraries)
        self.mlflow, self.seen = import_module("mlflow"), set()
        self.mlflow.set_tracking_uri("sqlite:///mlflow.db")
        for library in libraries:
            getattr(self.mlflow, library).autolog()

    def around(self):
        return self.mlflow.start_span("request")

    def rows(self):
        self.mlflow.flush_trace_async_logging()
        new = [each for each in self.mlflow.search_traces(return_type="list") if each.info.trace_id not in self.seen]
        self.seen |= {each.info.trace_id for each in new}
        return [json.loads(each.to_json()) for each in new]


class Langfuse(Log):
    def __init__(self, mock, libraries):
        super().__init__(mock, libraries)
        self.langfuse = import_module("langfuse").Langfuse(public_key="pk", secret_key="sk", base_url=mock.url)
        if "langchain" in libraries:
            self.config = {"callbacks": [import_module("langfuse.langchain").CallbackHandler()]}
        else:
            import_module("langfuse.openai")  # It patches OpenAI's SDK.

    def around(self):
        return self.langfuse.start_as_current_observation(name="request")

    def rows(self):
        from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

        self.langfuse.flush()
        sent = [otlp_json(ExportTraceServiceRequest.FromString(body)) for _, body in self.mock.received]
        self.mock.received.clear()
        scopes = [scope for request in sent for each in request["resourceSpans"] for scope in each["scopeSpans"]]
        return [{"data": [self._observation(span) for scope in scopes for span in scope["spans"]], "meta": {}}]

    @staticmethod
    def _observation(span):
        held = {each["key"].removeprefix("langfuse.observation."): each["value"] for each in span["attributes"]}
        held = {key: next(iter(value.values()), None) for key, value in held.items()}
        times = {
            f"{edge}Time": datetime.fromtimestamp(int(span[f"{edge}TimeUnixNano"]) / 1e9, UTC).isoformat(
                "T", "milliseconds"
            )
            for edge in ("start", "end")
        }
        return times | {
            "id": span["spanId"],
            "traceId": span["traceId"],
            "parentObservationId": span.get("parentSpanId"),
            "type": held.get("type", "span").upper(),
            "name": span["name"],
            "level": held.get("level", "DEFAULT"),
            "statusMessage": held.get("status_message"),
            "model": held.get("model.name"),
            "input": held.get("input"),
            "output": held.get("output"),
            "usageDetails": json.loads(held.get("usage_details") or "{}"),
            "metadata": {key.removeprefix("metadata."): held[key] for key in held if key.startswith("metadata.")},
        }


class LangSmith(Log):
    def __init__(self, mock, libraries):
        super().__init__(mock, libraries)
        os.environ.update(LANGSMITH_TRACING="true", LANGSMITH_ENDPOINT=mock.url, LANGSMITH_API_KEY="none")

    def client(self, api):
        wrappers = import_module("langsmith.wrappers")
        return (wrappers.wrap_anthropic if api == "anthropic" else wrappers.wrap_openai)(super().client(api))

    def around(self):
        return import_module("langsmith").trace("request")

    def rows(self):
        import_module("langsmith.run_trees").get_cached_client().flush()
        runs = {}
        for batch in (json.loads(body) for _, body in self.mock.received):
            for run in [*batch.get("post", ()), *batch.get("patch", ())]:
                runs[run["id"]] = runs.get(run["id"], {}) | {key: each for key, each in run.items() if each is not None}
        self.mock.received.clear()
        for run in runs.values():
            run["extra"].pop("runtime", None)
        return list(runs.values())


TRACERS = {each.__name__.lower(): each for each in (Log, OpenInference, OpenLLMetry, MLflow, Langfuse, LangSmith)}


def record(name, library, folder):
    """`library` is sdk or langchain. A process does one, since a tracer's patches cannot be taken back."""
    with Mock() as mock:
        tracer = TRACERS[name](mock, ["langchain"] if library == "langchain" else ["openai", "anthropic"])
        for client in ["sdk"] if library == "sdk" else ["langchain", "langgraph"]:
            for api in EVERY_API[:2] if (name, client) == ("langfuse", "sdk") else EVERY_API:
                for scenario in (each for each in SCENARIOS.values() if api in each.apis):
                    if client == "sdk":
                        with tracer.around() if scenario.has_tools else nullcontext():
                            tracer.logged.append(getattr(clients, api)(tracer.client(api), scenario))
                    elif client == "langgraph" or not scenario.has_tools:
                        getattr(clients, client)(mock.url, api, scenario, tracer.config)
                write(folder / f"{name}-{client}-{api}.jsonl.gz", tracer.rows())


def write(path, rows):
    text = "".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows)
    for place in (sys.prefix, sys.base_prefix, Path(__file__).parents[2], Path.cwd()):
        text = re.sub(re.escape(str(place)), "/project", text)
    path.write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", DO_NOT_TRACK="true")
    target = Path(sys.argv[3]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        record(sys.argv[1], sys.argv[2], target)
