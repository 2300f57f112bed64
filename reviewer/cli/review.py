import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from evaldocket.cli.loading import loading
from evaldocket.cli.options import (
    DEFAULT_STORE,
    FilterOption,
    JsonOption,
    MaybeRubricOption,
    PythonOption,
    ReviewerOption,
    StoreOption,
    UnsealOption,
    desk_at,
)
from evaldocket.cli.output import show
from evaldocket.rubrics.errors import DocketError


def review(
    reviewer: ReviewerOption = None,
    filter: FilterOption = "",
    screen: Annotated[
        Literal["review", "cases", "agreement", "shrinks", "disputes", "calibration", "report", "notes"],
        Option(help="The screen to open, which the filter is for."),
    ] = "review",
    order: Annotated[
        Literal["queue", "hunt", "varied"],
        Option(help="hunt serves the grader's likely mistakes; varied, outputs to read and write notes on."),
    ] = "queue",
    practice: Annotated[bool, Option("--practice", help="Label cases that have rulings; no vote counts.")] = False,
    target: Annotated[
        Path | None, Option(metavar="FILE", help="With --rubric, lets you replay and edit shrinks.")
    ] = None,
    rubric: MaybeRubricOption = None,
    unseal: UnsealOption = None,
    python: PythonOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Open the app on the next case in the queue."""
    if not at_a_terminal():
        raise DocketError(
            "evaldocket checks LLM outputs against a contract, and with no command it opens the app to review them. "
            "That needs a terminal; over SSH, use `ssh -t`. `evaldocket --help` lists the commands that need none, "
            "and `evaldocket demo` builds a store to try them on."
        )
    with loading():
        from evaldocket.reviewing.answering import Answering
        from evaldocket.reviewing.sitting import sit
        from evaldocket.rubrics.filters import Filter
        from evaldocket.tui.app import DocketApp
        from evaldocket.tui.settings import apply_settings

    with desk_at(store, reviewer, python) as desk, sit(desk, rubric=rubric, target=target, unseal=unseal) as sitting:
        chosen = sitting.checked(Filter.parse(filter))
        work = Answering(sitting, chosen if screen == "review" else None, practice=practice, order=order)
        app = DocketApp(work, (screen, chosen), apply_settings())
        app.run()
    if app.return_code:
        sys.exit(app.return_code)


def notes(filter: FilterOption = "", store: StoreOption = DEFAULT_STORE, json: JsonOption = False) -> None:
    """List notes and tags, with groups of like notes. A filter's plain words search the notes."""
    from evaldocket.reviewing.notebook import Notebook
    from evaldocket.views.notes import draw_notes

    with desk_at(store) as desk:
        found = Notebook(desk.store, "", desk.filter(filter)).overview().grouped()
    show(found, draw_notes, json=json)


def at_a_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()
