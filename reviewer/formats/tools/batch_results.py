"""Result and error files of OpenAI's and Anthropic's batch APIs. They lack the input, which the request file has."""

from collections.abc import Iterator
from functools import partial

from evaldocket.formats.json_lines import values_in
from evaldocket.formats.json_scanner import first_keys
from evaldocket.formats.provider_replies import anthropic_reply, openai_reply, responses_reply
from evaldocket.formats.source import Entry, Source
from evaldocket.formats.tools.converting import REMARKS, Written, converted, present
from evaldocket.rubrics.values import Json


def recognises(source: Source) -> bool:
    keys = first_keys(source)
    return "custom_id" in keys and ("result" in keys or {"response", "error"} <= keys)


def read(source: Source) -> Iterator[Entry]:
    return converted(source, "a batch API", partial(values_in, source), _record)


def _record(row: Json) -> Written:
    record = {"id": row["custom_id"], "input": {"custom_id": row["custom_id"]}}
    return record | (_anthropic(row["result"]) if "result" in row else _openai(row))


def _anthropic(result: Json) -> Written:
    if result["type"] != "succeeded":
        error = result.get("error") or {}
        return {"output": error.get("error", error).get("message") or result["type"], "stop": "error"}
    output, stop = anthropic_reply(result["message"])
    return {"output": output, "stop": stop, "slices": present(model=result["message"].get("model"))}


def _openai(row: Json) -> Written:
    response = row["response"] or {}
    body = response.get("body") or {}
    if row["error"] or response["status_code"] != 200:
        error = row["error"] or body.get("error") or {}
        return {"output": error.get("message") or f"HTTP {response.get('status_code')}", "stop": "error"}
    output, stop = openai_reply(body) if "choices" in body else responses_reply(body)
    when = body.get("created") or body.get("created_at")
    others = ["Choices after a response's first, which were left out"] * len((body.get("choices") or [])[1:])
    return {
        "output": output,
        "stop": stop,
        "time": when or None,
        "slices": present(model=body.get("model")),
        REMARKS: others,
    }
