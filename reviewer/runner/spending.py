"""Saying how many calls a job is about to make, and afterwards what they cost."""

from collections.abc import Iterator
from contextlib import contextmanager

from evaldocket.context import Context
from evaldocket.reports.scorecard import usage_from
from evaldocket.reports.scorecard_text import cost
from evaldocket.rubrics.wording import plural
from evaldocket.runner.targets import Target


def at_most(calls: int, *names: str) -> str:
    return f"at most {plural(calls, 'call')} to {' and '.join(names)}"


@contextmanager
def spending(context: Context, *targets: Target | None) -> Iterator[None]:
    """At the end, say what each was asked. A job that fails or is stopped has spent money too."""
    try:
        yield
    finally:
        context.warn(*(_spent(target) for target in targets if target and target.calls))
        context.warn(*(remark for target in targets if target for remark in target.remarks()))


def _spent(target: Target) -> str:
    said, tokens = f"Made {plural(target.calls, 'call')} to {target.name}", target.tokens
    if not tokens.outputs:
        return f"{said}, which reported no tokens."
    usage = usage_from([(tokens, target.description.get("prices"))])
    said += f": {tokens.input:,} input and {tokens.output:,} output tokens" + f", {cost(usage)}" * bool(usage.priced)
    said += f", in the {tokens.outputs:,} that reported them" * (tokens.outputs < target.calls)
    return f"{said}." + " For the cost, give its file `prices`." * (not usage.priced)
