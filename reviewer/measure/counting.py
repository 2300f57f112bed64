"""Counting by key over a whole run, without a wide copy of any column."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from evaldocket.measure.sheet import Ints, Mask

_PIECE = 2**15


def pieces(size: int) -> Iterator[slice]:
    return (slice(start, start + _PIECE) for start in range(0, size, _PIECE))


def tally(keys: Ints, length: int = 0) -> Ints:
    """`np.bincount`, which would first widen every key to eight bytes."""
    counts = np.zeros(max(length, int(keys.max(initial=-1)) + 1), np.int64)
    for piece in pieces(len(keys)):
        counts += np.bincount(keys[piece], minlength=len(counts))
    return counts


def present(keys: Ints) -> list[int]:
    """The keys that occur, in order. None may be negative."""
    if len(keys) and (least := int(keys.min())) == keys.max():
        return [least]
    return [int(key) for key in np.flatnonzero(tally(keys))]


def where(mask: Mask) -> Ints:
    """`np.flatnonzero`, in four bytes for each."""
    rows, at = np.empty(np.count_nonzero(mask), np.int32), 0
    for piece in pieces(len(mask)):
        found = np.flatnonzero(mask[piece]) + piece.start
        rows[at : at + len(found)], at = found, at + len(found)
    return rows


def holding(largest: int) -> np.dtype[Any]:
    """The narrowest signed type for numbers up to this size, and one more."""
    return np.min_scalar_type(-largest - 2)
