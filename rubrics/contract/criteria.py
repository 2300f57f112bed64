"""Questions that need judgement, and how a written verdict is matched to their options."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from evaldocket.rubrics.checks.findings import FINDING_PREFIX, Severity
from evaldocket.rubrics.contract.kinds import CHOICE, KINDS, Kind
from evaldocket.rubrics.contract.vocabulary import (
    ABSTAIN,
    BLANK,
    CANT_TELL,
    ERROR,
    FAIL,
    PARTIAL,
    PASS,
    PASS_FAIL,
    PERHAPS_BLANK,
    RESERVED,
    UNSURE,
    fold,
    is_missing,
    is_number,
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
]

REAL, CHECK_WRONG, OUT_OF_DOMAIN = FINDING_OPTIONS = ("real", "check_wrong", "out_of_domain")
DEFAULT_CRITERION = "acceptable"
UNWRITTEN = "log"  # The version of a criterion that came from a log, with no question written for it.


def name_key(name: str) -> str:
    """Equal for two spellings of one criterion's name, as a column's heading and a rubric may have them."""
    return name.strip().casefold()


@dataclass(frozen=True)
class Criterion:
    id: str
    question: str = ""
    options: tuple[str, ...] = (PASS, FAIL)
    ordered: bool = False
    guidance: str = ""
    severity: Severity = "major"
    owner: str = ""
    renamed: tuple[tuple[str, str], ...] = ()  # Earlier options, which logs may still use, and what each is now.
    kind: str = CHOICE

    @cached_property
    def version(self) -> str:
        """Changes with the question or the set of options, and with nothing else."""
        if not self.question:
            return UNWRITTEN
        return digest([" ".join(self.question.split()), sorted(self.options)]).hex()[:8]

    @property
    def is_finding(self) -> bool:
        return self.id.startswith(FINDING_PREFIX)

    @property
    def passing(self) -> str | None:
        """The option that is the positive class, where there is one."""
        return next((option for option in self.options if fold(option) == PASS), None)

    @cached_property
    def answers(self) -> Kind:
        return KINDS[self.kind](self)

    def vote(self, written: str) -> str | None:
        """The option that a reviewer means, or "can't tell"; None where it matches nothing."""
        return CANT_TELL if fold(written) in UNSURE else self.answers.parse(written)

    def grade(self, written: str) -> str:
        """The option that a grader means, else `abstain` or `error`."""
        folded = fold(written)
        if folded in ("", ABSTAIN, *UNSURE):
            return ABSTAIN
        answer = self.answers.parse(written)
        return (ABSTAIN if is_missing(folded) else ERROR) if answer is None else answer


def options_from(verdicts: Iterable[str], known: tuple[str, ...] = ()) -> tuple[str, ...]:
    """A criterion's options as a log's verdicts show them. Options already `known` keep their digits."""
    criterion, had = Criterion("", options=known), set(map(fold, known))
    written = {fold(verdict): verdict.strip() for verdict in reversed(list(verdicts))}
    written = {folded: text for folded, text in written.items() if folded not in RESERVED and folded not in BLANK}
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
