"""An import's verdicts as written, and the criteria that they belong to."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import TYPE_CHECKING, TypeAlias

from evaldocket.formats.spellings import SCORE
from evaldocket.rubrics.checks.findings import FINDING_PREFIX
from evaldocket.rubrics.criteria import (
    ABSTAIN,
    DEFAULT_CRITERION,
    ERROR,
    FAIL,
    PARTIAL,
    PASS,
    RESERVED,
    Criterion,
    finding_criterion,
    fold,
    is_missing,
    is_number,
    name_key,
    options_from,
    pair_criterion,
)
from evaldocket.rubrics.errors import DocketError, RecordError
from evaldocket.rubrics.kinds import CHOICE, MULTI, NUMBER, PAIR, PAIR_OPTIONS, list_in, number_in, pass_or_fail
from evaldocket.rubrics.record import MAX_NAME, Grade, Record
from evaldocket.rubrics.sanitize import one_line
from evaldocket.rubrics.wording import clipped
from evaldocket.store.catalog import RunCriterion

if TYPE_CHECKING:
    from evaldocket.rubrics.rubric import Rubric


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
    of_pairs: bool = False
    unlisted_scores: int = 0  # Those that came after a grader's texts were no longer remembered.
    _span: tuple[float, float] = (math.inf, -math.inf)
    _words: list[str] = field(default_factory=list)  # The different votes that are neither numbers nor lists.

    def add_vote(self, written: str) -> None:
        if (number := number_in(written)) is not None:
            self._met(number)
            if len(self.votes) >= _REMEMBERED:
                return
        elif written not in self.votes and list_in(written) is None and not self.criterion.question:
            self._words.append(written)
            self._refuse_many(self._words)
        self.votes[written] += 1

    def add_grade(self, grader: str, written: str) -> None:
        said = self.grades[grader]
        if written not in said and (number := number_in(written)) is not None:
            self._met(number)
            if len(said) >= _REMEMBERED:
                self.unlisted_scores += 1
                return
        said[written if len(said) < _REMEMBERED or written in said else _MORE] += 1

    def _met(self, number: float) -> None:
        self._span = (min(number, self._span[0]), max(number, self._span[1]))

    @property
    def thirds(self) -> tuple[tuple[str, float, float], ...]:
        """For each grader, the scores under which a third and two thirds of its scores lie."""
        found = []
        for grader, said in sorted(self.grades.items()):
            scores = sorted((x, n) for text, n in said.items() if (x := number_in(text)) is not None)
            if below := list(accumulate(n for _, n in scores)):
                low, high = (scores[bisect_left(below, below[-1] * k / 3)][0] for k in (1, 2))
                found.append((grader, low, high))
        return tuple(found)

    def _kind(self) -> str:
        """By its votes or, with none, by its grades, of which a few may be stray."""
        for said, allowed in ((self.votes, 0.0), (sum(self.grades.values(), Counter[str]()), RARE)):
            texts = {text: n for text, n in said.items() if not is_missing(text) and fold(text) not in RESERVED}
            if not texts:
                continue
            numbers = {number_in(text) for text in texts} - {None}
            fits: dict[str, Callable[[str], object]] = {MULTI: list_in}
            if self.of_pairs:
                fits[PAIR] = pair_criterion().vote
            if len(numbers) > MAX_OPTIONS or any(each % 1 for each in numbers if each):
                fits[NUMBER] = number_in
            strays = {kind: sum(n for text, n in texts.items() if read(text) is None) for kind, read in fits.items()}
            return next((kind for kind, n in strays.items() if n <= allowed * sum(texts.values())), CHOICE)
        return PAIR if self.of_pairs else CHOICE

    def _settle_as(self, kind: str, earlier: Criterion) -> None:
        options: tuple[str, ...] = PAIR_OPTIONS if kind == PAIR else ()
        self.criterion = replace(earlier, kind=kind, options=options)
        if kind == NUMBER:
            for end in earlier.range or ():
                self._met(end)
            self.criterion = replace(self.criterion, range=self._span, thirds=self.thirds)
        if kind == MULTI:
            texts = [*self.votes, *(text for said in self.grades.values() for text in said)]
            names = {
                fold(name): name
                for text in texts[::-1]
                for name in list_in(text) or ()
                if 0 < len(name.strip()) <= MAX_NAME
            }
            known = earlier.options if earlier.kind == MULTI else ()
            self._refuse_many(options := (*known, *sorted(names[key] for key in names.keys() - set(map(fold, known)))))
            self.criterion = replace(self.criterion, options=options)
        if unfit := [text for text in self.votes if self.criterion.vote(text) is None and not is_missing(text)]:
            raise DocketError(
                f'The vote "{clipped(unfit[0], 60)}" on "{earlier.id}" is not {self.criterion.answers.wanted}, as its '
                "stored answers are. To ask it another way, write the criterion in a rubric and `evaldocket recheck`."
            )

    def settle(self, earlier: Criterion | None, stored: Callable[[], Counts]) -> None:
        """Give a log's criterion its options. What is `stored` for the `earlier` one is evidence too."""
        if (kind := earlier.kind if earlier else self._kind()) != CHOICE:
            self._settle_as(kind, earlier or self.criterion)
            return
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
        strays |= {text for text in others if len(text) > MAX_NAME}  # A judge that answered in prose.
        scores = {text for text in strays if number_in(text) is not None} if voted.passing else set()
        mostly_stray = 2 * sum(grades[text] for text in strays - scores) > grades.total()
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
        criterion = self.criterion
        if criterion.takes_scores or criterion.vote("1") is None or any(map(is_number, criterion.options)):
            return []
        spelled = dict(criterion.renamed)  # What the rubric spells out is no guess, whatever stands beside it.
        guessed = {
            grader: Counter({text: times for text, times in said.items() if fold(text) not in spelled})
            for grader, said in self.grades.items()
        }
        return [
            grader
            for grader, said in guessed.items()
            if _is_scale(said) and any(is_number(fold(text)) and criterion.vote(text) for text in said)
        ]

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
        strays[_MORE] += 0 if criterion.takes_scores else self.unlisted_scores
        strays = +strays
        if not criterion.question and criterion.kind != CHOICE:
            yield f'The answer to "{name}" was read as {criterion.answers.wanted}. A rubric can say otherwise.'
        if strays:
            yield (
                f'Grades on "{name}" that match no option, and count as grader errors: {_listed(strays)}. The filter '
                "grade:error lists them. If the options are wrong, give them in a rubric and run `evaldocket recheck`."
                + f" To read scores as pass or fail, give --threshold {name}=NUMBER; `agreement` suggests one."
                * any(is_number(fold(text)) for text in strays)
            )
        for grader in self.on_a_scale:
            yield f'"{grader}" scores "{name}" on a scale, so its 1 and 0 are no pass and fail, and are errors too.'
        if self.of_pairs and criterion.kind == CHOICE and not (criterion.question or criterion.passing):
            yield (
                f'"{name}" has other verdicts than a, b and tie, so it is not asked as a pair. To make it one, give it '
                "`kind: pair` and `spellings` in a rubric."
            )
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
    named = ", ".join(
        f'"{one_line(clipped(text.strip(), 60))}" {times:,}' for text, times in counts.most_common(_NAMED)
    )
    return f"{counts.total():,} ({named}{', …' * (len(counts) > _NAMED)})"


Tallies: TypeAlias = dict[tuple[str, str], Tally]  # By a criterion's `name_key` and version.


class RunCriteria:
    """A run's criteria during an import: the rubric's, and those that its grades and votes bring."""

    def __init__(
        self, rubric: "Rubric | None", held: Sequence[RunCriterion] = (), tallies: Tallies | None = None
    ) -> None:
        current = [each for each in held if each.current]
        written = (
            rubric.criteria
            if rubric
            else [each.criterion for each in current if each.asked and each.criterion.question]
        )
        self._written = list(written)
        self._held = {name_key(each.criterion.id) for each in current}
        self._known = {name_key(c.id): c for c in [*(each.criterion for each in current), *written]}
        self._tallies = {} if tallies is None else tallies
        self.met: dict[str, Tally] = {}  # By `name_key`.
        self.leads: dict[str, str] = {}
        self._of_pairs = False

    def check(self, record: Record, *, joins: bool = False) -> None:
        """A log may bring new options. Labels that join stored outputs may not: there, a new one is a slip."""
        for grade in record.grades:
            if grade.criterion.startswith(FINDING_PREFIX):
                raise RecordError(
                    f'"{grade.criterion}" is a finding, which only reviewers answer. Rename the criterion.'
                )
            self._spell_out(grade)
        for vote in record.votes:
            is_finding = vote.criterion.startswith(FINDING_PREFIX)
            criterion = finding_criterion(vote.criterion) if is_finding else self._known.get(name_key(vote.criterion))
            if criterion is None or not (criterion.question or (joins and name_key(criterion.id) in self._held)):
                criterion = Criterion(vote.criterion)
                if fold(vote.verdict) not in RESERVED:
                    continue
            if criterion.vote(vote.verdict) is None and not is_missing(vote.verdict):
                raise RecordError(
                    f'the vote "{vote.verdict}" by "{vote.reviewer}" is not an option of "{criterion.id}". '
                    f"Use {criterion.answers.wanted}, cant_tell."
                    + " To read numbers as pass or fail, give --threshold."
                    * vote.verdict[:1].isdecimal()
                )

    def _spell_out(self, grade: Grade) -> None:
        """A tool's bare score has only the verdict that its reader guessed, and the rubric may say what it means."""
        criterion, score = self._known.get(name_key(grade.criterion)), grade.extras.get(SCORE)
        if criterion and criterion.renamed and not criterion.takes_scores and type(score) in (int, float):
            guessed = grade.verdict in (ABSTAIN, PASS, FAIL) and criterion.answers.parse(grade.verdict) is None
            if guessed and fold(str(score)) in dict(criterion.renamed):
                grade.verdict = fold(str(score))

    def learn(self, record: Record) -> None:
        if record.versus:
            self._of_pairs = True
            for name in (*(each.criterion for each in record.grades), *(each.criterion for each in record.votes)):
                self._meet(name).of_pairs = True
        for grade in record.grades:
            self.leads.setdefault(name_key(grade.criterion), grade.grader)
            self._meet(grade.criterion).add_grade(grade.grader, grade.verdict)
        for vote in record.votes:
            self._meet(vote.criterion).add_vote(vote.verdict)

    def is_no_vote(self, name: str, written: str) -> bool:
        """Whether a vote is known, before the options are settled, to be a spelling of "missing"."""
        return is_missing(written) and (self._known.get(name_key(name)) or Criterion(name)).vote(written) is None

    def mean_the_same(self, name: str, one: str, other: str) -> bool:
        criterion = self._known.get(name_key(name)) or Criterion(name)
        same_number = number_in(one) is not None and number_in(one) == number_in(other)
        return same_number or criterion.grade(one) == criterion.grade(other) != "error"

    def settle(self, from_logs: dict[str, Criterion]) -> tuple[list[Criterion], list[Criterion]]:
        """The criteria to ask, and those only to keep. `from_logs` has those with settled options, by `name_key`."""
        others = []
        for key, criterion in self._known.items():
            if not criterion.question:
                criterion = from_logs.get(key, criterion)
            if criterion not in self._written:
                others.append(criterion)
        written = [
            replace(each, thirds=self.met[key].thirds)
            if each.kind == NUMBER and (key := name_key(each.id)) in self.met
            else each
            for each in self._written
        ]
        default = pair_criterion() if self._of_pairs else Criterion(DEFAULT_CRITERION)
        asked = written or [each for each in others if not each.question] or [default]
        return asked, [each for each in others if each not in asked]

    def _meet(self, name: str) -> Tally:
        if (key := name_key(name)) not in self.met:
            is_finding = name.startswith(FINDING_PREFIX)
            criterion = finding_criterion(name) if is_finding else self._known.setdefault(key, Criterion(name))
            self.met[key] = self._tallies.setdefault((key, criterion.version), Tally(criterion))
        return self.met[key]
