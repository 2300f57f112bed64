"""A Parquet file, or a folder of them, as a source whose text is JSON Lines. Row n is line n.

So whatever reads JSON reads Parquet too: `--map`, files of labels, chats and tracers' exports.
"""

import io
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, cast
from urllib.parse import unquote

from evaldocket.formats.parquet import MAGIC, NEEDS_EXTRA, is_installed
from evaldocket.formats.source import Entry, ReadOptions, Source
from evaldocket.rubrics.case_files import joined_to
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.wording import plural

if TYPE_CHECKING:
    from evaldocket.formats.parquet.rows import Table

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# Such a table keeps the files that it has replaced, and only its log says which those are.
_TABLE_FORMATS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata/*.metadata.json": "an Iceberg"}


@dataclass
class ParquetSource(Source):
    """Alone, or as one of a `folder`'s files."""

    folder: Path | None = None
    partition: dict[str, str | None] = field(default_factory=dict)
    paths: set[str] = field(default_factory=set)  # Of the columns and their fields. A folder's files share it.

    @cached_property
    def table(self) -> "Table":
        if not is_installed():
            raise DocketError(f"{self.name}: {NEEDS_EXTRA}.")
        from evaldocket.formats.parquet.rows import Table

        table = Table(self, self.partition)
        self.paths |= table.paths
        return table

    @property
    def suffix(self) -> str:
        return ".jsonl"

    @property
    def stem(self) -> str:
        return self.folder.resolve().name if self.folder else super().stem

    def note(self, remark: str) -> None:
        self.notes[f"{self.folder or self.name}: {remark}"] = None

    def declares(self, path: str) -> bool:
        return ".".join(step for step in path.split(".") if not step.removeprefix("-").isdecimal()) in self.paths

    def chunks(self) -> Iterator[str]:
        return self.table.text()

    def completed(self, entry: Entry) -> Entry:
        """A column of images that feeds no field joins the input, as one under `--attach` does."""
        record = entry.record
        if record and (images := [name for name in self.table.images if record.extras.get(name)]):
            for name in images:
                record.input = joined_to(record.input, name, record.extras.pop(name))
            entry = Entry(entry.line, entry.text, record, variant=entry.variant)
        entry.converted, entry.row = True, entry.line
        return entry


def recognises(source: Source) -> bool:
    return isinstance(source, ParquetSource) or source.magic.startswith(MAGIC)


def as_read(source: Source) -> Source:
    """Any other kind of file stays as it is."""
    if isinstance(source, ParquetSource) or not (source.magic.startswith(MAGIC) or _is_misnamed(source)):
        return source
    return ParquetSource(source.file, source.name, source.options, source.notes)


def _is_misnamed(source: Source) -> bool:
    """Then its fault is said of a Parquet file. It may be a pointer of Git LFS, or a server's error page."""
    return source.suffix == ".parquet" and not source.options.format


def in_folder(folder: Path, options: ReadOptions) -> list[Source]:
    """Those of its files that have rows, by name. A folder named KEY=VALUE gives the files below it that column."""
    for mark, kind in _TABLE_FORMATS.items():
        if any(folder.glob(mark)):
            raise DocketError(f"{folder} is {kind} table, which keeps deleted rows too. Export it as plain Parquet.")
    sources, others, paths = list[ParquetSource](), list[Path](), set[str]()
    for path in _visible(folder):
        file = cast(IO[bytes], _Unopened(path))
        if path.suffix.lower() == ".parquet" or (path.is_file() and file.read(4) in MAGIC):
            pairs = (name.split("=", 1) for name in path.relative_to(folder).parts[:-1] if "=" in name[1:])
            partition = {unquote(key): None if value == _NULL_PARTITION else unquote(value) for key, value in pairs}
            sources.append(ParquetSource(file, str(path), options, folder=folder, partition=partition, paths=paths))
        else:
            others.append(path.relative_to(folder))
    if not sources:
        raise DocketError(f"{folder} is a folder with no Parquet file. Name the files in it, as in {folder}/*")
    if not (filled := [each for each in sources if each.table.count]):
        raise DocketError(f"The Parquet files in {folder} have no rows. Check that they were written in full.")
    if others:
        filled[0].note(f"Left out {plural(len(others), 'file')} of another kind, such as {others[0]}.")
    return [*filled]


def _visible(folder: Path) -> Iterator[Path]:
    """Writers begin their own files' names with _ or a dot, as in _SUCCESS, _temporary and .part-0.crc."""

    def refuse(error: OSError) -> None:
        raise error

    met = set()
    for above, inner, names in os.walk(folder, onerror=refuse, followlinks=True):
        met.add(Path(above).resolve())
        shown = (name for name in inner if "=" in name or not name.startswith(("_", ".")))
        inner[:] = sorted(name for name in shown if Path(above, name).resolve() not in met)
        yield from (Path(above, n) for n in sorted(names) if not (n.startswith(("_", ".")) or n.endswith(".crc")))


class _Unopened(io.RawIOBase):
    """A file that is open only during a read, since a folder may have more than a process may keep open."""

    def __init__(self, path: Path) -> None:
        self._path, self._at = path, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + (self._path.stat().st_size if whence == os.SEEK_END else self._at * whence)
        return self._at

    def readinto(self, buffer: Any) -> int:
        with self._path.open("rb") as file:
            file.seek(self._at)
            self._at += (count := file.readinto(buffer))
        return count
