import csv
import io
import math
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaldocket.formats.cells import write_csv, write_records_csv
from evaldocket.formats.fields import FIELDS
from evaldocket.formats.json_text import write_jsonl
from evaldocket.formats.readers import read
from evaldocket.formats.source import ReadOptions
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import ORIGINS, STOPS, Grade, Record, Vote
from evaldocket.rubrics.values import canonical

AWKWARD = ["", " ", "=1+1", " @a", "-", "-5", "\t", "'=1", "[1]", "{}", "null", "N/A", "a\r\nb", "\x00", "a\ud83d", '"']
HEADINGS = ["Input", "id ", "input.a", "Grade.a.b", "note.x", "a,b", "_json_cells", "_other_keys", "sep=;", "column 1"]

texts = st.sampled_from(AWKWARD) | st.text(max_size=8)
names = texts.filter(bool)
people = names.map(str.strip).filter(bool)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts | st.sampled_from([-(10**400), -math.inf]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=3,
)
any_records = st.builds(
    Record,
    values,
    values,
    id=st.none() | names,
    attempt=st.integers(0, 3),
    family=st.none() | names,
    origin=st.sampled_from(ORIGINS),
    stop=st.sampled_from(STOPS),
    provenance=values,
    gold=values,
    repaired=values,
    time=st.none() | st.datetimes().map(lambda moment: moment.isoformat()),
    latency_ms=st.none() | st.floats(),
    cold=st.none() | st.booleans(),
    intended_valid=st.booleans(),
    slices=st.dictionaries(texts, names, max_size=2),
    grades=st.lists(st.builds(Grade, people, people, people | st.just(""), texts), max_size=2),
    votes=st.lists(st.builds(Vote, people, people, people, texts), max_size=2),
    extras=st.dictionaries(
        (texts | st.sampled_from(HEADINGS)).filter(lambda key: key not in FIELDS), values, max_size=3
    ),
)


def written(writer, rows):
    out = io.StringIO(newline="")
    assert writer(iter(rows), out) == len(rows)
    return out.getvalue()


def cells(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def is_formula(cell):
    return cell.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"-[\d.]+(e[+-]\d+)?", cell)


@pytest.mark.parametrize("writer", [write_jsonl, write_records_csv])
@settings(max_examples=60)
@given(st.lists(any_records, min_size=1, max_size=3))
def test_exported_records_import_back_equal_with_no_flags(writer, records):
    rows = [record.to_json() for record in records]
    found = list(read(io.BytesIO(written(writer, rows).encode()), "<stdin>", ReadOptions()))
    assert [entry.fault or canonical(entry.record.to_json()) for entry in found] == [canonical(row) for row in rows]


@pytest.mark.parametrize("writer", [write_csv, write_records_csv])
@given(any_records)
def test_no_cell_or_heading_is_a_formula(writer, record):
    text = written(writer, [record.to_json()]).encode().decode()
    assert [cell for row in cells(text) for cell in row if is_formula(cell)] == []


@pytest.mark.parametrize("writer", [write_jsonl, write_records_csv])
@given(any_records, st.data())
def test_a_damaged_export_gives_entries_or_a_located_refusal(writer, record, data):
    content = written(writer, [record.to_json()] * 2).encode()
    at = data.draw(st.integers(0, len(content)))
    damaged = content[:at] + data.draw(st.binary(max_size=2)) + content[at + data.draw(st.integers(0, 40)) :]
    try:
        found = list(read(io.BytesIO(damaged), "log", ReadOptions()))
    except DocketError as error:
        assert re.match(r"log:\d+: ", str(error))
    else:
        assert all((entry.record is None) != (entry.fault is None) for entry in found)


def test_json_lines_keep_other_scripts_and_escape_what_a_terminal_acts_on():
    assert written(write_jsonl, [{"a": "返金\x1b\x9b\u202e\ud83d"}]) == '{"a":"返金\\u001b\\u009b\\u202e\\ud83d"}\n'


def test_a_table_has_a_column_for_every_key_of_any_row():
    rows = [{"a": "=1", "b": None}, {"=c": {"k": [1]}, "b": -2, "a": "x\x00\ud83d"}]
    assert cells(written(write_csv, rows)) == [["a", "b", "'=c"], ["'=1", "", ""], ["x\\x00\\ud83d", "-2", '{"k":[1]}']]


def test_ordinary_records_stay_readable_in_a_spreadsheet():
    rows = [Record({"n": 1}, "Sure.", id="a", cold=True).to_json(), Record("q", "- item", id="b").to_json()]
    assert cells(written(write_records_csv, rows)) == [
        ["id", "input", "output", "cold", "_json_cells"],
        ["a", '{"n":1}', "Sure.", "true", ""],
        ["b", "q", '"- item"', "", '["output"]'],
    ]
