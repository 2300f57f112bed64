from typing import Annotated

from typer import Argument, Option

from evaldocket.cli.options import DEFAULT_STORE, ByOption, FilterOption, JsonOption, StoreOption, filter_in, run_names
from evaldocket.cli.output import print_json, print_page, say


def compare(
    baseline: Annotated[
        str,
        Argument(metavar="BASELINE", help='A run, or a filter such as "since:14d until:7d".', autocompletion=run_names),
    ],
    candidates: Annotated[
        list[str], Argument(metavar="CANDIDATE...", help="One or more of the same.", autocompletion=run_names)
    ],
    by: ByOption = None,
    filter: FilterOption = "",
    paired: Annotated[
        bool | None, Option("--paired/--unpaired", help="Default: paired if half of the smaller side pairs.")
    ] = None,
    store: StoreOption = DEFAULT_STORE,
    json: JsonOption = False,
) -> None:
    """Compare runs on identical inputs: what changed, what broke and what was fixed."""
    from evaldocket.scoring import comparing
    from evaldocket.store.engine.database import Store
    from evaldocket.views.compare import draw_comparisons

    with Store.open(store) as opened:
        found = comparing.compare(opened, [baseline, *candidates], filter_in(opened, filter), by or [], pairing=paired)
    if json:
        print_json(found.to_json())
        return
    print_page(lambda page: draw_comparisons(page, found))
    if any(each.paired for each in found.pairs):
        say("To see the cases side by side: `evaldocket review --screen report`, then =.")
