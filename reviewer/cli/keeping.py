"""Commands that look after a store."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evaldocket.cli.options import (
    DEFAULT_STORE,
    FilterOption,
    JsonOption,
    PythonOption,
    ReasonOption,
    ReviewerOption,
    RubricOption,
    StoreOption,
    desk_at,
    run_names,
)
from evaldocket.cli.output import confirm, print_json, say, show
from evaldocket.views import outcomes

YesOption = Annotated[bool, Option("--yes", help="Do not ask.")]


def init(
    schema: Annotated[str | None, Option(metavar="FILE", help="Your output's JSON Schema, or file.py:Model.")] = None,
    python: PythonOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Write a commented starter rubric.yaml in this folder."""
    from evaldocket.keeping import beginning

    path = beginning.init(desk_at(store, python=python), schema)
    say(f"Wrote {path}. Edit it, then: evaldocket import FILE --rubric {path}")


def recheck(
    rubric: RubricOption,
    run: Annotated[
        str | None, Option(metavar="NAME", help="The run. Default: every run.", autocompletion=run_names)
    ] = None,
    python: PythonOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Apply another rubric to stored outputs, keeping their votes."""
    from evaldocket.importing import rechecking

    with desk_at(store, python=python) as desk:
        for done in rechecking.recheck(desk, rubric, run):
            say(*outcomes.rechecked_lines(done))


def status(filter: FilterOption = "", store: StoreOption = DEFAULT_STORE, json: JsonOption = False) -> None:
    """Count what the store holds."""
    from evaldocket.keeping import holdings
    from evaldocket.views.status import draw_status

    with desk_at(store) as desk:
        show(holdings.status(desk, filter), draw_status, json=json)


def reviewers(
    set_aside: Annotated[str | None, Option(metavar="NAME", help="Stop counting this reviewer's votes.")] = None,
    restore: Annotated[str | None, Option(metavar="NAME", help="Count them again.")] = None,
    recall: Annotated[str | None, Option(metavar="PACKET", help="Call back this packet, or a reviewer's.")] = None,
    reason: ReasonOption = "",
    filter: FilterOption = "",
    reviewer: ReviewerOption = None,
    store: StoreOption = DEFAULT_STORE,
    json: JsonOption = False,
) -> None:
    """Show each reviewer's votes, pace and agreement, and the packets that are out."""
    from evaldocket.reviewing import team
    from evaldocket.views.team import draw_team

    with desk_at(store, reviewer) as desk:
        team.set_aside(desk, reason, aside=set_aside, restore=restore)
        team.call_back(desk, recall, reason)
        show(team.team_of(desk.store, desk.filter(filter)), draw_team, json=json)


def close(
    run: Annotated[str, Option(metavar="NAME", help="The run.", autocompletion=run_names)],
    reopen: Annotated[bool, Option("--reopen", help="Put it back.")] = False,
    reviewer: ReviewerOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Take a run out of the queue. Its labels and figures stay."""
    from evaldocket.keeping.holdings import close_run

    with desk_at(store, reviewer) as desk:
        close_run(desk, run, reopen=reopen)
    say(f"{run} is {'in the queue again' if reopen else 'closed'}.")


def backup(
    file: Annotated[Path, Argument(metavar="FILE", help="A new file.")],
    reviewer: ReviewerOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Write a consistent SQLite copy of the store, history included, while people work."""
    from evaldocket.keeping import backups

    with desk_at(store, reviewer) as desk:
        backups.backup(desk, file)
    say(f"Wrote {file}.")


def restore(
    file: Annotated[Path, Argument(metavar="FILE", help="From `backup`.")],
    reviewer: ReviewerOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Load a backup into an empty store of either kind."""
    from evaldocket.keeping import backups

    with desk_at(store, reviewer) as desk:
        say(f"Restored {file} into {backups.restore(desk, file)}.")


def purge(
    filter: Annotated[str, Option(metavar="EXPR", help="The outputs to erase. Words are sought in all their text.")],
    reason: ReasonOption = "",
    yes: YesOption = False,
    reviewer: ReviewerOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Erase the text of some cases for good, with their notes, reasons and shrinks. Labels and counts stay."""
    from evaldocket.keeping import erasing

    with desk_at(store, reviewer) as desk:
        say(outcomes.purged(erasing.purge(desk, filter, reason, None if yes else confirm)))


def delete(
    run: Annotated[str, Option(metavar="NAME", help="The run.", autocompletion=run_names)],
    reason: ReasonOption = "",
    yes: YesOption = False,
    reviewer: ReviewerOption = None,
    store: StoreOption = DEFAULT_STORE,
    json: JsonOption = False,
) -> None:
    """Delete a run for good, with its votes and regressions. It first says what will go."""
    from evaldocket.keeping import erasing

    with desk_at(store, reviewer) as desk:
        done = erasing.delete(desk, run, reason, None if yes else confirm)
    print_json(done.to_json()) if json else say(*done.lines(past=True))


def log(store: StoreOption = DEFAULT_STORE, json: JsonOption = False) -> None:
    """List the backups, purges, looks at the holdout and other acts on the whole store."""
    from evaldocket.keeping import holdings

    with desk_at(store) as desk:
        entries = holdings.log(desk)
    print_json(entries) if json else say(*outcomes.log_lines(entries))
