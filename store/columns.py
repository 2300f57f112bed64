"""The column type that holds any text, and bulk inserts that respect it."""

import re
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Dialect, Table, Text, TypeDecorator

# PostgreSQL refuses NUL and SQLite's driver half a surrogate pair. Each becomes U+001A and four hex digits.
_UNSTORABLE = re.compile("[\x00\x1a\ud800-\udfff]")
_ESCAPED = re.compile("\x1a([0-9a-f]{4})")


def escape(text: str | None) -> str | None:
    if text is None or text.isprintable():
        return text
    return _UNSTORABLE.sub(lambda found: f"\x1a{ord(found[0]):04x}", text)


class AnyText(TypeDecorator[str]):
    impl = Text
    cache_ok = True

    def load_dialect_impl(self, dialect: Dialect) -> Text:
        return Text(collation="C" if dialect.name == "postgresql" else None)  # So that both databases sort alike.

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return escape(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        if value is None or "\x1a" not in value:
            return value
        return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), value)


def insert_rows(db: Connection, table: Table, names: str, rows: Sequence[Sequence[Any]]) -> None:
    """Insert tuples for the space-separated columns, without the per-row dictionaries that cost half of an import."""
    if not rows:
        return
    columns = [table.c[name] for name in names.split()]
    escaped = (
        map(escape, values) if isinstance(column.type, AnyText) else values
        for column, values in zip(columns, zip(*rows, strict=True), strict=True)
    )
    quote = db.dialect.identifier_preparer.quote
    slot = "?" if db.dialect.paramstyle == "qmark" else "%s"
    listed, slots = ", ".join(quote(column.name) for column in columns), ", ".join([slot] * len(columns))
    db.exec_driver_sql(f"INSERT INTO {quote(table.name)} ({listed}) VALUES ({slots})", list(zip(*escaped, strict=True)))
