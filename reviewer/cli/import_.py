from typing import Annotated

from typer import Argument, Option

from evaldocket.cli.options import (
    DEFAULT_STORE,
    EncodingOption,
    JsonOption,
    MapOption,
    MaybeRubricOption,
    PythonOption,
    StoreOption,
    rubric_at,
)
from evaldocket.cli.output import print_json, print_page, progress_bar, say, warn


def import_(
    files: Annotated[list[str] | None, Argument(metavar="FILE...", help="Files, or - for standard input.")] = None,
    rubric: MaybeRubricOption = None,
    run: Annotated[str | None, Option(metavar="NAME", help="The run's name. Default: the file's stem.")] = None,
    format: Annotated[str | None, Option(metavar="NAME", help="The format, where it is not recognised.")] = None,
    map: MapOption = None,
    encoding: EncodingOption = "utf-8",
    skip_bad: Annotated[bool, Option("--skip-bad", help="Take the sound records, and save the refused ones.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show what was recognised, and store nothing.")] = False,
    threshold: Annotated[
        list[str] | None, Option(metavar="[CRITERION=]X", help="A bare score of at least X is a pass. Repeatable.")
    ] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    random_sample: Annotated[
        bool, Option("--random-sample", help="The cases with votes were drawn at random, so estimates may use them.")
    ] = False,
    python: PythonOption = None,
    store: StoreOption = DEFAULT_STORE,
    json: JsonOption = False,
) -> None:
    """Check outputs against a rubric, and store them with their grades and votes. Other tools' logs are recognised."""
    from dataclasses import asdict, fields

    from evaldocket.formats.source import ReadOptions
    from evaldocket.importing.importer import import_files
    from evaldocket.importing.joining import STDIN
    from evaldocket.views.lines import plural
    from evaldocket.views.preview import draw_preview

    contract = rubric_at(rubric, python) if rubric else None
    options = ReadOptions(format, tuple(map or ()), encoding, thresholds=tuple(threshold or ()), sheet=sheet)
    with progress_bar() as progress:
        done = import_files(
            store,
            files or [STDIN],
            options,
            rubric=contract,
            run=run,
            skip_bad=skip_bad,
            sampled=random_sample,
            dry_run=dry_run,
            progress=progress,
        )
    warn(*done.warnings)
    added, runs = done.added, ", ".join(done.runs)
    if done.preview and json:
        shown = {each.name: getattr(done.preview, each.name) for each in fields(done.preview)}
        print_json({"formats": done.formats, "refused": done.refused} | shown)
    elif preview := done.preview:
        print_page(lambda page: draw_preview(page, done.formats, preview))
    elif json:
        print_json(asdict(added) | {"runs": done.runs, "records": done.records, "refused": done.refused})
    elif added.outputs or added.grades or added.votes or added.steps:
        counts = f"{plural(added.outputs, 'output')}, {plural(added.grades, 'grade')} and {plural(added.votes, 'vote')}"
        checked = f" Outputs with findings: {done.failing:,}." if contract else " With no rubric, nothing was checked."
        steps = f", with {plural(added.steps, 'shrink step')}," * bool(added.steps)
        say(f"Added {counts}{steps} to {runs}.{checked if added.outputs else ''}")
    else:
        say(f"Nothing new: {runs} already has all of {plural(done.records, 'record')}.")
