"""Commands that hold graders against people."""

from typing import Annotated

from typer import Argument, Option

from evaldocket.cli.loading import loading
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
    desk_at,
    run_names,
)
from evaldocket.cli.output import print_json, say, show, warn
from evaldocket.views import outcomes


def agreement(
    run: Annotated[
        str | None,
        Option(metavar="NAME", help="Only this run. Otherwise estimates are for the newest.", autocompletion=run_names),
    ] = None,
    criterion: CriterionOption = None,
    grader: Annotated[str | None, Option(metavar="NAME", help="Only this grader.")] = None,
    by: ByOption = None,
    filter: FilterOption = "",
    epsilon: Annotated[
        float, Option(metavar="E", min=0, max=1, help="How much worse than a reviewer a stand-in may be.")
    ] = 0.1,
    store: StoreOption = DEFAULT_STORE,
    json: JsonOption = False,
) -> None:
    """Say how well each grader agrees with people, and they with each other."""
    with loading():
        from evaldocket.calibrating.agreement import measure_agreement
        from evaldocket.views.agreement import draw_agreement

    with desk_at(store) as desk:
        chosen = desk.filter(filter, run=run, criterion=criterion)
        measured = measure_agreement(desk.store, chosen, grader, by or [], epsilon=epsilon)
    if json:
        warn(*measured.warnings)
    show(measured, draw_agreement, json=json)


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
    from evaldocket.views.calibration import draw_calibration

    with desk_at(store, reviewer) as desk:
        retiring.retire(desk, reason, retire=retire, restore=restore)
        chosen = desk.filter(filter, run=run, criterion=criterion)
        show(calibrate(desk.store, chosen, grader, by or [], width, reviewer), draw_calibration, json=json)


def discover(
    run: RunOption = None,
    criterion: CriterionOption = None,
    grader: Annotated[str | None, Option(metavar="NAME", help="Only where this grader errs.")] = None,
    filter: FilterOption = "",
    store: StoreOption = DEFAULT_STORE,
    json: JsonOption = False,
) -> None:
    """Find weak slices that nobody named: where a grader errs, or the system fails."""
    from evaldocket.calibrating import discovery
    from evaldocket.views.discovery import draw_discovery

    with desk_at(store) as desk:
        chosen = desk.filter(filter, run=run, criterion=criterion)
        show(discovery.discover(desk.store, chosen, grader), draw_discovery, json=json)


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
    from evaldocket.views.calibration import draw_bridges

    with desk_at(store) as desk:
        chosen = desk.filter(filter, run=run, criterion=criterion)
        show(bridging.bridge(desk.store, chosen, old, new), draw_bridges, json=json)


def split(
    dev: Annotated[float, Option(metavar="SHARE", min=0, max=1, help="Of the families.")] = 0.3,
    holdout: Annotated[float, Option(metavar="SHARE", min=0, max=1, help="The rest go to train.")] = 0.3,
    seed: Annotated[int, Option(metavar="S", min=0, max=2**32 - 1, help="Default: 0.")] = 0,
    reviewer: ReviewerOption = None,
    store: StoreOption = DEFAULT_STORE,
    json: JsonOption = False,
) -> None:
    """Assign whole families to train, dev and a sealed holdout, for good. Run it again for later families."""
    from evaldocket.calibrating import splitting

    with desk_at(store, reviewer) as desk:
        dealt = splitting.split(desk.store, desk.who, dev, holdout, seed)
    print_json(dealt.to_json()) if json else say(*outcomes.dealt_lines(dealt))
