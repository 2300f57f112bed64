"""Draws the README's picture from the demo. Run by `make docs`."""

import asyncio
import tempfile
from pathlib import Path

from evaldocket.demo import build
from evaldocket.reviewing.answering import Answering
from evaldocket.reviewing.sitting import Sitting
from evaldocket.store.engine.database import Store
from evaldocket.tui.app import DocketApp


async def draw(store: Store) -> str:
    app = DocketApp(Answering(Sitting(store, "you")))
    async with app.run_test(size=(110, 30)) as pilot:
        await pilot.press("1", "2")
        await app.workers.wait_for_complete()
        await pilot.pause()
        return app.export_screenshot()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        build(f"{folder}/demo.db")
        with Store.open(f"{folder}/demo.db") as store:
            Path(__file__).with_name("review.svg").write_text(asyncio.run(draw(store)), encoding="utf-8")
