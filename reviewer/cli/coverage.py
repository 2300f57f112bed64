from evaldocket.cli.options import DEFAULT_STORE, FilterOption, JsonOption, RunOption, StoreOption, filter_in
from evaldocket.cli.output import print_json, print_page


def coverage(
    run: RunOption = None, filter: FilterOption = "", store: StoreOption = DEFAULT_STORE, json: JsonOption = False
) -> None:
    """Say which kinds of input a run reached, and which it never did."""
    from evaldocket.campaign.coverage import coverage as measure
    from evaldocket.store.engine.database import Store
    from evaldocket.views.coverage import draw_coverage

    with Store.open(store) as opened:
        covered = measure(opened, run, filter_in(opened, filter))
    if json:
        print_json(covered)
    else:
        print_page(lambda page: draw_coverage(page, covered))
