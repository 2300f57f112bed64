"""Request files of OpenAI's and Anthropic's batch APIs: inputs for the results that have their ids, or for a run."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from evaldocket.formats import wire
from evaldocket.formats.json_scanner import Scanner, first_keys
from evaldocket.formats.source import Entry, Source
from evaldocket.formats.tools.converting import Item, Written, converted
from evaldocket.rubrics.errors import RecordError
from evaldocket.rubrics.values import Json


def recognises(source: Source) -> bool:
    keys = first_keys(source)
    return ("custom_id" in keys and bool(keys & {"params", "body"})) or (
        keys == {"requests"} and '"custom_id"' in source.head
    )


def read(source: Source) -> Iterator[Entry]:
    source = replace(source, options=replace(source.options, required=("input",), maps=(), thresholds=()))
    return converted(source, "a batch API", partial(_requests, source), _record)


def _requests(source: Source) -> Iterator[Item]:
    """JSON Lines, an array, or the body that Anthropic is sent."""
    scanner = Scanner(source)
    for _ in scanner.members() if first_keys(source) == {"requests"} else iter(scanner.peek, ""):
        yield from ((scanner.line, scanner.parsed()) for _ in (scanner.items() if scanner.peek() == "[" else [None]))


def _record(row: Json) -> Written:
    """As a conversation with its system prompt first, so that the two providers' runs pair."""
    body = row.get("params") or row["body"]
    if (messages := wire.request(body)) is None:
        raise RecordError("this request has no messages; import requests for Chat Completions, Responses or Messages")
    return {"id": row["custom_id"], "input": messages}
