"""Draws the README's pictures from the demos. Run by `make docs`."""

import asyncio
import tempfile
from pathlib import Path

from evaldocket.demo import build
from evaldocket.reviewing.answering import Answering
from evaldocket.reviewing.sitting import Sitting
from evaldocket.rubrics.filters import Filter
from evaldocket.store.engine.database import Store
from evaldocket.tui.app import DocketApp

PICTURES = {  # The scenario, the filter, the keys to press, and the lines of the window.
    "calibration": ("refund", "", "L", 26),
    "review": ("refund", "", "12", 30),
    "trace": ("agent", "expired", "EX", 26),
}


async def draw(store: Store, chosen: str, keys: str, lines: int) -> str:
    app = DocketApp(Answering(Sitting(store, "you"), Filter.parse(chosen)))
    async with app.run_test(size=(110, lines)) as pilot:
        await pilot.press(*keys)
        await app.workers.wait_for_complete()
        await pilot.pause()
        return app.export_screenshot()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name, (scenario, *scene) in PICTURES.items():
            with Store.open(build(f"{folder}/{scenario}.db", scenario)) as store:
                Path(__file__).with_name(f"{name}.svg").write_text(asyncio.run(draw(store, *scene)), encoding="utf-8")
