"""Conditions under which something goes wrong more often: searched for in one half, and confirmed in the other."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.stats import hypergeom

from evaldocket.rubrics.values import digest
from evaldocket.stats.rates import LEVEL, Rate, rate
from evaldocket.stats.sheet import Floats, Ints, Mask

FAMILIES = 15  # The fewest that a condition, and the rest, must have in the half that is searched.
_TRIED = 5  # Conditions of one term, and as many of two.
_SEEDS = 12  # The best terms, each of which is tried with every other.
_SECOND_TERM = 1.0  # In standard errors: what a second term must add, as there are so many to choose from.
_REPEATS = 0.6  # Two conditions mostly repeat each other if this share of the smaller one's faults is in both.


@dataclass(frozen=True, eq=False)
class Table:
    """A row for each output, and a column for each term."""

    holds: Mask
    handicap: Floats  # For each term, in standard errors. Of many like terms, one looks good by luck.
    family: Ints
    bad: Mask
    weight: Floats

    def picks(self, terms: tuple[int, ...]) -> Mask:
        return np.asarray(self.holds[:, terms].all(1))

    def take(self, rows: Mask) -> "Table":
        return Table(self.holds[rows], self.handicap, self.family[rows], self.bad[rows], self.weight[rows])


class Tested(NamedTuple):
    terms: tuple[int, ...]
    rate: Rate
    rest: Rate
    p_value: float
    bad: Mask  # The outputs that it picks and that went wrong.


def tested(table: Table) -> list[Tested]:
    """The best conditions of one half, with their figures in the other."""
    searched = np.array([digest(family)[0] % 2 == 0 for family in table.family.tolist()], bool)
    found = []
    for terms in _best(table, searched) if searched.any() else ():
        rows = table.picks(terms)
        sides = [~searched & side for side in (rows, ~rows)]
        if all(side.any() for side in sides):
            inside, rest = (rate(table.family[side], table.bad[side], table.weight[side]) for side in sides)
            found.append(Tested(terms, inside, rest, _exceeds(inside, rest), rows & table.bad))
    return found


def survivors(searches: Sequence[list[Tested]]) -> list[list[Tested]]:
    """Holm's correction over all the searches at once. Within each, a repeat of a stronger condition is dropped."""
    ranked = sorted(each.p_value for search in searches for each in search)
    bar = next((p for n, p in enumerate(ranked) if p > LEVEL / (len(ranked) - n)), 1.0)
    kept: list[list[Tested]] = [[] for _ in searches]
    for search, strong in zip(searches, kept, strict=True):
        for each in sorted(search, key=lambda each: (each.p_value, len(each.terms))):
            if each.p_value < bar and not any(_overlap(each.bad, other.bad) > _REPEATS for other in strong):
                strong.append(each)
    return kept


def _best(table: Table, searched: Mask) -> Iterator[tuple[int, ...]]:
    half = table.take(searched)
    alone = _scores(half, np.ones(len(half.bad), bool))
    order = np.argsort(-alone, kind="stable").tolist()
    singles = _distinct(half, [(n,) for n in order if alone[n] > 0], _SEEDS)
    pairs: list[tuple[float, tuple[int, ...]]] = []
    for (first,) in singles:
        scores = _scores(half, half.holds[:, first]) - table.handicap[first] - _SECOND_TERM
        if scores[second := int(scores.argmax())] > max(alone[first], alone[second]):
            pairs.append((-float(scores[second]), (first, second)))
    yield from (both := _distinct(half, [terms for _, terms in sorted(pairs)], _TRIED))
    yield from singles[: 2 * _TRIED - len(both)]


def _scores(table: Table, within: Mask) -> Floats:
    """For each term, by how many standard errors its outputs among these do worse than all the rest."""
    families, index = np.unique(table.family, return_inverse=True)
    holds, weight, rows = table.holds[within].astype(np.float32), table.weight[within], np.arange(within.sum())
    members = csr_array((np.ones(len(rows), np.float32), (index[within], rows)), shape=(len(families), len(rows)))
    count = np.count_nonzero(members @ holds, axis=0)
    mass, bad, squares = np.array([weight, weight * table.bad[within], weight**2], np.float32) @ holds
    total, overall = table.weight.sum(), np.average(table.bad, weights=table.weight)
    with np.errstate(invalid="ignore", divide="ignore"):
        excess = bad / mass - (overall * total - bad) / (total - mass)
        spread = np.maximum(1 / count, squares / mass**2) + 1 / (len(families) - count)
        scores = excess / np.sqrt(overall * (1 - overall) * spread) - table.handicap
    enough = (count >= FAMILIES) & (len(families) - count >= FAMILIES) & np.isfinite(scores)
    return np.where(enough, scores, -np.inf)


def _distinct(table: Table, conditions: list[tuple[int, ...]], most: int) -> list[tuple[int, ...]]:
    kept: dict[tuple[int, ...], Mask] = {}
    for terms in conditions:
        rows = table.picks(terms)
        if all((rows & other).sum() < 0.8 * (rows | other).sum() for other in kept.values()):
            kept[terms] = rows
        if len(kept) == most:
            break
    return list(kept)


def _overlap(one: Mask, other: Mask) -> float:
    return float((one & other).sum() / min(one.sum(), other.sum()))


def _exceeds(inside: Rate, rest: Rate) -> float:
    """Fisher's one-sided p-value, on as many outputs as each side is worth."""
    (hits, size), (other_hits, others) = (
        (round(each.value * round(each.effective_n)), round(each.effective_n)) for each in (inside, rest)
    )
    return float(hypergeom.sf(hits - 1, size + others, hits + other_hits, size))
