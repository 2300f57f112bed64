"""The tab bar, and the counts on it."""

from collections.abc import Callable
from time import monotonic

from textual.app import App

from evaldocket.review.review_session import CancellableQuery, ReviewSession
from evaldocket.review.waiting import Waiting, Watched, waiting_for, watched_in
from evaldocket.rubrics.errors import DocketError
from evaldocket.text import Line, width_of
from evaldocket.tui import keys

_PAUSE = 0.2  # Seconds before a count starts, by when the case that came with the request has been drawn.
_BETWEEN_LOOKS = 2.0


def tab_bar(current: str, waiting: Waiting, width: int) -> Line:
    """Where it would not fit, the gaps narrow, and then a name that begins with its key stands for both."""

    def tab(action: str, *, merged: bool) -> Line:
        key, name = keys.shown(action), keys.ACTIONS[action].hint
        count = f"({_short(number)})" if (number := waiting._asdict().get(action)) else ""
        if keys.TAB_OF.get(action, action) == current:
            return [(f"[{name}{count}]", "keycap")]
        return [(key, "hotkey"), (name[1:] if merged and name[0] == key else f" {name}", "dim"), (count, "plain")]

    for gap, merged in (("  ", False), (" ", False), (" ", True)):
        line = [piece for action in keys.TAB_BAR for piece in [(gap, "plain"), *tab(action, merged=merged)]][1:]
        if width_of(line) <= width:
            break
    return line


def _short(count: int) -> str:
    return str(count) if count < 1000 else f"{count // 1000}k" if count < 10**6 else f"{count // 10**6}M"


class TabCounts:
    """What waits, counted off the keys' path. It rests four times as long as it worked, to spare a large store."""

    def __init__(self, app: App[str], session: ReviewSession, changed: Callable[[], None]) -> None:
        self.waiting = Waiting()
        self._app, self._session, self._changed = app, session, changed
        self._query = CancellableQuery()
        self._pause = _PAUSE
        self._busy = self._stale = False

    def recount(self) -> None:
        """The store may have changed. Any number of calls during one count lead to one more."""
        self._stale = True
        if not (self._busy or self._query.cancelled):
            self._busy = True
            self._app.set_timer(self._pause, self._start)

    def close(self) -> None:
        self._query.cancel()

    def _start(self) -> None:
        self._stale = False
        if not self._query.cancelled:
            self._app.run_worker(self._count, thread=True)

    def _count(self) -> None:
        started = monotonic()
        try:
            waiting = self._query.run(lambda: waiting_for(self._session))
        except DocketError:  # No count is better than an old one. The next key says what is wrong with the store.
            waiting = Waiting()
        if not self._query.cancelled:
            self._app.call_later(self._counted, waiting, monotonic() - started)

    def _counted(self, waiting: Waiting, seconds: float) -> None:
        self._busy, self._pause = False, max(4 * seconds, _PAUSE)
        if waiting != self.waiting and not self._query.cancelled:
            self.waiting = waiting
            self._changed()
        if self._stale:
            self.recount()


class Following:
    """Looks, off the keys' path, for what a watch has stored, and has the screen in front catch up with it."""

    def __init__(self, app: App[str], session: ReviewSession, counts: TabCounts, catch_up: Callable[[], bool]) -> None:
        self._app, self._session, self._counts, self._catch_up = app, session, counts, catch_up
        self._seen, self._behind = Watched(), False
        app.set_timer(_BETWEEN_LOOKS, self._start)

    def _start(self) -> None:
        self._app.run_worker(self._look, thread=True)

    def _look(self) -> None:
        try:
            found = watched_in(self._session)
        except DocketError:  # The next key says what is wrong with the store.
            found = self._seen
        self._app.call_later(self._looked, found)

    def _looked(self, found: Watched) -> None:
        if found[1:] != self._seen[1:]:  # An open day's outputs are in no tab's count.
            self._counts.recount()
        if found != self._seen or self._behind:
            self._seen, self._behind = found, not self._catch_up()
        self._app.set_timer(_BETWEEN_LOOKS, self._start)
