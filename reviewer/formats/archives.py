"""Zip archives, which Inspect's logs and Excel's workbooks both are."""

import struct
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, cast

from evaldocket.formats.source import Source
from evaldocket.rubrics.errors import DocketError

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
        with suppress(DocketError), opened(source) as archive:
            return archive.namelist()
    return None


@contextmanager
def opened(source: Source) -> Iterator[zipfile.ZipFile]:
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
    return Source(cast(IO[bytes], _Sipped(archive.open(name))), f"{source.name}/{name}", source.options, source.notes)


class _Sipped:
    """zipfile unpacks all that one read takes in, and zstd can make 2 GiB of 64 KiB."""

    def __init__(self, member: IO[bytes]) -> None:
        self._member, self.seek = member, member.seek

    def read(self, size: int) -> bytes:
        return b"".join(self._member.read(min(_SIP, size - start)) for start in range(0, size, _SIP))
