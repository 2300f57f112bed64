"""An export, from the request to the file."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from evaldocket.campaign.shrinking import confirming
from evaldocket.desk.files import replacing, writing
from evaldocket.desk.setting import Desk
from evaldocket.exporting import calibration_sets, rows
from evaldocket.exporting.packets import Parcel, packed
from evaldocket.exporting.sheets import Sheet
from evaldocket.formats.csv_writer import write_csv, write_records_csv
from evaldocket.formats.json_text import write_json_array, write_jsonl
from evaldocket.formats.workbook_writer import write_workbook
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.values import Json
from evaldocket.rubrics.wording import choose_from, plural
from evaldocket.store.groups import splits
from evaldocket.store.queries import streams
from evaldocket.store.queries.selection import Selection

_TOOLS = ("inspect", "promptfoo")
_Rows = Iterable[dict[str, Json]]


@dataclass(frozen=True, kw_only=True)
class ExportRequest:
    what: str
    out: Path | None = None
    format: str | None = None
    filter: str = ""
    split: str | None = None
    manifest: Path | None = None
    per_label: int = 3
    unseal: str | None = None
    grader: Path | None = None
    rubric: Path | None = None
    criterion: str | None = None
    count: int | None = None
    until: str | None = None


def export(desk: Desk, asked: ExportRequest) -> int:
    """Write the rows, with no file named to standard output, and say how many there were."""
    write, out = _writer(asked), asked.out
    with _rows(desk, asked) as found:
        if out and write is None:
            with replacing(out) as partial:
                count, cut = write_workbook(found, partial, found.form if isinstance(found, Sheet) else None)
            if cut:
                desk.warn(
                    f"Cut {plural(cut, 'cell')} at the format's limit, and said so in each. JSON Lines has no limit."
                )
        else:
            # Spreadsheets read UTF-8 only where a byte-order mark says so.
            with writing(out, "utf-8-sig" if out and write in (write_csv, write_records_csv) else "utf-8") as file:
                count = (write or write_csv)(_in_format(desk, asked, found), file)
    if out or not count:
        desk.warn(f"Wrote {plural(count, 'row')}{f' to {out}' if out else ''}.")
    manifest = asked.manifest or (out.with_suffix(".manifest.json") if out and out.is_file() else None)
    if isinstance(found, calibration_sets.CalibrationSet) and manifest:
        with writing(manifest) as file:
            print(json.dumps(found.manifest(), indent=2, sort_keys=True), file=file)
        desk.warn(f"Its manifest is {manifest}.")
    return count


def exported(desk: Desk, asked: ExportRequest) -> _Rows:
    """The rows themselves, read as they are asked for."""
    _writer(asked)
    with _rows(desk, asked) as found:
        return _in_format(desk, asked, found)


def _in_format(desk: Desk, asked: ExportRequest, found: _Rows) -> _Rows:
    return rows.for_tool(desk.store, asked.format, found) if asked.format in _TOOLS else found


def packing(desk: Desk, asked: ExportRequest) -> AbstractContextManager[Parcel]:
    return packed(desk, _filter(desk, asked), asked.count, asked.until, asked.unseal)


@contextmanager
def _rows(desk: Desk, asked: ExportRequest) -> Iterator[_Rows]:
    if asked.count is None and asked.until is None:
        yield _stored(desk, asked)
    elif asked.what == "sheet":
        with packing(desk, asked) as parcel:
            yield Sheet.of_packet(parcel)
    else:
        raise DocketError("--count and --until are for a packet or a sheet. Narrow other exports with --filter.")


def _filter(desk: Desk, asked: ExportRequest) -> Filter:
    split = asked.split or ("train" if asked.what == "examples" else None)
    if splits.HOLDOUT in Filter.parse(asked.filter).plus("split", split).values("split") and asked.unseal is None:
        raise DocketError("The holdout is sealed. To read it, give --unseal REASON, which is logged.")
    return desk.filter(asked.filter, split=split, criterion=asked.criterion)


def _stored(desk: Desk, asked: ExportRequest) -> _Rows:
    if asked.what == "grader":
        from evaldocket.exporting.grader_definitions import definition_of

        return [definition_of(desk, asked.grader, asked.rubric, asked.criterion)]
    kinds: dict[str, Callable[[], _Rows]] = {
        "records": lambda: rows.records(store, selection, desk.warn),
        "votes": lambda: streams.current_votes(store, selection),
        "sheet": lambda: Sheet.of_all(store, selection, desk.who),
        "calibration": lambda: calibration_sets.CalibrationSet(store, selection),
        "examples": lambda: calibration_sets.examples(store, selection, asked.per_label),
        "regressions": lambda: confirming.regressions(store, selection),
    }
    if asked.what not in kinds:
        raise DocketError(f'"{asked.what}" cannot be exported; {choose_from(asked.what, [*kinds, "grader", "packet"])}')
    chosen, store = _filter(desk, asked), desk.unsealed(asked.unseal, f"export {asked.what}")
    with store.read() as db:
        selection = Selection(db, chosen)
        if selection.hides_sealed and splits.any_sealed(db) and not chosen.values("split"):
            desk.warn("The holdout is sealed, and is left out.")
        if asked.what in ("records", "calibration") and (purged := streams.purged_in(db, selection)):
            desk.warn(f"Leaving out {plural(purged, 'purged output')}.")
    return kinds[asked.what]()


def _writer(asked: ExportRequest) -> Callable[[_Rows, TextIO], int] | None:
    """None for a workbook, which is not text."""
    suffix = asked.out.suffix.lower() if asked.out else ""
    if asked.what == "grader" and asked.format in (None, "openai"):
        return _write_one
    if asked.format not in (None, *(formats := ("jsonl", "csv", *_TOOLS))):
        raise DocketError(f'"{asked.format}" is not written; {choose_from(str(asked.format), formats)}')
    if asked.format in _TOOLS and asked.what not in ("calibration", "regressions"):
        raise DocketError(f"--format {asked.format} is for calibration and regressions.")
    if suffix in (".xls", ".ods") or (suffix == ".xlsx" and asked.format):
        raise DocketError(f"{suffix} is not written so. Name a .xlsx or .csv file, and leave out --format.")
    if suffix == ".xlsx":
        return None
    if asked.what == "sheet" and asked.count and (asked.format or suffix.lstrip(".")) != "csv":
        raise DocketError("A sheet with --count comes back as a table. Give --out FILE.xlsx or FILE.csv.")
    if asked.format in _TOOLS and (suffix == ".json" or (asked.format == "promptfoo" and suffix != ".jsonl")):
        return write_json_array
    if asked.format == "csv" or (asked.format is None and suffix == ".csv"):
        return write_records_csv if asked.what == "records" else write_csv
    return write_jsonl


def _write_one(found: _Rows, file: TextIO) -> int:
    print(json.dumps(next(iter(found)), indent=2), file=file)
    return 1
