from typing import Annotated

from typer import Option

from evaldocket.cli.options import DEFAULT_STORE, JsonOption, ReviewerOption, StoreOption, reviewer_named
from evaldocket.cli.output import print_json, say
from evaldocket.rubrics.errors import DocketError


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
    from evaldocket.store.engine.database import Store
    from evaldocket.store.groups import splits

    if (train := round(1 - dev - holdout, 9)) < 0:
        raise DocketError("--dev and --holdout add up to more than 1. Lower one.")
    with Store.open(store) as opened:
        shares = dict(zip(splits.SPLITS, (train, dev, holdout), strict=True))
        added = splitting.split(opened, reviewer_named(reviewer), shares, seed)
        with opened.read() as db:
            families, outputs, held = splits.families_in(db), splits.sizes(db), splits.holdout(db)
    if json:
        print_json({"added": added, "families": families, "outputs": outputs, "holdout": held and held._asdict()})
        return
    say(f"{'':<9}{'families':>9}{'new':>9}{'outputs':>9}")
    say(*(f"{name:<9}{families[name]:>9,}{added[name]:>9,}{outputs.get(name, 0):>9,}" for name in splits.SPLITS))
    if held:
        say(f"The holdout is sealed. {held.seen:,} of its outputs are of families that had been seen before.")
