"""The table of formats, and the choice among them."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import BinaryIO, NamedTuple

from reviewer.formats import json_array, json_lines, table
from reviewer.formats.fields import record_from
from reviewer.formats.json_text import parse
from reviewer.formats.source import Entry, ReadOptions, Source
from rubrics.errors import RecordError
from rubrics.values import MAX_RECORD_BYTES


class Format(NamedTuple):
    recognises: Callable[[Source], bool]
    read: Callable[[Source], Iterator[Entry]]


# The first to recognise a file reads it, so a tool's own format goes above the general one that it is written in.
FORMATS = {
    "json": Format(json_array.recognises, json_array.read),
    "jsonl": Format(json_lines.recognises, json_lines.read),
    "tsv": Format(table.recognises_tsv, table.read),
    "csv": Format(table.recognises_csv, table.read),
}

_PACKED = {
    b"PK\x03\x04": "a zip archive or a workbook; unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save the sheet as CSV",
    b"\x1f\x8b": "compressed with gzip; unpack it first",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it first",
}


def read(file: BinaryIO, name: str, options: ReadOptions) -> Iterator[Entry]:
    """Every record of a seekable file, from its start.

    A faulty record is an entry with a fault. A fault of the whole file raises DocketError, perhaps after the last
    entry, so read to the end before acting on any.
    """
    source = Source(file, name, options)
    entries = _format(source).read(source)
    first = next(entries, None)
    if first is None:
        raise source.error(1, "the file holds no records; check that it is the right one, and was written in full")
    yield first
    yield from entries


def read_stream(stream: BinaryIO, name: str, options: ReadOptions) -> Iterator[Entry]:
    """Like `read`, for a pipe. Plain JSON Lines are answered as they come; anything else is read to its end first."""
    first = stream.readline(MAX_RECORD_BYTES)
    if options == ReadOptions() and _is_record(first):
        lines = chain([first], iter(partial(stream.readline, MAX_RECORD_BYTES + 2), b""))
        yield from json_lines.read_live(Source(stream, name, options), lines)
        return
    with tempfile.TemporaryFile() as copy:
        copy.write(first)
        shutil.copyfileobj(stream, copy)
        yield from read(copy, name, options)


def _is_record(line: bytes) -> bool:
    try:
        return bool(record_from(parse(line.decode())))
    except (ValueError, RecordError):
        return False


def _format(source: Source) -> Format:
    names = ", ".join(sorted(FORMATS))
    if named := source.options.format:
        if named.lower() not in FORMATS:
            raise source.error(1, f'unknown --format "{named}"; use one of {names}')
        return FORMATS[named.lower()]
    for magic, what in _PACKED.items():
        if source.magic.startswith(magic):
            raise source.error(1, f"the file is {what}")
    if not source.magic or (source.head.isspace() and not source.file.read(1)) or not source.head:
        raise source.error(1, "the file is empty; check that it is the right one, and was written in full")
    if source.head[:8].count("\0") > 2:
        raise source.error(1, "the file begins with NUL bytes; if it is text, give its --encoding, such as utf-16le")
    for candidate in FORMATS.values():
        if candidate.recognises(source):
            return candidate
    raise source.error(1, f"the file's format is not one of {names}; convert it, or name its format with --format")
