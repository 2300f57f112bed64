"""Models of graders' errors: where one is most likely wrong, and how a panel weighs several."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import hstack, vstack
from scipy.special import softmax
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold

from evaldocket.stats.graded import Graded
from evaldocket.stats.rates import rate
from evaldocket.stats.sheet import Floats, Ints

_WORDS = 20_000


class ErrorModel:
    def __init__(self, known: Sequence[Graded]) -> None:
        self._lengths = np.mean([math.log1p(length) for each in known for length in each.lengths])
        self._texts, self._reasons = (
            TfidfVectorizer(analyzer=_tokens, sublinear_tf=True, max_features=_WORDS) for _ in "ab"
        )
        self._facts = DictVectorizer()
        self._row_of = {each.id: row for row, each in enumerate(known)}
        self._matrix = hstack([tool.fit_transform(given) for tool, given in self._parts(known)], "csr")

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


FOLDS = 5
_MARGIN = 1.28  # Standard errors. A bar that just reached the agreement here would miss it half of the time elsewhere.


@dataclass(frozen=True)
class Weights:
    options: list[str]
    base: list[float]  # For each option.
    members: list[dict[str, list[float]]]  # For each member and verdict, what it adds to each option.

    def decide(self, verdicts: Sequence[str]) -> tuple[str, float]:
        """The likeliest label, and its probability."""
        terms = [member[said] for member, said in zip(self.members, verdicts, strict=True) if said in member]
        chances = softmax(np.sum([self.base, *terms], axis=0))
        return self.options[int(chances.argmax())], float(chances.max())


@dataclass(frozen=True)
class Fitted:
    weights: Weights
    confidence: float | None  # Under it the panel abstains. None: it is never sure enough.
    decides: float  # By cross-validation: the share of outputs, and the agreement on them.
    agreement: float


def fit(verdicts: list[tuple[str, ...]], labels: list[str], family: Ints, weight: Floats, wanted: float) -> Fitted:
    right, sure = np.zeros(len(labels)), np.zeros(len(labels))
    for train, test in GroupKFold(FOLDS).split(labels, groups=family):
        weights = _weights([verdicts[n] for n in train], [labels[n] for n in train], weight[train])
        decided = {each: weights.decide(each) for each in {verdicts[n] for n in test}}
        right[test] = [decided[verdicts[n]][0] == labels[n] for n in test]
    # The bar is set on the final model's scale: a fold's own confidences may fall either side of it for one pattern.
    weights = _weights(verdicts, labels, weight)
    decided = {each: weights.decide(each) for each in set(verdicts)}
    sure[:] = [decided[each][1] for each in verdicts]
    for bar in np.unique(sure).tolist():
        kept = sure >= bar
        agreeing = rate(family[kept], right[kept], weight[kept])
        if (agreeing.at(_MARGIN).low or 0) >= wanted:
            return Fitted(weights, bar - 1e-9, float(np.average(kept, weights=weight)), agreeing.value)
    return Fitted(weights, None, 0, float(np.average(right, weights=weight)))


def _weights(verdicts: list[tuple[str, ...]], labels: list[str], weight: Floats) -> Weights:
    members: list[dict[str, list[float]]] = [{} for _ in verdicts[0]]
    if len(set(labels)) == 1:
        return Weights(labels[:1], [0.0], members)
    columns = sorted({column for each in verdicts for column in enumerate(each)})
    said = np.array([[each[member] == verdict for member, verdict in columns] for each in verdicts], float)
    model = LogisticRegression(max_iter=1000).fit(said, labels, sample_weight=weight / weight.mean())
    table = np.column_stack([model.coef_, model.intercept_])
    # For two options there is one row, which sets the second against the first.
    *terms, base = (table if len(table) > 1 else np.vstack([0 * table, table])).T.round(4).tolist()
    for (member, verdict), term in zip(columns, terms, strict=True):
        members[member][verdict] = term
    return Weights(model.classes_.tolist(), base, members)
