"""The table of formats, and the choice among them."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple

from evaldocket.formats import json_files, table, workbook
from evaldocket.formats.fields import JOINING, record_from
from evaldocket.formats.json_text import parse
from evaldocket.formats.parquet import files as parquet
from evaldocket.formats.source import Entry, ReadOptions, Source
from evaldocket.formats.spellings import Thresholds
from evaldocket.formats.tools import batch, hypothesis_logs, inspect_ai, label_studio, promptfoo, pydantic_evals
from evaldocket.formats.traces import chats, deepeval, langfuse, langsmith, mlflow, otlp, ragas
from evaldocket.rubrics.errors import DocketError, RecordError
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import MAX_RECORD_BYTES


class Format(NamedTuple):
    recognises: Callable[[Source], bool]
    read: Callable[[Source], Iterator[Entry]]


# A file that is mapped, or has `input` and `output`, is read as plain records unless --format names one of these.
# Langfuse's exports are the exception: only --map keeps them plain.
TRACES: dict[str, Format] = {
    "otlp": Format(otlp.recognises, otlp.read),
    "mlflow": Format(mlflow.recognises, mlflow.read),
    "langfuse": Format(langfuse.recognises, langfuse.read),
    "langfuse-scores": Format(langfuse.is_scores, langfuse.read_scores),
    "langsmith": Format(langsmith.recognises, langsmith.read),
    "langsmith-feedback": Format(langsmith.is_feedback, langsmith.read_feedback),
    "deepeval": Format(deepeval.recognises, deepeval.read),
    "ragas": Format(ragas.recognises, ragas.read),
    "chat": Format(chats.recognises, chats.read),
}
SCORES = ("langfuse-scores", "langsmith-feedback")  # These only add to the records of another file, or of the store.
# The first to recognise a file reads it, so a tool's own format goes above the general one that it is written in.
FORMATS: dict[str, Format] = {
    "xlsx": Format(workbook.recognises, workbook.read),
    "inspect": Format(inspect_ai.recognises, inspect_ai.read),
    "promptfoo": Format(promptfoo.recognises, promptfoo.read),
    "promptfoo-csv": Format(promptfoo.is_csv, promptfoo.read_csv),
    "pydantic-evals": Format(pydantic_evals.recognises, pydantic_evals.read),
    "hypothesis": Format(hypothesis_logs.recognises, hypothesis_logs.read),
    "batch": Format(batch.is_results, batch.read_results),
    "batch-requests": Format(batch.is_requests, batch.read_requests),
    "label-studio": Format(label_studio.recognises, label_studio.read),
    "label-studio-flat": Format(label_studio.is_flat, label_studio.read_flat),
    **TRACES,
    "parquet": Format(parquet.recognises, json_files.read_lines),
    "json": Format(json_files.is_array, json_files.read_array),
    "jsonl": Format(json_files.is_lines, json_files.read_lines),
    "csv": Format(table.recognises, table.read),
    "tsv": Format(table.recognises, table.read),
}
GENERAL = ("xlsx", "parquet", "json", "jsonl", "csv", "tsv")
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
    source = parquet.as_read(Source(file, name, options))
    yield from read_as(source, format_of(source))


def sources_at(stack: ExitStack, path: Path, options: ReadOptions) -> list[Source]:
    """A file, or the Parquet files of a folder."""
    if path.is_dir():
        return parquet.in_folder(path, options)
    return [parquet.as_read(Source(stack.enter_context(path.open("rb")), str(path), options))]


def read_as(source: Source, name: str) -> Iterator[Entry]:
    def every_record() -> Iterator[Record]:
        return (entry.record for entry in FORMATS[name].read(source) if entry.record)

    thresholds, count = Thresholds(source, every_record) if name in GENERAL and source.options.thresholds else None, 0
    for entry in FORMATS[name].read(source):
        if thresholds and entry.record:
            thresholds.apply(entry.record)
        count += 1
        yield source.completed(entry) if isinstance(source, parquet.ParquetSource) else entry
    if not (count or source.notes):
        raise source.error(1, "the file holds no records; check that it is the right one, and was written in full")
    if thresholds:
        thresholds.note_unused()


def read_stream(stream: BinaryIO, name: str, options: ReadOptions) -> Iterator[Entry]:
    """Like `read`, for a pipe. Plain JSON Lines are answered as they come; anything else is read to its end first."""
    first = stream.readline(MAX_RECORD_BYTES)
    if options == ReadOptions() and _is_record(first):
        lines = chain([first], iter(partial(stream.readline, MAX_RECORD_BYTES + 2), b""))
        yield from json_files.read_live(Source(stream, name, options), lines)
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
        if parquet.recognises(source) and named.lower() in (*GENERAL, "promptfoo-csv") and named.lower() != "parquet":
            raise source.error(1, f"the file is Parquet, and so is not {named}; leave out --format")
        if named.lower() == "parquet" and not parquet.recognises(source):
            raise source.error(1, "the file is not Parquet; leave out --format")
        return named.lower()
    if isinstance(source, parquet.ParquetSource) and not source.table.count:
        raise source.error(1, "the file has no rows; check that it is the right one, and was written in full")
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
