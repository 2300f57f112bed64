"""LangSmith's runs, as its SDK dumps them, and its feedback, which joins them by id."""

from collections.abc import Iterator
from dataclasses import replace

from evaldocket.formats.json_text import first_keys
from evaldocket.formats.source import Entry, Source
from evaldocket.formats.tools.common import REMARKS, Written, converted
from evaldocket.formats.traces.common import PARTS, Score, additions, gathered, items_in, seconds
from evaldocket.formats.traces.spans import MODEL, OTHER, RETRIEVAL, TOOL, Span, trace_record
from evaldocket.formats.wire.messages import decoded, first_of, tokens_in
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
        # A run's own `session_id` is its project's.
        conversation=first_of(metadata, "thread_id", "session_id", "conversation_id") or run.get("thread_id"),
        tokens=tokens_in(metadata.get("usage_metadata")) or tokens_in(run),
    )


def is_feedback(source: Source) -> bool:
    return first_keys(source) >= {"run_id", "key", "feedback_source"}


def read_feedback(source: Source) -> Iterator[Entry]:
    return additions(source, NAME, lambda: gathered(source, NAME, items_in(source), _trace_of), _scores)


def _trace_of(feedback: Json) -> Json:
    return feedback.get("trace_id") or feedback["run_id"]


def _scores(feedback: Json) -> list[Score]:
    """A person corrects an evaluator by setting `correction` on its feedback, which keeps the evaluator's score."""
    own, correction = _score(feedback), decoded(feedback.get("correction"))
    if correction in (None, "", {}):
        return [own]
    said = correction if isinstance(correction, dict) else {}  # Anything else is a better output, and no verdict.
    reason = first_of(said, "few_shot_explanation", "explanation", "comment")
    return [own, replace(own, by="langsmith-correction", human=True, failed=False, value=_value(said), reason=reason)]


def _value(said: Json) -> Json:
    """A category has its name in `value`, and may have its place in the list as a score."""
    value = said.get("value")
    return value if isinstance(value, str) and value else first_of(said, "score", "value")


def _score(feedback: Json) -> Score:
    source = feedback.get("feedback_source") or {}
    kind = source.get("type") or "api"
    return Score(
        name=feedback["key"],
        by=(first_of(source, "user_name", "user_id") if kind == "app" else None) or f"langsmith-{kind}",
        human=kind == "app",
        value=_value(feedback),
        failed=bool((feedback.get("extra") or {}).get("error")),
        reason=feedback.get("comment"),
        time=feedback.get("modified_at") or "",
        span=feedback.get("run_id"),
    )
