"""What a reader is given (a file, as text or as a zip archive) and what it yields."""

import io
import struct
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath
from typing import IO, cast

import webencodings

from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import MAX_RECORD_BYTES, Json

CHUNK = 2**16
TOO_LARGE = f"this record is over the limit of {MAX_RECORD_BYTES // 2**20} MiB; shorten it or remove it"


@dataclass(frozen=True)
class ReadOptions:
    format: str | None = None
    maps: tuple[str, ...] = ()  # FIELD=COLUMN, as typed.
    encoding: str = "utf-8"
    required: tuple[str, ...] = (
        "input",
        "output",
    )  # A run's requests have no output, and a file that joins only an id.
    thresholds: tuple[str, ...] = ()  # [CRITERION=]NUMBER, as typed.
    sheet: str | None = None
    growing: bool = False  # More is to come, so a field that no record has yet is no fault of the whole file.
    schemas: tuple[tuple[str, Json], ...] = ()  # By field. They say what a null in one of Parquet's structs means.
    private: bool = False  # Its text is yet to be redacted, and must reach no disk.

    def scratch(self) -> IO[bytes]:
        return io.BytesIO() if self.private else tempfile.TemporaryFile()


class IncompleteError(DocketError):
    """The file lacks a required field throughout. It may need --map, or be meant to join other records by id."""


@dataclass(slots=True)
class Entry:
    """One record of a file, or the fault that kept it from being one."""

    line: int  # Where it starts.
    text: str  # As it stood in the file, without the line's ending.
    record: Record | None
    fault: str | None = None
    header: str = ""  # A table's header line, under which `text` imports again.
    converted: bool = False  # `text` is the record as JSON, and not as the file had it.
    joins: bool = False  # It only adds grades or votes to a stored output.
    joined: str = ""  # The text of the rows in other files that were joined to it.
    row: int = 0  # In a table, as a spreadsheet numbers it.
    name: str = ""  # What its row gives as the id.
    variant: str = ""  # Where a file holds several runs, what tells this one's name from the others'.


@dataclass
class Source:
    """One input file, with its name and the options that it is read under."""

    file: IO[bytes]
    name: str
    options: ReadOptions
    notes: dict[str, None] = field(default_factory=dict)

    keys: list[str] | None = None  # Kept by `opening_keys`.
    # Given JSON records' lines and texts, it gives an entry for each, with its record where others have read that.
    ahead: Callable[[Iterable[tuple[int, str]]], Iterator[Entry]] | None = None

    def error(self, line: int, message: str, kind: type[DocketError] = DocketError) -> DocketError:
        return kind(f"{self.name}:{line}: {message}")

    def note(self, remark: str) -> None:
        """Something that the user should know about how the file was read."""
        self.notes[f"{self.name}: {remark}"] = None

    @property
    def suffix(self) -> str:
        return PurePath(self.name).suffix.lower()

    @property
    def stem(self) -> str:
        """The run of records that name none."""
        return PurePath(self.name).stem

    def declares(self, path: str) -> bool:
        """Whether it has a schema with this dotted path, which is then no typo even if no record has a value there."""
        return False

    @cached_property
    def magic(self) -> bytes:
        """The first bytes, for formats that are not text."""
        self.file.seek(0)
        return self.file.read(8)

    @property
    def is_zip(self) -> bool:
        return self.magic.startswith(b"PK\x03\x04")

    @cached_property
    def head(self) -> str:
        """Enough of the text to tell its format."""
        head = ""
        for chunk in self.chunks():
            head += chunk
            if len(head) >= CHUNK:
                break
        return head

    def chunks(self) -> Iterator[str]:
        """The text from its start."""
        if webencodings.lookup(self.options.encoding) is None:
            raise self.error(1, f'unknown --encoding "{self.options.encoding}"; try utf-8, windows-1252 or utf-16le')
        line = 1
        try:
            text, _ = webencodings.iter_decode(self._blocks(), self.options.encoding, errors="strict")
            for chunk in text:
                line += chunk.count("\n")
                yield chunk
        except UnicodeDecodeError as error:
            line += error.object[: error.start].decode(error.encoding, "replace").count("\n")
            raise self.error(
                line,
                f"byte 0x{error.object[error.start]:02X} is not {error.encoding} text; "
                "save the file as UTF-8, or name its encoding, as in --encoding windows-1252",
            ) from None

    def _blocks(self) -> Iterator[bytes]:
        """From a place of their own, so that a reader may look ahead through the file in mid-pass."""
        at = 0
        while self.file.seek(at) == at and (block := self.file.read(CHUNK)):
            at += len(block)
            yield block

    def lines(self) -> Iterator[str]:
        """Lines with their endings. Only LF, CRLF and CR end one: JSON text may hold U+2028 and its kin."""
        count, rest, size = 0, [], 0
        for chunk in self.chunks():
            rest.append(chunk)
            size += len(chunk)
            if "\n" in chunk or "\r" in chunk:
                # The last line waits even if it has an ending, which may be the first half of a CRLF.
                *whole, last = io.StringIO("".join(rest), newline="")
                rest, size = [last], len(last)
                count += len(whole)
                yield from whole
            elif size > MAX_RECORD_BYTES + 2 * CHUNK:
                raise self.error(count + (2 if rest[0].endswith(("\n", "\r")) else 1), TOO_LARGE)
        yield from io.StringIO("".join(rest), newline="")

    def check_size(self, line: int, text: str) -> None:
        # A character takes four bytes at most, so nearly every record is cleared without being encoded.
        if len(text) > MAX_RECORD_BYTES // 4 and len(text.encode("utf-8", "surrogatepass")) > MAX_RECORD_BYTES:
            raise self.error(line, TOO_LARGE)


if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

MAX_MEMBER_BYTES = 2 * 2**30
_SIP = 4096
_METHODS = (0, 8, 93)  # Stored, deflate and zstd. The others cannot be unpacked a little at a time.


def names_in(source: Source) -> list[str] | None:
    """None where the file is no zip, or too damaged to tell."""
    if source.is_zip:
        with suppress(DocketError), opened_archive(source) as archive:
            return archive.namelist()
    return None


@contextmanager
def opened_archive(source: Source) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(source.file) as archive:
            for member in archive.infolist():
                if member.file_size > MAX_MEMBER_BYTES:
                    raise source.error(1, f"{member.filename} is over the limit of 2 GiB unpacked; split the file")
                if member.compress_type not in _METHODS:
                    raise source.error(1, f"{member.filename} is packed by an unusual method; save the file again")
                archive.open(member).close()  # Checks its name against the directory's.
            yield archive
    except (
        zipfile.BadZipFile,
        ZstdError,
        zlib.error,
        struct.error,
        EOFError,
        OSError,
        RuntimeError,
        ValueError,
    ) as error:
        raise source.error(1, f"the archive is cut off or damaged ({error}); copy or export it again") from None


def member_of(archive: zipfile.ZipFile, name: str, source: Source) -> Source:
    return Source(
        cast(IO[bytes], _BoundedReader(archive.open(name))), f"{source.name}/{name}", source.options, source.notes
    )


class _BoundedReader:
    """zipfile unpacks all that one read takes in, and zstd can make 2 GiB of 64 KiB."""

    def __init__(self, member: IO[bytes]) -> None:
        self._member, self.seek = member, member.seek

    def read(self, size: int) -> bytes:
        return b"".join(self._member.read(min(_SIP, size - start)) for start in range(0, size, _SIP))
