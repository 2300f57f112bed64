"""Kinds of question, and the words that verdicts are written in. Each kind parses and combines its own answers."""

import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple, Protocol

from evaldocket.rubrics.values import Json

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


# Kinds of question. Each says how its answers are parsed, combined into a label and put into strata.

CHOICE, NUMBER, MULTI, PAIR = "choice", "number", "multi", "pair"
A, B, TIE = PAIR_OPTIONS = ("a", "b", "tie")
_APART = 0.25  # Of its range: two numbers that are further apart than this contradict each other.
_DECIMAL_COMMA = re.compile(r"[-+]?(0,\d+|\d+,(\d{1,2}|\d{4,}))")  # Not 1,000, which may be a thousand.
_THOUSANDS = re.compile(r"[-+]?\d{1,3}(,\d{3})+(\.\d+)?")
_NUMBER_SIGNS = str.maketrans({"\u066b": ".", "\u066c": None, "\u060c": ",", "\u2212": "-"})  # Arabic, and a minus.


class Asked(Protocol):
    """What a kind may know of its criterion."""

    @property
    def question(self) -> str: ...

    @property
    def options(self) -> tuple[str, ...]: ...

    @property
    def renamed(self) -> tuple[tuple[str, str], ...]: ...

    @property
    def range(self) -> tuple[float, float] | None: ...

    @property
    def thirds(self) -> tuple[tuple[str, float, float], ...]: ...


class Combined(NamedTuple):
    label: str | None
    disputed: bool


class Kind(Protocol):
    strata: tuple[str, ...]  # What `stratum` makes of answers.
    wanted: str  # What an answer looks like, for a message.

    def __init__(self, asked: Asked) -> None: ...

    def parse(self, written: str) -> str | None:
        """The answer as it is stored; None where the text is no answer to this question."""

    def combine(self, votes: Sequence[str]) -> Combined:
        """Each vote is an answer or "can't tell". Two answers contradict if together they are disputed."""

    def stratum(self, verdict: str, grader: str = "") -> str:
        """Equal for the grades that are sampled together. The verdict may be `abstain` or `error`."""

    def value(self, answer: str) -> Json:
        """The answer as a file has it."""

    def schema(self) -> dict[str, Json]:
        """The JSON Schema of a grader's verdict."""


class Choice:
    """One of a few options."""

    def __init__(self, asked: Asked) -> None:
        self.strata, self.wanted = asked.options, f"one of: {', '.join(asked.options)}"
        exact = {fold(option): option for option in asked.options}
        exact = {old: exact[fold(new)] for old, new in asked.renamed if fold(new) in exact} | exact
        meant = {}
        if PASS in exact and FAIL in exact:
            meant = {PASS: exact[PASS], FAIL: exact[FAIL]}
        elif not asked.question:
            # A log's criterion may be stored with yes and no among its options. Other spellings of those join them.
            meant = {PASS_FAIL[word]: exact[word] for word in exact if word in PASS_FAIL and not is_number(word)}
        self._spellings = {word: meant[meaning] for word, meaning in PASS_FAIL.items() if meaning in meant} | exact

    def parse(self, written: str) -> str | None:
        return self._spellings.get(folded := fold(written)) or self._spellings.get(unmarked(folded).rstrip("!"))

    def combine(self, votes: Sequence[str]) -> Combined:
        """The strict majority, which never includes "can't tell": one pass and one "can't tell" make no label."""
        tally = Counter(votes)
        label = next((option for option, n in tally.items() if 2 * n > len(votes) and option != CANT_TELL), None)
        return Combined(label, disputed=len(tally) > 1 or CANT_TELL in tally)

    def stratum(self, verdict: str, grader: str = "") -> str:
        return verdict

    def value(self, answer: str) -> Json:
        return answer

    def schema(self) -> dict[str, Json]:
        return {"type": "string", "enum": [*self.strata, ABSTAIN]}


class Pair(Choice):
    """Which of two outputs is better: `a` is the record's `output` and `b` its `versus`, wherever each was shown."""

    def __init__(self, asked: Asked) -> None:
        super().__init__(asked)
        named = {f"{word}{side}": side for word in ("model_", "response_", "output_") for side in (A, B)}
        self._spellings = named | dict.fromkeys(("draw", "equal", "tie(bothbad)"), TIE) | self._spellings


class Number:
    """A score. A rubric's range binds it; a log's is only what has been seen so far."""

    strata: tuple[str, ...] = ("low", "middle", "high")

    def __init__(self, asked: Asked) -> None:
        self._asked, self._spellings = asked, dict(asked.renamed)
        self._bounds = asked.range if asked.question and asked.range else (-math.inf, math.inf)
        self._thirds = {grader: cuts for grader, *cuts in asked.thirds}
        self.wanted = "a number" + " from {:g} to {:g}".format(*self._bounds) * math.isfinite(self._bounds[0])

    def parse(self, written: str) -> str | None:
        number = number_in(self._spellings.get(fold(written), written))
        return None if number is None or not self._bounds[0] <= number <= self._bounds[1] else spell(number)

    def combine(self, votes: Sequence[str]) -> Combined:
        """The median, if more than half of the votes are numbers."""
        numbers = [float(each) for each in votes if each != CANT_TELL]
        if 2 * len(numbers) <= len(votes):
            return Combined(None, disputed=bool(votes))
        apart = max(numbers) - min(numbers) > self.tolerance + 1e-9
        return Combined(spell(median(numbers)), disputed=apart or len(numbers) < len(votes))

    @property
    def tolerance(self) -> float:
        low, high = self._asked.range or (0, 1)
        return _APART * (high - low)

    def stratum(self, verdict: str, grader: str = "") -> str:
        """By thirds of the grader's scores, as its first import had them; else by thirds of the range."""
        if verdict in (ABSTAIN, ERROR):
            return verdict
        low, high = self._asked.range or (0, 1)
        cuts = self._thirds.get(grader) or (low + (high - low) / 3, high - (high - low) / 3)
        return self.strata[sum(float(verdict) > cut for cut in cuts)]

    def value(self, answer: str) -> Json:
        return json.loads(answer) if is_number(answer) else answer

    def schema(self) -> dict[str, Json]:
        return {"anyOf": [{"type": "number"}, {"type": "string", "enum": [ABSTAIN]}]}


class Several:
    """Any of a list, or none. An answer is kept as a JSON list, in alphabetical order."""

    strata: tuple[str, ...] = ("none", "some")

    def __init__(self, asked: Asked) -> None:
        self._options = asked.options
        self._spellings = dict(asked.renamed) | {fold(option): option for option in asked.options}
        self.wanted = f"a list of any of: {', '.join(asked.options)}"

    def parse(self, written: str) -> str | None:
        if (names := list_in(written)) is None:
            if fold(written) in self._spellings:
                names = [written]
            elif fold(written) == "none":
                names = []
            elif not (names := [name for name in re.split(r"[,;|+\n]", written) if name.strip()]):
                return None
        chosen = {self._spellings.get(fold(name)) for name in names}
        return None if None in chosen else _listed(list(filter(None, chosen)))

    def combine(self, votes: Sequence[str]) -> Combined:
        """Each option by its own strict majority. If one has none either way, there is no label."""
        lists = [json.loads(each) for each in votes if each != CANT_TELL]
        tally, disputed = Counter(name for each in lists for name in each), len(set(votes)) > 1 or CANT_TELL in votes
        decided = all(2 * max(n, len(lists) - n) > len(votes) for n in [0, *tally.values()])
        return Combined(
            _listed([name for name, n in tally.items() if 2 * n > len(votes)]) if decided else None, disputed
        )

    def stratum(self, verdict: str, grader: str = "") -> str:
        return verdict if verdict in (ABSTAIN, ERROR) else self.strata[verdict != "[]"]

    def value(self, answer: str) -> Json:
        return json.loads(answer) if answer.startswith("[") else answer

    def schema(self) -> dict[str, Json]:
        chosen = {"type": "array", "items": {"type": "string", "enum": list(self._options)}}
        return {"anyOf": [chosen, {"type": "string", "enum": [ABSTAIN]}]}


KINDS: dict[str, type[Kind]] = {CHOICE: Choice, NUMBER: Number, MULTI: Several, PAIR: Pair}


def _plain_number(written: str) -> str:
    """With digits and signs as in ASCII. Superscripts and fractions stay, since 10² is not 102."""
    narrow = (unicodedata.normalize("NFKC", c) if "\uff01" <= c <= "\uff5e" else c for c in written)
    return "".join(str(unicodedata.decimal(c)) if c.isdecimal() else c for c in narrow).translate(_NUMBER_SIGNS)


def comma_advice(written: str) -> str:
    """A sentence on why a number such as 1,200 was not read, after a space. Empty for any other text."""
    text = _plain_number(written).strip()
    if not _THOUSANDS.fullmatch(text) or number_in(text) is not None:
        return ""
    decimal = f" or {text.replace(',', '.')}" * (text.count(",") == 1 and "." not in text)
    return f" A comma may mark thousands or decimals, so write {text.replace(',', '')}{decimal}."


def number_in(written: str) -> float | None:
    text = (written if written.isascii() else _plain_number(written)).strip().lower()
    text = text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text
    return number if is_number(text) and math.isfinite(number := float(text)) else None


def spell(number: float) -> str:
    return f"{number + 0.0:.15g}"


def list_in(written: str) -> list[str] | None:
    try:
        found = json.loads(written) if written.lstrip().startswith("[") else None
    except (ValueError, RecursionError):
        return None
    return found if found is not None and all(isinstance(each, str) for each in found) else None


def other_side(verdict: str) -> str:
    return {A: B, B: A}.get(verdict, verdict)


def _listed(names: list[str]) -> str:
    return json.dumps(sorted(names), ensure_ascii=False, separators=(",", ":"))
