from pathlib import Path
from typing import Annotated

from typer import Argument

from evaldocket.cli.options import DEFAULT_STORE, ReviewerOption, StoreOption, reviewer_named
from evaldocket.cli.output import say
from evaldocket.rubrics.errors import DocketError


def restore(
    file: Annotated[Path, Argument(metavar="FILE", help="From `backup`.")],
    reviewer: ReviewerOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Load a backup into an empty store of either kind."""
    from evaldocket.store.engine import journal
    from evaldocket.store.engine.backup import load
    from evaldocket.store.engine.database import Store
    from evaldocket.store.engine.sqlite import is_store

    if not (file.is_file() and is_store(file)):
        raise DocketError(f"{file} is not a backup. Name a file that `evaldocket backup` wrote.")
    with Store.open_copy(file) as source, Store.open(store, create=True) as empty:
        load(empty, source)
        with empty.write() as db:
            journal.log(db, reviewer_named(reviewer), "restore", file.name)
    say(f"Restored {file} into {empty.name}.")
