"""The files in which `import --skip-bad` saved refused lines. Their text is erased along with the store's."""

import csv
import json
import re
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection, select

from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import SLICE_PREFIX, Filter, Term
from evaldocket.store import models as t
from evaldocket.store.engine import redaction
from evaldocket.store.engine.columns import insert_rows
from evaldocket.store.erasing.scan import Needle, as_read

_NAME = re.compile(r".+\.refused(-\d+)?(\.\w+)?")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_TABLES = (".csv", ".tsv")


class Rewrite(NamedTuple):
    path: Path
    kept: str  # With nothing to keep, the file goes.
    lines: int  # Those that go.


def register(db: Connection, run_id: int, paths: Iterable[Path]) -> None:
    """A path that would have to be redacted is left out. The file is still found beside the store."""
    redactor = redaction.of_run(db, run_id)
    known = set(db.scalars(select(t.refused_files.c.path).where(t.refused_files.c.run_id == run_id)))
    new = {str(path.resolve()) for path in paths} - known
    rows = [{"run_id": run_id, "path": each} for each in new if not redactor or redactor.text(each) == each]
    insert_rows(db, t.refused_files, rows)


def of_run(db: Connection, folder: Path, run: str) -> list[Path]:
    """The files that no other run shares."""
    return [path for path, runs in _files(db, folder).items() if runs == {run}]


def rewrites(db: Connection, folder: Path, chosen: Filter) -> Iterator[Rewrite]:
    """Each file without the lines that a filter picks. These were never read, so a key is sought with its value."""
    if all(term.negated for term in chosen.terms):
        return
    needles = {
        term: Needle.of(db, f"{(term.key or '').removeprefix(SLICE_PREFIX)} {term.value}".strip())
        for term in chosen.terms
    }

    def holds(term: Term, text: str, runs: Collection[str]) -> bool:
        if term.key == "run":  # A file of which the store has no note may be any run's.
            return term.value in runs or (not runs and not term.negated and len(needles) > 1)
        return needles[term].is_in(text)

    for path, runs in _files(db, folder).items():
        header, lines = _read(path)
        kept = [raw for raw, text in lines if not all(holds(term, text, runs) != term.negated for term in needles)]
        if len(kept) < len(lines):
            yield Rewrite(path, "".join([header, *kept]) if kept else "", len(lines) - len(kept))


def apply(rewrite: Rewrite) -> None:
    path = rewrite.path
    try:
        if rewrite.kept:
            partial = path.with_name(f".{path.name}.partial")
            partial.write_bytes(rewrite.kept.encode("utf-8", "surrogateescape"))
            shutil.copymode(path, partial)
            partial.replace(path)
        else:
            path.unlink(missing_ok=True)
    except OSError as error:
        raise _unreachable(path, error) from error


def _files(db: Connection, folder: Path) -> dict[Path, set[str]]:
    """Each file that exists, with the names of its runs. A path from the store counts only if it has our name."""
    runs = defaultdict[Path, set[str]](set)
    for path, run in db.execute(select(t.refused_files.c.path, t.runs.c.name).join(t.runs)):
        runs[Path(path)].add(run)
    paths = {*runs, *folder.resolve().glob("*.refused*")}
    return {path: runs[path] for path in sorted(paths) if _NAME.fullmatch(path.name) and path.is_file()}


def _read(path: Path) -> tuple[str, list[tuple[str, str]]]:
    """The header, and each record as it is written and as it reads. One record may take several lines."""
    try:
        text = path.read_bytes().decode("utf-8", "surrogateescape")
    except OSError as error:
        raise _unreachable(path, error) from error
    if path.suffix.lower() in _TABLES and (table := _table(text)):
        return table
    records, at, decoder = [], 0, json.JSONDecoder()
    while line := _LINE.match(text, at):
        try:
            end = decoder.raw_decode(text, at + len(line[0]) - len(line[0].lstrip(" \t")))[1]
        except (ValueError, RecursionError):
            end = at + 1
        end = text.find("\n", end - 1) + 1 or len(text)
        records.append((text[at:end], as_read(text[at:end])))
        at = end
    return "", records


def _table(text: str) -> tuple[str, list[tuple[str, str]]] | None:
    lines = _LINE.findall(text)
    reader = csv.reader(lines, delimiter=max(",;\t|", key="".join(lines[:1]).count))
    try:
        names, rows = next(reader, []), []
        header = "".join(lines[: (start := reader.line_num)])
        for cells in reader:
            raw, start = "".join(lines[start : reader.line_num]), reader.line_num
            rows.append((raw, "\n".join([raw, *map(" ".join, zip(names, cells, strict=False))])))
    except csv.Error:
        return None
    return header, rows


def _unreachable(path: Path, error: OSError) -> DocketError:
    return DocketError(
        f"{path} holds lines that an import refused, and cannot be changed: {error.strerror}. "
        "Get access to it or remove it, then try again."
    )
