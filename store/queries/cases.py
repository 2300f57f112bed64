"""Reading outputs whole: record, findings, grades, votes and history."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate, takewhile
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table, bindparam, exists, func, select

from evaldocket.rubrics.checks.findings import SEVERITIES, Finding, stopped
from evaldocket.rubrics.criteria import Criterion
from evaldocket.rubrics.kinds import PAIR
from evaldocket.rubrics.record import CONVERSATION, Record
from evaldocket.rubrics.values import Json, digest, unpack
from evaldocket.store import splits
from evaldocket.store.catalog import read_criterion, read_property
from evaldocket.store.errors import DeletedError
from evaldocket.store.labels import RULE, rulings_that_stand
from evaldocket.store.models import (
    answers,
    aside,
    bodies,
    criteria,
    findings,
    gold_edits,
    grades,
    notes,
    outputs,
    properties,
    run_criteria,
    runs,
    slices,
    tags,
    tasks,
    votes,
)
from evaldocket.store.notes import OWN, Written
from evaldocket.store.votes import DEFER, LOOK, NOTE, PRACTICE, VOTE, TaskKey

PAGE_BYTES = 8 * 2**20
_REVEALING = (VOTE, LOOK, RULE, PRACTICE)


class Grade(NamedTuple):
    grader: str
    verdict: str
    written: str
    reason: str
    extras: dict[str, Json]


class GoldEdit(NamedTuple):
    reviewer: str
    time: float
    before: Json
    after: Json


class Event(NamedTuple):
    """A row of the history."""

    id: int
    reviewer: str
    act: str
    verdict: str | None
    note: str
    blind: bool | None
    time: float
    about_id: int | None


@dataclass
class Question:
    """A criterion or a finding on one output, with all that was said about it."""

    key: TaskKey
    criterion: Criterion
    finding: Finding | None
    current: bool  # No newer version of the criterion has taken its place.
    asked: bool
    stratum_id: int | None
    open: bool
    needed: int
    label: str | None
    basis: str | None
    disputed: bool
    source_id: int | None
    position: int  # In the sampling order, which the store's secret salt decides.
    grades: list[Grade] = field(default_factory=list)
    history: list[Event] = field(default_factory=list)
    answers: dict[str, Event] = field(default_factory=dict)  # Each reviewer's current vote or deferral.

    aside: set[str] = field(default_factory=set)  # Those of its reviewers whose votes do not count.

    @property
    def ruling(self) -> Event | None:
        standing = rulings_that_stand((event.id, event.act, event.about_id) for event in self.history)
        return next((event for event in self.history if [event.id] == standing[-1:]), None)

    @property
    def votes(self) -> list[Event]:
        return sorted(each for each in self.answers.values() if each.verdict and each.reviewer not in self.aside)

    def verdict_of(self, reviewer: str) -> str | None:
        return self.answers[reviewer].verdict if reviewer in self.answers else None

    def deferred_by(self, reviewer: str) -> bool:
        return reviewer in self.answers and self.verdict_of(reviewer) is None

    def note_of(self, reviewer: str) -> str:
        if self.verdict_of(reviewer) is not None:
            return self.answers[reviewer].note
        own = (event for event in reversed(self.history) if event.reviewer == reviewer)
        return next((event.note for event in own if event.act in (VOTE, DEFER, NOTE)), "")

    def swapped_for(self, reviewer: str) -> bool:
        """Whether this reviewer has a pair's second output on the left. It is a coin's toss, but always the same."""
        return self.criterion.kind == PAIR and digest([self.position, reviewer])[0] % 2 == 1

    def looked(self, reviewer: str) -> bool:
        return any(event.reviewer == reviewer and event.act == LOOK for event in self.history)

    def revealed_to(self, reviewer: str) -> bool:
        """A reviewer who has voted or asked to look may be shown the grades and the other votes."""
        return any(event.reviewer == reviewer and event.act in _REVEALING for event in self.history)


@dataclass
class Case:
    """One stored output, with its findings, questions and history."""

    id: int
    run: str
    run_id: int
    family_id: int
    record: Record
    findings: list[Finding]
    purged: bool
    split: str | None
    repaired: Json = None  # The log's repaired copy, or else the rubric's.
    gold_edits: list[GoldEdit] = field(default_factory=list)
    sealed: bool = False  # It may be labelled, but its grades are left out.
    slices: dict[str, str] = field(default_factory=dict)
    tags: list[tuple[str, str]] = field(default_factory=list)  # Reviewer and tag.
    notes: list[Written] = field(default_factory=list)  # Those that go with no vote.
    questions: list[Question] = field(default_factory=list)  # Findings, then criteria, as they are asked.
    earlier: list[Record] = field(default_factory=list)  # The turns before it, unless it repeats them itself.

    @property
    def sound(self) -> bool:
        return self.record.stop == "complete" and not stopped(self.findings)

    def tags_of(self, reviewer: str | None = None) -> list[str]:
        return list(dict.fromkeys(tag for who, tag in self.tags if reviewer in (None, who)))

    def notes_of(self, reviewer: str | None = None) -> list[Written]:
        return [note for note in self.notes if reviewer in (None, note.reviewer)]

    def remarked_on_by(self) -> set[str]:
        """All who have tagged it or written a note on it."""
        with_votes = {event.reviewer for question in self.questions for event in question.history if event.note}
        return with_votes | {who for who, _ in self.tags} | {note.reviewer for note in self.notes}

    def question(self, criterion_id: int) -> Question:
        return next(question for question in self.questions if question.key.criterion_id == criterion_id)


def _of(table: Table) -> Any:
    return table.c.output_id.in_(bindparam("ids", expanding=True))


_RECORDS = select(bodies.c.output_id, bodies.c.record).where(_of(bodies))
_CASES = _RECORDS.add_columns(
    runs.c.name, runs.c.id, outputs.c.family_id, outputs.c.purged, outputs.c.split, bodies.c.repaired
).select_from(bodies.join(outputs).join(runs))
# Most outputs have no row in these. Asking along with the record spares a round trip for each.
_SELDOM = (findings, gold_edits, tags, notes, votes)
_CASES = _CASES.add_columns(*(exists().where(table.c.output_id == outputs.c.id) for table in _SELDOM))
_GOLD_EDITS = select(gold_edits).where(_of(gold_edits)).order_by(gold_edits.c.id)
_SLICES = select(slices.c.output_id, slices.c.name, slices.c.value).where(_of(slices))
_TAGS = select(tags.c.output_id, tags.c.reviewer, tags.c.tag).where(_of(tags)).order_by(tags.c.tag)
_NOTES = OWN.where(_of(notes)).order_by(notes.c.id)
_FINDINGS = (
    select(findings.c.output_id, properties.c.body, findings.c.pointer, findings.c.message, findings.c.character)
    .add_columns(findings.c.marks)
    .join(properties)
    .where(_of(findings))
    .order_by(findings.c.output_id, findings.c.place)
)


_HELD = (run_criteria.c.run_id == outputs.c.run_id) & (run_criteria.c.criterion_id == tasks.c.criterion_id)
_TASKS = (
    select(tasks, criteria.c.body, run_criteria.c.current, run_criteria.c.asked, run_criteria.c.place)
    .select_from(tasks.join(criteria).join(outputs).outerjoin(run_criteria, _HELD))
    .where(_of(tasks))
    .order_by(run_criteria.c.place, tasks.c.criterion_id)
)
_GRADES = select(grades).where(_of(grades)).order_by(grades.c.grader)
_HISTORY = (
    select(
        votes.c.output_id,
        votes.c.criterion_id,
        answers.c.vote_id,
        aside.c.reviewer,
        *(votes.c[name] for name in Event._fields),
    )
    .select_from(votes.outerjoin(aside, aside.c.reviewer == votes.c.reviewer))
    .outerjoin(
        answers,
        (answers.c.output_id == votes.c.output_id)
        & (answers.c.criterion_id == votes.c.criterion_id)
        & (answers.c.vote_id == votes.c.id),
    )
    .where(_of(votes))
    .order_by(votes.c.id)
)


def load(db: Connection, output_ids: list[int], *, earlier: bool = True) -> list[Case]:
    """These outputs, in the order given."""
    scope = {"ids": output_ids}
    rows = db.execute(_CASES, scope).all()
    having = {table for place, table in enumerate(_SELDOM, -len(_SELDOM)) if any(row[place] for row in rows)}
    found = findings_of(db, output_ids) if findings in having else defaultdict(list)
    sealed = () if splits.is_unsealed(db) else splits.SEALED
    loaded = {}
    for n, body, run, run_id, family, purged, split, repaired, *_ in rows:
        record = Record.from_body(unpack(body))
        loaded[n] = Case(n, run, run_id, family, record, found[n], bool(purged), split, sealed=split in sealed)
        loaded[n].repaired = unpack(repaired) if repaired else record.repaired
    if loaded.keys() != set(output_ids):
        raise DeletedError
    for row in db.execute(_GOLD_EDITS, scope) if gold_edits in having else ():
        loaded[row.output_id].gold_edits.append(GoldEdit(row.reviewer, row.time, unpack(row.before), unpack(row.after)))
    for n, name, value in db.execute(_SLICES, scope):
        if name not in loaded[n].record.hidden:  # Those serve figures and filters, and are not shown with a case.
            loaded[n].slices[name] = value
    for n, reviewer, tag in db.execute(_TAGS, scope) if tags in having else ():
        loaded[n].tags.append((reviewer, tag))
    for note in map(Written._make, db.execute(_NOTES, scope) if notes in having else ()):
        loaded[note.output_id].notes.append(note)
    for question in _questions(db, scope, found, voted=votes in having):
        case = loaded[question.key.output_id]
        case.questions.append(replace(question, grades=[]) if case.sealed else question)
    for case in loaded.values() if earlier else ():
        if (conversation := case.record.all_slices().get(CONVERSATION)) and not case.record.turns_told():
            case.earlier = _turns_before(db, case, conversation, () if case.sealed else sealed)
    return [loaded[n] for n in output_ids]


def _turns_before(db: Connection, case: Case, conversation: str, sealed: Collection[str]) -> list[Record]:
    """In its run, or on any day of its stream. A run that was made here sent each input alone."""
    stream = select(runs.c.stream).where(runs.c.id == case.run_id).correlate(None).scalar_subquery()
    turns = select(outputs.c.id, outputs.c.split).select_from(slices.join(outputs).join(runs))
    turns = turns.where(slices.c.name == CONVERSATION, slices.c.value == conversation, runs.c.details.is_(None))
    turns = turns.where(
        (runs.c.id == case.run_id) | (runs.c.stream == stream), outputs.c.attempt == case.record.attempt
    )
    turns = turns.where(outputs.c.family_id == case.family_id, outputs.c.purged.is_(None))
    rows = db.execute(turns.order_by(func.coalesce(outputs.c.moment, 0), outputs.c.id))
    ids = [row.id for row in takewhile(lambda row: row.id != case.id, rows.all()) if row.split not in sealed]
    records = records_of(db, ids)
    return [records[n] for n in ids]


def _questions(
    db: Connection, scope: dict[str, list[int]], found: dict[int, list[Finding]], *, voted: bool
) -> list[Question]:
    questions: dict[tuple[int, int], Question] = {}
    for row in db.execute(_TASKS, scope):
        key, criterion = TaskKey(row.output_id, row.criterion_id), read_criterion(row.body)
        finding = next((each for each in found[key.output_id] if each.criterion_id() == criterion.id), None)
        asked = row.stratum_id is not None and row.asked is not False
        standing = (
            row.stratum_id,
            row.open,
            row.needed,
            row.label,
            row.basis,
            row.disputed,
            row.source_id,
            row.position % 2**62,
        )
        questions[key] = Question(key, criterion, finding, row.current is not False, asked, *standing)
    for row in db.execute(_GRADES, scope):
        grade = Grade(row.grader, row.verdict, row.written, row.reason, unpack(row.extras) if row.extras else {})
        questions[row.output_id, row.criterion_id].grades.append(grade)
    for output_id, criterion_id, is_current, set_aside, *facts in db.execute(_HISTORY, scope) if voted else ():
        task, event = questions[output_id, criterion_id], Event(*facts)
        task.history.append(event)
        if set_aside:
            task.aside.add(set_aside)
        if is_current:
            task.answers[event.reviewer] = event
    # A finding that a recheck took away leaves its task behind, which matters only if somebody answered it.
    return sorted((q for q in questions.values() if q.stratum_id or q.history or q.grades), key=_findings_first)


def _findings_first(question: Question) -> int:
    return SEVERITIES.index(question.finding.property.severity) if question.finding else len(SEVERITIES)


def findings_of(db: Connection, output_ids: list[int]) -> dict[int, list[Finding]]:
    found = defaultdict(list)
    for output_id, rule, pointer, message, offset, marks in db.execute(_FINDINGS, {"ids": output_ids}):
        found[output_id].append(Finding(read_property(rule), pointer, message, offset, tuple(unpack(marks or b"[]"))))
    return found


def records_of(db: Connection, output_ids: Collection[int]) -> dict[int, Record]:
    return {n: Record.from_body(unpack(body)) for n, body in db.execute(_RECORDS, {"ids": list(output_ids)})}


def within_budget(db: Connection, output_ids: list[int]) -> list[int]:
    """As many of these, from the first, as can be loaded together without a spike in memory."""
    sizes = dict(
        db.execute(
            select(bodies.c.output_id, func.length(bodies.c.record)).where(_of(bodies)), {"ids": output_ids}
        ).all()
    )
    fitting = takewhile(lambda total: total <= PAGE_BYTES, accumulate(sizes[n] for n in output_ids))
    return output_ids[: max(1, len(list(fitting)))]


def each(db: Connection, output_ids: list[int]) -> Iterator[Case]:
    """Like `load`, a few megabytes at a time, and without the earlier turns."""
    while output_ids:
        some = within_budget(db, output_ids)
        yield from load(db, some, earlier=False)
        output_ids = output_ids[len(some) :]
