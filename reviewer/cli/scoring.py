"""Commands that score outputs and runs."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evaldocket.cli.loading import loading
from evaldocket.cli.options import (
    DEFAULT_STORE,
    ByOption,
    EncodingOption,
    FilterOption,
    JsonOption,
    MapOption,
    MaybeRubricOption,
    PythonOption,
    RubricOption,
    RunOption,
    StoreOption,
    desk_at,
    run_names,
)
from evaldocket.cli.output import ESCALATE, HOLD, print_json, print_page, say, show
from evaldocket.rubrics.errors import DocketError
from evaldocket.views import outcomes


def report(
    run: RunOption = None,
    by: ByOption = None,
    filter: FilterOption = "",
    html: Annotated[Path | None, Option(metavar="FILE", help="Write one self-contained web page instead.")] = None,
    store: StoreOption = DEFAULT_STORE,
    json: JsonOption = False,
) -> None:
    """Score a run: validity, field accuracy, failure rates, latency and criteria."""
    with loading():
        from evaldocket.scoring.scorecard import scorecard
        from evaldocket.views.report import draw_report

    with desk_at(store) as desk:
        card = scorecard(desk.store, desk.filter(filter, run=run), by or [])
        if html:
            from evaldocket.web.report import write_web_page

            write_web_page(desk, card, by or [], html)
    if json or not html:
        show(card, draw_report, json=json)


def compare(
    baseline: Annotated[
        str,
        Argument(metavar="BASELINE", help='A run, or a filter such as "since:14d until:7d".', autocompletion=run_names),
    ],
    candidates: Annotated[
        list[str], Argument(metavar="CANDIDATE...", help="One or more of the same.", autocompletion=run_names)
    ],
    by: ByOption = None,
    filter: FilterOption = "",
    paired: Annotated[
        bool | None, Option("--paired/--unpaired", help="Default: paired if half of the smaller side pairs.")
    ] = None,
    store: StoreOption = DEFAULT_STORE,
    json: JsonOption = False,
) -> None:
    """Compare runs on identical inputs: what changed, what broke and what was fixed."""
    from evaldocket.scoring import comparing
    from evaldocket.views.compare import draw_comparisons

    with desk_at(store) as desk:
        found = comparing.compare(desk.store, [baseline, *candidates], desk.filter(filter), by or [], pairing=paired)
    show(found, draw_comparisons, json=json)
    if not json and any(each.paired for each in found.pairs):
        say("To see the cases side by side: `evaldocket review --screen report`, then =.")


def pair(
    a: Annotated[str, Argument(metavar="RUN_A", help="The run whose win rate is given.", autocompletion=run_names)],
    b: Annotated[str, Argument(metavar="RUN_B", help="The run that it is set against.", autocompletion=run_names)],
    run: Annotated[str, Option(metavar="NAME", help="A name for the new run of pairs.")],
    criterion: Annotated[str | None, Option(metavar="NAME", help="The question. Default: which is better?")] = None,
    rubric: Annotated[Path | None, Option(metavar="FILE", help="Take the question from this rubric.")] = None,
    python: PythonOption = None,
    store: StoreOption = DEFAULT_STORE,
    json: JsonOption = False,
) -> None:
    """Set two runs' outputs side by side, for reviewers to say which is better."""
    from evaldocket.importing import pairing

    with desk_at(store, python=python) as desk:
        made = pairing.pair(desk, a, b, run, criterion, rubric)
    print_json(vars(made)) if json else say(outcomes.paired(made))


def gate(
    run: RunOption = None,
    baseline: Annotated[
        str | None,
        Option(metavar="NAME", help="A run, or a filter, to look for regressions against.", autocompletion=run_names),
    ] = None,
    rubric: MaybeRubricOption = None,
    filter: FilterOption = "",
    markdown: Annotated[bool, Option("--markdown", help="Print Markdown, for a pull request.")] = False,
    python: PythonOption = None,
    store: StoreOption = DEFAULT_STORE,
    json: JsonOption = False,
) -> None:
    """Say ship, hold or escalate, and why. Exits 0, 3 or 4. The policy is --rubric's, or else the run's own."""
    with loading():
        from evaldocket.scoring.gate import gate as decide
        from evaldocket.views import gate as views

    with desk_at(store, python=python) as desk:
        policy = desk.rubric(rubric) if rubric else None
        decided = decide(desk.store, desk.filter(filter, run=run), baseline, policy)
    if json:
        print_json(views.gate_json(decided, store))
    elif markdown:
        say(*views.markdown(decided, store))
    else:
        print_page(lambda page: views.draw_gate(page, decided, store))
    sys.exit({"ship": 0, "hold": HOLD}.get(decided.decision, ESCALATE))


def check(
    rubric: RubricOption,
    map: MapOption = None,
    encoding: EncodingOption = "utf-8",
    strict: Annotated[bool, Option("--strict", help="Exit 3 on a finding, or 4 if only a check broke.")] = False,
    python: PythonOption = None,
    store: StoreOption = DEFAULT_STORE,
    json: JsonOption = False,
) -> None:
    """Read records on standard input, and write a line with the findings of each. No store is used."""
    from evaldocket.formats.json_text import write_jsonl
    from evaldocket.formats.source import ReadOptions
    from evaldocket.scoring.checking import check_stream

    if sys.stdin.isatty():
        raise DocketError("Pipe records in, as in: evaldocket check --rubric FILE < outputs.jsonl")
    options, codes, unread, results = ReadOptions(None, tuple(map or ()), encoding), set(), False, []
    for result in check_stream(desk_at(store, python=python), rubric, sys.stdin.buffer, options):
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
