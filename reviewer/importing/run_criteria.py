"""A run's criteria while it is being imported: the rubric's, and those that its records bring."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

from evaldocket.formats.scores import SCORE
from evaldocket.importing.verdicts import Tally
from evaldocket.rubrics.checks.findings import FINDING_PREFIX
from evaldocket.rubrics.contract.criteria import (
    ABSTAIN,
    DEFAULT_CRITERION,
    FAIL,
    PASS,
    RESERVED,
    Criterion,
    finding_criterion,
    fold,
    is_missing,
    name_key,
    pair_criterion,
)
from evaldocket.rubrics.contract.kinds import NUMBER, number_in
from evaldocket.rubrics.errors import RecordError
from evaldocket.rubrics.record import Grade, Record
from evaldocket.store.groups.catalog import RunCriterion

if TYPE_CHECKING:
    from evaldocket.rubrics.contract.rubric import Rubric

Tallies: TypeAlias = dict[tuple[str, str], Tally]  # By a criterion's `name_key` and version.


class RunCriteria:
    def __init__(
        self, rubric: "Rubric | None", held: Sequence[RunCriterion] = (), tallies: Tallies | None = None
    ) -> None:
        current = [each for each in held if each.current]
        written = (
            rubric.criteria
            if rubric
            else [each.criterion for each in current if each.asked and each.criterion.question]
        )
        self._written = list(written)
        self._held = {name_key(each.criterion.id) for each in current}
        self._known = {name_key(c.id): c for c in [*(each.criterion for each in current), *written]}
        self._tallies = {} if tallies is None else tallies
        self.met: dict[str, Tally] = {}  # By `name_key`.
        self.leads: dict[str, str] = {}
        self._of_pairs = False

    def check(self, record: Record, *, joins: bool = False) -> None:
        """A log may bring new options. Labels that join stored outputs may not: there, a new one is a slip."""
        for grade in record.grades:
            if grade.criterion.startswith(FINDING_PREFIX):
                raise RecordError(
                    f'"{grade.criterion}" is a finding, which only reviewers answer. Rename the criterion.'
                )
            self._spell_out(grade)
        for vote in record.votes:
            is_finding = vote.criterion.startswith(FINDING_PREFIX)
            criterion = finding_criterion(vote.criterion) if is_finding else self._known.get(name_key(vote.criterion))
            if criterion is None or not (criterion.question or (joins and name_key(criterion.id) in self._held)):
                criterion = Criterion(vote.criterion)
                if fold(vote.verdict) not in RESERVED:
                    continue
            if criterion.vote(vote.verdict) is None and not is_missing(vote.verdict):
                raise RecordError(
                    f'the vote "{vote.verdict}" by "{vote.reviewer}" is not an option of "{criterion.id}". '
                    f"Use {criterion.answers.wanted}, cant_tell."
                    + " To read numbers as pass or fail, give --threshold."
                    * vote.verdict[:1].isdecimal()
                )

    def _spell_out(self, grade: Grade) -> None:
        """A tool's bare score has only the verdict that its reader guessed, and the rubric may say what it means."""
        criterion, score = self._known.get(name_key(grade.criterion)), grade.extras.get(SCORE)
        if criterion and criterion.renamed and not criterion.takes_scores and type(score) in (int, float):
            guessed = grade.verdict in (ABSTAIN, PASS, FAIL) and criterion.answers.parse(grade.verdict) is None
            if guessed and fold(str(score)) in dict(criterion.renamed):
                grade.verdict = fold(str(score))

    def learn(self, record: Record) -> None:
        if record.versus:
            self._of_pairs = True
            for name in (*(each.criterion for each in record.grades), *(each.criterion for each in record.votes)):
                self._meet(name).of_pairs = True
        for grade in record.grades:
            self.leads.setdefault(name_key(grade.criterion), grade.grader)
            self._meet(grade.criterion).add_grade(grade.grader, grade.verdict)
        for vote in record.votes:
            self._meet(vote.criterion).add_vote(vote.verdict)

    def is_no_vote(self, name: str, written: str) -> bool:
        """Whether a vote is known, before the options are settled, to be a spelling of "missing"."""
        return is_missing(written) and (self._known.get(name_key(name)) or Criterion(name)).vote(written) is None

    def mean_the_same(self, name: str, one: str, other: str) -> bool:
        criterion = self._known.get(name_key(name)) or Criterion(name)
        same_number = number_in(one) is not None and number_in(one) == number_in(other)
        return same_number or criterion.grade(one) == criterion.grade(other) != "error"

    def settle(self, from_logs: dict[str, Criterion]) -> tuple[list[Criterion], list[Criterion]]:
        """The criteria to ask, and those only to keep. `from_logs` has those with settled options, by `name_key`."""
        others = []
        for key, criterion in self._known.items():
            if not criterion.question:
                criterion = from_logs.get(key, criterion)
            if criterion not in self._written:
                others.append(criterion)
        written = [
            replace(each, thirds=self.met[key].thirds)
            if each.kind == NUMBER and (key := name_key(each.id)) in self.met
            else each
            for each in self._written
        ]
        default = pair_criterion() if self._of_pairs else Criterion(DEFAULT_CRITERION)
        asked = written or [each for each in others if not each.question] or [default]
        return asked, [each for each in others if each not in asked]

    def _meet(self, name: str) -> Tally:
        if (key := name_key(name)) not in self.met:
            is_finding = name.startswith(FINDING_PREFIX)
            criterion = finding_criterion(name) if is_finding else self._known.setdefault(key, Criterion(name))
            self.met[key] = self._tallies.setdefault((key, criterion.version), Tally(criterion))
        return self.met[key]
