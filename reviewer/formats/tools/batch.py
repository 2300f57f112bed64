"""Request, result and error files of OpenAI's and Anthropic's batch APIs."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from evaldocket.formats import wire
from evaldocket.formats.json_files import values_in
from evaldocket.formats.json_text import Scanner, first_keys
from evaldocket.formats.source import Entry, Source
from evaldocket.formats.tools.common import REMARKS, Item, Written, converted, present
from evaldocket.formats.transcript import Transcript
from evaldocket.formats.wire.messages import Reply
from evaldocket.rubrics.errors import RecordError
from evaldocket.rubrics.values import Json


def is_requests(source: Source) -> bool:
    keys = first_keys(source)
    return ("custom_id" in keys and bool(keys & {"params", "body"})) or (
        keys == {"requests"} and '"custom_id"' in source.head
    )


def read_requests(source: Source) -> Iterator[Entry]:
    source = replace(source, options=replace(source.options, required=("input",), maps=(), thresholds=()))
    return converted(source, "a batch API", partial(_requests, source), _request_record)


def _requests(source: Source) -> Iterator[Item]:
    """JSON Lines, an array, or the body that Anthropic is sent."""
    scanner = Scanner(source)
    for _ in scanner.members() if first_keys(source) == {"requests"} else iter(scanner.peek, ""):
        yield from ((scanner.line, scanner.parsed()) for _ in (scanner.items() if scanner.peek() == "[" else [None]))


def _request_record(row: Json) -> Written:
    """As a conversation with its system prompt first, so that the two providers' runs pair."""
    body = row.get("params") or row["body"]
    if (messages := wire.request(body)) is None:
        raise RecordError("this request has no messages; import requests for Chat Completions, Responses or Messages")
    return {"id": row["custom_id"], "input": messages}


# Result and error files of OpenAI's and Anthropic's batch APIs. They lack the input, which the request file has.


def is_results(source: Source) -> bool:
    keys = first_keys(source)
    return "custom_id" in keys and ("result" in keys or {"response", "error"} <= keys)


def read_results(source: Source) -> Iterator[Entry]:
    return converted(source, "a batch API", partial(values_in, source), _result_record)


def _result_record(row: Json) -> Written:
    body, reply = _anthropic(row["result"]) if "result" in row else _openai(row)
    if reply is None:
        raise RecordError(
            "this response is of no known shape; import results of Chat Completions, Responses or Messages"
        )
    (told := Transcript()).take_reply(reply)
    return {
        "id": row["custom_id"],
        "input": {"custom_id": row["custom_id"]},
        "output": reply.response(),
        "stop": reply.stop,
        "steps": told.steps if any(step["kind"] != "assistant" for step in told.steps) else [],
        "time": body.get("created") or body.get("created_at") or None,
        "slices": present(model=reply.model),
        REMARKS: told.remarks,
    } | present(tokens=reply.message.tokens)


def _anthropic(result: Json) -> tuple[Json, Reply | None]:
    if result["type"] != "succeeded":
        return {}, wire.failure(result.get("error") or result["type"])
    return result["message"], wire.reply({"role": "assistant"} | result["message"])


def _openai(row: Json) -> tuple[Json, Reply | None]:
    response = row["response"] or {}
    body = response.get("body") or {}
    if row["error"] or response["status_code"] != 200:
        return {}, wire.failure(row["error"] or body.get("error") or f"HTTP {response.get('status_code')}")
    return body, wire.reply(body)
