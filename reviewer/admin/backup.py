"""Writing a copy of a store, and loading one."""

from pathlib import Path

from evaldocket.context import Context
from evaldocket.files import replacing
from evaldocket.rubrics.errors import DocketError
from evaldocket.store import journal, splits
from evaldocket.store.backup import load, write_copy
from evaldocket.store.database import Store, StoreError
from evaldocket.store.sqlite import is_store


def backup(context: Context, file: Path) -> None:
    if file.exists() or not file.parent.is_dir():
        raise DocketError(f"{file} {'exists' if file.exists() else 'is in no folder that exists'}. Name another file.")
    store = context.store
    with replacing(file) as partial:
        try:
            with store.write() as db:
                journal.log(db, context.who, splits.BACKUP, file.name)
        except StoreError:  # A store that cannot be written is the one that most needs a backup.
            with store.read() as db:
                if splits.any_sealed(db):
                    raise
        write_copy(store, partial)


def restore(context: Context, file: Path) -> str:
    """Returns the name of the store that it was loaded into."""
    if not (file.is_file() and is_store(file)):
        raise DocketError(f"{file} is not a backup. Name a file that `evaldocket backup` wrote.")
    with Store.open_copy(file) as source:
        load(empty := context.opened(create=True), source)
    empty.forget_settings()  # They are the backup's now.
    with empty.write() as db:
        journal.log(db, context.who, "restore", file.name)
    return empty.name
