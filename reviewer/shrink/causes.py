"""A run's failures by code, the causes that explain them, and which one to shrink next."""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from evaldocket.results import Model
from evaldocket.rubrics.checks.expressions import Where
from evaldocket.rubrics.checks.findings import Failure
from evaldocket.rubrics.filters import FilterError
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import any_position, as_text, pointer, walk
from evaldocket.store.database import Connection, Store
from evaldocket.store.queries import cases, samples, selection
from evaldocket.store.shrinks import Cause

MOST_CAUSES = 5  # Shrinks of one code, where no number is asked for.
_PATIENCE = 2
_LENDERS = 200
_LOOKS = 200  # For a valid input, among a code's smallest failures.
_ALIKE = 0.8  # The share of their words that two inputs must have in common to be nearly the same.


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


class Skipped(Model):
    """A failure that was not shrunk, as its input is nearly the same as one that was."""

    code: str
    pointer: str
    id: str | None
    like: str | None


def _words(record: Record) -> set[tuple[str, str]]:
    """Each word of the input, with the field that it is in."""
    return {
        (any_position(pointer(path)), word)
        for path, item in walk(record.input)
        if not isinstance(item, dict | list)
        for word in re.findall(r"\w+|[^\w\s]", as_text(item).casefold()) or [""]
    }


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
        self._alone: list[tuple[Job, set[tuple[str, str]]]] = []
        self.skipped: dict[tuple[int, Failure], Skipped] = {}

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

    def next(self, code: str, most: int | None, wanted: Callable[[Job], bool] = lambda job: True) -> Job | None:
        """The smallest that no cause explains, from a new family. Where `most` is asked for, explained ones follow.

        Otherwise, one is skipped if it is nearly the same as one whose shrink explained no other failure.
        """
        if len(self._tried[code]) >= (most or MOST_CAUSES) or (not most and self._fruitless[code] >= _PATIENCE):
            return None
        unwanted = 0
        for output_id, place in sorted(self._failing[code], key=self._explained[code].__contains__):
            family, failure = self._failing[code][output_id, place], Failure(code, place)
            if family in self._tried[code] or (output_id, failure) in self.skipped:
                continue
            if not most and (output_id, place) in self._explained[code]:
                break
            with self.store.read() as db:
                (case,) = cases.load(db, [output_id])
            if not wanted(job := Job(case.id, case.record, failure)):
                if (unwanted := unwanted + 1) >= _LOOKS:
                    break
            elif not most and (like := self._like(job)):
                self.skipped[output_id, failure] = Skipped(id=job.record.id, like=like.record.id, **failure._asdict())
            else:
                self._tried[code].add(family)
                self._fruitless[code] += 1
                return job
        return None

    def stands_alone(self, job: Job) -> None:
        """This failure was shrunk, and that explained no other. One that is nearly the same would fare no better."""
        self._alone.append((job, _words(job.record)))

    def _like(self, job: Job) -> Job | None:
        own = _words(job.record)
        alike = (each for each, its in self._alone if len(own & its) >= _ALIKE * len(own | its))
        return next((each for each in alike if each.failure == job.failure), None)

    def listed(self) -> list[CauseSummary]:
        """The most severe code first, and then the cause that explains most."""
        found = [CauseSummary(**failure._asdict(), **cause._asdict()) for (failure, _), cause in self.causes.items()]
        return sorted(found, key=lambda each: (self.codes.index(each.code), -each.explains))
