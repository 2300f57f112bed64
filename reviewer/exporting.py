"""What can be taken out of a store, as rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeAlias

from reviewer.shrinks import regressions
from rubrics.criteria import ERROR, name_key
from rubrics.record import Grade, Vote
from rubrics.values import Json
from store import exports
from store.cases import Case, Question
from store.database import Store
from store.selection import Selection

Rows: TypeAlias = Iterator[dict[str, Json]]


def records(store: Store, selection: Selection) -> Rows:
    """Each output with its grades and current votes, as `import` reads it."""
    for case, context in exports.every_case(store, selection):
        current = {name_key(question.criterion.id) for question in case.questions if question.current}
        grades, votes = [], []
        for question in case.questions:
            name = question.criterion.id
            if question.current or name_key(name) not in current:
                grades += _grades(question)
            else:  # Under its bare name, a vote on an earlier question would pass for one on today's.
                name = f"{name}@{question.criterion.version}"
            votes += [Vote(name, vote.reviewer, vote.verdict or "", vote.note) for vote in question.votes]
        yield replace(case.record, grades=grades, votes=votes).to_json()
        yield from context.shrinks


def calibration(store: Store, selection: Selection) -> Rows:
    """One row for each label on a criterion, with all that a grader's author needs to learn from it."""
    scope = selection.criterion_ids
    for case, context in exports.every_case(store, selection, labelled=True):
        for question in case.questions:
            wanted = question.key.criterion_id in scope if scope is not None else not question.criterion.is_finding
            if wanted and question.label is not None:
                yield _labelled(case, question, context)


def _labelled(case: Case, question: Question, context: exports.Context) -> dict[str, Json]:
    record, criterion = case.record, question.criterion
    return {
        "run": case.run,
        "id": record.id,
        "attempt": record.attempt,
        "criterion": criterion.id,
        "question": criterion.question,
        "input": record.input,
        "output": record.output,
        "label": question.label,
        "basis": question.basis,
        "provisional": question.open,
        "ruling": question.ruling and question.ruling.note,
        "votes": [{"reviewer": v.reviewer, "verdict": v.verdict, "blind": v.blind} for v in question.votes],
        "notes": [vote.note for vote in question.votes if vote.note],
        "grades": [{"grader": g.grader, "verdict": g.verdict, "reason": g.reason} for g in question.grades],
        "codes": list(dict.fromkeys(finding.property.code for finding in case.findings)),
        "slices": dict(sorted(case.slices.items())),
        "family": context.family,
        "versions": {"criterion": criterion.version, "rubric": context.rubric, "checks": context.checks},
    }


def _grades(question: Question) -> list[Grade]:
    # An error goes out as one: its text alone would be read back as a new option where there is no rubric.
    return [
        Grade(question.criterion.id, grade.grader, grade.verdict, grade.reason, grade.extras)
        if grade.verdict != ERROR or grade.written == ERROR
        else Grade(question.criterion.id, grade.grader, ERROR, grade.reason, {"text": grade.written} | grade.extras)
        for grade in question.grades
    ]


KINDS: dict[str, Callable[[Store, Selection], Rows]] = {
    "records": records,
    "votes": exports.current_votes,
    "calibration": calibration,
    "regressions": regressions,
}
