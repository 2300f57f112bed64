"""Label Studio's JSON-MIN and CSV exports: a row for each annotation, with the task's data and the answers mixed."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from evaldocket.formats import header, table
from evaldocket.formats.fields import JUDGEMENTS, field_named
from evaldocket.formats.json_scanner import opening_keys
from evaldocket.formats.json_text import parse, quoted
from evaldocket.formats.mapping import no_such_column
from evaldocket.formats.source import Entry, Source
from evaldocket.formats.tools.converting import Item, converted
from evaldocket.formats.tools.label_studio import ANSWERS, NAMES, objects_in, record_of
from evaldocket.rubrics.contract.criteria import is_missing
from evaldocket.rubrics.contract.vocabulary import pass_or_fail
from evaldocket.rubrics.errors import DocketError, RecordError
from evaldocket.rubrics.values import Json, as_text, canonical

Row = dict[str, Json]
_MARKS = {"id", "annotator", "annotation_id"}
_ABOUT_THE_ROW = {*_MARKS, "created_at", "updated_at", "lead_time", "agreement", "history"}
_OF_THE_CASE = {name for names in NAMES.values() for name in names}
_TYPED = re.compile(r"comment|note|reason|explanation|rationale|feedback|remark|why", re.IGNORECASE)
_LONGEST_CHOICE, _MOST_CHOICES = 60, 50
_HOW = "--format label-studio-flat --map vote.CRITERION.annotator=COLUMN"


def recognises(source: Source) -> bool:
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


def read(source: Source) -> Iterator[Entry]:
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


def _header(source: Source) -> header.Header | None:
    if "annotator" not in source.head.lower() or source.head.lstrip().startswith(("{", "[")):
        return None
    return next((each for each in header.candidates(source) if set(_names(each)) >= _MARKS), None)


def _names(found: header.Header) -> list[str]:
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
