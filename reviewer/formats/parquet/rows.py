"""One Parquet file's rows as lines of JSON, a batch at a time."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from evaldocket.formats.cells import JSON_CELLS, OTHER_KEYS, json_in, value_of
from evaldocket.formats.fields import field_named
from evaldocket.formats.json_text import parse, quoted
from evaldocket.formats.mapping import FieldMap
from evaldocket.formats.parquet.values import NOT_UTF8, Values, is_bytes, is_image, is_list
from evaldocket.formats.source import CHUNK, MAX_MEMBER_BYTES, TOO_LARGE, Source
from evaldocket.rubrics.checks.outline import Outline
from evaldocket.rubrics.errors import Place, RecordError
from evaldocket.rubrics.values import MAX_RECORD_BYTES, Json, dumps, walk

_ROWS, _BYTES = 1000, 2**22  # In a batch.
_AT_WORST = 2**28  # Bytes in a batch whose every value is as long as its column's whole dictionary.
_TIGHTEST = 500  # Times smaller. No log packs so well, so a large file that does was made to exhaust memory.
_RAW = ("output", "repaired")
_INDEX = re.compile(r"__index_level_\d+__")
# Thrift's compact form of a dictionary page's header: its unpacked size, packed size, any checksum, and its entries.
_VARINT = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
_DICTIONARY = re.compile(rb"\x15\x04\x15(%b)\x15%b(?:\x15%b\x3c|\x4c)\x15(%b)" % ((_VARINT,) * 4))


class Table:
    """A file's columns, and the keys that they give each row."""

    def __init__(self, source: Source, partition: Mapping[str, str | None]) -> None:
        self._source, self._maps = source, FieldMap(source).maps
        if source.magic.startswith(b"PARE"):
            raise source.error(1, "the Parquet file is encrypted; export it without")
        with self._reading(1):
            file = self._opened()
            schema, self.count = file.schema_arrow, int(file.metadata.num_rows)
            self._ranges = _named_ranges(schema, self.count)
        if twice := [name for name, times in Counter(schema.names).items() if times > 1]:
            raise source.error(1, f"two columns are named {quoted(twice[0])}; rename or remove one")
        self._partition = {key: value for key, value in partition.items() if key not in schema.names}
        self._columns = [each.name for each in schema if not _counts_rows(each)]
        if len(self._columns) < len(schema):
            source.note("The row numbers that pandas wrote as an index were left out. To keep them, name the index.")
        self._keys = self._keys_of([*self._ranges, *self._columns, *self._partition])
        self._fields = {column: field for field, column in self._maps.items()}
        self._opened_by_map = {n for n in self._keys for path in self._fields if path.startswith(f"{n}.")}
        # In an export of ours, a null is always an absent field.
        schemas = () if JSON_CELLS in schema.names else source.options.schemas
        places = {field: name for name, field in self._keys.items()} | self._maps
        self._outlines = [(places[field], Outline(each)) for field, each in schemas if field in places]
        self.paths = {*self._keys, *(path for each in schema for path in _paths(each.name, each.type))}
        self.images = [each.name for each in schema if is_image(_item(each.type))]
        self._binary = [each.name for each in schema if is_bytes(_item(each.type))]

    def text(self) -> Iterator[str]:
        lines, size = [], 0
        for line in self._lines():
            lines.append(line)
            if (size := size + len(line)) >= CHUNK:
                yield "".join(lines)
                lines, size = [], 0
        yield from ["".join(lines)] * bool(lines)

    def _opened(self) -> Any:
        return pq.ParquetFile(
            self._source.file,
            buffer_size=2**18,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
            arrow_extensions_enabled=True,
        )

    @contextmanager
    def _reading(self, row: int) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, ValueError, MemoryError) as error:
            why = " ".join(str(error).split())[:160].rstrip(".") or "it claims an impossible size"
            raise self._source.error(
                row, f"the Parquet file is cut off or damaged ({why}); copy or export it again"
            ) from None

    def _keys_of(self, columns: list[str]) -> dict[str, str]:
        """A field's name may be in any letter case, as in other tables."""
        keys: dict[str, str] = {}
        heads = {field_named(name) for name in columns}
        for name in columns:
            field = field_named(name) or ("index" if _INDEX.fullmatch(name) else name)
            is_mapped = any(path == name or path.startswith(f"{name}.") for path in self._maps.values())
            is_taken = field in columns or field in keys.values() or ("." in field and field.split(".")[0] in heads)
            keys[name] = name if is_mapped or is_taken else field
        return keys

    def _lines(self) -> Iterator[str]:
        number = 0
        for batch in self._batches():
            for cells in self._cells(batch, number):
                cells = {name: start + number * step for name, (start, step) in self._ranges.items()} | cells
                number += 1
                try:
                    yield dumps(self._row(cells | self._partition)) + "\n"
                except RecordError as error:
                    raise self._source.error(number, str(error)) from None

    def _batches(self) -> Iterator[Any]:
        done = 0
        with self._reading(1):
            file = self._opened()
            sizes = self._batch_sizes(file.metadata)
        for group, size in enumerate(sizes):
            batches = file.iter_batches(size, [group], use_threads=False)
            while True:
                with self._reading(done + 1):
                    if (batch := next(batches, None)) is None:
                        break
                    batch.validate()
                step = max(1, batch.num_rows * _BYTES // max(batch.nbytes, 1))
                for start in range(0, batch.num_rows, step):
                    yield from self._bounded(batch.slice(start, step), done + start)
                done += batch.num_rows
        if done != self.count:
            raise self._source.error(done + 1, f"the Parquet file claims {self.count:,} rows; copy or export it again")

    def _bounded(self, batch: Any, before: int) -> Iterator[Any]:
        """A row that is too large is found before Python makes copies of it."""
        for n in range(batch.num_rows if batch.nbytes > MAX_RECORD_BYTES else 0):
            if batch.slice(n, 1).nbytes > MAX_RECORD_BYTES:
                raise self._source.error(before + n + 1, TOO_LARGE)
        yield batch

    def _batch_sizes(self, metadata: Any) -> list[int]:
        """For each row group, from what the file says of its sizes. Nothing has been unpacked yet."""
        sizes, first, total, packed = [], 1, 0.0, self._source.file.seek(0, 2)
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            rows, held, usual, worst = max(group.num_rows, 1), 0, 0.0, 0.0
            for column in map(group.column, range(group.num_columns)):
                unpacked, (dictionary, entries) = column.total_uncompressed_size, self._dictionary(column)
                held += unpacked + column.num_values
                usual += unpacked + column.num_values * (8 + dictionary / max(entries, 1))
                worst += dictionary * max(column.num_values / rows, 1)
                if unpacked > max(_AT_WORST, _TIGHTEST * column.total_compressed_size):
                    raise self._too_tight(first, unpacked)
            if held > rows * MAX_RECORD_BYTES:
                raise self._source.error(first, TOO_LARGE)
            if (total := total + usual) > max(MAX_MEMBER_BYTES, _TIGHTEST * packed):
                raise self._too_tight(first, total)
            sizes.append(max(1, int(min(_ROWS, _BYTES * rows / max(usual, 1), _AT_WORST / max(worst, 1)))))
            first += group.num_rows
        return sizes

    def _too_tight(self, row: int, size: float) -> Exception:
        said = f"the file would unpack to {size / 2**20:,.0f} MiB, over the limit of {_TIGHTEST} times its size"
        return self._source.error(row, f"{said}; if it is what you meant, split it")

    def _dictionary(self, column: Any) -> tuple[int, int]:
        """Its size and its entries. One long entry may stand in every row, which the column's size does not show."""
        self._source.file.seek(column.dictionary_page_offset or column.data_page_offset)
        if not (found := _DICTIONARY.match(self._source.file.read(32))):
            return 0, 0
        size, entries = (sum((byte & 127) << 7 * n for n, byte in enumerate(each)) >> 1 for each in found.groups())
        return size, entries

    def _cells(self, batch: Any, before: int) -> Iterator[dict[str, Json]]:
        columns = [self._values(name, batch.column(name), before) for name in self._columns]
        for n in range(batch.num_rows):
            yield {name: values[n] for name, values in zip(self._columns, columns, strict=True)}

    def _values(self, name: str, array: Any, before: int) -> list[Json]:
        said = f"Nulls in the structs of {quoted(name)} were read as absent fields. Store it as JSON text to keep them."
        decode = str if self._field(name) in _RAW else _decoded
        convert = Values(decode, partial(self._keeps_null, name), partial(self._source.note, said))
        try:
            values = convert.of(array)
        except (RecordError, UnicodeDecodeError) as error:
            for n in range(len(array) if len(array) > 1 else 0):
                self._values(name, array.slice(n, 1), before + n)
            why = str(error) if isinstance(error, RecordError) else NOT_UTF8
            raise self._source.error(before + 1, f"the column {quoted(name)} {why}, and export again") from None
        if name in self._binary and name not in self.images and any(map(_is_attachment, walk(values))):
            self.images.append(name)
        return values

    def _keeps_null(self, column: str, path: Place) -> bool:
        """Where a schema requires a field and lets it be null, reading it as absent would make up a failure."""
        for place, outline in self._outlines:
            if f"{place}.".startswith(f"{column}."):
                above = [0 if s.removeprefix("-").isdecimal() else s for s in place[len(column) :].split(".")[1:]]
                inside = path[len(above) :]
                if inside and list(path[: len(above)]) == above and outline.requires_even_null(inside):
                    return True
        return False

    def _field(self, name: str) -> str:
        return self._fields.get(name) or self._keys[name]

    def _row(self, cells: dict[str, Json]) -> dict[str, Json]:
        """A null is an empty cell, and so is NaN, which pandas uses for one. Only an output can be null."""
        listed, others, row = _decoded(cells.pop(JSON_CELLS, None)), _decoded(cells.pop(OTHER_KEYS, None)), {}
        for name, cell in cells.items():
            if type(listed) is list and name in listed:
                row[self._keys[name]] = json_in(name, cell) if type(cell) is str else cell
            elif cell is None or (type(cell) is float and math.isnan(cell)):
                row |= {self._keys[name]: None} if self._field(name) == "output" else {}
            elif type(cell) is str and cell.lstrip().startswith(("{", "[")):
                row[self._keys[name]] = self._of_text(name, cell)
            else:
                row[self._keys[name]] = cell
        return row | others if type(others) is dict else row

    def _of_text(self, name: str, cell: str) -> Json:
        """JSON in a column of text is read where a table's cell would be, and where --map leads into it."""
        if name in self._opened_by_map and self._field(name) not in _RAW:
            return _decoded(cell)
        with suppress(RecordError):
            return cell if isinstance(value := value_of(self._field(name), cell), str) else value
        return cell


def _decoded(text: Json) -> Json:
    with suppress(json.JSONDecodeError, RecordError):
        return parse(text) if type(text) is str else text
    return text


def _is_attachment(found: tuple[object, Json]) -> bool:
    return type(found[1]) is str and found[1].startswith(("data:image/", "data:application/pdf"))


def _counts_rows(column: Any) -> bool:
    return bool(_INDEX.fullmatch(column.name) and pa.types.is_integer(column.type))


def _named_ranges(schema: Any, count: int) -> dict[str, tuple[int, int]]:
    """An index of evenly spaced numbers is in no column: pandas writes only its start and its step."""
    with suppress(ValueError, LookupError, TypeError):
        ranges = (each for each in schema.pandas_metadata["index_columns"] if isinstance(each, dict) and each["name"])
        return {
            str(each["name"]): (each["start"], each["step"])
            for each in ranges
            if len(range(each["start"], each["stop"], each["step"])) == count and each["name"] not in schema.names
        }
    return {}


def _item(kind: Any) -> Any:
    return _item(kind.value_type) if is_list(kind) else kind


def _paths(name: str, kind: Any) -> Iterator[str]:
    yield name
    for each in _item(kind) if pa.types.is_struct(_item(kind)) else ():
        yield from _paths(f"{name}.{each.name}", each.type)
