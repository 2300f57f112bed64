"""Retiring a grader, and bringing it back. Its grades stay, and only a command that names it still shows them."""

from evaldocket.desk.setting import Desk
from evaldocket.store.groups import graders, naming


def retire(desk: Desk, reason: str, *, retire: str | None, restore: str | None) -> None:
    for name, back in ((retire, False), (restore, True)):
        if name is not None:
            with desk.store.write() as db:
                named = naming.find_graders(db, name)
                graders.retire(db, desk.who, named, reason, restore=back)
            desk.warn(f"{'Brought back' if back else 'Retired'} {', '.join(named)}.")
