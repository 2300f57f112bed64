"""What goes wrong with a store, as opposed to with what is put into it."""

from evaldocket.rubrics.errors import DocketError


class StoreError(DocketError):
    """The store cannot be opened, read or written."""


class ReadOnlyError(StoreError):
    """The store can be read, and no more."""


class BusyError(StoreError):
    """Another process has a lock that only one may have."""


class NotAloneError(Exception):
    """A batch that is being written beside others must begin again, with the store to itself."""


class NoStoreError(StoreError):
    """Nothing is there yet."""

    def __init__(self, name: object) -> None:
        super().__init__(
            f"There is no store at {name}. Start one with `evaldocket import FILE`, "
            "name another with --store, or try `evaldocket demo`."
        )


class DeletedError(StoreError):
    """Somebody still had a case in hand when its run was deleted."""

    def __init__(self) -> None:
        super().__init__("That case's run has just been deleted. `evaldocket log` says by whom.")


def not_a_store(name: object) -> StoreError:
    return StoreError(f"{name} is not an evaldocket store, and was left as it is. Name another with --store.")


READ_ONLY = "it is read-only"
LOCKED = "another program has held it locked for too long. Let that finish, then try again."
FULL = "the disk is full. Free some space, then try again."
