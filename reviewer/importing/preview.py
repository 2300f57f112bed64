"""What an import would add, for --dry-run."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from evaldocket.importing.survey import Survey
from evaldocket.rubrics.checks.findings import Finding
from evaldocket.rubrics.contract.criteria import ERROR, fold, is_number, name_key
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import Json


@dataclass
class Preview:
    runs: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    grades: dict[str, dict[str, Counter[str]]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(Counter))
    )
    votes: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    codes: Counter[str] = field(default_factory=Counter)
    first: dict[str, Json] | None = None

    def __post_init__(self) -> None:
        self._written_votes = Counter[tuple[str, str, str]]()

    def count(self, record: Record, findings: list[Finding], is_new: bool) -> None:
        """The text of an output that is stored already is not shown: it may be the holdout's."""
        if self.first is None:
            self.first = {
                key: value
                for key, value in record.to_json().items()
                if is_new or key in ("run", "id", "grades", "votes")
            }
        tally = self.runs[record.run or ""]
        if record.shrunk_from is not None:
            tally["shrink steps"] += 1
            return
        tally.update(
            [
                "new outputs" if is_new else "stored already",
                *{record.stop} - {"complete"},
                *["with gold"] * (record.gold is not None),
            ]
        )
        for grade in record.grades:
            self.grades[grade.criterion][grade.grader][grade.verdict] += 1
        for vote in record.votes:
            self._written_votes[vote.criterion, vote.reviewer, vote.verdict] += 1
        self.codes.update({each.property.code for each in findings})

    def match_options(self, survey: Survey) -> None:
        """Turn the verdicts as written into those that would be stored."""
        tallies = {key: tally for (key, _), tally in survey.tallies.items()}
        for name, by_grader in self.grades.items():
            tally = tallies[name_key(name)]
            for grader, written in by_grader.items():
                by_grader[grader], scored = Counter(), grader in tally.on_a_scale
                for text, times in written.items():
                    by_grader[grader][ERROR if scored and is_number(fold(text)) else tally.criterion.grade(text)] += (
                        times
                    )
        for (name, reviewer, text), times in self._written_votes.items():
            if tallies[name_key(name)].criterion.vote(text):
                self.votes[name][reviewer] += times
