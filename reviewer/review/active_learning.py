"""The order `hunt`: first the cases on which the grader is most likely wrong."""

import threading
from contextlib import suppress

from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.values import as_text
from evaldocket.stats.graded import Graded
from evaldocket.stats.suspects import Suspects, SuspectsApart
from evaldocket.store import catalog, names
from evaldocket.store.catalog import RunCriterion
from evaldocket.store.database import Connection, Store, StoreError
from evaldocket.store.queries import cases, samples
from evaldocket.store.queries.selection import Selection
from evaldocket.store.words import words, words_of

FIRST = 40  # Labels that are served in the queue's order, to learn from.
_LABELS, _CANDIDATES, _CHARACTERS = 2000, 3000, 6000
_PAUSE = 0.25  # Seconds after a vote. By then the next case is drawn, and the reviewer is reading it.


class Hunt:
    """Picks the cases on which a model of the grader's errors expects it to be wrong.

    In the `background`, a case never waits for the model, and is chosen by the last fit that was finished.
    """

    def __init__(self, store: Store, chosen: Filter, *, background: bool) -> None:
        self._store, self._background = store, background
        with store.read() as db:
            self._selection = Selection(db, chosen)
            self._held, self._grader = _quarry(db, self._selection)
        self.filter = chosen if chosen.values("criterion") else chosen.plus("criterion", self._held.criterion.id)
        self._suspects = SuspectsApart() if background else Suspects()
        self._known: set[int] = set()  # The outputs that it has been given.
        self._failure: DocketError | None = None
        self._wrong: dict[int, bool] = {}
        self._ranked: list[int] = []
        self._timer: threading.Timer | None = None

    def picks(self) -> list[int]:
        if not self._background:
            self._learn()
        elif self._failure:
            raise self._failure
        elif not (self._timer and self._timer.is_alive()):
            self._timer = threading.Timer(_PAUSE, self._learn_aside)
            self._timer.daemon = True
            self._timer.start()
        return self._ranked

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._suspects.close()

    def _learn_aside(self) -> None:
        try:
            self._learn()
        except OSError as error:  # To go on in the queue's order would pass for a hunt.
            self._failure = DocketError(f"The hunt's model could not be fitted: {error}. Choose an order to go on.")

    def _learn(self) -> None:
        with suppress(StoreError):  # The next vote says what is wrong with the store.
            with self._store.read() as db:
                known = samples.labelled(db, self._held.id, self._grader, _LABELS)
            wrong = {n: self._held.criterion.contradict(verdict, label) for n, verdict, label in known}
            if len(wrong) >= FIRST and len(set(wrong.values())) == 2 and wrong != self._wrong:
                new = self._new(list(wrong))
                self._ranked, self._wrong = self._suspects.ranked(new, wrong), wrong
                self._known.update(each.id for each in new)

    def _new(self, labelled: list[int]) -> list[Graded]:
        with self._store.read() as db:
            waiting = (
                [] if self._known else samples.waiting(db, self._selection, self._held.id, self._grader, _CANDIDATES)
            )
            return self._graded(db, [n for n in dict.fromkeys(labelled + waiting) if n not in self._known])

    def _graded(self, db: Connection, ids: list[int]) -> list[Graded]:
        found = []
        for case in (each for start in range(0, len(ids), 100) for each in cases.each(db, ids[start : start + 100])):
            record, others = case.record, {each.grader: each for each in case.question(self._held.id).grades}
            own, sides = (
                others.pop(self._grader),
                [record.output, *([record.versus["output"]] if record.versus else [])],
            )
            text, reason = words_of(record)[:_CHARACTERS], words(own.reason[:_CHARACTERS])
            lengths, said = tuple(len(as_text(side)) for side in sides), {k: v.verdict for k, v in others.items()}
            found.append(Graded(case.id, text, reason, own.verdict, case.slices, lengths, said))
        return found


def _quarry(db: Connection, selection: Selection) -> tuple[RunCriterion, str]:
    """The criterion and grader that the filter names; failing that, the first of the newest run that has one."""
    chosen, scope = selection.filter, selection.criterion_ids
    named = [grader for name in chosen.values("grader") for grader in names.find_graders(db, name)]
    if len(named) > 1:
        raise DocketError(f"A hunt is after one grader. Name one of these with grader: {', '.join(named)}.")
    for run in [run for name in chosen.values("run") for run in catalog.find_runs(db, name)] or catalog.list_runs(db):
        for held in catalog.criteria_of(db, run.id) if not run.closed else ():
            fits = held.asked and (scope is None or held.id in scope)
            if fits and held.lead and (not named or named[0] in names.graders(db, run.id, held.id)):
                return held, (named or [held.lead])[0]
    raise DocketError("There is no grade whose mistakes could be hunted. Run `evaldocket grade`, or loosen the filter.")
