from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from evaldocket.cli.options import (
    DEFAULT_STORE,
    FilterOption,
    ReviewerOption,
    StoreOption,
    UnsealOption,
    opened_store,
    reviewer_named,
)
from evaldocket.cli.output import warn
from evaldocket.rubrics.errors import DocketError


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
    import json

    from evaldocket.campaign.shrinking import confirming
    from evaldocket.desk.files import writing
    from evaldocket.exporting import calibration_sets, rows
    from evaldocket.formats.csv_writer import write_csv, write_records_csv
    from evaldocket.formats.json_text import write_json_array, write_jsonl
    from evaldocket.rubrics.filters import Filter
    from evaldocket.store.groups import splits
    from evaldocket.store.groups.slicing import unknown_values
    from evaldocket.store.queries import streams
    from evaldocket.store.queries.selection import Selection
    from evaldocket.views.lines import plural

    chosen = Filter.parse(filter).plus("split", split or ("train" if what == "examples" else None))
    if splits.HOLDOUT in chosen.values("split") and unseal is None:
        raise DocketError("The holdout is sealed. To read it, give --unseal REASON, which is logged.")
    as_csv = format == "csv" or (format is None and out is not None and out.suffix.lower() == ".csv")
    for_tool = format in ("inspect", "promptfoo")
    if for_tool and what not in ("calibration", "regressions"):
        raise DocketError(f"--format {format} is for calibration and regressions.")
    suffix = out.suffix.lower() if out else ""
    if suffix in (".xlsx", ".xls", ".ods"):
        raise DocketError(f"{suffix} is not written. Name a .csv file, which every spreadsheet opens.")
    as_array = for_tool and (suffix == ".json" or (format == "promptfoo" and suffix != ".jsonl"))
    write = (
        write_json_array
        if as_array
        else write_jsonl
        if not as_csv
        else write_records_csv
        if what == "records"
        else write_csv
    )
    with opened_store(store, unseal, f"export {what}", reviewer) as opened:
        with opened.read() as db:
            selection = Selection(db, chosen)
            warn(*unknown_values(db, chosen))
            if selection.hides_sealed and splits.any_sealed(db) and not chosen.values("split"):
                warn("The holdout is sealed, and is left out.")
        labels = calibration_sets.CalibrationSet(opened, selection)
        kinds: dict[str, Iterable[dict[str, Any]]] = {
            "records": rows.records(opened, selection),
            "votes": streams.current_votes(opened, selection),
            "sheet": rows.sheet(opened, selection, reviewer_named(reviewer)) if what == "sheet" else [],
            "calibration": labels,
            "examples": calibration_sets.examples(opened, selection, per_label),
            "regressions": confirming.regressions(opened, selection),
        }
        # Spreadsheets read UTF-8 only where a byte-order mark says so.
        with writing(out, "utf-8-sig" if as_csv and out else "utf-8") as file:
            count = write(rows.for_tool(opened, format, kinds[what]) if for_tool else kinds[what], file)
    if out or not count:
        warn(f"Wrote {plural(count, 'row')}{f' to {out}' if out else ''}.")
    manifest = manifest or (out.with_suffix(".manifest.json") if out and out.is_file() else None)
    if what == "calibration" and manifest:
        with writing(manifest) as file:
            print(json.dumps(labels.manifest(), indent=2, sort_keys=True), file=file)
        warn(f"Its manifest is {manifest}.")
