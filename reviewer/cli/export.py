from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from reviewer.cli.options import DEFAULT_STORE, FilterOption, StoreOption
from reviewer.cli.output import warn


def export(
    what: Annotated[Literal["records", "votes", "calibration", "regressions"], Argument(help="What to write.")],
    out: Annotated[Path | None, Option(metavar="FILE", help="Default: standard output.")] = None,
    format: Annotated[Literal["jsonl", "csv"] | None, Option(help="Default: csv for a .csv file, else jsonl.")] = None,
    filter: FilterOption = "",
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Write out records (which import back), votes, a calibration set, or confirmed regressions."""
    from reviewer.exporting import KINDS
    from reviewer.files import writing
    from reviewer.formats import write_csv, write_jsonl, write_records_csv
    from reviewer.views.lines import plural
    from store.database import Store
    from store.selection import select_from

    as_csv = format == "csv" or (format is None and out is not None and out.suffix.lower() == ".csv")
    write = write_jsonl if not as_csv else write_records_csv if what == "records" else write_csv
    with Store.open(store) as opened:
        rows = KINDS[what](opened, select_from(opened, filter))
        # Spreadsheets read UTF-8 only where a byte-order mark says so.
        with writing(out, "utf-8-sig" if as_csv and out else "utf-8") as file:
            count = write(rows, file)
    if out or not count:
        warn(f"Wrote {plural(count, 'row')}{f' to {out}' if out else ''}.")
