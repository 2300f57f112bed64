"""An import's verdicts, counted as written: which of them are options, and what became of the others."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from evaldocket.rubrics.contract.criteria import (
    ERROR,
    PARTIAL,
    RESERVED,
    Criterion,
    fold,
    is_missing,
    is_number,
    options_from,
)
from evaldocket.rubrics.contract.vocabulary import pass_or_fail
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.wording import clipped

MAX_OPTIONS = 50  # More different verdicts than this are scores or free text, not answers to choose from.
ENOUGH_VOTES, RARE = 30, 0.05  # So many votes show what the options are, against a text in so few of the grades.
_REMEMBERED = 5000  # Different texts from one grader. Any more are counted together, so that memory stays flat.
_MORE = "…"
_NAMED = 5

Counts: TypeAlias = tuple[Counter[str], Counter[str]]  # Of votes and of grades, by their text.


@dataclass
class Tally:
    """One criterion's verdicts in all the runs of an import, since they will share its options."""

    criterion: Criterion
    votes: Counter[str] = field(default_factory=Counter)
    grades: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))  # By grader.
    from_grades: tuple[str, ...] = ()  # The new options that no vote uses.

    def add_vote(self, written: str) -> None:
        self.votes[written] += 1
        if len(self.votes) > MAX_OPTIONS and not self.criterion.question:
            self._refuse_many(self.votes)

    def add_grade(self, grader: str, written: str) -> None:
        said = self.grades[grader]
        said[written if len(said) < _REMEMBERED or written in said else _MORE] += 1

    def settle(self, earlier: Criterion | None, stored: Callable[[], Counts]) -> None:
        """Give a log's criterion its options. What is `stored` for the `earlier` one is evidence too."""
        known = earlier.options if earlier else ()
        self.criterion = replace(earlier or self.criterion, options=known)
        votes, grades = self.votes, sum(self.grades.values(), Counter[str]())
        voted = replace(self.criterion, options=options_from(votes, known))
        others = [text for text in grades if voted.grade(text) == ERROR and fold(text) not in RESERVED]
        if others and earlier:
            old_votes, old_grades = stored()
            strays = self._strays(others, voted, votes + old_votes, grades + old_grades)
        else:
            strays = self._strays(others, voted, votes, grades)
        mostly_stray = 2 * sum(grades[text] for text in strays) > grades.total()
        kept = [*votes, *(text for text in grades if text not in strays)]
        if any(map(voted.vote, votes)):  # Then it is for the votes to say whether "none" is an answer.
            kept = [text for text in kept if voted.vote(text) or not is_missing(text)]
        self._refuse_many([*kept, *strays] if mostly_stray else kept)
        self.criterion = replace(self.criterion, options=options_from(kept, known))
        new = {self.criterion.grade(text) for text in grades} - {*known, PARTIAL, *map(self.criterion.vote, votes)}
        self.from_grades = tuple(each for each in self.criterion.options if each in new and not pass_or_fail(each))

    def _strays(self, texts: list[str], voted: Criterion, votes: Counter[str], grades: Counter[str]) -> set[str]:
        """Those of the graders' texts that the votes show to be no answer to the question."""
        cast = {fold(text) for text in votes if voted.vote(text) in voted.options}
        texts = [text for text in texts if fold(text) != PARTIAL]
        used = Counter[str]()
        for text, times in grades.items():
            used[fold(text)] += times
        # Votes of 0 and 1 may be the low end of the very scale that a grader uses.
        same_scale = all(map(is_number, cast)) and cast <= used.keys() and any(map(_is_scale, self.grades.values()))
        if (decided := cast - {PARTIAL}) and all(map(pass_or_fail, decided)) and not same_scale:
            return set(texts)
        if sum(times for text, times in votes.items() if fold(text) in cast) >= ENOUGH_VOTES:
            return {text for text in texts if used[fold(text)] < RARE * grades.total()}
        return set()

    def _refuse_many(self, texts: Iterable[str]) -> None:
        different = {fold(text): text for text in texts}
        if len(different) > MAX_OPTIONS:
            raise DocketError(
                f'"{self.criterion.id}" has over {MAX_OPTIONS} different verdicts, such as '
                f'"{clipped([*different.values()][-1], 60)}", so they are scores or free text. Map a column that '
                "holds the decision, give --threshold, or name its options in a rubric."
            )

    @property
    def on_a_scale(self) -> list[str]:
        """The graders whose 1 and 0 would be taken for pass and fail, though they are points on a longer scale."""
        if self.criterion.vote("1") is None or any(map(is_number, self.criterion.options)):
            return []
        return [grader for grader, said in self.grades.items() if _is_scale(said)]

    def remarks(self) -> Iterator[str]:
        criterion, name = self.criterion, self.criterion.id
        grades = sum(self.grades.values(), Counter[str]())
        for kind, counts, became in (("Votes", self.votes, "no vote"), ("Grades", grades, "abstentions")):
            missing = Counter({t: n for t, n in counts.items() if t and is_missing(t) and not criterion.vote(t)})
            if missing:
                yield (
                    f'{kind} on "{name}" that spell a missing value, and were read as {became}: {_listed(missing)}. '
                    "If one is a real answer, make it an option in a rubric."
                )
        strays = Counter({t: n for t, n in grades.items() if criterion.grade(t) == ERROR and fold(t) != ERROR})
        if strays:
            yield (
                f'Grades on "{name}" that match no option, and count as grader errors: {_listed(strays)}. The filter '
                "grade:error lists them. If the options are wrong, give them in a rubric and run `evaldocket recheck`."
                + f" To read scores as pass or fail, give --threshold {name}=NUMBER."
                * any(is_number(fold(text)) for text in strays)
            )
        for grader in self.on_a_scale:
            yield f'"{grader}" scores "{name}" on a scale, so its 1 and 0 are no pass and fail, and are errors too.'
        if self.from_grades:
            yield (
                f'New options of "{name}" that only graders use: '
                + ", ".join(f'"{clipped(option, 60)}"' for option in self.from_grades)
                + ". If one is no answer, name the options in a rubric, and it becomes a grader error."
            )


def _is_scale(said: Counter[str]) -> bool:
    """Whether a grader's numbers go beyond 0 to 1 too often for that to be a slip."""
    beyond = sum(times for text, times in said.items() if is_number(fold(text)) and not 0 <= float(fold(text)) <= 1)
    return beyond >= max(2, RARE * said.total())


def _listed(counts: Counter[str]) -> str:
    named = ", ".join(f'"{clipped(text.strip(), 60)}" {times:,}' for text, times in counts.most_common(_NAMED))
    return f"{counts.total():,} ({named}{', …' * (len(counts) > _NAMED)})"
