"""How each kind of question is put: the answers that have a key, and what they are called."""

import json
from collections.abc import Sequence

from evaldocket.reviewing.sight import SIDES
from evaldocket.rubrics.contract.criteria import CANT_TELL, Criterion
from evaldocket.views.case import keyed, spoken


def options_of(criterion: Criterion, sides: Sequence[str]) -> Sequence[str]:
    """In the order of their keys. A number has none where it must be typed."""
    if sides:
        return (*sides, "tie")
    if criterion.kind != "number":
        return criterion.options
    low, high = criterion.range or (0, 0)
    # From 0 to 1, the answers that matter lie between the whole numbers.
    if low >= 0 and low + 1 < high <= 9 and low == int(low) and high == int(high):
        return [str(n) for n in range(int(low), int(high) + 1)]
    return ()


def is_typed(criterion: Criterion) -> bool:
    return criterion.kind == "number" and not options_of(criterion, ())


def offered(criterion: Criterion, sides: Sequence[str], digits: Sequence[str], unsure: str) -> dict[str, str]:
    """By key. "Can't tell" has the key `unsure` where 0 could be meant as a number."""
    found = keyed(options_of(criterion, sides), digits)
    if criterion.kind == "number":
        found = {key: option for key, option in found.items() if option != CANT_TELL}
    return found if CANT_TELL in found.values() else found | {unsure: CANT_TELL}


def called(verdict: str, criterion: Criterion, sides: Sequence[str]) -> str:
    if verdict in sides:
        return SIDES[sides.index(verdict)]
    if criterion.kind == "multi" and verdict.startswith("["):
        return ", ".join(json.loads(verdict)) or "none"
    return spoken(verdict)
