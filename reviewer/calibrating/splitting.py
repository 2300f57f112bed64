"""Dealing families out to train, dev and holdout."""

from collections import Counter
from dataclasses import dataclass
from itertools import islice

from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.values import Json
from evaldocket.store.engine import journal
from evaldocket.store.engine.database import Store
from evaldocket.store.groups import splits

_FEW = 10  # Fewer families than this cannot be divided by shares.


@dataclass(frozen=True)
class Dealt:
    added: Counter[str]  # Families, by split.
    families: Counter[str]
    outputs: dict[str, int]
    holdout: splits.Holdout | None

    def to_json(self) -> dict[str, Json]:
        return vars(self) | {"holdout": self.holdout and self.holdout._asdict()}


def split(store: Store, who: str, dev: float, holdout: float, seed: int) -> Dealt:
    """Assign the families that have no split yet."""
    if (train := round(1 - dev - holdout, 9)) < 0:
        raise DocketError("--dev and --holdout add up to more than 1. Lower one.")
    shares = dict(zip(splits.SPLITS, (train, dev, holdout), strict=True))
    with store.read() as db:
        labels, earlier = splits.unassigned(db), splits.families_in(db)
    chosen = deal(labels, {name: share for name, share in shares.items() if share > 0}, earlier, seed)
    pairs = iter(chosen.items())
    while some := dict(islice(pairs, 2000)):
        with store.batch() as db:
            splits.assign(db, some)
    if chosen:
        with store.write() as db:
            journal.log(db, who, "split", f"families: {len(chosen):,}")
    with store.read() as db:
        return Dealt(Counter(chosen.values()), splits.families_in(db), splits.sizes(db), splits.holdout(db))


def deal(labels: dict[int, str], shares: dict[str, float], earlier: Counter[str], seed: int) -> dict[int, str]:
    """Each family's split, such that every label is divided by the shares."""
    from sklearn.model_selection import train_test_split
    from sklearn.utils import shuffle

    left, chosen = list(labels), {}
    if len(left) < _FEW:
        tally = earlier.copy()
        for family in shuffle(left, random_state=seed):
            chosen[family] = min(shares, key=lambda name: (tally[name] + 0.5) / shares[name])
            tally[chosen[family]] += 1
        return chosen
    *first, last = sorted(shares, key=shares.__getitem__)
    for name in first:
        if size := round(len(labels) * shares[name] / sum(shares.values())):
            counts = Counter(labels[family] for family in left)
            # A label too rare to be on both sides is dealt with the commonest.
            common = [label for label, count in counts.most_common(min(size, len(left) - size)) if count > 1]
            classes = [labels[family] if labels[family] in common else common[0] for family in left] if common else None
            left, taken = train_test_split(left, test_size=size, stratify=classes, random_state=seed)
            chosen |= dict.fromkeys(taken, name)
    return chosen | dict.fromkeys(left, last)
