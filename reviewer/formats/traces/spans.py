"""One trace as one record, whichever tool recorded its spans."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import pairwise

from evaldocket.formats.fields import slices_from
from evaldocket.formats.tools.converting import REMARKS, Written, milliseconds, present
from evaldocket.formats.transcript import Step, Transcript, messages_in, passages, unwrapped
from evaldocket.rubrics.record import PARALLEL
from evaldocket.rubrics.values import Json

MODEL, TOOL, RETRIEVAL, OTHER = "model", "tool", "retrieval", "other"
FAILED = "error"  # For a failure that came with no message.

_AS_STEPS = "Spans that were read as steps"
_GROUPING = "Spans that only hold others, such as a trace's root, and so are no step"
_REPEATED = "Spans that stood in the file twice, and were read once"
_ROOTLESS = "Traces whose root span is not in the file, so that they may lack steps"
_NO_CONTENT = "Model calls whose messages were not recorded"
UNANSWERED = "Records with no answer, which count as failed calls"


@dataclass(kw_only=True)
class Span:
    id: str
    parent: str | None
    kind: str
    name: Json
    start: float | None  # Seconds since 1970.
    end: float | None
    input: Json
    output: Json
    error: str | None = None
    call_id: Json = None
    model: Json = None
    metadata: Json = None
    order: str = ""  # Settles which came first, where the clock cannot.
    children: list["Span"] = field(default_factory=list)
    step: Step | None = None  # The one that a tool's span became.


def trace_record(trace_id: str, given: list[Span], whole: Span | None = None) -> Written:
    """`whole` is the trace's own input, output and metadata, for tools that keep those apart from its spans."""
    by_id = {span.id: span for span in given}
    spans, remarks = _in_order(by_id), [_REPEATED] * (len(given) - len(by_id))
    top = next((span for span in spans if not span.parent), None)
    if spans and not top and not whole:
        remarks.append(_ROOTLESS)
    told, contexts = Transcript(), list[Json]()
    for span in spans:
        remarks.append(_AS_STEPS if _take(span, span is top, told, contexts) else _GROUPING)
    _mark_overlaps(spans, told)
    roots = [span for span in (whole, top) if span]
    # Above the agent there may be a web request's span, which knows nothing of what was said.
    holders = roots + [span for span in spans if span.kind == OTHER and span.children][: 2 if top else 1]
    asked, answer = _asked(holders, told), _answered(holders, told)
    if told.steps and not told.said("user") and asked is not None:
        told.steps.insert(len(told.said("system")), {"kind": "user", "output": asked})
    error = next((span.error for span in roots if span.error), None)
    if not error and all(span.output is None for span in holders):
        error = told.steps[-1].get("error") if told.steps else None
    if answer is None and not error:
        remarks.append(UNANSWERED)
    timed = next((span for span in [*roots, *spans] if span.start), None)
    models = dict.fromkeys(span.model for span in spans if isinstance(span.model, str))
    return {
        "id": trace_id,
        "input": asked,
        "output": error or ("" if answer is None else answer),
        "stop": "error" if error or answer is None else "refusal" if told.refused else None,
        "steps": told.steps,
        "contexts": contexts,
        "slices": slices_from(present(model=", ".join(models))) | slices_from(roots[0].metadata if roots else None),
        "time": datetime.fromtimestamp(timed.start, UTC).isoformat() if timed and timed.start else None,
        "latency_ms": next((milliseconds(span.end - span.start) for span in roots if span.start and span.end), None),
        REMARKS: remarks + told.remarks,
    }


def _in_order(by_id: dict[str, Span]) -> list[Span]:
    """By their starts, and a parent before its children. The order in the file plays no part."""
    depths = {}
    for span in by_id.values():
        line = [span.id]
        while (above := by_id[line[-1]].parent) in by_id and above not in line:
            line.append(above)
        depths[span.id] = len(line)
        if line[1:]:
            by_id[line[1]].children.append(span)
    return sorted(by_id.values(), key=lambda s: (s.start or 0, s.order, depths[s.id], s.end or 0, s.id))


def _take(span: Span, is_root: bool, told: Transcript, contexts: list[Json]) -> bool:
    """Adds the span's steps, and says whether it has any."""
    if span.kind == TOOL:
        result = unwrapped(span.output)
        is_message = isinstance(result, dict) and "tool_call_id" in result
        call_id = span.call_id or (result["tool_call_id"] if is_message else None)
        output = result.get("content") if is_message else span.output
        span.step = told.result(output, span.error, call_id=call_id, name=span.name, arguments=span.input)
    elif any(child.kind == span.kind != OTHER for child in span.children):
        return False  # A framework and a client have both recorded the one call.
    elif span.kind == RETRIEVAL:
        found = passages(span.output)
        contexts += [each for each in found if each not in contexts]
        told.add("retrieval", name=span.name, input=span.input, output=found, error=span.error)
    elif span.kind == MODEL:
        if span.input is None and span.output is None and not span.error:
            told.remarks.append(_NO_CONTENT)
        told.catch_up(messages_in(span.input) or [{"role": "user", "content": span.input}])
        if span.error:
            told.add("assistant", error=span.error)
        else:
            told.extend(messages_in(span.output) or [{"role": "assistant", "content": span.output}])
    elif not span.children and not is_root:
        told.add("other", name=span.name, input=span.input, output=span.output, error=span.error)
    elif span.error and not is_root and not any(child.error for child in span.children):
        told.add("other", name=span.name, error=span.error)
    else:
        return False
    return True


def _mark_overlaps(spans: list[Span], told: Transcript) -> None:
    """A tool that started before the one before it had ended did not wait for its result."""
    places = {id(step): place for place, step in enumerate(told.steps)}
    for one, other in pairwise(span for span in spans if span.step):
        if one.end and other.start and other.start < one.end:
            told.steps[max(places[id(one.step)], places[id(other.step)])][PARALLEL] = True


def _asked(holders: list[Span], told: Transcript) -> Json:
    given = next((span.input for span in holders if span.input is not None), None)
    if messages := messages_in(given):
        if not told.said("user"):
            told.catch_up(messages)
        return Transcript(messages).question(given)
    return told.question() if given is None else given


def _answered(holders: list[Span], told: Transcript) -> Json:
    given = next((span.output for span in holders if span.output is not None), None)
    if messages := messages_in(given):
        if not told.said("assistant"):
            told.catch_up(messages)
        return Transcript(messages).answer()
    return told.answer() if given is None else given
