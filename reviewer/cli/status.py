from evaldocket.cli.options import DEFAULT_STORE, FilterOption, JsonOption, StoreOption, filter_in
from evaldocket.cli.output import print_json, print_page


def status(filter: FilterOption = "", store: StoreOption = DEFAULT_STORE, json: JsonOption = False) -> None:
    """Count what the store holds."""
    from evaldocket.store.engine.database import Store
    from evaldocket.store.queries import counts
    from evaldocket.store.queries.selection import Selection
    from evaldocket.views.status import draw_status

    with Store.open(store) as opened, opened.read() as db:
        counted = counts.status(db, Selection(db, filter_in(opened, filter), counting=True))
    if json:
        print_json(counted)
    else:
        print_page(lambda page: draw_status(page, counted))
