"""Printing. Results go to standard output; progress, warnings and errors to standard error. All of it is sanitized."""

import json
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NoReturn, Self

from evaldocket.events import PROGRESS_FD, Confirmation, Event, Finished, Notice, Progress, Stopping
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.sanitize import one_line, sanitize

if TYPE_CHECKING:
    import rich.progress

    from evaldocket.results import Result
    from evaldocket.text import Page

_FOR_APP = os.environ.pop(PROGRESS_FD, None)  # Taken away, so that a target's own commands do not inherit it.
_STYLES = {
    "heading": "bold cyan",
    "strong": "bold",
    "dim": "dim",
    "key": "cyan",
    "good": "green",
    "warning": "yellow",
    "mark": "bold red",
    "error": "bold red",
}


def say(*lines: str) -> None:
    for line in lines:
        print(sanitize(line))


def warn(*lines: str) -> None:
    for line in lines:
        print(sanitize(line), file=sys.stderr)


def fail(message: str) -> NoReturn:
    warn(message)
    print_error_as_json(message)
    sys.exit(2)


def print_error_as_json(message: str) -> None:
    """Only under --json. An error reads "file:line: what is wrong; what to do", or ends in a sentence of advice."""
    if "--json" in sys.argv:
        first = message.partition("\n")[0]
        where = re.match(r"(\S+?(?::\d+)+|\S+\.\w+): ", first)
        _, *advice = re.split(r"; |(?<=[.?]) (?=[A-Z`])", first, maxsplit=1)
        print_json({"error": {"message": message, "where": where and where[1], "hint": next(iter(advice), None)}})


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_result(result: "Result", *, json: bool) -> None:
    """Print it, and exit with its status if that is not 0."""
    printed = result._printed
    if json:
        warn(*printed.caveats)
        print_json(result.to_dict())
    elif callable(printed.body):
        _print_page(printed.body)
    else:
        say(*printed.body)
    if printed.status:
        sys.exit(printed.status)


def _print_page(draw: Callable[["Page"], None]) -> None:
    from rich.console import Console
    from rich.text import Text

    from evaldocket.text import Page

    console = Console(soft_wrap=True)
    page = Page(max(console.width, 79) if console.is_terminal else console.width if _FOR_APP else 120)
    draw(page)
    for line in page.lines:
        text = Text.assemble(*((sanitize(piece), _STYLES.get(role, "")) for piece, role in line))
        text.rstrip()
        console.print(text)


class Terminal:
    """Shows a job's events. When `quiet`, standard output is left to the JSON."""

    def __init__(self, *, quiet: bool) -> None:
        self._quiet, self._doing = quiet, ""
        self._bar: rich.progress.Progress | None = None

    def __call__(self, event: Event) -> None:
        if isinstance(event, Progress):
            return self._advance(event)
        self._hide_bar()
        match event:
            case Notice(message):
                warn(message)
            case Finished(_, lines) if not self._quiet:
                say(*lines)
            case Stopping(calls):
                again = "Ctrl-C again gives them up. The same command resumes."
                warn(f"Stopping once the {calls} in flight are stored; {again}")
            case Confirmation(lines):
                warn(*lines, "Type yes to go on:")
                if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                    raise DocketError("Nothing was erased. In a script, add --yes.")
                event.confirm()
        return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._hide_bar()

    def _advance(self, event: Progress) -> None:
        if _FOR_APP:
            with suppress(OSError):  # The app may have gone.
                os.write(int(_FOR_APP), json.dumps([event.what[:200], event.done, event.total]).encode() + b"\n")
        if not (event.total and sys.stderr.isatty()):
            return
        if self._bar is None:
            from rich import progress
            from rich.console import Console

            name = progress.TextColumn("{task.description}", markup=False)
            columns = (name, progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeRemainingColumn())
            self._bar, self._doing = progress.Progress(*columns, console=Console(stderr=True), transient=True), ""
            self._bar.add_task(one_line(event.what, 60))
            self._bar.start()
        (task,) = self._bar.task_ids
        if event.what != self._doing:
            self._doing = event.what
            self._bar.reset(task, description=one_line(event.what, 60), total=event.total)
        self._bar.update(task, completed=event.done, total=event.total)

    def _hide_bar(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None
