"""OTLP over HTTP: the trace endpoint, in protobuf and JSON. A request is answered only once its spans are on disk."""

import base64
import gzip
import hmac
import io
import ipaddress
import json
import os
import threading
import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from http import HTTPStatus
from queue import SimpleQueue
from typing import Any, NamedTuple

from cheroot import wsgi
from google.protobuf import json_format
from google.protobuf.message import DecodeError, Message
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from evaldocket.formats.traces import otlp
from evaldocket.rubrics.errors import DocketError, RecordError
from evaldocket.rubrics.values import MAX_RECORD_BYTES, Json

TOKEN = "EVALDOCKET_OTLP_TOKEN"
_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_WAITING = 8  # Requests that may wait for the store. One more is told to come back.
_LOCAL = "localhost"


class Request(NamedTuple):
    spans: list[otlp.Received]
    stored: Future[None]


class _Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Receiver:
    """Listens in threads of its own, and hands each request to the watch through `requests`."""

    def __init__(self, address: str) -> None:
        host, _, port = address.rpartition(":")
        host, self._token = host.strip("[]") or "127.0.0.1", os.environ.get(TOKEN, "")
        if not (port.isdecimal() and int(port) < 2**16):
            raise DocketError(f'--otlp "{address}" names no port. Write 4318, or HOST:4318.')
        if not (self._token or _is_loopback(host)):
            raise DocketError(f"Other machines could send to {host}. Put a secret in {TOKEN}, or listen on 127.0.0.1.")
        self.requests: SimpleQueue[Request] = SimpleQueue()
        self._room, self._closed = threading.Semaphore(_WAITING), False
        self._server = wsgi.Server((host, int(port)), self._respond, numthreads=2 * _WAITING, request_queue_size=128)
        self._server.max_request_header_size, self._server.shutdown_timeout = 2**16, 1
        self._server.error_log = lambda *_, **__: None  # type: ignore[method-assign]
        try:
            self._server.prepare()
        except OSError as error:
            raise DocketError(
                f"Cannot listen on {host}:{port}. Is the port in use? Name another with --otlp."
            ) from error
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._server.bind_addr[1]}"
        threading.Thread(target=self._server.serve, daemon=True).start()

    def close(self) -> None:
        self._closed = True
        self._server.stop()

    def _respond(self, environ: dict[str, Any], start: Callable[..., Any]) -> Iterable[bytes]:
        kind = environ.get("CONTENT_TYPE", "").partition(";")[0].strip().lower()
        reply: Message
        try:
            self._admit(environ, kind)
            status, reply = 200, self._export(environ, kind)
        except _Refusal as refusal:
            status, reply = refusal.status, Status(message=str(refusal))
        body = json_format.MessageToJson(reply, indent=None).encode() if kind == _JSON else reply.SerializeToString()
        headers = [("Content-Type", _JSON if kind == _JSON else _PROTOBUF), ("Content-Length", str(len(body)))]
        more = {401: ("WWW-Authenticate", "Bearer"), 405: ("Allow", "POST"), 429: ("Retry-After", "1")}
        start(f"{status} {HTTPStatus(status).phrase}", [*headers, more[status]] if status in more else headers)
        return [body]

    def _admit(self, environ: dict[str, Any], kind: str) -> None:
        if self._token:
            scheme, _, given = environ.get("HTTP_AUTHORIZATION", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(given.strip().encode(), self._token.encode()):
                raise _Refusal(401, f'Send the header "Authorization: Bearer", with the secret of {TOKEN}.')
        elif "HTTP_ORIGIN" in environ:  # A page in a browser on this machine can reach loopback too.
            raise _Refusal(403, f"A web page may send spans only with the secret of {TOKEN}.")
        if environ["PATH_INFO"] != "/v1/traces":
            raise _Refusal(404, "Only traces are taken, at /v1/traces.")
        if environ["REQUEST_METHOD"] != "POST":
            raise _Refusal(405, "Send spans with POST.")
        if kind not in (_PROTOBUF, _JSON):
            raise _Refusal(415, f"Send {_PROTOBUF} or {_JSON}.")

    def _export(self, environ: dict[str, Any], kind: str) -> ExportTraceServiceResponse:
        if not self._room.acquire(blocking=False):
            raise _Refusal(429, "The store is behind. Send these again shortly.")
        try:
            spans, faults = otlp.spans_in(_decoded(_body(environ), kind))
            self.requests.put(request := Request(spans, Future()))
            while not request.stored.done() and not self._closed:
                wait([request.stored], timeout=0.2)
            if not request.stored.done() or request.stored.exception():
                raise _Refusal(503, "These could not be stored. Send them again shortly.")
        except RecordError as error:
            raise _Refusal(400, str(error)) from None
        finally:
            self._room.release()
        reply = ExportTraceServiceResponse()
        if faults:
            reply.partial_success.rejected_spans, reply.partial_success.error_message = len(faults), faults[0]
        return reply


def _is_loopback(host: str) -> bool:
    try:
        return host == _LOCAL or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _body(environ: dict[str, Any]) -> bytes:
    too_large = _Refusal(413, f"A request is at most {MAX_RECORD_BYTES // 2**20} MiB. Send fewer spans at a time.")
    encoding = environ.get("HTTP_CONTENT_ENCODING", "identity").strip().lower()
    if encoding not in ("identity", "gzip", "deflate"):
        raise _Refusal(415, "Compress with gzip, or not at all.")
    if int(environ.get("CONTENT_LENGTH") or 0) > MAX_RECORD_BYTES:
        raise too_large
    try:
        if len(body := bytes(environ["wsgi.input"].read(MAX_RECORD_BYTES + 1))) > MAX_RECORD_BYTES:
            raise too_large
        if encoding == "gzip":
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_RECORD_BYTES + 1)
        elif encoding == "deflate":
            body = zlib.decompressobj().decompress(body, MAX_RECORD_BYTES + 1)
    except (OSError, EOFError, ValueError, zlib.error):
        raise _Refusal(400, "The body is cut off, or is not compressed as its header says.") from None
    if len(body) > MAX_RECORD_BYTES:
        raise too_large
    return body


def _decoded(body: bytes, kind: str) -> Json:
    """As OTLP's JSON has it."""
    try:
        if kind == _JSON:
            return json.loads(body)
        request = json_format.MessageToDict(ExportTraceServiceRequest.FromString(body))
    except (ValueError, RecursionError, DecodeError):
        raise _Refusal(400, f"The body is no OTLP request in {kind}.") from None
    scopes = (scope for resource in request.get("resourceSpans", ()) for scope in resource.get("scopeSpans", ()))
    for span in (span for scope in scopes for span in scope.get("spans", ())):
        for key in span.keys() & {"traceId", "spanId", "parentSpanId"}:  # Protobuf's own JSON has these in base64.
            span[key] = base64.b64decode(span[key]).hex()
    return request
