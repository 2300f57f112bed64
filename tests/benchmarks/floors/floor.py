"""The least that any Textual and SQLModel reviewer must do: show a record, commit a vote, show the next.

Usage: floor.py cases.jsonl scratch.db. Screen latency and start-up are stated as ratios to this app.
"""

import itertools
import json
import sys
from pathlib import Path

from rich.text import Text
from sqlmodel import Field, Session, SQLModel, create_engine
from textual.app import App, ComposeResult
from textual.containers import Horizontal
from textual.widgets import Footer, Static


class Vote(SQLModel, table=True):
    id: int | None = Field(default=None, primary_key=True)
    case: str


class Floor(App[None]):
    CSS = "Static { width: 1fr; height: 1fr; border: round $primary; }"
    BINDINGS = (("1", "vote", "pass"), ("2", "vote", "fail"), ("q", "quit", "quit"))

    def __init__(self, cases: str, database: str) -> None:
        super().__init__()
        with Path(cases).open(encoding="utf-8") as lines:
            self.records = [json.loads(line) for line in itertools.islice(lines, 500)]
        self.engine = create_engine(f"sqlite:///{database}")
        with self.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        SQLModel.metadata.create_all(self.engine)

    def compose(self) -> ComposeResult:
        yield Horizontal(Static(id="input"), Static(id="output"))
        yield Footer()

    def on_mount(self) -> None:
        self.show()

    def show(self) -> None:
        record = self.records[-1]
        self.query_one("#input", Static).update(Text(json.dumps(record["input"], indent=1)))
        self.query_one("#output", Static).update(Text(record["output"]))

    def action_vote(self) -> None:
        with Session(self.engine) as session:
            session.add(Vote(case=self.records.pop()["id"]))
            session.commit()
        self.show()


if __name__ == "__main__":
    Floor(*sys.argv[1:3]).run()
