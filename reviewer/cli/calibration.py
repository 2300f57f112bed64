from typing import Annotated

from typer import Option

from evaldocket.cli.options import (
    DEFAULT_STORE,
    ByOption,
    CriterionOption,
    FilterOption,
    JsonOption,
    ReasonOption,
    ReviewerOption,
    RunOption,
    StoreOption,
    filter_in,
    reviewer_named,
)
from evaldocket.cli.output import print_json, print_page, warn


def calibration(
    run: RunOption = None,
    criterion: CriterionOption = None,
    grader: Annotated[str | None, Option(metavar="NAME", help="Only this grader.")] = None,
    by: ByOption = None,
    width: Annotated[float, Option(metavar="W", min=0.001, max=1, help="The interval's width to aim at.")] = 0.1,
    filter: FilterOption = "",
    retire: Annotated[str | None, Option(metavar="NAME", help="Leave this grader out of reports and gates.")] = None,
    restore: Annotated[str | None, Option(metavar="NAME", help="Bring a retired grader back.")] = None,
    reason: ReasonOption = "",
    reviewer: ReviewerOption = None,
    store: StoreOption = DEFAULT_STORE,
    json: JsonOption = False,
) -> None:
    """Say whether a grader can be trusted, what the true pass rate is, and where more labels are needed."""
    from evaldocket.calibrating import retiring
    from evaldocket.calibrating.calibration import calibrate
    from evaldocket.store.engine.database import Store
    from evaldocket.views.calibration import draw_calibration

    with Store.open(store) as opened:
        for name, back in ((retire, False), (restore, True)):
            if name is not None:
                named = retiring.retire(opened, name, reviewer_named(reviewer), reason, restore=back)
                warn(f"{'Brought back' if back else 'Retired'} {', '.join(named)}.")
        chosen = filter_in(opened, filter).plus("run", run).plus("criterion", criterion)
        found = calibrate(opened, chosen, grader, by or [], width, reviewer)
    if json:
        print_json(found.to_json())
    else:
        print_page(lambda page: draw_calibration(page, found))
