"""Parquet, in and out. Only `rows`, `values` and `writer` import pyarrow, which is an extra."""

from importlib.util import find_spec

MAGIC = (b"PAR1", b"PARE")  # The second is encrypted.
NEEDS_EXTRA = "Parquet needs the parquet extra: install evaldocket[parquet]"


def is_installed() -> bool:
    return find_spec("pyarrow") is not None
