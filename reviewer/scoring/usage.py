"""What some outputs took in tokens, and what that cost at their targets' prices."""

from dataclasses import dataclass

from evaldocket.rubrics.values import Json
from evaldocket.store.engine.database import Connection
from evaldocket.store.queries.selection import Selection
from evaldocket.store.trials import calls, tokens
from evaldocket.store.trials.tokens import Tokens

_PRICED_PER = 1_000_000


@dataclass(frozen=True)
class Usage:
    tokens: Tokens
    priced: int  # The outputs that the cost is of: their tokens are known, and their target names prices.
    dollars: float

    def to_json(self) -> dict[str, Json]:
        return {
            "tokens": self.tokens._asdict() if self.tokens.outputs else None,
            "cost": {"outputs": self.priced, "dollars": self.dollars} if self.priced else None,
        }


def usage_of(db: Connection, selection: Selection) -> Usage:
    runs, priced, dollars = tokens.by_run(db, selection), 0, 0.0
    for run_id, taken in runs.items():
        if prices := (calls.details_of(db, run_id) or {}).get("target", {}).get("prices"):
            priced += taken.outputs
            dollars += (taken.input * prices["input"] + taken.output * prices["output"]) / _PRICED_PER
    return Usage(Tokens(*map(sum, zip((0, 0, 0), *runs.values(), strict=True))), priced, dollars)
