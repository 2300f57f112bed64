import asyncio
import json
import re

import pytest
from textual import events

from tests.scoring import order, rubric_in
from tests.support import fill, queue_for, refund, work


def on_screen(text):
    return re.search(r"Input · (\S+)", text)[1]


async def test_everything_needed_is_on_one_small_screen(store, opened):
    fill(store, [refund(1, amount=101, grade="fail")])
    async with opened() as app:
        for needed in ("ticket1x", '"amountCents": 101', "critical · payments", "between zero", "real failure", "0/2"):
            assert needed in app.text
        lines = app.text.splitlines()
        assert "▲ INVALID_AMOUNT" in lines[1 + next(n for n, line in enumerate(lines) if '"amountCents"' in line)]
        text = await app.keys("1")
        assert "backed by the cited" in text and "Leave tone" in text and "judge" not in text
        assert "judge said fail (differs)" in await app.keys("1")
        assert "because1" in await app.keys("g")
        assert "No question is left" in await app.keys("<escape>")


async def test_a_burst_of_keys_gives_one_answer_each_in_order(store, opened, votes):
    fill(store, map(refund, range(30)))
    async with opened() as app:
        await app.keys(
            "1221", "n", "12 du q?", "<backspace>", "<enter>", "2", "?", "<escape>", "01u", ":", "raw", "<enter>", "1"
        )
    assert [vote["verdict"] for vote in votes()] == ["pass", "fail", "fail", "pass", "fail", "cant_tell", "pass"]
    assert [vote["note"] for vote in votes()] == ["", "", "", "", "12 du q", "", ""]
    assert len({vote["id"] for vote in votes()}) == 7


async def test_a_paste_is_text_in_a_note_and_never_votes(store, opened, votes):
    fill(store, map(refund, range(3)))
    async with opened() as app:
        app.app.post_message(events.Paste("111"))
        await app.keys("n")
        app.app.post_message(events.Paste("two\nlines"))
        await app.keys("<enter>", "72")
    assert [(vote["verdict"], vote["note"]) for vote in votes()] == [("fail", "two lines")]


async def test_a_restart_resumes_with_the_case_its_note_and_undo(store, opened, votes):
    fill(store, map(refund, range(9)))
    async with opened() as app:
        first = on_screen(app.text)
        second = on_screen(await app.keys("1", "n", "half done", "<enter>"))
    async with opened() as app:
        assert on_screen(app.text) == second and "Note: half done" in app.text and "1/9" in app.text
        assert on_screen(await app.keys("u")) == first and votes() == []
        assert on_screen(await app.keys("U")) == second and len(votes()) == 1


async def test_going_back_changes_an_answer_and_returns_to_the_queue(store, opened, votes):
    fill(store, [refund(n, grade="pass") for n in range(9)])
    async with opened() as app:
        first = on_screen(app.text)
        third = on_screen(await app.keys("11"))
        text = await app.keys("bb")
        assert on_screen(text) == first and "pass ✓" in text
        assert on_screen(await app.keys("2")) == third
    assert [(vote["verdict"], vote["blind"]) for vote in votes()] == [("pass", True), ("fail", False)]


async def test_asking_to_see_the_grade_is_recorded_even_across_a_restart(store, opened, votes):
    fill(store, [refund(1, grade="fail")])
    async with opened() as app:
        assert "because1" not in await app.keys("g") + await app.keys("i")
        assert "because1" in await app.keys("<escape>", "v")
    async with opened() as app:
        await app.keys("2")
    assert votes()[0]["blind"] is False


async def test_a_parse_error_points_at_its_character(store, opened):
    fill(store, [refund(1, output='{"a": 1,, "b": 2}')])
    async with opened() as app:
        lines = app.text.splitlines()
    row = next(n for n, line in enumerate(lines) if ",," in line)
    assert lines[row + 1][lines[row].index(",,") + 1] in "▲^"


async def test_raw_zoom_copy_and_stacking(store, opened):
    fill(store, [refund(1, output='{"action":"deny"}')], rubric=None)
    async with opened() as app:
        assert '{"action":"deny"}' not in app.text and '{"action":"deny"}' in await app.keys("r")
        assert "ticket1x" not in await app.keys("<tab>", "zy")
        assert app.app.clipboard == '{"action":"deny"}'
    async with opened(size=(80, 50)) as app:
        assert "Output" not in app.text.splitlines()[1] and "Output" in app.text


async def test_a_huge_output_is_laid_out_only_as_far_as_it_is_seen(store, opened):
    fill(store, [refund(1, output=json.dumps({"text": "word " * 10**6}))], rubric=None)
    async with opened() as app:
        assert "↑↓ more" in await app.keys("<tab>", "<pagedown>")
        assert len(app.app.review.panes[1]._lines) < 100


@pytest.mark.parametrize("keys", ["", "r", "v", "i", "1", "1g", "1b", "C", "1C\n", "1A", "1As"])
async def test_markup_and_controls_in_any_data_are_inert(store, opened, keys):
    nasty = "[/x]\x1b[2J\u202e\x9b\ud800"
    grades = [{"criterion": nasty, "grader": nasty, "verdict": nasty, "reason": nasty}]
    fill(store, [{"id": nasty, "input": {nasty: nasty}, "output": nasty, "grades": grades, nasty: nasty}], nasty, None)
    async with opened(size=(120, 30), reviewer=nasty) as app:
        text = await app.keys(*("<enter>" if key == "\n" else key for key in keys))
    assert "[/x]\\x1b[2J\\u202e" in text
    assert not set(text) & set("\x1b\u202e\x9b\ud800")


async def test_a_mistyped_filter_stays_to_be_fixed(store, opened):
    fill(store, map(refund, range(9)))
    async with opened() as app:
        assert "is not known" in await app.keys("/", "ticket4x is:unlabel", "<enter>")
        assert on_screen(await app.keys("led", "<enter>")) == "c4"


async def test_options_past_nine_are_reached_by_a_picker(store, opened, votes):
    fill(store, [refund(n, grade=f"grade{n:02}") for n in range(12)], rubric=None)
    async with opened() as app:
        await app.keys("o", "11", "<enter>")
    assert votes()[0]["verdict"] == "grade11"


async def test_the_screen_says_when_the_gate_has_labels_enough_but_not_what_it_says(store, opened, tmp_path):
    fill(store, map(order, range(100)), rubric=rubric_in(tmp_path, "gate: {criteria: {good: 0.5}}"))
    work(queue_for(store), most=8)
    async with opened() as app:
        assert "You can stop" not in app.text
        await app.keys("1")
        async with asyncio.timeout(30):
            while "The gate has enough labels for good in this run" not in await app.settled():
                await asyncio.sleep(0.05)


@pytest.mark.parametrize(
    ("options", "typed", "voted", "shown"),
    [
        ("0 1 2 3 4 5", ["0", "5", "6", "."], ["0", "5", "cant_tell"], " .  can't tell"),
        ("1 2 3 4 5 6 7 8 9 10", ["1", "0", "o", "10", "<enter>"], ["1", "cant_tell", "10"], " o  10"),
        ("-1 0 1", ["1", "2", "0"], ["1", "0"], " o  -1"),
        ("0.5 2 tie", ["2", "1", "3"], ["2", "tie"], " 1  tie"),
    ],
)
async def test_a_key_stands_for_no_other_number_than_its_own(
    store, tmp_path, opened, votes, options, typed, voted, shown
):
    (tmp_path / "r.yaml").write_text(f"name: r\ncriteria: [{{id: score, question: How, options: {options.split()}}}]")
    fill(store, map(refund, range(4)), rubric=tmp_path / "r.yaml")
    async with opened() as app:
        assert shown in app.text
        await app.keys(*typed)
    assert sorted(vote["verdict"] for vote in votes()) == sorted(voted)


async def test_the_tabs_are_named_in_full_and_numbers_keep_their_spelling(store, opened):
    fill(store, [refund(1, grade="pass", output='{"a": 10.50, "b": [1e3, -0, 7]}', gold='{"a": 2.00}')], rubric=None)
    async with opened() as app:
        assert re.match(r"~ Home +\[Review.*C Cases +L Graders +S Shrinks +D Disputes +P Report +B Notes", app.text)
        assert all(said in app.text for said in ("0/1 · me", '"a": 10.50', "[1e3, -0, 7]", '"a": 2.00'))
