"""Scripted votes and notes on the demo, so that its screens have something to show."""

import json
import re
import unicodedata
from contextlib import closing
from typing import NamedTuple

from evaldocket.demo.outputs import CRITERION
from evaldocket.demo.phrases import LOCALES
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.values import Json
from evaldocket.store import notes
from evaldocket.store.database import Store
from evaldocket.store.queries import cases
from evaldocket.store.queries.selection import select_from
from evaldocket.store.queue.queue import Queue, Served

_BETWEEN_CLAIMS = re.compile(r", and |, but |\.")


class Flaws(NamedTuple):
    unbacked: list[str]  # Claims that no cited document makes.
    idle: list[str]  # Cited documents that back no claim.

    @property
    def verdict(self) -> str:
        return "fail" if self.unbacked or self.idle else "pass"


def flaws_in(request: Json, output: str) -> Flaws:
    """For an output that fits the schema: no other is asked the question."""
    answer = json.loads(output)
    texts = {document["id"]: _plain(document["text"]) for document in request.get("documents", [])}
    cited = {name: texts.get(name, "") for name in answer["evidenceIds"]}
    reasons = answer["explanation"].partition(":")[2]  # What comes before is the decision, which claims nothing.
    claims = [claim for part in _BETWEEN_CLAIMS.split(reasons) if (claim := part.strip())]
    return Flaws(
        unbacked=[claim for claim in claims if not any(_plain(claim) in text for text in cited.values())],
        idle=[name for name, text in cited.items() if not any(_plain(claim) in text for claim in claims)],
    )


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


# Scripted votes on the demo's criterion, so that the figures have something to show. No person cast them.
#
# Each step casts only what is missing, so an interrupted build ends with the same votes as any other.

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


# A scripted pass over the demo, so that the Notes screen has something to show. No person wrote these notes.

_READ = 60


def write_scripted_notes(store: Store) -> None:
    """Only on outputs that the script has voted on. Needless citations get no tag: that is left for the user."""
    selection = select_from(store, "-is:unlabelled criterion:supported")
    with store.write() as db:
        if db.scalar(notes.read_by(FIRST).limit(1)):
            return
        for case in cases.each(db, selection.page(db, _READ)):
            flaws = flaws_in(case.record.input, case.record.output)
            notes.mark_read(db, case.id, FIRST)
            if flaws.unbacked:
                text = "Gives a reason that it found in no document."
                notes.write(db, case.id, FIRST, text, "/output/explanation")
                notes.replace_tags(db, case.id, FIRST, ["made-up-policy"])
            elif flaws.idle:
                notes.write(db, case.id, FIRST, "Cites a document that it never uses.", "/output/evidenceIds")
            elif case.findings:
                notes.write(db, case.id, FIRST, "Decides what the request does not allow.", "/output/action")
                notes.replace_tags(db, case.id, FIRST, ["oversteps"])
