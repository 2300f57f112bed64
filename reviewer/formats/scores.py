"""From a numeric score to a verdict: by being 0 or 1, or by the user's threshold, and never by a guess."""

import math
from collections.abc import Callable

from reviewer.formats.source import Source
from rubrics.criteria import ABSTAIN, FAIL, PASS, name_key
from rubrics.record import Grade, Record

SCORE = "score"


def number_in(text: str) -> float | None:
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


class Thresholds:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._bars: dict[str, float] = {}  # By criterion; under "" for all.
        self._unused = set[str]()
        for word in source.options.thresholds:
            name, _, written = word.rpartition("=")
            if (bar := number_in(written)) is None:
                raise source.error(1, f'--threshold "{word}" is not a number; write 0.7, or CRITERION=0.7')
            self._bars[name_key(name)] = bar
            self._unused.add(name_key(name))

    def apply(self, record: Record, is_scale: Callable[[str], bool] | None = None) -> None:
        """A tool's bare score has no verdict yet. In a table, the verdict is the number itself."""
        for grade in record.grades:
            bare = grade.extras.get(SCORE) if not grade.verdict else number_in(grade.verdict) if self._bars else None
            if isinstance(bare, int | float):
                self._decide(grade, bare, is_scale)
        for vote in record.votes if self._bars else ():
            if (score := number_in(vote.verdict)) is not None and (bar := self._bar(vote.criterion)) is not None:
                vote.verdict = PASS if score >= bar else FAIL

    def note_unused(self) -> None:
        for name in sorted(self._unused):
            self._source.note(
                f"--threshold met no bare score{f' of {name}' if name else ''} here, and changed nothing."
            )

    def _bar(self, criterion: str) -> float | None:
        key = name_key(criterion) if name_key(criterion) in self._bars else ""
        self._unused.discard(key)
        return self._bars.get(key)

    def _decide(self, grade: Grade, score: float, is_scale: Callable[[str], bool] | None) -> None:
        if (bar := self._bar(grade.criterion)) is not None:
            # Another threshold makes another grader, whose verdicts must not be pooled with this one's.
            grade.grader, grade.verdict = f"{grade.grader}>={bar:g}", PASS if score >= bar else FAIL
            grade.extras[SCORE] = score
        elif is_scale and score in (0, 1) and not is_scale(grade.criterion):
            grade.verdict = PASS if score else FAIL
        elif is_scale:
            grade.verdict = ABSTAIN
            self._source.note(
                f'"{grade.criterion}" has scores other than 0 and 1. They are kept, and count as abstentions; to make '
                f"them verdicts, give --threshold {grade.criterion}=NUMBER."
            )
