"""Questions that need judgement, and how a written verdict is matched to their options."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from evaldocket.rubrics.checks.findings import FINDING_PREFIX, Severity
from evaldocket.rubrics.values import digest

PASS, FAIL, PARTIAL = "pass", "fail", "partial"
ABSTAIN, ERROR = "abstain", "error"
CANT_TELL = "cant_tell"
REAL, CHECK_WRONG, OUT_OF_DOMAIN = FINDING_OPTIONS = ("real", "check_wrong", "out_of_domain")
DEFAULT_CRITERION = "acceptable"
UNWRITTEN = "log"  # The version of a criterion that came from a log, with no question written for it.

_PASS_FAIL = dict.fromkeys((PASS, "true", "yes", "y", "correct", "1"), PASS) | dict.fromkeys(
    (FAIL, "false", "no", "n", "incorrect", "0"), FAIL
)
_CANT_TELL = {CANT_TELL, "canttell", "can'ttell", "can’ttell"}
RESERVED = {ABSTAIN, ERROR, *_CANT_TELL}

CELL_ERRORS = {"#n/a", "#value!", "#ref!", "#div/0!", "#num!", "#name?", "#null!", "#error!"}  # A spreadsheet's.
# As R, pandas, databases and people write an empty cell.
_MISSING = {"", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "null", "(null)", "undefined", "\\n", *CELL_ERRORS}
# These are answers among other words, as in none, minor and major, and mean "missing" anywhere else.
_PERHAPS_MISSING = {"none", "nil", "missing", "-", "--", "–", "—", ".", "inf", "-inf", "infinity", "-infinity"}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")


def fold(verdict: str) -> str:
    """A verdict without its letter case and spaces. A spreadsheet's 1.0 is 1."""
    folded = "".join(verdict.split()).casefold()
    whole = folded.removesuffix(".0")
    return whole if whole.lstrip("-").isdecimal() else folded


def is_missing(verdict: str) -> bool:
    """Whether a verdict that is no option says that there is no answer."""
    return (folded := fold(verdict)) in _MISSING or folded in _PERHAPS_MISSING


def is_number(folded: str) -> bool:
    return _NUMBER.fullmatch(folded) is not None


def pass_or_fail(verdict: str) -> str | None:
    """Which of the two a verdict spells, if either."""
    return _PASS_FAIL.get(fold(verdict))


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
    def _spellings(self) -> dict[str, str]:
        exact = {fold(option): option for option in self.options}
        exact = {old: exact[fold(new)] for old, new in self.renamed if fold(new) in exact} | exact
        if PASS in exact and FAIL in exact:
            return {word: exact[meaning] for word, meaning in _PASS_FAIL.items()} | exact
        if self.question:
            return exact
        # A log's criterion may be stored with yes and no among its options. Other spellings of those join them.
        meant = {_PASS_FAIL[word]: exact[word] for word in exact if word in _PASS_FAIL and not is_number(word)}
        return {word: meant[meaning] for word, meaning in _PASS_FAIL.items() if meaning in meant} | exact

    def vote(self, written: str) -> str | None:
        """The option that a reviewer means, or "can't tell"; None where it matches nothing."""
        folded = fold(written)
        return CANT_TELL if folded in _CANT_TELL else self._spellings.get(folded)

    def grade(self, written: str) -> str:
        """The option that a grader means, else `abstain` or `error`."""
        folded = fold(written)
        if folded in ("", ABSTAIN, *_CANT_TELL):
            return ABSTAIN
        return self._spellings.get(folded, ABSTAIN if is_missing(folded) else ERROR)


def options_from(verdicts: Iterable[str], known: tuple[str, ...] = ()) -> tuple[str, ...]:
    """A criterion's options as a log's verdicts show them. Options already `known` keep their digits."""
    criterion, had = Criterion("", options=known), set(map(fold, known))
    written = {fold(verdict): verdict.strip() for verdict in reversed(list(verdicts))}
    written = {folded: text for folded, text in written.items() if folded not in RESERVED and folded not in _MISSING}
    others = (written.keys() | had) - _PASS_FAIL.keys() - _PERHAPS_MISSING - {PARTIAL}
    # Beside other numbers, 1 and 0 are points on a scale and no longer spellings of pass and fail.
    scale = any(map(is_number, others - had if PASS in had else others))
    worded = not all(map(is_number, others)) and {*map(_PASS_FAIL.get, [*written, *had])} < {PASS, FAIL, None}
    met: set[str] = set()
    for folded, text in written.items():
        if folded in had or (folded in _PERHAPS_MISSING and not worded):
            continue
        if scale and folded.isdecimal():
            met.add(folded)
        elif criterion.vote(text) is None:
            met |= {PASS, FAIL} - had if folded in _PASS_FAIL else {text}
    return known + tuple(sorted(met, key=_option_order)) or (PASS, FAIL)


def _option_order(option: str) -> tuple[bool, bool, float, str]:
    number = float(option) if option.removeprefix("-").replace(".", "", 1).isdecimal() else float("inf")
    return option != PASS, option != FAIL, number, option


def finding_criterion(name: str) -> Criterion:
    """A finding as a question for a reviewer."""
    return Criterion(name, "Is this a real failure?", FINDING_OPTIONS)
