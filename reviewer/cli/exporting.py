"""The command that writes things out."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from evaldocket.cli.options import DEFAULT_STORE, FilterOption, ReviewerOption, StoreOption, UnsealOption, desk_at


def export(
    what: Annotated[
        Literal["records", "votes", "sheet", "calibration", "examples", "regressions"], Argument(help="What to write.")
    ],
    out: Annotated[Path | None, Option(metavar="FILE", help="Default: standard output.")] = None,
    format: Annotated[
        Literal["jsonl", "csv", "inspect", "promptfoo"] | None, Option(help="Default: csv for a .csv file, else jsonl.")
    ] = None,
    filter: FilterOption = "",
    split: Annotated[Literal["train", "dev", "holdout"] | None, Option(help="Only this split.")] = None,
    manifest: Annotated[
        Path | None, Option(metavar="FILE", help="For calibration. Default: NAME.manifest.json beside --out.")
    ] = None,
    per_label: Annotated[int, Option(metavar="N", min=1, help="For examples: the most of each label.")] = 3,
    unseal: UnsealOption = None,
    reviewer: ReviewerOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Write out records (which import back), votes, a sheet to label, a calibration set, examples or regressions."""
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
    )
    with desk_at(store, reviewer) as desk:
        exporter.export(desk, asked)
