"""LangSmith's feedback, which joins its traces by id."""

from collections.abc import Iterator
from dataclasses import replace

from evaldocket.formats.json_scanner import first_keys
from evaldocket.formats.source import Entry, Source
from evaldocket.formats.traces.exports import Score, additions, gathered, items_in
from evaldocket.formats.traces.langsmith import NAME
from evaldocket.formats.wire.messages import decoded, first_of
from evaldocket.rubrics.values import Json


def recognises(source: Source) -> bool:
    return first_keys(source) >= {"run_id", "key", "feedback_source"}


def read(source: Source) -> Iterator[Entry]:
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
