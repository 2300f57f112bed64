"""Slips of the hand neither lose an answer nor invent one."""

from time import monotonic

import pytest
from textual import events

from evaldocket.rubrics.kinds import number_in
from tests.reviewer.tui.test_traces import plain, rubric
from tests.support import fill, refund

SCALE = {"kind": "number", "range": [1, 5]}


async def pressed_at(app, key, seconds):
    """The keys carry the times at which they came, so that no test waits for a clock."""
    start = monotonic() - seconds[-1]
    for second in seconds:
        event = events.Key(key, key if len(key) == 1 else None)
        event.time = start + second
        app.app.post_message(event)
    return await app.settled()


def held(delay, rate):
    return [0, *(delay + n / rate for n in range(12))]


@pytest.mark.parametrize(
    ("seconds", "count"),
    [
        (held(0.5, 30), 1),
        (held(0.25, 60), 1),
        (held(0.66, 11), 1),
        ([*held(0.5, 30), 1.3], 2),
        ([n / 30 for n in range(12)], 3),  # The first delay was lost, as over a slow connection.
        ([0, 0.3, 0.45, 0.6, 0.75], 5),
        ([0, 0.5, 0.5001, 0.5002], 4),
    ],
)
async def test_a_held_key_votes_once_and_quick_presses_all_count(store, opened, votes, seconds, count):
    fill(store, map(refund, range(15)))
    async with opened() as app:
        await pressed_at(app, "1", seconds)
    assert len(votes()) == count


async def test_a_held_enter_saves_one_list(store, opened, votes, tmp_path):
    fill(store, plain(4), rubric=rubric(tmp_path, {"kind": "multi", "options": ["rude", "wrong"]}))
    async with opened() as app:
        assert "held down counts once" in await pressed_at(app, "enter", held(0.5, 30))
    assert len(votes()) == 1


@pytest.mark.parametrize("typed", ["3.5", "3,5", "٣٫٥", "３．５"])
async def test_a_decimal_on_a_scale_is_one_answer(store, opened, votes, tmp_path, typed):
    fill(store, plain(4), rubric=rubric(tmp_path, SCALE))
    async with opened() as app:
        await app.keys(typed)
        assert votes() == []
        await app.keys("<enter>")
    assert [vote["verdict"] for vote in votes()] == [3.5]


async def test_a_decimal_in_a_ruling_is_not_its_reason(store, opened, tmp_path):
    fill(store, plain(1), rubric=rubric(tmp_path, SCALE))
    async with opened() as app:
        assert "Why 3.5?" in await app.keys(".", "D", "3.5", "<enter>")
        assert "Ruled 3.5" in await app.keys("between", "<enter>")


async def test_a_comma_that_may_mark_thousands_is_explained(store, opened, votes, tmp_path):
    fill(store, plain(1), rubric=rubric(tmp_path, {"kind": "number", "range": [0, 5000]}))
    async with opened() as app:
        assert "1200 or 1.200" in await app.keys("1,200", "<enter>")
    assert votes() == []


@pytest.mark.parametrize("leaving", ["q", "d", "C"])
async def test_leaving_ticks_unsaved_asks_first(store, opened, votes, tmp_path, leaving):
    fill(store, plain(2), rubric=rubric(tmp_path, {"kind": "multi", "options": ["rude", "wrong"]}))
    async with opened() as app:
        assert "ticks (rude) are not saved" in await app.keys("1", leaving)
        await app.keys("<enter>")
        assert "Deferred" in await app.keys("2dd")
    assert [vote["verdict"] for vote in votes() if vote["verdict"]] == [["rude"]]


@pytest.mark.parametrize(
    ("written", "number"), [("١٢٫٥", 12.5), ("١٬٢٠٠", 1200), ("－１，５", -1.5), ("１，２００", None), ("10²", None)]
)
def test_numbers_are_read_in_any_script(written, number):
    assert number_in(written) == number


async def test_quitting_with_half_a_note_asks_first(store, opened):
    fill(store, plain(2), rubric=None)
    async with opened() as app:
        await app.app.read_on()
        assert "Your note is not saved" in await app.keys("too long", "<ctrl+q>")
        assert "Noted" in await app.keys("<enter>")


async def test_a_decimal_changes_one_vote_in_an_opened_case(store, opened, votes, tmp_path):
    fill(store, plain(1), rubric=rubric(tmp_path, SCALE))
    async with opened() as app:
        await app.keys("2", "C")
        await app.keys("<enter>", "2.", "<escape>")
        assert [vote["verdict"] for vote in votes()] == [2]
        await app.keys("3.5", "<enter>")
    assert [vote["verdict"] for vote in votes()] == [3.5]


async def test_a_decimal_in_practice_is_one_answer(store, opened, tmp_path):
    fill(store, plain(2), rubric=rubric(tmp_path, SCALE))
    async with opened() as app:
        await app.keys("..", "D", "4why", "<enter>", "4why", "<enter>")
    async with opened(reviewer="new", practice=True) as app:
        assert "Practice kept 3" in await app.keys("3.5")
        text = await app.keys("<enter>")
        assert "The ruling on" in text and "(practice)" in text
