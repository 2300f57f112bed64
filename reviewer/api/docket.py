"""A store, with every command as a method, and its review queue."""

from pathlib import Path
from typing import Any, Self

from evaldocket.api.basis import PathName
from evaldocket.api.calibrating import Calibrating
from evaldocket.api.campaign import Campaign
from evaldocket.api.keeping import Keeping
from evaldocket.api.moving import Moving
from evaldocket.api.results import Result
from evaldocket.api.scoring import Scoring
from evaldocket.desk.setting import DEFAULT_STORE, Desk
from evaldocket.reviewing.notebook import Notebook
from evaldocket.reviewing.noting import Typed
from evaldocket.reviewing.tasks import Task, Tasks
from evaldocket.rubrics.filters import Filter
from evaldocket.views.notes import draw_notes


class Docket(Moving, Calibrating, Scoring, Campaign, Keeping):
    """Threads may share one."""

    def __init__(self, store: Any, *, create: bool = False) -> None:
        self._home = Desk(store)
        self._tasks = Tasks(self._home.opened(create=create))

    @classmethod
    def open(cls, store: PathName = DEFAULT_STORE, *, create: bool = False) -> Self:
        """Open a SQLite file or a PostgreSQL URL. Raises `DocketError` where there is none, unless it may `create`."""
        return cls(store if isinstance(store, str) else Path(store), create=create)

    def next(self, reviewer: str, *, filter: str = "", order: str = "queue") -> Task | None:
        """The task that the review screen would show, or None when nothing is left."""
        return self._tasks.next(reviewer, Filter.parse(filter), order)

    def vote(self, task: Task, verdict: object, note: str = "") -> None:
        """Cast or change a vote: one of `task.options`, or "cant_tell". It is on disk when this returns."""
        self._tasks.vote(task, verdict, note)

    def defer(self, task: Task, note: str = "") -> None:
        """Put the task off until everything else is answered. A vote already cast on it stands."""
        self._tasks.defer(task, note)

    def note(self, task: Task, text: str = "", *, pointer: str = "") -> None:
        """Write a note, with no vote. In the varied order this finishes the task, and no text means "nothing wrong"."""
        self._tasks.note(task, Typed(text.strip(), pointer), finishing=True)

    def tag(self, task: Task, *tags: str) -> None:
        """Add tags to the task's output."""
        self._tasks.note(task, Typed("", tags=" ".join(tags)), finishing=False)

    def notes(self, *, filter: str = "") -> Result:
        """Notes and tags, groups of like notes, and whether reading still turns up new tags."""
        desk = self._desk()
        found = Notebook(desk.store, "", desk.filter(filter)).overview().grouped()
        return Result(found.to_json(), lambda page: draw_notes(page, found), desk.warnings)

    def undo(self, reviewer: str) -> bool:
        """Take back the reviewer's last answer. False where there is none."""
        return self._tasks.undo(reviewer)

    def close(self) -> None:
        self._tasks.close()
        self._home.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Docket({self._home.store.name!r})"
