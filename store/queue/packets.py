"""Taking the next cases from the queue, or the next disputes, for a packet."""

import secrets
from collections.abc import Iterator

from evaldocket.rubrics.criteria import REAL
from evaldocket.rubrics.filters import Filter
from evaldocket.store.database import Store
from evaldocket.store.queries import cases
from evaldocket.store.queries.cases import Case, Question
from evaldocket.store.queries.selection import Selection
from evaldocket.store.queue import holds
from evaldocket.store.queue.disputes import Disputes
from evaldocket.store.queue.holds import Hold, Packet
from evaldocket.store.queue.queue import Queue

Packed = tuple[Case, list[tuple[Hold, Question]]]


class PacketQueue(Queue):
    """The queue as it fills a packet. It goes on as if each case had been answered, and each finding confirmed."""

    AS_IF_ANSWERED = True

    def __init__(self, store: Store, packet: Packet, chosen: Filter, most: int) -> None:
        super().__init__(store, packet.reviewer, chosen)
        self._packet, self._most, self._taken = packet, most, list[tuple[Hold, Question]]()
        self._numbers = _numbers()
        self.left_out = 0

    def cases(self) -> Iterator[Packed]:
        for _ in range(self._most):
            if not (served := self._from_runs()):
                return
            for _, question in self._taken:
                self._plans[served.case.run_id].answered(question.stratum_id, REAL)
            yield served.case, self._taken

    def _lease(self, case: Case, wanted: list[Question]) -> list[Question]:
        """A sealed case is stepped over. That is noted, or the sample would end at it."""
        with self.store.write(durable=False, alone=False) as db:
            room = holds.with_room(db, case.id, self.reviewer, settled_too=self.selection.settled_too)
            wanted = [question for question in wanted if question.key.criterion_id in room]
            state = holds.LEFT_OUT if case.sealed else holds.OUT
            self._taken = [(_hold(next(self._numbers), each, self.reviewer, state), each) for each in wanted]
            holds.put(db, self._packet, [hold for hold, _ in self._taken])
        self.left_out += case.sealed and bool(wanted)
        return [] if case.sealed else wanted


def disputes(store: Store, packet: Packet, chosen: Filter, most: int) -> Iterator[Packed]:
    numbers = _numbers()
    with store.read() as db:
        listed = Disputes(Selection(db, chosen), packet.reviewer)
    for _ in range(most):
        with store.write(durable=False) as db:
            if not (key := listed.beside(db, None, 1)):
                return
            (case,) = cases.load(db, [key.output_id])
            question = case.question(key.criterion_id)
            holds.put(db, packet, [hold := _hold(next(numbers), question, packet.reviewer, holds.OUT)])
        yield case, [(hold, question)]


def _hold(number: int, question: Question, reviewer: str, state: str) -> Hold:
    ruling = question.ruling
    return Hold(number, *question.key, state, question.swapped_for(reviewer), ruling.id if ruling else None, 0.0)


def _numbers() -> Iterator[int]:
    """They stand in the file, so they must not tell the order in which the cases were chosen."""
    used = set[int]()
    while True:
        if (number := secrets.randbelow(10**8)) not in used:
            used.add(number)
            yield number
