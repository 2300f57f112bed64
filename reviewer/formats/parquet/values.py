"""Arrow's arrays as JSON values, with no digit, zone or byte lost on the way."""

import base64
import re
from collections import Counter
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import islice
from typing import Any
from uuid import UUID

import pyarrow as pa
from pyarrow import types

from evaldocket.formats.json_text import quoted
from evaldocket.rubrics.attachments import KEY, MEDIA_TYPES, kind_of
from evaldocket.rubrics.errors import Place, RecordError
from evaldocket.rubrics.values import Json, as_text

JSON = "arrow.json"
NOT_UTF8 = "has text that is not UTF-8; convert it"
_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_EPOCH = datetime(1970, 1, 1)
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")


def is_list(kind: Any) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType) or bool(
        types.is_large_list_view(kind)
    )


def is_bytes(kind: Any) -> bool:
    return bool(types.is_binary(kind) or types.is_large_binary(kind) or types.is_binary_view(kind))


def is_image(kind: Any) -> bool:
    """As Hugging Face's datasets keep an image or a PDF."""
    fields = {each.name: each.type for each in kind} if types.is_struct(kind) else {}
    return fields.keys() == {"bytes", "path"} and is_bytes(fields["bytes"])


def _is_variant(kind: Any) -> bool:
    """Arrow shows one as a struct of its encoded parts."""
    fields = {each.name: each.type for each in kind}
    return {"metadata"} < fields.keys() <= {"metadata", "value", "typed_value"} and is_bytes(fields["metadata"])


class Values:
    """Converts one column's arrays. Raises RecordError."""

    def __init__(
        self, decode: Callable[[str], Json], keeps_null: Callable[[Place], bool], on_null: Callable[[], None]
    ) -> None:
        """`decode` reads what has Parquet's JSON type, and `on_null` is told that a struct's null was left out."""
        self._decode, self._keeps_null, self._on_null = decode, keeps_null, on_null

    def of(self, array: Any, path: Place = ()) -> list[Json]:
        kind = array.type
        if types.is_dictionary(kind):
            return self.of(array.dictionary_decode(), path)
        if isinstance(kind, pa.BaseExtensionType):
            if kind.extension_name == "arrow.uuid":
                return _each(array.storage, lambda raw: str(UUID(bytes=raw)))
            return _each(array.storage, self._decode) if kind.extension_name == JSON else self.of(array.storage, path)
        if types.is_struct(kind):
            return self._structs(array, path)
        if types.is_map(kind):
            return self._maps(array, path)
        if is_list(kind):
            items = iter(self.of(array.flatten(), (*path, 0)))
            return [None if n is None else list(islice(items, n)) for n in array.value_lengths().to_pylist()]
        if types.is_temporal(kind):
            return _each(array.view(pa.int32() if kind.bit_width == 32 else pa.int64()), lambda n: _time(kind, n))
        if types.is_floating(kind) and kind.bit_width < 64:  # Widened bit for bit, 0.1 would be 0.10000000149.
            short = array.to_numpy(zero_copy_only=False)
            return [None if gap else float(str(x)) for x, gap in zip(short, array.is_null().to_pylist(), strict=True)]
        if types.is_decimal(kind):
            return _each(array, _decimal)
        if is_bytes(kind) or types.is_fixed_size_binary(kind):
            return _each(array, _bytes)
        try:
            return list(array.to_pylist())
        except UnicodeDecodeError:
            raise RecordError(NOT_UTF8) from None

    def _structs(self, array: Any, path: Place) -> list[Json]:
        """A struct has every field that any row has, so a null is a field that this row lacks, unless it is kept."""
        names = _distinct([each.name for each in array.type])
        if _is_variant(array.type) and array.null_count < len(array):
            raise RecordError("has the type VARIANT, which is not read; cast it to JSON text")
        fields = (self.of(each, (*path, name)) for name, each in zip(names, array.flatten(), strict=True))
        members, found = zip(*fields, strict=True), list[Json]()
        image, nullable = is_image(array.type), {name for name in names if self._keeps_null((*path, name))}
        for is_null, row in zip(array.is_null().to_pylist(), members, strict=True):
            kept = {name: item for name, item in zip(names, row, strict=True) if item is not None or name in nullable}
            if not (is_null or image) and len(kept) < len(names):
                self._on_null()
            found.append(None if is_null else _image(kept) if image else kept)
        return found

    def _maps(self, array: Any, path: Place) -> list[Json]:
        offsets = array.offsets.to_pylist()
        keys, items = (self.of(each[offsets[0] : offsets[-1]], (*path, "*")) for each in (array.keys, array.items))
        found: list[Json] = []
        for n, is_null in enumerate(array.is_null().to_pylist()):
            own = slice(offsets[n] - offsets[0], offsets[n + 1] - offsets[0])
            found.append(None if is_null else dict(zip(_distinct([*map(as_text, keys[own])]), items[own], strict=True)))
        return found


def _distinct(keys: list[str]) -> list[str]:
    if len(set(keys)) < len(keys):
        raise RecordError(f"has the key {quoted(Counter(keys).most_common(1)[0][0])} twice; remove one")
    return keys


def _each(array: Any, convert: Callable[[Any], Json]) -> list[Json]:
    return [None if each is None else convert(each) for each in array.to_pylist()]


def _image(held: dict[str, Json]) -> Json:
    if content := held.get("bytes"):
        return content
    return path if not (path := held.get("path")) or "://" in as_text(path) else {KEY: path}


def _bytes(content: bytes) -> str:
    """Older writers do not mark their text as text."""
    if (kind := kind_of(content)) is None and not _CONTROL.search(content):
        try:
            return content.decode()
        except UnicodeDecodeError:
            pass
    return f"data:{MEDIA_TYPES.get(kind or '', 'application/octet-stream')};base64,{base64.b64encode(content).decode()}"


def _decimal(number: Decimal) -> Json:
    """Text, where no float is written with the same digits."""
    if number == (whole := int(number)):
        return whole
    return float(number) if Decimal(repr(float(number))) == number else f"{number:f}"


def _time(kind: Any, count: int) -> str:
    """ISO 8601. A time that has a zone is stored in UTC, and is given so."""
    try:
        if types.is_date(kind):
            return (
                date(1970, 1, 1) + timedelta(days=count if kind.bit_width == 32 else count // 86_400_000)
            ).isoformat()
        digits = _DIGITS[kind.unit]
        seconds, rest = divmod(abs(count) if types.is_duration(kind) else count, 10**digits)
        fraction = f".{rest:0{digits}}".ljust(7, "0") if rest else ""
        fraction = fraction.removesuffix("000") if len(fraction) > 7 else fraction
        if types.is_duration(kind):
            return f"{'-' * (count < 0)}PT{seconds}{fraction.rstrip('0')}S"
        moment = _EPOCH + timedelta(seconds=seconds)
    except OverflowError:
        raise RecordError("has a date outside the years 1 to 9999; correct it") from None
    if types.is_time(kind):
        return moment.time().isoformat() + fraction
    return moment.isoformat() + fraction + "+00:00" * bool(kind.tz)
