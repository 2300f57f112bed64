"""Answering questions: votes and whether they are blind, notes, tags, and looks at what others said."""

from evaldocket.reviewing import noting
from evaldocket.reviewing.orders import QUEUE, VARIED, queue_in
from evaldocket.reviewing.sight import Sight, names_hidden
from evaldocket.reviewing.sitting import Sitting
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.store.answers import marks, tags, votes
from evaldocket.store.answers.marks import WrongStep
from evaldocket.store.answers.notes import Written
from evaldocket.store.queries import cases, counts
from evaldocket.store.queries.cases import Case, Question
from evaldocket.store.queries.selection import Selection
from evaldocket.store.queue import leases
from evaldocket.store.queue.practice import Practice
from evaldocket.store.queue.serving import PATIENCE, Progress, Served

__all__ = ["RENEW_SECONDS", "Answering", "Case", "Progress", "Question", "Served", "WrongStep"]

RENEW_SECONDS = leases.SECONDS / 10  # How often the case on screen is held anew.


class Answering:
    """A reviewer's work on the questions under one filter. In `practice`, no vote counts."""

    def __init__(
        self, sitting: Sitting, chosen: Filter | None = None, *, practice: bool = False, order: str = QUEUE
    ) -> None:
        self.sitting, self.store, self.practice, self.order = sitting, sitting.store, practice, order
        if practice and order != QUEUE:
            raise DocketError("Practice has an order of its own. Leave out --order, or --practice.")
        self._asked = chosen or Filter()  # An order may narrow it.
        where = (sitting.store, sitting.reviewer, self._asked)
        self.queue = Practice(*where) if practice else queue_in(order, *where, background=True)
        self.reviewer, self.filter = self.queue.reviewer, self.queue.filter
        self.reading = order == VARIED

    def narrowed(self, text: str) -> "Answering":
        return Answering(self.sitting, Filter.parse(text), practice=self.practice, order=self.order)

    def reordered(self, order: str) -> "Answering":
        return Answering(self.sitting, self._asked, practice=self.practice, order=order)

    def open(self, output_id: int) -> tuple[Served, Case | None]:
        """An output's first question under the filter, and the twin that the filter sets beside it."""
        with self.store.read() as db:
            (case,) = cases.load(db, [output_id])
            twins = (Selection(db, Filter.parse(each)).twin_of(db, case.id) for each in self.filter.values("twin"))
            twin = next((cases.load(db, [twin])[0] for twin in twins if twin), None)
        return Served(case, self.queue.selection.first_question(case)), twin

    def answer(self, served: Served, verdict: str | None, seconds: float) -> None:
        """Commit a vote, or with no verdict a deferral. It is blind unless there was something to see, and it was."""
        question = served.question
        remarks = bool(served.case.remarked_on_by() - {self.reviewer})
        others = question.grades or remarks or any(vote.reviewer != self.reviewer for vote in question.votes)
        saw = served.case.id in self.sitting.exposed or question.revealed_to(self.reviewer)
        saw = saw or (remarks and bool(self.queue.selection.by_notes or self.filter.values("tag")))
        if served.case.record.hidden:
            others, saw = True, names_hidden(self.filter, served.case) or saw
        note = question.note_of(self.reviewer)
        self.queue.answer(served, verdict, note=note, blind=not (saw and others), seconds=seconds)

    def given_away(self, case: Case) -> bool:
        """Whether the way to this case has shown its grades."""
        return self.filter.gives_away or case.id in self.sitting.exposed or names_hidden(self.filter, case)

    def look(self, served: Served) -> bool:
        """Record that the reviewer sees the grades and the others' votes. False if they had already."""
        question, sight = served.question, Sight.of(served.case, served.question, self.reviewer)
        if sight.unveiled or (sight.judged and not (served.case.record.hidden or sight.withheld)):
            return False
        with self.store.write(patience=PATIENCE) as db:
            # Hidden fields bear on every question of the case.
            for each in served.case.questions if served.case.record.hidden else [question]:
                votes.record_look(db, each.key, self.reviewer)
        return True

    def note(self, question: Question, note: str) -> None:
        """A vote that stands is cast again with the note, as blind as it was. Else the note waits for the vote."""
        with self.store.write(patience=PATIENCE, alone=False) as db:
            if (mine := question.answers.get(self.reviewer)) and mine.verdict is not None:
                votes.cast(db, question.key, self.reviewer, mine.verdict, note=note, blind=bool(mine.blind))
            else:
                votes.keep_note(db, question.key, self.reviewer, note)

    def tag(self, case: Case, text: str) -> None:
        with self.store.write(patience=PATIENCE) as db:
            tags.replace(db, case.id, self.reviewer, tags.parse(text))

    def tags_in_view(self, served: Served) -> list[str]:
        """Others' tags would sway a vote, so they come after it."""
        return served.case.tags_of(self._whose(served))

    def notes_in_view(self, served: Served) -> list[Written]:
        return served.case.notes_of(self._whose(served))

    def _whose(self, served: Served) -> str | None:
        """Everybody's, once no question that they could sway is waiting."""
        return None if Sight.of(served.case, served.question, self.reviewer).unveiled else self.reviewer

    def write(self, case: Case, line: str, *, read: bool = False, amending: bool = False) -> None:
        """Keep a note that needs no vote. When `amending`, it takes the place of the reviewer's last one here."""
        before = next(reversed(case.notes_of(self.reviewer)), None) if amending else None
        noting.keep(self.store, case, self.reviewer, noting.Typed.of(line), read=read, before=before)

    def mark_wrong(self, case: Case, step: WrongStep | None) -> None:
        with self.store.write(patience=PATIENCE) as db:
            marks.put(db, case.id, self.reviewer, step)

    def wrong_steps(self, case: Case) -> dict[str, WrongStep]:
        with self.store.read() as db:
            return marks.on(db, case.id)

    def wrong_steps_in_view(self, served: Served) -> dict[str, str]:
        """By reviewer, the pointer of the step. Like tags, others' come after the vote."""
        everyone = served.question.revealed_to(self.reviewer)
        marked = self.wrong_steps(served.case).items()
        return {who: step.pointer for who, step in marked if everyone or who == self.reviewer}

    def why_empty(self) -> tuple[bool, list[str]]:
        """Whether any output matches the filter, and what may be keeping questions out of the queue."""
        with self.store.read() as db:
            matches, unfinished = self.queue.selection.page(db, 1), counts.unfinished(db)
        return bool(matches), [*self.sitting.unknown_values(self.filter), *unfinished]
