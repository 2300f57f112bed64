"""MLflow's traces, as `Trace.to_json()` writes them."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from evaldocket.formats.fields import slices_from
from evaldocket.formats.json_text import first_keys, parse
from evaldocket.formats.source import Entry, Source
from evaldocket.formats.tools.common import MISSHAPEN, REMARKS, Written, converted
from evaldocket.formats.traces.common import Score, first_item, items_in, judged, merged
from evaldocket.formats.traces.spans import FAILED, MODEL, OTHER, RETRIEVAL, TOOL, Span, trace_record
from evaldocket.formats.wire.messages import decoded, first_of, tokens_in
from evaldocket.rubrics.values import Json, as_text

_KINDS = {"LLM": MODEL, "CHAT_MODEL": MODEL, "TOOL": TOOL, "RETRIEVER": RETRIEVAL}
_ISSUES = "Links to issues, which are no verdicts, and whose names were kept as the hidden field `issues`"


def recognises(source: Source) -> bool:
    if not first_keys(source) & {"info", "data"}:
        return False
    info, data = map(first_item(items_in(source)).get, ("info", "data"))
    return isinstance(info, dict) and isinstance(data, dict) and "spans" in data and "state" in info


def read(source: Source) -> Iterator[Entry]:
    return converted(source, "MLflow", partial(items_in, source), partial(_record, cache(partial(_judges, source))))


def _judges(source: Source) -> dict[str, str]:
    """For each assessment that one grader alone gives, that grader. A failure is logged under the scorer's name."""
    graders = defaultdict(set)
    for _, trace in items_in(source):
        with suppress(*MISSHAPEN):
            for score in _scores(trace["info"]):
                if not (score.human or score.failed):
                    graders[score.name].add(score.by)
    return {name: each.pop() for name, each in graders.items() if len(each) == 1}


def _scores(info: Json) -> Iterator[Score]:
    return (_score(each) for each in info.get("assessments") or () if not (each.get("expectation") or "issue" in each))


def _record(judges: Callable[[], dict[str, str]], trace: Json) -> Written:
    info, spans = trace["info"], [_span(each) for each in trace["data"]["spans"]]
    for root in (span for span in spans if not span.parent and info.get("state") == "ERROR"):
        root.error = root.error or FAILED
    for span in spans[:1]:
        span.conversation = (info.get("trace_metadata") or {}).get("mlflow.trace.session")
    record = trace_record(info["trace_id"], spans)
    record["slices"] |= slices_from({k: v for k, v in (info.get("tags") or {}).items() if not k.startswith("mlflow.")})
    assessments = info.get("assessments") or []
    targets = {
        each["assessment_name"]: _expected(each["expectation"])
        for each in assessments
        if each.get("expectation") and each.get("valid", True)
    }
    record["gold"] = targets["expected_response"] if targets.keys() == {"expected_response"} else targets or None
    if issues := [
        each["issue"].get("issue_name") or each["assessment_name"] for each in assessments if "issue" in each
    ]:
        record["hidden"] = {"issues": issues}
        record[REMARKS] += [_ISSUES] * len(issues)
    scores = (replace(s, by=judges().get(s.name, s.by)) if s.failed and s.by == s.name else s for s in _scores(info))
    return merged(record, judged(scores))


def _expected(expectation: Json) -> Json:
    return expectation["value"] if "value" in expectation else decoded(expectation["serialized_value"]["value"])


def _score(assessment: Json) -> Score:
    """A judge's verdict that a person overrode is marked as not valid. It is still what the judge said."""
    source, feedback = assessment["source"], assessment.get("feedback") or {}
    error = feedback.get("error")
    return Score(
        name=assessment["assessment_name"],
        by=source.get("source_id") or source["source_type"].lower(),
        human=source["source_type"] == "HUMAN",
        value=feedback.get("value"),
        failed=bool(error),
        reason=first_of(error, "error_message", "error_code") if error else assessment.get("rationale"),
        time=assessment.get("create_time") or "",
        span=None if source["source_type"] == "HUMAN" else assessment.get("span_id"),
    )


def _span(span: Json) -> Span:
    def held(name: str) -> Json:
        value = span["attributes"].get(f"mlflow.{name}")
        try:
            return parse(value) if isinstance(value, str) else value
        except json.JSONDecodeError:
            return value

    status = span.get("status") or {}
    return Span(
        id=span["span_id"],
        parent=span.get("parent_span_id"),
        kind=_KINDS.get(as_text(held("spanType")), OTHER),
        name=span["name"],
        start=int(span["start_time_unix_nano"]) / 1e9,
        end=int(span.get("end_time_unix_nano") or 0) / 1e9,
        input=held("spanInputs"),
        output=held("spanOutputs"),
        error=(status.get("message") or FAILED) if as_text(status.get("code")).endswith("ERROR") else None,
        model=held("llm.model"),
        tokens=tokens_in(held("chat.tokenUsage")),
    )
