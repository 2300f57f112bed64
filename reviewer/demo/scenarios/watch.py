"""A simulated month of an invoice reader in production, and its simulated grader. No model is called.

It has a steady trickle of faults, and one drift: from the 23rd day on, it often misses the order number of a scan.

The file imports only the standard library, so that it can be named as a grader by itself.
"""

import json
import random
from typing import Any

DAYS, EACH_DAY, DRIFT_BEGINS = 30, 200, 22
_VENDORS = ("Alder Paper", "Brook Freight", "Cedar Tools", "Dune Print", "Elm Catering", "Fjord Cables")


def simulate(n: int, rng: random.Random) -> dict[str, Any]:
    source, currency = rng.choice(("pdf", "pdf", "email", "scan")), rng.choice(("EUR", "EUR", "USD", "GBP"))
    vendor, total, order = rng.choice(_VENDORS), rng.randrange(2000, 900_000) / 100, f"PO-{rng.randrange(10**4, 10**5)}"
    has_order = rng.random() > 0.02
    text = (
        f"Invoice {70_000 + n} from {vendor}.{f' Your order {order}.' * has_order} Total due: {total:.2f} {currency}."
    )
    missed = source == "scan" and n // EACH_DAY >= DRIFT_BEGINS and rng.random() < 0.5
    read = {"vendor": vendor, "total": total, "currency": currency, "po": order if has_order and not missed else None}
    if rng.random() < 0.03:
        read["total"] = round(total * 10, 2)
    output = json.dumps(read)[: -9 if rng.random() < 0.01 else None]
    return {"id": f"invoice-{70_000 + n}", "input": text, "output": output, "slices": {"source": source}}


def judge(asked: dict[str, Any]) -> dict[str, Any]:
    output = asked["output"]
    total = f"{(json.loads(output) if isinstance(output, str) else output)['total']:.2f}"
    if f" {total} " in asked["input"]:
        return {"verdict": "pass", "reason": f"The invoice says {total}.", "evidence": ["/output/total"]}
    return {"verdict": "fail", "reason": f"The invoice does not say {total}.", "evidence": ["/output/total"]}
