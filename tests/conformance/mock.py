"""A simulated model behind the three APIs, on loopback. It also keeps what Langfuse's and LangSmith's SDKs send it."""

import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from tests.conformance.scenarios import SCENARIOS, SEARCH, TOKENS

ARGUMENTS = '{"id": 12}'
_numbers = count(1)


def _id(kind):
    return f"{kind}_{next(_numbers)}"


def _halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def chat(turn):
    calls = [
        {"id": _id("call"), "type": "function", "function": {"name": name, "arguments": ARGUMENTS}}
        for name in turn.calls
    ]
    said = {"content": None, "refusal": turn.text} if turn.stop == "refusal" else {"content": turn.text or None}
    finish = {"truncated": "length", "filtered": "content_filter"}.get(turn.stop, "tool_calls" if calls else "stop")
    messages = [
        said | ({"tool_calls": calls} if calls else {}),
        *[{"content": turn.second_choice}] * bool(turn.second_choice),
    ]
    return {
        "id": _id("chatcmpl"),
        "object": "chat.completion",
        "created": 1_700_000_000,
        "model": "simulated",
        "choices": [
            {"index": n, "finish_reason": finish, "message": {"role": "assistant"} | each}
            for n, each in enumerate(messages)
        ],
        "usage": {"prompt_tokens": TOKENS[0], "completion_tokens": TOKENS[1], "total_tokens": sum(TOKENS)},
    }


def chat_events(body):
    (choice,), head = body["choices"], body | {"object": "chat.completion.chunk", "usage": None}
    deltas = [{"role": "assistant", "content": ""}]
    deltas += [{"content": piece} for piece in _halves(choice["message"]["content"] or "") if piece]
    for n, call in enumerate(choice["message"].get("tool_calls", ())):
        deltas.append({"tool_calls": [call | {"index": n, "function": call["function"] | {"arguments": ""}}]})
        deltas += [{"tool_calls": [{"index": n, "function": {"arguments": piece}}]} for piece in _halves(ARGUMENTS)]
    yield from (head | {"choices": [{"index": 0, "delta": each, "finish_reason": None}]} for each in deltas)
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield head | {"choices": [], "usage": body["usage"]}


def responses(turn):
    done, items = {"status": "completed"}, []
    if turn.thought:
        items.append(
            {"type": "reasoning", "id": _id("rs"), "summary": [{"type": "summary_text", "text": turn.thought}]}
        )
    if turn.searches:
        items.append({"type": "web_search_call", "id": _id("ws"), "action": {"type": "search"} | SEARCH} | done)
    if turn.text:
        text = {"type": "output_text", "text": turn.text, "annotations": []}
        part = {"type": "refusal", "refusal": turn.text} if turn.stop == "refusal" else text
        status = {"status": "incomplete"} if turn.stop == "truncated" else done
        items.append({"type": "message", "id": _id("msg"), "role": "assistant", "content": [part]} | status)
    for name in turn.calls:
        call = {"type": "function_call", "id": _id("fc"), "call_id": _id("call"), "name": name, "arguments": ARGUMENTS}
        items.append(call | done)
    reason = {"truncated": "max_output_tokens", "filtered": "content_filter"}.get(turn.stop)
    return {
        "id": _id("resp"),
        "object": "response",
        "created_at": 1_700_000_000,
        "model": "simulated",
        "output": items,
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "error": None,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": TOKENS[0],
            "output_tokens": TOKENS[1],
            "total_tokens": sum(TOKENS),
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }


def responses_events(body):
    def events():
        yield "created", {"response": body | {"status": "in_progress", "output": [], "usage": None}}
        for n, item in enumerate(body["output"]):
            at = {"output_index": n, "item_id": item["id"]}
            empty = {"content": []} if item["type"] == "message" else {"arguments": ""}
            yield "output_item.added", {"output_index": n, "item": item | empty | {"status": "in_progress"}}
            if item["type"] == "message":
                (part,), at = item["content"], at | {"content_index": 0}
                yield "content_part.added", at | {"part": part | {"text": ""}}
                yield from (
                    ("output_text.delta", at | {"delta": each, "logprobs": []}) for each in _halves(part["text"])
                )
                yield "output_text.done", at | {"text": part["text"], "logprobs": []}
                yield "content_part.done", at | {"part": part}
            else:
                yield from (("function_call_arguments.delta", at | {"delta": each}) for each in _halves(ARGUMENTS))
                yield "function_call_arguments.done", at | {"arguments": ARGUMENTS, "name": item["name"]}
            yield "output_item.done", {"output_index": n, "item": item}
        yield "completed", {"response": body}

    return ({"type": f"response.{kind}", "sequence_number": n} | event for n, (kind, event) in enumerate(events()))


def anthropic(turn):
    blocks = [{"type": "thinking", "thinking": turn.thought, "signature": "signed"}] * bool(turn.thought)
    if turn.searches:
        found = {
            "type": "web_search_result",
            "url": "https://shop.example",
            "title": "Policy",
            "encrypted_content": "x",
        }
        blocks.append(
            {"type": "server_tool_use", "id": (used := _id("srvtoolu")), "name": "web_search", "input": SEARCH}
        )
        blocks.append({"type": "web_search_tool_result", "tool_use_id": used, "content": [found]})
    # A citation splits a sentence into blocks.
    blocks += [
        {"type": "text", "text": each} for each in (_halves(turn.text) if turn.searches else [turn.text]) if each
    ]
    blocks += [{"type": "tool_use", "id": _id("toolu"), "name": name, "input": {"id": 12}} for name in turn.calls]
    stops = {"truncated": "max_tokens", "refusal": "refusal", "filtered": "refusal"}
    return {
        "id": _id("msg"),
        "type": "message",
        "role": "assistant",
        "model": "simulated",
        "content": blocks,
        "stop_reason": stops.get(turn.stop, "tool_use" if turn.calls else "end_turn"),
        "stop_sequence": None,
        "usage": {"input_tokens": TOKENS[0], "output_tokens": TOKENS[1]},
    }


def anthropic_events(body):
    begun = {"content": [], "stop_reason": None, "usage": body["usage"] | {"output_tokens": 0}}
    yield {"type": "message_start", "message": body | begun}
    for n, block in enumerate(body["content"]):
        is_text = block["type"] == "text"
        empty, kind, key = ({"text": ""}, "text", "text") if is_text else ({"input": {}}, "input_json", "partial_json")
        yield {"type": "content_block_start", "index": n, "content_block": block | empty}
        for piece in _halves(block["text"] if is_text else ARGUMENTS):
            yield {"type": "content_block_delta", "index": n, "delta": {"type": f"{kind}_delta", key: piece}}
        yield {"type": "content_block_stop", "index": n}
    ended = {"stop_reason": body["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ended, "usage": body["usage"]}
    yield {"type": "message_stop"}


APIS = {
    "completions": (chat, chat_events),
    "responses": (responses, responses_events),
    "messages": (anthropic, anthropic_events),
}


def turn_for(request):
    """A request names its scenario by its question, and its turn by the tools whose results it holds."""
    text = json.dumps(request.get("messages") or request["input"])
    scenario = next(each for each in SCENARIOS.values() if each.question in text)
    return next(turn for turn in scenario.turns if not turn.calls or f'"{turn.calls[0]}"' not in text)


class Mock(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.received = f"http://127.0.0.1:{self.server_port}", []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        scaling = {"scale_up_nthreads_limit": 1, "scale_up_qsize_trigger": 1000, "scale_down_nempty_trigger": 4}
        self._send(json.dumps({"batch_ingest_config": {"use_multipart_endpoint": False, "size_limit": 100} | scaling}))

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
        if (api := APIS.get(self.path.partition("?")[0].rpartition("/")[2])) is None:
            self.server.received.append((self.path, body))
            return self._send("{}")
        reply = api[0](turn_for(request := json.loads(body)))
        if not request.get("stream"):
            return self._send(json.dumps(reply))
        lines = [
            (f"event: {each['type']}\n" if "type" in each else "") + f"data: {json.dumps(each)}\n\n"
            for each in api[1](reply)
        ]
        return self._send("".join(lines) + "data: [DONE]\n\n" * (api[0] is chat), "text/event-stream")

    do_PATCH = do_POST

    def _send(self, text, kind="application/json"):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
