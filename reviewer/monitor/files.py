"""Following a file or a folder as it grows, through rotation and truncation.

It polls, since change events get lost and some file systems have none. Only the store knows what has been read.
"""

import csv
import gzip
import hashlib
import io
import json
import os
import re
import secrets
import tempfile
import time
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from glob import escape
from pathlib import Path
from typing import BinaryIO, NamedTuple

from evaldocket.formats import parquet, table
from evaldocket.formats.mapping import FieldMap
from evaldocket.formats.parquet.files import as_read
from evaldocket.formats.readers import format_of, read_as
from evaldocket.formats.source import MAX_MEMBER_BYTES, TOO_LARGE, Entry, ReadOptions, Source
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.values import MAX_RECORD_BYTES
from evaldocket.store.streams import Place

_LOG = re.compile(r"\.(jsonl|ndjson|json|log|csv|tsv|xlsx|eval|parquet)([._-][\d._-]+)?$", re.IGNORECASE)
_TABLE = re.compile(r"\.[ct]sv([._-][\d._-]+)?$", re.IGNORECASE)
_OURS = re.compile(r"^\.|\.refused\b|\.db(-wal|-shm|-journal)?$|\.(tmp|part|partial)$")
_ROTATED = re.compile(r"(?:[._-][\d._-]+)?(?:\.gz|\.(zst|bz2|xz|lz4|zip))?")  # After the log's own name.
_ENDINGS = (b"\n", b"\r")
_GZIP = ".gz"
_BY_LINE = ("jsonl", "chat", "ragas", "otlp")  # Any other format but a table's is read whole, once it has been written.
_READ, _LINES, _MARK = 2**21, 1000, 1024  # Bytes and lines at a time, and the bytes by which a file is known.
_SETTLED = 1.0  # Seconds without a write.
_REMEMBERED = 86_400  # Seconds that the place of a file which has gone is kept, in case it returns.


class Batch(NamedTuple):
    name: str
    entries: list[Entry]
    place: Place | None  # Where the file stands once they are stored.
    are_spans: bool = False  # Each entry is only the text of an OTLP request.


class Follower:
    """One source's files, each read from where the store says that it stands."""

    def __init__(
        self, path: Path, options: ReadOptions, places: Iterable[Place], began: float, warn: Callable[[str], None]
    ) -> None:
        """A rotated file that was last written before the source `began` to be watched is left alone."""
        self.path, self._options, self._began, self._warn = path, replace(options, growing=True), began, warn
        self._places = {each.key: each for each in places}
        self._done: dict[Path, tuple[tuple[int, int, int], bytes | None]] = {}  # As last read, with its place's key.
        self._formats: dict[bytes, str] = {}
        self._missed: dict[bytes, float] = {}

    def batches(self, *, last: bool) -> Iterator[Batch]:
        """What is new. Store each batch before asking for the next. The `last` time, nothing is waited for."""
        found = self._listed()
        self._done = {
            path: done for path, done in self._done.items() if path in found and done[0] == _state(found[path])
        }
        claimed = {key for _, key in self._done.values() if key}
        changed = [path for path in found if path not in self._done]
        by_inode: dict[str, list[Place]] = {}
        for each in self._places.values() if changed else ():
            by_inode.setdefault(each.inode, []).append(each)
        own: dict[Path, Place] = {}
        for path in changed:  # First those that kept their inodes, so that a copy takes no place that is still in use.
            with suppress(OSError), path.open("rb") as file:
                if place := _matching(file, by_inode.get(_inode(file), ()), claimed):
                    own[path] = place
                    claimed.add(place.key)
        for path in changed:
            try:
                if path.suffix == _GZIP:
                    yield from self._read_compressed(path, found[path], claimed, last)
                    continue
                with path.open("rb") as file:
                    state = _state(os.fstat(file.fileno()))
                    if state[0] != found[path].st_ino or not (place := self._place(path, file, own, claimed, last)):
                        continue
                    claimed.add(place.key)
                    if (yield from self._read(path, file, place, last)):
                        self._done[path] = state, place.key
            except FileNotFoundError:
                continue
            except OSError as error:
                self._warn(f"{path}: {error.strerror}. It is tried again until it can be read.")
        self._missed = {key: self._missed.get(key, time.time()) for key in self._places.keys() - claimed}

    def gone(self) -> list[bytes]:
        """The places of files that have long been missing, which are forgotten."""
        keys = [key for key, since in self._missed.items() if since < time.time() - _REMEMBERED]
        for key in keys:
            del self._places[key], self._missed[key]
            self._formats.pop(key, None)
        return keys

    def _listed(self) -> dict[Path, os.stat_result]:
        """Oldest first. Beside a file stand those that rotation has made of it."""
        if self.path.is_dir():
            paths = []
            for folder, inner, names in os.walk(self.path):
                inner[:] = [name for name in inner if not name.startswith(".")]
                paths += [Path(folder, name) for name in names if not _OURS.search(name)]
            wanted = [path for path in paths if _LOG.search(path.name.removesuffix(_GZIP))]
            if others := len(paths) - len(wanted):
                example = min(set(paths) - set(wanted)).name
                self._warn(
                    f"{self.path}: files that are not read, as their names are no log's: {others:,} ({example})."
                )
        else:
            beside = self.path.parent.glob(f"{escape(self.path.stem)}*")
            wanted = [self.path, *(path for path in beside if path != self.path and not _OURS.search(path.name))]
        found = {}
        for path in wanted:
            with suppress(FileNotFoundError):
                if path.is_file():
                    found[path] = path.stat()
        return dict(sorted(found.items(), key=lambda each: (each[1].st_mtime_ns, each[0])))

    def _place(
        self, path: Path, file: BinaryIO, own: dict[Path, Place], claimed: set[bytes], last: bool
    ) -> Place | None:
        """None for a file that is not to be read, or not yet."""
        stat = os.fstat(file.fileno())
        if (
            place := _matching(file, [own[path]], set())
            if path in own
            else _matching(file, self._places.values(), claimed)
        ):
            return place._replace(inode=_inode(file))
        if path in own or not stat.st_size:
            return None
        if not self._is_wanted(path, stat):
            self._done[path] = _state(stat), None
            return None
        # Rotation may copy a log and then empty it. Until it has, the copy looks like a second file.
        head = os.pread(file.fileno(), _MARK, 0)
        twins = (each for each in self._places.values() if each.key in claimed)
        is_fresh = not last and time.time() - stat.st_ctime < 5 * _SETTLED
        if is_fresh and any(_digest(head[: each.offset]) == each.head for each in twins):
            return None
        return Place(secrets.token_bytes(16), _inode(file), 0, 0, b"", b"")

    def _is_wanted(self, path: Path, stat: os.stat_result) -> bool:
        """Of a file that has no place yet."""
        if self.path.is_dir() or path == self.path:
            return True
        rotated = _ROTATED.fullmatch(path.name[len(self.path.name) :]) if path.name.startswith(self.path.name) else None
        if not rotated or stat.st_mtime < self._began:
            return False
        if rotated[1]:
            self._warn(f"{path} is not read, since only gzip is. Lines that were new at its rotation are missed.")
        return not rotated[1]

    def _read_compressed(self, path: Path, stat: os.stat_result, claimed: set[bytes], last: bool) -> Iterator[Batch]:
        """It goes on from the place of the log that it was made of. Once it is finished, it is not unpacked again."""
        place = next((each for each in self._places.values() if each.inode == _mark(stat)), None)
        try:
            if place is None and self._may_be_wanted(path, stat):
                with _unpacked(path, private=self._options.private) as file:
                    place = yield from self._read_unpacked(path, stat, file, claimed)
        except (EOFError, gzip.BadGzipFile, zlib.error, OverflowError) as error:
            if not last and time.time() - stat.st_ctime < 5 * _SETTLED:  # It may still be being written.
                return
            why = str(error) if isinstance(error, OverflowError) else "is cut off or damaged"
            self._warn(f"{path} {why}, and is not read. Lines that were new at its rotation are missed.")
        claimed |= {place.key} if place else set()
        self._done[path] = _state(stat), place and place.key

    def _read_unpacked(
        self, path: Path, stat: os.stat_result, file: BinaryIO, claimed: set[bytes]
    ) -> Generator[Batch, None, Place | None]:
        if (place := _matching(file, self._places.values(), claimed)) is None:
            # Until the compression has ended, or for good, the log itself still stands beside it.
            if (twin := _matching(file, self._places.values(), set())) or not self._is_wanted(path, stat):
                return twin
            place = Place(secrets.token_bytes(16), "", 0, 0, b"", b"")
        yield from self._read(path, file, place, last=True)
        if finished := _matching(file, self._places.values(), claimed):
            yield Batch(str(path), [], finished := finished._replace(inode=_mark(stat)))
            self._places[finished.key] = finished
        return finished

    def _may_be_wanted(self, path: Path, stat: os.stat_result) -> bool:
        if self._is_wanted(path, stat):
            return True
        head = b""
        with suppress(EOFError, gzip.BadGzipFile, zlib.error), gzip.open(path) as file:
            head = file.read(_MARK)
        return any(e.head == _digest(head[: e.offset]) for e in self._places.values())

    def _read(self, path: Path, file: BinaryIO, place: Place, last: bool) -> Generator[Batch, None, bool]:
        """Says whether the file needs no other look until it changes."""
        name, is_table = (
            str(path),
            bool(_TABLE.search(path.name.removesuffix(_GZIP))) or self._options.format in ("csv", "tsv"),
        )
        while data := os.pread(file.fileno(), _READ, place.offset):
            kind = self._formats.get(place.key) or self._format(file, name, is_table)
            if kind not in (*_BY_LINE, "csv"):
                return (yield from self._read_whole(name, file, place, kind, last))
            units: list[bytes] | int
            header, units = b"", _whole_lines(data, ended=len(data) < _READ)
            if kind == "csv":
                header, units = self._rows(name, file, place, data, ended=last and len(data) < _READ)
            above = b"" if place.offset else header  # It is passed with the first rows, so that a place holds a record.
            if not units and len(data) == _READ:
                units = _long_record(file, place.offset + len(above))
            if not units:
                if last and data[len(above) :].strip():
                    self._warn(
                        f"{name}:{place.line + 1}: the last line is not finished, and is left for the next time."
                    )
                return True
            before = place.line + _lines_in(above)
            if isinstance(units, int):  # Its size.
                entries, size, lines = [Entry(before + 1, "", None, TOO_LARGE)], units, 1
            else:
                entries = self._entries(name, kind, header, units, before)
                size, lines = sum(map(len, units)), sum(map(_lines_in, units))
            _name(entries, place)
            if kind == "otlp" or any(each.record for each in entries):
                self._formats[place.key] = kind
            if place.offset and not _matching(file, [place], set()):
                return False  # It was emptied while it was being read.
            place = _moved(file, place, place.offset + len(above) + size, before + lines)
            yield Batch(name, entries, place, kind == "otlp")
            self._places[place.key] = place
        if place.offset and place != self._places.get(place.key):
            yield Batch(name, [], place)
            self._places[place.key] = place
        return True

    def _format(self, file: BinaryIO, name: str, is_table: bool) -> str:
        head = os.pread(file.fileno(), _READ, 0)
        if head.startswith(parquet.MAGIC):
            return "parquet"
        is_text = b"\0" not in head[:64] and not head.startswith(b"PK")
        kind = "csv" if is_table else "jsonl"
        with suppress(DocketError):
            kind = format_of(Source(io.BytesIO(head) if is_text else file, name, self._options))
        if is_text and kind in ("csv", "tsv"):  # A log's banner may have commas.
            return "csv" if is_table else "jsonl"
        if kind == "otlp" and not _is_object(head.partition(b"\n")[0]) and b"\n" in head.strip():
            return "whole otlp"
        return kind if is_text or kind not in (*_BY_LINE, "csv") else f"whole {kind}"

    def _rows(self, name: str, file: BinaryIO, place: Place, data: bytes, *, ended: bool) -> tuple[bytes, list[bytes]]:
        """The lines down to the header, and each whole row."""
        top = os.pread(file.fileno(), 2**16, 0)
        source = Source(io.BytesIO(top := top[: max(top.rfind(b"\n"), top.rfind(b"\r")) + 1]), name, self._options)
        try:
            headers = list(table.candidates(source))
        except DocketError:
            headers = list(table.candidates(Source(io.BytesIO(top), name, _ANY_BYTES)))
        try:
            header: table.Header | None = table.find(source, FieldMap(source), headers)[0]
        except DocketError:  # Each row is then refused, with the reason.
            header = table.likeliest(headers)
        if header is None or len(header.names) < 2:
            return b"", []
        above = b"".join(top.splitlines(keepends=True)[: header.last_line])
        return above, _whole_rows(data if place.offset else data[len(above) :], header.separator, ended)

    def _entries(self, name: str, kind: str, header: bytes, units: list[bytes], before: int) -> list[Entry]:
        """A fault that would refuse a whole file is narrowed down to its record."""
        if kind == "otlp":
            texts = (unit.decode(errors="replace") for unit in units)
            return [Entry(line, text, None) for line, text in enumerate(texts, before + 1) if text.strip()]
        data = b"".join(units)
        if not data.strip():
            return []
        source = Source(io.BytesIO(header + data), name, self._options)
        try:
            entries = list(read_as(source, kind))
        except DocketError as error:
            if len(units) == 1:
                why = re.sub(rf"^{re.escape(name)}:\d+: ", "", str(error))
                return [Entry(before + 1, data.decode(errors="replace"), None, why, header.decode(errors="replace"))]
            first, second = units[: len(units) // 2], units[len(units) // 2 :]
            entries = self._entries(name, kind, header, first, before)
            return entries + self._entries(name, kind, header, second, before + _lines_in(b"".join(first)))
        for entry in entries:
            entry.line, entry.row = entry.line + before - _lines_in(header), 0
        for note in source.notes:
            self._warn(note)
        return entries

    def _read_whole(
        self, name: str, file: BinaryIO, place: Place, kind: str, last: bool
    ) -> Generator[Batch, None, bool]:
        """Its records' ids do not depend on the reading, so a file that is read again doubles nothing."""
        stat, source = os.fstat(file.fileno()), Source(file, name, replace(self._options, growing=False))
        if not last and time.time() - stat.st_mtime < _SETTLED:
            return False
        place, batch = place._replace(key=_digest(f"{self.path}{name}".encode(errors="replace"))), []
        try:
            if kind == "parquet":  # It may hold chats, or a tracer's export.
                kind = format_of(source := as_read(source))
            for entry in read_as(source, kind.removeprefix("whole ")):
                batch.append(entry)
                if len(batch) == _LINES:
                    yield Batch(name, _name(batch, place), None)
                    batch = []
        except DocketError as error:
            self._warn(f"{error} It is read again when it changes.")
            return True
        self._places[place.key] = place = _moved(file, place, stat.st_size, 0)
        yield Batch(name, _name(batch, place), place)
        for note in source.notes:
            self._warn(note)
        return True


_ANY_BYTES = ReadOptions(encoding="latin1")


def _state(stat: os.stat_result) -> tuple[int, int, int]:
    return stat.st_ino, stat.st_size, stat.st_mtime_ns


def _mark(stat: os.stat_result) -> str:
    """It stands for the inode in the place of a compressed file."""
    return " ".join(map(str, _state(stat)))


@contextmanager
def _unpacked(path: Path, *, private: bool) -> Iterator[BinaryIO]:
    """Text that is yet to be redacted stays off the disk where the system allows."""
    in_memory = private and hasattr(os, "memfd_create")
    with os.fdopen(os.memfd_create("log"), "w+b") if in_memory else tempfile.TemporaryFile() as copy:
        with gzip.open(path) as packed:
            while block := packed.read(_READ):
                if copy.write(block) and copy.tell() > MAX_MEMBER_BYTES:
                    raise OverflowError("is over the limit of 2 GiB unpacked")
        copy.flush()
        yield copy


def _inode(file: BinaryIO) -> str:
    return str(os.fstat(file.fileno()).st_ino)


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]


def _moved(file: BinaryIO, place: Place, offset: int, line: int) -> Place:
    size = min(offset, _MARK)
    head, tail = (_digest(os.pread(file.fileno(), size, start)) for start in (0, offset - size))
    return place._replace(offset=offset, line=line, head=head, tail=tail)


def _matching(file: BinaryIO, places: Iterable[Place], claimed: set[bytes]) -> Place | None:
    """The furthest of these places that the file has the bytes of."""
    head = os.pread(file.fileno(), _MARK, 0)
    free = (each for each in places if each.key not in claimed and each.head == _digest(head[: each.offset]))
    found = (each for each in free if _moved(file, each, each.offset, each.line) == each)
    return max(found, key=lambda each: each.offset, default=None)


def _name(entries: list[Entry], place: Place) -> list[Entry]:
    """Give each record that has no id one from where it stands, since two equal lines of a log are two outputs."""
    for entry in entries:
        if entry.record and entry.record.id is None:
            entry.record.id = _digest(place.key + f"{entry.line} {entry.text!a}".encode()).hex()[:16]
    return entries


def _is_object(line: bytes) -> bool:
    try:
        return line.rstrip().endswith(b"}") and isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False


def _whole_lines(data: bytes, *, ended: bool) -> list[bytes]:
    """A line with no ending is whole if it is a JSON object, which cannot go on."""
    lines = data.splitlines(keepends=True)[:_LINES]
    return lines if lines[-1].endswith(_ENDINGS) or (ended and _is_object(lines[-1])) else lines[:-1]


def _lines_in(data: bytes) -> int:
    """Those that have an ending."""
    return data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")


def _whole_rows(data: bytes, separator: str, ended: bool) -> list[bytes]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_RECORD_BYTES))
    lines = [line for line in (data + b"\n" * ended).splitlines(keepends=True) if line.endswith(_ENDINGS)]
    reader, rows, start = (
        csv.reader((line.decode("latin1") for line in lines), delimiter=separator, strict=True),
        list[bytes](),
        0,
    )
    while start < len(lines) and len(rows) < _LINES:
        try:
            next(reader)
        except csv.Error as error:
            if "end of data" in str(error):
                break
        rows.append(b"".join(lines[start : reader.line_num]))
        start = reader.line_num
    if ended and start == len(lines) and rows:  # The ending that was added is not in the file.
        rows[-1] = rows[-1][:-1]
    return [row for row in rows if row]


def _long_record(file: BinaryIO, offset: int) -> list[bytes] | int:
    """One line that is longer than a read. Of one that is over the limit, only its size."""
    file.seek(offset)
    line = file.readline(MAX_RECORD_BYTES + 2)
    size = len(line)
    if size <= MAX_RECORD_BYTES + 1:
        return [line] if line.endswith(b"\n") else []
    while not line.endswith(b"\n"):
        if not (line := file.readline(_READ)):
            return []
        size += len(line)
    return size
