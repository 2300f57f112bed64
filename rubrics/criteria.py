"""Questions that need judgement, and how a written verdict is matched to their options."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from evaldocket.rubrics.checks.findings import FINDING_PREFIX, Severity
from evaldocket.rubrics.kinds import (
    ABSTAIN,
    BLANK,
    CANT_TELL,
    CHOICE,
    ERROR,
    FAIL,
    KINDS,
    NUMBER,
    PAIR,
    PAIR_OPTIONS,
    PARTIAL,
    PASS,
    PASS_FAIL,
    PERHAPS_BLANK,
    RESERVED,
    UNSURE,
    Kind,
    fold,
    is_missing,
    is_number,
    number_in,
    spell,
    unmarked,
)
from evaldocket.rubrics.values import digest

__all__ = [
    "ABSTAIN",
    "CANT_TELL",
    "CHECK_WRONG",
    "DEFAULT_CRITERION",
    "ERROR",
    "FAIL",
    "FINDING_OPTIONS",
    "OUT_OF_DOMAIN",
    "PARTIAL",
    "PASS",
    "REAL",
    "RESERVED",
    "UNWRITTEN",
    "Criterion",
    "finding_criterion",
    "fold",
    "is_missing",
    "is_number",
    "name_key",
    "options_from",
    "pair_criterion",
    "score_of",
]

REAL, CHECK_WRONG, OUT_OF_DOMAIN = FINDING_OPTIONS = ("real", "check_wrong", "out_of_domain")
DEFAULT_CRITERION = "acceptable"
UNWRITTEN = "log"  # The version of a criterion that came from a log, with no question written for it.


def name_key(name: str) -> str:
    """Equal for two spellings of one criterion's name, as a column's heading and a rubric may have them."""
    return name.strip().casefold()


@dataclass(frozen=True)
class Criterion:
    """A question that needs judgement, with its kind and options."""

    id: str
    question: str = ""
    options: tuple[str, ...] = (PASS, FAIL)
    ordered: bool = False
    guidance: str = ""
    severity: Severity = "major"
    owner: str = ""
    renamed: tuple[tuple[str, str], ...] = ()  # Other spellings and earlier options, folded, and what each is now.
    kind: str = CHOICE
    range: tuple[float, float] | None = None  # Of a number.
    thirds: tuple[
        tuple[str, float, float], ...
    ] = ()  # For each grader of a number, the two scores that part its strata.
    threshold: float | None = None  # A grader's score of at least this is a pass.
    shows: tuple[str, ...] = ()  # The evidence that reviewer and grader see. Empty where the rubric does not say.

    @cached_property
    def version(self) -> str:
        """Changes with the question, its kind or its possible answers, and with nothing else."""
        if not self.question:
            return UNWRITTEN
        newer = [] if self.kind == CHOICE else [self.kind, self.range]  # A choice keeps the first release's version.
        return digest([" ".join(self.question.split()), sorted(self.options), *newer]).hex()[:8]

    @property
    def is_finding(self) -> bool:
        return self.id.startswith(FINDING_PREFIX)

    @property
    def passing(self) -> str | None:
        """The option that is the positive class, where there is one."""
        return next((option for option in self.options if fold(option) == PASS and self.kind == CHOICE), None)

    @cached_property
    def answers(self) -> Kind:
        return KINDS[self.kind](self)

    def vote(self, written: str) -> str | None:
        """The option that a reviewer means, or "can't tell"; None where it matches nothing."""
        return CANT_TELL if fold(written) in UNSURE else self.answers.parse(written)

    def contradict(self, one: str, other: str) -> bool:
        return self.answers.combine([one, other]).disputed

    @property
    def takes_scores(self) -> bool:
        return self.kind == NUMBER or self.threshold is not None

    def grade(self, written: str, score: object = None) -> str:
        """The answer that a grader means, else `abstain` or `error`. A `score` may have come beside its verdict."""
        folded = fold(written)
        if self.takes_scores and folded != ERROR and (number := score_of(written, score)) is not None:
            if self.threshold is None:
                return self.answers.parse(spell(number)) or ERROR
            return self.answers.parse(PASS if number >= self.threshold else FAIL) or ERROR
        if folded in ("", ABSTAIN, *UNSURE):
            return ABSTAIN
        answer = self.answers.parse(written)
        return (ABSTAIN if is_missing(folded) else ERROR) if answer is None else answer


def score_of(written: str, score: object) -> float | None:
    """A grade's number: the score beside its verdict, or else the verdict itself."""
    return number_in(str(score) if type(score) in (int, float) else written)


def pair_criterion(name: str = "better") -> Criterion:
    return Criterion(name, "Which output is better?", PAIR_OPTIONS, kind=PAIR)


def options_from(verdicts: Iterable[str], known: tuple[str, ...] = ()) -> tuple[str, ...]:
    """A criterion's options as a log's verdicts show them. Options already `known` keep their digits."""
    criterion, had = Criterion("", options=known), set(map(fold, known))
    written = {fold(verdict): verdict.strip() for verdict in reversed(list(verdicts))}
    written = {folded: text for folded, text in written.items() if folded not in RESERVED and folded not in BLANK}
    written = {key: text for key, text in written.items() if (bare := unmarked(key)) == key or bare not in written}
    others = (written.keys() | had) - PASS_FAIL.keys() - PERHAPS_BLANK - {PARTIAL}
    # Beside other numbers, 1 and 0 are points on a scale and no longer spellings of pass and fail.
    scale = any(map(is_number, others - had if PASS in had else others))
    worded = not all(map(is_number, others)) and {*map(PASS_FAIL.get, [*written, *had])} < {PASS, FAIL, None}
    met: set[str] = set()
    for folded, text in written.items():
        if folded in had or (folded in PERHAPS_BLANK and not worded):
            continue
        if scale and folded.isdecimal():
            met.add(folded)
        elif criterion.vote(text) is None:
            met |= {PASS, FAIL} - had if folded in PASS_FAIL else {text}
    return known + tuple(sorted(met, key=_option_order)) or (PASS, FAIL)


def _option_order(option: str) -> tuple[bool, bool, float, str]:
    number = float(option) if option.removeprefix("-").replace(".", "", 1).isdecimal() else float("inf")
    return option != PASS, option != FAIL, number, option


def finding_criterion(name: str) -> Criterion:
    """A finding as a question for a reviewer."""
    return Criterion(name, "Is this a real failure?", FINDING_OPTIONS)
