"""What an import would add, for --dry-run."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Self

from reviewer.importing.survey import Survey
from rubrics.criteria import name_key
from rubrics.values import Json


@dataclass
class Preview:
    runs: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    grades: dict[str, dict[str, Counter[str]]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(Counter))
    )
    votes: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    codes: Counter[str] = field(default_factory=Counter)
    first: dict[str, Json] | None = None

    @classmethod
    def of(cls, survey: Survey, *, hidden: bool) -> Self:
        """Text that came from the store is `hidden`: it may be the holdout's."""
        preview = cls()
        criteria = {
            name: {name_key(c.id): c for group in run.criteria.settle({}) for c in group}
            for name, run in survey.runs.items()
        }
        for item, is_new in (pair for batch in survey.batches() for pair in batch):
            record, run = item.record, item.identity[0]
            preview.first = preview.first or {
                key: value
                for key, value in record.to_json().items()
                if not hidden or key in ("run", "id", "grades", "votes")
            }
            counted = (
                "shrink steps" if record.shrunk_from is not None else "new outputs" if is_new else "stored already"
            )
            preview.runs[run].update(
                [counted, *([record.stop] * (record.stop != "complete")), *(["with gold"] * (record.gold is not None))]
            )
            if record.shrunk_from is None:
                for grade in record.grades:
                    preview.grades[grade.criterion][grade.grader][
                        criteria[run][name_key(grade.criterion)].grade(grade.verdict)
                    ] += 1
                for vote in record.votes:
                    preview.votes[vote.criterion][vote.reviewer] += 1
                preview.codes.update(
                    {each.property.code for each in survey.rubric.check(record)} if survey.rubric else ()
                )
        return preview
