"""Outputs as the records that `import` reads, and other exports as other tools read them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TypeAlias

from evaldocket.formats.tools.datasets import as_inspect_sample, as_promptfoo_test
from evaldocket.rubrics.contract.criteria import ERROR, name_key
from evaldocket.rubrics.contract.kinds import number_in
from evaldocket.rubrics.record import Grade, Note, Vote
from evaldocket.rubrics.values import Json
from evaldocket.store.engine.database import Store
from evaldocket.store.groups import catalog
from evaldocket.store.queries import cases, streams
from evaldocket.store.queries.cases import Question
from evaldocket.store.queries.selection import Selection

Rows: TypeAlias = Iterator[dict[str, Json]]


def records(store: Store, selection: Selection) -> Rows:
    """Each output with its grades, current votes, tags and notes, as `import` reads it."""
    for case, context in streams.every_case(store, selection):
        current = {name_key(question.criterion.id) for question in case.questions if question.current}
        grades, votes = [], []
        for question in case.questions:
            name = question.criterion.id
            if question.current or name_key(name) not in current:
                grades += _grades(question)
            else:  # Under its bare name, a vote on an earlier question would pass for one on today's.
                name = f"{name}@{question.criterion.version}"
            votes += [Vote(name, vote.reviewer, vote.verdict or "", vote.note) for vote in question.votes]
        row = replace(case.record, grades=grades, votes=votes, tags=case.tags_of(), notes=_notes(case, votes)).to_json()
        kinds = {each.criterion.id: each.criterion.answers for each in case.questions}
        for given in (*row.get("grades", ()), *row.get("votes", ())):
            if kind := kinds.get(given["criterion"]):
                given["verdict"] = kind.value(given["verdict"])
        yield row
        yield from context.shrinks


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
