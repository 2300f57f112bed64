from typing import Annotated

from typer import Option

from evaldocket.cli.options import (
    DEFAULT_STORE,
    ByOption,
    CriterionOption,
    FilterOption,
    JsonOption,
    StoreOption,
    filter_in,
    run_names,
)
from evaldocket.cli.output import print_json, print_page, warn


def agreement(
    run: Annotated[
        str | None,
        Option(metavar="NAME", help="Only this run. Otherwise estimates are for the newest.", autocompletion=run_names),
    ] = None,
    criterion: CriterionOption = None,
    grader: Annotated[str | None, Option(metavar="NAME", help="Only this grader.")] = None,
    by: ByOption = None,
    filter: FilterOption = "",
    store: StoreOption = DEFAULT_STORE,
    json: JsonOption = False,
) -> None:
    """Say how well each grader agrees with people, and they with each other."""
    from evaldocket.calibrating.agreement import measure_agreement
    from evaldocket.store.engine.database import Store
    from evaldocket.views.agreement import draw_agreement

    with Store.open(store) as opened:
        chosen = filter_in(opened, filter).plus("run", run).plus("criterion", criterion)
        measured = measure_agreement(opened, chosen, grader, by or [])
    if json:
        warn(*measured.warnings)
        print_json(measured.to_json())
    else:
        print_page(lambda page: draw_agreement(page, measured))
