"""Printing. Results go to standard output; progress, warnings and errors to standard error. All of it is inert."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from evaldocket.desk.listening import Listener
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.inert import inert, one_line

if TYPE_CHECKING:
    from evaldocket.views.lines import Page

T = TypeVar("T")
HOLD, ESCALATE = 3, 4  # Exit codes.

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
        print(inert(line))


def warn(*lines: str) -> None:
    for line in lines:
        print(inert(line), file=sys.stderr)


def warn_of_stopping(calls: int) -> None:
    warn(f"Stopping once the {calls} in flight are stored; Ctrl-C again gives them up. The same command resumes.")


def fail(message: str) -> NoReturn:
    warn(message)
    sys.exit(2)


def print_json(value: Any) -> None:
    import json

    print(json.dumps(value, indent=2))


def confirm(what: list[str]) -> None:
    warn(*what, "Type yes to go on:")
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise DocketError("Nothing was erased. In a script, add --yes.")


def show(result: T, draw: Callable[["Page", T], None], *, json: bool = False) -> None:
    if json:
        print_json(result.to_json() if hasattr(result, "to_json") else result)
    else:
        print_page(lambda page: draw(page, result))


def print_page(draw: Callable[["Page"], None]) -> None:
    from rich.console import Console
    from rich.text import Text

    from evaldocket.views.lines import Page

    console = Console(soft_wrap=True)
    page = Page(max(console.width, 79) if console.is_terminal else 120)
    draw(page)
    for line in page.lines:
        text = Text.assemble(*((inert(piece), _STYLES.get(role, "")) for piece, role in line))
        text.rstrip()
        console.print(text)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task, doing = bar.add_task("Starting", total=None), ""

        def show(what: str, done: int, total: int) -> None:
            nonlocal doing
            if what != doing:
                doing = what
                bar.reset(task, description=one_line(what, 60), total=total)
            bar.update(task, completed=done, total=total)

        yield show


class Terminal(Listener):
    def warn(self, *lines: str) -> None:
        warn(*lines)

    progress = staticmethod(progress_bar)
    stopping = staticmethod(warn_of_stopping)
