import asyncio
from contextlib import asynccontextmanager

import pytest
from textual import events
from textual.keys import _character_to_key

from evaldocket.review.answers import ReviewQueue
from evaldocket.review.review_session import ReviewSession
from evaldocket.rubrics.filters import Filter
from evaldocket.store.queries.exports import current_votes
from evaldocket.store.queries.selection import select_from
from evaldocket.tui.app import DocketApp


class Driver:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    async def keys(self, *groups):
        """Post keys all at once, as fast typing does. "<enter>" names a key; other text is typed."""
        for group in groups:
            named = group.startswith("<") and group.endswith(">")
            for key, character in [(group[1:-1], None)] if named else [(_character_to_key(c), c) for c in group]:
                self.app.post_message(events.Key(key, character))
        return await self.settled()

    async def settled(self):
        for _ in range(2):
            done = asyncio.Event()
            self.app.call_later(done.set)
            await done.wait()
            await self.pilot.pause(0)
            await self.app.workers.wait_for_complete()
        await self.pilot.pause(0)
        return self.text


@pytest.fixture
def opened(store):
    @asynccontextmanager
    async def run(size=(80, 24), reviewer="me", chosen="", practice=False, shrink_context=None, **options):
        app = DocketApp(
            ReviewQueue(ReviewSession(store, reviewer, shrink_context), Filter.parse(chosen), practice=practice),
            **options,
        )
        async with app.run_test(size=size, notifications=True) as pilot:
            driver = Driver(app, pilot)
            await driver.settled()
            yield driver

    return run


@pytest.fixture
def votes(store):
    return lambda: list(current_votes(store, select_from(store, "")))
