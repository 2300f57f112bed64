"""Splitting families into train, dev and holdout, and counting the looks at the holdout."""

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice
from typing import NamedTuple

from evaldocket.context import someone
from evaldocket.results import AsObject, Result
from evaldocket.rubrics.errors import DocketError
from evaldocket.store import graders, journal, splits
from evaldocket.store.database import Store, StoreError
from evaldocket.store.splits import Holdout
from evaldocket.text import Page, plural

# Scoring a grader on the holdout uses a little of the holdout up, so the first scoring of each version is logged.

MANY = 3  # With this many versions scored, the best of them owes some of its figures to luck.


class HoldoutUse(NamedTuple):
    holdout: splits.Holdout | None
    warnings: list[str]


def after_scoring(store: Store, scored: Collection[str], command: str, who: str | None) -> HoldoutUse:
    """Call it before the figures are shown. It gives the holdout as it then stands."""
    warnings = []
    with store.read() as db:
        first = graders.not_yet_scored(db, scored) if scored else []
    if first:
        try:
            graders.log_looks(store, who or someone(), first, command)
        except StoreError as error:
            warnings.append(f"Scoring {', '.join(first)} on the holdout was NOT logged as a look. {error}")
    with store.read() as db:
        holdout = splits.holdout(db)
    if scored and holdout and holdout.scored >= MANY:
        warnings.append(
            f"{holdout.scored:,} grader versions have been scored on the holdout, so the best of them looks better "
            "than it is. Compare versions under the filter split:dev, and confirm the winner on new cases."
        )
    return HoldoutUse(holdout, warnings)


_FEW = 10  # Fewer families than this cannot be divided by shares.


class SplitResult(Result):
    """The size of train, dev and the holdout after a split."""

    added: Counter[str]  # Families, by split.
    families: Counter[str]
    outputs: dict[str, int]
    holdout: AsObject[splits.Holdout | None]


def split_families(store: Store, who: str, dev: float, holdout: float, seed: int) -> SplitResult:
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
        return SplitResult(
            added=Counter(chosen.values()),
            families=splits.families_in(db),
            outputs=splits.sizes(db),
            holdout=splits.holdout(db),
        )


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


def split_lines(counts: SplitResult) -> Iterator[str]:
    yield f"{'':<9}{'families':>9}{'new':>9}{'outputs':>9}"
    for name in ("train", "dev", "holdout"):
        yield f"{name:<9}{counts.families[name]:>9,}{counts.added[name]:>9,}{counts.outputs.get(name, 0):>9,}"
    if counts.holdout:
        seen = counts.holdout.seen
        yield f"The holdout is sealed. {seen:,} of its outputs are of families that had been seen before."


def holdout_in_words(holdout: Holdout) -> str:
    return (
        f"{plural(holdout.outputs, 'output')}, of which {holdout.seen:,} are of families that had been seen before "
        f"the split. Unsealed {plural(holdout.looks, 'time')}, and in {plural(holdout.backups, 'backup')}. "
        f"Scored for {plural(holdout.scored, 'grader version')}."
    ) + f" Left out as contaminated: {holdout.contaminated:,}." * bool(holdout.contaminated)


def draw_examples(page: Page, left_out: int) -> None:
    if left_out:
        page.say(f"Left out: {plural(left_out, 'output')} from families that the grader was shown or fitted on.", "dim")


def draw_holdout(page: Page, holdout: Holdout | None) -> None:
    if holdout:
        page.heading("Holdout")
        page.say(holdout_in_words(holdout), "dim")
