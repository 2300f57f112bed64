"""Alerts while a watch runs: when to evaluate them, and who is told."""

import time
from collections.abc import Callable

from evaldocket.flags import review_command
from evaldocket.monitor.alerts import in_order, not_all_watched, raise_silence_alert
from evaldocket.monitor.alerts_replay import Replay
from evaldocket.monitor.notify import Notifier
from evaldocket.store import alerts, hours
from evaldocket.store.database import Store

_EVERY = 2.0  # Seconds.
_SHARE = 0.05  # Of the watch's time, at most.


class Alerting:
    def __init__(
        self, store: Store, stream: str, address: str | None, say: Callable[[str], None], warn: Callable[[str], None]
    ) -> None:
        self._store, self._stream, self._say, self._warn = store, stream, say, warn
        self._replay, self._due, self._stamp = Replay(store, stream), 0.0, -1
        self._silences: dict[str, int] = {}
        with store.read() as db:
            self._told = {each.id for each in alerts.listed(db, stream)}
        self._notifier = Notifier(store, stream, address) if address else None

    def silent(self, source: str, since: float, records: int) -> None:
        if self._silences.get(source) != records:
            raise_silence_alert(self._store, self._stream, source, since, records)
            self._silences[source] = records

    def look(self, *, now: bool = False) -> None:
        """Evaluate if anything was stored, and tell of each new alert, whoever raised it."""
        if not now and time.monotonic() < self._due:
            return
        started = time.monotonic()
        with self._store.read() as db:
            stamp = hours.latest_stamp(db)
        if stamp != self._stamp:
            said = self._replay.too_many_fields
            self._replay.evaluate()
            self._stamp = stamp
            if self._replay.too_many_fields and not said:
                self._warn(not_all_watched(self._stream))
        with self._store.read() as db:
            new = in_order(each for each in alerts.listed(db, self._stream) if each.id not in self._told)
        self._due = time.monotonic() + max(_EVERY, min((time.monotonic() - started) / _SHARE, 60))
        self._told.update(each.id for each in new)
        if new and self._notifier:
            self._notifier.wake()
        for alert in new:
            self._say(f"Alert {alert.id}: {alert.text}\n  {review_command(alert.filter, self._store.name)}")
        self._pass_on_troubles()

    def close(self) -> None:
        if self._notifier:
            self._notifier.close()
            self._pass_on_troubles()

    def _pass_on_troubles(self) -> None:
        while self._notifier and self._notifier.troubles:
            self._warn(self._notifier.troubles.popleft())
