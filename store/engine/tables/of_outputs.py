"""Outputs, and what came with them or was found in them."""

from sqlalchemy import BigInteger, Double, Index, UniqueConstraint
from sqlmodel import Field

from evaldocket.store.engine.tables.declaring import CLUSTERED, Row, any_text, flag_index, index_where, range_index

# Spelled so that SQLite does not prefer its index to the smaller ones on `stop` and `repaired_valid`.
NOT_VALID = "(sound AND stop IS NULL) IS FALSE"


class Case(Row):
    """One input, by the digest of its canonical JSON. A family's id is that of its first output."""

    __tablename__ = "cases"
    __table_args__ = (CLUSTERED,)
    digest: bytes = Field(primary_key=True)
    family_id: int = Field(index=True)


class FamilyName(Row):
    __tablename__ = "family_names"
    __table_args__ = (CLUSTERED,)
    name: str = any_text(primary_key=True)
    family_id: int = Field(index=True)


class Split(Row):
    """Where a family's outputs go, those yet to come included."""

    __tablename__ = "splits"
    family_id: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    split: str = any_text()
    seen: bool  # Somebody had voted on it or shrunk it by then.


class Output(Row):
    __tablename__ = "outputs"
    __table_args__ = (
        UniqueConstraint("name", "run_id", "attempt"),
        Index("outputs_by_run", "run_id", "id"),
        Index("outputs_by_family", "family_id", "content"),
        index_where("outputs_by_split", "split IS NOT NULL", "split", "id"),
        index_where("outputs_by_fields", "field_set_id IS NOT NULL", "field_set_id", "id"),
        index_where("outputs_retried", "retries IS NOT NULL", "id"),
        index_where("outputs_stopped", "stop IS NOT NULL", "id"),
        index_where("outputs_metered", "tokens_in IS NOT NULL", "id", "run_id", "tokens_in", "tokens_out"),
        index_where("outputs_invalid", NOT_VALID, "id"),
        index_where("outputs_with_gold", "field_set_id IS NOT NULL", "id"),
        range_index("outputs_by_moment", "moment"),
        range_index("outputs_by_latency", "latency_us"),
        flag_index("outputs_cold", "cold", "id"),
        flag_index("outputs_repaired", "repaired_valid", "id"),
        flag_index("outputs_invalid_request", "invalid_request", "id"),
    )
    id: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    run_id: int = Field(foreign_key="runs.id")
    name: str = any_text()  # The record's id.
    attempt: int = Field(sa_type=BigInteger)
    import_id: int = Field(foreign_key="imports.id")
    case_digest: bytes
    content: bytes  # Digest of the input and output together.
    family_id: int
    position: int = Field(sa_type=BigInteger)  # Its place in the random order that every sample follows.
    sound: bool  # It passed transport, parse and schema, so it can be asked about.
    purged: bool | None
    split: str | None = any_text()  # Its family's when it was given one, or contaminated.
    field_set_id: int | None  # How it compares with its gold.
    repaired_valid: bool | None
    # The rest repeat the record, so that a report reads no body.
    stop: str | None = any_text()  # None for complete.
    invalid_request: bool
    gold_key: int | None  # Equal for equal golds.
    moment: float | None = Field(sa_type=Double)
    latency_us: int | None = Field(sa_type=BigInteger)
    cold: bool | None
    retries: int | None  # None for no retry.
    evidence: bytes | None  # Digest of the steps, contexts and second output; None where it has none.
    longer: str | None = any_text()  # Of a pair: a, b or same.
    tokens_in: int | None = Field(sa_type=BigInteger)
    tokens_out: int | None = Field(sa_type=BigInteger)


class Body(Row):
    """The record itself, apart from the narrow rows that are counted."""

    __tablename__ = "bodies"
    output_id: int = Field(primary_key=True, foreign_key="outputs.id", sa_column_kwargs={"autoincrement": False})
    record: bytes
    repaired: bytes | None  # What the rubric's repair function made of the output.


class Slice(Row):
    __tablename__ = "slices"
    __table_args__ = (Index("slices_by_value", "name", "value", "output_id"), CLUSTERED)
    output_id: int = Field(primary_key=True, foreign_key="outputs.id")
    name: str = any_text(primary_key=True)
    value: str = any_text()


class Finding(Row):
    __tablename__ = "findings"
    __table_args__ = (
        Index("findings_by_code", "code", "output_id"),
        Index("findings_by_severity", "severity", "output_id"),
        Index("findings_by_property", "property_id", "output_id"),
        CLUSTERED,
    )
    output_id: int = Field(primary_key=True, foreign_key="outputs.id")
    place: int = Field(primary_key=True)
    property_id: int = Field(foreign_key="properties.id")
    code: str = any_text()
    severity: str = any_text()
    pointer: str = any_text()
    message: str = any_text()
    character: int | None
    marks: bytes | None  # The items that broke the rule, as a list of pointers.


class Grade(Row):
    __tablename__ = "grades"
    __table_args__ = (
        Index("grades_by_verdict", "verdict", "output_id"),
        index_where("grades_by_grader", "criterion_id > 0", "grader", "output_id"),
        CLUSTERED,
    )
    output_id: int = Field(primary_key=True, foreign_key="outputs.id")
    criterion_id: int = Field(primary_key=True, foreign_key="criteria.id")
    grader: str = any_text(primary_key=True)
    verdict: str = any_text()  # An option, abstain or error.
    written: str = any_text()
    reason: str = any_text()
    extras: bytes | None


class FieldSet(Row):
    """Which gold fields an output has, and which are right. Outputs that are alike in this share one."""

    __tablename__ = "field_sets"
    id: int = Field(primary_key=True)
    digest: bytes = Field(unique=True)


class FieldCount(Row):
    __tablename__ = "field_counts"
    __table_args__ = (CLUSTERED,)
    set_id: int = Field(primary_key=True, foreign_key="field_sets.id")
    field: str = any_text(primary_key=True)
    hits: int
    leaves: int


class GoldEdit(Row):
    """A change that a reviewer made to an output's gold. These are only appended."""

    __tablename__ = "gold_edits"
    id: int = Field(primary_key=True)
    output_id: int = Field(foreign_key="outputs.id", index=True)
    reviewer: str = any_text()
    time: float = Field(sa_type=Double)
    before: bytes
    after: bytes


class Block(Row):
    """The packed columns of one run's outputs in one block of ids. They can be made again from the rows."""

    __tablename__ = "blocks"
    number: int = Field(primary_key=True)
    criterion_id: int = Field(primary_key=True)  # 0 for the outputs' own columns.
    run_id: int = Field(primary_key=True, foreign_key="runs.id")
    body: bytes


class CachedTokens(Row):
    """The input tokens of an output that its provider read from a prompt cache, or wrote to one."""

    __tablename__ = "cached_tokens"
    output_id: int = Field(primary_key=True, foreign_key="outputs.id", sa_column_kwargs={"autoincrement": False})
    cache_read: int
    cache_write: int
    cache_write_1h: int  # Written to be kept for an hour, at a price of its own. Not among `cache_write`.


class PendingPurge(Row):
    """An output that a purge has logged, and has yet to erase."""

    __tablename__ = "pending_purges"
    output_id: int = Field(primary_key=True, foreign_key="outputs.id", sa_column_kwargs={"autoincrement": False})
    renamed: bool  # Its id holds the words too.


class Tombstone(Row):
    """The digest of a purged input, or of an input and output together. It keeps that text from being stored again."""

    __tablename__ = "tombstones"
    __table_args__ = (CLUSTERED,)
    digest: bytes = Field(primary_key=True)
