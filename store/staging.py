"""Identities met while an import's files are being checked. They go to a scratch file, so memory stays flat."""

import sqlite3
from dataclasses import dataclass

from rubrics.errors import DocketError
from rubrics.values import Json, pack, unpack


@dataclass(frozen=True)
class Claim:
    """The first record that had an identity."""

    content: bytes
    where: str
    verdicts: list[Json]


class Staging:
    def __init__(self) -> None:
        self._db = sqlite3.connect("")  # Unnamed: SQLite removes the file however the process ends.
        self._db.executescript("""
            PRAGMA journal_mode=OFF; PRAGMA cache_size=-32768;
            CREATE TABLE claims (identity BLOB PRIMARY KEY, content BLOB, facts BLOB) WITHOUT ROWID;
            CREATE TABLE repeats (content BLOB PRIMARY KEY, times INTEGER) WITHOUT ROWID;
        """)

    def close(self) -> None:
        self._db.close()

    def claim(self, identity: bytes, claim: Claim) -> Claim | None:
        """Record the claim, or return the one that came first."""
        row = (identity, claim.content, pack([claim.where, claim.verdicts]))
        if self._run("INSERT OR IGNORE INTO claims VALUES (?, ?, ?)", *row).rowcount:
            return None
        content, facts = self._run("SELECT content, facts FROM claims WHERE identity = ?", identity).fetchone()
        return Claim(content, *unpack(facts))

    def amend(self, identity: bytes, claim: Claim) -> None:
        self._run("UPDATE claims SET facts = ? WHERE identity = ?", pack([claim.where, claim.verdicts]), identity)

    def repeat(self, content: bytes) -> int:
        """How often this content has been met, this time included."""
        count = "INSERT INTO repeats VALUES (?, 1) ON CONFLICT DO UPDATE SET times = times + 1 RETURNING times"
        return int(self._run(count, content).fetchone()[0])

    def _run(self, statement: str, *values: bytes) -> sqlite3.Cursor:
        try:
            return self._db.execute(statement, values)
        except sqlite3.OperationalError as error:
            raise DocketError(f"No room for scratch files ({error}). Set TMPDIR to a folder with space.") from error
