from typing import Annotated

from typer import Option

from evaldocket.cli.options import (
    DEFAULT_STORE,
    FilterOption,
    JsonOption,
    ReasonOption,
    ReviewerOption,
    StoreOption,
    filter_in,
    reviewer_named,
)
from evaldocket.cli.output import print_json, print_page, warn


def reviewers(
    set_aside: Annotated[str | None, Option(metavar="NAME", help="Stop counting this reviewer's votes.")] = None,
    restore: Annotated[str | None, Option(metavar="NAME", help="Count them again.")] = None,
    reason: ReasonOption = "",
    filter: FilterOption = "",
    reviewer: ReviewerOption = None,
    store: StoreOption = DEFAULT_STORE,
    json: JsonOption = False,
) -> None:
    """Show each reviewer's votes, pace and agreement; set their votes aside, or restore them."""
    from evaldocket.reviewing.team import members
    from evaldocket.store.engine.database import Store
    from evaldocket.store.queries import ballots
    from evaldocket.views.team import draw_team

    with Store.open(store) as opened:
        for name, back in ((set_aside, False), (restore, True)):
            if name is not None:
                count = ballots.set_aside(opened, reviewer_named(reviewer), name, reason, restore=back)
                warn(f"{'Restored' if back else 'Set aside'} the votes of {name}. Outputs affected: {count:,}.")
        found = members(opened, filter_in(opened, filter))
    if json:
        print_json({"reviewers": [member.to_json() for member in found]})
    else:
        print_page(lambda page: draw_team(page, found))
