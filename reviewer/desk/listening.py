"""What a job has to say while it works. Each front hears it in its own way."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

Progress: TypeAlias = Callable[[str, int, int], None]  # What is being done, how much of it is, and out of what.


class Listener:
    """Keeps the warnings, and shows nothing."""

    def __init__(self) -> None:
        self.warnings: list[str] = []

    def warn(self, *lines: str) -> None:
        self.warnings += lines

    @contextmanager
    def progress(self) -> Iterator[Progress]:
        yield lambda what, done, total: None

    def stopping(self, calls: int) -> None:
        """The job was interrupted, and waits for this many calls that are in flight."""
