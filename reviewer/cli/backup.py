from pathlib import Path
from typing import Annotated

from typer import Argument

from evaldocket.cli.options import DEFAULT_STORE, ReviewerOption, StoreOption, reviewer_named
from evaldocket.cli.output import say
from evaldocket.rubrics.errors import DocketError


def backup(
    file: Annotated[Path, Argument(metavar="FILE", help="A new file.")],
    reviewer: ReviewerOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Write a consistent SQLite copy of the store, history included, while people work."""
    from evaldocket.desk.files import replacing
    from evaldocket.store.engine import journal
    from evaldocket.store.engine.backup import write_copy
    from evaldocket.store.engine.database import Store, StoreError
    from evaldocket.store.groups import splits

    if file.exists() or not file.parent.is_dir():
        raise DocketError(f"{file} {'exists' if file.exists() else 'is in no folder that exists'}. Name another file.")
    with Store.open(store) as opened, replacing(file) as partial:
        try:
            with opened.write() as db:
                journal.log(db, reviewer_named(reviewer), splits.BACKUP, file.name)
        except StoreError:  # A store that cannot be written is the one that most needs a backup.
            with opened.read() as db:
                if splits.any_sealed(db):
                    raise
        write_copy(opened, partial)
    say(f"Wrote {file}.")
