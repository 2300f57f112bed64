"""Comparing an output with its gold, leaf by leaf."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from evaldocket.rubrics.checks.findings import MAX_POINTER, Finding, Property, capped
from evaldocket.rubrics.checks.outline import Outline
from evaldocket.rubrics.checks.parsing import ParseError, parse_strictly
from evaldocket.rubrics.values import MISSING, Json, canonical, pointer, walk
from evaldocket.rubrics.wording import brief

# Pairing the items of two unordered lists, so that as many leaves as possible are right.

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


WRONG_VALUE, OMITTED_FIELD = GOLD_CODES = ("WRONG_VALUE", "OMITTED_FIELD")
ANY_OF, OPTIONAL = "$any", "$optional"
UNCHECKED = {"$unchecked": True}  # Holds the place of a list's item that has no gold yet.
Path: TypeAlias = tuple[str | int, ...]
Counts: TypeAlias = dict[str, tuple[int, int]]  # By field, the leaves that are right, and all of them.

_INHERITED = ("tolerance", "date", "alternatives")  # Said of a list or an object, these hold for what is in it.
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
_DECIMAL = re.compile(r"[-+]?(\d{1,500}\.?\d{0,500}|\.\d{1,500})([eE][-+]?\d{1,3})?", re.ASCII)
_INVISIBLE = re.compile("[\u034f\u115f\u1160\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
ROUGH = "The list has too many wrong items to try every pairing, so it may deserve a higher score."


class Mismatch(NamedTuple):
    path: Path
    gold_path: Path
    expected: Json  # MISSING for a list item too many.
    found: Json  # MISSING where it was left out.

    @property
    def code(self) -> str:
        return OMITTED_FIELD if self.found is MISSING else WRONG_VALUE

    @property
    def pointer(self) -> str:
        return pointer(self.path)[:MAX_POINTER]


@dataclass(slots=True)
class Compared:
    leaves: list[tuple[str, bool]] = field(default_factory=list)
    mismatches: list[Mismatch] = field(default_factory=list)
    rough: bool = False

    def counts(self) -> Counts:
        found: Counts = {}
        for name, right in self.leaves:
            hits, leaves = found.get(name := name[:MAX_POINTER], (0, 0))
            found[name] = (hits + right, leaves + 1)
        return found

    def findings(self, properties: dict[str, Property]) -> list[Finding]:
        rough = f"\n{ROUGH}" * self.rough
        return capped(Finding(properties[each.code], each.pointer, _both(each) + rough) for each in self.mismatches)

    @property
    def share(self) -> float:
        return sum(right for _, right in self.leaves) / len(self.leaves) if self.leaves else 1.0


class _Place(NamedTuple):
    path: Path = ()
    gold_path: Path = ()
    field: str = ""  # The pointer, with * for list positions.

    def key(self, key: str, name: str) -> "_Place":
        return _Place((*self.path, key), (*self.gold_path, name), self.field + pointer([name]))

    def item(self, index: int, gold_index: int) -> "_Place":
        return _Place((*self.path, index), (*self.gold_path, gold_index), f"{self.field}/*")


def field_pointer(written: str) -> str:
    """A field's bare name stands for its pointer."""
    return written if written[:1] in ("", "/") else f"/{written}"


def as_value(written: Json) -> Json:
    """Many tools hold an expected object as text."""
    if isinstance(written, str) and written.lstrip()[:1] in ("{", "["):
        with suppress(ParseError):
            return parse_strictly(written)
    return written


class Gold:
    """How a rubric compares outputs with their gold: tolerances, weights and unordered lists."""

    def __init__(self, fields: dict[str, Json], *, free_text: bool, decimals: Json = None) -> None:
        """`fields` is a rubric's section of that name, and `decimals` is as a `Model` has it."""
        self._decimals = Outline(decimals) if decimals else None
        self._rules = {field_pointer(name): rule or {} for name, rule in fields.items()}
        self._free_text = free_text

    def compare(self, gold: Json, output: Json) -> Compared:
        """A gold in prose is a reference for people, and has no leaves unless the rubric names the whole output."""
        gold, compared = as_value(gold), Compared()
        prose = isinstance(gold, str) and (self._free_text or not isinstance(output, str)) and "" not in self._rules
        if gold is not None and not prose:
            self._compare(gold, as_value(output) if self._free_text else output, _Place(), {}, compared)
        return compared

    def _compare(self, gold: Json, found: Json, at: _Place, above: dict[str, Json], into: Compared) -> None:
        rule = above | self._rules.get(at.field, {})
        if rule.get("ignore") or gold == UNCHECKED:
            return
        below = {name: rule[name] for name in _INHERITED if name in rule}
        choices = _choices(gold)
        if found is MISSING:
            optional = bool(rule.get("optional") or (choices is not None and gold.get(OPTIONAL)))
            self._whole(gold, found, at, into, right=optional)
        elif choices:
            tries = [
                self._apart(choice, found, at._replace(gold_path=(*at.gold_path, ANY_OF, n)), below)
                for n, choice in enumerate(choices)
            ]
            best = max(tries, key=lambda each: each.share)
            into.leaves += best.leaves
            into.rough |= best.rough
            into.mismatches += [
                each._replace(gold_path=at.gold_path, expected=gold) if each.path == at.path else each
                for each in best.mismatches
            ]
        elif choices is None and gold and isinstance(gold, dict) and isinstance(found, dict):
            for name, item in gold.items():
                alike = (key for key in found if _composed(key) == _composed(name))
                key = name if name in found or name.isascii() else next(alike, name)
                self._compare(item, found.get(key, MISSING), at.key(key, name), below, into)
        elif gold and isinstance(gold, list) and isinstance(found, list):
            self._lists(gold, found, at, below, into, unordered=bool(rule.get("unordered")))
        else:
            right = _same(gold, found, rule) or self._same_amount(gold, found, at, rule)
            self._whole(gold, found, at, into, right=right)

    def _same_amount(self, gold: Json, found: Json, at: _Place, rule: dict[str, Json]) -> bool:
        """Text is a number where the model has a Decimal, or the field has a tolerance of its own."""
        if not all(type(each) in (int, float, str) and _DECIMAL.fullmatch(str(each)) for each in (gold, found)):
            return False
        is_decimal = self._decimals and any(node.get("decimal") for node in self._decimals.at(at.path))
        is_number = is_decimal or "tolerance" in self._rules.get(at.field, {})
        return bool(is_number) and _within(gold, found, rule.get("tolerance") or 0)

    def _apart(self, gold: Json, found: Json, at: _Place, rule: dict[str, Json]) -> Compared:
        self._compare(gold, found, at, rule, compared := Compared())
        return compared

    def _whole(self, gold: Json, found: Json, at: _Place, into: Compared, *, right: bool) -> None:
        """One answer for every leaf of this part of the gold."""
        into.leaves += [(name, right) for name in self._fields_in(gold, at.field)]
        if not right:
            into.mismatches.append(Mismatch(at.path, at.gold_path, gold, found))

    def _fields_in(self, gold: Json, name: str) -> list[str]:
        if self._rules.get(name, {}).get("ignore") or gold == UNCHECKED:
            return []
        if (choices := _choices(gold)) is not None:
            return self._fields_in(next(iter(choices), None), name)
        if gold and isinstance(gold, dict):
            return [each for key, item in gold.items() for each in self._fields_in(item, name + pointer([key]))]
        if gold and isinstance(gold, list):
            return [each for item in gold for each in self._fields_in(item, f"{name}/*")]
        return [name]

    def _lists(
        self, gold: list[Json], found: list[Json], at: _Place, rule: dict[str, Json], into: Compared, *, unordered: bool
    ) -> None:
        partner = (
            self._matched(gold, found, at, rule, into)
            if unordered
            else {n: n for n in range(min(len(gold), len(found)))}
        )
        beyond = iter(range(len(found), len(found) + len(gold)))
        for n, item in enumerate(gold):
            if n in partner:
                self._compare(item, found[partner[n]], at.item(partner[n], n), rule, into)
            else:
                self._compare(item, MISSING, at.item(next(beyond), n), rule, into)
        # An item too many counts against the fields that an item has.
        if fields := self._fields_in(gold[0], f"{at.field}/*"):
            for n in sorted(set(range(len(found))) - set(partner.values())):
                into.leaves += [(name, False) for name in fields]
                into.mismatches.append(Mismatch((*at.path, n), (*at.gold_path, len(gold)), MISSING, found[n]))

    def _matched(
        self, gold: list[Json], found: list[Json], at: _Place, rule: dict[str, Json], into: Compared
    ) -> dict[int, int]:
        """For each gold item, the output's item that gives the most right leaves overall."""
        equal, partner = defaultdict(list), {}
        for n, item in reversed(list(enumerate(found))):
            equal[canonical(item)].append(n)
        # With a tolerance, an equal item may be needed by a neighbour that has no other.
        loose = "tolerance" in rule | self._rules.get(f"{at.field}/*", {})
        for n, item in enumerate(gold):
            if not loose and (waiting := equal[canonical(item)]):
                partner[n] = waiting.pop()
        golds = {n: item for n, item in enumerate(gold) if n not in partner}
        others = {n: found[n] for ns in equal.values() for n in ns}

        def share(g: int, o: int) -> float:
            return self._apart(gold[g], found[o], at.item(o, g), rule).share

        rest = paired(golds, others, share, exactly=loose and len(golds) * len(others) <= EVERY_PAIR)
        into.rough |= not rest.is_best
        return partner | rest.partner


def _choices(gold: Json) -> list[Json] | None:
    offers = isinstance(gold, dict) and isinstance(gold.get(ANY_OF), list) and gold.keys() <= {ANY_OF, OPTIONAL}
    return gold[ANY_OF] if offers else None


def offers_choices(gold: Json) -> bool:
    return _choices(gold) is not None


def _same(gold: Json, found: Json, rule: dict[str, Json]) -> bool:
    if type(gold) in (int, float) and type(found) in (int, float):
        if gold == found or _within(gold, found, rule.get("tolerance")):
            return True
    elif type(gold) is type(found) and _composed(gold) == _composed(found):
        return True
    elif isinstance(gold, str) and isinstance(found, str) and (a := _moment(gold)) and (b := _moment(found)):
        return a.date() == b.date() if rule.get("date") else a == b
    groups = rule.get("alternatives") or ()
    both = {canonical(_composed(each)) for each in (gold, found)} if groups else set()
    return any(both <= {canonical(_composed(each)) for each in group} for group in groups)


def _composed(value: Json) -> Json:
    """One text has several Unicode forms: ü is one character, or u and a mark."""
    return unicodedata.normalize("NFC", value) if isinstance(value, str) else value


def _within(gold: float | str, found: float | str, tolerance: float | str | None) -> bool:
    """As the numbers are written: in binary, 20 is further than 0.01 from 19.99."""
    try:
        a, b, reach = (Fraction(str(each).removesuffix("%").strip()) for each in (gold, found, tolerance))
    except ValueError:  # No tolerance, or NaN.
        return False
    return abs(a - b) <= (reach * abs(a) / 100 if str(tolerance).endswith("%") else reach)


def _moment(text: str) -> datetime | None:
    with suppress(ValueError):
        if _ISO.fullmatch(text):
            moment = datetime.fromisoformat(text)
            return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None


def _both(mismatch: Mismatch) -> str:
    """The gold and the output, written so that their difference shows."""
    gold, found = mismatch.expected, mismatch.found
    if not (isinstance(gold, str) and isinstance(found, str)):
        return f"gold: {_said(gold)}\noutput: {_said(found)}"
    gold, found = _composed(gold), _composed(found)
    start = next((n for n, (a, b) in enumerate(zip(gold, found, strict=False)) if a != b), min(len(gold), len(found)))
    differing = [text[start : start + 1] for text in (gold, found)]
    if start > 150:
        gold, found = (f"…{text[start - 40 :]}" for text in (gold, found))
    # Such as a Cyrillic а for a Latin a.
    unusual = [f"U+{ord(each):04X} {unicodedata.name(each, '')}".strip() for each in differing if not each.isascii()]
    alike = unusual and all(differing) and len(mismatch.expected) == len(mismatch.found)
    where = f"\nThey first differ at character {start + 1:,}, where one has {unusual[0]}." if alike else ""
    return f"gold: {_said(gold)}\noutput: {_said(found)}{where}"


def _said(value: Json) -> str:
    if value is MISSING:
        return "nothing"
    text = " or ".join(brief(each, 200) for each in (_choices(value) or [value])[:5])
    return text if text.isascii() else "".join(ascii(each)[1:-1] if _is_hidden(each) else each for each in text)


def _is_hidden(character: str) -> bool:
    """It takes no room, or looks like a plain space."""
    return not character.isprintable() or bool(_INVISIBLE.match(character))


def corrected(gold: Json, path: Path, new: Json) -> Json:
    """A copy of the gold with a part replaced, added to the end of its list, or, with MISSING, removed."""
    if not path:
        return None if new is MISSING else new
    changed, (step, *rest) = gold.copy(), path
    if rest:
        changed[step] = corrected(gold[step], tuple(rest), new)
    elif isinstance(gold, list) and step == len(gold):
        changed += [] if new is MISSING else [new]
    elif new is MISSING:
        del changed[step]
    else:
        changed[step] = new
    return changed
