from typing import Annotated

from typer import Option

from reviewer.cli.options import (
    DEFAULT_STORE,
    FilterOption,
    JsonOption,
    ReasonOption,
    ReviewerOption,
    StoreOption,
    filter_in,
    reviewer_named,
)
from reviewer.cli.output import print_json, print_page, warn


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
    from reviewer.team import members
    from reviewer.views.team import draw_team
    from store import team
    from store.database import Store

    with Store.open(store) as opened:
        for name, back in ((set_aside, False), (restore, True)):
            if name is not None:
                count = team.set_aside(opened, reviewer_named(reviewer), name, reason, restore=back)
                warn(f"{'Restored' if back else 'Set aside'} the votes of {name}. Outputs affected: {count:,}.")
        found = members(opened, filter_in(opened, filter))
    if json:
        print_json({"reviewers": [member.to_json() for member in found]})
    else:
        print_page(lambda page: draw_team(page, found))
