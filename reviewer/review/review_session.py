"""One reviewer's time at the app, and what its screens share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from evaldocket.context import Context
from evaldocket.project import Project
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.store import attachments, catalog
from evaldocket.store.cancellation import CancellableQuery
from evaldocket.store.database import NoStoreError, Store, StoreError
from evaldocket.store.errors import DeletedError
from evaldocket.store.names import parse_filter, slice_names, unknown_values
from evaldocket.store.queries import counts
from evaldocket.store.queries.selection import Selection

if TYPE_CHECKING:  # The first case must not wait for the checks and the targets to load.
    from evaldocket.review.attachments import Pages
    from evaldocket.rubrics.rubric import Rubric
    from evaldocket.shrink.trials import ShrinkContext

__all__ = ["CancellableQuery", "DeletedError", "NoStoreError", "ReviewSession", "StoreError", "open_session"]

GraderKey: TypeAlias = tuple[str, str | None, str | None]  # A criterion, one of its options if it has many, a grader.


@dataclass
class ReviewSession:
    """One reviewer's time in the app: the store, who they are, and what they have been shown."""

    store: Store
    reviewer: str
    shrink_context: "ShrinkContext | None" = None  # With one, shrinks can be replayed and edited.
    exposed: set[int] = field(default_factory=set)  # Outputs whose grades, or others' notes, a list has shown.
    rubric: Path | None = None
    python: str | None = None
    is_scratch: bool = False  # There is no store yet, and an empty one stands in.
    grader_shown: GraderKey | None = None  # Chosen for the Graders screen, there or on Home.
    project: Project = field(default_factory=Project)

    @cached_property
    def pages(self) -> "Pages":
        from evaldocket.review.attachments import Pages

        return Pages(self.store)

    def has_attachments(self) -> bool:
        with self.store.read() as db:
            return attachments.exist(db)

    def attachments_of(self, name: str, run: str) -> set[str]:
        """Those of the output with this id."""
        with self.store.read() as db:
            return attachments.of_output(db, name, run)

    def context(self) -> Context:
        return Context(self.store, reviewer=self.reviewer, python=self.python)

    def load_target(self) -> None:
        """Load the project's rubric and target, unless they are loaded and unchanged. That runs the project's code."""
        loaded, project = self.shrink_context, self.project
        if project.rubric and project.target and (loaded is None or loaded.target.changed_files()):
            context = self.context()
            self.shrink_context = _shrink_context(
                context, self.store, context.rubric(project.rubric), Path(project.target)
            )
            if loaded:
                loaded.target.close()

    def parsed(self, text: str) -> Filter:
        """A filter as this reviewer typed it."""
        with self.store.read() as db:
            return self.checked(parse_filter(db, text, lambda: self.reviewer))

    def checked(self, chosen: Filter) -> Filter:
        """Refuses a filter that names what the store does not have."""
        with self.store.read() as db:
            return Selection(db, chosen).filter

    def unknown_values(self, chosen: Filter) -> list[str]:
        with self.store.read() as db:
            return unknown_values(db, chosen)

    def runs(self) -> list[str]:
        with self.store.read() as db:
            return catalog.names_of(catalog.list_runs(db))

    def run_under(self, chosen: Filter) -> str:
        """The run or the stream that the filter names, or else the newest run."""
        with self.store.read() as db:
            return next(iter(chosen.values("run")), None) or catalog.find_run(db, None).name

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
def open_session(
    context: Context, *, rubric: Path | None = None, target: Path | None = None, unseal: str | None = None
) -> Iterator[ReviewSession]:
    if target and not rubric:
        raise DocketError("The target's replies have to be checked: name the rubric too, with --rubric FILE.")
    session = ReviewSession(context.unsealed(unseal, "review"), context.who, rubric=rubric, python=context.python)
    contract = context.rubric(rubric) if rubric else None
    if target and contract:
        session.shrink_context = _shrink_context(context, session.store, contract, target)
    try:
        yield session
    finally:
        if session.shrink_context:
            session.shrink_context.target.close()


def _shrink_context(context: Context, store: Store, rubric: "Rubric", target: Path) -> "ShrinkContext":
    from evaldocket.runner.load_target import target_at
    from evaldocket.shrink.trials import ShrinkContext

    return ShrinkContext(store, rubric, target_at(context, target, rubric))
