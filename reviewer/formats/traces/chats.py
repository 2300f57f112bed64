"""Conversations: records that hold a list of chat messages under any key, and bare lists of messages."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

from evaldocket.formats.fields import JOINING, REQUIRED
from evaldocket.formats.json_scanner import Scanner, first_keys, opening_keys
from evaldocket.formats.mapping import USUAL_NAMES, without
from evaldocket.formats.source import Entry, Source
from evaldocket.formats.tools.converting import MISSHAPEN, REMARKS, Item, Written, converted, verdict_of
from evaldocket.formats.traces.spans import UNANSWERED
from evaldocket.formats.transcript import Transcript, attached_to, decoded, is_chat, messages_in, with_marks
from evaldocket.rubrics.errors import DocketError, RecordError
from evaldocket.rubrics.values import Json

_LOOKED_AT = 20  # Records, among which one must have an answer.
_SYSTEM = ("system", "instructions")
_TAU_BENCH = {"task_id", "reward", "info", "traj"}
_GOES_ON = "Conversations that go on after the assistant's last words, which are the output"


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
            if turns or (mark == "[" and not place and is_chat([value])):  # The array is itself a conversation.
                turns.append(value)
            else:
                yield at, {"messages": value} if isinstance(value, list) else value
        if turns:
            yield line, {"messages": turns}


def _conversation(row: dict[str, Json]) -> tuple[tuple[str, ...], list[Json]]:
    """The longest list of messages in the record or in one of its objects, and the way to it."""
    places: list[tuple[tuple[str, ...], Json]] = [((key,), decoded(value)) for key, value in row.items()]
    places += [((*path, k), v) for path, value in places if isinstance(value, dict) for k, v in value.items()]
    # A reply may have more items than the request that it answers.
    found = [each for each in places if is_chat(each[1])]
    asking = [each for each in found if Transcript(each[1]).said("user")] if found[1:] else found
    if not asking:
        raise RecordError("there is no list of chat messages in this record; add one, or remove the record")
    return max(asking, key=lambda each: len(each[1]))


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
    for key in (key for key in (*USUAL_NAMES["output"], "choices") if rest.get(key)):
        # Beside a conversation that has its answer, a column such as `answer` is something else.
        if not told.steps or told.steps[-1]["kind"] != "assistant":
            reply = messages_in(rest[key][:1] if key == "choices" else rest[key])
            if reply or (isinstance(rest[key], str) and key not in ("answer", "result")):
                told.extend(reply or [{"role": "assistant", "content": rest[key]}])
                del rest[key]
    answer, remarks = rest.get("output", told.answer()), told.remarks
    if answer is None:
        remarks.append(UNANSWERED)
    elif told.steps and told.steps[-1]["kind"] != "assistant":
        remarks.append(_GOES_ON)
    if answer is None or told.refused:
        rest = rest | {"stop": "error" if answer is None else "refusal"}
    if "steps" in rest:
        rest["original_steps"] = rest["steps"]
    record = {"input": with_marks(told.question(""), attached_to(row))} | rest
    record |= {"output": "" if answer is None else answer, "steps": told.steps, REMARKS: remarks}
    return _of_tau_bench(record) if row.keys() >= _TAU_BENCH else record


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
