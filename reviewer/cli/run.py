import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Option

from evaldocket.cli.options import (
    DEFAULT_STORE,
    EncodingOption,
    FilterOption,
    JsonOption,
    MapOption,
    PythonOption,
    RubricOption,
    StoreOption,
    TargetOption,
    filter_in,
    rubric_at,
    run_names,
    target_at,
)
from evaldocket.cli.output import ESCALATE, print_json, print_page, progress_bar, warn, warn_of_stopping
from evaldocket.rubrics.errors import DocketError


def run(
    rubric: RubricOption,
    target: TargetOption,
    run: Annotated[str, Option(metavar="NAME", help="The run's name. The same command resumes it.")],
    generate: Annotated[int | None, Option(metavar="N", min=1, max=100_000, help="Generate this many inputs.")] = None,
    invalid: Annotated[float, Option(metavar="SHARE", min=0, max=1, help="Of those, invalid on purpose.")] = 0.1,
    seed: Annotated[int, Option(metavar="S", help="For --generate and --mutate. Default: 0.")] = 0,
    inputs: Annotated[Path | None, Option(metavar="FILE", help="Take the inputs from records without output.")] = None,
    map: MapOption = None,
    encoding: EncodingOption = "utf-8",
    from_run: Annotated[
        str | None, Option(metavar="NAME", help="Take the inputs of an earlier run.", autocompletion=run_names)
    ] = None,
    mutate: Annotated[
        int | None, Option(metavar="N", min=1, max=100_000, help="With --from-run, make this many variants.")
    ] = None,
    filter: FilterOption = "",
    repeat: Annotated[int, Option(metavar="K", min=1, max=1000, help="Calls for each input.")] = 1,
    sealed: Annotated[bool, Option("--sealed", help="Put the whole run into the holdout.")] = False,
    python: PythonOption = None,
    store: StoreOption = DEFAULT_STORE,
    json: JsonOption = False,
) -> None:
    """Call a target on generated or given inputs, and check and store what it answers."""
    from evaldocket.campaign import inputs as sources
    from evaldocket.campaign.running import Running
    from evaldocket.formats.source import ReadOptions
    from evaldocket.importing.importer import CORRECTED
    from evaldocket.rubrics.filters import Filter
    from evaldocket.store.engine.database import Store
    from evaldocket.store.queries import counts
    from evaldocket.store.queries.selection import select_from
    from evaldocket.views.status import draw_status

    if [generate, inputs, from_run].count(None) != 2 or ((mutate or filter) and not from_run):
        raise DocketError(
            "Name one source of inputs: --generate N, --inputs FILE, or --from-run NAME (with --mutate and --filter)."
        )
    contract = rubric_at(rubric, python)
    with ExitStack() as stack:
        system = stack.enter_context(target_at(target, contract, python))
        source = sources.from_file(inputs, ReadOptions(None, tuple(map or ()), encoding)) if inputs else None
        opened = stack.enter_context(Store.open(store, create=not from_run))
        if generate:
            source = sources.generated(contract, generate, seed, invalid)
            if contract.declares_domain(""):
                warn(f"Generating {generate:,} requests, {round(generate * invalid):,} invalid on purpose.")
        elif source is None:
            logged = select_from(opened, str(filter_in(opened, filter).plus("run", from_run)), counting=not mutate)
            source = (
                sources.mutated(opened, logged, contract, mutate, seed) if mutate else sources.from_run(opened, logged)
            )
        running = Running(opened, contract, system, run)
        running.plan(source, repeat, sealed=sealed)
        with progress_bar() as progress:
            running.run(progress, warn_of_stopping)
        with opened.read() as db:
            counted = counts.status(db, select_from(opened, str(Filter().plus("run", run)), counting=True))
    may_quote_holdout = sealed or (from_run and "holdout" in counted["splits"])
    if running.first_error and not may_quote_holdout:
        warn(f"Some calls ended in an error. The first: {running.first_error}")
    if running.corrected:
        warn(CORRECTED.format(running.corrected))
    counted["splits"] = {}  # They are the whole store's.
    counted["runs"] = [each for each in counted["runs"] if each["name"] == run]
    if json:
        print_json(counted | {"calls": running.called})
    else:
        print_page(lambda page: draw_status(page, counted))
    if broke := counted["codes"].get("CHECK_ERROR"):
        warn(f"A rule itself broke on {broke:,} of the outputs. To see why, filter by code:CHECK_ERROR.")
    if counted["codes"].get("TRANSPORT_ERROR", 0) == counted["outputs"]:
        warn(f'No call of "{run}" was answered. Mend the target, and give the next run another name.')
        sys.exit(ESCALATE)
