import io
import json
import math

import pytest

from evaldocket.formats import source
from evaldocket.formats.readers import read
from evaldocket.formats.source import ReadOptions
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import MAX_RECORD_BYTES

ROWS = [{"input": "größe\u2028", "output": 'a "}" ]'}, {"input": [1.5, None, -math.inf], "output": {"k": True}}]
RECORDS = [Record(**row) for row in ROWS]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
GOOD = '{"input": 1, "output": 2}'
LAYOUTS = {
    "lines": LINES,
    "crlf": LINES.replace("\n", "\r\n"),
    "cr": LINES.replace("\n", "\r"),
    "blank lines": "\n \n" + LINES.replace("\n", "\n\n").rstrip("\n"),
    "joined files": "\ufeff" + LINES.replace("\n", "\n\ufeff"),
    "utf-16": LINES.encode("utf-16"),
    "array": json.dumps(ROWS),
    "indented array": json.dumps(ROWS, indent=2),
    "indented objects": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "mixed objects": json.dumps(ROWS[0]) + "\n" + json.dumps(ROWS[1], indent=1),
}


@pytest.mark.parametrize("name", ["<stdin>", "log.json", "log.jsonl", "log.txt"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_json_is_recognised_by_its_content(records, layout, name):
    assert records(LAYOUTS[layout], name) == RECORDS


@pytest.mark.parametrize("size", [1, 2, 3, 7, 20])
@pytest.mark.parametrize(("layout", "kind"), [("crlf", "jsonl"), ("utf-16", "jsonl"), ("indented array", "json")])
def test_where_the_chunks_fall_makes_no_difference(entries, monkeypatch, layout, kind, size):
    whole = entries(LAYOUTS[layout])
    monkeypatch.setattr(source, "CHUNK", size)
    assert entries(LAYOUTS[layout], format=kind) == whole


def test_an_element_knows_its_line_and_its_text_imports_again(entries, records):
    found = entries(LAYOUTS["indented array"])
    assert [entry.line for entry in found] == [2, 6]
    assert records("\n".join(entry.text for entry in found)) == RECORDS
    assert records(found[0].text) == RECORDS[:1]


@pytest.mark.parametrize("frame", ["%s", "[%s]"])
def test_logs_are_read_leniently(records, frame):
    [record] = records(frame % f'{{"input": [NaN, {"9" * 4300}], "output": "\\u0000\x00\\ud83d"}}')
    assert math.isnan(record.input[0])
    assert (record.input[1], record.output) == (10**4300 - 1, "\x00\x00\ud83d")


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ('{"input": 1, "output": "cut', "stops before its end"),
        ('{"input": 1, "output": 2,}', "a comma stands before"),
        ("Starting run 7", "not JSON"),
        ("[1, 2]", "a record is an object"),
        ('{"input": 1}', 'no "output" field'),
        ('{"input": 1, "output": 2, "output": 3}', '"output" appears twice'),
    ],
)
def test_a_bad_line_is_a_fault_of_its_own_even_as_the_first(entries, line, fault):
    bad, good = entries(f"{line}\n{GOOD}\n")
    assert (bad.line, bad.text, bad.record, good.line, good.record) == (1, line, None, 2, Record(1, 2))
    assert fault in bad.fault


@pytest.mark.parametrize("frame", ["%s\n%s", "[%s,\n%s]"])
@pytest.mark.parametrize(
    ("value", "limit"),
    [("[" * 200 + "]" * 200, "200 levels"), ("[" * 50_000 + "]" * 50_000, "200 levels"), ("9" * 4301, "4,300 digits")],
    ids=["just too deep", "far too deep", "too long"],
)
def test_a_limit_is_named_and_the_next_record_is_read(entries, frame, value, limit):
    bad, good = entries(frame % (f'{{"input": {value}, "output": 1}}', GOOD))
    assert limit in bad.fault
    assert good.record == Record(1, 2)


def test_nesting_without_end_is_named(refusal):
    assert "200 levels" in refusal('[{"input": ' + '[{"a":' * 50_000)


def test_nesting_up_to_the_limit_or_inside_a_string_is_taken(records):
    [record] = records(f'{{"input": {"[" * 199 + "]" * 199}, "output": "{"[" * 5000}"}}')
    assert record.output == "[" * 5000


@pytest.mark.parametrize("start", [GOOD + '\n{"input": "', f'[{GOOD},\n{{"input": "', 'input,output\n"'])
def test_an_endless_record_is_refused_without_reading_it_all(start):
    file = io.BytesIO(start.encode() + b"x" * 2 * MAX_RECORD_BYTES)
    with pytest.raises(DocketError, match=r"log:2: .* limit of 16 MiB"):
        list(read(file, "log", ReadOptions()))
    assert file.tell() < MAX_RECORD_BYTES + 2**20


def test_the_size_limit_counts_bytes(refusal):
    assert "16 MiB" in refusal(f'{{"input": 1, "output": "{"é" * (MAX_RECORD_BYTES // 2)}"}}')


def test_an_array_is_streamed():
    file = io.BytesIO(json.dumps(ROWS * 20_000).encode())
    assert next(read(file, "log", ReadOptions())).record == RECORDS[0]
    assert file.tell() < 2**18


def test_an_array_cut_anywhere_never_passes_for_whole(refusal):
    text = LAYOUTS["indented array"]
    for end in range(1, len(text)):
        assert "cut off" in refusal(text[:end], "log.json")


def test_a_mistake_in_an_array_is_refused_at_its_line(refusal):
    assert refusal(f'[{GOOD},\n{{"input": 1,\n"output": oops}}]').startswith("log:3: not JSON")
    assert refusal(f"[{GOOD}\n{GOOD}]").startswith('log:2: not JSON: a ","')


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "log:1: the file is empty"),
        (" \n", {}, "log:1: the file is empty"),
        ("[]", {}, "log:1: the file holds no records"),
        ("Dear diary", {}, "log:1: the file's format is not one of"),
        (b"\x1f\x8b\x08", {}, "log:1: the file is compressed with gzip"),
        (GOOD.encode("utf-16-le"), {}, "log:1: the file begins with NUL bytes"),
        (GOOD, {"format": "xml"}, 'log:1: unknown --format "xml"'),
        (GOOD, {"encoding": "klingon"}, 'log:1: unknown --encoding "klingon"'),
        (f"{GOOD}\n".encode() * 9000 + b"\xe9!", {}, "log:9001: byte 0xE9 is not utf-8"),
    ],
    ids=range(9),
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(refusal, content, options, message):
    assert refusal(content, **options).startswith(message)


def test_another_encoding_is_read_when_named(records):
    assert records(b'{"input": "\x80", "output": 1}', encoding="windows-1252") == [Record("€", 1)]
