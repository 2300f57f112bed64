"""Tokens and cost in words."""

from evaldocket.scoring.usage import Usage
from evaldocket.views.lines import Page, fit, plural


def heading(usage: Usage) -> str:
    return "Tokens and cost" if usage.priced else "Tokens"


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 1 or not amount else f"${amount:.4f}" if amount >= 0.0001 else "<$0.0001"


def cost(usage: Usage) -> str:
    return "≤" * bool(usage.unpriced) + dollars(usage.dollars)


def usage_rows(usage: Usage, outputs: int) -> list[tuple[str, str, str]]:
    """A name, a total, and the rate behind it. A total that leaves out some outputs says so."""

    def among(counted: int) -> str:
        return f", in {counted:,} of {plural(outputs, 'output')}" * (counted < outputs)

    taken, metered = usage.tokens, usage.tokens.outputs
    rows = [
        (name, f"{total:,}", f"{total / metered:,.0f} each{among(metered)}")
        for name, total in (("input tokens", usage.tokens.input), ("output tokens", usage.tokens.output))
        if metered
    ]
    for name, total in (("cache reads", taken.cache_read), ("cache writes", taken.cache_write + taken.cache_write_1h)):
        if total:
            rows.append((name, f"{total:,}", f"{total / taken.input:.0%} of the input tokens"))
    if usage.unpriced:
        missing = f"the target has no price for {' or '.join(usage.unpriced)}"
        rows.append(("cost at most", dollars(usage.dollars), missing + among(usage.priced)))
        rows.append(("cost at least", dollars(usage.at_least), "at the lowest price that cached tokens can have"))
    elif usage.priced:
        rate = dollars(1000 * usage.dollars / usage.priced)
        rows.append(("cost", dollars(usage.dollars), f"{rate} a thousand outputs{among(usage.priced)}"))
    return rows


def draw_usage(page: Page, usage: Usage, outputs: int, name_width: int) -> None:
    if rows := usage_rows(usage, outputs):
        page.heading(heading(usage))
    for name, total, rate in rows:
        page.add([(fit(name, name_width), "plain"), (f"{total:>10}", "strong"), (f" {rate}", "dim")])
