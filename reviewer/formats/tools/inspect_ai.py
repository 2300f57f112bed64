"""Inspect AI's logs: .eval archives and .json."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, count
from string import ascii_uppercase
from typing import Any

from evaldocket.formats.fields import slices_from
from evaldocket.formats.json_text import Scanner, first_keys
from evaldocket.formats.source import Entry, Source, member_of, names_in, opened_archive
from evaldocket.formats.spellings import number_in
from evaldocket.formats.tools.common import (
    MISSHAPEN,
    ON_ERRORS,
    REMARKS,
    Item,
    Written,
    converted,
    failure_stop,
    grade_of,
    incomplete,
    milliseconds,
    present,
    tokens_field,
    verdict_of,
)
from evaldocket.formats.transcript import Transcript
from evaldocket.formats.wire.messages import files_in, mark_of, payload, with_marks
from evaldocket.rubrics.checks.gold import ANY_OF, as_value
from evaldocket.rubrics.criteria import ERROR, FAIL, PARTIAL, PASS
from evaldocket.rubrics.values import MAX_RECORD_BYTES, Json, as_text

# N says that the model under test gave no answer, which Inspect counts as 0. It is not the scorer's doubt.
_VERDICTS = {"C": PASS, "I": FAIL, "P": PARTIAL, "N": FAIL}
_STOPS = {"max_tokens": "truncated", "model_length": "truncated", "content_filter": "refusal"}
_BULK = ("events_data", "store", "timelines", "transcript")
_KEPT, _UNKEPT = ("image", "document"), ("audio", "video")
_MEDIA = (*_KEPT, *_UNKEPT)
_USAGE = ("input_tokens", "output_tokens", "input_tokens_cache_read", "input_tokens_cache_write")
_ROOM = MAX_RECORD_BYTES // 4  # For the text of one sample's messages.
_IN_A_SCORER = re.compile(r"inspect_ai[/\\]scorer[/\\]|await scorer\(|, in score\n")
_IN_A_SOLVER = re.compile(r"inspect_ai[/\\]solver[/\\]_plan\.py|await plan\(")
_IN_A_PROVIDER = re.compile(r"inspect_ai[/\\]model[/\\]_providers[/\\]")
_HEADERS = ("header.json", "_journal/start.json")  # The second is all that an unfinished log has.
_UNCHANGED = "UNCHANGED"
_LIMITED = "Samples that a limit ended, which count as truncated; the slice `limit` says which"
_RAISED = "Samples on which a scorer raised, where it and the scorers that then did not run are grader errors"
_TOO_LONG = "Messages in very long transcripts whose text was left out, each with a mark such as [text DIGEST]"
_EDITED_AGAIN = "Edits that their authors changed later, where the later one is the vote"
_NO_VERDICT = "Edits that exclude or zero a score, and so are no vote; the scorer's own verdict still counts here"


def recognises(source: Source) -> bool:
    if source.is_zip:
        names = names_in(source)
        return source.suffix == ".eval" if names is None else any(name in names for name in _HEADERS)
    return {"eval", "status"} <= first_keys(source) or {"eval", "plan"} <= first_keys(source)


def read(source: Source) -> Iterator[Entry]:
    header: dict[str, Json] = {}
    held, samples = 0, partial(_archived if source.is_zip else _listed, source, header)
    for entry in converted(source, "Inspect", samples, partial(_record, header)):
        held += 1
        yield entry
    results = header.get("results")
    total = results.get("total_samples") if isinstance(results, dict) else None
    if "eval" not in header:
        raise source.error(1, "this is no Inspect log; leave out --format")
    if not held:
        raise source.error(1, "the log holds no samples; run the eval without --no-log-samples")
    if header.get("status") != "success":
        yield incomplete(f"the eval did not finish (its status is {header.get('status', 'started')})")
    elif isinstance(total, int) and held < total and not (results or {}).get("early_stopping"):
        yield incomplete(f"the log holds {held:,} of its {total:,} samples")


def _archived(source: Source, header: dict[str, Json]) -> Iterator[Item]:
    with opened_archive(source) as archive:

        def loaded(name: str, take: Callable[[Scanner], Written] = _sample) -> Written:
            value = take(scanner := Scanner(member_of(archive, name, source)))
            scanner.expect_end()  # Its checksum is tested at its end.
            return value

        names = dict.fromkeys(archive.namelist())  # Of two members with one name, `open` gives the later.
        if (own := next((name for name in _HEADERS if name in names), None)) is None:
            raise source.error(1, "the archive has no header.json, so it is no Inspect log; check --format")
        header.update(loaded(own, lambda scanner: scanner.without(("samples", "reductions"))))
        samples = [name for name in archive.namelist() if name.startswith("samples/")]
        if again := len(samples) - len(set(samples)):
            source.note(f"Samples that were logged again, where only the later copy was read: {again:,}.")
        yield from enumerate(
            (loaded(name) for name in names if name.startswith("samples/") and name.endswith(".json")), 1
        )


def _listed(source: Source, header: dict[str, Json]) -> Iterator[Item]:
    for key in (scanner := Scanner(source)).members():
        if key == "samples" and scanner.peek() == "[":
            if "eval" not in header:  # Something has reordered the keys, and the header comes last.
                header.update(Scanner(source).without(("samples", "reductions")))
            yield from ((scanner.line, _sample(scanner)) for _ in scanner.items())
        elif key == "reductions":
            scanner.skip()
        else:
            header[key] = scanner.parsed()
    scanner.expect_end()


def _sample(scanner: Scanner) -> Written:
    """The sample that comes next. Its messages and events may be of any size, so they are reduced one at a time."""
    sample: Written = {}
    for key in scanner.members():
        if key == "messages" and scanner.peek() == "[":
            sample[key] = list(_shortened(scanner.parsed() for _ in scanner.items()))
        elif key == "events" and scanner.peek() == "[":
            sample["_scoring"] = _scoring(scanner)
        elif key in _BULK:
            scanner.skip()
        else:
            sample[key] = scanner.parsed()
    return sample


def _shortened(messages: Iterator[Json]) -> Iterator[Json]:
    """Sounds and videos become marks, and so does text that would not fit into a record. Every tool call is kept."""
    room = _ROOM
    for message in messages:
        with suppress(*MISSHAPEN):  # The fault is reported with its sample.
            text, files = message["content"], []
            if isinstance(text, list):
                message["content"] = [_marked(part) if part["type"] in _UNKEPT else part for part in text]
                files = [part for part in text if part["type"] in _KEPT]
                text = [_marked(part) if part["type"] in _KEPT else part for part in message["content"]]
            if (size := len(as_text(text))) > room:
                mark = mark_of("text", text)
                message |= {"content": [{"type": "text", "text": mark}, *files] if files else mark, "_cut": True}
            else:
                room -= size
        yield message


def _marked(part: Json) -> Written:
    return {"type": "text", "text": mark_of(part["type"], part)}


def _with_bytes(part: Json, whole: Callable[[Json], Json]) -> Written | None:
    """An image or a PDF, where the log has it. Inspect keeps a large one apart, among the sample's attachments."""
    held = whole(part.get(part["type"])) if part["type"] in _KEPT else None
    return {"type": part["type"], part["type"]: held} if files_in(held) else None


def _scoring(scanner: Scanner) -> Written:
    """From a sample's events: whether scoring began before any error, and the tokens that it took, if it began."""
    began, failed_first, usage = False, False, Counter[str]()
    for _ in scanner.items():
        if scanner.peek() != "{":
            scanner.skip()
            continue
        event = scanner.only(("event", "type", "output", "cache"))
        began |= event.get("event") in ("span_begin", "step") and event.get("type") in ("scorers", "scorer")
        failed_first |= not began and event.get("event") == "error"
        if began and event.get("event") == "model" and event.get("cache") != "read":
            with suppress(*MISSHAPEN):
                usage.update({key: event["output"]["usage"].get(key) or 0 for key in _USAGE})
    return {"reached": not failed_first, "usage": dict(usage)} if began else {}


def _transcript(messages: list[Json], whole: Callable[[Json], Json]) -> Transcript:
    """Inspect's messages, by way of the shape that OpenAI's have."""

    def parts(part: Json) -> list[Json]:
        if part["type"] == "text":
            return [{"type": "text", "text": whole(part["text"])}]
        if part["type"] == "reasoning":
            thought = part.get("summary") if part.get("redacted") else part.get("reasoning") or part.get("summary")
            return [{"type": "thinking", "thinking": whole(thought) or ""}]
        if part["type"] == "tool_use":  # The provider ran it.
            got = {"content": whole(part.get("error") or part.get("result")), "is_error": bool(part.get("error"))}
            return [
                {"type": "tool_use", "id": part["id"], "name": part["name"], "input": whole(part.get("arguments"))},
                {"type": "tool_result", "tool_use_id": part["id"]} | got,
            ]
        return [_with_bytes(part, whole) or _marked(part) if part["type"] in _KEPT else part]

    def shaped(message: Json) -> Written:
        content = message["content"]
        content = [each for part in content for each in parts(part)] if isinstance(content, list) else whole(content)
        said = {"role": message["role"], "content": content}
        if message["role"] == "tool":
            said |= present(tool_call_id=message.get("tool_call_id"), name=message.get("function"))
            if error := message.get("error"):
                said |= {"content": error["message"] or error["type"], "is_error": True}
        calls = [
            {"id": call["id"], "type": "function", "function": {"name": call["function"], "arguments": given}}
            for call in message.get("tool_calls") or ()
            for given in [{name: whole(value) for name, value in call["arguments"].items()}]
        ]
        return said | present(tool_calls=calls)

    return Transcript([shaped(message) for message in messages])


def _tokens(header: dict[str, Json], sample: Json) -> Written:
    """Those of the system under test. Inspect's totals include the judges', and leave cached ones out of the input."""
    used = sample.get("model_usage") or {"": (sample.get("output") or {}).get("usage") or {}}
    judges = (sample.get("_scoring") or {}).get("usage", (sample.get("role_usage") or {}).get("grader"))
    if judges is None or "" in used:
        others = {model for name in sample.get("scores") or () for model in _grader(header, name).split("+")}
        judges, used = {}, {name: used[name] for name in used.keys() - (others - {header["eval"].get("model")})}
    read, written, cache_read, cache_write = (
        sum(each.get(key) or 0 for each in used.values()) - (judges.get(key) or 0) for key in _USAGE
    )
    return tokens_field(read + cache_read + cache_write, written, cache_read, cache_write)


def _gold(header: dict[str, Json], sample: Json) -> Json:
    """Any of several targets will do, except for the `choice` scorer, which wants them all."""
    given = sample["target"] if isinstance(sample["target"], list) else [sample["target"]]
    if len(targets := [as_value(each) for each in given if each]) < 2:
        return next(iter(targets), None)
    steps = (header.get("plan") or {}).get("steps") or ()
    all_needed = any((step.get("params") or {}).get("multiple_correct") for step in steps) or any(
        re.fullmatch(r"choice\d*", name) for name in (*_scorers(header), *(sample.get("scores") or ()))
    )
    return targets if all_needed and sample.get("choices") else {ANY_OF: targets}


def _scorers(header: dict[str, Json]) -> dict[str, list[str]]:
    """Each scorer in the order in which they run, and its criteria."""
    found: dict[str, list[str]] = {each["name"].rpartition("/")[2]: [] for each in header["eval"].get("scorers") or ()}
    for each in (header.get("results") or {}).get("scores") or ():
        name = each.get("scorer") or each["name"]
        found.setdefault(name, []).append(name if each.get("name", name) == name else f"{name}.{each['name']}")
    return {name: list(dict.fromkeys(criteria)) or [name] for name, criteria in found.items()}


def _in_scoring(sample: Json) -> bool:
    """Whether a sample's error was raised by a scorer, so that its output is sound."""
    traceback = error.get("traceback") or "" if isinstance(error := sample.get("error"), dict) else ""
    reached = (sample.get("_scoring") or {}).get("reached") or _IN_A_SCORER.search(traceback)
    return bool(error and reached and not _IN_A_SOLVER.search(traceback) and not sample["output"].get("error"))


def _record(header: dict[str, Json], sample: Json) -> Written:
    def whole(text: Json) -> Json:
        attached = isinstance(text, str) and text.startswith("attachment://")
        return sample["attachments"][text.removeprefix("attachment://")] if attached else text

    def filled(content: Json) -> Json:
        if not isinstance(content, list):
            return whole(content)
        return [
            part | {"text": whole(part["text"])} if part["type"] == "text" else _with_bytes(part, whole) or part
            for part in content
        ]

    asked, letters = sample["input"], chain(ascii_uppercase, map(str, count(1)))
    if isinstance(asked, list):
        asked = [
            present(role=each["role"], tool_calls=each.get("tool_calls")) | {"content": filled(each["content"])}
            for each in asked
        ]
    messages, limit = sample.get("messages") or [], sample.get("limit")
    told = _transcript(messages, whole)
    record = {
        "id": sample["id"],
        "attempt": sample["epoch"],
        "input": {"question": whole(asked), "choices": dict(zip(letters, sample["choices"], strict=False))}
        if sample.get("choices")
        else whole(asked),
        "gold": _gold(header, sample),
        "steps": told.steps,
        "slices": present(model=header["eval"].get("model"), invalidated=bool(sample.get("invalidation")) or None)
        | slices_from(sample.get("metadata"))
        | ({"limit": limit["type"]} if limit else {}),
        "time": sample.get("started_at") or header["eval"].get("created"),
        "latency_ms": milliseconds(sample.get("total_time")),
        "retries": len(sample.get("error_retries") or []),
        REMARKS: told.remarks + [_TOO_LONG for each in messages if "_cut" in each],
        **_tokens(header, sample),
    }
    if files := sample.get("files"):  # Samples may share a prompt, and differ only in the files of their sandbox.
        mark, given = mark_of("files", files), record["input"]
        is_list = isinstance(given, list)
        record["input"] = [*given, {"role": "user", "content": mark}] if is_list else with_marks(given, [mark])
    error = sample.get("error") or sample["output"].get("error")
    failure = error["message"] if isinstance(error, dict) else error
    if error and not _in_scoring(sample):
        record[REMARKS] += [ON_ERRORS] * len(sample.get("scores") or {})
        own = isinstance(error, dict) and not _IN_A_PROVIDER.search(error.get("traceback") or "")
        return record | {"output": failure, "stop": failure_stop(failure) if own else "error"}
    choice: Json = next(iter(sample["output"].get("choices") or []), {})
    message = choice.get("message", {})
    content = message.get("content", "")
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    text = "\n".join(part["text"] for part in parts if part["type"] == "text")
    media = [mark_of(part["type"], part) for part in parts if part["type"] in _MEDIA]
    calls = message.get("tool_calls") or []
    if calls:  # Their arguments are the answer, as in a run.
        record["provenance"] = present(called=[call["function"] for call in calls], said=whole(text))
    record |= {
        "output": payload(
            [call["arguments"] for call in calls], with_marks(whole(sample["output"].get("completion") or text), media)
        ),
        "grades": [],
        "votes": [],
    }
    for name, score in (sample.get("scores") or {}).items():
        _judge(record, name, _grader(header, name), score)
    if error:
        unscored = {name: each for name, each in _scorers(header).items() if name not in (sample.get("scores") or ())}
        for place, (name, criteria) in enumerate((unscored or {"scorer": ["scorer"]}).items()):
            reason = "Not run, since an earlier scorer raised " * (place > 0) + failure
            record["grades"] += [grade_of(criterion, _grader(header, name), ERROR, reason) for criterion in criteria]
        record[REMARKS].append(_RAISED)
    if limit:
        record[REMARKS].append(_LIMITED)
        return record | {"stop": "truncated"}
    refused = any(part.get("refusal") is True for part in parts)
    return record | {"stop": "refusal" if refused else _STOPS.get(choice.get("stop_reason", ""), "complete")}


def _judge(record: Written, name: str, grader: str, score: Json) -> None:
    """An edited score's history starts with the scorer's own. One that a person added has only their edits."""
    history = score.get("history") or [score]
    added = "history" in score and score["history"] and (len(history) == 1 or history[0].get("provenance"))
    if not added:
        own, explanation = history[0], history[0].get("explanation") or ""
        broke = own.get("reason") in ("grader_failed", "scoring_failed") or explanation.startswith("Grade not found")
        for criterion, value in _parts(name, own["value"]):
            record["grades"].append(grade_of(criterion, grader, ERROR if broke else _meant(value), explanation))
    edits = [edit for edit in history[not added :] if edit["value"] != _UNCHANGED]
    latest = {(edit.get("provenance") or {}).get("author") or "inspect": edit for edit in edits}
    record[REMARKS] += [_EDITED_AGAIN] * (len(edits) - len(latest))
    for author, edit in latest.items():
        if edit.get("reason") in ("excluded", "zeroed"):
            record[REMARKS].append(_NO_VERDICT)
            continue
        note = "" if edit.get("explanation") == _UNCHANGED else edit.get("explanation")
        record["votes"] += [
            {"criterion": criterion, "reviewer": author, "verdict": verdict_of(_meant(value)), "note": note}
            for criterion, value in _parts(name, edit["value"])
        ]


def _parts(name: str, value: Json) -> list[tuple[str, Json]]:
    if isinstance(value, dict | list):
        return [
            (f"{name}.{key}", item) for key, item in (value.items() if isinstance(value, dict) else enumerate(value))
        ]
    return [(name, value)]


def _meant(value: Json) -> Json:
    if not isinstance(value, str):
        return value
    number = number_in(value)
    return _VERDICTS.get(value, value) if number is None else number


def _grader(header: dict[str, Json], name: str) -> str:
    """A model-graded scorer goes by its model, so that two judges are never pooled."""
    with suppress(StopIteration, *MISSHAPEN):
        spec = header["eval"]
        listed = [(each["name"], each.get("options")) for each in spec.get("scorers") or []]
        listed = [
            (each["scorer"], each.get("params")) for each in (header.get("results") or {}).get("scores", [])
        ] + listed
        options = next(given or {} for scorer, given in listed if scorer == name)
        model = options.get("model")
        if not model and name.startswith("model_graded"):
            model = (spec.get("model_roles") or {}).get(options.get("model_role", "grader")) or spec["model"]
        names: list[Any] = [
            each["model"] if isinstance(each, dict) else each
            for each in (model if isinstance(model, list) else [model])
        ]
        return "+".join(names)
    return name
