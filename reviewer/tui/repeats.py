"""Tells a key that is held down from one that is pressed again. A terminal sends both as ordinary keys.

A held key comes once, pauses, and then repeats faster than a finger can tap. Its first repeat looks like a second
press, so such a key waits a moment to see what follows. Keys typed ahead come further apart, or all at once.
"""

import asyncio
from collections import deque
from time import monotonic

from textual import events

# In seconds. Keyboards start to repeat after 0.15 to 1, and then repeat every 0.015 to 0.1.
_FIRST_DELAY = (0.14, 1.05)
_REPEAT = (0.012, 0.11)
_RELEASED = 0.25
_SUSPECT = 3  # With so many quick repeats, look again: a stall can hide the first delay.


class Repeats:
    """Tells a held key from a second press, by the times at which they arrive."""

    def __init__(self) -> None:
        self._arrived: deque[events.Key] = deque(maxlen=1000)
        self._last: events.Key | None = None
        self._held = False
        self._quick = 0  # Of the same key in a row, how many came at a repeat's pace.

    def arrived(self, event: events.Key) -> None:
        """Note a key that is waiting for its turn."""
        self._arrived.append(event)

    async def is_repeat(self, event: events.Key, *, matters: bool) -> bool:
        """Whether this key comes from being held down. Call it for every key, in order."""
        last, self._last = self._last, event
        while self._arrived and (self._arrived[0] is event or self._arrived[0].time < event.time):
            self._arrived.popleft()
        gap = event.time - last.time if last and last.key == event.key else float("inf")
        self._held = self._held and gap < _RELEASED
        quick = _REPEAT[0] <= gap <= _REPEAT[1]
        self._quick = self._quick + quick if gap <= _FIRST_DELAY[1] else 0
        suspect = _FIRST_DELAY[0] <= gap <= _FIRST_DELAY[1] or (quick and self._quick == _SUSPECT)
        if matters and suspect and not self._held:
            await asyncio.sleep(event.time + _REPEAT[1] - monotonic())
            soon = [each for each in self._arrived if each.time - event.time <= _REPEAT[1]]
            alike = all(each.key == event.key for each in soon)
            self._held = alike and any(each.time - event.time >= _REPEAT[0] for each in soon)
        return self._held
