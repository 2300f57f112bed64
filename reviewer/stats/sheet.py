"""One criterion's labels and grades as arrays, which the statistics are computed from, and counting over them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from evaldocket.rubrics.criteria import PASS, fold
from evaldocket.rubrics.kinds import CHOICE

Ints: TypeAlias = NDArray[np.signedinteger[Any]]
Floats: TypeAlias = NDArray[np.floating[Any]]
Mask: TypeAlias = NDArray[np.bool_]

NONE, ABSTAINED, ERRED = -1, -2, -3


@dataclass(frozen=True, eq=False)
class Sheet:
    """One version of a criterion. Rows are in sampling order, the order in which the queue serves each stratum."""

    options: tuple[str, ...]
    ordered: bool
    family: Ints
    batch: Ints  # An index into `batch_names`, or NONE for an output that is never asked this question.
    batch_names: list[str]
    label: Ints  # An index into `options`, or NONE.
    deferred: Mask  # Deferred, "can't tell" or tied.
    grades: dict[str, Ints]  # By grader: an index into `options`, or ABSTAINED, ERRED or NONE.
    lead: str | None  # The grader by whose verdicts the queue divides each batch into strata.
    kind: str = CHOICE  # For a number or several, `options` are only the names of its strata.
    range: tuple[float, float] | None = None
    numbers: Floats | None = None  # The labels, where they are numbers.
    scores: dict[str, Floats] = field(default_factory=dict)  # By grader; NaN where there is none, or no label.
    longer: Ints | None = None  # Of pairs: the side with more text, or the tie.
    contradicted: dict[str, Floats] = field(default_factory=dict)  # By grader; NaN unless asked in both orders.
    picked: Mask | None = None  # Labelled because of a tag, or before the queue served its day.
    packed: Mask | None = None  # It went into a packet. While nobody has seen it, a sample passes over it.

    def __len__(self) -> int:
        return len(self.label)

    @property
    def passing(self) -> int | None:
        """The index of the option that means pass, if one does."""
        return next((index for index, option in enumerate(self.options) if fold(option) == PASS), None)

    def verdicts(self, grader: str | None) -> Ints:
        """A grader's column, which is all NONE where it graded nothing."""
        return self.grades[grader] if grader in self.grades else np.full(len(self), NONE, np.int8)

    def take(self, rows: Ints | Mask) -> "Sheet":
        """The sheet of these rows. They must be sorted, to stay in sampling order."""
        return replace(
            self,
            family=self.family[rows],
            batch=self.batch[rows],
            label=self.label[rows],
            deferred=self.deferred[rows],
            grades={grader: column[rows] for grader, column in self.grades.items()},
            numbers=None if self.numbers is None else self.numbers[rows],
            scores={grader: column[rows] for grader, column in self.scores.items()},
            packed=None if self.packed is None else self.packed[rows],
            picked=None if self.picked is None else self.picked[rows],
            longer=None if self.longer is None else self.longer[rows],
            contradicted={grader: column[rows] for grader, column in self.contradicted.items()},
        )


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


def distinct(keys: Ints) -> int:
    """How many different ones there are. `np.unique` takes several times as long."""
    return int(np.count_nonzero(np.diff(np.sort(keys)))) + bool(len(keys))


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
