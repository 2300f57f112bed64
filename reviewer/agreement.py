"""Grader-human agreement for a store: which criteria, graders and slices there are, and the figures of each."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from reviewer.measure.agreement import Agreement, agreement, pass_rate
from reviewer.measure.figure import Figure
from reviewer.measure.reviewers import Reviewers, among_reviewers
from reviewer.measure.sheet import NONE
from reviewer.sheets import Outputs, Rows
from rubrics.criteria import Criterion
from rubrics.errors import DocketError
from rubrics.filters import ANY, Filter, slice_key
from rubrics.values import Json
from store import catalog, counts
from store.catalog import Run
from store.database import Store
from store.selection import Selection

NO_VALUE = "(none)"


@dataclass(frozen=True)
class Row:
    """The figures of one grader, or of people alone, on all outputs in scope or on one slice of them."""

    grader: str | None
    slice: tuple[str, str] | None
    filter: Filter  # Lists the outputs that the row is about.
    outputs: int
    labels: int
    pass_rate: Figure
    agreement: Agreement | None


@dataclass
class Subject:
    """One version of one criterion."""

    criterion: Criterion
    name: str  # As a filter knows it.
    asked: bool
    run: str  # The run that the estimates describe.
    runs: int  # How many the plain figures describe.
    bases: Counter[str]
    reviewers: Reviewers
    rows: list[Row] = field(default_factory=list)


@dataclass
class Measured:
    filter: Filter
    subjects: list[Subject]
    warnings: list[str]

    def to_json(self) -> dict[str, Json]:
        return {
            "graders": [_row_json(subject, row) for subject in self.subjects for row in subject.rows],
            "reviewers": [_names(subject) | subject.reviewers.to_json() for subject in self.subjects],
        }


def measure_agreement(store: Store, chosen: Filter, grader: str | None = None, by: Sequence[str] = ()) -> Measured:
    with store.read() as db:
        selection = Selection(db, chosen)
        runs = {run.id: run for run in catalog.list_runs(db)}
        slices = dict(counts.slice_members(db, name) for name in by)
        versions, subjects = catalog.all_criteria(db), []
        names = Counter(criterion.id for criterion in versions.values())
        for criterion_id, criterion in versions.items():
            if selection.criterion_ids is not None and criterion_id not in selection.criterion_ids:
                continue
            columns = counts.columns(db, criterion_id, selection)
            if not columns.members:
                continue
            outputs = Outputs.of(criterion, columns, runs)
            name = criterion.id if names[criterion.id] == 1 else f"{criterion.id}@{criterion.version}"
            holders = catalog.runs_with(db, criterion_id)
            subject = _subject(criterion, name, columns, outputs, runs, holders)
            scope = _Scope(outputs, chosen.without("criterion").plus("criterion", name), holders)
            subject.rows = list(scope.rows(grader, slices))
            if subject.rows and (subject.asked or columns.votes or not criterion.question):
                subjects.append(subject)
        if grader and not subjects:
            raise DocketError(f'No grader "{grader}" has graded these outputs. `evaldocket status` lists the graders.')
        subjects.sort(key=lambda subject: (not subject.bases, not subject.asked))
        return Measured(chosen, subjects, counts.unfinished(db))


def _subject(
    criterion: Criterion,
    name: str,
    columns: counts.Columns,
    outputs: Outputs,
    runs: dict[int, Run],
    holders: dict[int, catalog.RunCriterion],
) -> Subject:
    family = dict(zip(outputs.ids.tolist(), outputs.sheet.family.tolist(), strict=True))
    votes = ((output_id, family[output_id], reviewer, verdict) for output_id, reviewer, verdict in columns.votes)
    in_scope = np.unique(outputs.run_ids).tolist()
    return Subject(
        criterion,
        name,
        asked=any(holders[run_id].asked for run_id in in_scope),
        run=runs[max(in_scope)].name,
        runs=len(in_scope),
        bases=Counter(basis for *_, label, basis, _ in columns.members if label and basis),
        reviewers=among_reviewers(criterion.options, criterion.ordered, votes),
    )


@dataclass
class _Scope:
    outputs: Outputs
    filter: Filter
    holders: dict[int, catalog.RunCriterion]

    def rows(self, only: str | None, slices: dict[str, dict[str, list[int]]]) -> Iterator[Row]:
        everything = np.arange(len(self.outputs.ids))
        parts = [part for name, members in slices.items() for part in self._parts(name, members, everything)]
        graders: list[str | None] = [*self.outputs.sheet.grades] or [None]
        for grader in graders:
            if only in (None, grader):
                yield self._row(grader, None, self.filter, everything)
                yield from sorted((self._row(grader, *part) for part in parts), key=_worst_first)

    def _parts(
        self, name: str, members: dict[str, list[int]], everything: Rows
    ) -> Iterator[tuple[tuple[str, str], Filter, Rows]]:
        found = {value: rows for value, ids in members.items() if len(rows := self.outputs.rows(ids))}
        for value, rows in found.items():
            yield (name, value), self.filter.plus(slice_key(name), value), rows
        if len(rest := np.setdiff1d(everything, np.concatenate([everything[:0], *found.values()]))):
            yield (name, NO_VALUE), self.filter.plus(slice_key(name), ANY, negated=True), rest

    def _row(self, grader: str | None, part: tuple[str, str] | None, chosen: Filter, rows: Rows) -> Row:
        run_ids = self.outputs.run_ids
        # Estimates describe the newest run in scope; but in a slice by run, each run itself.
        newest = int(run_ids[rows].max() if part and part[0] == "run" else run_ids.max())
        lead = self.holders[newest].lead
        whole = replace(self.outputs.sheet, lead=lead if lead in self.outputs.sheet.grades else None)
        labelled, run = whole.take(rows), whole.take(rows[run_ids[rows] == newest])
        figures = agreement(labelled, run, grader) if grader else None
        rate = figures.estimated.pass_rate if figures else pass_rate(run)
        return Row(
            grader, part, chosen.plus("grader", grader), len(rows), int((labelled.label != NONE).sum()), rate, figures
        )


def leading(row: Row) -> Figure:
    """The figure that a row is ranked by: estimated where it can be, and otherwise as labelled."""
    if row.agreement is None:
        return row.pass_rate
    estimate = row.agreement.estimated.accuracy
    return row.agreement.accuracy if estimate.value is None else estimate


def _worst_first(row: Row) -> tuple[str, float, str]:
    assert row.slice
    value = leading(row).value
    return row.slice[0], 2.0 if value is None else value, row.slice[1]


def _names(subject: Subject) -> dict[str, Json]:
    return {"criterion": subject.criterion.id, "version": subject.criterion.version}


def _row_json(subject: Subject, row: Row) -> dict[str, Json]:
    where = {
        "grader": row.grader,
        "slice": row.slice and dict([row.slice]),
        "outputs": row.outputs,
        "labels": row.labels,
    }
    if row.agreement:
        figures = row.agreement.to_json()
    else:
        none = dict.fromkeys(("accuracy", "kappa", "tpr", "tnr"), Figure(None, reason="no grader").to_json())
        figures = {"n": 0, "abstained": 0, "errors": 0, "confusion": {}, "macro_f1": none["kappa"]} | none
        figures["estimated"] = none | {"pass_rate": row.pass_rate.to_json()}
    figures["estimated"]["run"] = row.slice[1] if row.slice and row.slice[0] == "run" else subject.run
    return _names(subject) | where | figures | ({} if row.slice else {"bases": dict(subject.bases)})
