from reviewer.cli.options import DEFAULT_STORE, FilterOption, JsonOption, RunOption, StoreOption, filter_in
from reviewer.cli.output import print_json, print_page


def coverage(
    run: RunOption = None, filter: FilterOption = "", store: StoreOption = DEFAULT_STORE, json: JsonOption = False
) -> None:
    """Say which kinds of input a run reached, and which it never did."""
    from reviewer.campaign.coverage import coverage as measure
    from reviewer.views.coverage import draw_coverage
    from store.database import Store

    with Store.open(store) as opened:
        covered = measure(opened, run, filter_in(opened, filter))
    if json:
        print_json(covered)
    else:
        print_page(lambda page: draw_coverage(page, covered))
