"""Parquet in and out, as pyarrow and pandas write and read it."""

import json
import math
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaldocket import Docket, DocketError
from evaldocket.formats.columns import first_rows, guessed
from evaldocket.formats.parquet.writer import write_parquet
from evaldocket.formats.readers import read
from evaldocket.formats.source import ReadOptions
from evaldocket.rubrics.attachments import name_of
from evaldocket.rubrics.record import Record
from tests.pictures import picture
from tests.support import REFUND, refund

SCAN = picture()
NAMED = {"$file": name_of(SCAN)}
IMAGE = pa.struct({"bytes": pa.binary(), "path": pa.string()})


@pytest.fixture
def docket(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Docket(store)


def write(name, columns, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(columns) if isinstance(columns, list) else pa.table(columns), name, **options)
    return str(name)


def records(name, *maps):
    with Path(name).open("rb") as file:
        return [entry.record or entry.fault for entry in read(file, str(name), ReadOptions(maps=maps))]


@pytest.mark.parametrize(
    ("value", "kind", "wanted"),
    [
        (1767225600_123456789, pa.timestamp("ns"), "2026-01-01T00:00:00.123456789"),
        (1767225600_123456000, pa.timestamp("ns", "Asia/Tokyo"), "2026-01-01T00:00:00.123456+00:00"),
        (-1, pa.timestamp("ms", "UTC"), "1969-12-31T23:59:59.999000+00:00"),
        (date(2026, 3, 1), pa.date32(), "2026-03-01"),
        (date(1900, 3, 1), pa.date64(), "1900-03-01"),
        (time(9, 5, 1, 20), pa.time64("ns"), "09:05:01.000020"),
        (time(9, 5), pa.time32("s"), "09:05:00"),
        (timedelta(seconds=-1.5), pa.duration("us"), "-PT1.5S"),
        (Decimal("12.50"), pa.decimal128(9, 2), 12.5),
        (Decimal(10**30 + 1), pa.decimal128(38, 0), 10**30 + 1),
        (Decimal("0.12345678901234567891"), pa.decimal256(40, 20), "0.12345678901234567891"),
        (0.1, pa.float32(), 0.1),
        (0.1, pa.float16(), 0.1),
        (2**64 - 1, pa.uint64(), 2**64 - 1),
        (2**53 + 1, pa.int64(), 2**53 + 1),
        ("é\u2028\n", pa.dictionary(pa.int8(), pa.string()), "é\u2028\n"),
        ("é", pa.large_string(), "é"),
        ("é".encode(), pa.binary(), "é"),
        (b"\xff\x00", pa.binary(2), "data:application/octet-stream;base64,/wA="),
        ([(1, "a"), (2, None)], pa.map_(pa.int8(), pa.string()), {"1": "a", "2": None}),
        ([0.1, None], pa.large_list(pa.float32()), [0.1, None]),
        ({"a": None, "b": []}, pa.struct({"a": pa.int8(), "b": pa.list_(pa.int8())}), {"b": []}),
    ],
)
def test_a_value_is_read_exactly_alone_and_inside_others(tmp_path, value, kind, wanted):
    nested = pa.list_(pa.struct({"m": pa.map_(pa.string(), kind)}))
    columns = {
        "gold": pa.array([None, value], kind),
        "input": pa.array([[], [None, {"m": [("k", value), ("none", None)]}]], nested),
        "output": ["x", "y"],
    }
    first, second = records(write(tmp_path / "t.parquet", columns))
    assert (first.gold, first.input) == (None, [])
    assert json.dumps([second.gold, second.input]) == json.dumps([wanted, [None, {"m": {"k": wanted, "none": None}}]])


def test_a_warehouses_types_and_json_in_text(tmp_path):
    asked, key = '{"q": null}', UUID(int=7)
    columns = {
        "ID": pa.array([key.bytes], pa.uuid()),
        "INPUT": [asked],
        "output": pa.array([' {"a": 1, "a": 2}'], pa.json_()),
        "meta": pa.array(['{"n": 1}'], pa.json_()),
        "extra": ['{"who": {"tier": "pro"}}'],
        "time": pa.array([datetime(9999, 1, 1, tzinfo=UTC)], pa.timestamp("us")),
        "latency_ms": [math.nan],
    }
    name = write(tmp_path / "t.parquet", columns, use_deprecated_int96_timestamps=True, store_schema=False)
    assert records(name, "slices.tier=extra.who.tier") == [
        Record(
            {"q": None},
            ' {"a": 1, "a": 2}',
            id=str(key),
            time="9999-01-01T00:00:00",
            slices={"tier": "pro"},
            extras={"meta": {"n": 1}},
        )
    ]


@pytest.mark.parametrize("maps", [{}, {"output": "reply.choices.0.body"}])
def test_a_null_stays_where_the_schema_requires_the_field_and_lets_it_be_null(docket, maps):
    nullable = {"anyOf": [{"type": "string"}, {"type": "null"}]}
    line = {"required": ["sku"], "properties": {"sku": nullable}}
    fields = {"po": nullable, "total": {"type": "number"}, "lines": {"items": line}}
    Path("r.json").write_text(json.dumps({"name": "r", "output_schema": {"required": [*fields], "properties": fields}}))
    outputs = [
        {"po": "7", "total": 1.5, "lines": [{"sku": "a"}]},
        {"po": None, "total": 1.5, "lines": [{"sku": None}]},
        {"po": "7", "lines": []},
    ]
    rows = [{"reply": {"choices": [{"body": each}]}} if maps else {"output": each} for each in outputs]
    rows = [row | {"input": n, "gold": outputs[1]} for n, row in enumerate(rows)]
    docket.add(write("t.parquet", rows), rubric="r.json", map=maps)
    assert [(each["output"], each["gold"]) for each in docket.records()] == [(each, outputs[1]) for each in outputs]
    assert docket.status().codes == {"MISSING_FIELD": 1, "WRONG_VALUE": 1}


def test_a_structs_nulls_are_no_part_of_the_case_and_the_import_says_so(docket):
    rows = [{"id": "a", "input": {"q": "x"}, "output": "1"}, {"id": "b", "input": {"r": 2}, "output": None}]
    done = docket.add(write("t.parquet", rows))
    assert [{key: each[key] for key in rows[0]} for each in docket.records()] == rows
    assert 'Nulls in the structs of "input"' in done.warnings[0] and done.formats == {"t.parquet": "parquet"}


@pytest.mark.parametrize(
    ("index", "ids", "extra"),
    [
        (pd.RangeIndex(10, 14, 2, name="id"), ["10", "12"], {}),
        (pd.Index([7, 3], name="id"), ["7", "3"], {}),
        (pd.Index([7, 3]), [None, None], {}),
        (pd.Index(["p", "q"]), [None, None], {"index": "q"}),
    ],
)
def test_an_index_of_pandas_counts_where_it_holds_data(tmp_path, index, ids, extra):
    pd.DataFrame({"input": ["a", "b"], "output": ["c", "d"]}, index).to_parquet(tmp_path / "t.parquet")
    found = records(tmp_path / "t.parquet")
    assert [each.id for each in found] == ids and found[1].extras == extra


def test_a_folder_is_one_run_with_its_partitions_as_columns_though_its_files_differ(docket):
    first = {"n": [1], "ask": [{"q": "a"}], "output": ["x"], "human": ["pass"]}
    write("logs/model=a%2Fb/day=01/part-0.parquet", first)
    write(
        "logs/model=__HIVE_DEFAULT_PARTITION__/day=02/000_0", {"n": ["2"], "ask": [{"q": "b", "k": 1}], "output": ["y"]}
    )
    write("logs/model=c/day=03/empty.parquet", pa.table(first).slice(0, 0))
    write("logs/_temporary/part-1.parquet", first | {"n": [9]})
    for name in ("_SUCCESS", ".part-0.parquet.crc", "README.md"):
        Path("logs", name).write_text("not a table")
    maps = {"id": "n", "input": "ask.q", "vote.ok.ana": "human"}
    with pytest.raises(DocketError, match="names nothing"):
        docket.add("logs", map=maps | {"gold": "ask.gold"})
    done = docket.add("logs/", map=maps)
    assert (done.runs, done.votes) == (["logs"], 1) and "1 file of another kind, such as README.md" in done.warnings[0]
    found = {each["id"]: (each["input"], each.get("model"), each["day"]) for each in docket.records()}
    assert found == {"1": ("a", "a/b", "01"), "2": ("b", None, "02")}
    Path("r.yaml").write_text("name: r\ncriteria: [{id: q, question: 'Good?'}]\n")
    docket.run(rubric="r.yaml", target=str.upper, inputs="logs", map={"input": "ask.q"}, run="again")
    assert sorted(each["output"] for each in docket.records("run:again")) == ["A", "B"]
    Path("logs/_delta_log").mkdir()
    with pytest.raises(DocketError, match="is a Delta table"):
        docket.add("logs")


@pytest.mark.parametrize(
    ("column", "flags", "wanted"),
    [
        (pa.array([{"bytes": SCAN, "path": "gone.png"}], IMAGE), {}, {"text": "Total?", "image": NAMED}),
        (pa.array([[{"path": "a.png"}]], pa.list_(IMAGE)), {"attach": "image"}, {"text": "Total?", "image": [NAMED]}),
        (pa.array([SCAN]), {}, {"text": "Total?", "image": NAMED}),
        (pa.array([{"bytes": SCAN}], IMAGE), {"map": "input=image"}, NAMED),
    ],
)
def test_a_column_of_images_joins_the_input(docket, column, flags, wanted):
    Path("a.png").write_bytes(SCAN)
    docket.add(write("t.parquet", {"input": ["Total?"], "image": column, "output": ["12.50"]}), **flags)
    (record,) = docket.records()
    assert record["input"] == wanted and "image" not in record and docket.attachment(NAMED["$file"]) == SCAN


def test_the_app_is_shown_a_folders_columns(tmp_path):
    write(tmp_path / "logs/day=1/a.parquet", {"prompt": ["Hi"], "response": [{"a": 1}]})
    shown = first_rows(tmp_path / "logs", ReadOptions())
    assert shown == {"prompt": ["Hi"], "response": ['{"a":1}'], "day": ["1"]}
    assert guessed(list(shown)) == {"prompt": "input", "response": "output"}


def test_a_watch_takes_each_file_once(docket):
    for n in range(2):
        write(f"logs/{n}.parquet", {"input": [f"q{n}"], "output": ["a"]})
        assert docket.watch("logs", run="prod", once=True).outputs == 1


def test_a_column_of_messages_is_read_as_chats(tmp_path):
    call = {"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "seen"},
        {"role": "assistant", "content": "Hello"},
    ]
    (tmp_path / "t.jsonl").write_text(json.dumps({"messages": messages}))
    (found,) = records(write(tmp_path / "t.parquet", [{"messages": messages}]))
    assert [found] == records(tmp_path / "t.jsonl") and (found.output, len(found.steps)) == ("Hello", 3)


def test_a_bad_row_is_named_and_can_be_skipped(docket):
    write("t.parquet", {"input": ["a"] * 4 + [None], "output": list("vwxyz")}, row_group_size=2)
    with pytest.raises(DocketError, match=r't.parquet:5: no "input" field.*\(row 5\)'):
        docket.add("t.parquet")
    assert docket.add("t.parquet", skip_bad=True).outputs == 4
    assert json.loads(Path("t.refused.jsonl").read_text()) == {"output": "z"}


@pytest.mark.parametrize(
    ("column", "said"),
    [
        (pa.array([b"a", b"\xff"]).view(pa.string()), "not UTF-8"),
        (pa.array([0, 2**31 - 1], pa.date32()), "outside the years"),
        (pa.array([None, {"metadata": b"\1\0\0", "value": b"\4"}]), "the type VARIANT"),
        (pa.array([[], [("k", 1), ("k", 2)]], pa.map_(pa.string(), pa.int8())), 'the key "k" twice'),
    ],
)
def test_a_value_that_json_cannot_hold_is_named(tmp_path, column, said):
    with pytest.raises(DocketError, match=f't.parquet:2: the column "input" has.* {said}'):
        records(write(tmp_path / "t.parquet", {"input": column, "output": ["x", "y"]}))


def test_a_damaged_file_is_refused_or_read_rightly(tmp_path):
    rows = [{"input": {"n": n}, "output": f"answer {n}"} for n in range(30)]
    write_parquet(rows, path := tmp_path / "t.parquet", exact=True)
    whole, wanted = path.read_bytes(), records(path)
    for content in (whole[:-9], whole[:100], whole[:4], b"", b"version https://git-lfs.github.com/spec/v1\n"):
        path.write_bytes(content)
        with pytest.raises(DocketError, match=r"t.parquet:1: the Parquet file is cut off or damaged"):
            records(path)
    for at in range(4, len(whole) - 8 - int.from_bytes(whole[-8:-4], "little"), 3):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 255]) + whole[at + 1 :])
        try:
            assert records(path) == wanted
        except DocketError as error:
            assert "t.parquet:" in str(error)


@pytest.mark.parametrize(
    ("rows", "size", "said"), [(3000, 2**20, "would unpack to 3,00. MiB"), (1, 17 * 2**20, "limit of 16 MiB")]
)
def test_a_small_file_that_would_fill_memory_is_refused(tmp_path, rows, size, said):
    column = pa.DictionaryArray.from_arrays([0] * rows, ["a" * size])
    name = write(
        tmp_path / "t.parquet", {"input": column, "output": [""] * rows}, store_schema=False, compression="zstd"
    )
    with pytest.raises(DocketError, match=said):
        records(name)


def test_without_pyarrow_the_extra_is_named(docket, monkeypatch):
    write("t.parquet", [{"input": "a", "output": "b"}])
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    for attempt in (lambda: docket.add("t.parquet"), lambda: docket.export("records", out="out.parquet")):
        with pytest.raises(DocketError, match=r"install evaldocket\[parquet\]"):
            attempt()


def test_an_export_opens_in_pandas_and_imports_back(docket):
    rows = [
        refund(n, grade="pass", votes={"ana": "fail"}, latency_ms=n / 2 or 3, slices={f"s{n}": "x"}) for n in range(3)
    ]
    docket.add(rows, rubric=REFUND)
    Path("a.png").write_bytes(SCAN)
    docket.add([{"input": {"scan": {"$file": "a.png"}}, "output": "1"}], run="scans", files_from=".")
    for what in ("records", "votes", "calibration"):
        docket.export(what, filter="run:rows", out=f"{what}.parquet")
    frame = pd.read_parquet("records.parquet")
    assert frame["input"][1]["capturedCents"] == 100 and frame["grades"][0][0]["verdict"] == "pass"
    assert frame["latency_ms"].sum() == 4.5 and list(frame["output"]) == [each["output"] for each in rows]
    assert list(pd.read_parquet("votes.parquet")["verdict"]) == list(pd.read_parquet("calibration.parquet")["label"])
    docket.export("records", out="all.parquet")
    with Docket.open("again.db", create=True) as again:
        again.add("all.parquet")
        assert list(again.records()) == list(docket.records()) and again.attachment(NAMED["$file"]) == SCAN


KEYS = st.sampled_from(["a", "b", "", "a.b", "\ud800", "bytes", "path"])
PLAIN = st.sampled_from(
    [None, True, 0, 7, 2**63, 1.0, 0.1, math.nan, math.inf, "", " x ", "[1]", '{"a": 1}', "\ud800\0"]
)
VALUES = st.recursive(PLAIN, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner), max_leaves=4)
EXTRAS = st.sampled_from(["x", "Input", "_json_cells", "_other_keys", "__index_level_0__", "", "y.z", "index"])


@given(st.lists(st.builds(Record, VALUES, VALUES, gold=VALUES, extras=st.dictionaries(EXTRAS, VALUES)), min_size=1))
def test_any_records_come_back_as_they_were(tmp_path_factory, written):
    path = tmp_path_factory.getbasetemp() / "any.parquet"
    write_parquet((each.to_json() for each in written), path, exact=True)
    found, wanted = ([json.dumps(e.to_json(), sort_keys=True) for e in some] for some in (records(path), written))
    assert found == wanted
