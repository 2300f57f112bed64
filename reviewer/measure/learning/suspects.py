"""Where a grader is most likely wrong, learnt from where it has been."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import hstack, vstack
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

_WORDS = 20_000


class Graded(NamedTuple):
    """What may tell of one grade, without its label."""

    id: int
    text: str
    reason: str
    verdict: str
    slices: dict[str, str]
    lengths: tuple[int, ...]  # Of the output, and of a pair's second.
    others: dict[str, str]  # Other graders' verdicts.


class Suspects:
    def __init__(self, known: Sequence[Graded]) -> None:
        self._lengths = np.mean([math.log1p(length) for each in known for length in each.lengths])
        self._texts, self._reasons = (
            TfidfVectorizer(analyzer=_tokens, sublinear_tf=True, max_features=_WORDS) for _ in "ab"
        )
        self._facts = DictVectorizer()
        self._row_of = {each.id: row for row, each in enumerate(known)}
        self._matrix = hstack([tool.fit_transform(given) for tool, given in self._parts(known)], "csr")

    def __contains__(self, output_id: int) -> bool:
        return output_id in self._row_of

    def add(self, more: Sequence[Graded]) -> None:
        self._row_of |= {each.id: row for row, each in enumerate(more, self._matrix.shape[0])}
        rows = hstack([tool.transform(given) for tool, given in self._parts(more)])
        self._matrix = vstack([self._matrix, rows], "csr")

    def ranked(self, wrong: dict[int, bool]) -> list[int]:
        """The outputs that have no label, the most suspect first. The labels must hold both kinds."""
        model = LogisticRegression(C=3, solver="liblinear", random_state=0)
        labelled = self._matrix[[self._row_of[n] for n in wrong]]
        labelled.indices, labelled.indptr = labelled.indices.astype(np.int32), labelled.indptr.astype(np.int32)
        scores, ids = model.fit(labelled, list(wrong.values())).decision_function(self._matrix), list(self._row_of)
        return [ids[row] for row in np.argsort(-scores, kind="stable").tolist() if ids[row] not in wrong]

    def _parts(self, graded: Sequence[Graded]) -> list[tuple[TfidfVectorizer | DictVectorizer, list[object]]]:
        return [
            (self._texts, [each.text for each in graded]),
            (self._reasons, [each.reason for each in graded]),
            (self._facts, [self._facts_of(each) for each in graded]),
        ]

    def _facts_of(self, each: Graded) -> dict[str, float]:
        facts = {f"{each.verdict} {name}={value}": 1.0 for name, value in each.slices.items()} | {each.verdict: 1.0}
        facts |= {f"{each.verdict} length {n}": math.log1p(size) - self._lengths for n, size in enumerate(each.lengths)}
        return facts | {f"{name} differs": float(said != each.verdict) for name, said in each.others.items()}


def _tokens(text: str) -> list[str]:
    return text.split() or [""]  # So that a grader which gives no reasons still has a vocabulary.
