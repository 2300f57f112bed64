"""The store's rows for one criterion, as the arrays that the statistics work on."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from reviewer.measure.sheet import ABSTAINED, ERRED, NONE, Sheet
from rubrics.criteria import ABSTAIN, ERROR, Criterion
from store.catalog import Run

if TYPE_CHECKING:
    from store.counts import Columns

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Outputs:
    """A sheet, with what it takes to find its rows by output or by run."""

    sheet: Sheet
    ids: NDArray[np.int64]
    run_ids: NDArray[np.int64]
    _row_of: Rows  # By output id; -1 for an output that is not here.

    @classmethod
    def of(cls, criterion: Criterion, columns: "Columns", runs: dict[int, Run]) -> "Outputs":
        ids, run_ids, families, imports, inherited, labels, _, passed_over = zip(*columns.members, strict=True)
        codes: dict[str | None, int] = {option: n for n, option in enumerate(criterion.options)}
        codes |= {None: NONE, ABSTAIN: ABSTAINED, ERROR: ERRED}
        batches = sorted({batch for batch in zip(run_ids, imports, inherited, strict=True) if batch[1] is not None})
        batch_of = {batch: n for n, batch in enumerate(batches)}
        id_array = np.array(ids)
        row_of = np.full(id_array.max() + 1, -1)
        row_of[id_array] = np.arange(len(ids))
        grades: dict[str, NDArray[np.int64]] = {}
        for output_id, grader, verdict in columns.grades:
            if grader not in grades:
                grades[grader] = np.full(len(ids), NONE)
            grades[grader][row_of[output_id]] = codes[verdict]
        label = np.array([codes[each] for each in labels])
        sheet = Sheet(
            options=criterion.options,
            ordered=criterion.ordered,
            family=np.array(families),
            batch=np.array([batch_of.get(batch, -1) for batch in zip(run_ids, imports, inherited, strict=True)]),
            batch_names=[_batch_name(batch, batches, runs) for batch in batches],
            label=label,
            deferred=np.array(passed_over, dtype=bool) & (label == NONE),
            grades=dict(sorted(grades.items())),
            lead=None,
        )
        return cls(sheet, id_array, np.array(run_ids), row_of)

    def rows(self, output_ids: list[int]) -> Rows:
        """Where those of these outputs that are here stand, in sampling order."""
        wanted = np.array(output_ids)
        found = self._row_of[wanted[wanted < len(self._row_of)]]
        return np.sort(found[found >= 0])


def _batch_name(batch: tuple[int, int, bool], batches: list[tuple[int, int, bool]], runs: dict[int, Run]) -> str:
    of_run = sorted({each[1] for each in batches if each[0] == batch[0]})
    name = f"run {runs[batch[0]].name}"
    return name if len(of_run) == 1 else f"import {of_run.index(batch[1]) + 1} of {name}"
