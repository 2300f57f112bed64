"""Inspect AI's logs: .eval archives and .json."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, count
from string import ascii_uppercase
from typing import Any

from evaldocket.formats import archives
from evaldocket.formats.fields import slices_from
from evaldocket.formats.json_scanner import Scanner, first_keys
from evaldocket.formats.provider_replies import payload
from evaldocket.formats.scores import number_in
from evaldocket.formats.source import Entry, Source
from evaldocket.formats.tools.converting import (
    MISSHAPEN,
    ON_ERRORS,
    REMARKS,
    Item,
    Written,
    converted,
    grade_of,
    incomplete,
    milliseconds,
    present,
    verdict_of,
)
from evaldocket.formats.transcript import mark_of, with_marks
from evaldocket.rubrics.checks.gold import ANY_OF, as_value
from evaldocket.rubrics.contract.criteria import ERROR, FAIL, PARTIAL, PASS
from evaldocket.rubrics.values import Json

# N says that the model under test gave no answer, which Inspect counts as 0. It is not the scorer's doubt.
_VERDICTS = {"C": PASS, "I": FAIL, "P": PARTIAL, "N": FAIL}
_STOPS = {"max_tokens": "truncated", "model_length": "truncated", "content_filter": "refusal"}
_BULK = ("events", "events_data", "messages", "store", "timelines", "transcript")
_HEADERS = ("header.json", "_journal/start.json")  # The second is all that an unfinished log has.
_UNCHANGED = "UNCHANGED"
_EDITED_AGAIN = "Edits that their authors changed later, where the later one is the vote"
_NO_VERDICT = "Edits that exclude or zero a score, and so are no vote; the scorer's own verdict still counts here"


def recognises(source: Source) -> bool:
    if source.is_zip:
        names = archives.names_in(source)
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
    with archives.opened(source) as archive:

        def loaded(name: str) -> dict[str, Json]:
            value = (scanner := Scanner(archives.member_of(archive, name, source))).without((*_BULK, "reductions"))
            scanner.expect_end()  # Its checksum is tested at its end.
            return value

        names = dict.fromkeys(archive.namelist())  # Of two members with one name, `open` gives the later.
        if (own := next((name for name in _HEADERS if name in names), None)) is None:
            raise source.error(1, "the archive has no header.json, so it is no Inspect log; check --format")
        header.update(loaded(own))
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
            yield from ((scanner.line, scanner.without(_BULK)) for _ in scanner.items())
        elif key == "reductions":
            scanner.skip()
        else:
            header[key] = scanner.parsed()
    scanner.expect_end()


def _record(header: dict[str, Json], sample: Json) -> Written:
    def whole(text: Json) -> Json:
        attached = isinstance(text, str) and text.startswith("attachment://")
        return sample["attachments"][text.removeprefix("attachment://")] if attached else text

    asked, letters = sample["input"], chain(ascii_uppercase, map(str, count(1)))
    if isinstance(asked, list):
        asked = [
            present(role=each["role"], tool_calls=each.get("tool_calls")) | {"content": whole(each["content"])}
            for each in asked
        ]
    targets = [
        as_value(each)
        for each in (sample["target"] if isinstance(sample["target"], list) else [sample["target"]])
        if each
    ]
    record = {
        "id": sample["id"],
        "attempt": sample["epoch"],
        "input": {"question": whole(asked), "choices": dict(zip(letters, sample["choices"], strict=False))}
        if sample.get("choices")
        else whole(asked),
        "gold": {ANY_OF: targets} if len(targets) > 1 else next(iter(targets), None),
        "slices": present(model=header["eval"].get("model"), invalidated=bool(sample.get("invalidation")) or None)
        | slices_from(sample.get("metadata")),
        "time": sample.get("started_at") or header["eval"].get("created"),
        "latency_ms": milliseconds(sample.get("total_time")),
        "retries": len(sample.get("error_retries") or []),
    }
    if files := sample.get("files"):  # Samples may share a prompt, and differ only in the files of their sandbox.
        mark, given = mark_of("files", files), record["input"]
        is_list = isinstance(given, list)
        record["input"] = [*given, {"role": "user", "content": mark}] if is_list else with_marks(given, [mark])
    if error := sample.get("error") or sample["output"].get("error"):
        record[REMARKS] = [ON_ERRORS] * len(sample.get("scores") or {})
        return record | {"output": error["message"] if isinstance(error, dict) else error, "stop": "error"}
    choice: Json = next(iter(sample["output"].get("choices") or []), {})
    message = choice.get("message", {})
    content = message.get("content", "")
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    text = "\n".join(part["text"] for part in parts if part["type"] == "text")
    media = [mark_of(part["type"], part) for part in parts if part["type"] in ("image", "audio", "video", "document")]
    calls = message.get("tool_calls") or []
    if calls:  # Their arguments are the answer, as in a run.
        record["provenance"] = present(called=[call["function"] for call in calls], said=whole(text))
    record |= {
        "output": payload(
            [call["arguments"] for call in calls], with_marks(whole(sample["output"].get("completion") or text), media)
        ),
        "grades": [],
        "votes": [],
        REMARKS: [],
    }
    for name, score in (sample.get("scores") or {}).items():
        _judge(record, name, _grader(header, name), score)
    return record | {"stop": _STOPS.get(choice.get("stop_reason", ""), "complete")}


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
