"""LangSmith's runs, as its SDK dumps them."""

from collections.abc import Iterator

from evaldocket.formats.json_scanner import first_keys
from evaldocket.formats.source import Entry, Source
from evaldocket.formats.tools.converting import REMARKS, Written, converted
from evaldocket.formats.traces.exports import PARTS, gathered, items_in, seconds
from evaldocket.formats.traces.spans import MODEL, OTHER, RETRIEVAL, TOOL, Span, trace_record
from evaldocket.formats.wire.messages import tokens_in
from evaldocket.rubrics.values import Json

NAME = "LangSmith"
_KINDS = {"llm": MODEL, "tool": TOOL, "retriever": RETRIEVAL}
_BLENDED = (
    "Traces whose feedback_stats were hidden and not read as grades, since they blend people with judges; "
    "the feedback file has each verdict"
)


def recognises(source: Source) -> bool:
    return first_keys(source) >= {"id", "run_type", "trace_id"}


def read(source: Source) -> Iterator[Entry]:
    return converted(source, NAME, lambda: gathered(source, NAME, items_in(source), lambda r: r["trace_id"]), _record)


def _record(trace: Json) -> Written:
    runs = list(trace[PARTS])
    for run in runs:  # It grows: `load_child_runs` nests them.
        runs += run.get("child_runs") or []
    record = trace_record(trace["id"], [_span(run) for run in runs])
    if stats := {key: each for run in runs for key, each in (run.get("feedback_stats") or {}).items()}:
        record["hidden"] = {"feedback_stats": stats}
        record[REMARKS].append(_BLENDED)
    return record


def _bare(value: Json, key: str) -> Json:
    """What is not an object is logged inside one."""
    return value[key] if isinstance(value, dict) and value.keys() == {key} else value or None


def _span(run: Json) -> Span:
    metadata = (run.get("extra") or {}).get("metadata") or {}
    return Span(
        id=run["id"],
        parent=run.get("parent_run_id"),
        kind=_KINDS.get(run["run_type"], OTHER),
        name=run.get("name"),
        start=seconds(run.get("start_time")),
        end=seconds(run.get("end_time")),
        order=run.get("dotted_order") or "",
        input=_bare(run.get("inputs"), "input"),
        output=_bare(run.get("outputs"), "output"),
        error=run.get("error"),
        model=metadata.get("ls_model_name"),
        metadata=metadata,
        tokens=tokens_in(metadata.get("usage_metadata")) or tokens_in(run),
    )
