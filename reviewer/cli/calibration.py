from typing import Annotated

from typer import Option

from reviewer.cli.options import (
    DEFAULT_STORE,
    ByOption,
    CriterionOption,
    FilterOption,
    JsonOption,
    RunOption,
    StoreOption,
    filter_in,
)
from reviewer.cli.output import print_json, print_page


def calibration(
    run: RunOption = None,
    criterion: CriterionOption = None,
    grader: Annotated[str | None, Option(metavar="NAME", help="Only this grader.")] = None,
    by: ByOption = None,
    width: Annotated[float, Option(metavar="W", min=0.001, max=1, help="The interval's width to aim at.")] = 0.1,
    filter: FilterOption = "",
    store: StoreOption = DEFAULT_STORE,
    json: JsonOption = False,
) -> None:
    """Say whether a grader can be trusted, what the true pass rate is, and where more labels are needed."""
    from reviewer.calibration import calibrate
    from reviewer.views.calibration import draw_calibration
    from store.database import Store

    with Store.open(store) as opened:
        found = calibrate(
            opened, filter_in(opened, filter).plus("run", run).plus("criterion", criterion), grader, by or [], width
        )
    if json:
        print_json(found.to_json())
    else:
        print_page(lambda page: draw_calibration(page, found))
