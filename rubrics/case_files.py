"""The attachments that a case really has, on their way to a target or a file. Any other "$file" in it is plain data."""

import re
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import TypeAlias

from evaldocket.rubrics.attachments import found_in
from evaldocket.rubrics.values import MISSING, Json, walk

Files: TypeAlias = Mapping[str, Callable[[], bytes]]  # What reads each attachment's bytes, by its name.
NO_FILES: Files = MappingProxyType({})

_SIGNED = re.compile(r"\$+file")
_PLACEHOLDER = re.compile(r"\[attachment [a-z]{10}, not stored\]")


def among(files: Files, value: Json) -> Files:
    """Those of the files that stand in the value."""
    return {name: files[name] for _, name in found_in(value) if name in files} if files else NO_FILES


def escaped(value: Json) -> Json:
    """For `rewritten`: a $file that was never honoured gets another sign, so that no later reader honours it."""
    if type(value) is dict and len(value) == 1:
        ((key, item),) = value.items()
        if _SIGNED.fullmatch(key):
            return {f"${key}": item}
    return MISSING


def has_placeholder(value: Json) -> bool:
    """Whether redaction took an attachment out of it."""
    return any(type(item) is str and _PLACEHOLDER.search(item) for _, item in walk(value))


class RowWithFiles(dict[str, Json]):
    """A row of a file, with the attachments that it really has."""

    files: Files


def with_files(row: dict[str, Json], files: Files) -> dict[str, Json]:
    if not (own := among(files, row)):
        return row
    (holding := RowWithFiles(row)).files = own
    return holding


def files_of(row: dict[str, Json]) -> Files:
    return row.files if isinstance(row, RowWithFiles) else NO_FILES


def joined_to(input: Json, key: str, files: Json) -> Json:
    """An input with a column's attachments in it."""
    if isinstance(input, dict):
        return input | {key: files}
    return {key: files} if input in (None, "") else {"text": input, key: files}
