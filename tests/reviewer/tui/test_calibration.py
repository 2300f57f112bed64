import asyncio

import pytest

from evaldocket.review.waiting import Waiting
from evaldocket.store import journal
from evaldocket.tui.tabs import tab_bar
from tests.support import fill, refund


def looks(store):
    with store.read() as db:
        return [each.subject for each in journal.entries(db) if each.act == "look"]


async def test_a_thin_slice_is_one_key_from_labelling_and_a_bridge_opens_its_cases(store, opened):
    records = [
        refund(n, grade="fail", votes={"a": "pass"} if n else None, slices={"area": min(n, 1)}) for n in range(12)
    ]
    for record in records:
        record["grades"].append({"criterion": "supported", "grader": "new", "verdict": "pass"})
    fill(store, records)
    async with opened((100, 40)) as app:
        assert "Too few labelled" in await app.keys("L")
        assert "11 fixed" in await app.keys("=", "<enter>")
        assert "11 outputs" in await app.keys("<enter>")
        await app.keys("L")
        await app.keys("<end>", "l")
        assert "area:0" in str(app.app.review.work.filter) and app.app.review.served.case.record.id == "c0"


async def test_the_holdout_is_not_listed(store, opened, cli):
    fill(store, map(refund, range(10)))
    cli("split")
    async with opened() as app:
        text = await app.keys("C")
        assert text.count("ticket") == 7 and "holdout is sealed" in text


@pytest.mark.parametrize("key", "LA")
async def test_a_screen_spends_a_look_only_on_the_grader_that_it_shows(store, opened, cli, key):
    graded = {f"grade.supported.v{n}": "pass" for n in range(3)}
    fill(store, [refund(n, votes={"ana": "pass"}, **graded) for n in range(10)])
    cli("split")

    async with opened() as app:
        assert "v0" in await app.keys(key)
        assert looks(store) == ["v0"]
        await app.keys("c", "v2", "<enter>")
        assert sorted(looks(store)) == ["v0", "v2"]


async def test_a_weak_slice_opens_its_mistakes_but_is_labelled_whole(store, opened):
    def record(n):
        label = "fail" if n < 20 else "pass"
        return refund(n, grade="pass", votes={"a": label}, slices={"area": "weak" if n < 30 else "fine"})

    fill(store, map(record, range(60)))
    async with opened() as app:
        for key in "AL":
            lines = (await app.keys(key)).splitlines()
            assert "[Graders]" in lines[0] and "Not trusted" in lines[3] and "weakest slice is area:weak" in lines[4]
            assert "20 outputs" in await app.keys("j", "<enter>")
            await app.keys("<escape>")
        await app.keys("l")
        assert "area:weak" in str(chosen := app.app.review.work.filter) and not chosen.gives_away


async def test_home_spends_no_look_and_opens_the_grader_under_the_cursor(store, opened, cli):
    graded = {f"grade.supported.v{n}": "pass" for n in range(2)}
    fill(store, [refund(n, votes={"ana": "pass"}, **graded) for n in range(10)])
    cli("split")
    async with opened() as app:
        text = await app.keys("~")
        assert "first look" in text and "evidence" not in text and looks(store) == []
        assert "supported · v1" in await app.keys("j", "<enter>")
        assert "supported · v1" in await app.keys("A")
        assert looks(store) == ["v1"]
        assert "v1 on supported. Not enough evidence" in await app.keys("~")


async def test_home_offers_to_grade_where_no_grader_has(store, opened):
    fill(store, [refund(1, votes={"ana": "pass"})])
    async with opened() as app:
        assert "None has graded" in await app.keys("~")
        assert "evaldocket grade" in await app.keys("<enter>")


async def test_the_tabs_count_what_waits_as_votes_come_and_go(store, opened):
    fill(store, [refund(1), refund(2), refund(3, votes={"ana": "pass", "bo": "fail"})])

    async def shows(tabs):
        async with asyncio.timeout(20):
            while tabs not in " ".join((await app.settled()).splitlines()[0].split()):
                await asyncio.sleep(0.05)

    async with opened(chosen="-id:c3") as app:
        await shows("~ Home [Review(2)] C Cases L Graders S Shrinks D Disputes(1) P Report B Notes")
        await app.keys("10")
        await shows("[Review] C Cases L Graders S Shrinks D Disputes(2)")
        await app.keys("uu")
        await shows("[Review(2)] C Cases L Graders S Shrinks D Disputes(1)")


def test_the_tabs_fit_80_columns_with_every_count():
    line = "".join(text for text, _ in tab_bar("graders", Waiting(99_999, 999, 999), 80))
    assert line == "~ Home Review(99k) Cases [Graders] Shrinks(999) Disputes(999) P Report B Notes"
