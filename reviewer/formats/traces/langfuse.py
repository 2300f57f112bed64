"""Langfuse's traces, observations and batch exports, and its scores, which join their traces by id."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from evaldocket.formats import wire
from evaldocket.formats.json_text import opening_keys
from evaldocket.formats.source import Entry, Source
from evaldocket.formats.tools.common import REMARKS, Item, Written, converted, present
from evaldocket.formats.traces.common import (
    PARTS,
    Score,
    additions,
    first_item,
    gathered,
    items_in,
    judged,
    merged,
    seconds,
)
from evaldocket.formats.traces.spans import FAILED, MODEL, OTHER, RETRIEVAL, TOOL, Span, trace_record
from evaldocket.formats.wire.messages import decoded, tokens_in
from evaldocket.rubrics.values import Json

NAME = "Langfuse"
_KINDS = {"GENERATION": MODEL, "TOOL": TOOL, "RETRIEVER": RETRIEVAL}
_NOT_SCORES = (
    "input",
    "output",
    "metadata",
    "tags",
    "comments",
    "observations",
    "scores",
    "traceTags",
    "toolCalls",
    "toolCallNames",
)
_NO_SOURCE = "Scores that were read as grades, since a batch export does not say which are people's"
_ONLY_IDS = "Observations and scores of which the file has only the id"


def rows(source: Source) -> Iterator[Item]:
    is_page = "data" in (keys := set(opening_keys(source))) and keys <= {"data", "meta"}
    return items_in(source, {"data"}) if is_page else items_in(source)


def first_row_keys(source: Source) -> set[str]:
    """Empty for our own export of such rows, which the first release read as plain records."""
    keys = set(opening_keys(source))
    if "data" in keys and keys <= {"data", "meta"}:
        return set(first_item(rows(source)))
    return set() if keys & {"run", "grades", "votes"} else keys


def _are_observations(keys: set[str]) -> bool:
    return keys >= {"id", "traceId", "type", "startTime", "level"}


def recognises(source: Source) -> bool:
    """Its rows have `input` and `output` like plain records, so only keys that are Langfuse's own will do."""
    keys = first_row_keys(source)
    own = keys >= {"htmlPath", "observations"} or keys >= {"bookmarked", "public", "environment"}
    return _are_observations(keys) or (own and keys >= {"id", "timestamp"})


def read(source: Source) -> Iterator[Entry]:
    if "traceId" not in first_item(rows(source)):
        return converted(source, NAME, partial(rows, source), _trace)
    return converted(
        source,
        NAME,
        lambda: gathered(source, NAME, rows(source), lambda row: row["traceId"]),
        lambda trace: _scored(trace_record(trace["id"], [*map(_span, trace[PARTS])]), trace[PARTS]),
    )


def _trace(trace: Json) -> Written:
    start, latency = seconds(trace.get("timestamp")), trace.get("latency")
    metadata = decoded(trace.get("metadata"))
    whole = Span(
        id=trace["id"],
        parent=None,
        kind=OTHER,
        name=trace.get("name"),
        start=start,
        end=start + latency if start and latency else None,
        input=decoded(_unquoted(trace.get("input"))),
        output=_output(trace.get("output")),
        metadata=present(**{key: trace.get(key) for key in ("environment", "release", "version")})
        | (metadata if isinstance(metadata, dict) else {}),
        conversation=trace.get("sessionId"),
    )
    observations = trace.get("observations") or []
    held = [each for each in observations if not isinstance(each, str)]
    record = trace_record(trace["id"], [*map(_span, held)], whole)
    record[REMARKS] += [_ONLY_IDS] * (len(observations) - len(held))
    record["hidden"] = present(comments=trace.get("comments"))
    return _scored(record, [trace, *held])


def _scored(record: Written, rows: list[Json]) -> Written:
    """A trace or an observation may list its scores, or in a batch export have a column for each name."""
    columns = [
        Score(name=name, by="langfuse" + f" #{place}" * (place > 1), value=value, span=row["id"])
        for row in rows
        for name, values in row.items()
        if name not in _NOT_SCORES and isinstance(values, list) and not any(isinstance(v, dict | list) for v in values)
        for place, value in enumerate(values, 1)
    ]
    listed = [each for row in rows for each in row.get("scores") or []]
    scores = {each.get("id") or n: each for n, each in enumerate(listed) if not isinstance(each, str)}
    record[REMARKS] += [_NO_SOURCE] * len(columns) + [_ONLY_IDS for each in listed if isinstance(each, str)]
    return merged(record, judged([*columns, *map(score_of, scores.values())]))


def _span(row: Json) -> Span:
    kind = _KINDS.get(row["type"], OTHER)
    return Span(
        id=row["id"],
        parent=None if row.get("isRootObservation") else row.get("parentObservationId"),
        kind=kind,
        name=row.get("name"),
        start=seconds(row["startTime"]),
        end=seconds(row.get("endTime")),
        input=decoded(_unquoted(row.get("input"))),
        output=_output(row.get("output")) if kind in (OTHER, MODEL) else decoded(_unquoted(row.get("output"))),
        error=(row.get("statusMessage") or FAILED) if row.get("level") == "ERROR" else None,
        model=row.get("model"),
        metadata=decoded(row.get("metadata")),
        conversation=row.get("sessionId"),
        tokens=_tokens(row.get("usageDetails") or row.get("usage") or {}),
    )


def _unquoted(value: Json) -> Json:
    """Its APIs give every input and output as JSON text, or as it came."""
    with suppress(json.JSONDecodeError):
        return json.loads(value) if isinstance(value, str) and value.startswith('"') else value
    return value


def _output(raw: Json) -> Json:
    """Messages are read. Any other text is an answer, which the checks must see as it was written."""
    value = decoded(raw)
    is_error = isinstance(value, dict) and "error" in value
    return value if not is_error and (wire.reply(value) or wire.conversation(value)) else _unquoted(raw)


def _tokens(usage: dict[str, Json]) -> dict[str, int] | None:
    """Langfuse's own keys do not overlap: `input` leaves out `input_cache_read`."""
    counts = {key: n for key, n in usage.items() if type(n) is int}
    if not {"input", "output"} <= counts.keys():
        return tokens_in(usage)
    whole = {f"{side}_tokens": sum(n for key, n in counts.items() if side in key) for side in ("input", "output")}
    reads = sum(n for key, n in counts.items() if "cache_read" in key or "cached" in key)
    writes = sum(n for key, n in counts.items() if "cache_creation" in key)
    return tokens_in(whole | {"input_token_details": {"cache_read": reads, "cache_creation": writes}})


def score_of(score: Json) -> Score:
    value, kind, subject = score.get("value"), score.get("dataType"), score.get("subject") or {}
    if kind == "BOOLEAN" and value in (0, 1):
        value = bool(value)
    elif kind != "NUMERIC":
        value = score.get("stringValue") or value
    human = score["source"] == "ANNOTATION"
    return Score(
        name=score["name"],
        by=(score.get("authorUserId") if human else None) or f"langfuse-{score['source'].lower()}",
        human=human,
        value=None if human and kind in ("TEXT", "CORRECTION") else value,
        reason=score.get("comment"),
        time=score.get("timestamp") or "",
        span=subject["id"] if subject.get("kind") == "observation" else score.get("observationId"),
    )


def is_scores(source: Source) -> bool:
    keys = first_row_keys(source)
    return keys >= {"name", "source", "dataType"} and bool(keys & {"subject", "traceId"})


def read_scores(source: Source) -> Iterator[Entry]:
    def traces() -> Iterator[Item]:
        for line, trace in gathered(source, NAME, rows(source), _trace_of):
            if trace["id"]:
                yield line, trace
            else:
                source.note(f"Scores that were left out because they are on no single trace: {len(trace[PARTS]):,}.")

    return additions(source, NAME, traces, score_of)


def _trace_of(score: Json) -> Json:
    subject = score.get("subject") or score
    return subject.get("traceId") or (subject["id"] if subject.get("kind") == "trace" else "")
