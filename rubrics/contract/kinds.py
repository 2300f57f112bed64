"""Kinds of question. Each says how its answers are parsed, combined into a label and put into strata."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from evaldocket.rubrics.contract.vocabulary import CANT_TELL, FAIL, PASS, PASS_FAIL, fold, is_number

CHOICE = "choice"


class Asked(Protocol):
    """What a kind may know of its criterion."""

    @property
    def question(self) -> str: ...

    @property
    def options(self) -> tuple[str, ...]: ...

    @property
    def renamed(self) -> tuple[tuple[str, str], ...]: ...


class Combined(NamedTuple):
    label: str | None
    disputed: bool


class Kind(Protocol):
    def __init__(self, asked: Asked) -> None: ...

    def parse(self, written: str) -> str | None:
        """The answer as it is stored; None where the text is no answer to this question."""

    def combine(self, votes: Sequence[str]) -> Combined:
        """Each vote is an answer or "can't tell". Two answers contradict if together they are disputed."""

    def stratum(self, verdict: str) -> str:
        """Equal for the grades that are sampled together. The verdict may be `abstain` or `error`."""


class Choice:
    """One of a few options."""

    def __init__(self, asked: Asked) -> None:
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
        return self._spellings.get(fold(written))

    def combine(self, votes: Sequence[str]) -> Combined:
        """The strict majority, which never includes "can't tell": one pass and one "can't tell" make no label."""
        tally = Counter(votes)
        label = next((option for option, n in tally.items() if 2 * n > len(votes) and option != CANT_TELL), None)
        return Combined(label, disputed=len(tally) > 1 or CANT_TELL in tally)

    def stratum(self, verdict: str) -> str:
        return verdict


KINDS: dict[str, type[Kind]] = {CHOICE: Choice}
