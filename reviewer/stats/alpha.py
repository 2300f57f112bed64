"""How far reviewers agree with one another: Krippendorff's alpha over all, and kappa for each pair."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from evaldocket.rubrics.criteria import CANT_TELL
from evaldocket.stats.agreement import Comparison
from evaldocket.stats.estimate import Estimate
from evaldocket.stats.rates import rate
from evaldocket.stats.sampling import sample_of
from evaldocket.stats.scores import interval_alpha
from evaldocket.stats.sheet import Ints, Sheet


@dataclass(frozen=True)
class Pair:
    """The agreement of two reviewers."""

    a: str
    b: str
    n: int  # Outputs on which both voted.
    kappa: Estimate


@dataclass(frozen=True)
class Reviewers:
    """The agreement among all reviewers, and of each pair."""

    alpha: Estimate
    pairs: list[Pair]  # Those with an output in common, by name.


def among_reviewers(options: tuple[str, ...], ordered: bool, votes: Iterable[tuple[int, int, str, str]]) -> Reviewers:
    """From current votes as (output, family, reviewer, verdict). "Can't tell" is no option, and is left out."""
    places = {option: place for place, option in enumerate(options)}
    ballots: defaultdict[tuple[int, int], dict[str, int]] = defaultdict(dict)
    for output, family, reviewer, verdict in votes:
        if verdict in places:
            ballots[output, family][reviewer] = places[verdict]
    shared = [(family, ballot) for (_, family), ballot in ballots.items() if len(ballot) > 1]
    return Reviewers(_alpha(options, shared), list(_pairs(options, ordered, shared)))


def among_scorers(votes: Iterable[tuple[int, int, str, str]]) -> Reviewers:
    """The same for a number, where it matters how far apart two votes are."""
    ballots: defaultdict[tuple[int, int], list[float]] = defaultdict(list)
    for output, family, _, verdict in votes:
        if verdict != CANT_TELL:
            ballots[output, family].append(float(verdict))
    return Reviewers(interval_alpha([(key[1], given) for key, given in ballots.items() if len(given) > 1]), [])


def _alpha(options: tuple[str, ...], shared: list[tuple[int, dict[str, int]]]) -> Estimate:
    """Nominal alpha: one less the disagreement observed over the disagreement expected."""
    if not shared:
        return Estimate.undefined("no output has votes from two reviewers")
    given = [list(ballot.values()) for _, ballot in shared]
    totals = np.bincount([vote for votes in given for vote in votes])
    if np.count_nonzero(totals) == 1:
        return Estimate.undefined(f'every vote is "{options[int(totals.argmax())]}"')
    n = int(totals.sum())
    expected = (n**2 - int(totals @ totals)) / (n * (n - 1))
    sizes = np.array([len(votes) for votes in given], float)
    alike = np.array([sum(map(votes.count, votes)) for votes in given])  # Ordered pairs, each vote with itself too.
    observed = rate(np.array([family for family, _ in shared]), (sizes**2 - alike) / (sizes * (sizes - 1)), sizes)
    value = 1 - observed.value / expected
    return Estimate(value, max(-1.0, 1 - observed.high / expected), 1 - observed.low / expected)


def _pairs(options: tuple[str, ...], ordered: bool, shared: list[tuple[int, dict[str, int]]]) -> Iterator[Pair]:
    rows: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for family, ballot in shared:
        for a, b in combinations(sorted(ballot), 2):
            rows[a, b] += (family, ballot[a], ballot[b])
    for a, b in sorted(rows):
        columns: Ints = np.array(rows[a, b]).reshape(-1, 3).T
        families, first, second = columns
        n = len(families)
        sheet = Sheet(options, ordered, families, np.zeros(n, int), [""], first, np.zeros(n, bool), {b: second}, b)
        yield Pair(a, b, n, Comparison(sample_of(sheet, b), raters=(a, b)).kappa())
