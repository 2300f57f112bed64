import sys
from contextlib import ExitStack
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
    opened_store,
    reviewer_named,
    rubric_at,
    target_at,
)
from evaldocket.rubrics.errors import DocketError


def review(
    reviewer: ReviewerOption = None,
    filter: FilterOption = "",
    screen: Annotated[
        Literal["review", "cases", "agreement", "shrinks", "disputes", "calibration", "report"],
        Option(help="The screen to open, which the filter is for."),
    ] = "review",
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
    from evaldocket.store.queries.selection import select_from
    from evaldocket.store.queue.practice import Practice
    from evaldocket.store.queue.serving import Queue

    if not at_a_terminal():
        raise DocketError(
            "evaldocket checks LLM outputs against a contract, and with no command it opens the app to review them. "
            "That needs a terminal; over SSH, use `ssh -t`. `evaldocket --help` lists the commands that need none, "
            "and `evaldocket demo` builds a store to try them on."
        )
    if target and not rubric:
        raise DocketError("The target's replies have to be checked: name the rubric too, with --rubric FILE.")
    with ExitStack() as stack:
        opened, workshop = stack.enter_context(opened_store(store, unseal, "review", reviewer)), None
        chosen = select_from(opened, filter).filter
        queue = (Practice if practice else Queue)(
            opened, reviewer_named(reviewer), chosen if screen == "review" else None
        )
        contract = rubric_at(rubric, python) if rubric else None
        if target and contract:
            from evaldocket.campaign.shrinking.session import Workshop

            workshop = Workshop(opened, contract, stack.enter_context(target_at(target, contract, python)))
        from evaldocket.tui.app import DocketApp
        from evaldocket.tui.settings import apply_settings

        app = DocketApp(queue, workshop, (screen, chosen), apply_settings())
        app.run()
    if app.return_code:
        sys.exit(app.return_code)


def at_a_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()
