"""A run's criteria while it is being imported: the rubric's, and those that its records bring."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rubrics.criteria import DEFAULT_CRITERION, FINDING_PREFIX, RESERVED, Criterion, fold, name_key, options_from
from rubrics.errors import DocketError, RecordError
from rubrics.findings import finding_criterion
from rubrics.record import Record
from store.catalog import RunCriterion

if TYPE_CHECKING:
    from rubrics.rubric import Rubric

MAX_OPTIONS = 50  # More different verdicts than this are scores or free text, not answers to choose from.


class RunCriteria:
    def __init__(self, rubric: "Rubric | None", held: Sequence[RunCriterion] = ()) -> None:
        current = [each for each in held if each.current]
        written = (
            rubric.criteria
            if rubric
            else [each.criterion for each in current if each.asked and each.criterion.question]
        )
        self._written = list(written)
        self._held = {name_key(each.criterion.id) for each in current}
        self._known = {name_key(c.id): c for c in [*(each.criterion for each in current), *written]}
        self._met: dict[str, dict[str, None]] = {}  # Each log criterion's verdicts, in the order met.
        self.leads: dict[str, str] = {}

    def check(self, record: Record, *, joins: bool = False) -> None:
        """A log may bring new options. Labels that join stored outputs may not: there, a new one is a slip."""
        for grade in record.grades:
            if grade.criterion.startswith(FINDING_PREFIX):
                raise RecordError(
                    f'"{grade.criterion}" is a finding, which only reviewers answer. Rename the criterion.'
                )
        for vote in record.votes:
            is_finding = vote.criterion.startswith(FINDING_PREFIX)
            criterion = finding_criterion(vote.criterion) if is_finding else self._known.get(name_key(vote.criterion))
            if criterion is None or not (criterion.question or (joins and name_key(criterion.id) in self._held)):
                criterion = Criterion(vote.criterion)
                if fold(vote.verdict) not in RESERVED:
                    continue
            if criterion.vote(vote.verdict) is None:
                raise RecordError(
                    f'the vote "{vote.verdict}" by "{vote.reviewer}" is not an option of "{criterion.id}". '
                    f"Use one of: {', '.join(criterion.options)}, cant_tell."
                    + " To read numbers as pass or fail, give --threshold."
                    * vote.verdict[:1].isdecimal()
                )

    def learn(self, record: Record) -> None:
        for grade in record.grades:
            self.leads.setdefault(self._meet(grade.criterion, grade.verdict), grade.grader)
        for vote in record.votes:
            if not vote.criterion.startswith(FINDING_PREFIX):
                self._meet(vote.criterion, vote.verdict)

    def mean_the_same(self, name: str, one: str, other: str) -> bool:
        criterion = self._known.get(name_key(name)) or Criterion(name)
        return criterion.grade(one) == criterion.grade(other) != "error"

    def settle(self, in_store: dict[str, Criterion]) -> tuple[list[Criterion], list[Criterion]]:
        """The criteria to ask, and those only to keep. `in_store` has the log criteria of all runs, by `name_key`."""
        others = []
        for key, criterion in self._known.items():
            if key in self._met:
                earlier = in_store.get(key, Criterion(criterion.id, options=()))
                criterion = Criterion(earlier.id, options=options_from(self._met[key], earlier.options))
            if criterion not in self._written:
                others.append(criterion)
        asked = self._written or [each for each in others if not each.question] or [Criterion(DEFAULT_CRITERION)]
        return asked, [each for each in others if each not in asked]

    def _meet(self, name: str, verdict: str) -> str:
        key = name_key(name)
        criterion = self._known.get(key) or self._known.setdefault(key, Criterion(name))
        if not criterion.question:
            met = self._met.setdefault(key, {})
            met[verdict] = None
            if len(met) > MAX_OPTIONS and len(set(map(fold, met))) > MAX_OPTIONS:
                raise DocketError(
                    f'"{name}" has over {MAX_OPTIONS} different verdicts, such as "{verdict}", so they are scores or '
                    "free text. Map a column that holds the decision, or name its options in a rubric."
                )
        return key
