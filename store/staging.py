"""What an import must remember while its files are being checked. It goes to a scratch file, so memory stays flat."""

import marshal
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.values import dumps, pack


class Claim(NamedTuple):
    """The first record that had an identity."""

    content: bytes
    source: int  # Its file's number.
    line: int
    verdicts: list[tuple[str, str, str]]
    votes: list[tuple[str, str, str, str]]  # Criterion, reviewer, verdict, and the file that has it.


class _Scratch:
    def __init__(self, tables: str, *, in_memory: bool = False) -> None:
        self._db = sqlite3.connect(":memory:" * in_memory)  # SQLite removes an unnamed file however the process ends.
        self._db.executescript(f"PRAGMA journal_mode=OFF; PRAGMA cache_size=-32768; {tables}")

    def close(self) -> None:
        self._db.close()

    def _run(self, statement: str, *values: bytes | int | str) -> sqlite3.Cursor:
        with self._room():
            return self._db.execute(statement, values)

    @contextmanager
    def _room(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise DocketError(f"No room for scratch files ({error}). Set TMPDIR to a folder with space.") from error


class Staging(_Scratch):
    """The identities met so far."""

    def __init__(self) -> None:
        super().__init__("""
            CREATE TABLE claims (identity TEXT PRIMARY KEY, claim BLOB) WITHOUT ROWID;
            CREATE TABLE repeats (content BLOB PRIMARY KEY, times INTEGER) WITHOUT ROWID;
        """)

    def claims_on(self, identities: list[str]) -> dict[str, Claim]:
        found = self._run("SELECT * FROM claims WHERE identity IN (SELECT value FROM json_each(?))", dumps(identities))
        return {identity: Claim(*marshal.loads(claim)) for identity, claim in found}

    def keep(self, claims: dict[str, Claim]) -> None:
        with self._room():
            rows = [(identity, marshal.dumps(tuple(claim))) for identity, claim in claims.items()]
            self._db.executemany("INSERT OR REPLACE INTO claims VALUES (?, ?)", rows)

    def repeat(self, content: bytes) -> int:
        """How often this content has been met, this time included."""
        count = "INSERT INTO repeats VALUES (?, 1) ON CONFLICT DO UPDATE SET times = times + 1 RETURNING times"
        return int(self._run(count, content).fetchone()[0])


class PendingRows(_Scratch):
    """Rows that wait for the record with their id."""

    def __init__(self, *, in_memory: bool) -> None:
        tables = "CREATE TABLE rows (name BLOB, row BLOB, used INTEGER); CREATE INDEX by_name ON rows (name);"
        super().__init__(tables, in_memory=in_memory)

    def put(self, name: str, row: bytes) -> None:
        self._run("INSERT INTO rows VALUES (?, ?, 0)", pack(name), row)

    def under(self, name: str) -> list[tuple[int, bytes]]:
        return self._run("SELECT rowid, row FROM rows WHERE name = ? ORDER BY rowid", pack(name)).fetchall()

    def use(self, number: int) -> None:
        self._run("UPDATE rows SET used = 1 WHERE rowid = ?", number)

    def unused(self) -> Iterator[bytes]:
        return (row for (row,) in self._run("SELECT row FROM rows WHERE NOT used ORDER BY rowid"))
