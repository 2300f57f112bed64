"""Label Studio's JSON export: annotations are votes, and predictions are grades."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from evaldocket.formats.fields import slices_from
from evaldocket.formats.json_scanner import Scanner, first_keys
from evaldocket.formats.mapping import USUAL_NAMES
from evaldocket.formats.source import Entry, Source
from evaldocket.formats.tools.converting import REMARKS, Item, Written, converted, present
from evaldocket.formats.wire.messages import attached_to, with_marks
from evaldocket.rubrics.checks.gold import as_value
from evaldocket.rubrics.contract.criteria import CANT_TELL, fold
from evaldocket.rubrics.values import Json, as_text

NAMES = USUAL_NAMES | {"gold": ("gold", "target", "expected", "expected_output", "reference")}
_UNSURE = ("unsure", "notsure", "don'tknow", "cannottell")
ANSWERS = {
    "choices": "choices",
    "taxonomy": "taxonomy",
    "rating": "rating",
    "number": "number",
    "pairwise": "selected",
}
# A control that is asked for each region, or each item of a list, says where beside its answer.
_PLACES = {"start", "end", "startOffset", "x", "y", "points", "rle", "ranges", "sequence"}
_SKIPS = "Annotations that are skips or unsent drafts, and so are no vote"
_REPLACED = "Answers that a later one by the same annotator or model replaces"
_UNNAMED = "Annotations with no annotator, each of which was read as the vote of another person"
_BY_ID = "Predictions that this export names only by id, which give no grade until it is exported with them"


def recognises(source: Source) -> bool:
    keys = first_keys(source)
    return "data" in keys and bool(keys & {"annotations", "predictions"})


def read(source: Source) -> Iterator[Entry]:
    return converted(source, "Label Studio", partial(objects_in, source), partial(record_of, source))


def objects_in(source: Source) -> Iterator[Item]:
    scanner = Scanner(source)
    while mark := scanner.peek():
        yield from ((scanner.line, scanner.parsed()) for _ in (scanner.items() if mark == "[" else [None]))


def record_of(source: Source, task: Json) -> Written:
    data, record = dict(task["data"]), {"id": task.get("id")}
    for field in ("output", "input", "gold"):
        if key := next((key for name in NAMES[field] for key in data if key.lower() == name), None):
            record[field] = data.pop(key) if field == "output" else as_value(data.pop(key))
            if key != field:
                source.note(f'"{key}" was taken as the {field}. --map {field}=KEY takes another.')
    if "input" not in record and "output" in record:
        record["input"] = data
    elif "input" in record:
        record["input"] = with_marks(record["input"], attached_to(data))
    record["slices"] = slices = slices_from(task.get("meta")) | slices_from(data)
    if record.get("input") is not data:
        record["provenance"] = {key: value for key, value in data.items() if key not in slices} or None
    votes: dict[tuple[str, str], Written] = {}
    grades: dict[tuple[str, str], Written] = {}
    remarks = [_SKIPS] * len(task.get("drafts") or [])
    numbered = enumerate(task.get("annotations") or [], 1)
    for place, each in sorted(numbered, key=lambda pair: pair[1].get("updated_at") or ""):
        if each.get("was_cancelled") or each.get("skipped"):
            remarks.append(_SKIPS)
            continue
        if not (name := _annotator(each.get("completed_by"))):
            # Nothing says that two of these are one person's, so none replaces another or shares its name.
            name = f"unnamed-{each['id']}" if each.get("id") else f"unnamed-{record['id']}-{place}"
            remarks.append(_UNNAMED)
        answers, note = _answers(each["result"], remarks)
        remarks += [_REPLACED for criterion in answers if (criterion, name) in votes]
        votes |= {
            (criterion, name): {"criterion": criterion, "reviewer": name, "verdict": said, "note": note}
            for criterion, said in answers.items()
        }
    for each in task.get("predictions") or []:
        if not isinstance(each, dict):
            remarks.append(_BY_ID)
            continue
        name, (answers, reason) = each.get("model_version") or "prediction", _answers(each["result"], remarks)
        facts = present(grader=name, reason=reason, confidence=each.get("score"))
        remarks += [_REPLACED for criterion in answers if (criterion, name) in grades]
        grades |= {
            (criterion, name): {"criterion": criterion, "verdict": said} | facts for criterion, said in answers.items()
        }
    return record | {"votes": list(votes.values()), "grades": list(grades.values()), REMARKS: remarks}


def _annotator(who: Json) -> str | None:
    if isinstance(who, dict):
        return who.get("email") or _annotator(who.get("id"))
    return None if who in (None, "") else f"annotator-{who}"


def _answers(results: list[Json], remarks: list[str]) -> tuple[dict[str, str], str]:
    """Each control's answer, and the text that was typed beside them. Several choices make one answer."""
    chosen, notes = defaultdict(set), []
    for result in results:
        if (kind := result["type"]) == "textarea":
            notes += result["value"]["text"] if isinstance(result["value"]["text"], list) else [result["value"]["text"]]
        elif kind in ANSWERS and "item_index" not in result and _PLACES.isdisjoint(result["value"]):
            value = result["value"][ANSWERS[kind]]
            for each in value if isinstance(value, list) else [value]:
                chosen[result["from_name"]].add("/".join(each) if isinstance(each, list) else as_text(each))
        else:
            remarks.append(f'Results of the type "{kind}" mark regions and give no verdict, so they were left out')
    joined = {name: "+".join(sorted(words)) for name, words in chosen.items()}
    return {name: CANT_TELL if fold(said) in _UNSURE else said for name, said in joined.items()}, "\n".join(notes)
