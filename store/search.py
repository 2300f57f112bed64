"""Full-text search over the words of each output's id, input, response, steps and contexts.

Grades, notes and hidden fields are left out: finding a case by them would give them away.
"""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, LargeBinary, Select, column, func, literal, select, table

from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import unpack
from evaldocket.store.columns import copy_rows
from evaldocket.store.words import BREAK, Phrase, spaced, words_of

# PostgreSQL's index keeps few positions, and a megabyte of words for each row. So it only finds the candidates, by the
# beginnings of their words, and the phrase is then looked for in a copy of the words in order.
_BEGINNING, _MOST_WORDS, _TOO_MANY = 24, 8000, BREAK * 2

_sqlite = table("search", column("rowid"), column("words"))
_postgres = table("search", column("output_id"), column("words"), column("in_order"))
_outputs = table("outputs", column("id"), column("purged"))
_bodies = table("bodies", column("output_id"), column("record", LargeBinary))


def create(db: Connection) -> None:
    if db.dialect.name == "sqlite":
        db.exec_driver_sql("CREATE VIRTUAL TABLE search USING fts5(words, content='', columnsize=0, tokenize='ascii')")
    else:
        db.exec_driver_sql(
            "CREATE TABLE search "
            "(output_id INTEGER NOT NULL REFERENCES outputs (id), words TSVECTOR NOT NULL, in_order TEXT NOT NULL)"
        )
        db.exec_driver_sql("CREATE INDEX search_by_word ON search USING gin (words)")
        db.exec_driver_sql("CREATE INDEX search_by_output ON search (output_id)")


def index(db: Connection, texts: Sequence[tuple[int, str]]) -> None:
    if not texts:
        return
    if db.dialect.name == "sqlite":
        db.exec_driver_sql("INSERT INTO search (rowid, words) VALUES (?, ?)", list(texts))
        return
    rows = []
    for output_id, text in texts:
        distinct = {word[:_BEGINNING] for word in text.split()}
        rows.append((output_id, " ".join(distinct) if len(distinct) <= _MOST_WORDS else _TOO_MANY, spaced(text)))
    copy_rows(db, "search", ["output_id", "words", "in_order"], rows)


def rebuild(db: Connection) -> None:
    """Make the index anew from the records."""
    db.exec_driver_sql("DROP TABLE search")
    create(db)
    kept = select(_bodies).where(_bodies.c.output_id == _outputs.c.id, _outputs.c.purged.is_(None))
    for rows in db.execute(kept.order_by(_bodies.c.output_id), execution_options={"yield_per": 100}).partitions():
        index(db, [(n, words_of(Record.from_body(unpack(body)))) for n, body in rows])


def forget(db: Connection, texts: Sequence[tuple[int, str]]) -> None:
    """SQLite's index keeps no copy of a row, so it must be given the same words again."""
    if db.dialect.name != "sqlite":
        db.execute(_postgres.delete().where(_postgres.c.output_id.in_([output_id for output_id, _ in texts])))
    elif texts:
        db.exec_driver_sql("INSERT INTO search (search, rowid, words) VALUES ('delete', ?, ?)", list(texts))


def rewrite(db: Connection) -> None:
    """Until its segments are merged, SQLite's index holds forgotten words, marked as deleted."""
    if db.dialect.name == "sqlite":
        db.exec_driver_sql("INSERT INTO search (search) VALUES ('optimize')")


def matching(db: Connection, written: str) -> Select[Any]:
    """Ids of the outputs that hold a phrase."""
    phrase = Phrase(written)
    if db.dialect.name == "sqlite":
        rows = _sqlite.c
        return select(rows.rowid).where(rows.words.op("MATCH")(f'"{" ".join(phrase.words)}"' + "*" * phrase.star))
    from sqlalchemy.dialects.postgresql import TSQUERY

    query = " & ".join(word[:_BEGINNING] for word in phrase.words) + ":*" * phrase.star + f" | {_TOO_MANY}"
    candidate = _postgres.c.words.op("@@")(literal(query).cast(TSQUERY))
    return select(_postgres.c.output_id).where(candidate, func.strpos(_postgres.c.in_order, phrase.sought) > 0)
