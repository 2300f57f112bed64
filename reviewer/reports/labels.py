"""One criterion's labels, grades and votes, read from the store as the arrays that the statistics take."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np

from evaldocket.rubrics.criteria import ABSTAIN, ERROR, FAIL, PASS, Criterion
from evaldocket.rubrics.kinds import CHOICE, MULTI, NUMBER, PAIR, list_in, number_in
from evaldocket.rubrics.values import Json
from evaldocket.stats.alpha import Reviewers, among_reviewers, among_scorers
from evaldocket.stats.alt_test import Contests
from evaldocket.stats.sampling import sample_of
from evaldocket.stats.sheet import ABSTAINED, ERRED, NONE, Floats, Ints, Mask, Sheet, holding, present, where
from evaldocket.store import catalog, graders
from evaldocket.store.catalog import Run, RunCriterion
from evaldocket.store.database import Connection
from evaldocket.store.names import graders_meant
from evaldocket.store.queries import draws, samples
from evaldocket.store.queries import labels as stored_labels
from evaldocket.store.queries.scores import Reach
from evaldocket.store.queries.selection import Selection

Rows = TypeVar("Rows", Ints, Ints | None)
_LEADS = "the run's first grader"


@dataclass(frozen=True)
class Outputs:
    """One version of a criterion: its sheet, and what it takes to find the rows by output or by run."""

    criterion: Criterion
    name: str  # As a filter knows it.
    sheet: Sheet
    columns: stored_labels.Columns
    runs: dict[int, Run]  # Those in scope, the oldest first.
    held: dict[int, RunCriterion]  # By run.
    holdout: Mask | None  # None where the store has not been split.
    unsplit: Mask  # In a store that has been split, the outputs that came later.
    retired: set[str]
    changed: set[str]  # Behind their names.
    panels: set[str]
    picked_by_verdict: bool  # The filter chose these outputs by their grades or labels.
    _shown: dict[str, list[int]]  # By grader, the families of its examples.
    streams: set[str]  # Those that the filter names as a whole.
    _chances: dict[str, Floats]  # By grader, of each output that a watch drew for it. Empty outside a stream.
    option: str | None = None  # For one option of several, as a question of its own: "pass" is that it was chosen.
    sides: str = ""  # Of pairs: which runs `a` and `b` are, as a sentence.

    @classmethod
    def each(cls, db: Connection, selection: Selection, *, by_option: bool = False) -> Iterator[Self]:
        """For every criterion that has outputs in the selection."""
        versions, runs = catalog.all_criteria(db), {run.id: run for run in catalog.list_runs(db)}
        names = Counter(criterion.id for criterion in versions.values())
        held_out, picked = stored_labels.in_holdout(db), selection.filter.gives_away
        later = np.zeros(0, int) if held_out is None else stored_labels.unsplit(db)
        of_graders = (
            graders.those_retired(db),
            graders.changed(db),
            graders.names(db),
            picked,
            graders.families_shown(db),
        )
        streams = {run.stream for run in runs.values() if run.stream} & set(selection.filter.values("run"))
        reach = Reach.of(db, selection, implied="criterion")
        for criterion_id, criterion in versions.items():
            in_scope = selection.criterion_ids is None or criterion_id in selection.criterion_ids
            if not (in_scope and (columns := stored_labels.columns(db, criterion_id, reach))):
                continue
            name = criterion.id if names[criterion.id] == 1 else f"{criterion.id}@{criterion.version}"
            here, held = {n: runs[n] for n in present(columns.run_ids)}, catalog.runs_with(db, criterion_id)
            sheet, unsplit = _sheet(criterion, columns, runs), _marked(later, columns)
            holdout = None if held_out is None else _marked(held_out, columns)
            whole = cls(criterion, name, sheet, columns, here, held, holdout, unsplit, *of_graders, streams, {})
            if all(run.stream for run in here.values()):
                whole = whole._with_chances(db, criterion_id)
            if by_option and criterion.kind == MULTI:
                verdicts = stored_labels.verdicts(db, criterion_id)
                yield from (whole._of_option(option, verdicts) for option in criterion.options)
            else:
                yield whole._with_numbers(db, criterion_id)

    @cached_property
    def _row_of(self) -> Ints:
        return _rows_by_id(self.columns)

    def _with_chances(self, db: Connection, criterion_id: int) -> Self:
        sheet, span = self.sheet, (int(self.columns.ids.min()), int(self.columns.ids.max()))
        partly = [name for name, said in sheet.grades.items() if ((said == NONE) & (sheet.batch != NONE)).any()]
        found = {name: self._column(draws.chances(db, criterion_id, name, *span)) for name in partly}
        return replace(self, _chances=found)

    def grade_weights(self, grader: str, rows: Ints) -> Floats | None:
        """How many outputs of a stream each of these grades stands for. None where every one stands for itself.

        A day whose grades are not all a watch's draws is taken to have been sampled evenly.
        """
        if grader not in self._chances:
            return None
        graded, days = self.sheet.verdicts(grader) != NONE, self.columns.run_ids
        chances, asked = self._chances[grader], graded | (self.sheet.batch != NONE)
        sizes, samples, drawn = (np.bincount(days, each) for each in (asked, graded, graded & ~np.isnan(chances)))
        is_drawn = ((drawn == samples) & (samples < sizes))[days[rows]]
        return np.where(is_drawn, 1 / chances[rows], (sizes / np.maximum(samples, 1))[days[rows]])

    def _with_numbers(self, db: Connection, criterion_id: int) -> Self:
        criterion, sheet = self.criterion, self.sheet
        if criterion.kind == PAIR:
            longer = np.zeros(len(sheet), int)
            for side, ids in stored_labels.longer_sides(db).items():
                longer[self.rows(ids)] = ("a", "b", "same").index(side)
            twice = {name: self._column(each) for name, each in stored_labels.in_both_orders(db, criterion_id).items()}
            named = " and ".join(f"{side} is {run}" for side, run in samples.sides_of(db, self.newest.id).items())
            return replace(
                self, sheet=replace(sheet, longer=longer, contradicted=twice), sides=named and f"Here {named}."
            )
        numeric, numbers = all(number_in(option) is not None for option in criterion.options), None
        if numeric:
            labels = ((label, ids) for (label, _), ids in self.columns.answered.items() if label)
            numbers = self._column({n: number_in(label) or 0 for label, ids in labels for n in ids.tolist()})
        graders = sheet.grades if numeric or criterion.passing else ()
        found = {name: stored_labels.scores(db, criterion_id, name, numeric=numeric) for name in graders}
        scores = {name: self._column(each) for name, each in found.items() if each or numeric}
        return replace(self, sheet=replace(sheet, numbers=numbers, scores=scores))

    def _column(self, by_output: dict[int, float]) -> Floats:
        ids = np.fromiter((n for n in by_output if n < len(self._row_of) and self._row_of[n] >= 0), int)
        column = np.full(len(self.sheet), np.nan)
        column[self._row_of[ids]] = [by_output[n] for n in ids.tolist()]
        return column

    def _of_option(self, option: str, verdicts: dict[tuple[str, str], Ints]) -> Self:
        def answer(verdict: str) -> str:
            return verdict if (chosen := list_in(verdict)) is None else PASS if option in chosen else FAIL

        label, grades = self.sheet.label.copy(), {name: column.copy() for name, column in self.sheet.grades.items()}
        for (verdict, _), ids in self.columns.answered.items():
            if verdict:
                label[self.rows(ids)] = answer(verdict) == FAIL
        for (grader, verdict), ids in verdicts.items():
            if grader in grades and verdict not in (ABSTAIN, ERROR):
                grades[grader][self.rows(ids)] = answer(verdict) == FAIL
        votes: dict[tuple[str, str], Ints] = {}
        for (reviewer, verdict), ids in self.columns.votes.items():
            key = (reviewer, answer(verdict))
            votes[key] = np.append(votes.get(key, ids[:0]), ids)
        return replace(
            self,
            sheet=replace(self.sheet, options=(PASS, FAIL), kind=CHOICE, label=label, grades=grades),
            columns=replace(self.columns, votes=votes),
            option=option,
        )

    def contests(self, grader: str) -> Contests:
        """Between a grader and each reviewer, on the outputs that it decided and several voted on."""
        sheet, places = self.sheet, {option: n for n, option in enumerate(self.sheet.options)}
        numeric, ballots = sheet.kind == NUMBER, defaultdict[int, dict[str, float]](dict)
        for output_id, _, reviewer, verdict in self.votes():
            if (answer := number_in(verdict) if numeric else places.get(verdict)) is not None:
                ballots[int(self._row_of[output_id])][reviewer] = answer
        said = sheet.scores[grader] if numeric else np.where(sheet.grades[grader] < 0, np.nan, sheet.grades[grader])
        shared = ((row, float(said[row]), votes) for row, votes in ballots.items() if len(votes) > 1)
        return Contests((each for each in shared if not np.isnan(each[1])), ordered=numeric or sheet.ordered)

    def among_reviewers(self) -> Reviewers:
        if self.criterion.kind == NUMBER:
            return among_scorers(self.votes())
        return among_reviewers(self.sheet.options, self.sheet.ordered, self.votes())

    @property
    def newest(self) -> Run:
        return self.runs[max(self.runs)]

    @property
    def described(self) -> str:
        """What the estimates are of: the stream that was named, or else the newest run."""
        return min(self.streams, default=self.newest.name)

    def sampled(self, rows: Rows) -> Ints | Rows:
        """These rows, or all, without those of a day that is still open, unless there are no others."""
        if not (growing := [n for n, stratum in self.columns.strata.items() if stratum.is_open]):
            return rows
        among = np.arange(len(self.sheet)) if rows is None else rows
        closed = among[~np.isin(self.columns.stratum_ids[among], growing)]
        return closed if self.columns.stratum_ids[closed].any() else rows

    def left_open(self, rows: Ints | None = None) -> list[str]:
        """A sentence for each day that `sampled` leaves out."""
        if (kept := self.sampled(rows)) is None or kept is rows:
            return []
        left = present(self.columns.run_ids[np.setdiff1d(np.arange(len(self.sheet)) if rows is None else rows, kept)])
        said = "Estimates from labels leave out what is still coming into {}: a day is sampled once it has ended."
        return [said.format(self.runs[n].name) for n in left]

    @property
    def asked(self) -> bool:
        return any(self.held[run_id].asked for run_id in self.runs)

    def graders(self, name: str | None = None) -> list[str]:
        """The versions that a name stands for; with no name, those that are not retired."""
        known = list(self.sheet.grades)
        return [each for each in known if each not in self.retired] if name is None else graders_meant(name, known)

    def first_graders(self, run_id: int) -> list[str]:
        """Those that are not retired, in the order in which they came to a run."""
        strata = (stratum for _, stratum in sorted(self.columns.strata.items()) if stratum.run_id == run_id)
        met = [self.held[run_id].lead, *(name for stratum in strata for name in stratum.verdicts), *self.sheet.grades]
        return [name for name in dict.fromkeys(met) if name is not None and name in self.graders()]

    def unseen_by(self, *named: str) -> Mask:
        """The outputs whose families gave these graders no example."""
        shown = [family for name in named for family in self._shown.get(name, ())]
        return ~np.isin(self.sheet.family, shown) if shown else np.ones(len(self.sheet), bool)

    def scored_on_holdout(self, grader: str) -> bool:
        """Its figures over these outputs say how it does there."""
        if self.holdout is None:
            return False
        return bool((self.holdout & (self.sheet.label >= 0) & (self.sheet.verdicts(grader) >= 0)).any())

    def bases(self, rows: Ints | None = None) -> Counter[str]:
        """How many labels rest on a ruling, a single vote and so on."""
        bases = Counter[str]()
        for (label, basis), ids in self.columns.answered.items():
            if label and basis:
                bases[basis] += len(ids) if rows is None else int(np.isin(self.rows(ids), rows).sum())
        return bases

    def rows(self, output_ids: Ints) -> Ints:
        """Where those of these outputs that are here stand, in sampling order."""
        found = self._row_of[output_ids[output_ids < len(self._row_of)]]
        return np.sort(found[found >= 0])

    def of_run(self, run_id: int, among: Ints | None = None) -> Ints:
        run_ids = self.columns.run_ids
        return where(run_ids == run_id) if among is None else among[run_ids[among] == run_id]

    def by_run(self, among: Mask) -> dict[int, Ints]:
        """These rows, for each of the `runs`."""
        rows = where(among)
        if len(self.runs) == 1:
            return dict.fromkeys(self.runs, rows)
        rows = rows[np.argsort(self.columns.run_ids[rows], kind="stable")]
        starts = np.searchsorted(self.columns.run_ids[rows], list(self.runs))
        return dict(zip(self.runs, np.split(rows, starts[1:]), strict=True))

    def take(self, rows: Ints | None) -> Sheet:
        """The sheet of these rows or of all, divided into strata as the queue divided each of their runs."""
        sheet, run_ids = self.sheet, self.columns.run_ids
        if rows is not None and len(rows) < len(sheet):
            sheet, run_ids = sheet.take(rows), run_ids[rows]
        leads = {n: self.held[n].lead for n in present(run_ids)}
        if len(named := set(leads.values())) <= 1:
            return replace(sheet, lead=next((lead for lead in named if lead in sheet.grades), None))
        led = (np.isin(run_ids, [n for n in leads if leads[n] == lead]) for lead in named)
        column = np.select(list(led), [sheet.verdicts(lead) for lead in named])
        return replace(sheet, grades=sheet.grades | {_LEADS: column}, lead=_LEADS)

    def votes(self) -> Iterator[tuple[int, int, str, str]]:
        """Output, family, reviewer and verdict, where an output has several votes."""
        voted, again = np.zeros((2, int(self.columns.ids.max()) + 1), bool)
        for ids in self.columns.votes.values():
            again[ids] |= voted[ids]
            voted[ids] = True
        for (reviewer, verdict), ids in self.columns.votes.items():
            if not len(shared := ids[again[ids]]):
                continue
            for output_id, family in zip(
                shared.tolist(), self.sheet.family[self._row_of[shared]].tolist(), strict=True
            ):
                yield output_id, family, reviewer, verdict


def _rows_by_id(columns: stored_labels.Columns) -> Ints:
    """With -1 for an output that is not here."""
    row_of = np.full(int(columns.ids.max()) + 1, -1, np.int32)
    row_of[columns.ids] = np.arange(len(columns.ids), dtype=np.int32)
    return row_of


def _sheet(criterion: Criterion, columns: stored_labels.Columns, runs: dict[int, Run]) -> Sheet:
    options, stratum_of, row_of = criterion.answers.strata, criterion.answers.stratum, _rows_by_id(columns)
    codes: dict[str | None, int] = {option: n for n, option in enumerate(options)}
    codes |= {None: NONE, ABSTAIN: ABSTAINED, ERROR: ERRED}
    strata = {n: columns.strata[n] for n in present(columns.stratum_ids) if n}
    batches = {each: n for n, each in enumerate(sorted({stratum[:3] for stratum in strata.values()}))}

    def by_stratum(values: list[int]) -> Ints:
        table = np.full(max(strata, default=0) + 1, NONE, holding(max([len(options), *values])))
        table[list(strata)] = values
        return table[columns.stratum_ids]

    named = {name for stratum in strata.values() for name in stratum.verdicts} | {
        key[0] for key in columns.other_grades
    }
    grades = {name: by_stratum([codes[each.verdicts.get(name)] for each in strata.values()]) for name in sorted(named)}
    for (grader, verdict), ids in columns.other_grades.items():
        grades[grader][row_of[ids]] = codes[stratum_of(verdict, grader)]
    label, deferred = np.full(len(columns.ids), NONE, holding(len(options))), np.zeros(len(columns.ids), bool)
    for (option, _), ids in columns.answered.items():
        label[row_of[ids]], deferred[row_of[ids]] = codes[option and stratum_of(option)], option is None
    batch = by_stratum([batches[stratum[:3]] for stratum in strata.values()])
    names = [_batch_name(each, batches, runs) for each in batches]
    arrays = (columns.families, batch, names, label, deferred, grades)
    picked = _marked(columns.picked, columns) if len(columns.picked) else None
    sheet = Sheet(options, criterion.ordered, *arrays, None, kind=criterion.kind, range=criterion.range, picked=picked)
    return replace(sheet, packed=_marked(columns.packed, columns)) if len(columns.packed) else sheet


def _marked(output_ids: Ints, columns: stored_labels.Columns) -> Mask:
    if not len(output_ids):
        return np.zeros(len(columns.ids), bool)
    by_id = np.zeros(int(max(columns.ids.max(), output_ids.max())) + 1, bool)
    by_id[output_ids] = True
    return by_id[columns.ids]


def _batch_name(batch: tuple[int, int, bool], batches: Collection[tuple[int, int, bool]], runs: dict[int, Run]) -> str:
    of_run = sorted({each[1] for each in batches if each[0] == batch[0]})
    name = f"run {runs[batch[0]].name}"
    if not batch[2] and (*batch[:2], True) in batches:
        name += " (inherited labels aside)"
    return name if len(of_run) == 1 else f"import {of_run.index(batch[1]) + 1} of {name}"


class Weights:
    def __init__(self, outputs: Outputs) -> None:
        self.strata: list[dict[str, Json]] = []
        asked, ids, weights = (outputs.sheet.batch >= 0) | (outputs.sheet.label >= 0), [], []
        for run_id, rows in outputs.by_run(asked).items():
            sample = sample_of(sheet := outputs.take(rows), sheet.lead)
            ids.append(outputs.columns.ids[rows[sample.used]])
            weights.append(sample.weight_of(sample.used))
            named = {"criterion": outputs.name, "run": outputs.runs[run_id].name}
            self.strata += [named | each for each in sample.strata()]
        order = np.argsort(unsorted := np.concatenate(ids, dtype=np.int64))
        self._ids, self._weights = unsorted[order], np.concatenate(weights)[order]

    def of(self, output_id: int) -> float:
        """Zero for a label outside the sample."""
        place = self._ids.searchsorted(output_id)
        return float(self._weights[place]) if place < len(self._ids) and self._ids[place] == output_id else 0
