"""The words that verdicts are written in, whatever the question."""

import re

PASS, FAIL, PARTIAL = "pass", "fail", "partial"
ABSTAIN, ERROR = "abstain", "error"
CANT_TELL = "cant_tell"

PASS_FAIL = dict.fromkeys((PASS, "true", "yes", "y", "correct", "1"), PASS) | dict.fromkeys(
    (FAIL, "false", "no", "n", "incorrect", "0"), FAIL
)
UNSURE = {CANT_TELL, "canttell", "can'ttell", "can’ttell"}
RESERVED = {ABSTAIN, ERROR, *UNSURE}

CELL_ERRORS = {"#n/a", "#value!", "#ref!", "#div/0!", "#num!", "#name?", "#null!", "#error!"}  # A spreadsheet's.
# As R, pandas, databases and people write an empty cell.
BLANK = {"", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "null", "(null)", "undefined", "\\n", *CELL_ERRORS}
# These are answers among other words, as in none, minor and major, and mean "missing" anywhere else.
PERHAPS_BLANK = {"none", "nil", "missing", "-", "--", "–", "—", ".", "inf", "-inf", "infinity", "-infinity"}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")
_WORDS = {*PASS_FAIL, PARTIAL, *RESERVED}
_MARKS = "*_`\"'“”‘’"  # Markdown's emphasis, and quotes.
_LAST_MARKS = frozenset(_MARKS + ".。")


def unmarked(folded: str) -> str:
    """A verdict without the full stop after it, or the bold marks and quotes around it."""
    bare = folded.rstrip(".。")
    if bare[:1] in _LAST_MARKS and bare[-1:] in _LAST_MARKS:
        bare = bare.strip(_MARKS).rstrip(".。")
    return bare


def fold(verdict: str) -> str:
    """A verdict without its letter case and spaces. A spreadsheet's 1.0 is 1, and **Correct.** is correct."""
    folded = "".join(verdict.split()).casefold()
    if folded[-1:] in _LAST_MARKS and (bare := unmarked(folded)) in _WORDS:
        return bare
    whole = folded.removesuffix(".0")
    return whole if whole.lstrip("-").isdecimal() else folded


def is_missing(verdict: str) -> bool:
    """Whether a verdict that is no option says that there is no answer."""
    return (folded := fold(verdict)) in BLANK or folded in PERHAPS_BLANK


def is_number(folded: str) -> bool:
    return _NUMBER.fullmatch(folded) is not None


def pass_or_fail(verdict: str) -> str | None:
    """Which of the two a verdict spells, if either."""
    return PASS_FAIL.get(fold(verdict))
