"""The base of what the Docket's methods return, and how a result shows itself as text and in a notebook."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from html import escape
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeAlias, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, WrapSerializer, computed_field, model_serializer
from pydantic_core import CoreSchema, core_schema

from evaldocket.rubrics.sanitize import sanitize
from evaldocket.text import Page

Drawing: TypeAlias = Callable[[Page], None] | Iterable[str]

_WIDTH = 100
# Colours that can be read on a light page and on a dark one.
_STYLES = {
    "heading": "font-weight:bold;color:#2a7f9e",
    "strong": "font-weight:bold",
    "dim": "opacity:.7",
    "key": "color:#2a7f9e",
    "good": "color:#2e8b57",
    "warning": "color:#b8760b",
    "mark": "font-weight:bold;color:#d1413d",
    "error": "font-weight:bold;color:#d1413d",
}
_PLAIN = 'class="tex2jax_ignore mathjax_ignore"'  # Or two dollar signs in a user's text would become a formula.


@dataclass
class Printed:
    """What the command prints, and how it exits."""

    body: Callable[[Page], None] | list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    sent: list[str] = field(default_factory=list)  # Lines before the body, which went out in `Finished` events.
    caveats: list[str] = field(default_factory=list)  # The body has these. Beside JSON, they go to standard error.
    status: int = 0
    table: Callable[[], list[list[str]]] = list  # A notebook shows it first. Its first row is the header.


@dataclass(frozen=True)
class DumpedAs:
    """Marks a field that is taken as it is, with no validation, and that a function turns into JSON."""

    dump: Callable[[Any], Any]

    def __get_pydantic_core_schema__(self, *_: object) -> CoreSchema:
        serializer = core_schema.plain_serializer_function_ser_schema(self.dump, when_used="unless-none")
        return core_schema.any_schema(serialization=serializer)


@dataclass(frozen=True)
class OnlyWith:
    """Marks a field that the JSON leaves out while another field is None, or by default while it is None itself."""

    other: str = ""


def keyed(key: Callable[[Any], str]) -> WrapSerializer:
    """Marks a list that the JSON gives as an object, with this key for each item."""
    return WrapSerializer(lambda items, dump: dict(zip(map(key, items), dump(items), strict=True)))


T = TypeVar("T")
_INLINE = object()

# How a field appears in the JSON. To a type checker each is the plain type.
Hidden = Annotated[T, Field(exclude=True), DumpedAs(repr)]  # Not at all: it is for the text and the screens.
IfSet = Annotated[T, OnlyWith()]  # Only when it is not None.
Inline = Annotated[T, _INLINE]  # Its keys stand among the model's own, which win a clash.
AsText = Annotated[T, DumpedAs(str)]
AsObject = Annotated[T, DumpedAs(lambda row: row._asdict())]  # A named tuple, which would otherwise be an array.
Slice = Annotated[tuple[str, str], DumpedAs(lambda pair: dict([pair]))]  # A name and a value.
Caveats = Annotated[list[str], Field(serialization_alias="warnings")]  # `Result.warnings` are the job's.

if TYPE_CHECKING:
    computed = property
else:
    computed = computed_field  # A property that is in the JSON too.


class Model(BaseModel):
    """A part of a result."""

    model_config = ConfigDict(defer_build=True, serialize_by_alias=True, validate_by_name=True)

    def _replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    @model_serializer(mode="wrap")
    def _dump(self, dump: Callable[[Self], dict[str, Any]]) -> Any:
        return self._arranged(dump(self))

    def _arranged(self, data: dict[str, Any]) -> dict[str, Any]:
        """The dumped fields, with `Inline` and `OnlyWith` applied."""
        for name, declared in type(self).model_fields.items():
            for mark in declared.metadata:
                if mark is _INLINE:
                    data = (data.pop(name, None) or {}) | data
                elif isinstance(mark, OnlyWith) and getattr(self, mark.other or name) is None:
                    data.pop(name, None)
        return data


class Result(Model):
    """What a command found or did. It prints as the command does, and is true when the command would exit 0."""

    _printed: Printed = PrivateAttr(default_factory=Printed)

    @property
    def warnings(self) -> list[str]:
        return self._printed.warnings

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints. `result["key"]` is `result.to_dict()["key"]`."""
        # Pydantic's own JSON refuses half a surrogate pair, which users' text may hold.
        return dict(json.loads(json.dumps(self.model_dump())))

    def __getitem__(self, key: str) -> Any:
        return self.to_dict()[key]

    def __bool__(self) -> bool:
        """So that `assert docket.gate()` cannot pass on a hold."""
        return self._printed.status == 0

    def __repr__(self) -> str:
        return "\n".join("".join(sanitize(text) for text, _ in line).rstrip() for line in self._page().lines)

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return _table_html(self._printed.table()) + _page_html(self._page())

    def _with(self, printed: Printed) -> Self:
        self._printed = printed
        return self

    def _page(self) -> Page:
        page, body = Page(_WIDTH), self._printed.body
        for warning in self.warnings:
            page.say(warning, "warning")
        page.lines += ([(line, "plain")] for line in self._printed.sent)
        if callable(body):
            body(page)
        else:
            page.lines += ([(line, "plain")] for line in body)
        return page


class Written(Result):
    """A file or a store was written."""

    path: str


class Exported(Result):
    """An export. Where it went to no file, loop over it for its rows."""

    count: int
    rows: list[Any] = []

    def __iter__(self) -> Iterator[dict[str, Any]]:  # type: ignore[override]
        yield from self["rows"]


def _page_html(page: Page) -> str:
    lines = (
        "".join(
            f'<span style="{_STYLES[role]}">{_text(text)}</span>' if role in _STYLES else _text(text)
            for text, role in line
        )
        for line in page.lines
    )
    return f'<pre {_PLAIN} style="line-height:1.3">' + "\n".join(lines) + "</pre>"


def _table_html(table: list[list[str]]) -> str:
    if len(table) < 2:
        return ""
    titles = "".join(f"<th>{_text(cell)}</th>" for cell in table[0])
    body = "".join(f"<tr>{''.join(f'<td>{_text(cell)}</td>' for cell in row)}</tr>" for row in table[1:])
    return f"<table {_PLAIN}><thead><tr>{titles}</tr></thead><tbody>{body}</tbody></table>"


def _text(text: str) -> str:
    return escape(sanitize(text))
