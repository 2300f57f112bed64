"""Draws the README's pictures from the demos. Run by `make docs`."""

import asyncio
import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from evaldocket import Docket
from evaldocket.demo import build
from evaldocket.review.answers import ReviewQueue
from evaldocket.review.review_session import ReviewSession
from evaldocket.rubrics.filters import Filter
from evaldocket.store.database import Store
from evaldocket.tui.app import DocketApp

PICTURES = {  # The scenario, the filter, the keys to press, and the lines of the window.
    "calibration": ("refund", "", "L", 26),
    "review": ("refund", "", "12", 30),
    "trace": ("agent", "expired", "EX", 26),
}


async def draw(store: Store, chosen: str, keys: str, lines: int) -> str:
    app = DocketApp(ReviewQueue(ReviewSession(store, "you"), Filter.parse(chosen)))
    async with app.run_test(size=(110, lines)) as pilot:
        await pilot.press(*keys)
        await app.workers.wait_for_complete()
        await pilot.pause()
        return app.export_screenshot()


def draw_packet(folder: Path) -> None:
    with Docket.open(build(str(folder / "agent.db"), "agent")) as docket, sync_playwright() as playwright:
        docket.export("packet", count=12, reviewer="an expert", filter="-is:failure", out=folder / "packet.html")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_context(viewport={"width": 1100, "height": 720}, offline=True).new_page()
        page.goto((folder / "packet.html").as_uri())
        page.keyboard.type("\n121")
        page.screenshot(path=Path(__file__).with_name("packet.png"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name, (scenario, *scene) in PICTURES.items():
            with Store.open(build(f"{folder}/{scenario}.db", scenario)) as store:
                Path(__file__).with_name(f"{name}.svg").write_text(asyncio.run(draw(store, *scene)), encoding="utf-8")
        draw_packet(Path(folder))
