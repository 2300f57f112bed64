"""Label Studio's JSON, JSON-MIN and CSV exports. Annotations are votes, and predictions are grades."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from evaldocket.formats import table
from evaldocket.formats.fields import JUDGEMENTS, field_named, slices_from
from evaldocket.formats.json_text import Scanner, first_keys, opening_keys, parse, quoted
from evaldocket.formats.mapping import USUAL_NAMES, no_such_column
from evaldocket.formats.source import Entry, Source
from evaldocket.formats.tools.common import REMARKS, Item, Written, converted, present
from evaldocket.formats.wire.messages import attached_to, with_marks
from evaldocket.rubrics.checks.gold import as_value
from evaldocket.rubrics.criteria import CANT_TELL, fold, is_missing
from evaldocket.rubrics.errors import DocketError, RecordError
from evaldocket.rubrics.kinds import pass_or_fail
from evaldocket.rubrics.values import Json, as_text, canonical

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


Row = dict[str, Json]
_MARKS = {"id", "annotator", "annotation_id"}
_ABOUT_THE_ROW = {*_MARKS, "created_at", "updated_at", "lead_time", "agreement", "history"}
_OF_THE_CASE = {name for names in NAMES.values() for name in names}
_TYPED = re.compile(r"comment|note|reason|explanation|rationale|feedback|remark|why", re.IGNORECASE)
_LONGEST_CHOICE, _MOST_CHOICES = 60, 50
_HOW = "--format label-studio-flat --map vote.CRITERION.annotator=COLUMN"


def is_flat(source: Source) -> bool:
    names = set(opening_keys(source)) or set(_names(found) if (found := _header(source)) else ())
    fields = {(field_named(name) or "").partition(".")[0] for name in names}
    if not names >= _MARKS or fields & {"votes", "grades", *JUDGEMENTS}:
        return False
    if source.options.maps:
        source.note(f"This looks like Label Studio's flat export. For each annotator's own votes, give {_HOW}.")
        return False
    if "lead_time" in names or not fields >= {"input", "output"}:
        return True
    with suppress(DocketError):  # These could be plain records, unless one task has several rows.
        tasks = _by_task(source)
        return any(len({as_text(row["annotation_id"]) for _, row in rows}) > 1 for rows in tasks)
    return False


def read_flat(source: Source) -> Iterator[Entry]:
    if not (tasks := _by_task(source)):
        raise source.error(1, "the export holds no rows; check that it is the right one, and was written in full")
    values: dict[str, list[Json]] = defaultdict(list)
    for name, value in (pair for rows in tasks for _, row in rows for pair in row.items()):
        if name not in _ABOUT_THE_ROW:
            values[name] += [] if _is_blank(value) else [value]
    named, maps = {}, []
    for word in source.options.maps:
        field, _, column = (part.strip() for part in word.partition("="))
        kind, _, rest = (field_named(field) or "").partition(".")
        if kind != "vote" or not rest.endswith(".annotator"):
            maps.append(word)
        elif column in values:
            named[column] = rest.partition(".")[0]
        else:
            raise source.error(1, no_such_column(field, column, list(values)))
    mapped = {word.partition("=")[2].strip() for word in maps}
    free = {name: held for name, held in values.items() if name.lower() not in _OF_THE_CASE and name not in mapped}
    answers = _answer_columns(source, tasks, free, guess=not named)
    controls = {name: (_control(name, values[name]), name) for name in answers}
    controls |= {column: ("choices", criterion) for column, criterion in named.items()}
    voted = [name for name, (kind, _) in controls.items() if kind == "choices"]
    data = [name for name in free if name not in controls]
    source.note(
        f"Columns read as each annotator's votes: {', '.join(voted) or 'none'}."
        + "".join(
            f" {what}: {', '.join(names)}."
            for what, names in (
                ("As their notes", [name for name, (kind, _) in controls.items() if kind == "textarea"]),
                ("As the task's data, which reviewers see", data),
            )
            if names
        )
        + f" A flat export does not say which is which; to name a column of votes, give {_HOW}."
    )
    source = replace(source, options=replace(source.options, maps=tuple(maps)))
    items = [(rows[0][0], _task(rows, controls)) for rows in tasks]
    return converted(source, "Label Studio", lambda: items, partial(record_of, source))


def _header(source: Source) -> table.Header | None:
    if "annotator" not in source.head.lower() or source.head.lstrip().startswith(("{", "[")):
        return None
    return next((each for each in table.candidates(source) if set(_names(each)) >= _MARKS), None)


def _names(found: table.Header) -> list[str]:
    """Label Studio's own columns are known however a spreadsheet's user has respelled them."""
    return [own if (own := "_".join(name.lower().split())) in _ABOUT_THE_ROW else name for name in found.names]


def _rows(source: Source) -> Iterator[Item]:
    if opening_keys(source):
        yield from objects_in(source)
        return
    if (found := _header(source)) is None:
        raise source.error(1, "no header names id, annotator and annotation_id; leave out --format")
    names = _names(found)
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise source.error(found.line, f"two columns are named {quoted(twice)}; rename or remove one")
    for line, text, cells in table.rows(source, found):
        if cells is not None and (cells == found.cells or not any(map(str.strip, cells))):
            continue
        cut = cells is not None and len(cells) < len(names) and not text.endswith(("\n", "\r"))
        if cells is None or cut or any(map(str.strip, cells[len(names) :])):
            raise source.error(line, "the row is cut off, or has a quote out of place; export it again")
        cells += [""] * (len(names) - len(cells))
        yield line, {name: _cell(name, cell) for name, cell in zip(names, cells, strict=False)}


def _cell(name: str, cell: str) -> Json:
    if name.lower() in _OF_THE_CASE and name != "id":
        return cell
    if cell.lstrip().startswith(("{", "[")):
        with suppress(json.JSONDecodeError, RecordError):
            return parse(cell)
    return cell.strip()


def _by_task(source: Source) -> list[list[Item]]:
    """Rows of one id but with different cases stay apart, for the import to refuse."""
    tasks = defaultdict(list)
    for line, row in _rows(source):
        if not (isinstance(row, dict) and row.keys() >= _MARKS) or _is_blank(row["id"]):
            raise source.error(line, "the row lacks its id, annotator or annotation_id; export it again")
        tasks[canonical({name: row[name] for name in row if name.lower() in _OF_THE_CASE})].append((line, row))
    return list(tasks.values())


def _answer_columns(source: Source, tasks: list[list[Item]], values: dict[str, list[Json]], guess: bool) -> list[str]:
    """A task's data is the same in all its rows, and is there before anyone has answered."""
    answers = {name for name, held in values.items() if any(map(_is_result, held))}
    data: set[str] = set()
    for rows in tasks:
        answers |= {name for name in values if len({canonical(row.get(name)) for _, row in rows}) > 1}
        for _, row in rows:
            keys = list(row)
            before, after = keys[: keys.index("id")], keys[keys.index("id") + 1 : keys.index("annotator")]
            if _is_blank(row["annotation_id"]):
                data |= {name for name in row if not _is_blank(row[name])}
            elif opening_keys(source) and before and after and _OF_THE_CASE.isdisjoint(map(str.lower, after)):
                # JSON-MIN has the data first, then the id, then the answers.
                data.update(before)
                answers.update(after)
    answers -= data
    if guess and not any(_control(name, values[name]) == "choices" for name in answers & values.keys()):
        likely = [name for name, held in values.items() if name not in data and _all_pass_or_fail(held)]
        answers.update(likely if len(likely) == 1 else ())
    return [name for name in values if name in answers]


def _all_pass_or_fail(held: list[Json]) -> bool:
    said = [text for text in map(as_text, held) if not is_missing(text)]
    return bool(said) and all(map(pass_or_fail, said))


def _is_blank(value: Json) -> bool:
    return value in (None, "", [], {})


def _is_result(value: Json) -> bool:
    first = value[0] if isinstance(value, list) else value
    return isinstance(first, dict) and (
        (len(first) == 1 and first.keys() <= set(ANSWERS.values())) or first.keys() >= {"start", "end", "labels"}
    )


def _control(name: str, held: list[Json]) -> str:
    """The kind of control that filled a column. Choices and typed text are both written as bare strings."""
    texts = {each for each in held if isinstance(each, str)}
    prose = len(texts) > _MOST_CHOICES or any(len(text) > _LONGEST_CHOICE or "\n" in text for text in texts)
    if prose or (_TYPED.search(name) and not _all_pass_or_fail(held) and not any(map(_is_result, held))):
        return "textarea"
    # A list of bare choices has one for each region. Where there was one region, its choice stands alone.
    by_region = any(isinstance(each, list) and len(each) > 1 and isinstance(each[0], str) for each in held)
    return "regions" if by_region else "choices"


def _task(rows: list[Item], controls: dict[str, tuple[str, str]]) -> Row:
    """The task as the full export has it."""
    first, annotations = rows[0][1], []
    for _, row in rows:
        who = as_text(row["annotator"]).removesuffix(".0")
        annotations.append(
            {
                "id": None if _is_blank(row["annotation_id"]) else as_text(row["annotation_id"]).removesuffix(".0"),
                "completed_by": None if _is_blank(row["annotator"]) else who if who.isdecimal() else {"email": who},
                "updated_at": as_text(row.get("updated_at") or ""),
                "result": [
                    _result(kind, criterion, each)
                    for name, (kind, criterion) in controls.items()
                    if not _is_blank(value := row.get(name))
                    for each in (value if isinstance(value, list) else [value])
                ],
            }
        )
    data = {name: value for name, value in first.items() if name not in _ABOUT_THE_ROW and name not in controls}
    return {"id": first["id"], "data": data, "annotations": annotations}


def _result(kind: str, name: str, value: Json) -> Row:
    if isinstance(value, dict):
        kinds = ANSWERS | {"labels": "labels", "textarea": "text"}
        return {"from_name": name, "type": next((k for k in kinds if kinds[k] in value), "other"), "value": value}
    if kind == "textarea":
        return {"from_name": name, "type": kind, "value": {"text": as_text(value)}}
    return {"from_name": name, "type": "choices", "value": {"choices": [value]}} | (
        {"item_index": 0} if kind == "regions" else {}
    )
