"""What a job reports while it works. A progress bar, a screen and a notebook each take these through `on_event`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

from evaldocket.rubrics.errors import DocketError

# In the environment of a command that the app runs: the file descriptor that takes its progress, as lines of JSON.
PROGRESS_FD = "_EVALDOCKET_PROGRESS_FD"


@dataclass
class Event:
    stops: bool = field(default=False, init=False, repr=False)

    def stop(self) -> None:
        """End the job, which then raises `Stopped`. Calls that are in flight are waited for and stored."""
        self.stops = True


@dataclass
class Progress(Event):
    what: str
    done: int
    total: int  # 0 for a job that has no end.


@dataclass
class Notice(Event):
    """A warning or a remark. It is also kept in the result's `warnings`."""

    message: str


@dataclass
class Finished(Event):
    """One part of the job is done, such as one shrink or one criterion's grades. `lines` say what came of it."""

    part: object
    lines: list[str]


@dataclass
class Stopping(Event):
    """The job was interrupted, and waits for the calls that are in flight."""

    calls: int


@dataclass
class Confirmation(Event):
    """The job is about to erase what `lines` describe. It goes on only if `confirm` is called."""

    lines: list[str]
    confirmed: bool = field(default=False, init=False)

    def confirm(self) -> None:
        self.confirmed = True


class Stopped(DocketError):
    """An event stopped the job. What it had stored is kept, as after Ctrl-C."""


OnEvent: TypeAlias = Callable[[Event], object]
OnProgress: TypeAlias = Callable[[str, int, int], None]  # Takes the fields of a `Progress`.
