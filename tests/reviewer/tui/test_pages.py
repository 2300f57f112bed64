"""A case's images and PDFs, beside its fields."""

import io
import json
import os
import re
import sys
from pathlib import Path

import pexpect
import pypdfium2
import pytest
from PIL import Image

from evaldocket import Docket
from evaldocket.demo.scenarios.drawing import Text, pdf_of
from evaldocket.formats import pages
from evaldocket.rubrics.attachments import name_of
from evaldocket.tui.screens.forms import ImportScreen
from tests.pictures import data_uri, picture
from tests.support import REFUND, refund
from tests.terminal import Terminal

RED, BLUE, WHITE = (255, 0, 0), (0, 0, 255), (255, 255, 255)
HOSTILE = "[/bold] \x1b]0;x\x07 [@click=app.quit]"
INVOICE = pdf_of([[Text(60, 80, "Acme Ltd"), Text(60, 100, HOSTILE)], [Text(400, 700, "Total 1.234,50")]])


def saved(image, kind="PNG", **options):
    image.save(written := io.BytesIO(), kind, **options)
    return written.getvalue()


def plain(colour):
    return saved(Image.new("RGB", (60, 80), colour))


def halves():
    """Red on the left, and blue on the right."""
    (image := Image.new("RGB", (400, 400), RED)).paste(BLUE, (200, 0, 400, 400))
    return image


@pytest.fixture
def add(store, tmp_path):
    def run(*inputs, output='{"total": 1234.5, "vendor": "Acme Ltd", "po": "X1"}', rubric=None, **more):
        rows = [{"id": f"c{n}", "input": each, "output": output} | more for n, each in enumerate(inputs)]
        if rubric:
            (rubric_file := tmp_path / "rubric.yaml").write_text(rubric)
        Docket(store).add(json.loads(json.dumps(rows, default=data_uri)), run="run", rubric=rubric and rubric_file)

    return run


def colours(app):
    """Those of the half blocks on the screen, but for the greys."""
    shown = app.app.screen
    rows = shown._compositor.render_strips()[shown.page.region.y + 1 : shown.page.region.bottom]
    styles = (each.style for row in rows for each in row.crop(0, shown.page.size.width))
    found = {tuple(colour.triplet) for style in styles for colour in (style.color, style.bgcolor)}
    return {each for each in found if len(set(each)) > 1}


async def test_each_case_shows_its_own_page_and_the_next_is_ready_before_the_vote(opened, add):
    add(*({"scan": plain(colour)} for colour in (RED, BLUE)))
    async with opened() as app:
        await app.settled()
        (first,) = colours(app)
        assert app.app.session.pages.known_page(name_of(plain(BLUE if first == RED else RED)), 0, sharp=False)
        await app.keys("1")
        assert colours(app) | {first} == {RED, BLUE}
        assert "No question is left" in await app.keys("2") and ".png" not in app.text


async def test_the_arrows_pan_a_page_only_once_it_is_zoomed_in_on(opened, add, votes):
    add({"scan": saved(halves())})
    async with opened() as app:
        assert "no earlier answer" in await app.keys("<left>") and {RED, BLUE} <= colours(app)
        await app.keys("++", *["<right>"] * 4)
        assert colours(app) == {BLUE}
        await app.keys(*["<left>"] * 8)
        assert colours(app) == {RED}
        assert "×" not in await app.keys("---") and {RED, BLUE} <= colours(app)
        await app.pilot.click("#page", offset=(30, 8))
        await app.settled()
        assert colours(app) == {BLUE} and not votes()


async def test_every_page_of_every_file_is_reached(opened, add):
    two = saved(Image.new("RGB", (9, 9), RED), "TIFF", save_all=True, append_images=[Image.new("RGB", (9, 9), BLUE)])
    add({"front": two, "back": plain((0, 255, 0))})
    async with opened() as app:
        seen = [(await app.keys(key), colours(app))[1] for key in ("", "J", " ", "J", "K", "K")]
        assert (
            seen == [{RED}, {BLUE}, {(0, 255, 0)}, {RED}, {(0, 255, 0)}, {BLUE}] and "file 1/2 · page 2/2" in app.text
        )


async def test_a_fields_value_is_marked_in_a_pdfs_text_and_brought_into_view_on_its_page(opened, add):
    add({"scan": INVOICE})
    async with opened(size=(160, 45)) as app:
        shown = await app.settled()
        assert "Acme Ltd" in shown and "[/bold]" in shown and "[@click=app.quit]" in shown and "\x1b" not in shown
        await app.keys("G")
        assert re.search(r"page 2/2 · ×\d+ →7\d% ↓83%", await app.settled()) and (255, 102, 0) in colours(app)
        pane = app.app.screen.panes[0]
        assert [text for _, line in pane._lines for text, role in line if role == "found"] == ["1.234,50"]
        await app.keys("j")
        assert re.search(r"page 1/2 · ×\d+ →1\d% ↓9%", await app.settled())
        await app.keys("j")
        assert "×" not in await app.settled() and not colours(app)


async def test_a_value_that_is_far_down_and_broken_over_two_lines_is_marked_at_once(opened, add):
    lines = [*(f"Line {n}" for n in range(9)), "Sold by Acme", "Ltd, Bonn", *(f"Term {n}" for n in range(20))]
    add({"scan": pdf_of([[Text(60, 80 + 20 * n, each) for n, each in enumerate(lines)]])}, output='{"by": "Acme Ltd"}')
    async with opened() as app:
        await app.settled()
        await app.keys("G")
        assert "Sold by Acme" in await app.settled()
        pane = app.app.screen.panes[0]
        assert [text for _, line in pane._lines for text, role in line if role == "found"] == ["Acme", "Ltd"]


async def test_a_step_brings_up_its_own_screenshot(opened, add):
    steps = [{"kind": "user", "output": "Click it.", "files": [plain(RED)]}]
    add("Click it.", steps=[*steps, {"kind": "tool", "name": "look", "files": [plain(BLUE)]}])
    async with opened() as app:
        assert [(await app.keys(key), colours(app))[1] for key in ("", "J", "K")] == [{RED}, {BLUE}, {RED}]


async def test_a_shrinks_step_shows_the_files_that_it_has_kept(opened, store):
    whole = refund(1, allowed=False)
    files = {"scan": data_uri(plain(RED)), "photo": data_uri(plain(BLUE))}
    steps = [
        whole | {"input": whole["input"] | files},
        whole | {"id": "cut", "shrunk_from": whole["id"], "input": whole["input"] | {"photo": files["photo"]}},
    ]
    Docket(store).add(steps, run="run", rubric=REFUND)
    async with opened(size=(160, 45)) as app:
        await app.keys("S")
        assert "file 1" not in await app.settled() and colours(app) == {BLUE}
        await app.keys("k")
        assert "file 1/2" in await app.settled() and colours(app) == {RED}


async def test_a_page_that_the_question_keeps_back_or_a_model_names_is_not_shown(opened, add):
    rubric = "name: r\ncriteria: [{id: tone, question: 'Polite?', shows: [output]}]\n"
    add({"scan": INVOICE}, rubric=rubric, hidden={"back": plain(RED)}, output={"$file": name_of(plain(BLUE))})
    async with opened() as app:
        assert app.app.screen.page is None and "Acme" not in app.text


async def test_the_page_is_there_in_an_opened_case_a_dispute_and_a_pair(opened, add):
    split = [{"criterion": "ok", "reviewer": who, "verdict": said} for who, said in (("ana", "a"), ("bo", "b"))]
    add({"scan": plain(RED)}, versus={"output": "No total."}, votes=split)
    async with opened() as app:
        for keys in (["D"], ["C", "<enter>"]):
            await app.keys(*keys)
            assert "No total." in await app.settled() and colours(app) == {RED}
            assert "No total." not in await app.keys("z") and colours(app) == {RED}
            await app.keys("z", *["<tab>"] * 5)
            assert app.app.screen.page.active


@pytest.mark.parametrize("asked", ["Total?", {"scan": plain(RED)}], ids=["text", "page"])
async def test_a_pair_can_be_answered_in_a_window_with_no_room_for_it(opened, add, votes, asked):
    add(asked, versus={"output": "No total."})
    async with opened(size=(20, 4)) as app:
        await app.keys("+1")
    assert len(votes()) == 1


async def test_a_later_page_that_is_damaged_says_so_and_the_vote_still_counts(opened, add, votes):
    add({"scan": INVOICE.replace(b"7 0 R]", b"9 0 R]")})
    async with opened() as app:
        assert "damaged" in await app.keys("J")
        await app.keys("1")
    assert len(votes()) == 1


async def test_the_viewer_gets_a_private_copy_and_its_absence_is_explained(opened, add, tmp_path, monkeypatch):
    add({"scan": INVOICE})
    (opener := tmp_path / "xdg-open").write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    opener.chmod(0o755)
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "WSL_DISTRO_NAME"):
        monkeypatch.delenv(name, raising=False)
    async with opened() as app:
        assert "as over SSH" in await app.keys("V") and not (tmp_path / "opened").exists()
        monkeypatch.setenv("DISPLAY", ":0")
        assert "in your viewer" in await app.keys("V")
        path = Path((tmp_path / "opened").read_text().strip())
        assert (path.name, path.read_bytes()) == (name_of(INVOICE), INVOICE)
        assert not (path.stat().st_mode | path.parent.stat().st_mode) & 0o077
        opener.write_text("#!/bin/sh\nexit 3\n")
        assert "no viewer for a .pdf" in await app.keys("V")


@pytest.mark.parametrize(
    ("header", "row", "input"),
    [
        ("prompt,scan,reply,saved_as", "Total?,a.png,12,b.pdf", lambda file: {"text": "Total?", "scan": file}),
        ("request_file,reply", "a.png,12", lambda file: {"request_file": file}),
        ("id,input,output", "a.png,a.png,12", lambda file: file),
        ("front,back,reply", "a.png,a.png,12", lambda file: {"front": file, "back": file}),
    ],
)
async def test_the_import_form_attaches_a_column_of_paths(opened, cli, tmp_path, header, row, input):
    (tmp_path / "a.png").write_bytes(picture())
    (table := tmp_path / "t.csv").write_text(f"{header}\n{row}\n")
    async with opened() as app:
        await app.app.open(form := ImportScreen(table, {}))
        assert "→ attachment" in await app.settled()
        cli(*form.words())
    assert cli("export", "records").rows[0]["input"] == input({"$file": name_of(picture())})


def rotated_exif():
    (exif := Image.Exif())[0x0112] = 6
    return exif


@pytest.mark.parametrize(
    ("content", "left", "right"),
    [
        (lambda: saved(halves().rotate(90), "JPEG", exif=rotated_exif()), RED, BLUE),
        (lambda: saved(halves().rotate(90), "TIFF", exif=rotated_exif()), RED, BLUE),
        (lambda: saved(halves().convert("CMYK"), "JPEG"), RED, BLUE),
        (lambda: saved(Image.new("RGBA", (9, 9), (0, 0, 0, 0))), WHITE, WHITE),
        (lambda: saved(Image.frombytes("I;16", (2, 1), b"\0\x40\xff\xff"), "TIFF"), (64, 64, 64), WHITE),
        (lambda: saved(halves(), "PDF"), RED, BLUE),
    ],
)
def test_a_page_is_upright_and_in_its_own_colours(content, left, right):
    image = pages.page_image(content(), 0, 100)
    found = [*image.getpixel((0, image.height // 4)), *image.getpixel((image.width - 1, image.height // 4))]
    assert found == pytest.approx([*left, *right], abs=6)


def test_a_fax_is_not_squashed():
    assert pages.page_image(saved(Image.new("1", (204, 98)), "TIFF", dpi=(204, 98)), 0, 500).size == (204, 204)


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_a_match_is_boxed_where_its_ink_is_on_a_rotated_and_cropped_page(degrees):
    with pypdfium2.PdfDocument(INVOICE) as document:
        (page := document[1]).set_rotation(degrees)
        page.set_cropbox(100, 50, 560, 800)
        document.save(written := io.BytesIO())
    image = pages.page_image(written.getvalue(), 1, 1000)
    ink = image.convert("L").point(lambda shade: shade < 200).getbbox()
    (box,) = pages.boxes_of(written.getvalue(), 1, re.compile("Total.*50"))
    assert [share * side for share, side in zip(box, image.size * 2, strict=True)] == pytest.approx(ink, abs=3)


KITTY = {rb"\x1b\[c": "\x1b[?62;c", rb"\x1b\[16t": "\x1b[6;20;10t", rb"a=q": "\x1b_Gi=1;OK\x1b\\"}
POSITION = {rb"\x1b\[6n": "\x1b[1;1R"}
# A busy machine may answer later than the app and textual-image would wait.
PATIENT = """
import evaldocket.cli as cli, evaldocket.tui.graphics as graphics, textual_image._terminal as terminal
graphics._QUICK, read = 20, terminal.read
terminal.read = lambda file, length, timeout: read(file, length, 20)
cli.main()
"""


@pytest.mark.parametrize(
    ("answers", "env", "drawn"),
    [
        (KITTY | {rb"\x1b\[c": "\x1b[?62;4c"} | POSITION, {}, b"\x1bP0;"),
        (KITTY | {rb">0q": "\x1bP>|kitty(0.40.1)\x1b\\"} | POSITION, {}, b"f=100"),
        (KITTY | {rb">0q": "\x1bP>|kitty(0.26.5)\x1b\\"} | POSITION, {}, "▀".encode()),
        (KITTY | {rb">0q": "\x1b[62;1;4c"} | POSITION, {}, "▀".encode()),  # An answer that comes late is no vote.
        ({}, {"NO_COLOR": "1"}, "⠉".encode()),
    ],
    ids=["sixel", "kitty", "old kitty", "late answer", "no colour"],
)
def test_a_real_terminal_gets_the_best_picture_that_it_can_show(cli, answers, env, drawn):
    Path("log.jsonl").write_text(json.dumps({"input": {"scan": data_uri(INVOICE)}, "output": "12"}))
    cli("import", "log.jsonl")
    with Terminal(command=(sys.executable, "-c", PATIENT), env={"TMUX": ""} | env, answers=answers) as terminal:
        terminal.wait_for(b"page 1/2")
        terminal.wait_for(b"Acme Ltd")
        terminal.wait_for(drawn)
        terminal.send("q")
        terminal.child.expect(pexpect.EOF)
    assert not cli("export", "votes").rows


def test_a_store_with_no_attachment_loads_no_library_for_one(cli):
    Path("log.jsonl").write_text('{"input": "Hi", "output": "Hello"}')
    cli("import", "log.jsonl")
    telling = "import atexit, sys, evaldocket.cli as cli\nlibraries = {'PIL', 'pypdfium2', 'textual_image'}\n"
    telling += "atexit.register(lambda: print('loaded', libraries & {*sys.modules}))\ncli.main()"
    with Terminal(command=(sys.executable, "-c", telling), env={"TMUX": ""}) as terminal:
        terminal.wait_for("0/1")
        terminal.send("q")
        terminal.wait_for("loaded set()")
