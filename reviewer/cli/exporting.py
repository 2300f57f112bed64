"""The command that writes things out."""

import gc
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from evaldocket.cli.options import (
    DEFAULT_STORE,
    CriterionOption,
    FilterOption,
    MaybeRubricOption,
    StoreOption,
    UnsealOption,
    desk_at,
)


def export(
    what: Annotated[
        Literal["records", "votes", "packet", "sheet", "calibration", "examples", "regressions", "grader"],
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
    count: Annotated[
        int | None, Option(metavar="N", min=1, help="For a packet or a sheet: take and hold the queue's next N cases.")
    ] = None,
    until: Annotated[str | None, Option(metavar="DATE", help="Hold them through this day. Default: a week.")] = None,
    criterion: CriterionOption = None,
    grader: Annotated[
        Path | None, Option(metavar="FILE", help="For grader: the file to write for OpenAI Graders.")
    ] = None,
    rubric: MaybeRubricOption = None,
    unseal: UnsealOption = None,
    reviewer: Annotated[
        str | None,
        Option("--for", envvar="EVALDOCKET_REVIEWER", metavar="NAME", help="Who answers a packet or a sheet."),
    ] = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Write out records, votes, a packet or sheet to label, a calibration set, examples, regressions or a grader."""
    from evaldocket.exporting import exporter

    gc.set_threshold(5000, 20, 100)  # Each page leaves a little garbage, and a long export would pile it up.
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
        count=count,
        until=until,
    )
    with desk_at(store, reviewer) as desk:
        if what == "packet":
            from evaldocket.web.packet import write_packet

            write_packet(desk, asked)
        else:
            exporter.export(desk, asked)
