from typing import Annotated

from typer import Argument

from evaldocket.cli.options import (
    DEFAULT_STORE,
    CriterionOption,
    FilterOption,
    JsonOption,
    RunOption,
    StoreOption,
    filter_in,
)
from evaldocket.cli.output import print_json, print_page


def bridge(
    old: Annotated[str, Argument(metavar="OLD", help="A grader: NAME, or NAME@VERSION.")],
    new: Annotated[str, Argument(metavar="NEW", help="The one to replace it.")],
    run: RunOption = None,
    criterion: CriterionOption = None,
    filter: FilterOption = "",
    store: StoreOption = DEFAULT_STORE,
    json: JsonOption = False,
) -> None:
    """Compare two graders, or two versions of one, on the same labels."""
    from evaldocket.calibrating import bridging
    from evaldocket.store.engine.database import Store
    from evaldocket.views.calibration import draw_bridges

    with Store.open(store) as opened:
        found = bridging.bridge(
            opened, filter_in(opened, filter).plus("run", run).plus("criterion", criterion), old, new
        )
    if json:
        print_json(found.to_json())
    else:
        print_page(lambda page: draw_bridges(page, found))
