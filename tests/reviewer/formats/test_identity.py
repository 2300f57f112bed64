"""What a reader leaves out still tells inputs apart, and calls that were made together say so."""

import json

import pytest

from evaldocket.formats.traces.spans import TOOL, Span, trace_record
from evaldocket.formats.transcript import Transcript
from evaldocket.rubrics.attachments import name_of
from tests.pictures import data_uri, picture
from tests.support import write_lines

ASK, ANSWER = {"type": "text", "text": "Extract this."}, {"role": "assistant", "content": "{}"}


def user(*parts, **more):
    return {"role": "user", "content": list(parts)} | more


def image(scan):
    return {"type": "image_url", "image_url": {"url": scan}}


ROWS = {
    "image": lambda scan: {"messages": [user(ASK, image(scan)), ANSWER]},
    "sound": lambda scan: {"messages": [user(ASK, {"type": "input_audio", "input_audio": {"data": scan}}), ANSWER]},
    "document": lambda scan: {"messages": [user({"type": "document", "source": {"url": scan}}, ASK), ANSWER]},
    "unknown part": lambda scan: {"messages": [user(ASK, {"type": "hologram", "data": scan}), ANSWER]},
    "part with no type": lambda scan: {"messages": [user(ASK, {"inline_data": {"data": scan}}), ANSWER]},
    "later message": lambda scan: {"messages": [user(ASK), ANSWER, user(image(scan)), ANSWER]},
    "beside the content": lambda scan: {"messages": [user(ASK, images=[scan]), ANSWER]},
    "beside the messages": lambda scan: {"messages": [user(ASK, {"type": "image"}), ANSWER], "images": [scan]},
    "Label Studio": lambda scan: {"data": {"input": "Extract.", "output": "{}", "image": scan}, "annotations": []},
}


@pytest.mark.parametrize("row", ROWS.values(), ids=ROWS)
def test_inputs_are_equal_just_where_what_was_left_out_is(cli, row):
    cli(
        "import",
        write_lines("log.jsonl", [{"id": n} | row(scan) for n, scan in enumerate(["a.png", "b.png", "a.png"])]),
    )
    first, other, again = (json.dumps(each["input"]) for each in cli("export", "records").rows)
    assert first == again != other


def test_an_inspect_sample_is_known_by_its_files_and_its_answer_by_its_image(cli, tmp_path):
    def sample(name):
        message = {"content": [{"type": "text", "text": "Here."}, {"type": "image", "image": name}]}
        said = {"output": {"choices": [{"message": message}]}, "files": {"scan": name}}
        return {"id": name, "epoch": 1, "input": "Draw it.", "target": ""} | said

    (tmp_path / "log.json").write_text(json.dumps({"status": "success", "eval": {}, "samples": [*map(sample, "ab")]}))
    cli("import", "log.json")
    one, other = cli("export", "records").rows
    assert one["input"] != other["input"] and one["output"] != other["output"]


@pytest.mark.parametrize(
    "message",
    [
        lambda scan: {"role": "tool", "tool_call_id": "1", "content": [image(scan)]},
        lambda scan: {"type": "image_generation_call", "result": scan},
    ],
)
def test_steps_that_differ_in_an_image_differ(message):
    assert Transcript([message("a")]).steps != Transcript([message("b")]).steps


def test_a_cache_marker_is_no_part_of_an_image():
    cached = image("a") | {"cache_control": {"type": "ephemeral"}}
    assert Transcript([user(cached)]).question() == Transcript([user(image("a"))]).question()


def together(steps):
    return [step["name"] for step in steps if step.get("parallel")]


def test_calls_in_one_message_are_marked_and_those_in_turn_are_not():
    def calls(*names):
        return {"role": "assistant", "tool_calls": [{"id": name, "function": {"name": name}} for name in names]}

    def item(name):
        return {"type": "function_call", "name": name, "call_id": name}

    assert together(Transcript([calls("a", "b", "c"), calls("d"), calls("e", "f")]).steps) == ["b", "c", "f"]
    result = {"type": "function_call_output", "call_id": "a", "output": "ok"}
    assert together(Transcript([item("a"), item("b"), result, item("c")]).steps) == ["b"]
    parts = [{"type": "tool_use", "id": "1", "name": "a"}, ASK, {"type": "tool_use", "id": "2", "name": "b"}]
    assert together(Transcript([{"role": "assistant", "content": parts}]).steps) == ["b"]


def test_a_tool_span_that_overlaps_the_one_before_is_marked():
    spans = [
        Span(id=name, parent="root", kind=TOOL, name=name, start=start, end=end, input={}, output="ok")
        for name, start, end in (("a", 1, 3), ("b", 2, 4), ("c", 4, 5))
    ]
    assert together(trace_record("t", spans)["steps"]) == ["b"]


def test_an_inspect_sample_keeps_its_images_whether_they_stand_in_it_or_apart(cli, tmp_path):
    scan, shot = picture("scan"), picture("screenshot")
    asked = user(ASK, {"type": "image", "image": "attachment://k1", "detail": "auto"})
    seen = {"role": "tool", "function": "look", "content": [{"type": "image", "image": data_uri(shot)}]}
    gone = user({"type": "image", "image": "<base64-data-removed>"})
    sample = {"id": 1, "epoch": 1, "input": [asked], "target": "", "messages": [asked, seen, gone, ANSWER]}
    sample |= {"output": {"choices": [{"message": ANSWER}]}, "attachments": {"k1": data_uri(scan)}}
    (tmp_path / "log.json").write_text(json.dumps({"status": "success", "eval": {}, "samples": [sample]}))
    cli("import", "log.json")
    (row,) = cli("export", "records").rows
    assert row["input"][0]["content"] == [ASK, {"$file": name_of(scan)}]
    assert [step.get("files") for step in row["steps"][:3]] == [[{"$file": name_of(each)}] for each in (scan, shot)] + [
        None
    ]
    assert row["steps"][2]["output"].startswith("[image ")
