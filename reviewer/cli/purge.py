import sys
from typing import Annotated

from typer import Option

from evaldocket.cli.options import DEFAULT_STORE, ReasonOption, ReviewerOption, StoreOption, reviewer_named
from evaldocket.cli.output import say, warn
from evaldocket.rubrics.errors import DocketError


def purge(
    filter: Annotated[str, Option(metavar="EXPR", help="The outputs to erase.")],
    reason: ReasonOption = "",
    yes: Annotated[bool, Option("--yes", help="Do not ask.")] = False,
    reviewer: ReviewerOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Erase the text of some cases for good, with their notes, reasons and shrinks. Labels and counts stay."""
    from evaldocket.store.engine.database import Store
    from evaldocket.store.groups import splits
    from evaldocket.store.intake import purge as erasing
    from evaldocket.store.queries.selection import select_from
    from evaldocket.views.lines import plural

    if not filter.strip():
        raise DocketError("An empty filter would erase everything. Name what to erase, as in --filter family:NAME.")
    with splits.reach_sealed(Store.open(store)) as opened:  # It shows no text, and must miss none.
        with opened.read() as db:
            ids, others = erasing.chosen(db, select_from(opened, filter))
            which = erasing.described(db, ids)
        if others:
            warn(
                f"The same input stays in {plural(others, 'other output')}; their family: or a search word finds them."
            )
        if ids and not yes:
            warn(f"This erases the text of {which}, and cannot be undone. Type yes to go on:")
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise DocketError("Nothing was erased. In a script, add --yes.")
        erasing.purge(opened, reviewer_named(reviewer), ids, reason)
    say(f"Erased the text of {plural(len(ids), 'output')}." + " Backups and exports still hold it." * bool(ids))
