import sys
from typing import Annotated

from typer import Option

from evaldocket.cli.options import (
    DEFAULT_STORE,
    FilterOption,
    JsonOption,
    MaybeRubricOption,
    PythonOption,
    RunOption,
    StoreOption,
    filter_in,
    rubric_at,
    run_names,
)
from evaldocket.cli.output import ESCALATE, HOLD, print_json, print_page, say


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
    from evaldocket.scoring.gate import gate as decide
    from evaldocket.store.engine.database import Store
    from evaldocket.views import gate as views

    policy = rubric_at(rubric, python) if rubric else None
    with Store.open(store) as opened:
        decided = decide(opened, filter_in(opened, filter).plus("run", run), baseline, policy)
    # A URL is left to EVALDOCKET_STORE: without its password it would not work, and with it, it must not be printed.
    where = None if store == DEFAULT_STORE or "://" in store else store
    if json:
        print_json(views.gate_json(decided, where))
    elif markdown:
        say(*views.markdown(decided, where))
    else:
        print_page(lambda page: views.draw_gate(page, decided, where))
    sys.exit({"ship": 0, "hold": HOLD}.get(decided.decision, ESCALATE))
