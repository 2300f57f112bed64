"""One reviewer's time at the app, and what its screens share."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from evaldocket.desk.setting import Desk
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.store.engine.database import Store, StoreError
from evaldocket.store.engine.errands import Errand
from evaldocket.store.engine.errors import DeletedError
from evaldocket.store.groups import catalog
from evaldocket.store.groups.slicing import slice_names, unknown_values
from evaldocket.store.queries import counts
from evaldocket.store.queries.selection import Selection

if TYPE_CHECKING:  # The first case must not wait for the checks and the targets to load.
    from evaldocket.campaign.shrinking.session import Workshop

__all__ = ["DeletedError", "Errand", "Sitting", "StoreError", "sit"]


@dataclass
class Sitting:
    store: Store
    reviewer: str
    workshop: "Workshop | None" = None  # With one, shrinks can be replayed and edited.
    exposed: set[int] = field(default_factory=set)  # Outputs whose grades, or others' notes, a list has shown.
    rubric: Path | None = None
    python: str | None = None

    def desk(self) -> Desk:
        return Desk(self.store, reviewer=self.reviewer, python=self.python)

    def checked(self, chosen: Filter) -> Filter:
        """Refuses a filter that names what the store does not have."""
        with self.store.read() as db:
            return Selection(db, chosen).filter

    def unknown_values(self, chosen: Filter) -> list[str]:
        with self.store.read() as db:
            return unknown_values(db, chosen)

    def runs(self) -> list[str]:
        with self.store.read() as db:
            return [run.name for run in catalog.list_runs(db)]

    def run_under(self, chosen: Filter) -> str:
        """The run that the filter names, or else the newest."""
        with self.store.read() as db:
            return catalog.find_run(db, next(iter(chosen.values("run")), None)).name

    def slices(self) -> list[str]:
        with self.store.read() as db:
            return list(dict.fromkeys([*slice_names(db), *counts.BUILT_IN_SLICES]))

    def likely_slices(self) -> list[str]:
        with self.store.read() as db:
            return counts.likely_slices(db)

    def tags(self, chosen: Filter | None = None) -> dict[str, int]:
        """Each tag, with its count of outputs."""
        with self.store.read() as db:
            return counts.tagged(db, None if chosen is None else Selection(db, chosen, counting=True))


@contextmanager
def sit(
    desk: Desk, *, rubric: Path | None = None, target: Path | None = None, unseal: str | None = None
) -> Iterator[Sitting]:
    if target and not rubric:
        raise DocketError("The target's replies have to be checked: name the rubric too, with --rubric FILE.")
    sitting = Sitting(desk.unsealed(unseal, "review"), desk.who, rubric=rubric, python=desk.python)
    contract = desk.rubric(rubric) if rubric else None
    with ExitStack() as stack:
        if target and contract:
            from evaldocket.campaign.equipping import target_at
            from evaldocket.campaign.shrinking.session import Workshop

            sitting.workshop = Workshop(sitting.store, contract, stack.enter_context(target_at(desk, target, contract)))
        yield sitting
