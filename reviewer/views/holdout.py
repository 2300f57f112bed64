"""What every report says of the holdout, and of the cases that a grader has seen."""

from evaldocket.store.groups.splits import Holdout
from evaldocket.views.lines import Page, plural


def holdout_in_words(holdout: Holdout) -> str:
    return (
        f"{plural(holdout.outputs, 'output')}, of which {holdout.seen:,} are of families that had been seen before "
        f"the split. Unsealed {plural(holdout.looks, 'time')}, and in {plural(holdout.backups, 'backup')}. "
        f"Scored for {plural(holdout.scored, 'grader version')}."
    ) + f" Left out as contaminated: {holdout.contaminated:,}." * bool(holdout.contaminated)


def draw_examples(page: Page, left_out: int) -> None:
    if left_out:
        page.say(f"Left out: {plural(left_out, 'output')} from families that the grader was shown or fitted on.", "dim")


def draw_holdout(page: Page, holdout: Holdout | None) -> None:
    if holdout:
        page.heading("Holdout")
        page.say(holdout_in_words(holdout), "dim")
