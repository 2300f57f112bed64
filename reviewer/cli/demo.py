import shlex
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from evaldocket.cli.options import DEFAULT_STORE, ReviewerOption, StoreOption
from evaldocket.cli.output import say
from evaldocket.cli.review import at_a_terminal, review


def demo(
    scenario: Annotated[
        Literal["refund", "agent", "rag"], Option(help="JSON outputs, an agent's traces, or answers from passages.")
    ] = "refund",
    no_open: Annotated[bool, Option("--no-open", help="Build the store without opening the app.")] = False,
    files: Annotated[
        Path | None, Option(metavar="FOLDER", help="Also copy its rubric, target and grader there.")
    ] = None,
    reviewer: ReviewerOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Build a store of simulated cases, and open the app on it."""
    from evaldocket.demo import RUBRIC, TARGET, build, copy_files

    name = build(store, scenario)
    if files and (copied := copy_files(files, scenario)):
        say(f"Wrote {', '.join(map(str, copied))}.")
    if not no_open and at_a_terminal():
        target, rubric = (TARGET, RUBRIC) if scenario == "refund" else (None, None)
        review(reviewer, target=target, rubric=rubric, python=sys.executable, store=store)
    where = "" if store == DEFAULT_STORE else f" --store {shlex.quote(name)}"
    where = f" --scenario {scenario}" * (scenario != "refund") + where
    say(f"The demo is in {name}. `evaldocket demo{where}` opens it.")
