"""One trace as one record, whichever tool recorded its spans."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import pairwise

from evaldocket.formats import wire
from evaldocket.formats.fields import slices_from
from evaldocket.formats.tools.common import REMARKS, Written, failure_stop, milliseconds, present
from evaldocket.formats.transcript import Step, Transcript, passages
from evaldocket.formats.wire.messages import RESULT, TEXT, Message, Part, Reply
from evaldocket.rubrics.record import CONVERSATION, MAX_NAME, PARALLEL
from evaldocket.rubrics.values import Json, as_text, digest

MODEL, TOOL, RETRIEVAL, OTHER = "model", "tool", "retrieval", "other"
_TWIN = "twin"  # A second record of a call, with no content.
FAILED = "error"  # For a failure that came with no message.

_AS_STEPS = "Spans that were read as steps"
_GROUPING = "Spans that only hold others, such as a trace's root, and so are no step"
_REPEATED = "Spans that stood in the file twice, and were read once"
_ROOTLESS = "Traces whose root span is not in the file, so that they may lack steps"
_NO_CONTENT = "Model calls whose messages were not recorded"
_UNKNOWN_REQUEST = "Requests to a model that are of no known shape, and were kept as JSON, from line {line} on"
UNKNOWN_REPLY = "Replies of a model that are of no known shape, and were kept as JSON, from line {line} on"
_NO_STOP = "Traces that do not record why their last call stopped, so that a cut-off answer looks complete"
_MORE_STATE = "Outputs that are the last turn of an agent's state, whose other keys were left out"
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
    conversation: Json = None  # The id that its turns share.
    stop: str | None = None  # Of a model call, where the tracer keeps these beside the reply.
    tokens: dict[str, int] | None = None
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
    roots, calls = [span for span in (whole, top) if span], [span for span in spans if span.kind == MODEL]
    # Above the agent there may be a web request's span, which knows nothing of what was said.
    above = [span for span in spans if span.kind == OTHER and span.children and all(_holds(span, c) for c in calls)]
    holders = [span for span in roots + above[: 2 if top else 1] if span.kind != MODEL or not calls]
    asked, (answer, stop) = _asked(holders, told, calls), _answered(holders, told)
    if told.steps and not told.said("user") and asked is not None:
        told.steps.insert(len(told.said("system")), {"kind": "user", "output": asked})
    error = next((span.error for span in roots if span.error), None)
    if not error and all(span.output is None for span in holders):
        error = told.steps[-1].get("error") if told.steps else None
    if error:
        stop = wire.failure(error).stop
        if stop == "error" and not any(span.error for span in calls):  # No call failed, so the application did.
            stop = failure_stop(as_text(error))
    elif answer is None:
        remarks.append(UNANSWERED)
        stop = "error"
    elif calls and told.reply and not (stop or told.reply.stop):
        remarks.append(_NO_STOP)
    timed = next((span for span in [*roots, *spans] if span.start), None)
    models = dict.fromkeys(span.model for span in spans if isinstance(span.model, str))
    slices = slices_from(present(model=", ".join(models))) | slices_from(roots[0].metadata if roots else None)
    named = (
        as_text(span.conversation).strip() for span in [*roots, *spans] if isinstance(span.conversation, str | int)
    )
    if conversation := next(filter(None, named), ""):
        slices[CONVERSATION] = conversation if len(conversation) <= MAX_NAME else digest(conversation).hex()
    return {
        "id": trace_id,
        "input": asked,
        "output": error or ("" if answer is None else answer),
        "stop": stop,
        "steps": told.steps,
        "contexts": contexts,
        "slices": slices,
        "time": datetime.fromtimestamp(timed.start, UTC).isoformat() if timed and timed.start else None,
        "latency_ms": next((milliseconds(span.end - span.start) for span in roots if span.start and span.end), None),
        REMARKS: remarks + told.remarks,
    } | present(tokens=dict(sum((Counter(each) for span in spans if (each := _own_tokens(span))), Counter())))


def _holds(span: Span, other: Span) -> bool:
    waiting, met = list(span.children), set()
    while waiting and other.id not in met:
        met.add((each := waiting.pop()).id)
        waiting += [child for child in each.children if child.id not in met]
    return other.id in met


def _own_tokens(span: Span) -> dict[str, int] | None:
    """A call that two libraries have recorded is counted once."""
    return None if span.kind != MODEL or any(child.tokens for child in span.children) else span.tokens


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
    twins = [child for child in span.children if child.kind == span.kind not in (OTHER, TOOL)]
    if span.kind == _TWIN:
        return False
    if span.kind == TOOL:
        message = wire.message(span.output)
        said = message.parts[0] if message and message.role == "tool" and message.parts else Part(RESULT, span.output)
        result = Part(RESULT, said.value, span.name, span.call_id or said.id, span.error or said.error)
        span.step = told.result(result, span.input)
    elif any(each.output is not None for each in twins) or (twins and span.output is None):
        return False  # A framework and a client have both recorded the one call.
    elif span.kind == RETRIEVAL:
        found = passages(span.output)
        contexts += [each for each in found if each not in contexts]
        told.add("retrieval", name=span.name, input=span.input, output=found, error=span.error)
    elif span.kind == MODEL:
        _take_call(span, told)
    elif not span.children and not is_root:
        told.add("other", name=span.name, input=span.input, output=span.output, error=span.error)
    elif span.error and not is_root and not any(child.error for child in span.children):
        told.add("other", name=span.name, error=span.error)
    else:
        return False
    for each in span.children if span.kind == MODEL else ():  # Such as the HTTP request that made the call.
        each.kind = _TWIN if each.kind == OTHER and each.input is each.output is None else each.kind
    for each in twins:  # The outer span alone has the content.
        each.kind, span.tokens, span.stop = _TWIN, span.tokens or each.tokens, span.stop or each.stop
        each.tokens = None
        if span.kind == MODEL and told.reply:
            told.reply.message.stop = told.reply.message.stop or span.stop
    return True


def _take_call(span: Span, told: Transcript) -> None:
    if span.input is None and span.output is None and not span.error:
        told.remarks.append(_NO_CONTENT)
    if (asked := wire.request(span.input)) is None and span.input is not None:
        told.remarks.append(_UNKNOWN_REQUEST)
    told.catch_up(asked or [{"role": "user", "content": span.input}])
    if (reply := wire.failure(span.error) if span.error else wire.reply(span.output)) is None:
        told.remarks += [UNKNOWN_REPLY] * (not isinstance(span.output, str | None))
        reply = Reply(Message("assistant", [] if span.output is None else [Part(TEXT, as_text(span.output))]))
    # With no content, that a call ended well says nothing of its answer.
    if reply.message.stop in (None, "complete") and (span.stop != "complete" or span.output is not None):
        reply.message.stop = span.stop or reply.message.stop
    span.tokens, span.model = reply.message.tokens or span.tokens, span.model or reply.model
    told.take_reply(reply)


def _mark_overlaps(spans: list[Span], told: Transcript) -> None:
    """A tool that started before the one before it had ended did not wait for its result."""
    places = {id(step): place for place, step in enumerate(told.steps)}
    for one, other in pairwise(span for span in spans if span.step):
        if one.end and other.start and other.start < one.end:
            told.steps[max(places[id(one.step)], places[id(other.step)])][PARALLEL] = True


def _asked(holders: list[Span], told: Transcript, calls: list[Span]) -> Json:
    given = next((span.input for span in holders if span.input is not None), None)
    if messages := wire.conversation(given):
        if not told.said("user"):
            told.catch_up(messages)
        return Transcript(messages).question(given)
    if given is None and calls and calls[0].input is not None and wire.request(calls[0].input) is None:
        return calls[0].input
    return told.question() if given is None else given


def _answered(holders: list[Span], told: Transcript) -> tuple[Json, str | None]:
    """The trace's own output, or else the last call's, and why the call that gave it stopped."""
    given, last = next((span.output for span in holders if span.output is not None), None), told.reply
    if given is None:
        return told.answer(), last.stop if last else None
    own = Transcript()
    if reply := wire.reply(given) if not (isinstance(given, dict) and "error" in given) else None:
        own.take_reply(reply)
    elif messages := wire.conversation(given):
        own.extend(messages)
    else:  # The application's own value. A call's stop is its stop too where it is that call's text.
        return given, last.stop if last and isinstance(given, str) and given.strip() == last.text.strip() else None
    if last is None:
        told.catch_up(wire.conversation(given) or [reply and reply.message])
    if isinstance(given, dict) and given.get("structured_response") is not None:
        return given["structured_response"], None
    told.remarks += [_MORE_STATE] * (not reply and isinstance(given, dict) and len(given) > 1)
    stops = [each.stop for each in (own.reply, last) if each and own.reply and each.text == own.reply.text]
    if last and not last.stop:
        last.message.stop = next(iter(stops), None)
    if own.goes_on and own.steps[-1]["kind"] == "user":  # The state ends on a question, which nothing answered.
        return None, None
    return own.answer(), next((each for each in stops if each not in (None, "complete")), None)
