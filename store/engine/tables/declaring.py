"""What the tables are declared with."""

from typing import Any

from sqlalchemy import Index, MetaData, Table, TextClause, text
from sqlmodel import Field, SQLModel
from sqlmodel.main import get_column_from_field

from evaldocket.store.engine.columns import AnyText

INDEXED_TOGETHER = 4096  # Outputs, in the indexes of times and latencies.
CLUSTERED: dict[str, Any] = {"sqlite_with_rowid": False}


def index_where(name: str, condition: str, *columns: str | TextClause) -> Index:
    return Index(name, *columns, sqlite_where=text(condition), info={"where": condition})


def flag_index(name: str, flag: str, *columns: str) -> Index:
    # SQLite uses a partial index only if the query spells the condition the same way, and SQLAlchemy writes "= 1".
    return Index(name, *columns, sqlite_where=text(f"{flag} = 1"), info={"where": flag})


def range_index(name: str, column: str) -> Index:
    return index_where(name, f"{column} IS NOT NULL", text(f"(id / {INDEXED_TOGETHER})"), column)


def declare_for_postgres() -> None:
    """Naming the dialect in an index would load it, which every start on SQLite would wait for."""
    for index in (index for table in metadata.tables.values() for index in table.indexes if index.info):
        index.dialect_options["postgresql"]["where"] = text(index.info["where"])


def any_text(**options: Any) -> Any:
    return Field(sa_type=AnyText, **options)


class Row(SQLModel):
    """A table's columns, as fields."""

    model_config = {"defer_build": True}


metadata = MetaData()  # Our own, so that a script with SQLModel tables of the same names can import us.


def table_of(model: type[Row]) -> Table:
    """What `table=True` would make, less the ORM's mapping, which nothing here uses and every start would wait for."""
    columns = {name: get_column_from_field(field) for name, field in model.model_fields.items()}
    for name, column in columns.items():
        column.name = column.key = name
    given = getattr(model, "__table_args__", ())
    parts, options = [each for each in given if each is not CLUSTERED], CLUSTERED if CLUSTERED in given else {}
    return Table(str(model.__tablename__), metadata, *columns.values(), *parts, **options)
