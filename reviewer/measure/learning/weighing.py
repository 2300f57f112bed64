"""How a panel weighs its members' verdicts, and how sure it must be to give one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold

from evaldocket.measure.rates import rate
from evaldocket.measure.sheet import Floats, Ints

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
