"""Writing a file whole or not at all."""

import io
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from evaldocket.rubrics.errors import DocketError


@contextmanager
def writing(path: Path | None, encoding: str = "utf-8") -> Iterator[TextIO]:
    """Text for a file that appears only once it is complete; with no path, for standard output."""
    if path is None or str(path) == "-":
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding=encoding, newline="")
        yield sys.stdout
    elif path.exists() and not path.is_file():  # A pipe or a device cannot be replaced.
        with path.open("w", encoding=encoding, newline="") as file:
            yield file
    else:
        with replacing(path) as partial, partial.open("w", encoding=encoding, newline="") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch name beside the path, which takes its place if the block ends well."""
    from evaldocket.store.sqlite import is_store

    target = path.resolve()
    if target.is_file() and is_store(target):
        raise DocketError(f"{path} is a store, and was left as it is. Name another file.")
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        yield partial
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        raise DocketError(f"{path} could not be written: {error.strerror}.") from error
    finally:
        partial.unlink(missing_ok=True)
