"""The orders in which cases can be served."""

import threading
from contextlib import suppress

from evaldocket.review.active_learning import Hunt
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.store.database import Store, StoreError
from evaldocket.store.queries import cases, notes
from evaldocket.store.queries.selection import Selection
from evaldocket.store.queue.orders import AssignedQueue, PickedQueue, ReadingQueue
from evaldocket.store.queue.queue import Queue
from evaldocket.store.words import words_of

# The order `varied`: one output of each kind in turn, so that few readings meet many kinds of failure.

SAMPLE = 1500
_REMEMBERED, _CHARACTERS = 500, 3000
_ROUND = 200  # Cases served before a new sample is drawn.
_PAUSE = 0.25  # Seconds. By then the case is drawn, and the reviewer is reading it.


class VariedOrder:
    """Picks one output of each cluster in turn. In the `background`, no case waits for the order to be worked out."""

    def __init__(self, store: Store, reviewer: str, chosen: Filter, *, background: bool) -> None:
        self._store, self._reviewer, self._background = store, reviewer.strip(), background
        with store.read() as db:
            self._selection = Selection(db, chosen)
        self._ranked: list[int] = []
        self._asked = 0
        self._timer: threading.Timer | None = None

    def picks(self) -> list[int]:
        due, self._asked = self._asked % _ROUND == 0, self._asked + 1
        if due and self._background:
            self._timer = threading.Timer(_PAUSE, self._arrange)
            self._timer.daemon = True
            self._timer.start()
        elif due:
            self._arrange()
        return self._ranked

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _arrange(self) -> None:
        from evaldocket.stats.similarity import varied

        with suppress(StoreError):  # The next note says what is wrong with the store.
            with self._store.read() as db:
                read = notes.last_read(db, self._reviewer, _REMEMBERED)
                ids = read + notes.unread(db, self._selection, self._reviewer, SAMPLE)
            self._ranked = [ids[n] for n in varied(texts_of(self._store, ids), range(len(read)))]


def texts_of(store: Store, output_ids: list[int]) -> list[str]:
    """What a reviewer may see of each before voting: its words, slices and findings, and no grade or hidden field."""
    texts = []
    for start in range(0, len(output_ids), 100):
        with store.read() as db:
            for case in cases.each(db, output_ids[start : start + 100]):
                facts = [f"{name}={value}" for name, value in case.slices.items()]
                facts += [finding.property.code for finding in case.findings] * 3
                said = words_of(case.record)
                half = _CHARACTERS // 2  # A long input must not crowd the output out.
                kept = said if len(said) <= _CHARACTERS else f"{said[:half]} {said[-half:]}"
                texts.append(" ".join([kept, *(fact.replace(" ", "_") for fact in facts)]))
    return texts


QUEUE, HUNT, VARIED = "queue", "hunt", "varied"
ORDERS = {
    QUEUE: "A fair sample, whose labels count in the estimates",
    HUNT: "Where the grader is most likely wrong; these labels count as picked by hand",
    VARIED: "Outputs of many kinds, to read and write notes on; no vote is cast",
}


def queue_in(order: str, store: Store, reviewer: str, chosen: Filter, *, background: bool) -> Queue:
    if order not in ORDERS:
        raise DocketError(f'There is no order "{order}". Use one of: {", ".join(ORDERS)}.')
    if order == QUEUE:
        return Queue(store, reviewer, chosen) if chosen else AssignedQueue(store, reviewer)
    if order == VARIED:
        return ReadingQueue(store, reviewer, chosen, VariedOrder(store, reviewer, chosen, background=background))
    hunt = Hunt(store, chosen, background=background)
    return PickedQueue(store, reviewer, hunt.filter, hunt)
