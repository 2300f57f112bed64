"""The tokens that outputs took, summed by run."""

from typing import NamedTuple

from sqlalchemy import Connection, func, select

from evaldocket.store.engine.tables import outputs
from evaldocket.store.queries.selection import Selection


class Tokens(NamedTuple):
    outputs: int  # Those that say how many they took.
    input: int
    output: int


def by_run(db: Connection, selection: Selection) -> dict[int, Tokens]:
    metered = outputs.c.tokens_in.is_not(None)
    if db.scalar(select(outputs.c.id).where(metered).limit(1)) is None:  # One probe, where no output has any.
        return {}
    sums = select(outputs.c.run_id, func.count(), func.sum(outputs.c.tokens_in), func.sum(outputs.c.tokens_out))
    rows = db.execute(sums.where(metered, *selection.within(outputs.c.id)).group_by(outputs.c.run_id))
    return {run_id: Tokens(*map(int, counts)) for run_id, *counts in rows}
