"""The app beside a watch."""

import asyncio
import json

import pytest

from evaldocket import Docket
from evaldocket.tui import tabs
from tests.support import REFUND, refund


@pytest.fixture
def watch(store, tmp_path, monkeypatch):
    monkeypatch.setattr(tabs, "_BETWEEN_LOOKS", 0.05)

    def more(*records):
        with (log := tmp_path / "app.jsonl").open("a") as file:
            file.writelines(json.dumps(each) + "\n" for each in records)
        Docket(store).watch(log, run="prod", rubric=REFUND, once=True)

    return more


async def shown(app, text):
    async with asyncio.timeout(20):
        while text not in app.text:
            await asyncio.sleep(0.02)


async def test_new_outputs_and_alerts_appear_without_a_restart_and_home_acts_on_an_alert(opened, watch, store):
    watch(refund(1))
    async with opened() as app:
        assert "is not served yet" in app.text
        await app.keys("C")
        watch(refund(2))
        await shown(app, "ticket2x")
        assert "Release" not in await app.keys("~") and "cursor is on none" in await app.keys("d")
        watch(refund(3, allowed=False))
        await shown(app, "prod: The critical finding UNAUTHORIZED_REFUND")
        await shown(app, "Home(1)")
        listed = await app.keys("<home>", "<enter>")
        assert "ticket3x" in listed and "ticket2x" not in listed
        await app.keys("<enter>", "1", "<escape>", "<escape>")
        assert Docket(store).status().votes == 1
        assert "Acknowledged by me" in await app.keys("d")
        assert "Acknowledged by me" in await app.keys("a", "<escape>")
        assert "Alerts" not in await app.keys("a", "<enter>")
    assert [each.state for each in Docket(store).alerts().alerts] == ["accepted"]


async def test_the_report_screen_takes_a_whole_stream_by_day(opened, watch):
    watch(*(refund(n, time=f"2026-03-0{n}T10:00:00Z") for n in (1, 2, 5)))
    async with opened(size=(120, 45)) as app:
        assert "prod · 3 outputs" in await app.keys("P", "w", "<enter>")
        await app.keys("s", "day", "<enter>")
        assert all(said in app.text for said in ("By day", "2026-03-05", "Over time: all of prod, by day"))
