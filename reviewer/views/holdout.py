"""What every report says of the holdout."""

from reviewer.views.lines import Page, plural
from store.splits import Holdout


def holdout_in_words(holdout: Holdout) -> str:
    return (
        f"{plural(holdout.outputs, 'output')}, of which {holdout.seen:,} are of families that had been seen before "
        f"the split. Unsealed {plural(holdout.looks, 'time')}, and in {plural(holdout.backups, 'backup')}."
    ) + f" Left out as contaminated: {holdout.contaminated:,}." * bool(holdout.contaminated)


def draw_holdout(page: Page, holdout: Holdout | None) -> None:
    if holdout:
        page.heading("Holdout")
        page.say(holdout_in_words(holdout), "dim")
