"""The orders in which cases can be served."""

from evaldocket.reviewing.hunting import Hunt
from evaldocket.reviewing.varying import Variety
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.store.engine.database import Store
from evaldocket.store.queue.picking import Picking
from evaldocket.store.queue.reading import Pass
from evaldocket.store.queue.serving import Queue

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
        return Queue(store, reviewer, chosen)
    if order == VARIED:
        return Pass(store, reviewer, chosen, Variety(store, reviewer, chosen, background=background))
    hunt = Hunt(store, chosen, background=background)
    return Picking(store, reviewer, hunt.filter, hunt)
