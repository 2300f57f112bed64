"""Retiring a grader, and bringing it back. Its grades stay, and only a command that names it still shows them."""

from evaldocket.store.engine.database import Store
from evaldocket.store.groups import graders, naming


def retire(store: Store, name: str, who: str, reason: str = "", *, restore: bool = False) -> list[str]:
    """Returns the versions that the name stood for."""
    with store.write() as db:
        named = naming.find_graders(db, name)
        graders.retire(db, who, named, reason, restore=restore)
    return named
