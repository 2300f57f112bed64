"""The short filters that might describe a weak slice, and which outputs each of them picks."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from evaldocket.measure.learning.search import FAMILIES
from evaldocket.measure.sheet import Floats, Mask
from evaldocket.rubrics.checks.where import variables
from evaldocket.rubrics.filters import ANY, WHERE, Term, slice_key
from evaldocket.rubrics.values import Json, dumps
from evaldocket.store.engine import fulltext
from evaldocket.store.engine.words import BREAK
from evaldocket.store.queries.cases import Case

_DEPTH, _FIELDS, _WORDS, _WORDS_OF_A_CASE = 3, 60, 800, 2000
_CUTS = (0.1, 0.25, 0.5, 0.75, 0.9)
_HANDICAPS = {"slice": 0.0, "value": 0.1, "number": 0.3, "word": 0.6}
_NAME = re.compile(r"(?!(?:true|false|null|in)$)[A-Za-z_]\w*", re.ASCII)
_QUOTABLE = re.compile(r"""[^'"\\]{0,40}""")


@dataclass(frozen=True, eq=False)
class Conditions:
    terms: list[Term]
    handicaps: Floats
    holds: Mask  # A row for each output, and a column for each term.
    row_of: dict[int, int]

    @property
    def on_output(self) -> Mask:
        return np.array([each.key == WHERE and bool(re.match(r"(size\()?output", each.value)) for each in self.terms])


def conditions_on(cases: Iterable[Case]) -> Conditions:
    rows: dict[tuple[str, Term], list[int]] = defaultdict(list)
    words: dict[str, list[int]] = defaultdict(list)
    numbers: dict[str, dict[int, float]] = defaultdict(dict)
    row_of: dict[int, int] = {}
    for row, case in enumerate(cases):
        row_of[case.id] = row
        for name, value in case.slices.items():
            if value != ANY:
                rows["slice", Term(slice_key(name), value)].append(row)
        for name, whole in variables(case.record).items():
            for (path, value), _ in zip(_fields(name, whole, _DEPTH), range(_FIELDS), strict=False):
                if (literal := _literal(value)) is not None:
                    rows["value", Term(WHERE, f"{path} == {literal}")].append(row)
                if isinstance(value, str | list):
                    numbers[f"size({path})"][row] = len(value)
                elif type(value) in (int, float) and abs(value) < 2**53:
                    numbers[path][row] = value
        said = [word for word in dict.fromkeys(fulltext.words_of(case.record).split()) if word != BREAK]
        for word in said[:_WORDS_OF_A_CASE]:
            words[word].append(row)

    def divides(members: list[int]) -> bool:
        return FAMILIES <= len(members) <= len(row_of) - FAMILIES

    rows |= {("number", term): members for path, each in numbers.items() for term, members in _thresholds(path, each)}
    telling = sorted(
        (word for word in words if divides(words[word]) and word not in ENGLISH_STOP_WORDS),
        key=lambda word: (-len(words[word]), -len(word)),
    )
    rows |= {("word", Term(None, word)): words[word] for word in telling[:_WORDS] if len(word) <= 40}
    kept = [key for key in rows if divides(rows[key])]
    holds = np.zeros((len(row_of), len(kept)), bool)
    for column, key in enumerate(kept):
        holds[rows[key], column] = True
    return Conditions([term for _, term in kept], np.array([_HANDICAPS[kind] for kind, _ in kept]), holds, row_of)


def _fields(path: str, value: Json, depth: int) -> Iterator[tuple[str, Json]]:
    if not isinstance(value, dict):
        yield path, value
    elif depth:
        for key, item in value.items():
            if _NAME.fullmatch(key):
                yield from _fields(f"{path}.{key}", item, depth - 1)
            elif quoted := _literal(key):
                yield from _fields(f"{path}[{quoted}]", item, depth - 1)


def _literal(value: Json) -> str | None:
    if isinstance(value, str):
        return f"'{value}'" if _QUOTABLE.fullmatch(value) and value.isprintable() else None
    return dumps(value) if isinstance(value, bool) else None


def _thresholds(path: str, by_row: dict[int, float]) -> Iterator[tuple[Term, list[int]]]:
    """Cuts are rounded to two figures, to be read and remembered."""
    rows, values = np.array(list(by_row)), np.array(list(by_row.values()), float)
    for cut in dict.fromkeys(float(f"{each:.2g}") for each in np.quantile(values, _CUTS, method="lower")):
        written = int(cut) if cut.is_integer() else cut
        yield Term(WHERE, f"{path} > {written}"), rows[values > cut].tolist()
        yield Term(WHERE, f"{path} <= {written}"), rows[values <= cut].tolist()
