"""Conversations: records that hold a list of chat messages under any key, and bare lists of messages."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

from evaldocket.formats import wire
from evaldocket.formats.fields import JOINING, REQUIRED
from evaldocket.formats.json_text import Scanner, first_keys, opening_keys
from evaldocket.formats.mapping import USUAL_NAMES, without
from evaldocket.formats.source import Entry, Source
from evaldocket.formats.tools.common import MISSHAPEN, REMARKS, Item, Written, converted, present, verdict_of
from evaldocket.formats.traces.spans import UNANSWERED, UNKNOWN_REPLY
from evaldocket.formats.transcript import Transcript
from evaldocket.formats.wire.messages import attached_to, decoded, tokens_in, with_marks
from evaldocket.rubrics.errors import DocketError, RecordError
from evaldocket.rubrics.values import Json

_LOOKED_AT = 20  # Records, among which one must have an answer.
_SYSTEM = ("system", "instructions")
_REPLIES = (*USUAL_NAMES["output"], "choices", "error")
_TAU_BENCH = {"task_id", "reward", "info", "traj"}
_GOES_ON = "Conversations that go on after the assistant's last turn, which is the output"


def recognises(source: Source) -> bool:
    keys = first_keys(source)
    if not source.head.lstrip().startswith(("{", "[")) or (opening_keys(source) and not keys):
        return False
    if source.options.required != REQUIRED and (source.options.required == JOINING or "input" in keys):
        return False  # These are requests to send as they are.
    with suppress(DocketError):
        for _, row in islice(_rows(source), _LOOKED_AT):
            with suppress(RecordError, *MISSHAPEN):
                if _record(row).get("stop") != "error":
                    return True
    return False


def read(source: Source) -> Iterator[Entry]:
    return converted(source, "a chat API", partial(_rows, source), _record)


def _rows(source: Source) -> Iterator[Item]:
    scanner = Scanner(source)
    while mark := scanner.peek():
        line, turns = scanner.line, list[Json]()
        for place, _ in enumerate(scanner.items() if mark == "[" else [None]):
            scanner.peek()
            at, value = scanner.line, scanner.parsed()
            if turns or (mark == "[" and not place and wire.is_chat([value])):  # The array is itself a conversation.
                turns.append(value)
            else:
                yield at, {"messages": value} if isinstance(value, list) else value
        if turns:
            yield line, {"messages": turns}


def _conversation(row: dict[str, Json]) -> tuple[tuple[str, ...], list[Json]]:
    """The longest list of messages in the record or in one of its objects, and the way to it."""
    places: list[tuple[tuple[str, ...], Json]] = [((key,), decoded(value)) for key, value in row.items()]
    places += [((*path, k), v) for path, value in places if isinstance(value, dict) for k, v in value.items()]
    found = [each for each in places if wire.is_chat(each[1])]
    # A reply may have more items than the request that it answers, and a Responses request may be plain text.
    if asking := [each for each in found if Transcript(each[1]).said("user")]:
        return max(asking, key=lambda each: len(each[1]))
    texts = [(path, [{"role": "user", "content": v}]) for path, v in places if path[-1] == "input" and type(v) is str]
    if texts and any(wire.reply(decoded(row.get(key))) for key in _REPLIES if isinstance(decoded(row.get(key)), dict)):
        return texts[0]
    if len(found) != 1:
        raise RecordError("there is no list of chat messages in this record; add one, or remove the record")
    return found[0]


def _record(row: Json) -> Written:
    path, messages = _conversation(row)
    if path[1:]:
        row = row | {path[0]: decoded(row[path[0]])}
    holder, rest = row[path[0]] if path[1:] else row, without(row, path) or {}
    told = Transcript()
    for key in (key for key in _SYSTEM if holder.get(key)):
        told.extend([{"role": "system", "content": holder[key]}])
        rest = without(rest, (*path[:-1], key)) or {}
    told.extend(messages)
    value = _take_reply(told, rest)
    answer, remarks = rest.get("output", told.answer()) if value is None else value, told.remarks
    if answer is None:
        remarks.append(UNANSWERED)
    elif told.goes_on and value is None and "output" not in rest:
        remarks.append(_GOES_ON)
    reply = told.reply if value is None and not ("output" in rest and told.goes_on) else None
    if answer is None or (reply and reply.stop not in (None, "complete")):
        rest = rest | {"stop": "error" if answer is None or not reply else reply.stop}
    if "steps" in rest:
        rest["original_steps"] = rest["steps"]
    record = {"input": with_marks(told.question(""), attached_to(row))}
    record |= present(tokens=(reply and reply.message.tokens) or tokens_in(rest.get("usage"))) | rest
    record |= {"output": "" if answer is None else answer, "steps": told.steps, REMARKS: remarks}
    return _of_tau_bench(record) if row.keys() >= _TAU_BENCH else record


def _take_reply(told: Transcript, rest: Written) -> Json:
    """Moves the model's reply from the record's other keys to its conversation. Gives one of no known shape."""
    answered = bool(told.reply and not told.goes_on)
    for key in (key for key in _REPLIES if rest.get(key) or (key in rest and rest[key] == "" and not answered)):
        value = rest[key]
        reply = wire.reply({key: value} if key in ("choices", "error") else decoded(value))
        # Beside a conversation that has its answer, a column such as `answer` is something else.
        if reply and not (answered and reply.text == told.answer()) and not (answered and reply.error):
            told.take_reply(reply)
        elif reply and told.reply and not reply.error:  # The conversation has it already, but not why it stopped.
            told.reply = reply
        elif answered or key in ("answer", "result", "error") or (key == "output" and not isinstance(value, str)):
            continue
        elif isinstance(value, str):
            told.extend([{"role": "assistant", "content": value}])
        else:
            told.remarks.append(UNKNOWN_REPLY)
            return rest.pop(key)
        del rest[key]
        break
    return None


def _of_tau_bench(record: Written) -> Written:
    """Its reward and the task's solution would give the answer away."""
    task, reward = record.pop("task_id"), float(record.pop("reward"))
    verdict = verdict_of(bool(reward) if reward in (0, 1) else reward)
    return record | {
        "id": task,
        "attempt": int(record.pop("trial", 0)) + 1,
        "family": f"task {task}",
        "hidden": {"reward": reward, "info": record.pop("info")},
        "grades": [*record.get("grades", []), {"criterion": "success", "grader": "tau-bench", "verdict": verdict}],
    }
