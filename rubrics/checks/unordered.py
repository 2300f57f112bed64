"""Pairing the items of two unordered lists, so that as many leaves as possible are right."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

from evaldocket.rubrics.values import Json, canonical, walk

EVERY_PAIR = 10_000  # Up to this many pairs, all can be tried.
_FEW_PAIRS, _CANDIDATES, _COMMON = 400, 6, 30
Share = Callable[[int, int], float]  # Of a gold item's leaves, how many an output's item has right.


class Paired(NamedTuple):
    partner: dict[int, int]
    is_best: bool  # False where there were too many pairs to try, and some item is not wholly right.


def paired(gold: Mapping[int, Json], found: Mapping[int, Json], share: Share, *, exactly: bool) -> Paired:
    """Items by their places. Unless it must be done `exactly`, those that are wholly right are set aside first."""
    sure: dict[int, int] = {}
    if len(gold) * len(found) > _FEW_PAIRS and not exactly:
        scores = {pair: share(*pair) for pair in _likely_pairs(gold, found)}
        likely = _best_of_some(list(gold), list(found), scores)
        sure = {g: o for g, o in likely.items() if scores[g, o] == 1}
        if (len(gold) - len(sure)) * (len(found) - len(sure)) > EVERY_PAIR:
            golds, others = _left(gold, found, likely)
            return Paired(likely | dict(zip(golds, others, strict=False)), False)
    golds, others = _left(gold, found, sure)
    if len(golds) * len(others) <= 1:
        return Paired(sure | dict(zip(golds, others, strict=False)), True)
    from scipy.optimize import linear_sum_assignment

    pairs = linear_sum_assignment([[share(g, o) for o in others] for g in golds], maximize=True)
    return Paired(sure | {golds[g]: others[o] for g, o in zip(*pairs, strict=True)}, True)


def _left(gold: Mapping[int, Json], found: Mapping[int, Json], taken: dict[int, int]) -> tuple[list[int], list[int]]:
    return sorted(gold.keys() - taken.keys()), sorted(found.keys() - taken.values())


def _likely_pairs(gold: Mapping[int, Json], found: Mapping[int, Json]) -> set[tuple[int, int]]:
    """Items that share values which few others have, and neighbours once both lists are sorted."""
    wanted = {n: _leaves(item) for n, item in gold.items()}
    paths = {path for leaves in wanted.values() for path, _, _ in leaves}
    given = {n: [leaf for leaf in _leaves(item) if leaf[0] in paths] for n, item in found.items()}
    holders = defaultdict(list)
    for n, leaves in given.items():
        for leaf in leaves:
            holders[leaf].append(n)
    pairs, in_order = set[tuple[int, int]](), sorted(given, key=given.__getitem__)
    keys = [given[n] for n in in_order]
    for rank, (g, leaves) in enumerate(sorted(wanted.items(), key=lambda each: each[1])):
        shared = Counter(o for leaf in leaves if len(holders[leaf]) <= _COMMON for o in holders[leaf])
        near = [o for o, _ in shared.most_common(_CANDIDATES)]
        if not near or shared[near[0]] < len(leaves):
            place = min(max(rank, bisect_left(keys, leaves)), bisect_right(keys, leaves))
            near += in_order[max(place - 2, 0) : place + 2] + in_order[rank : rank + 1]
        pairs.update((g, o) for o in near)
    return pairs


def _leaves(item: Json) -> list[tuple[str, float, str]]:
    """Each with its path, in a form that sorts numbers by their size."""
    return sorted(
        ("/".join(step for step in path if isinstance(step, str)), *_sortable(value))
        for path, value in walk(item)
        if not isinstance(value, dict | list)
    )


def _sortable(value: Json) -> tuple[float, str]:
    return (value, "") if type(value) in (int, float) and abs(value) < 1e300 else (0, canonical(value))


def _best_of_some(golds: list[int], others: list[int], scores: dict[tuple[int, int], float]) -> dict[int, int]:
    """Each gold item also has a stand-in that is worth nothing, so that a full matching exists."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    row, column = ({n: place for place, n in enumerate(each)} for each in (golds, others))
    costs = {(row[g], column[o]): 2 - score for (g, o), score in scores.items() if score}
    costs |= {(place, len(others) + place): 2 for place in range(len(golds))}
    graph = csr_array(([round(1000 * each) for each in costs.values()], tuple(zip(*costs, strict=True))))
    pairs = zip(*min_weight_full_bipartite_matching(graph), strict=True)
    return {golds[g]: others[o] for g, o in pairs if o < len(others)}
