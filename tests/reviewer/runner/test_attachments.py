"""Images and PDFs on their way to targets and graders, and through shrinking into a regression."""

import base64
import io
import json
import stat
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

import pytest
from anthropic.types import DocumentBlockParam, ImageBlockParam, TextBlockParam
from openai.types.chat import ChatCompletionContentPartParam
from PIL import Image
from pydantic import TypeAdapter
from sqlalchemy import select

from evaldocket import Docket, DocketError
from evaldocket.rubrics.attachments import name_of
from evaldocket.rubrics.values import walk
from evaldocket.store.models import attachments
from tests.pictures import data_uri, encoded, picture
from tests.provider import chat, claude
from tests.support import write_lines

SCAN, OTHER, PDF = picture(), picture("Total 99.00"), picture(kind="PDF")
A, B, C = ({"$file": name_of(each)} for each in (SCAN, OTHER, PDF))
FILES = {name_of(each): lambda each=each: each for each in (SCAN, OTHER, PDF)}
PROVIDERS = pytest.mark.parametrize("kind", ["openai", "anthropic"])
BOTH = pytest.mark.parametrize("database", ["sqlite", "postgres"])
PASSES = json.dumps({"evidence": ["/output"], "reason": "so", "verdict": "pass"})
RUBRIC = "name: r\ncriteria: [{id: q, question: 'Is the total right?'}]\n"


def answering(provider, text="12.50"):
    openai, anthropic = chat(text), claude({"type": "text", "text": text})
    provider.default = lambda request: anthropic if "max_tokens" in request else openai


def text(words):
    return {"type": "text", "text": words}


def pages_in(request):
    """The bytes of every part, in order."""
    held = (item for path, item in walk(request) if path and path[-1] in ("url", "file_data", "data"))
    return [base64.b64decode(each.rpartition(",")[2]) for each in held]


@pytest.fixture
def docket(store, tmp_path, monkeypatch, provider):
    monkeypatch.chdir(tmp_path)
    for name in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{name}_BASE_URL", provider.url)
    Path("scans").mkdir()
    for name, content in (("a.png", SCAN), ("b.png", OTHER), ("c.pdf", PDF)):
        Path("scans", name).write_bytes(content)
    Path("r.yaml").write_text(RUBRIC)
    Path("model.yaml").write_text("name: m\nopenai: {model: m}\n")
    answering(provider, PASSES)
    return Docket(store)


@pytest.fixture
def kept(store):
    def read():
        with store.read() as db:
            return {bytes(each) for each in db.scalars(select(attachments.c.content))}

    return read


@PROVIDERS
def test_a_model_gets_the_parts_that_its_sdk_would_send(target, provider, kind):
    answering(provider)
    model = target(**{kind: {"model": "m", "base_url": provider.url, "prompt": "Total? {{ input.a }}\n{{ input.c }}"}})
    assert model.call({"a": A, "c": C}, FILES).text == "12.50"
    if kind == "openai":
        shape, pdf = ChatCompletionContentPartParam, data_uri(PDF, "application/pdf")
        parts = [
            {"type": "image_url", "image_url": {"url": data_uri(SCAN)}},
            {"type": "file", "file": {"filename": C["$file"], "file_data": pdf}},
        ]
    else:
        shape = TextBlockParam | ImageBlockParam | DocumentBlockParam
        parts = [
            {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": encoded(SCAN)}},
            {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": encoded(PDF)}},
        ]
    (message,) = provider.requests[0]["messages"]
    assert message["content"] == [text("Total? "), *parts]
    assert TypeAdapter(list[shape]).validate_python(message["content"], strict=True) == message["content"]


@PROVIDERS
def test_a_page_goes_only_where_the_provider_takes_one_and_steps_keep_its_name(target, provider, kind):
    answering(provider)
    call = {"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": [text("Total?"), A]},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": [B]},
    ]
    keys = {"model": "m", "base_url": provider.url, "system": "Like {{ input.c }}", "messages": "{{ input.messages }}"}
    reply = target(**{kind: keys}).call({"messages": messages, "c": C}, FILES)
    (sent,) = provider.requests
    assert pages_in(sent) == [PDF, SCAN, OTHER] == pages_in([m for m in sent["messages"] if m["role"] == "user"])
    assert sent.get("system", sent["messages"][0]["content"]) == "Like [file 1]"
    steps = json.dumps(reply.steps)
    assert all(each["$file"] in steps for each in (A, B, C)) and encoded(SCAN)[:30] not in steps


def test_a_part_that_the_file_spells_out_keeps_its_detail_and_a_tiff_goes_as_pngs(target, provider):
    tiff = picture(kind="TIFF", save_all=True, append_images=[Image.new("1", (30, 20))])
    part = {"type": "image_url", "image_url": {"url": "{{ input }}", "detail": "high"}}
    model = target(openai={"model": "m", "base_url": provider.url, "messages": [{"role": "user", "content": [part]}]})
    model.call({"$file": name_of(tiff)}, {name_of(tiff): lambda: tiff})
    (sent,) = provider.requests
    shown = [Image.open(io.BytesIO(each)) for each in pages_in(sent)]
    assert [(each.format, each.size) for each in shown] == [("PNG", (120, 60)), ("PNG", (30, 20))]
    assert {each["image_url"]["detail"] for each in sent["messages"][0]["content"]} == {"high"}


READER = """
import json, os, sys
def read(request):
    path = request["scan"]["$file"]
    modes = [os.stat(each).st_mode for each in (path, os.path.dirname(path))]
    return json.dumps([path, open(path, "rb").read().hex(), modes, request["other"]])
if __name__ == "__main__":
    print(read(json.load(sys.stdin)))
"""


@pytest.mark.parametrize("keys", [{"python": "app.py:read"}, {"command": [sys.executable, "app.py"]}])
def test_a_program_gets_a_private_file_for_the_call_and_no_other_path_under_that_key(target, tmp_path, keys):
    (tmp_path / "app.py").write_text(READER)
    reply = target(**keys).call({"scan": A, "other": {"$file": "notes.txt"}}, {A["$file"]: lambda: SCAN})
    path, content, modes, other = json.loads(reply.text)
    assert bytes.fromhex(content) == SCAN and [*map(stat.S_IMODE, modes)] == [0o600, 0o700]
    assert path.endswith(".png") and not Path(path).parent.exists() and other == {"$$file": "notes.txt"}


@BOTH
def test_a_run_links_its_inputs_files_and_never_one_that_a_response_names(docket, provider, kept):
    docket.add([{"input": data_uri(PDF), "output": "x"}], run="else")
    answering(provider, json.dumps([C, {"$file": "scans/b.png"}]))
    write_lines("in.jsonl", [{"id": "a", "input": {"scan": {"$file": "scans/a.png"}}}])
    for flags in ({"inputs": "in.jsonl", "run": "one"}, {"from_run": "one", "run": "two"}):
        docket.run(rubric="r.yaml", target="model.yaml", **flags)
    assert [*map(pages_in, provider.requests)] == [[SCAN], [SCAN]]
    docket.delete(run="one", reason="old", yes=True)
    docket.export("records", filter="run:two", out="out.jsonl")
    assert [each.read_bytes() for each in Path("out.files").iterdir()] == [SCAN]
    docket.purge(filter="run:two", reason="asked", yes=True)
    assert kept() == {PDF}


def test_a_runs_files_follow_the_rules_of_an_import(docket, provider):
    Path("inputs").mkdir()
    Path("inputs/in.csv").write_text("id,scan\n1,a.png\n2,../r.yaml\n")
    flags = {"rubric": "r.yaml", "target": "model.yaml", "inputs": "inputs/in.csv", "run": "one", "attach": "scan"}
    with pytest.raises(DocketError, match=r"(?s)in.csv:2: .*No such file.*in.csv:3: .*lies outside"):
        docket.run(**flags)
    Path("inputs/in.csv").write_text("Scans\nid;scan\n1;a.png\n")
    docket.run(**flags, files_from="scans")
    assert [*map(pages_in, provider.requests)] == [[SCAN]]
    Path("model.yaml").write_text("name: m\nopenai: {model: m, prompt: '{{ input | length }}'}\n")
    done = docket.run(**flags | {"run": "two"}, files_from="scans")
    assert any("was not sent an image or a PDF of 1 call" in each for each in done.warnings)


def test_a_run_that_never_began_leaves_no_file(docket, kept):
    Path("broken.yaml").write_text("name: m\ncommand: [no-such-program]\n")
    for content in (SCAN, OTHER):
        with pytest.raises(DocketError, match="cannot be run"):
            inputs = write_lines("in.jsonl", [{"input": data_uri(content)}])
            docket.run(rubric="r.yaml", target="broken.yaml", inputs=inputs, run="one")
        assert kept() == {content}
    docket.delete(run="one", reason="wrong", yes=True)
    assert not kept()


def test_mutation_leaves_a_file_whole(docket, provider):
    docket.add([{"input": {"scan": data_uri(SCAN), "n": 5}, "output": "x"}], run="log")
    docket.run(rubric="r.yaml", target="model.yaml", from_run="log", mutate=6, run="more")
    scans = [each["input"].get("scan") for each in docket.records("run:more")]
    assert scans.count(A) == 5 == sum(pages_in(each) == [SCAN] for each in provider.requests) and None in scans


@pytest.mark.parametrize("keeps", [False, True])
def test_under_redact_the_target_sees_the_page_and_no_placeholder_passes_for_one(docket, provider, kept, keeps):
    Path("r.yaml").write_text(f"{RUBRIC}redact: [email]\nkeep_attachments: {keeps}\n")
    write_lines("in.jsonl", [{"id": "a", "input": {"scan": {"$file": "scans/a.png"}}}])
    provider.script = [chat("12.50")]
    docket.run(rubric="r.yaml", target="model.yaml", inputs="in.jsonl", run="one")
    assert pages_in(provider.requests.pop()) == [SCAN] and kept() == ({SCAN} if keeps else set())
    graded = docket.grade(rubric="r.yaml", grader="model.yaml", run="one")
    again = docket.run(rubric="r.yaml", target="model.yaml", from_run="one", run="two")
    assert [*map(pages_in, provider.requests)] == [[SCAN]] * 2 * keeps
    assert dict(graded.graded[0].verdicts) == {"pass" if keeps else "error": 1}
    for done in (graded, again):
        assert any("was not stored under `redact`" in each for each in done.warnings) != keeps


@PROVIDERS
def test_a_grader_sees_the_case_and_its_examples_but_no_file_that_was_only_named(docket, provider, kind):
    example = {"input": {"$file": "scans/c.pdf"}, "output": "1", "verdict": "fail"}
    write_lines("examples.jsonl", [example])
    keys = {"model": "m", "prompt": "{{ input | truncate(30) }}"}
    Path("judge.yaml").write_text(json.dumps({"name": "j", kind: keys, "examples": "examples.jsonl"}))
    docket.add([{"id": "a", "input": {"scan": data_uri(SCAN)}, "output": "12.50"}], run="one", rubric="r.yaml")
    docket.grade(rubric="r.yaml", grader="judge.yaml")
    log = write_lines("log.jsonl", [{"id": "a", "input": {"scan": A}, "output": "12.50"}])
    done = docket.watch(log, run="prod", rubric="r.yaml", once=True, grade="judge.yaml", daily_budget=50)
    assert [*map(pages_in, provider.requests)] == [[PDF, SCAN], [PDF]]
    assert any("only the name or the link" in each for each in done.warnings)
    docket.export("records", filter="run:prod", out="out.jsonl")
    assert not Path("out.files").exists()


def test_improve_shows_the_pages_to_the_writer_and_writes_them_beside_the_new_examples(docket, provider):
    def row(n):
        vote = {"criterion": "q", "reviewer": "r", "verdict": "pass" if n % 2 else "fail"}
        return {"id": n, "input": [n, data_uri(SCAN if n % 2 else OTHER)], "output": "12.50", "votes": [vote]}

    def model(request):
        *examples, page = pages_in(request)
        return chat(PASSES.replace("pass", "fail") if page == OTHER in examples else PASSES)

    provider.default = model
    docket.add(map(row, range(60)), rubric="r.yaml")
    docket.split(dev=0.25)
    Path("writer.yaml").write_text("name: w\nopenai: {model: writer}\n")
    done = docket.improve(rubric="r.yaml", grader="model.yaml", writer="writer.yaml", out="new.yaml", budget=80)
    assert pages_in(next(each for each in provider.requests if each["model"] == "writer")) == [OTHER] * 3
    assert {each.read_bytes() for each in Path("new.examples.files").iterdir()} == {SCAN, OTHER}
    (graded,) = docket.grade(rubric="r.yaml", grader="new.yaml", filter="split:dev").graded
    assert graded.grader == done.new != done.old and graded.verdicts["fail"]


def test_a_grader_that_sees_only_a_link_is_said_to(docket):
    part = {"type": "image_url", "image_url": {"url": "https://example.org/7"}}
    inputs = [{"scan": "https://example.org/a.PDF?v=1"}, {"scan": part}, {"site": "https://example.org"}]
    docket.add([{"input": each, "output": "12.50"} for each in inputs], rubric="r.yaml")
    said = docket.grade(rubric="r.yaml", grader="model.yaml").warnings
    assert any("In 2 calls, m saw only the name or the link" in each for each in said)


def test_a_function_that_grades_gets_paths(docket):
    def grader(request):
        seen = Path(request["input"]["$file"]).read_bytes()
        return json.loads(PASSES) | {"verdict": "pass" if seen == SCAN else "fail"}

    docket.add([{"input": data_uri(each), "output": "12.50"} for each in (SCAN, OTHER)], rubric="r.yaml")
    assert docket.grade(rubric="r.yaml", grader=grader).graded[0].verdicts == {"pass": 1, "fail": 1}


def test_exports_of_labels_carry_the_files_or_say_that_they_do_not(docket):
    vote = {"criterion": "q", "reviewer": "r", "verdict": "pass"}
    docket.add([{"input": {"scan": data_uri(SCAN)}, "output": "1", "votes": [vote]}], rubric="r.yaml")
    docket.export("calibration", out="set.jsonl")
    assert Path(json.loads(Path("set.jsonl").read_text())["input"]["scan"]["$file"]).read_bytes() == SCAN
    assert sha256(Path("set.jsonl").read_bytes()).hexdigest() in Path("set.manifest.json").read_text()
    assert "only their paths" in " ".join(docket.export("calibration", format="inspect", out="i.jsonl").warnings)
    assert "cannot show the images" in " ".join(docket.export("sheet", out="sheet.csv").warnings)


MISREADS = f"""
def read(request):
    pages = [open(each["$file"], "rb").read() for each in request.get("pages", [])]
    return {{"ok": {OTHER!r} not in pages}}
"""


def test_a_failure_shrinks_to_its_page_and_its_regression_runs_on_an_empty_store(docket, tmp_path):
    Path("r.yaml").write_text("name: r\noutput_schema: {}\nproperties: [{code: BAD, holds: output.ok}]\n")
    Path("app.py").write_text(MISREADS)
    Path("app.yaml").write_text("name: app\npython: app.py:read\n")
    inputs = [{"note": "read these", "pages": [*map(data_uri, (SCAN, OTHER, PDF))]}, {"logo": data_uri(picture("x"))}]
    files = {"rubric": "r.yaml", "target": "app.yaml"}
    docket.run(**files, inputs=write_lines("in.jsonl", [{"input": each} for each in inputs]), run="one")
    (shrunk,) = docket.shrink(**files).shrinks
    assert shrunk.shrunk == {"pages": [B]} and f"x['$file'] == '{B['$file']}'" in shrunk.condition
    docket.confirm(next(docket.shrinks()))
    assert docket.regress(**files).regressions[0].status == "still failing"
    Path("ci").mkdir()
    docket.export("regressions", out="ci/regressions.jsonl")
    assert [each.read_bytes() for each in Path("ci/regressions.files").iterdir()] == [OTHER]
    with Docket.open("empty.db", create=True) as empty:
        assert empty.regress("ci/regressions.jsonl", **files).regressions[0].status == "still failing"
        Path("pytest.ini").write_text("[pytest]\nevaldocket_rubric = r.yaml\nevaldocket_target = app.yaml")
        alone = ["-p", "evaldocket.pytest_plugin", "--disable-plugin-autoload", "-q"]
        tested = subprocess.run([sys.executable, "-m", "pytest", *alone], capture_output=True, text=True)
        assert "BAD: still failing" in tested.stdout, tested.stdout
        Path("ci/regressions.files", B["$file"]).unlink()
        with pytest.raises(DocketError, match=r"regressions.jsonl:1: the attachment .* No such file"):
            empty.regress("ci/regressions.jsonl", **files)
