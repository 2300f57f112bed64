"""Weak slices that nobody named: where a grader errs, where people fail the system, and where checks do."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evaldocket.calibrating.agreement import no_such_grader
from evaldocket.calibrating.conditions import conditions_on
from evaldocket.calibrating.sheets import Outputs
from evaldocket.measure.figure import Figure
from evaldocket.measure.learning import search
from evaldocket.measure.sampling import sample_of
from evaldocket.measure.sheet import NONE, Floats, Ints, Mask
from evaldocket.rubrics.contract.kinds import Number
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.values import Json
from evaldocket.store.engine.database import Connection, Store
from evaldocket.store.groups import catalog
from evaldocket.store.queries import cases, samples
from evaldocket.store.queries.selection import Selection

MOST = 5000  # Outputs in one search.
_CODES, _FEWEST = 5, 10  # The codes that are searched by themselves, and the outputs that one needs.
GRADER, LABELS, FINDINGS = "grader", "labels", "findings"


@dataclass(frozen=True, eq=False)
class Trouble:
    """Something that goes wrong on some outputs, and a fair sample of outputs to look for it in."""

    about: str
    criterion: str | None
    grader: str | None
    ids: Ints
    family: Ints
    bad: Mask
    weight: Floats
    code: str | None = None

    @property
    def families(self) -> int:
        return len(np.unique(self.family))

    def names(self) -> dict[str, Json]:
        return {"about": self.about, "criterion": self.criterion, "grader": self.grader, "code": self.code}


@dataclass(frozen=True)
class Found:
    filter: Filter
    n: int  # Like the figures, of the half that confirmed it.
    rate: Figure
    rest: Figure

    def to_json(self) -> dict[str, Json]:
        return {"filter": str(self.filter), "n": self.n, "rate": self.rate.to_json(), "rest": self.rest.to_json()}


@dataclass(frozen=True)
class Discovery:
    run: str
    searched: list[tuple[Trouble, list[Found]]]

    def to_json(self) -> dict[str, Json]:
        return {
            "run": self.run,
            "found": [each.to_json() | trouble.names() for trouble, found in self.searched for each in found],
            "searched": [
                each.names() | {"outputs": len(each.ids), "families": each.families} for each, _ in self.searched
            ],
        }


def discover(store: Store, chosen: Filter, grader: str | None) -> Discovery:
    """With a grader, only its mistakes. With a criterion, no findings. The holdout is never searched."""
    with store.read() as db:
        run = catalog.find_run(db, next(iter(chosen.values("run")), None))
        within = chosen.without("run").plus("run", run.name)
        shown = (within if len(catalog.list_runs(db)) > 1 else chosen.without("run")).without("criterion")
        troubles = [
            trouble
            for outputs in Outputs.each(db, Selection(db, within), by_option=True)
            if outputs.held[run.id].current and (outputs.asked or outputs.bases())
            for trouble in _of_criterion(outputs, grader)
        ]
        if grader and not troubles:
            raise no_such_grader(grader)
        if not grader and not chosen.values("criterion"):
            troubles += _of_findings(db, within)
        ids = sorted({n for trouble in troubles for n in trouble.ids.tolist()})
        known = conditions_on(case for n in range(0, len(ids), 200) for case in cases.each(db, ids[n : n + 200]))
    tested = []
    for trouble in troubles:
        holds = known.holds[[known.row_of[n] for n in trouble.ids.tolist()]]
        # A check reads the output, so a condition on that would only say the check again.
        handicaps = np.where(known.on_output * (trouble.about == FINDINGS), np.inf, known.handicaps)
        tested.append(search.tested(search.Table(holds, handicaps, trouble.family, trouble.bad, trouble.weight)))

    def found(each: search.Tested) -> Found:
        terms = Filter(tuple(known.terms[n] for n in each.terms))
        return Found(shown + terms, each.rate.n, each.rate.figure(), each.rest.figure())

    kept = ([found(each) for each in strong] for strong in search.survivors(tested))
    return Discovery(run.name, list(zip(troubles, kept, strict=True)))


def _of_criterion(outputs: Outputs, only: str | None) -> Iterator[Trouble]:
    """Only labels of the sample: hunted ones would invent slices."""
    asked, title = (outputs.sheet.batch != NONE) | (outputs.sheet.label >= 0), outputs.name
    title += f": {outputs.option}" if outputs.option else ""
    people = [None] if only is None and outputs.sheet.passing is not None and not outputs.option else []
    for grader in [*outputs.graders(only), *people]:
        rows = np.flatnonzero(asked & outputs.unseen_by(grader or ""))
        sheet = outputs.take(rows)
        sample = sample_of(sheet, grader or sheet.lead)
        if grader is None:
            used, bad = sample.used, sheet.label != sheet.passing
        elif isinstance(kind := outputs.criterion.answers, Number) and sheet.numbers is not None:
            gap = np.abs(sheet.scores[grader] - sheet.numbers)
            used, bad = sample.used & ~np.isnan(gap), gap > kind.tolerance + 1e-9
        else:
            used, bad = sample.used & (sample.verdict >= 0), sample.verdict != sheet.label
        kept = np.flatnonzero(used)[:MOST]
        columns = (outputs.columns.ids[rows][kept], sheet.family[kept], bad[kept], sample.weight[kept])
        yield Trouble(GRADER if grader else LABELS, title, grader, *columns)


def _of_findings(db: Connection, within: Filter) -> Iterator[Trouble]:
    """Any finding, and then each of the commonest codes, since each may have a cause of its own."""
    family = samples.any_outputs(db, Selection(db, within.plus("is", "unanswered", negated=True)), MOST)
    ids, by_code = np.array(list(family), int), samples.failing(db, list(family))
    common = sorted((code for code in by_code if len(by_code[code]) >= _FEWEST), key=lambda code: -len(by_code[code]))
    for code in [None, *common[:_CODES]] if len(by_code) > 1 else by_code:
        bad = np.isin(ids, by_code[code] if code else np.concatenate(list(by_code.values())))
        yield Trouble(FINDINGS, None, None, ids, np.array(list(family.values())), bad, np.ones(len(ids)), code)
