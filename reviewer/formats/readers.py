"""The table of formats, and the choice among them."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import BinaryIO, Protocol

from evaldocket.formats import json_array, json_lines, table, workbook
from evaldocket.formats.fields import JOINING, record_from
from evaldocket.formats.json_text import parse
from evaldocket.formats.scores import Thresholds
from evaldocket.formats.source import Entry, ReadOptions, Source
from evaldocket.formats.tools import (
    batch_requests,
    batch_results,
    hypothesis_logs,
    inspect_ai,
    label_studio,
    label_studio_flat,
    promptfoo,
    promptfoo_csv,
    pydantic_evals,
)
from evaldocket.formats.traces import (
    chats,
    deepeval,
    langfuse,
    langfuse_scores,
    langsmith,
    langsmith_feedback,
    mlflow,
    otlp,
    ragas,
)
from evaldocket.rubrics.errors import DocketError, RecordError
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import MAX_RECORD_BYTES


class Format(Protocol):
    def recognises(self, source: Source) -> bool: ...

    def read(self, source: Source) -> Iterator[Entry]: ...


# A file that is mapped, or has `input` and `output`, is read as plain records unless --format names one of these.
# Langfuse's exports are the exception: only --map keeps them plain.
TRACES: dict[str, Format] = {
    "otlp": otlp,
    "mlflow": mlflow,
    "langfuse": langfuse,
    "langfuse-scores": langfuse_scores,
    "langsmith": langsmith,
    "langsmith-feedback": langsmith_feedback,
    "deepeval": deepeval,
    "ragas": ragas,
    "chat": chats,
}
SCORES = ("langfuse-scores", "langsmith-feedback")  # These only add to the records of another file, or of the store.
# The first to recognise a file reads it, so a tool's own format goes above the general one that it is written in.
FORMATS: dict[str, Format] = {
    "xlsx": workbook,
    "inspect": inspect_ai,
    "promptfoo": promptfoo,
    "promptfoo-csv": promptfoo_csv,
    "pydantic-evals": pydantic_evals,
    "hypothesis": hypothesis_logs,
    "batch": batch_results,
    "batch-requests": batch_requests,
    "label-studio": label_studio,
    "label-studio-flat": label_studio_flat,
    **TRACES,
    "json": json_array,
    "jsonl": json_lines,
    "csv": table,
    "tsv": table,
}
GENERAL = ("xlsx", "json", "jsonl", "csv", "tsv")
_PACKED = {
    b"SQLite f": "a SQLite database; to open a store, name it with --store",
    b"\xd0\xcf\x11\xe0": "an Excel workbook that is old or has a password; save it as .xlsx or CSV",
    b"\x1f\x8b": "compressed with gzip; unpack it first",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it first",
}


def read(file: BinaryIO, name: str, options: ReadOptions) -> Iterator[Entry]:
    """Every record of a seekable file, from its start.

    A faulty record is an entry with a fault. A fault of the whole file raises DocketError, perhaps after the last
    entry, so read to the end before acting on any.
    """
    source = Source(file, name, options)
    yield from read_as(source, format_of(source))


def read_as(source: Source, name: str) -> Iterator[Entry]:
    def every_record() -> Iterator[Record]:
        return (entry.record for entry in FORMATS[name].read(source) if entry.record)

    thresholds, count = Thresholds(source, every_record) if name in GENERAL and source.options.thresholds else None, 0
    for entry in FORMATS[name].read(source):
        if thresholds and entry.record:
            thresholds.apply(entry.record)
        count += 1
        yield entry
    if not (count or source.notes):
        raise source.error(1, "the file holds no records; check that it is the right one, and was written in full")
    if thresholds:
        thresholds.note_unused()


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


def format_of(source: Source) -> str:
    names = ", ".join(sorted(FORMATS))
    if named := source.options.format:
        if named.lower() not in FORMATS:
            raise source.error(1, f'unknown --format "{named}"; use one of {names}')
        if source.is_zip and named.lower() not in ("xlsx", "inspect"):
            raise source.error(1, f"the file is a zip archive, and so is not {named}; leave out --format")
        return named.lower()
    for magic, what in _PACKED.items():
        if source.magic.startswith(magic):
            raise source.error(1, f"the file is {what}")
    if source.is_zip:
        if found := next((name for name in ("xlsx", "inspect") if FORMATS[name].recognises(source)), None):
            return found
        raise source.error(1, "the file is a zip archive, but no Inspect log or .xlsx workbook; unpack or convert it")
    if not source.magic or (source.head.isspace() and not source.file.read(1)) or not source.head:
        raise source.error(1, "the file is empty; check that it is the right one, and was written in full")
    if source.head[:8].count("\0") > 2:
        raise source.error(1, "the file begins with NUL bytes; if it is text, give its --encoding, such as utf-16le")
    for name, candidate in FORMATS.items():
        if candidate.recognises(source) and not (name in TRACES and _stays_plain(source, name)):
            return name
    raise source.error(1, f"the file's format is not one of {names}; convert it, or name its format with --format")


def _stays_plain(source: Source, tool: str) -> bool:
    """Whether it is mapped, or reads as records or as labels for them. Stores hold such files as they were so read."""
    if source.options.maps:
        return True
    if tool == "langfuse":  # Its rows always have `input` and `output`, and it is known by keys that only it writes.
        return False
    general = next((FORMATS[name] for name in GENERAL if FORMATS[name].recognises(source)), None)

    def first(required: tuple[str, ...]) -> Record | None:
        trial = replace(source, options=replace(source.options, required=required), notes={})
        with suppress(DocketError):
            return next((entry.record for entry in general.read(trial)), None) if general else None
        return None

    if first(source.options.required):
        return True
    labels = first(JOINING)
    return bool(labels and (labels.grades or labels.votes or labels.gold is not None))
