"""The outputs of a selection, in the form that whole columns are quickest to narrow by."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Connection, func, select

from evaldocket.store.engine import blocks
from evaldocket.store.engine.arrays import Ints, columns_of
from evaldocket.store.engine.block_arrays import Packed
from evaldocket.store.groups import catalog, splits
from evaldocket.store.models import outputs
from evaldocket.store.queries.selection import Selection


class Reach(NamedTuple):
    first: int
    last: int
    run_id: int | None
    chosen: NDArray[np.bool_] | None  # By id. None: all that the run, or the store, has.

    @classmethod
    def of(cls, db: Connection, selection: Selection, *, implied: str = "") -> Self:
        """What the reader of the columns sees to by itself, such as `criterion`, is `implied`."""
        terms = [term for term in selection.filter.terms if term.negated or term.key != implied]
        run = terms[0].value if len(terms) == 1 and terms[0].key == "run" and not terms[0].negated else None
        if (terms and run is None) or (selection.hides_sealed and splits.any_sealed(db)):
            ids = columns_of(db, select(selection.ids(once=False).subquery().c[0]))[0]
            chosen = np.zeros(ids.max(initial=0) + 1, bool)
            chosen[ids] = True
            return cls(int(ids.min(initial=len(chosen))), len(chosen) - 1, None, chosen)
        run_id = None if run is None else catalog.find_run(db, run).id
        its = [outputs.c.run_id == run_id] if run_id else []
        ends = (select(end(outputs.c.id)).where(*its).scalar_subquery() for end in (func.min, func.max))
        first, last = db.execute(select(*ends)).one()
        return cls(first or 1, last or 0, run_id, None)

    def spans(self, output_id: ColumnElement[int]) -> ColumnElement[bool]:
        """True of all of them, and of others that lie between."""
        return output_id.between(self.first, self.last)

    def packed(self, db: Connection, criterion_id: int = blocks.OF_OUTPUTS) -> Packed:
        numbers = list(range(self.first // blocks.SIZE, self.last // blocks.SIZE + 1))
        if (chosen := self.chosen) is not None:
            numbers = [n for n in numbers if chosen[n * blocks.SIZE : (n + 1) * blocks.SIZE].any()]
        return Packed(db, numbers, self.run_id, criterion_id)

    def rows_in(self, ids: Ints) -> NDArray[np.bool_] | slice:
        """Picks them out of what is `packed`."""
        return slice(None) if self.chosen is None else np.append(self.chosen, False).take(ids, mode="clip")


def among(groups: dict[Any, Ints], ids: Ints) -> dict[Any, Ints]:
    """Each group with only these outputs, unless that leaves it none."""
    here = np.zeros(int(ids.max(initial=0)) + 2, bool)
    here[ids] = True
    return {key: own for key, members in groups.items() if len(own := members[here.take(members, mode="clip")])}
