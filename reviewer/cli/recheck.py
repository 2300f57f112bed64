from typing import Annotated

from typer import Option

from evaldocket.cli.options import DEFAULT_STORE, PythonOption, RubricOption, StoreOption, rubric_at, run_names
from evaldocket.cli.output import progress_bar, say, warn


def recheck(
    rubric: RubricOption,
    run: Annotated[
        str | None, Option(metavar="NAME", help="The run. Default: every run.", autocompletion=run_names)
    ] = None,
    python: PythonOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Apply another rubric to stored outputs, keeping their votes."""
    from evaldocket.importing.linking import link_lineages
    from evaldocket.rubrics.filters import Filter
    from evaldocket.store.engine.database import Store
    from evaldocket.store.groups import catalog
    from evaldocket.store.intake.recheck import recheck as apply
    from evaldocket.store.queries.selection import Selection
    from evaldocket.views.lines import plural

    contract = rubric_at(rubric, python)
    with Store.open(store) as opened:
        with opened.read() as db:
            named = catalog.find_run(db, run)  # It also refuses a store with no run.
            runs = [named] if run else catalog.list_runs(db)[::-1]  # Labels pass forward.
        for each in runs:
            with progress_bar() as progress:
                done = apply(opened, each, contract, progress)
            with opened.write() as db:
                link_lineages(db, each.id, contract, again=True)
            say(f"{each.name}: rechecked {plural(done.outputs, 'output')}; with findings: {done.failing:,}.")
            with opened.read() as db:
                broken = Filter().plus("run", each.name).plus("code", "CHECK_ERROR")
                if count := Selection(db, broken, counting=True).count(db):
                    warn(f"A rule itself broke on {plural(count, 'output')}. To see why, filter by {broken}.")
            for name, labels in done.retired.items():
                warn(
                    f"{name} is no longer asked, and keeps its {plural(labels, 'label')}. If a criterion still means "
                    f"the same, give it `adopts: [{name}]` and recheck."
                )
            say(*(f"Adopted the {plural(labels, 'label')} of {name}." for name, labels in done.adopted.items()))
