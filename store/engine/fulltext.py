"""Full-text search over a cleaned copy of each output's id, input, response, steps and contexts.

Grades, notes and hidden fields are left out: finding a case by them would give them away.
"""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Select, column, func, select, table

from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import as_text, dumps

# Scripts written without spaces are indexed a character at a time, and searched as phrases.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W_{_UNSPACED}]+")
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrtbf])")
_ACCENT = re.compile("[\u0300-\u036f]")
_ASCII_WORDS = bytes(ord(chr(code).lower()) if chr(code).isalnum() else 32 for code in range(128)).ljust(256)
_PHRASE_REACH = 16_000  # PostgreSQL keeps the positions of about this many words in a row.

_sqlite = table("search", column("rowid"), column("words"))
_postgres = table("search", column("output_id"), column("words"))


def create(db: Connection) -> None:
    if db.dialect.name == "sqlite":
        db.exec_driver_sql("CREATE VIRTUAL TABLE search USING fts5(words, content='', columnsize=0, tokenize='ascii')")
    else:
        db.exec_driver_sql(
            "CREATE TABLE search (output_id INTEGER NOT NULL REFERENCES outputs (id), words TSVECTOR NOT NULL)"
        )
        db.exec_driver_sql("CREATE INDEX search_by_word ON search USING gin (words)")
        db.exec_driver_sql("CREATE INDEX search_by_output ON search (output_id)")


def words(text: str) -> str:
    """Lower-case words without accents, between spaces. Both databases then agree on what a word is."""
    if "\\" in text:
        text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", text)
    if text.isascii():
        return text.encode().translate(_ASCII_WORDS).decode()
    plain = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    return " ".join(_WORD.findall(plain.casefold()))


def words_of(record: Record) -> str:
    output = record.output if isinstance(record.output, str) else dumps(record.output)
    said = [step[key] for step in record.steps for key in ("name", "input", "output", "error") if step.get(key)]
    said += [each if isinstance(each, str) else each["text"] for each in record.contexts]
    if record.versus:
        said.append(record.versus["output"])
    return words(" ".join([f"{record.id} {dumps(record.input)} {output}", *map(as_text, said)]))


def index(db: Connection, texts: Sequence[tuple[int, str]]) -> None:
    if not texts:
        return
    if db.dialect.name == "sqlite":
        db.exec_driver_sql("INSERT INTO search (rowid, words) VALUES (?, ?)", list(texts))
        return
    parts = [
        (output_id, " ".join(listed[start : start + _PHRASE_REACH]))
        for output_id, text in texts
        for listed in [[word[:50] for word in text.split()]]
        for start in range(0, len(listed), _PHRASE_REACH - 100)
    ]
    db.exec_driver_sql("INSERT INTO search (output_id, words) VALUES (%s, to_tsvector('simple', %s))", parts)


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


def matching(db: Connection, phrase: str) -> Select[Any]:
    """Ids of the outputs that hold these words in a row. A final * lets the last one be a word's beginning."""
    listed, star = words(phrase).split(), phrase.endswith("*")
    if db.dialect.name == "sqlite":
        rows = _sqlite.c
        return select(rows.rowid).where(rows.words.op("MATCH")(f'"{" ".join(listed)}"' + "*" * star))
    query = " <-> ".join(word[:50] for word in listed) + ":*" * star
    return select(_postgres.c.output_id).where(_postgres.c.words.op("@@")(func.to_tsquery("simple", query)))
