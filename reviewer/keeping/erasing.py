"""Erasing for good."""

from collections.abc import Callable

from evaldocket.desk.setting import Desk
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.wording import plural
from evaldocket.store.groups import splits
from evaldocket.store.intake import purge as erasing
from evaldocket.store.queries.selection import select_from


def purge(desk: Desk, filter: str, reason: str, confirm: Callable[[str], None]) -> int:
    """`confirm` is told what would go, and raises to keep it. Returns the number of outputs."""
    if not filter.strip():
        raise DocketError("An empty filter would erase everything. Name what to erase, as in --filter family:NAME.")
    store = splits.reach_sealed(desk.store)  # It shows no text, and must miss none.
    with store.read() as db:
        ids, others = erasing.chosen(db, select_from(store, filter))
        which = erasing.described(db, ids)
    if others:
        desk.warn(
            f"The same input stays in {plural(others, 'other output')}; their family: or a search word finds them."
        )
    if ids:
        confirm(f"This erases the text of {which}, and cannot be undone.")
    erasing.purge(store, desk.who, ids, reason)
    return len(ids)
