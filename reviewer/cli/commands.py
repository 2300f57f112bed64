"""The three commands that need the terminal itself, and so are no Docket methods: `demo`, `review` and `check`."""

import gc
import os
import shlex
import sys
from dataclasses import replace
from typing import Annotated, Any, Literal

from evaldocket import flags
from evaldocket.cli.output import print_json, say
from evaldocket.context import reviewer_named
from evaldocket.docket import ESCALATE, HOLD, REVIEW, START, TEST, Command, Docket
from evaldocket.flags import DEFAULT_STORE, Flag, PathName
from evaldocket.project import find_project
from evaldocket.rubrics.errors import DocketError


def demo(
    docket: Docket,
    *,
    scenario: flags.Scenario = "refund",
    no_open: Annotated[bool, Flag("Build the store without opening the app.")] = False,
    files: flags.DemoFiles = None,
    reviewer: flags.Reviewer = None,
) -> None:
    """Build a store of simulated cases, and open the app on it."""
    from evaldocket.demo import RUBRIC, TARGET

    docket.demo(scenario=scenario, files=files)
    if not no_open and _at_a_terminal():
        target, rubric = (TARGET, RUBRIC) if scenario == "refund" else (None, None)
        review(
            docket,
            reviewer=reviewer_named(reviewer),
            screen="home" if scenario == "watch" else "review",
            target=target,
            rubric=rubric,
            python=sys.executable,
        )
    where = "" if docket.name == DEFAULT_STORE else f" --store {shlex.quote(docket.name)}"
    where = f" --scenario {scenario}" * (scenario != "refund") + where
    say(f"The demo is in {docket.name}. `evaldocket demo{where}` opens it.")
    if scenario == "refund":
        say("For a month of production with an alert: evaldocket demo --scenario watch --store month.db")


def review(
    docket: Docket,
    *,
    reviewer: flags.Reviewer = None,
    filter: flags.Filter = "",
    screen: Annotated[
        Literal["review", "cases", "agreement", "shrinks", "disputes", "calibration", "report", "notes", "home"],
        Flag("The screen to open, which the filter is for."),
    ] = "review",
    order: Annotated[
        Literal["queue", "hunt", "varied"],
        Flag("hunt serves the grader's likely mistakes; varied, outputs to read and write notes on."),
    ] = "queue",
    practice: Annotated[bool, Flag("Label cases that have rulings; no vote counts.")] = False,
    target: Annotated[PathName | None, Flag("With --rubric, lets you replay and edit shrinks.", "FILE")] = None,
    rubric: flags.MaybeRubric = None,
    unseal: flags.Unseal = None,
    python: flags.Python = None,
) -> None:
    """Open the app on the next case in the queue."""
    if not _at_a_terminal():
        raise DocketError(
            "evaldocket checks LLM outputs against a contract, and with no command it opens the app to review them. "
            "That needs a terminal; over SSH, use `ssh -t`. `evaldocket --help` lists the commands that need none, "
            "and `evaldocket demo` builds a store to try them on."
        )
    gc.disable()  # Modules live as long as the process, so the collector need look through them neither now nor later.
    from evaldocket.tui.start import run_app

    gc.freeze()
    gc.enable()
    files: dict[str, Any] = {
        name: os.fspath(file) for name, file in {"rubric": rubric, "target": target}.items() if file
    }
    found = find_project()
    project = replace(found, store=docket.location or "", **files)
    # A store that was named by hand and is not there is more likely a slip than a new project.
    opening = {"may_be_new": project.store == found.store and "://" not in found.store, "unseal": unseal, **files}
    if status := run_app(docket, project, reviewer, screen, filter, order, practice=practice, python=python, **opening):
        sys.exit(status)


def check(
    docket: Docket,
    *,
    rubric: flags.Rubric,
    map: flags.Map = None,
    encoding: flags.Encoding = "utf-8",
    strict: Annotated[bool, Flag("Exit 3 on a finding, or 4 if only a check broke.")] = False,
    python: flags.Python = None,
    json: flags.Json = False,
) -> None:
    """Read records on standard input, and write a line with the findings of each. No store is used."""
    from evaldocket.formats.json_text import write_jsonl

    if sys.stdin.isatty():
        raise DocketError("Pipe records in, as in: evaldocket check --rubric FILE < outputs.jsonl")
    codes, unread, results = set(), False, []
    for result in docket.check_stream(rubric, sys.stdin.buffer, map=map, encoding=encoding, python=python):
        unread |= "error" in result
        codes |= {each["code"] for each in result.get("findings", ())}
        if json:
            results.append(result)
        else:
            write_jsonl([result], sys.stdout)
            sys.stdout.flush()  # A caller may be waiting for this answer before it sends the next.
    if json:
        print_json({"records": results})
    sys.exit(2 if unread else 0 if not (strict and codes) else HOLD if codes - {"CHECK_ERROR"} else ESCALATE)


def _at_a_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


OWN_COMMANDS = {"demo": Command(START, demo), "review": Command(REVIEW, review), "check": Command(TEST, check)}
