"""What some outputs took in tokens, and what that cost at their targets' prices."""

from dataclasses import dataclass

from evaldocket.rubrics.values import Json
from evaldocket.store.engine.database import Connection
from evaldocket.store.queries.selection import Selection
from evaldocket.store.trials import calls, tokens
from evaldocket.store.trials.tokens import Tokens

_PRICED_PER = 1_000_000
# The least and the most that providers charge for a cached token, as multiples of the price of an input token.
_UNPRICED = {"cache_read": (0, 1), "cache_write": (1, 2), "cache_write_1h": (1, 2)}


@dataclass(frozen=True)
class Usage:
    tokens: Tokens
    priced: int  # The outputs that the cost is of: their tokens are known, and their target names prices.
    dollars: float  # An upper bound, where some cached tokens have no price.
    at_least: float
    unpriced: tuple[str, ...]  # The prices that would make it exact.

    def to_json(self) -> dict[str, Json]:
        bound = {"upper_bound": True, "at_least": self.at_least, "unpriced": [*self.unpriced]} if self.unpriced else {}
        counts = {name: count for name, count in self.tokens._asdict().items() if count or name not in tokens.CACHED}
        return {
            "tokens": counts if self.tokens.outputs else None,
            "cost": {"outputs": self.priced, "dollars": self.dollars} | bound if self.priced else None,
        }


def usage_of(db: Connection, selection: Selection) -> Usage:
    runs, priced, least, most, unpriced = tokens.by_run(db, selection), 0, 0.0, 0.0, set[str]()
    for run_id, taken in runs.items():
        if prices := (calls.details_of(db, run_id) or {}).get("target", {}).get("prices"):
            priced += taken.outputs
            cached = {name: count for name in tokens.CACHED if (count := getattr(taken, name))}
            plain = (taken.input - sum(cached.values())) * prices["input"] + taken.output * prices["output"]
            least, most = least + plain, most + plain
            for name, count in cached.items():
                if prices.get(name) is None:
                    low, high = (prices["input"] * times for times in _UNPRICED[name])
                    unpriced |= {name} if high else set()
                else:
                    low = high = prices[name]
                least, most = least + count * low, most + count * high
    total = Tokens(*map(sum, zip(Tokens(), *runs.values(), strict=True)))
    return Usage(total, priced, most / _PRICED_PER, least / _PRICED_PER, tuple(sorted(unpriced)))
