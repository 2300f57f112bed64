"""The tokens that outputs took, summed by run."""

from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from evaldocket.rubrics.values import Json, unpack
from evaldocket.store.engine.columns import insert_rows
from evaldocket.store.models import cached_tokens, outputs
from evaldocket.store.queries.selection import Selection

CACHED = ("cache_read", "cache_write", "cache_write_1h")


class Tokens(NamedTuple):
    outputs: int = 0  # Those that say how many they took.
    input: int = 0  # All that were read, the cached ones included.
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0


def cached_in(tokens: dict[str, Json]) -> dict[str, int] | None:
    """The cached tokens among those that an output reports. None unless they are counts that fit into its input."""
    counts = {name: tokens.get(name) or 0 for name in CACHED}
    fit = all(type(each) is int and each >= 0 for each in counts.values()) and sum(counts.values()) <= tokens["input"]
    return counts if fit else None


def add_cached(db: Connection, bodies: Mapping[int, bytes]) -> None:
    """Keep the cached tokens of new outputs, from their packed records."""
    told = {n: unpack(body).get("extras", {}).get("tokens") for n, body in bodies.items() if b'"cache_' in body}
    counts = {n: cached_in(tokens) for n, tokens in told.items() if tokens}
    insert_rows(db, cached_tokens, [{"output_id": n} | each for n, each in counts.items() if each])


def by_run(db: Connection, selection: Selection) -> dict[int, Tokens]:
    metered = outputs.c.tokens_in.is_not(None)
    if db.scalar(select(outputs.c.id).where(metered).limit(1)) is None:  # One probe, where no output has any.
        return {}
    chosen = selection.within(outputs.c.id)
    sums = select(outputs.c.run_id, *(func.sum(cached_tokens.c[name]) for name in CACHED))
    sums = sums.join_from(cached_tokens, outputs).where(*chosen).group_by(outputs.c.run_id)
    cached = {run_id: counts for run_id, *counts in db.execute(sums)}
    sums = select(outputs.c.run_id, func.count(), func.sum(outputs.c.tokens_in), func.sum(outputs.c.tokens_out))
    rows = db.execute(sums.where(metered, *chosen).group_by(outputs.c.run_id))
    return {run_id: Tokens(*map(int, [*counts, *cached.get(run_id, ())])) for run_id, *counts in rows}
