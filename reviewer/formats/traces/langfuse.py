"""Langfuse's traces, its pages of observations, and its batch export of either."""

from collections.abc import Iterator
from functools import partial

from evaldocket.formats.json_scanner import opening_keys
from evaldocket.formats.source import Entry, Source
from evaldocket.formats.tools.converting import REMARKS, Item, Written, converted, present
from evaldocket.formats.traces.exports import PARTS, Score, first_item, gathered, items_in, judged, merged, seconds
from evaldocket.formats.traces.spans import FAILED, MODEL, OTHER, RETRIEVAL, TOOL, Span, trace_record
from evaldocket.formats.transcript import decoded
from evaldocket.rubrics.values import Json

NAME = "Langfuse"
_KINDS = {"GENERATION": MODEL, "TOOL": TOOL, "RETRIEVER": RETRIEVAL}
_NOT_SCORES = ("input", "output", "metadata", "tags", "comments", "observations", "scores")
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
        lambda trace: trace_record(trace["id"], [_span(each) for each in trace[PARTS]]),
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
        input=decoded(trace.get("input")),
        output=trace.get("output"),
        metadata=present(**{key: trace.get(key) for key in ("environment", "release", "version")})
        | (metadata if isinstance(metadata, dict) else {}),
    )
    observations, scores = (trace.get(key) or [] for key in ("observations", "scores"))
    record = trace_record(trace["id"], [_span(each) for each in observations if not isinstance(each, str)], whole)
    columns = [
        Score(name=name, by="langfuse" + f" #{place}" * (place > 1), value=value)
        for name, values in trace.items()
        if name not in _NOT_SCORES and isinstance(values, list)
        for place, value in enumerate(values, 1)
    ]
    record[REMARKS] += [_NO_SOURCE] * len(columns) + [_ONLY_IDS for each in observations + scores if type(each) is str]
    record["hidden"] = present(comments=trace.get("comments"))
    return merged(record, judged([*columns, *(score_of(each) for each in scores if not isinstance(each, str))]))


def _span(row: Json) -> Span:
    kind = _KINDS.get(row["type"], OTHER)
    return Span(
        id=row["id"],
        parent=None if row.get("isRootObservation") else row.get("parentObservationId"),
        kind=kind,
        name=row.get("name"),
        start=seconds(row["startTime"]),
        end=seconds(row.get("endTime")),
        input=decoded(row.get("input")),
        output=row.get("output") if kind == OTHER else decoded(row.get("output")),
        error=(row.get("statusMessage") or FAILED) if row.get("level") == "ERROR" else None,
        model=row.get("model"),
        metadata=decoded(row.get("metadata")),
    )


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
