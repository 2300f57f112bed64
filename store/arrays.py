"""Whole columns as NumPy arrays, and the packed blocks that they are read from."""

import struct
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, Integer, Select, Text, case, cast, delete, func, insert, select

from evaldocket.rubrics.record import STOPS
from evaldocket.store.blocks import OF_OUTPUTS, span
from evaldocket.store.models import blocks, criteria, outputs, tasks

# Whole columns of integers as arrays. Fetched row by row, a million of them would take ten times as long.

Ints: TypeAlias = NDArray[np.signedinteger[Any]]


def joined(column: Any) -> Any:
    return func.aggregate_strings(cast(column, Text), ",")


def parsed(text: str | None) -> Ints:
    return np.fromstring(text or "", np.int64, sep=",")


def columns_of(db: Connection, rows: Select[*tuple[Any, ...]]) -> list[Ints]:
    """An array for each of the query's columns, which must never be null. The rows come in any order."""
    whole = rows.with_only_columns(*map(joined, rows.selected_columns), maintain_column_froms=True)
    return [parsed(text) for text in db.execute(whole).one()]


def grouped(db: Connection, rows: Select[*tuple[Any, ...]]) -> dict[Any, Ints]:
    """From a query of keys and then an id, the ids of each key. Several keys make a tuple.

    The keys are sorted here, since a database's order depends on its plan and its collation.
    """
    *keys, values = rows.selected_columns
    groups = db.execute(rows.with_only_columns(*keys, joined(values), maintain_column_froms=True).group_by(*keys))
    found = sorted(groups, key=lambda row: [key or "" for key in row[:-1]])
    return {row[0] if len(keys) == 1 else tuple(row[:-1]): _distinct(parsed(row[-1]).astype(np.int32)) for row in found}


def _distinct(values: Ints) -> Ints:
    """Sorted. They mostly come so, and then `np.unique` takes thirty times as long."""
    return values if (np.diff(values) > 0).all() else np.unique(values)


UNKNOWN = -1
_HEAD = struct.Struct("<qqB")  # A column's least and most, and the bytes of each item, which counts from the least.


def _number(name: str) -> Any:
    column = outputs.c[name]
    return func.coalesce(cast(column, Integer) if column.type.python_type is bool else column, UNKNOWN)


# Stores hold these in this order, so a change here needs a migration that empties `blocks`.
_KEYS = {"ids": outputs.c.id, "run_ids": outputs.c.run_id, "families": outputs.c.family_id}
_FACTS = _KEYS | {
    "stop": case({name: n for n, name in enumerate(STOPS)}, value=outputs.c.stop, else_=0),
    "sound": _number("sound"),
    "invalid_request": _number("invalid_request"),
    "field_set_ids": _number("field_set_id"),
    "repaired_valid": _number("repaired_valid"),
    "latency_us": _number("latency_us"),
    "cold": _number("cold"),
    "retries": _number("retries"),
    "gold_keys": _number("gold_key"),
}
_TASKS = _KEYS | {"stratum_ids": func.coalesce(tasks.c.stratum_id, 0), "positions": tasks.c.position}


class _Part(NamedTuple):
    size: int
    least: int
    most: int
    width: int
    items: bytes


class Packed:
    """The outputs of some blocks; or, given a criterion, those that have a task for it."""

    def __init__(self, db: Connection, numbers: list[int], run_id: int | None, criterion_id: int = OF_OUTPUTS) -> None:
        self._parts: dict[str, list[_Part]] = {name: [] for name in (_TASKS if criterion_id else _FACTS)}
        for body in _bodies(db, numbers, run_id, criterion_id):
            for parts, part in zip(self._parts.values(), _unpacked(body), strict=True):
                parts.append(part)

    def pop(self, name: str, *, narrow: bool = False) -> Ints:
        """A column, whose packed form is let go. It is of four bytes or more, unless it may be `narrow`."""
        parts, at = self._parts.pop(name), 0
        largest = max((max(-part.least, part.most) for part in parts), default=0)
        kind = np.promote_types(np.int8 if narrow else np.int32, np.min_scalar_type(-largest - 2))
        whole = np.empty(sum(part.size for part in parts), kind)
        for size, least, _, width, items in parts:
            whole[at : at + size] = np.frombuffer(items, f"<u{width}").astype(np.int64) + least if width else least
            at += size
        return whole


def keep(db: Connection, number: int) -> None:
    """Make a block from its rows."""
    asked = select(tasks.c.criterion_id).where(tasks.c.output_id.between(*span(number)))
    criterion_ids = db.scalars(select(criteria.c.id).where(~criteria.c.is_finding, criteria.c.id.in_(asked))).all()
    rows = []
    for criterion_id in (OF_OUTPUTS, *criterion_ids):
        columns = _fetched(db, number, None, criterion_id)
        for run_id in np.unique(columns[1]).tolist():
            body = _packed([column[columns[1] == run_id] for column in columns])
            rows.append({"number": number, "criterion_id": criterion_id, "run_id": run_id, "body": body})
    db.execute(delete(blocks).where(blocks.c.number == number))
    if rows:
        db.execute(insert(blocks), rows)


def _bodies(db: Connection, numbers: list[int], run_id: int | None, criterion_id: int) -> Iterator[bytes]:
    if not numbers:
        return
    wanted, there = set(numbers), blocks.c.number.between(numbers[0], numbers[-1])
    kept = set(db.scalars(select(blocks.c.number).where(there).distinct()))
    rows = select(blocks.c.number, blocks.c.body).where(there, blocks.c.criterion_id == criterion_id)
    rows = rows.where(blocks.c.run_id == run_id) if run_id else rows
    if kept:
        yield from (body for n, body in db.execute(rows.order_by(blocks.c.number, blocks.c.run_id)) if n in wanted)
    for number in sorted(wanted - kept):
        if len((columns := _fetched(db, number, run_id, criterion_id))[0]):
            yield _packed(columns)


def _fetched(db: Connection, number: int, run_id: int | None, criterion_id: int) -> list[Ints]:
    rows: Select[*tuple[Any, ...]] = select(*_FACTS.values())
    if criterion_id:
        rows = select(*_TASKS.values()).select_from(tasks.join(outputs))
        rows = rows.where(tasks.c.output_id.between(*span(number)), tasks.c.criterion_id == criterion_id)
    rows = rows.where(outputs.c.id.between(*span(number)), *([outputs.c.run_id == run_id] if run_id else []))
    order = np.argsort((columns := columns_of(db, rows))[-1 if criterion_id else 0])  # Tasks go in sampling order.
    return [column[order] for column in columns]


def _packed(columns: Iterable[Ints]) -> bytes:
    pieces = []
    for column in columns:
        least, most = int(column.min()), int(column.max())
        width = next(each for each in (0, 1, 2, 4, 8) if most - least < 256**each)
        pieces += [_HEAD.pack(least, most, width), (column - least).astype(f"<u{width}").tobytes() if width else b""]
    return b"".join([len(column).to_bytes(4, "little"), *pieces])


def _unpacked(body: bytes) -> Iterator[_Part]:
    size, at = int.from_bytes(body[:4], "little"), 4
    while at < len(body):
        least, most, width = _HEAD.unpack_from(body, at)
        at += _HEAD.size + size * width
        yield _Part(size, least, most, width, body[at - size * width : at])
