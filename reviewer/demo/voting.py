"""Scripted votes on the demo's criterion, so that the figures have something to show. No person cast them.

Each step casts only what is missing, so an interrupted build ends with the same votes as any other.
"""

from contextlib import closing

from reviewer.demo.phrases import LOCALES
from reviewer.demo.records import CRITERION
from reviewer.demo.truth import Flaws, flaws_in
from rubrics.filters import Filter
from store.database import Store
from store.queue import Queue, Served

FIRST, SECOND, THIRD = "scripted-1", "scripted-2", "scripted-3"
_SHARE = 0.45  # Of each locale's questions. The rest, and every finding, are left for the user.
_OVERLAP = 3  # One vote in this many gets a second.
_QUESTIONS = Filter().plus("criterion", CRITERION)


def cast_scripted_votes(store: Store) -> None:
    # An estimate counts only labels that were given in the queue's order, and each locale needs its own.
    for locale in LOCALES:
        with closing(Queue(store, FIRST, _QUESTIONS.plus("locale", locale))) as queue:
            done, total = queue.progress()
            for _ in range(done, round(total * _SHARE)):
                if served := queue.next():
                    _vote(queue, served, _flaws(served))
    _give_second_opinions(store)


def _give_second_opinions(store: Store) -> None:
    """The second script forgives a needless citation, which splits a few votes. The third settles those."""
    with (
        closing(Queue(store, FIRST)) as first,
        closing(Queue(store, SECOND)) as second,
        closing(Queue(store, THIRD)) as third,
    ):
        served, place = None, 0
        while served := first.neighbour(served, earlier=True):
            if (place := place + 1) % _OVERLAP == 0:
                flaws = _flaws(served)
                forgiving = flaws._replace(idle=[])
                _vote(second, served, forgiving)
                if forgiving.verdict != flaws.verdict:
                    _vote(third, served, flaws)


def _flaws(served: Served) -> Flaws:
    return flaws_in(served.case.record.input, served.case.record.output)


def _vote(queue: Queue, served: Served, flaws: Flaws) -> None:
    if queue.reviewer in served.question.answers:
        return
    notes = [f'No cited document says "{claim}".' for claim in flaws.unbacked]
    notes += [f"{name} backs nothing in the explanation." for name in flaws.idle]
    queue.answer(served, flaws.verdict, note=notes[0] if notes else "")
