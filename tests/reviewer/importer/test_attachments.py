"""Images and PDFs: the ways in, the way out, and what must never be read or kept."""

import json
import os
import struct
import zlib
from pathlib import Path

import pytest
from PIL import Image
from sqlalchemy import select

from evaldocket import Docket, DocketError
from evaldocket.rubrics.attachments import name_of
from evaldocket.store.models import attachments
from tests.pictures import data_uri, encoded, picture
from tests.support import write_lines

BOTH = pytest.mark.parametrize("database", ["sqlite", "postgres"])
SCAN, OTHER, PDF = picture(), picture("Total 99.00"), picture(kind="PDF")
NAMED = {"$file": name_of(SCAN)}


@pytest.fixture
def docket(store, tmp_path, monkeypatch):
    (folder := tmp_path / "work" / "scans").mkdir(parents=True)
    (folder / "a.png").write_bytes(SCAN)
    (tmp_path / "secret.png").write_bytes(OTHER)
    monkeypatch.chdir(folder.parent)
    with Docket(store) as opened:
        yield opened


@pytest.fixture
def kept(store):
    def read():
        with store.read() as db:
            return sorted(bytes(each) for each in db.scalars(select(attachments.c.content)))

    return read


def add(docket, *records, **flags):
    return docket.add(write_lines("in.jsonl", [{"output": "12.50"} | each for each in records]), **flags)


@BOTH
def test_every_way_to_give_a_scan_is_the_same_case_and_it_is_stored_once(docket, kept):
    ways = [
        {"$file": "scans/a.png"},
        data_uri(SCAN, "image/jpeg"),
        {"type": "image_url", "image_url": {"url": data_uri(SCAN), "detail": "high"}},
        {"type": "input_image", "image_url": data_uri(SCAN)},
        {"type": "file", "file": {"filename": "a.png", "file_data": data_uri(SCAN)}},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": encoded(SCAN)}},
        {"type": "blob", "modality": "image", "mime_type": "image/png", "content": encoded(SCAN)},
    ]
    add(docket, *({"input": {"scan": each}} for each in ways))
    assert [each["input"] for each in docket.records()] == [{"scan": NAMED}] * len(ways)
    assert kept() == [SCAN] and docket.attachment(NAMED["$file"]) == SCAN


@pytest.mark.parametrize("kind", ["JPEG", "WEBP", "GIF", "TIFF", "PDF"])
def test_the_kind_comes_from_the_bytes(docket, kept, kind):
    Path("scans/a.png").write_bytes(content := picture(kind=kind))
    add(docket, {"input": {"$file": "scans/a.png"}}, {"input": data_uri(content)})
    assert kept() == [content] and len({json.dumps(each["input"]) for each in docket.records()}) == 1


def test_a_chat_keeps_what_the_user_sent_and_what_a_tool_showed(docket, kept):
    asked = [
        {"type": "text", "text": "Total?"},
        {"type": "document", "source": {"type": "base64", "data": encoded(PDF)}},
    ]
    shown = [{"type": "image", "source": {"type": "base64", "data": encoded(SCAN)}}]
    messages = [
        {"role": "user", "content": asked},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "look", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": shown}]},
        {"role": "assistant", "content": "12.50"},
    ]
    docket.add(write_lines("chat.jsonl", [{"messages": messages}]))
    (record,) = docket.records()
    assert record["input"] == {"text": "Total?", "files": [{"$file": name_of(PDF)}]}
    assert record["steps"][1]["files"] == [NAMED] and kept() == sorted([PDF, SCAN])


@pytest.mark.parametrize(
    ("table", "flags", "wanted"),
    [
        ("Scan;output\nscans\\a.png;12", {}, {"Scan": NAMED}),
        ("input,scan,output\nTotal?,scans/a.png,12", {}, {"text": "Total?", "scan": NAMED}),
        ("scan,output\n scans/a.png ,12", {"map": "input=scan"}, NAMED),
        ("scan,output\nhttps://example.org/a.png,12", {}, {"scan": "https://example.org/a.png"}),
    ],
)
def test_a_table_s_column_holds_paths(docket, table, flags, wanted):
    Path("t.csv").write_text(table + "\n")
    with pytest.raises(DocketError, match="names no column"):
        docket.add("t.csv", attach="skan", **flags)
    docket.add("t.csv", attach="scan", **flags)
    assert next(docket.records())["input"] == wanted


@pytest.mark.parametrize("out", ["out.jsonl", "out.csv"])
def test_an_export_and_a_backup_carry_the_files(docket, tmp_path, out):
    add(docket, {"id": "a", "input": {"scan": {"$file": "scans/a.png"}}, "output": data_uri(OTHER)})
    docket.export("records", out=out)
    docket.backup("copy.db")
    assert (Path("out.files") / name_of(SCAN)).read_bytes() == SCAN
    with Docket.open("again.db", create=True) as again, Docket.open("copy.db") as copy:
        again.add(out)
        assert list(again.records()) == list(docket.records())
        assert again.attachment(name_of(OTHER)) == copy.attachment(name_of(OTHER)) == OTHER


@BOTH
def test_purge_and_delete_remove_the_bytes_once_no_output_has_them(docket, kept):
    add(docket, {"id": "a", "input": data_uri(SCAN)}, {"id": "b", "input": [data_uri(SCAN), data_uri(OTHER)]})
    docket.purge(filter="id:b", reason="asked", yes=True)
    assert kept() == [SCAN]
    docket.delete(run="in", reason="wrong", yes=True)
    assert kept() == []


def huge_png():
    header = b"IHDR" + struct.pack(">II", 11_000, 10_000) + SCAN[24:29]
    return SCAN[:12] + header + struct.pack(">I", zlib.crc32(header)) + SCAN[33:]


@pytest.mark.parametrize(
    ("path", "content", "said"),
    [
        ("../secret.png", None, "lies outside"),
        ("/etc/hostname", None, "lies outside"),
        ("link.png", None, "lies outside"),
        ("pipe", None, "no ordinary file"),
        ("gone.png", None, "No such file"),
        ("a\0.png", None, "no path"),
        ("b.png", SCAN[:-30], "cut off or damaged"),
        ("b.jpg", picture(kind="JPEG", size=(400, 400))[:-200], "cut off or damaged"),
        ("b.pdf", b"%PDF-1.7 and no more", "cut off or damaged"),
        ("b.png", b"<svg xmlns='http://www.w3.org/2000/svg'/>", "it is no PNG"),
        ("b.png", huge_png(), "100 million pixels"),
        ("b.png", SCAN + bytes(2**25), "32 MiB"),
        ("b.tif", picture(kind="TIFF", save_all=True, append_images=[Image.new("1", (1, 1))] * 500), "500 pages"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\0" not in value else "",
)
def test_a_file_that_cannot_be_taken_is_named_with_its_line(docket, kept, path, content, said):
    Path("link.png").symlink_to("../secret.png")
    os.mkfifo("pipe")
    if content:
        Path(path).write_bytes(content)
    with pytest.raises(DocketError, match=f"in.jsonl:2: the attachment .*{said}"):
        add(docket, {"input": {"$file": "scans/a.png"}}, {"input": {"$file": path}})
    assert kept() == []


def test_another_folder_and_rows_from_python_need_files_from(docket, kept):
    rows = [{"input": {"$file": "secret.png"}, "output": "99"}]
    with pytest.raises(DocketError, match="--files-from"):
        docket.add(rows)
    docket.add(rows, files_from="..")
    assert kept() == [OTHER]


def test_what_a_model_or_a_watched_log_names_is_never_read_not_even_from_its_export(docket, kept):
    wanted = {"$file": "scans/a.png"}
    done = add(docket, {"input": "Hi", "output": wanted, "steps": [{"kind": "tool", "output": wanted}]})
    assert "a model may have written" in done.warnings[0]
    docket.watch(write_lines("live.jsonl", [{"input": {"scan": wanted}, "output": "x"}]), run="prod", once=True)
    docket.export("records", out="out.jsonl")
    docket.add("out.jsonl", run="again")
    assert kept() == [] and [each["input"] for each in docket.records("run:again")] == ["Hi", {"scan": wanted}]


def test_a_watched_log_s_own_bytes_are_kept(docket, kept):
    docket.watch(write_lines("live.jsonl", [{"input": data_uri(SCAN), "output": "x"}]), run="prod", once=True)
    assert kept() == [SCAN]


@pytest.mark.parametrize("keeps", [False, True])
def test_under_redact_a_scan_is_kept_only_if_the_rubric_says_so(docket, kept, tmp_path, keeps):
    Path("rubric.yaml").write_text(f"name: r\nredact: [card, phone, secret]\nkeep_attachments: {keeps}\n")
    inputs = [{"$file": "scans/a.png"}, data_uri(OTHER), f"See ![scan]({data_uri(PDF)})"]
    add(docket, *({"input": each} for each in inputs), rubric="rubric.yaml")
    assert kept() == sorted([SCAN, OTHER] * keeps)
    assert len({json.dumps(each["input"]) for each in docket.records()}) == 3
    assert not any(encoded(PDF)[:60].encode() in path.read_bytes() for path in tmp_path.glob("evaldocket.db*"))


def test_an_image_in_a_parsed_output_is_no_wrong_type(docket):
    Path("rubric.yaml").write_text("name: r\noutput_schema: {properties: {logo: {type: string}, n: {type: integer}}}\n")
    add(docket, {"input": "Draw", "output": {"logo": data_uri(SCAN), "n": "one"}}, rubric="rubric.yaml")
    assert [each["pointer"] for each in next(iter(docket.export("records", findings=True)))["findings"]] == ["/n"]
