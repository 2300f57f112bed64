"""Writing rows as Parquet. A column has a type of its own where every row fits one, and otherwise holds JSON text."""

import math
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

from evaldocket.formats.cells import JSON_CELLS, OTHER_KEYS, value_of
from evaldocket.formats.fields import FIELDS, REQUIRED, field_named
from evaldocket.formats.json_text import safe_dumps
from evaldocket.rubrics.errors import RecordError
from evaldocket.rubrics.values import Json, pack, unpack

# None while nothing is known, a plain type's name, a list of its items' shape, or an object of its fields' shapes.
Shape: TypeAlias = Any

_GROUP_BYTES, _GROUP_ROWS = 2**23, 20_000
_MOST_FIELDS, _DEEPEST = 100, 12  # An object with more keys than that is keyed by data.
_MIXED = "mixed"
_PLAIN = {"str": pa.string(), "bool": pa.bool_(), "int": pa.int64(), "float": pa.float64()}
_SURROGATE = re.compile("[\ud800-\udfff]")


def write_parquet(rows: Iterable[dict[str, Json]], path: Path, *, exact: bool) -> int:
    """Returns how many. With `exact` they are records, and import back as they were.

    The rows wait on disk until the last has shown which columns there are.
    """
    shapes: dict[str, Shape] = dict.fromkeys(REQUIRED if exact else ())
    count = 0
    with tempfile.TemporaryFile() as spool:
        for row in map(_with_plain_keys, rows):
            for key, value in row.items():
                # In a latency, 120 and 120.0 say the same.
                plain = float(value) if key == "latency_ms" and type(value) is int and abs(value) < 2**53 else value
                shapes[key] = shapes.get(key) if value is None else _merged(shapes.get(key), plain, exact, 0)
            spool.write(pack(row) + b"\n")
            count += 1
        names = [*(name for name in FIELDS if exact and name in shapes), *shapes]
        kinds = {name: _arrow(shapes[name]) for name in names}
        schema = pa.schema([(n, pa.string() if k is None else k) for n, k in kinds.items()])
        schema = schema.append(pa.field(JSON_CELLS, pa.string())) if exact else schema
        with (
            path.open("wb") as file,
            pq.ParquetWriter(file, schema, compression="zstd", write_page_checksum=True) as out,
        ):
            for group in _groups(spool):
                out.write_table(pa.Table.from_pylist([_cells(row, kinds, exact) for row in group], schema))
    return count


def _with_plain_keys(row: dict[str, Json]) -> dict[str, Json]:
    """A key that would be read back under another name goes apart."""
    others = {
        key: value
        for key, value in row.items()
        if key not in FIELDS
        if field_named(key) or key in (JSON_CELLS, OTHER_KEYS) or key.startswith("__index_") or not _is_name(key)
    }
    return {k: v for k, v in row.items() if k not in others} | {OTHER_KEYS: safe_dumps(others)} if others else row


def _is_name(key: str) -> bool:
    return bool(key) and key.isprintable()


def _merged(shape: Shape, value: Json, exact: bool, depth: int) -> Shape:
    """The shape that also fits this value. If it must be `exact`, no struct has a null: that is an absent field."""
    if value is None or shape == _MIXED:
        return shape
    if depth > _DEEPEST:
        return _MIXED
    if isinstance(value, dict):
        fields = {} if shape is None else shape
        if type(fields) is not dict or (exact and any(item is None for item in value.values())):
            return _MIXED
        for key, item in value.items():
            fields[key] = _merged(fields.get(key), item, exact, depth + 1) if _is_name(key) else _MIXED
        return _MIXED if len(fields) > _MOST_FIELDS or _MIXED in fields.values() else fields
    if isinstance(value, list | tuple):
        if type(items := [None] if shape is None else shape) is not list:
            return _MIXED
        for item in value:
            items[0] = _merged(items[0], item, exact, depth + 1)
        return _MIXED if items[0] == _MIXED else items
    own = _plain_type(value)
    return own if shape in (None, own) else _MIXED


def _plain_type(value: Json) -> str:
    if isinstance(value, str):
        return _MIXED if not value.isascii() and _SURROGATE.search(value) else "str"
    if isinstance(value, float):
        return _MIXED if math.isnan(value) else "float"
    return "bool" if isinstance(value, bool) else "int" if -(2**63) <= value < 2**63 else _MIXED


def _arrow(shape: Shape) -> Any:
    """None for a column that is written as text."""
    if type(shape) is list:
        return None if (item := _arrow("str" if shape[0] is None else shape[0])) is None else pa.list_(item)
    if type(shape) is dict:
        fields = {key: _arrow("str" if each is None else each) for key, each in shape.items()}
        return pa.struct(fields) if fields and all(each is not None for each in fields.values()) else None
    return _PLAIN.get(shape)


def _groups(spool: IO[bytes]) -> Iterator[list[dict[str, Json]]]:
    group, size = [], 0
    spool.seek(0)
    for line in spool:
        group.append(unpack(line))
        if (size := size + len(line)) >= _GROUP_BYTES or len(group) == _GROUP_ROWS:
            yield group
            group, size = [], 0
    yield from [group] * bool(group)


def _cells(row: dict[str, Json], kinds: dict[str, Any], exact: bool) -> dict[str, Json]:
    """As in CSV, the last column lists the row's cells that hold JSON, or a null that is a value."""
    cells, listed = dict(row), []
    for key, value in row.items():
        if isinstance(value, str):
            is_json = _plain_type(value) == _MIXED or (exact and key != OTHER_KEYS and _would_be_parsed(key, value))
        else:
            is_json = value is not None and kinds[key] is None
        if is_json:
            cells[key] = safe_dumps(value)
        if is_json or value is None:
            listed.append(key)
    return cells | {JSON_CELLS: safe_dumps(listed) if listed else None} if exact else cells


def _would_be_parsed(key: str, text: str) -> bool:
    try:
        return text.lstrip().startswith(("{", "[")) and not isinstance(value_of(key, text), str)
    except RecordError:
        return False
