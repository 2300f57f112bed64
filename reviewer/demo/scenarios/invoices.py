"""A simulated reader of invoices, which are scans and PDFs, and its simulated grader. No model is called.

The reader sometimes misreads a digit of the total, or takes the due date for the invoice's. The grader only adds up the
amounts, so it notices the first fault and passes the second.

Loading the file imports only the standard library, so that it can be named as a grader by itself.
"""

import json
import random
from datetime import date, timedelta
from typing import Any

_FAULTS = ("nothing",) * 6 + ("misread total",) * 2 + ("due date",) * 2
_VENDORS = ("Alder Paper", "Brook Freight", "Cedar Tools", "Dune Print", "Elm Catering", "Fjord Cables")
_GOODS = ("Copy paper, A4", "Pallet delivery", "Cordless drill", "Posters, A1", "Lunch for twelve", "Cable, 50 m")


def simulate(n: int, rng: random.Random) -> dict[str, Any]:
    from evaldocket.demo.scenarios.drawing import Text, pdf_of, scan_of

    vendor, currency, fault = rng.choice(_VENDORS), rng.choice(("EUR", "EUR", "USD", "GBP")), rng.choice(_FAULTS)
    number, issued = f"INV-{4100 + n}", date(2026, 1, 5) + timedelta(rng.randrange(200))
    items = [(good, rng.randrange(1, 9), rng.randrange(400, 40_000)) for good in rng.sample(_GOODS, rng.randint(2, 5))]
    net = sum(count * cents for _, count, cents in items)
    due, tax = issued + timedelta(30), net // 5

    page = [Text(60, 80, vendor, 22, bold=True), Text(60, 98, "A simulated invoice, drawn for the demo", 9)]
    for row, (name, value) in enumerate((("Invoice", number), ("Date", issued), ("Due", due))):
        page += [Text(380, 150 + 16 * row, name, bold=True), Text(440, 150 + 16 * row, str(value))]
    page += [
        Text(x, 250, name, bold=True) for x, name in ((60, "Item"), (310, "Count"), (380, "Price"), (470, "Amount"))
    ]
    for row, (good, count, cents) in enumerate(items):
        cells = ((60, good), (310, str(count)), (380, _money(cents)), (470, _money(count * cents)))
        page += [Text(x, 275 + 20 * row, text) for x, text in cells]
    for row, (name, cents) in enumerate((("Net", net), ("Tax, 20%", tax), (f"Total {currency}", net + tax))):
        y = 300 + 20 * (len(items) + row)
        page += [Text(380, y, name, bold=row == 2), Text(470, y, _money(cents), bold=row == 2)]
    terms = [Text(60, 80, "Terms", 14, bold=True), Text(60, 105, f"Please pay by {due}, and quote {number}.")]
    is_scan = n % 3 == 0
    file = scan_of(pdf_of([page]), rng) if is_scan else pdf_of([page, terms] if n % 3 == 1 else [page])

    total = net + tax + (fault == "misread total") * rng.choice((100, 500, 3000))
    read = {"vendor": vendor, "number": number, "date": str(due if fault == "due date" else issued)}
    output = json.dumps(read | {"net": net / 100, "tax": tax / 100, "total": total / 100, "currency": currency})
    record = {"id": f"invoice-{n + 1}", "input": {"invoice": file}, "output": output}
    return record | {"slices": {"source": "scan" if is_scan else "pdf"}, "hidden": {"planted": fault}}


def _money(cents: int) -> str:
    return f"{cents / 100:,.2f}"


def judge(asked: dict[str, Any]) -> dict[str, Any]:
    read = json.loads(output) if isinstance(output := asked["output"], str) else output
    if abs(read["net"] + read["tax"] - read["total"]) < 0.005:
        return {
            "verdict": "pass",
            "reason": "The net amount and the tax make the total.",
            "evidence": ["/output/total"],
        }
    reason = f"The net amount and the tax make {read['net'] + read['tax']:.2f}."
    return {"verdict": "fail", "reason": reason, "evidence": ["/output/total"]}
