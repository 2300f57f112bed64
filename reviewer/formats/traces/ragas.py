"""Ragas's results, as `to_pandas()` and then `to_csv()` or `to_json(orient="records")` write them."""

import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from evaldocket.formats import table as headers
from evaldocket.formats.fields import field_named
from evaldocket.formats.json_text import first_keys, opening_keys
from evaldocket.formats.mapping import FieldMap, list_in
from evaldocket.formats.source import Entry, Source
from evaldocket.formats.spellings import number_in
from evaldocket.formats.tools.common import REMARKS, Item, Written, converted, present
from evaldocket.formats.traces.common import Score, items_in, judged, merged
from evaldocket.formats.traces.spans import UNANSWERED
from evaldocket.formats.transcript import Transcript, passages
from evaldocket.formats.wire import is_chat
from evaldocket.rubrics.errors import RecordError
from evaldocket.rubrics.values import Json, as_text

_INPUT = "user_input"
_READ = (_INPUT, "response", "retrieved_contexts", "reference")
_HIDDEN = ("reference_contexts", "reference_context_ids", "reference_tool_calls", "reference_topics", "rubrics")
_NO_SCORE = ("", "null", "nan", "n/a", "#n/a", "na")
_INDEX = ("column 1", "unnamed: 0")
_EMPTY = "Responses that are empty, and are judged as answers"
_STRAY = "Cells of a metric that hold no number, and count as its errors"
_FAULT = "_fault"


def _named(column: str) -> str:
    plain = "_".join(column.lower().replace("-", " ").split())
    return plain if plain in (*_READ, *_HIDDEN) else field_named(column) or column.strip()


def _header(source: Source) -> headers.Header | None:
    if "input" not in source.head.lower() or opening_keys(source):
        return None
    return next((each for each in headers.candidates(source) if _INPUT in map(_named, each.names)), None)


def recognises(source: Source) -> bool:
    names = first_keys(source) or set(map(_named, found.names) if (found := _header(source)) else ())
    if _INPUT not in names or names & {"input", "output"}:
        return False
    return "response" in names or bool(names & set(_HIDDEN)) or "human" in source.head


def read(source: Source) -> Iterator[Entry]:
    lead = Counter[str]()  # Of numbers over texts: one stray cell must not put a metric on show to reviewers.
    for _, row in _rows(source):
        for name, value in row.items() if isinstance(row, dict) else ():
            lead[name] += 0 if _is_blank(value) else -1 if _score(value) is None else 1
    metrics = [name for name, count in lead.items() if count >= 0 and _may_be_metric(name)]
    if metrics:
        source.note(f"These columns were read as metrics: {', '.join(metrics)}.")
    return converted(source, "Ragas", partial(_rows, source), partial(_record, metrics))


def _may_be_metric(name: str) -> bool:
    return not (name in (*_READ, *_HIDDEN) or field_named(name) or name.endswith(("_id", "_ids")))


def _rows(source: Source) -> Iterator[Item]:
    if opening_keys(source):
        yield from items_in(source)
        return
    if (header := _header(source)) is None:
        raise source.error(1, f'no "{_INPUT}" column, so this is not as Ragas writes it; leave out --format')
    unmapped = replace(source, options=replace(source.options, required=(), maps=()))
    headers.find(unmapped, FieldMap(unmapped), [header])  # It refuses two columns of one name.
    names = [_named(name) for name in header.names]
    for line, text, cells in headers.rows(source, header):
        if cells is not None and headers.is_filler(header, cells):
            continue
        if cells is None or any(map(str.strip, cells[max(len(names), len(header.cells)) :])):
            yield line, {_FAULT: "a quote or a separator is out of place", "row": text}
        elif {_INPUT, "response"} & set(names[len(cells) :]) or (names[len(cells) :] and text[-1] not in "\r\n"):
            yield line, {_FAULT: "the row is cut short", "row": text}
        else:
            row = dict(zip(names, cells + [""] * len(names), strict=False))
            yield line, {name: cell for name, cell in row.items() if name.lower() not in _INDEX}


def _is_blank(value: Json) -> bool:
    return as_text(value).strip().lower() in _NO_SCORE


def _score(value: Json) -> float | None:
    text = unicodedata.normalize("NFKC", as_text(value)).strip()
    if text.endswith("%") and (share := number_in(text[:-1])) is not None:
        return share / 100
    return number_in(text)


def _record(metrics: list[str], row: Json) -> Written:
    if _FAULT in row:
        raise RecordError(f"{row[_FAULT]}; fix the row, or export it again")
    asked, answer, told = row[_INPUT], row.get("response"), Transcript()
    if not answer and is_chat(messages := list_in(asked)):
        told = Transcript(messages)
        asked, answer = told.question(""), told.answer()
    elif "response" not in row:
        raise RecordError(f'there is no "response", and "{_INPUT}" is no list of messages; export it again')
    contexts = list_in(row.get("retrieved_contexts") or None)
    record = {name: value for name, value in row.items() if name not in (*_READ, *_HIDDEN, *metrics) and value != ""}
    record |= {
        "input": asked,
        "output": "" if answer is None else answer,
        "steps": told.steps,
        "contexts": passages(contexts),
        "hidden": present(**{name: list_in(row.get(name)) for name in _HIDDEN}),
        REMARKS: told.remarks + [UNANSWERED] * (answer is None) + [_EMPTY] * (answer == ""),
    } | present(gold=row.get("reference"), stop="error" if answer is None else None)
    values = {name: _score(row.get(name)) for name in metrics}  # A metric that broke leaves its cell empty.
    stray = {name: as_text(row[name]) for name in metrics if values[name] is None and not _is_blank(row.get(name))}
    record[REMARKS] += [_STRAY] * len(stray)
    scores = (Score(name=n, by="ragas", value=v, failed=v is None, reason=stray.get(n)) for n, v in values.items())
    return merged(record, judged(scores))
