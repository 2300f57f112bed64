"""For how many outputs of its run each label speaks."""

import numpy as np

from evaldocket.calibrating.sheets import Outputs
from evaldocket.measure.sampling import sample_of
from evaldocket.rubrics.values import Json


class Weights:
    def __init__(self, outputs: Outputs) -> None:
        self.strata: list[dict[str, Json]] = []
        asked, ids, weights = (outputs.sheet.batch >= 0) | (outputs.sheet.label >= 0), [], []
        for run_id, rows in outputs.by_run(asked).items():
            sample = sample_of(sheet := outputs.take(rows), sheet.lead)
            ids.append(outputs.columns.ids[rows[sample.used]])
            weights.append(sample.weight_of(sample.used))
            named = {"criterion": outputs.name, "run": outputs.runs[run_id].name}
            self.strata += [named | each for each in sample.strata()]
        order = np.argsort(unsorted := np.concatenate(ids, dtype=np.int64))
        self._ids, self._weights = unsorted[order], np.concatenate(weights)[order]

    def of(self, output_id: int) -> float:
        """Zero for a label outside the sample."""
        place = self._ids.searchsorted(output_id)
        return float(self._weights[place]) if place < len(self._ids) and self._ids[place] == output_id else 0
