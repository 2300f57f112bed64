"""How much work of each kind waits for one reviewer."""

from typing import NamedTuple

from evaldocket.review.review_session import ReviewSession
from evaldocket.rubrics.filters import Filter
from evaldocket.store import alerts, catalog, shrinks
from evaldocket.store.database import Connection
from evaldocket.store.queries import counts
from evaldocket.store.queries.selection import Selection
from evaldocket.store.queue.disputes import Disputes
from evaldocket.store.queue.queue import Queue


class Waiting(NamedTuple):
    """Counts for the whole store, each named for the screen that deals with it.

    None depends on a grade, or on the votes on a question that this reviewer has yet to answer.
    """

    review: int = 0
    disputes: int = 0
    shrinks: int = 0
    home: int = 0  # Open alerts.


def waiting_for(session: ReviewSession) -> Waiting:
    store = session.store
    progress = Queue(store, session.reviewer, Filter()).progress()
    with store.read() as db:
        disputes = Disputes(Selection(db, Filter()), session.reviewer).count(db)
        alerted = _open_alerts(db)
        any_shrunk = bool(shrinks.finished(db))
    undecided = 0
    if any_shrunk:
        from evaldocket.shrink.review import groups  # Slow to load, and this runs between votes.

        undecided = sum(group.decision is None for group in groups(store))
    return Waiting(progress.total - progress.done, disputes, undecided, alerted)


def _open_alerts(db: Connection) -> int:
    return sum(not each.acts for each in alerts.listed(db))


class Watched(NamedTuple):
    """What a watch changes, as figures that take no counting."""

    last_output: int = 0
    open_days: int = 0
    alerts: int = 0


def watched_in(session: ReviewSession) -> Watched:
    with session.store.read() as db:
        last = catalog.last_watched(db)
        return Watched(last, len(counts.open_imports(db)), _open_alerts(db)) if last else Watched()
