"""A run's failures by code, the causes that explain them, and which one to shrink next."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from evaldocket.results import Model
from evaldocket.rubrics.checks.expressions import Where
from evaldocket.rubrics.checks.findings import Failure
from evaldocket.rubrics.filters import FilterError
from evaldocket.rubrics.record import Record
from evaldocket.store.database import Connection, Store
from evaldocket.store.queries import cases, samples, selection
from evaldocket.store.shrinks import Cause

MOST_CAUSES = 5  # Shrinks of one code, where no number is asked for.
_PATIENCE = 2
_LENDERS = 200


@dataclass(frozen=True)
class Job:
    output_id: int
    record: Record
    failure: Failure


class CauseSummary(Model):
    """A condition on the input, and how many failures it explains."""

    code: str
    pointer: str
    condition: str  # CEL over `input`.
    explains: int
    passing: int  # Outputs that satisfy it, and do not have the failure.


def satisfying(db: Connection, run_id: int, condition: str) -> set[int]:
    with suppress(FilterError):  # CEL cannot read every value, such as a NUL.
        return set(selection.matching(db, condition, [run_id]))
    return set()


@dataclass
class CauseCounts:
    """A run's failures, and the causes found for them so far."""

    store: Store
    run_id: int
    codes: list[str]  # The most severe first.
    grader: str | None = None  # With one, the code is a criterion, and the failures are what it failed.
    causes: dict[tuple[Failure, str], Cause] = field(default_factory=dict)  # By failure and condition.

    def __post_init__(self) -> None:
        with self.store.read() as db:
            self._failing = {code: samples.with_code(db, self.run_id, code, self.grader) for code in self.codes}
            self._answered = samples.answered(db, self.run_id)
            self.inputs = [case.record.input for case in cases.each(db, self._answered[:_LENDERS])]
        self._explained: dict[str, set[tuple[int, str]]] = {code: set() for code in self.codes}
        self._tried: dict[str, set[int]] = {code: set() for code in self.codes}  # Families.
        self._fruitless = Counter[str]()  # Shrinks that gave no cause.

    @property
    def unexplained(self) -> Counter[str]:
        return Counter({code: len(self._failing[code].keys() - self._explained[code]) for code in self.codes})

    def families(self, code: str) -> int:
        return len(set(self._failing[code].values()))

    def add(self, job: Job, matters: dict[str, str], terms: list[str]) -> Cause | None:
        """Terms that no failure meets are accidents of the shrink. Then only those that its original meets are kept."""
        (code, place), condition = job.failure, " && ".join(terms) or "true"
        failing = {n for n, its in self._failing[code] if its == place}
        with self.store.read() as db:
            if not (matching := satisfying(db, self.run_id, condition)) & failing and failing:
                if not (condition := " && ".join(term for term in terms if Where(term).holds(job.record))):
                    return None
                matching = satisfying(db, self.run_id, condition)
        passing = matching.intersection(self._answered) - failing
        if passing and len(passing) == len(set(self._answered) - failing) and matching >= failing:
            return None  # What holds of every output, failing or not, explains nothing.
        self._fruitless[code] -= 1
        self._explained[code] |= {(n, place) for n in matching & failing}
        cause = Cause(condition, matters, len(matching & failing), len(failing), len(passing))
        self.causes.setdefault((job.failure, condition), cause)
        return cause

    def next(self, code: str, most: int | None) -> Job | None:
        """The smallest that no cause explains, from a new family. Where `most` is asked for, explained ones follow."""
        if len(self._tried[code]) >= (most or MOST_CAUSES) or (not most and self._fruitless[code] >= _PATIENCE):
            return None
        for output_id, place in sorted(self._failing[code], key=self._explained[code].__contains__):
            family = self._failing[code][output_id, place]
            if family not in self._tried[code] and (most or (output_id, place) not in self._explained[code]):
                with self.store.read() as db:
                    (case,) = cases.load(db, [output_id])
                self._tried[code].add(family)
                self._fruitless[code] += 1
                return Job(case.id, case.record, Failure(code, place))
        return None

    def listed(self) -> list[CauseSummary]:
        """The most severe code first, and then the cause that explains most."""
        found = [CauseSummary(**failure._asdict(), **cause._asdict()) for (failure, _), cause in self.causes.items()]
        return sorted(found, key=lambda each: (self.codes.index(each.code), -each.explains))
