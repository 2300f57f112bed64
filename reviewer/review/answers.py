"""What a reviewer adds to a case: votes, notes and corrections to gold."""

import json
import re
from typing import NamedTuple

from evaldocket.context import Context
from evaldocket.review.orders import QUEUE, VARIED, queue_in
from evaldocket.review.review_session import ReviewSession
from evaldocket.review.visibility import Visibility, names_hidden
from evaldocket.rubrics.checks.gold import Mismatch, Path, as_value, corrected
from evaldocket.rubrics.checks.gold_fields import fields_of, with_field
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import ANY, BY, Filter
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import MISSING, Json, at, canonical, steps, walk
from evaldocket.rubrics.values import pointer as pointer_to
from evaldocket.store import catalog, notes, votes
from evaldocket.store.database import Store
from evaldocket.store.notes import Written, WrongStep
from evaldocket.store.queries import cases, counts
from evaldocket.store.queries.cases import Case, Question
from evaldocket.store.queries.selection import Selection
from evaldocket.store.queue import holds
from evaldocket.store.queue.orders import AssignedQueue, Practice
from evaldocket.store.queue.queue import PATIENCE, Progress, Served
from evaldocket.store.votes import TaskKey

_PLACE = re.compile(r"@(\d{1,9}|/\S*)(?:\s+|$)")
_TAG = re.compile(r"#[^\W\d_]\S*")


class TypedNote(NamedTuple):
    text: str
    pointer: str = ""
    tags: str = ""

    @classmethod
    def of(cls, line: str) -> "TypedNote":
        """A line may start with @STEP or @/POINTER, and end with #tags."""
        place, names = _PLACE.match(line := line.strip()), list[str]()
        text = line[place.end() :] if place else line
        while text and _TAG.fullmatch(last := text.split()[-1]):
            names.insert(0, last)
            text = text.removesuffix(last).rstrip()
        pointer = "" if not place else place[1] if place[1].startswith("/") else f"/steps/{int(place[1]) - 1}"
        return cls(text, pointer, " ".join(names))


def place_of(pointer: str) -> str:
    """As it is typed: a step by its number, from 1."""
    step = re.fullmatch(r"/steps/(\d{1,9})", pointer)
    return f"@{int(step[1]) + 1}" if step else pointer and f"@{pointer}"


def keep(
    store: Store, case: Case, reviewer: str, typed: TypedNote, *, read: bool, before: Written | None = None
) -> None:
    """Keep a note in place of the one `before`, add its tags, and remember that the case was `read`."""
    if typed.pointer:
        _check(case.record, typed)
    names = notes.parse_tags(typed.tags)
    with store.write(patience=PATIENCE) as db:
        if (typed.text, typed.pointer) != ((before.text, before.pointer) if before else ("", "")):
            notes.write(db, case.id, reviewer, typed.text, typed.pointer, before and before.id)
        if names:
            notes.change_tags(db, reviewer, [notes.GivenTag(case.id, reviewer, name) for name in names])
        if read:
            notes.mark_read(db, case.id, reviewer)


def _check(record: Record, typed: TypedNote) -> None:
    whole = record.to_json() | {"output": as_value(record.output), "hidden": MISSING}
    if not typed.pointer.startswith("/") or at(whole, steps(typed.pointer)) is MISSING:
        step = f"a step from 1 to {len(record.steps)}, or " * bool(record.steps)
        raise DocketError(f"This case has no place {place_of(typed.pointer)}. Name {step}a pointer such as /output.")
    if not typed.text:
        raise DocketError(f"Say what is wrong at {place_of(typed.pointer)}, or leave the place out.")


__all__ = ["RENEW_SECONDS", "Case", "Progress", "Question", "ReviewQueue", "Served", "TaskKey", "WrongStep"]

RENEW_SECONDS = holds.SECONDS / 10  # How often the case on screen is held anew.


class ReviewQueue:
    """A reviewer's work on the questions under one filter. In `practice`, no vote counts."""

    def __init__(
        self, session: ReviewSession, chosen: Filter | None = None, *, practice: bool = False, order: str = QUEUE
    ) -> None:
        self.session, self.store, self.practice, self.order = session, session.store, practice, order
        if practice and order != QUEUE:
            raise DocketError("Practice has an order of its own. Leave out --order, or --practice.")
        self.asked = chosen or Filter()  # An order may narrow it.
        where = (session.store, session.reviewer, self.asked)
        self.queue = Practice(*where) if practice else queue_in(order, *where, background=True)
        self.reviewer, self.filter = self.queue.reviewer, self.queue.filter
        self.reading, self._rubrics = order == VARIED, self._rubrics_of_runs()

    @property
    def is_whole_queue(self) -> bool:
        return self.order == QUEUE and not (self.practice or self.asked)

    def narrowed(self, text: str) -> "ReviewQueue":
        return ReviewQueue(self.session, self.session.parsed(text), practice=self.practice, order=self.order)

    def reordered(self, order: str) -> "ReviewQueue":
        return ReviewQueue(self.session, self.asked, practice=self.practice, order=order)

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
        saw = served.case.id in self.session.exposed or question.revealed_to(self.reviewer)
        saw = saw or (remarks and bool(self.queue.selection.by_notes or self.filter.values("tag")))
        if served.case.record.hidden:
            others, saw = True, names_hidden(self.filter, served.case) or saw
        note = question.note_of(self.reviewer)
        self.queue.answer(served, verdict, note=note, blind=not (saw and others), seconds=seconds)

    def given_away(self, case: Case) -> bool:
        """Whether the way to this case has shown its grades."""
        return self.filter.gives_away or case.id in self.session.exposed or names_hidden(self.filter, case)

    def look(self, served: Served) -> bool:
        """Record that the reviewer sees the grades and the others' votes. False if they had already."""
        question, visibility = served.question, Visibility.of(served.case, served.question, self.reviewer)
        if visibility.revealed or (visibility.judged and not (served.case.record.hidden or visibility.hidden)):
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
            notes.replace_tags(db, case.id, self.reviewer, notes.typed_tags(text))

    def tags_in_view(self, served: Served) -> list[str]:
        """Others' tags would sway a vote, so they come after it."""
        return served.case.tags_of(self._whose(served))

    def notes_in_view(self, served: Served) -> list[Written]:
        return served.case.notes_of(self._whose(served))

    def _whose(self, served: Served) -> str | None:
        """Everybody's, once no question that they could sway is waiting."""
        return None if Visibility.of(served.case, served.question, self.reviewer).revealed else self.reviewer

    def write(self, case: Case, line: str, *, read: bool = False, amending: bool = False) -> None:
        """Keep a note that needs no vote. When `amending`, it takes the place of the reviewer's last one here."""
        before = next(reversed(case.notes_of(self.reviewer)), None) if amending else None
        keep(self.store, case, self.reviewer, TypedNote.of(line), read=read, before=before)

    def mark_wrong(self, case: Case, step: WrongStep | None) -> None:
        with self.store.write(patience=PATIENCE) as db:
            notes.mark_wrong_step(db, case.id, self.reviewer, step)

    def wrong_steps(self, case: Case) -> dict[str, WrongStep]:
        with self.store.read() as db:
            return notes.wrong_steps_on(db, case.id)

    def wrong_steps_in_view(self, served: Served) -> dict[str, str]:
        """By reviewer, the pointer of the step. Like tags, others' come after the vote."""
        everyone = served.question.revealed_to(self.reviewer)
        marked = self.wrong_steps(served.case).items()
        return {who: step.pointer for who, step in marked if everyone or who == self.reviewer}

    def settled_by_others(self) -> "ReviewQueue | None":
        """The same filter, with the questions that others have labelled. None if it has those already."""
        if self.queue.selection.settled_too or self.practice or self.reading:
            return None
        own_key = BY not in map(str.lower, self.session.slices())  # A label may be lost to a dispute, but a vote stays.
        return ReviewQueue(self.session, self.asked.plus(BY, ANY) if own_key else self.asked.plus("is", "labelled"))

    def is_assigned(self, served: Served) -> bool:
        return isinstance(self.queue, AssignedQueue) and self.queue.assigned_output == served.case.id

    def why_changed(self, before: Progress, now: Progress) -> str:
        """Where a rubric was applied since the last count, what that did to the progress."""
        rubrics, self._rubrics = self._rubrics, self._rubrics_of_runs()
        if before == now or not (runs := [run for run, was in rubrics.items() if self._rubrics.get(run, was) != was]):
            return ""
        return (
            f"{', '.join(runs)} was rechecked, so {before.done:,}/{before.total:,} is now {now.done:,}/{now.total:,}: "
            "findings came or went, or a changed question is asked anew. No vote is lost."
        )

    def _rubrics_of_runs(self) -> dict[str, int | None]:
        with self.store.read() as db:
            return {run.name: run.rubric_id for run in catalog.list_runs(db)}

    def why_empty(self) -> tuple[bool, list[str]]:
        """Whether any output matches the filter, and what may be keeping questions out of the queue."""
        with self.store.read() as db:
            matches, unfinished = self.queue.selection.page(db, 1), counts.unfinished(db)
            unfinished += [
                f"{day} is not served yet, since a sample is drawn from a day that has ended, in UTC. Its cases "
                "can be opened and labelled now from the Cases screen. Those labels count as picked by hand."
                for day in sorted(set(counts.open_imports(db).values()))
            ]
        return bool(matches), [*self.session.unknown_values(self.filter), *unfinished]


# Correcting a case's gold, or giving it one. An edit reaches every output that shares the gold.

# Each function imports `store.gold` itself: it brings the checks, which the first case does not need.


class Edit(NamedTuple):
    case: Case  # As it was before.
    output_ids: list[int]


def mismatch_in(work: ReviewQueue, served: Served) -> Mismatch | None:
    """Where output and gold differ, if that is what the question is about."""
    if (finding := served.question.finding) is None:
        return None
    from evaldocket.store import gold as stored_gold

    with work.store.read() as db:
        found = stored_gold.compared(db, served.case).mismatches
    return next((each for each in found if (each.code, each.pointer) == (finding.property.code, finding.pointer)), None)


def set_gold(work: ReviewQueue, case: Case, path: Path, value: Json) -> Edit | None:
    """None if that changes nothing."""
    return _change_gold(work.store, work.reviewer, case, corrected(as_value(case.record.gold), path, value))


def set_field(work: ReviewQueue, case: Case, path: Path, value: Json) -> Edit | None:
    """Like `set_gold`, for a field that the gold may not reach yet."""
    output = as_value(case.record.output)
    gold = with_field(as_value(case.record.gold), output, path, value)
    if value is not MISSING and value != at(output, path):
        _refuse_a_slip(work.store, case, gold, pointer_to(path))
    return _change_gold(work.store, work.reviewer, case, None if gold is MISSING else gold)


def set_gold_at(context: Context, run: str, id: str, pointer: str, value: Json) -> int:
    if pointer and not pointer.startswith("/"):
        raise DocketError(f'"{pointer}" is no JSON Pointer. Write "/{pointer}", or "" for the whole gold.')
    try:
        value = json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise DocketError(f"The gold must be a JSON value: {error}.") from error
    with context.store.read() as db:
        chosen = Filter().plus("run", catalog.find_run(db, run).name).plus("id", str(id))
        found = [
            each for each in cases.each(db, list(db.scalars(Selection(db, chosen).ids()))) if each.record.id == str(id)
        ]
    if not found or found[0].purged:
        raise DocketError(f'The run "{run}" has no output "{id}", or it is purged or in the holdout.')
    record = found[0].record
    if field := next((each for each in fields_of(record.output, record.gold) if each.pointer == pointer), None):
        gold = with_field(as_value(record.gold), as_value(record.output), field.path, value)
    else:
        gold = _with_part(as_value(record.gold), steps(pointer), value, pointer)
    _refuse_a_slip(context.store, found[0], gold, pointer)
    edit = _change_gold(context.store, context.who, found[0], gold)
    return len(edit.output_ids) if edit else 0


def _refuse_a_slip(store: Store, case: Case, gold: Json, pointer: str) -> None:
    """A misspelt field, or a value that no valid output could have, would count against the system for good."""
    from evaldocket.rubrics.checks.schemas import Schema

    with store.read() as db:
        schema = catalog.rubric_description(db, catalog.find_run(db, case.run).id).get("output_schema")
    had = (as_value(case.record.gold), as_value(case.record.output))
    key, known = (
        "".join(steps(pointer)[-1:]),
        {str(step) for each in (*had, schema) for path, _ in walk(each) for step in path},
    )
    if pointer and not key.isdecimal() and key not in known:
        raise DocketError(f'Neither the output, its gold nor the schema has "{key}". Check the pointer\'s spelling.')
    for each in Schema(schema).violations(gold) if schema is not None else ():
        if each.code != "MISSING_FIELD" and f"{each.pointer}/".startswith(f"{pointer}/"):
            raise DocketError(f"No valid output could match that gold. At {each.pointer or 'the top'}, {each.message}.")


def _with_part(gold: Json, path: list[str], value: Json, pointer: str) -> Json:
    """Objects on the way are made where they are missing. A list can grow by one item, at its end."""
    if not path:
        return value
    step, *rest = path
    if gold is None or isinstance(gold, dict):
        return (gold or {}) | {step: _with_part((gold or {}).get(step), rest, value, pointer)}
    if not (isinstance(gold, list) and step.isdecimal() and (n := int(step)) <= len(gold)):
        raise DocketError(f'The gold has no place "{step}" on the way to {pointer}. Set the part that holds it.')
    return [*gold[:n], _with_part(gold[n] if n < len(gold) else None, rest, value, pointer), *gold[n + 1 :]]


def _change_gold(store: Store, reviewer: str, case: Case, gold: Json) -> Edit | None:
    from evaldocket.store import gold as stored_gold

    if canonical(gold) == canonical(as_value(case.record.gold)):
        return None
    with store.write(patience=PATIENCE) as db:
        output_ids = stored_gold.sharing(db, case)
        stored_gold.change(db, output_ids, reviewer, gold)
    return Edit(case, output_ids)


def take_back(work: ReviewQueue, edit: Edit) -> None:
    from evaldocket.store import gold as stored_gold

    with work.store.write(patience=PATIENCE) as db:
        stored_gold.change(db, edit.output_ids, work.reviewer, edit.case.record.gold)
