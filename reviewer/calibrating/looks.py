"""Scoring a grader on the holdout uses a little of the holdout up, so the first scoring of each version is logged."""

from collections.abc import Collection
from typing import NamedTuple

from evaldocket.desk.identity import someone
from evaldocket.store.engine.database import Store, StoreError
from evaldocket.store.groups import graders, splits

MANY = 3  # With this many versions scored, the best of them owes some of its figures to luck.


class Looked(NamedTuple):
    holdout: splits.Holdout | None
    warnings: list[str]


def after_scoring(store: Store, scored: Collection[str], command: str, who: str | None) -> Looked:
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
    return Looked(holdout, warnings)
