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
    desk_at,
)
from evaldocket.cli.output import print_json, print_page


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
    records: Annotated[
        str | None, Option(metavar="PATH", help="The dotted path to the array of records in a JSON file.")
    ] = None,
    hide: Annotated[
        list[str] | None, Option(metavar="FIELD", help="Keep a field from reviewers, graders and search. Repeatable.")
    ] = None,
    by: Annotated[
        list[str] | None, Option(metavar="FIELD", help="Make a slice of a plain field of the input. Repeatable.")
    ] = None,
    redact: Annotated[
        list[str] | None,
        Option(metavar="KIND", help="Replace email, phone, card, iban, ip, secret or re:PATTERN. Repeatable."),
    ] = None,
    python: PythonOption = None,
    store: StoreOption = DEFAULT_STORE,
    json: JsonOption = False,
) -> None:
    """Check outputs against a rubric, and store them with their grades and votes. Other tools' logs are recognised."""
    from evaldocket.importing.importer import ImportRequest, import_outputs
    from evaldocket.views.preview import draw_imported

    request = ImportRequest(
        files=files or ["-"],
        rubric=rubric,
        run=run,
        format=format,
        map=map or (),
        encoding=encoding,
        skip_bad=skip_bad,
        dry_run=dry_run,
        threshold=threshold or (),
        sheet=sheet,
        random_sample=random_sample,
        records=records,
        hide=hide or (),
        by=by or (),
        redact=redact or (),
    )
    with desk_at(store, python=python) as desk:
        imported = import_outputs(desk, request)
    if json:
        print_json(imported.to_json())
    else:
        print_page(lambda page: draw_imported(page, imported))
