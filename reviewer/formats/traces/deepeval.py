"""DeepEval's test runs."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from evaldocket.formats.fields import slices_from
from evaldocket.formats.json_text import first_keys
from evaldocket.formats.source import Entry, Source
from evaldocket.formats.spellings import SCORE
from evaldocket.formats.tools.common import (
    REMARKS,
    Item,
    Written,
    converted,
    milliseconds,
    present,
    tokens_field,
    verdict_of,
)
from evaldocket.formats.traces.common import items_in, seconds
from evaldocket.formats.traces.spans import UNANSWERED
from evaldocket.formats.transcript import Transcript, passages
from evaldocket.formats.wire.messages import first_of
from evaldocket.rubrics.criteria import ERROR
from evaldocket.rubrics.values import Json, as_text

_CASES, _RUN = {"testCases", "conversationalTestCases"}, {"testRunData"}
_HIDDEN = ("expectedTools", "expectedOutcome", "context", "comments")
_SPANS = ("baseSpans", "agentSpans", "llmSpans", "retrieverSpans", "toolSpans")


def recognises(source: Source) -> bool:
    keys = first_keys(source)
    return bool(keys & _RUN) or (bool(keys & _CASES) and ('"metricsData"' in source.head or keys >= _CASES))


def read(source: Source) -> Iterator[Entry]:
    return converted(source, "DeepEval", partial(_cases, source), _record)


def _cases(source: Source) -> Iterator[Item]:
    """A test that asserts several cases gives them all its name."""
    met = Counter[str]()
    for line, case in items_in(source, *([_RUN] if first_keys(source) & _RUN else []), _CASES):
        if isinstance(case, dict) and case.get("name"):
            met[name := as_text(case["name"])] += 1
            case["name"] = name + f"-{met[name]}" * (met[name] > 1)
        yield line, case


def _record(case: Json) -> Written:
    told, contexts = Transcript(), list[Json]()
    trace = case.get("trace") or {}
    spans = [span | {"list": key} for key in _SPANS for span in trace.get(key) or ()]
    spans.sort(key=lambda span: span.get("startTime") or "")
    asked = [{"role": "user", "content": case["input"]}] if "turns" not in case else []
    for turn in case.get("turns", [*asked, case | {"role": "assistant", "content": case.get("actualOutput")}]):
        contexts += [each for each in passages(turn.get("retrievalContext")) if each not in contexts]
        for tool in turn.get("toolsCalled") or ():
            told.add("tool", name=tool["name"], input=tool.get("inputParameters"), output=tool.get("output"))
        if turn.get("trace") and not turn.get("toolsCalled"):
            for span in spans:
                if kind := {"toolSpans": "tool", "retrieverSpans": "retrieval"}.get(span["list"]):
                    told.add(kind, **{key: span.get(key) for key in ("name", "input", "output", "error")})
        told.extend([{"role": turn["role"], "content": turn.get("content")}])
    answer = case.get("actualOutput") if asked else told.answer()
    return {
        "id": case.get("name"),
        "input": case["input"] if asked else told.question(case.get("scenario")),
        "output": "" if answer is None else answer,
        "stop": "error" if answer is None else None,
        "gold": case.get("expectedOutput"),
        "steps": told.steps if not asked or any(step["kind"] in ("tool", "retrieval") for step in told.steps) else [],
        "contexts": contexts,
        "slices": slices_from(first_of(case, "metadata", "additionalMetadata")),
        "latency_ms": milliseconds(_duration(case, trace)),
        **_tokens(case, spans),
        "hidden": present(**{key: case.get(key) for key in _HIDDEN}),
        "grades": _grades(case, trace, spans),
        REMARKS: told.remarks + [UNANSWERED] * (answer is None),
    }


def _duration(case: Json, trace: Json) -> Json:
    if case.get("completionTime") is not None:
        return _number(case["completionTime"])
    start, end = seconds(trace.get("startTime")), seconds(trace.get("endTime"))
    return end - start if start and end else None


def _tokens(case: Json, spans: list[Json]) -> Written:
    """The counts on a metric are its judge's, and are not among these."""
    keys = ("inputTokenCount", "outputTokenCount")
    counted = [case] if any(map(case.get, keys)) else spans
    return tokens_field(*(sum(each.get(key) or 0 for each in counted) for key in keys))


def _grades(case: Json, trace: Json, spans: list[Json]) -> list[Written]:
    """Those of the case, its trace and its spans. A metric that was used again is numbered: `Relevancy #2`."""
    metrics = list(case.get("metricsData") or ())
    metrics += [each for each in trace.get("metricsData") or () if each not in metrics]
    metrics += [each for holder in (*spans, *case.get("turns", ())) for each in holder.get("metricsData") or ()]
    grades, met = [*map(_grade, metrics), *map(_classified, case.get("classifications") or ())], Counter[Json]()
    for grade in grades:
        met[key := (grade["criterion"], grade["grader"])] += 1
        grade["criterion"] += f" #{met[key]}" * (met[key] > 1)
    return grades


def _classified(result: Json) -> Written:
    """Where no label was expected, the label is the verdict, on a criterion of its own."""
    if result.get("success") is None and not result.get("error"):
        return _grade(result) | {"criterion": f"{result['name']}.label", "verdict": verdict_of(result.get("label"))}
    return _grade(result) | present(label=result.get("label"), expected_label=result.get("expectedLabel"))


def _grade(metric: Json) -> Written:
    """The verdict is the tool's own, since for some metrics a low score is the good one."""
    who = {"criterion": metric["name"], "grader": metric.get("evaluationModel") or "deepeval"}
    if metric.get("error"):  # It says `success: false` too.
        return who | {"verdict": ERROR, "reason": metric["error"]}
    said = {"verdict": verdict_of(first_of(metric, "success", "score")), "reason": metric.get("reason")}
    return who | said | present(**{SCORE: _number(metric.get("score")), "threshold": _number(metric.get("threshold"))})


def _number(value: Json) -> Json:
    return float(value) if isinstance(value, str) else value
