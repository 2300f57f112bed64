from typing import Annotated

from typer import Option

from evaldocket.cli.options import DEFAULT_STORE, ReviewerOption, StoreOption, reviewer_named, run_names
from evaldocket.cli.output import say


def close(
    run: Annotated[str, Option(metavar="NAME", help="The run.", autocompletion=run_names)],
    reopen: Annotated[bool, Option("--reopen", help="Put it back.")] = False,
    reviewer: ReviewerOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Take a run out of the queue. Its labels and figures stay."""
    from evaldocket.store.engine import journal
    from evaldocket.store.engine.database import Store
    from evaldocket.store.groups import catalog

    with Store.open(store) as opened, opened.write() as db:
        catalog.set_closed(db, catalog.find_run(db, run), not reopen)
        journal.log(db, reviewer_named(reviewer), "reopen" if reopen else "close", run)
    say(f"{run} is {'in the queue again' if reopen else 'closed'}.")
