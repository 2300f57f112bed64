"""LangSmith's feedback, which joins its traces by id."""

from collections.abc import Iterator

from evaldocket.formats.json_scanner import first_keys
from evaldocket.formats.source import Entry, Source
from evaldocket.formats.traces.exports import Score, additions, gathered, items_in
from evaldocket.formats.traces.langsmith import NAME
from evaldocket.formats.transcript import first_of
from evaldocket.rubrics.values import Json


def recognises(source: Source) -> bool:
    return first_keys(source) >= {"run_id", "key", "feedback_source"}


def read(source: Source) -> Iterator[Entry]:
    return additions(source, NAME, lambda: gathered(source, NAME, items_in(source), _trace_of), _score)


def _trace_of(feedback: Json) -> Json:
    return feedback.get("trace_id") or feedback["run_id"]


def _score(feedback: Json) -> Score:
    source = feedback.get("feedback_source") or {}
    kind, value = source.get("type") or "api", feedback.get("value")
    return Score(
        name=feedback["key"],
        by=(first_of(source, "user_name", "user_id") if kind == "app" else None) or f"langsmith-{kind}",
        human=kind == "app",
        # A category has its name in `value`, and may have its place in the list as a score.
        value=value if isinstance(value, str) and value else first_of(feedback, "score", "value"),
        failed=bool((feedback.get("extra") or {}).get("error")),
        reason=feedback.get("comment"),
        time=feedback.get("modified_at") or "",
        span=feedback.get("run_id"),
    )
