"""A packed copy of the columns that figures need of every output, a block of ids at a time.

A block is kept whole or not at all, and one that is not kept is read from its rows. So a writer that changes such a
column need only `forget` the block: no figure depends on when it is made again. Blocks hold numbers, and no text.
Each run has rows of its own in a block, so deleting it leaves the others' true.
"""

from collections.abc import Iterable

from sqlalchemy import Connection, delete, func, select

from evaldocket.store.models import blocks, outputs

SIZE = 4096
OF_OUTPUTS = 0  # In place of a criterion's id.


def forget(db: Connection, output_ids: Iterable[int]) -> None:
    """Call it when these outputs' facts, families, strata or places in the sampling order change."""
    if numbers := {n // SIZE for n in output_ids}:
        db.execute(delete(blocks).where(blocks.c.number.in_(numbers)))


def missing(db: Connection) -> list[int]:
    """The blocks that hold outputs and are not kept. The last is left out, since new outputs go there."""
    last = (db.scalar(select(func.max(outputs.c.id))) or 0) // SIZE
    kept = set(db.scalars(select(blocks.c.number).distinct())) if last else ()
    first = select(outputs.c.id).limit(1)
    return [n for n in range(last) if n not in kept and db.scalar(first.where(outputs.c.id.between(*span(n))))]


def span(number: int) -> tuple[int, int]:
    return number * SIZE, (number + 1) * SIZE - 1
