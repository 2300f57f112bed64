"""The calibration report: how far to trust a grader, a run's true pass rate, and where to label next."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from evaldocket.context import Context
from evaldocket.reports.agreement import FEWEST_TO_RANK, NO_VALUE, in_part, no_such_grader, parts_of
from evaldocket.reports.holdout import after_scoring
from evaldocket.reports.labels import Outputs
from evaldocket.reports.trust import Trust, sampled_rows, trust_in
from evaldocket.results import AsObject, Caveats, Hidden, Model, Result, Slice, computed
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.kinds import NUMBER
from evaldocket.rubrics.policy import trust_bars
from evaldocket.rubrics.rubric_keys import TrustEntry
from evaldocket.stats.agreement import Comparison
from evaldocket.stats.confusion import labels_to_reach
from evaldocket.stats.estimate import Estimate
from evaldocket.stats.rates import below, discoveries, rate
from evaldocket.stats.sampling import sample_of
from evaldocket.stats.sheet import ABSTAINED, ERRED, NONE, Ints, where
from evaldocket.store import catalog, graders, names, splits
from evaldocket.store.database import Store
from evaldocket.store.queries import counts, labels
from evaldocket.store.queries.selection import Selection

ENOUGH = 10  # Labels, under which a slice is named as having too few.
WIDTH = 0.1  # Of the pass rate's interval, which the plan for more labels aims at.


class SliceAccuracy(Model):
    """A grader's accuracy on one slice, and whether it is below the bar."""

    slice: Slice
    filter: Hidden[Filter]
    labels: int
    families: Hidden[int]  # Of those labels.
    accuracy: Estimate
    p_value: float | None
    weak: bool = False

    @computed
    def too_few(self) -> bool:
        return not self.weak and (self.p_value is None or self.labels < ENOUGH)

    @property
    def can_be_ranked(self) -> bool:
        return not self.too_few and self.families >= FEWEST_TO_RANK


class GraderCalibration(Model):
    """One grader on one criterion: its trust, the true pass rate, and its weak slices."""

    criterion: str
    grader: str
    run: str
    filter: Hidden[Filter]
    pass_rate: Estimate
    graders_pass_rate: Estimate
    abstained: int
    errors: int
    bases: Counter[str]
    wanted_width: float
    more_labels: int | None  # None where labelling the whole run would not reach the width.
    trust: Trust
    ceiling: Estimate  # Alpha among reviewers.
    accuracy_bar: float
    slices: list[SliceAccuracy]
    difficulty: list[SliceAccuracy]
    option: str | None  # For one option of several.

    @computed
    def labels_to_settle(self) -> int | None:
        """About how many more labels would make the grader trusted or not, if its figures held."""
        return outlook.more_labels if (outlook := self.trust.outlook) else None

    @property
    def key(self) -> tuple[str, str | None, str | None]:
        return self.criterion, self.option, self.grader

    @property
    def title(self) -> str:
        return f"{self.criterion}: {self.option}" if self.option else self.criterion

    @property
    def ranked(self) -> list[SliceAccuracy]:
        """The slices that have enough cases, the weak ones first and each kind from its lowest accuracy."""
        enough = (part for part in self.slices if part.can_be_ranked)
        return sorted(enough, key=lambda part: (not part.weak, part.accuracy.value or 0))


class CalibrationResult(Result):
    """Whether each grader can be trusted, and where more labels are needed."""

    graders: list[GraderCalibration]
    retired: list[str]
    caveats: Caveats
    holdout: AsObject[splits.Holdout | None]


def calibrate(
    store: Store,
    chosen: Filter,
    grader: str | None,
    by: Sequence[str],
    width: float = WIDTH,
    who: str | None = None,
    *,
    shown: Callable[[list[GraderCalibration]], GraderCalibration | None] | None = None,
    looks: bool = True,
) -> CalibrationResult:
    """The pass rate is of the filter's run, or else the newest that the grader graded. Trust draws on every run.

    A front that shows one grader says which with `shown`. Only that one is logged as a look at the holdout.
    One that says no to `looks` must show nothing of a grader that has yet to be scored there.
    """
    with store.read() as db:
        runs = [run for name in chosen.values("run") for run in catalog.find_runs(db, name)]
        named = [run.id for run in runs]
        stream = next((run.stream for run in runs if run.stream in chosen.values("run")), None)
        slices = dict(labels.slice_members(db, name) for name in by or counts.likely_slices(db))
        difficulty, chosen, found = labels.by_difficulty(db), chosen.without("run"), []
        scored, retired, left_open = set[tuple[str, str]](), set[str](), set[str]()
        for outputs in Outputs.each(db, Selection(db, chosen, counting=True), by_option=True):
            scope = chosen.without("criterion").plus("criterion", outputs.name)
            retired |= outputs.retired & outputs.sheet.grades.keys()
            for name in outputs.graders(grader):
                graded = set(outputs.columns.run_ids[outputs.sheet.verdicts(name) != NONE].tolist())
                run_id = max(graded.intersection(named or graded), default=None)
                if run_id and outputs.held[run_id].current:
                    bars = trust_bars(catalog.rubric_description(db, run_id), outputs.criterion.id)
                    rows = where(np.isin(outputs.columns.run_ids, named if stream else [run_id]))
                    run, subject = stream or outputs.runs[run_id].name, _Subject(outputs, name, scope, bars)
                    found.append(subject.calibrated(run, outputs.sampled(rows), slices, difficulty, width))
                    left_open.update(outputs.left_open(rows))
                    scored.update([(outputs.name, name)] * outputs.scored_on_holdout(name))
        if grader and not found:
            raise no_such_grader(grader)
        found.sort(key=lambda each: not each.trust.runs)  # Those with evidence first.
        unfinished = counts.unfinished(db) + sorted(left_open)
    if shown:
        scored &= {(one.criterion, one.grader)} if (one := shown(found)) else set()
    looked = after_scoring(store, {name for _, name in scored if looks}, "calibration", who)
    return CalibrationResult(
        graders=found, retired=sorted(retired), caveats=unfinished + looked.warnings, holdout=looked.holdout
    )


class _Subject:
    def __init__(self, outputs: Outputs, grader: str, chosen: Filter, bars: TrustEntry) -> None:
        self._outputs, self._grader, self._filter, self._bars = outputs, grader, chosen.plus("grader", grader), bars
        self._trust = trust_in(outputs, grader, bars)

    def calibrated(
        self,
        run: str,
        rows: Ints,
        slices: dict[str, dict[str, Ints]],
        difficulty: dict[str, dict[str, Ints]],
        width: float,
    ) -> GraderCalibration:
        outputs = self._outputs
        sheet = outputs.take(rows)
        verdicts, found = sheet.verdicts(self._grader), Comparison(sample_of(sheet, self._grader))
        true, decided = found.pass_rate(), verdicts >= 0
        own = Estimate.undefined(true.reason if sheet.passing is None else "the grader decided none")
        if sheet.passing is not None and decided.any():
            weights = outputs.grade_weights(self._grader, rows[decided])
            own = rate(sheet.family[decided], verdicts[decided] == sheet.passing, weights).figure()
        more = None if true.value is None else labels_to_reach(found.whole_table, width)
        parts = list(self._parts(slices))
        tested = [part for part in parts if part.p_value is not None]
        weak = {
            part.slice
            for part, flagged in zip(tested, discoveries([p.p_value or 0 for p in tested]), strict=True)
            if flagged
        }
        return GraderCalibration(
            criterion=outputs.name,
            grader=self._grader,
            run=run,
            filter=self._filter.plus("run", run),
            pass_rate=true,
            graders_pass_rate=own,
            abstained=int((verdicts == ABSTAINED).sum()),
            errors=int((verdicts == ERRED).sum()),
            bases=outputs.bases(rows),
            wanted_width=width,
            more_labels=more and min(more, int(((sheet.label == NONE) & (sheet.batch != NONE)).sum())),
            trust=self._trust,
            ceiling=outputs.among_reviewers().alpha,
            accuracy_bar=self._bars.accuracy,
            slices=sorted(
                (part._replace(weak=part.slice in weak) for part in parts),
                key=lambda part: (part.p_value is None, part.p_value),
            ),
            difficulty=[part for part in self._parts(difficulty) if part.slice[1] is not NO_VALUE],
            option=outputs.option,
        )

    def _parts(self, slices: dict[str, dict[str, Ints]]) -> Iterator[SliceAccuracy]:
        outputs, evidence = self._outputs, np.zeros(len(self._outputs.sheet), bool)
        # To find where a grader is weak, train and dev serve as well as the holdout.
        evidence[sampled_rows(outputs, self._grader, outputs.unseen_by(self._grader))[0]] = True
        for name, members in slices.items() if outputs.criterion.kind != NUMBER else ():
            for part, rows in parts_of(name, members, len(evidence), outputs.rows):
                sample = sample_of(outputs.take(rows[evidence[rows]]), self._grader)
                found, labels = Comparison(sample), int(sample.labels.sum())
                p_value = below(agreeing, self._bars.accuracy) if (agreeing := found.agreeing()) else None
                yield SliceAccuracy(
                    slice=part,
                    filter=in_part(self._filter, part),
                    labels=labels,
                    families=len(np.unique(sample.sheet.family[sample.used])),
                    accuracy=found.accuracy(),
                    p_value=p_value,
                )


# Retiring a grader, and bringing it back. Its grades stay, and only a command that names it still shows them.


def retire(context: Context, reason: str, *, retire: str | None, restore: str | None) -> None:
    for name, back in ((retire, False), (restore, True)):
        if name is not None:
            with context.store.write() as db:
                named = names.find_graders(db, name)
                graders.retire(db, context.who, named, reason, restore=back)
            context.warn(f"{'Brought back' if back else 'Retired'} {', '.join(named)}.")
