import sys

from reviewer.cli.options import DEFAULT_STORE, FilterOption, ReviewerOption, StoreOption, reviewer_named
from rubrics.errors import DocketError


def review(reviewer: ReviewerOption = None, filter: FilterOption = "", store: StoreOption = DEFAULT_STORE) -> None:
    """Open the app on the next case in the queue."""
    from rubrics.filters import Filter
    from store.database import Store
    from store.queue import Queue

    with Store.open(store) as opened:
        queue = Queue(opened, reviewer_named(reviewer), Filter.parse(filter))
        if not at_a_terminal():
            raise DocketError(
                "Reviewing needs a terminal; over SSH, use `ssh -t`. "
                "Without one, try `evaldocket status`, or `evaldocket --help` for every command."
            )
        from reviewer.tui.app import DocketApp

        app = DocketApp(queue)
        app.run()
    if app.return_code:
        sys.exit(app.return_code)


def at_a_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()
