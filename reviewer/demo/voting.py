"""Scripted votes on the demo's criterion, so that the figures have something to show. No person cast them.

Each step casts only what is missing, so an interrupted build ends with the same votes as any other.
"""

from contextlib import closing

from evaldocket.demo.outputs import CRITERION
from evaldocket.demo.phrases import LOCALES
from evaldocket.demo.truth import Flaws, flaws_in
from evaldocket.rubrics.filters import Filter
from evaldocket.store.engine.database import Store
from evaldocket.store.queue.serving import Queue, Served

FIRST, SECOND, THIRD = "scripted-1", "scripted-2", "scripted-3"
_OF_THE_RUN, _OF_A_LOCALE = 0.4, 0.45  # The shares answered. The rest, and every finding, are left for the user.
_OVERLAP = 3  # One vote in this many gets a second.
_SPOT_CHECK = 9  # And one in this many a third: on splits alone, its kappa with the others would be undefined.
_QUESTIONS = Filter().plus("criterion", CRITERION)


def cast_scripted_votes(store: Store) -> None:
    # An estimate counts only labels given in the queue's order, and needs one for each of the grader's verdicts.
    # The whole run's queue can miss a rare verdict in a locale, so each locale's own queue tops it up.
    _work_through(store, _QUESTIONS, _OF_THE_RUN)
    for locale in LOCALES:
        _work_through(store, _QUESTIONS.plus("locale", locale), _OF_A_LOCALE)
    _give_second_opinions(store)


def _work_through(store: Store, chosen: Filter, share: float) -> None:
    with closing(Queue(store, FIRST, chosen)) as queue:
        done, total = queue.progress()
        for _ in range(done, round(total * share)):
            if served := queue.next():
                _vote(queue, served, _flaws(served))


def _give_second_opinions(store: Store) -> None:
    """The second script forgives a needless citation, which splits a few votes. Those are the disputes."""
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
                if forgiving.verdict != flaws.verdict or place % _SPOT_CHECK == 0:
                    _vote(third, served, flaws)


def _flaws(served: Served) -> Flaws:
    return flaws_in(served.case.record.input, served.case.record.output)


def _vote(queue: Queue, served: Served, flaws: Flaws) -> None:
    if queue.reviewer in served.question.answers:
        return
    notes = [f'No cited document says "{claim}".' for claim in flaws.unbacked]
    notes += [f"{name} backs nothing in the explanation." for name in flaws.idle]
    queue.answer(served, flaws.verdict, note=notes[0] if notes else "")
