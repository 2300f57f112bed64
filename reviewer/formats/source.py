"""What a reader is given, a file as text, and what it yields."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import PurePath
from typing import BinaryIO

import webencodings

from rubrics.errors import DocketError
from rubrics.record import Record
from rubrics.values import MAX_RECORD_BYTES

CHUNK = 2**16
TOO_LARGE = f"this record is over the limit of {MAX_RECORD_BYTES // 2**20} MiB; shorten it or remove it"


@dataclass(frozen=True)
class ReadOptions:
    format: str | None = None
    maps: tuple[str, ...] = ()  # FIELD=COLUMN, as typed.
    encoding: str = "utf-8"
    inputs_only: bool = False  # Requests for a run, which have no output yet.

    @property
    def required(self) -> tuple[str, ...]:
        return ("input",) if self.inputs_only else ("input", "output")


@dataclass(slots=True)
class Entry:
    """One record of a file, or the fault that kept it from being one."""

    line: int  # Where it starts.
    text: str  # As it stood in the file, without the line's ending.
    record: Record | None
    fault: str | None = None
    header: str = ""  # A table's header line, under which `text` imports again.


@dataclass
class Source:
    file: BinaryIO
    name: str
    options: ReadOptions

    def error(self, line: int, message: str) -> DocketError:
        return DocketError(f"{self.name}:{line}: {message}")

    @property
    def suffix(self) -> str:
        return PurePath(self.name).suffix.lower()

    @cached_property
    def magic(self) -> bytes:
        """The first bytes, for formats that are not text."""
        self.file.seek(0)
        return self.file.read(8)

    @cached_property
    def head(self) -> str:
        """Enough of the text to tell its format. Ask before reading on, since this rewinds the file."""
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
        self.file.seek(0)
        blocks = iter(partial(self.file.read, CHUNK), b"")
        line = 1
        try:
            text, _ = webencodings.iter_decode(blocks, self.options.encoding, errors="strict")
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
