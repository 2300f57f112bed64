import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from evaldocket.cli.options import (
    DEFAULT_STORE,
    FilterOption,
    MaybeRubricOption,
    PythonOption,
    ReviewerOption,
    StoreOption,
    UnsealOption,
    desk_at,
)
from evaldocket.rubrics.errors import DocketError


def review(
    reviewer: ReviewerOption = None,
    filter: FilterOption = "",
    screen: Annotated[
        Literal["review", "cases", "agreement", "shrinks", "disputes", "calibration", "report"],
        Option(help="The screen to open, which the filter is for."),
    ] = "review",
    order: Annotated[
        Literal["queue", "hunt"], Option(help="hunt serves the cases on which the grader is most likely wrong.")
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
    from evaldocket.reviewing.answering import Answering
    from evaldocket.reviewing.sitting import sit
    from evaldocket.rubrics.filters import Filter

    if not at_a_terminal():
        raise DocketError(
            "evaldocket checks LLM outputs against a contract, and with no command it opens the app to review them. "
            "That needs a terminal; over SSH, use `ssh -t`. `evaldocket --help` lists the commands that need none, "
            "and `evaldocket demo` builds a store to try them on."
        )
    with desk_at(store, reviewer, python) as desk, sit(desk, rubric=rubric, target=target, unseal=unseal) as sitting:
        chosen = sitting.checked(Filter.parse(filter))
        work = Answering(sitting, chosen if screen == "review" else None, practice=practice, order=order)
        from evaldocket.tui.app import DocketApp
        from evaldocket.tui.settings import apply_settings

        app = DocketApp(work, (screen, chosen), apply_settings())
        app.run()
    if app.return_code:
        sys.exit(app.return_code)


def at_a_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()
