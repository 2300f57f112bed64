"""A queue that serves outputs of someone else's choosing first. Their labels count as picked by hand."""

from typing import Protocol

from sqlalchemy import bindparam, select

from evaldocket.rubrics.filters import Filter
from evaldocket.store.engine.database import Store
from evaldocket.store.models import outputs
from evaldocket.store.queue.serving import Queue, Served

_RUN = select(outputs.c.run_id).where(outputs.c.id == bindparam("output"))


class Picker(Protocol):
    def picks(self) -> list[int]:
        """Outputs, the most wanted first. It is asked once for each case."""

    def close(self) -> None: ...


class Picking(Queue):
    def __init__(self, store: Store, reviewer: str, chosen: Filter, picker: Picker) -> None:
        super().__init__(store, reviewer, chosen)
        self._picker, self._tried = picker, set[int]()

    def close(self) -> None:
        self._picker.close()
        super().close()

    def _from_runs(self) -> Served | None:
        for output_id in self._picker.picks():
            if output_id not in self._tried and self._may_pick(output_id):
                self._tried.add(output_id)
                if served := self._serve(output_id):
                    return served
        return super()._from_runs()

    def _may_pick(self, output_id: int) -> bool:
        """A label on the next output of a stratum would join its sample, and so bend the estimates."""
        with self.store.read() as db:
            run_id = db.scalar(_RUN, {"output": output_id})
            return (
                bool(run_id) and self.selection.has(db, output_id) and output_id not in self._plan(db, run_id).heads(db)
            )
