"""The command that writes things out."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from evaldocket.cli.options import (
    DEFAULT_STORE,
    CriterionOption,
    FilterOption,
    MaybeRubricOption,
    ReviewerOption,
    StoreOption,
    UnsealOption,
    desk_at,
)


def export(
    what: Annotated[
        Literal["records", "votes", "sheet", "calibration", "examples", "regressions", "grader"],
        Argument(help="What to write."),
    ],
    out: Annotated[Path | None, Option(metavar="FILE", help="Default: standard output.")] = None,
    format: Annotated[
        Literal["jsonl", "csv", "inspect", "promptfoo", "openai"] | None,
        Option(help="Default: csv for a .csv file, else jsonl."),
    ] = None,
    filter: FilterOption = "",
    split: Annotated[Literal["train", "dev", "holdout"] | None, Option(help="Only this split.")] = None,
    manifest: Annotated[
        Path | None, Option(metavar="FILE", help="For calibration. Default: NAME.manifest.json beside --out.")
    ] = None,
    per_label: Annotated[int, Option(metavar="N", min=1, help="For examples: the most of each label.")] = 3,
    criterion: CriterionOption = None,
    grader: Annotated[
        Path | None, Option(metavar="FILE", help="For grader: the file to write for OpenAI Graders.")
    ] = None,
    rubric: MaybeRubricOption = None,
    unseal: UnsealOption = None,
    reviewer: ReviewerOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Write out records, votes, a sheet to label, a calibration set, examples, regressions or a grader."""
    from evaldocket.exporting import exporter

    asked = exporter.ExportRequest(
        what=what,
        out=out,
        format=format,
        filter=filter,
        split=split,
        manifest=manifest,
        per_label=per_label,
        unseal=unseal,
        grader=grader,
        rubric=rubric,
        criterion=criterion,
    )
    with desk_at(store, reviewer) as desk:
        exporter.export(desk, asked)
