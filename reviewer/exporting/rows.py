"""Outputs as the records that `import` reads, and other exports as other tools read them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TypeAlias

from evaldocket.formats.tools.datasets import as_inspect_sample, as_promptfoo_test
from evaldocket.rubrics.contract.criteria import CANT_TELL, ERROR, name_key
from evaldocket.rubrics.contract.kinds import number_in
from evaldocket.rubrics.record import Grade, Note, Vote
from evaldocket.rubrics.values import Json
from evaldocket.store.answers import marks
from evaldocket.store.engine.database import Store
from evaldocket.store.groups import catalog
from evaldocket.store.queries import cases, streams
from evaldocket.store.queries.cases import Question
from evaldocket.store.queries.selection import Selection

Rows: TypeAlias = Iterator[dict[str, Json]]


def records(store: Store, selection: Selection, warn: Callable[[str], object] = lambda said: None) -> Rows:
    """Each output with its grades, current votes, rulings, tags and notes, as `import` reads it."""
    left_out = Counter[str]()
    for case, context in streams.every_case(store, selection):
        current = {name_key(question.criterion.id) for question in case.questions if question.current}
        grades, votes = [], []
        for question in case.questions:
            name = question.criterion.id
            if question.current or name_key(name) not in current:
                grades += _grades(question)
            else:  # Under its bare name, a vote on an earlier question would pass for one on today's.
                name = f"{name}@{question.criterion.version}"
            votes += _votes(name, question)
            left_out["votes that are set aside"] += sum(bool(question.verdict_of(who)) for who in question.aside)
            left_out["deferrals"] += sum(map(question.deferred_by, question.answers))
            left_out["grades on an earlier version of a criterion"] += len(question.grades) * (
                name != question.criterion.id
            )
        row = replace(case.record, grades=grades, votes=votes, tags=case.tags_of(), notes=_notes(case, votes)).to_json()
        ruled = any(vote.ruling for vote in votes)
        kinds = {each.criterion.id: each.criterion.answers for each in case.questions}
        for given in (*row.get("grades", ()), *row.get("votes", ()), *(row["rulings"] if ruled else ())):
            if kind := kinds.get(given["criterion"]):
                given["verdict"] = kind.value(given["verdict"])
        yield row
        yield from context.shrinks
    with store.read() as db:
        left_out["marks of a wrong step"] = sum(
            each.outputs for each in marks.by_tool(db, selection.holds(marks.OUTPUT))
        )
    if counts := [f"{what} ({count:,})" for what, count in left_out.items() if count]:
        warn(f"A record has no place for {', '.join(counts)}. `evaldocket backup` keeps everything.")


def _votes(name: str, question: Question) -> list[Vote]:
    """The current votes and the ruling, in the order given. A question that was ruled unclear has "can't tell"."""
    ruling = question.ruling
    return [
        Vote(name, each.reviewer, each.verdict or CANT_TELL, each.note, each is ruling, each.blind)
        for each in sorted([*question.votes, *filter(None, [ruling])])
    ]


def _notes(case: cases.Case, votes: list[Vote]) -> list[Note]:
    """All but those that go out with a vote. A note may still be waiting for its vote."""
    found = [Note(note.reviewer, note.text, note.pointer) for note in case.notes]
    for question in case.questions:
        writers = dict.fromkeys(event.reviewer for event in question.history if event.note)
        written = (Note(who, question.note_of(who)) for who in writers)
        found += [each for each in written if each.text and all((v.reviewer, v.note) != each[:2] for v in votes)]
    return list(dict.fromkeys(found))


def _grades(question: Question) -> list[Grade]:
    # An error goes out as one: its text alone would be read back as a new option where there is no rubric.
    return [
        Grade(question.criterion.id, grade.grader, grade.verdict, grade.reason, _as_written(grade) | grade.extras)
        for grade in question.grades
    ]


def _as_written(grade: cases.Grade) -> dict[str, Json]:
    found: dict[str, Json] = {"text": grade.written} if grade.verdict == ERROR != grade.written else {}
    score = number_in(grade.written) if number_in(grade.verdict) is None else None
    return found | ({} if score in (None, 0, 1) else {"score": score})


def for_tool(store: Store, tool: str | None, rows: Iterable[dict[str, Json]]) -> Rows:
    with store.read() as db:
        schemas = {
            run.name: catalog.rubric_description(db, run.id).get("output_schema") for run in catalog.list_runs(db)
        }
    for row in rows:
        yield (
            as_inspect_sample(row)
            if tool == "inspect"
            else as_promptfoo_test(row, schemas.get(row.get("lineage", {}).get("run")))
        )
