"""From a numeric score to a verdict: by being 0 or 1, or by the user's threshold, and never by a guess."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property

from evaldocket.formats.source import Source
from evaldocket.rubrics.contract.criteria import ABSTAIN, FAIL, PASS, name_key
from evaldocket.rubrics.record import Grade, Record

SCORE = "score"


def number_in(text: str) -> float | None:
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


class Thresholds:
    """A tool's bare score has no verdict yet. In a table the number is the verdict, and only a threshold changes it."""

    def __init__(self, source: Source, every_record: Callable[[], Iterable[Record]]) -> None:
        self._source, self._every_record = source, every_record
        self._bars: dict[str, float] = {}  # By criterion; under "" for all.
        for word in source.options.thresholds:
            name, _, written = word.rpartition("=")
            if (bar := number_in(written)) is None:
                raise source.error(1, f'--threshold "{word}" is not a number; write 0.7, or CRITERION=0.7')
            self._bars[name_key(name)] = bar
        self._unused = set(self._bars)

    def apply(self, record: Record) -> None:
        for grade in record.grades:
            score = self._score(grade)
            if self._bars and grade.criterion in self._scored and (bar := self._bar(grade.criterion)) is not None:
                # Another threshold makes another grader, whose verdicts must not be pooled with this one's.
                grade.grader += f">={bar:g}"
                if score is not None:
                    grade.verdict, grade.extras[SCORE] = PASS if score >= bar else FAIL, score
            elif score is not None and not grade.verdict:
                self._by_itself(grade, score)
        for vote in record.votes if self._bars else ():
            if (score := number_in(vote.verdict)) is not None and (bar := self._bar(vote.criterion)) is not None:
                if bar > 1 and self._voted[vote.criterion] == {0, 1}:
                    self._source.note(f'The votes on "{vote.criterion}" are 1 and 0, so --threshold left them alone.')
                else:
                    vote.verdict = PASS if score >= bar else FAIL

    def note_unused(self) -> None:
        for name in sorted(self._unused):
            self._source.note(
                f"--threshold met no bare score{f' of {name}' if name else ''} here, and changed nothing."
            )

    def _score(self, grade: Grade) -> float | None:
        score = number_in(grade.verdict) if grade.verdict else grade.extras.get(SCORE)
        return score if isinstance(score, int | float) else None

    @cached_property
    def _scored(self) -> dict[str, bool]:
        """The criteria that have scores, and whether any lies outside 0 to 1. On a scale of 1 to 5, a 1 is no pass."""
        found: dict[str, bool] = {}
        for grade in (grade for record in self._every_record() for grade in record.grades):
            if (score := self._score(grade)) is not None:
                found[grade.criterion] = found.get(grade.criterion, False) or not 0 <= score <= 1
        return found

    @cached_property
    def _voted(self) -> dict[str, set[float]]:
        """Up to three of the numbers in each criterion's votes: enough to tell pass and fail from a scale."""
        found: dict[str, set[float]] = defaultdict(set)
        for vote in (vote for record in self._every_record() for vote in record.votes):
            if len(found[vote.criterion]) < 3 and (score := number_in(vote.verdict)) is not None:
                found[vote.criterion].add(score)
        return found

    def _bar(self, criterion: str) -> float | None:
        key = name_key(criterion) if name_key(criterion) in self._bars else ""
        self._unused.discard(key)
        return self._bars.get(key)

    def _by_itself(self, grade: Grade, score: float) -> None:
        name = grade.criterion
        if score in (0, 1) and not self._scored[name]:
            grade.verdict = PASS if score else FAIL
            self._source.note(f'For "{name}", a score of 1 was taken as a pass and 0 as a fail.')
        else:
            grade.verdict = ABSTAIN
            self._source.note(
                f'"{name}" has scores other than 0 and 1. They are kept, and count as abstentions unless the rubric '
                f"has `spellings` for them; to make them verdicts, give --threshold {name}=NUMBER."
            )
