"""The second store format. It only adds: SQLite cannot safely rebuild a table that others refer to.

It has its own copy of how that format reads a record, splits words and packs a block, since the live code may change.
"""

import hashlib
import json
import re
import secrets
import struct
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
IMPORTED = "(imported)"
STEP_KINDS = ("system", "user", "assistant", "tool", "retrieval", "other")
NOTE_KEYS = ("reviewer", "text", "pointer")
BLOCK_SIZE = 4096

BREAK = "¶"  # Stands between words that no phrase runs across. No text yields it.

# Scripts written without spaces are taken a character at a time, and searched as phrases.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]").match
_PAUSE = re.compile(f"(?<=[{_UNSPACED}]) ++\0[ \0]*+(?=[{_UNSPACED}])")
# Marks that writers often leave off: Latin, Greek and Cyrillic accents, and Hebrew and Arabic points.
_ACCENT = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u064b-\u065f\u0670]")
_UNSEEN = re.compile("[\u00ad\u200c-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufe00-\ufe0f\ufeff]")
_ASCII_WORDS = bytes(ord(chr(code).lower()) if chr(code).isalnum() else 32 for code in range(128)).ljust(256)
_OPENS_JSON = re.compile(r'[{\[]\s*"|\A\s*\[|\A\s*(?="(?:[^"\\]++|\\.)*+"\s*\Z)')
_LITERAL = re.compile(r'("(?:[^"\\]++|\\.)*+)("?)', re.DOTALL)


def _dumps(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _whole(value: Any) -> Any:
    """With 1.0 as 1."""
    if isinstance(value, dict):
        return {key: _whole(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_whole(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _escaped(text: str) -> str:
    """As a column of text holds it."""
    return re.sub("[\x00\x1a\ud800-\udfff]", lambda found: f"\x1a{ord(found[0]):04x}", text)


def _pages(db: sa.Connection, condition: str = "TRUE") -> Iterator[list[tuple[int, bytes]]]:
    """The outputs' ids and records."""
    page = sa.text(
        f"SELECT id, record FROM outputs JOIN bodies ON output_id = id WHERE id > :last AND {condition} "
        "ORDER BY id LIMIT 200"
    )
    last = 0
    while rows := db.execute(page, {"last": last}).all():
        last = rows[-1].id
        yield [(output_id, bytes(body)) for output_id, body in rows]


def _records(db: sa.Connection, *keys: bytes) -> Iterator[tuple[int, dict[str, Any]]]:
    """The records that hold one of these keys, each after its output's id."""
    for rows in _pages(db):
        yield from ((output_id, _record(body)) for output_id, body in rows if any(key in body for key in keys))


def _record(body: bytes) -> dict[str, Any]:
    """A record, with those of its unknown keys that are fields in this format and have the right shape."""
    record: dict[str, Any] = json.loads(body.decode("utf-8", "surrogatepass"))
    extras = record.get("extras", {})
    shapes: dict[str, Callable[[Any], bool]] = {
        "steps": lambda each: isinstance(each, dict) and each.get("kind") in STEP_KINDS,
        "contexts": lambda each: isinstance(each.get("text") if isinstance(each, dict) else each, str),
        "tags": lambda each: isinstance(each, str) and len(each) <= 100,
        "notes": _is_note,
    }
    for name, fits in shapes.items():
        record[name] = items if isinstance(items := extras.get(name), list) and all(map(fits, items)) else []
    versus = extras.get("versus")
    record["versus"] = [versus["output"]] if isinstance(versus, dict) and "output" in versus else []
    return record


def _is_note(value: Any) -> bool:
    if not (isinstance(value, dict) and isinstance(value.get("text"), str) and value.keys() <= {*NOTE_KEYS}):
        return False
    return all(each is None or isinstance(each, str) for each in value.values())


def _find_evidence(db: sa.Connection) -> None:
    """The first format kept steps, contexts and a second output among the unknown keys."""
    fill = sa.text("UPDATE outputs SET evidence = :evidence, longer = :longer WHERE id = :id")
    for output_id, record in _records(db, b'"steps":[', b'"contexts":[', b'"versus":{'):
        steps = [{key: value for key, value in step.items() if key != "parallel"} for step in record["steps"]]
        if any(parts := [steps, record["contexts"], record["versus"]]):
            canonical = json.dumps(_whole(parts), separators=(",", ":"), sort_keys=True)
            evidence = hashlib.sha256(canonical.encode()).digest()[:16]
            longer = _longer(record["output"], *record["versus"]) if record["versus"] else None
            db.execute(fill, {"evidence": evidence, "longer": longer, "id": output_id})


def _longer(*pair: Any) -> str:
    a, b = (len(each if isinstance(each, str) else _dumps(_whole(each))) for each in pair)
    return "a" if a > b else "b" if a < b else "same"


class _Spacing(dict[int, str]):
    """A table for `str.translate` that fills as characters are met. Punctuation becomes NUL."""

    def __missing__(self, code: int) -> str:
        if unicodedata.category(character := chr(code))[0] in "LNM":
            self[code] = f" {character} " if _IS_UNSPACED(character) else character
        else:
            self[code] = " " if character.isspace() or character == "\u200b" else "\0"
        return self[code]


class _Symbols(dict[int, str]):
    """Symbols go before letters are decomposed, or ™ would become two letters of the word before it."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        self[code] = "" if _UNSEEN.match(character) else "." if unicodedata.category(character)[0] == "S" else character
        return self[code]


_SPACING, _SYMBOLS = _Spacing(), _Symbols()


def _words(text: str) -> str:
    """Lower-case words between spaces, without accents."""
    if text.isascii():
        return text.encode().translate(_ASCII_WORDS).decode()
    plain = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text.translate(_SYMBOLS)).casefold())
    spaced = unicodedata.normalize("NFC", _ACCENT.sub("", plain)).translate(_SPACING)
    return _PAUSE.sub(f" {BREAK} ", spaced).replace("\0", " ")


def _readable(value: Any) -> str:
    """A value as a person reads it, with its keys. JSON's escapes are undone, and a real backslash is kept."""
    if isinstance(value, str):
        return _unescaped(value)
    return " ".join(_leaves(value)) if "\\" in (written := _dumps(value)) else written


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield key
            yield from _leaves(item)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item)
    else:
        yield _unescaped(value) if isinstance(value, str) else _dumps(value)


def _unescaped(text: str) -> str:
    """A response is often JSON in a text, perhaps in a fence or cut short."""
    if "\\" not in text or not (opening := _OPENS_JSON.search(text)):
        return text
    return text[: opening.start()] + _LITERAL.sub(_read, text[opening.start() :])


def _read(literal: re.Match[str]) -> str:
    if "\\" not in literal[0]:
        return literal[0]
    try:
        return f'"{_unescaped(json.loads(literal[1] + chr(34), strict=False))}"'
    except ValueError:
        return literal[0]


def _words_of(record: dict[str, Any]) -> str:
    said = [record.get("id") or "", record["input"], record["output"]]
    said += [step[key] for step in record["steps"] for key in ("name", "input", "output", "error") if step.get(key)]
    said += [each if isinstance(each, str) else each["text"] for each in record["contexts"]]
    return f" {BREAK} ".join(_words(_readable(each)) for each in said + record["versus"])


def _postgres_row(output_id: int, text: str) -> tuple[int, str, str]:
    distinct = {word[:24] for word in text.split()}
    return output_id, " ".join(distinct) if len(distinct) <= 8000 else BREAK * 2, f" {' '.join(text.split())} "


def _rebuild_search(db: sa.Connection) -> None:
    """What a word is has changed, and more of a record is searched."""
    db.exec_driver_sql("DROP TABLE search")
    if sqlite := db.dialect.name == "sqlite":
        db.exec_driver_sql("CREATE VIRTUAL TABLE search USING fts5(words, content='', columnsize=0, tokenize='ascii')")
    else:
        db.exec_driver_sql(
            "CREATE TABLE search "
            "(output_id INTEGER NOT NULL REFERENCES outputs (id), words TSVECTOR NOT NULL, in_order TEXT NOT NULL)"
        )
        db.exec_driver_sql("CREATE INDEX search_by_word ON search USING gin (words)")
        db.exec_driver_sql("CREATE INDEX search_by_output ON search (output_id)")
    for rows in _pages(db, "purged IS NULL"):
        texts = [(output_id, _words_of(_record(body))) for output_id, body in rows]
        if sqlite:
            db.exec_driver_sql("INSERT INTO search (rowid, words) VALUES (?, ?)", texts)
        else:
            insert = "INSERT INTO search (output_id, words, in_order) VALUES (%s, %s::tsvector, %s)"
            db.exec_driver_sql(insert, [_postgres_row(*each) for each in texts])


def _add_notes(db: sa.Connection) -> None:
    def key() -> sa.Column[int]:
        return sa.Column("id", sa.Integer(), primary_key=True)

    def link(name: str, table: str, *, nullable: bool = False, index: bool = True) -> sa.Column[int]:
        return sa.Column(name, sa.Integer(), sa.ForeignKey(f"{table}.id"), nullable=nullable, index=index)

    def columns(**kinds: Any) -> list[sa.Column[Any]]:
        return [sa.Column(name, kind, nullable=False) for name, kind in kinds.items()]

    undoes = link("undoes_id", "tag_changes", nullable=True, index=False)
    op.create_table("tag_changes", key(), *columns(who=TEXT, time=sa.Double()), undoes)
    event = columns(reviewer=TEXT, tag=TEXT, added=sa.Boolean())
    op.create_table("tag_events", key(), link("change_id", "tag_changes"), link("output_id", "outputs"), *event)
    note = columns(reviewer=TEXT, text=TEXT, pointer=TEXT, time=sa.Double())
    op.create_table("notes", key(), link("output_id", "outputs"), *note, link("replaces_id", "notes", nullable=True))
    reading = columns(reviewer=TEXT, read=sa.Boolean(), time=sa.Double())
    op.create_table("readings", key(), link("output_id", "outputs"), *reading)
    task = link("criterion_id", "criteria", index=False), link("output_id", "outputs", index=False)
    op.create_table("picked", *task, sa.PrimaryKeyConstraint("criterion_id", "output_id"))
    _find_notes(db)


def _find_notes(db: sa.Connection) -> None:
    """The first format kept a record's tags and notes among the unknown keys."""
    tag = sa.text("INSERT INTO tags (output_id, reviewer, tag) VALUES (:id, :reviewer, :tag) ON CONFLICT DO NOTHING")
    note = sa.text(
        "INSERT INTO notes (output_id, reviewer, text, pointer, time) VALUES (:id, :reviewer, :text, :pointer, 0)"
    )
    for output_id, record in _records(db, b'"tags":[', b'"notes":['):
        for written in record["tags"]:
            if name := "-".join(written.lower().replace(",", " ").split()).lstrip("#"):
                db.execute(tag, {"id": output_id, "reviewer": IMPORTED, "tag": _escaped(name)})
        for each in record["notes"]:
            given = each | {"reviewer": (each.get("reviewer") or "").strip() or IMPORTED}
            db.execute(note, {"id": output_id} | {key: _escaped(given.get(key) or "") for key in NOTE_KEYS})


def _add_packets(db: sa.Connection) -> None:
    db.execute(sa.text("INSERT INTO settings (name, value) VALUES ('id', :id)"), {"id": secrets.token_hex(16)})
    op.create_table(
        "packets",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("token", TEXT, nullable=False, unique=True),
        sa.Column("reviewer", TEXT, nullable=False),
        *(sa.Column(name, sa.Double(), nullable=False) for name in ("created", "until")),
        *(sa.Column(name, sa.Boolean(), nullable=False) for name in ("disputes", "blind")),
    )
    op.create_table(
        "holds",
        sa.Column("packet_id", sa.Integer(), sa.ForeignKey("packets.id"), primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True),
        sa.Column("output_id", sa.Integer(), sa.ForeignKey("outputs.id"), nullable=False),
        sa.Column("criterion_id", sa.Integer(), sa.ForeignKey("criteria.id"), nullable=False),
        sa.Column("state", TEXT, nullable=False),
        sa.Column("swapped", sa.Boolean(), nullable=False),
        sa.Column("ruling_id", sa.Integer(), nullable=True),
        sa.Column("stamp", sa.Double(), nullable=False),
        sa.Index("holds_by_task", "output_id", "criterion_id"),
    )


def _add_what_speeds_reading(db: sa.Connection) -> None:
    block = sa.text("(id / 4096)")
    standing = ["criterion_id", "label", "basis", "output_id", "open", "deferred", "votes"]
    partial: list[tuple[str, list[Any], str]] = [
        ("outputs_invalid", ["id"], "(sound AND stop IS NULL) IS FALSE"),
        ("outputs_with_gold", ["id"], "field_set_id IS NOT NULL"),
        ("outputs_by_moment", [block, "moment"], "moment IS NOT NULL"),
        ("outputs_by_latency", [block, "latency_us"], "latency_us IS NOT NULL"),
        ("grades_by_grader", ["grader", "output_id"], "criterion_id > 0"),
        ("tasks_unasked", ["criterion_id", "output_id", "stratum_id"], "stratum_id IS NULL"),
        ("tasks_touched", standing, "(NOT open OR deferred OR votes > 0)"),
        ("tasks_by_basis", ["basis", "output_id"], "basis IS NOT NULL"),
        ("tasks_by_criterion", ["criterion_id", "output_id"], "criterion_id > 0"),
    ]
    for name, columns, condition in partial:
        where = sa.text(condition)
        op.create_index(name, name.partition("_")[0], columns, sqlite_where=where, postgresql_where=where)
    op.create_index("findings_by_property", "findings", ["property_id", "output_id"])
    op.create_table(
        "blocks",
        *(sa.Column(name, sa.Integer(), primary_key=True) for name in ("number", "criterion_id")),
        sa.Column("run_id", sa.Integer(), sa.ForeignKey("runs.id"), primary_key=True),
        sa.Column("body", sa.LargeBinary(), nullable=False),
    )
    last = db.exec_driver_sql("SELECT max(id) FROM outputs").scalar() or 0
    for number in range(last // BLOCK_SIZE):  # The last is left out, since new outputs go there.
        _fill_block(db, number)


def _fill_block(db: sa.Connection, number: int) -> None:
    """A row for each run's outputs, with 0 as its criterion, and one for its tasks on each criterion."""
    facts = ["CAST(sound AS INTEGER)", "CAST(invalid_request AS INTEGER)", "field_set_id"]
    facts += ["CAST(repaired_valid AS INTEGER)", "latency_us", "CAST(cold AS INTEGER)", "retries", "gold_key"]
    within = f"BETWEEN {number * BLOCK_SIZE} AND {(number + 1) * BLOCK_SIZE - 1}"
    of_outputs = (
        "SELECT 0, id, run_id, family_id, "
        "CASE stop WHEN 'refusal' THEN 1 WHEN 'truncated' THEN 2 WHEN 'error' THEN 3 ELSE 0 END, "
        f"{', '.join(f'coalesce({each}, -1)' for each in facts)} FROM outputs WHERE id {within} ORDER BY run_id, id"
    )
    of_tasks = (
        "SELECT criterion_id, output_id, run_id, family_id, coalesce(stratum_id, 0), tasks.position "
        "FROM tasks JOIN outputs ON outputs.id = output_id JOIN criteria ON criteria.id = criterion_id "
        f"WHERE output_id {within} AND NOT is_finding ORDER BY criterion_id, run_id, tasks.position, output_id"
    )
    insert = sa.text("INSERT INTO blocks (number, criterion_id, run_id, body) VALUES (:n, :criterion, :run, :body)")
    for query in (of_outputs, of_tasks):
        for (criterion_id, run_id), rows in groupby(db.exec_driver_sql(query).all(), lambda row: (row[0], row[2])):
            body = _packed(list(zip(*rows, strict=True))[1:])
            db.execute(insert, {"n": number, "criterion": criterion_id, "run": run_id, "body": body})


def _packed(columns: Sequence[Sequence[int]]) -> bytes:
    pieces = [len(columns[0]).to_bytes(4, "little")]
    for column in columns:
        least, most = min(column), max(column)
        width = next(each for each in (0, 1, 2, 4, 8) if most - least < 256**each)
        pieces += [struct.pack("<qqB", least, most, width), *((n - least).to_bytes(width, "little") for n in column)]
    return b"".join(pieces)


def upgrade() -> None:
    op.add_column("votes", sa.Column("swapped", sa.Boolean(), nullable=True))
    op.add_column("outputs", sa.Column("evidence", sa.LargeBinary(), nullable=True))
    op.add_column("outputs", sa.Column("longer", TEXT, nullable=True))
    for name in ("tokens_in", "tokens_out"):
        op.add_column("outputs", sa.Column(name, sa.BigInteger(), nullable=True))
    metered = sa.text("tokens_in IS NOT NULL")
    covered = ["id", "run_id", "tokens_in", "tokens_out"]
    op.create_index("outputs_metered", "outputs", covered, sqlite_where=metered, postgresql_where=metered)
    op.add_column("findings", sa.Column("marks", sa.LargeBinary(), nullable=True))
    op.add_column("tasks", sa.Column("bequeathed", TEXT, nullable=True))
    _find_evidence(op.get_bind())
    _rebuild_search(op.get_bind())
    _add_notes(op.get_bind())
    _add_packets(op.get_bind())
    op.add_column("shrinks", sa.Column("cause", sa.LargeBinary(), nullable=True))
    op.create_table(
        "covered",
        sa.Column("output_id", sa.Integer(), sa.ForeignKey("outputs.id"), primary_key=True),
        sa.Column("decision_id", sa.Integer(), sa.ForeignKey("decisions.id"), primary_key=True),
    )
    op.create_table("retired", sa.Column("grader", TEXT, nullable=False), sa.PrimaryKeyConstraint("grader"))
    op.create_table(
        "step_marks",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("output_id", sa.Integer(), sa.ForeignKey("outputs.id"), nullable=False, index=True),
        *(sa.Column(name, TEXT, nullable=False) for name in ("reviewer", "pointer", "kind", "tool")),
        sa.Column("time", sa.Double(), nullable=False),
    )
    op.create_table(
        "panels",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("definition", sa.LargeBinary(), nullable=False),
        sa.Column("grader", TEXT, nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "grader_examples",
        sa.Column("grader", TEXT, nullable=False),
        sa.Column("case_digest", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("grader", "case_digest"),
    )
    _add_what_speeds_reading(op.get_bind())
