"""Which inputs a shrink may move to. Outside them a failure no longer means what it did."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from evaldocket.rubrics.checks.expressions import Broken
from evaldocket.rubrics.values import MISSING, Json, any_position, at, canonical, steps
from evaldocket.store.trials.lineages import INSIDE, OUTSIDE, UNDECLARED

if TYPE_CHECKING:
    from evaldocket.rubrics.contract.rubric import Rubric

_MENDED = "it is a valid request, and the original was invalid on purpose"


@dataclass(frozen=True)
class Domain:
    rubric: "Rubric"
    code: str
    original: Json
    intended_valid: bool = True
    pins: Sequence[str] = ()

    def admit(self, candidate: Json) -> Json:
        """The candidate, normalised. Raises `LookupError` where no call should be spent on it."""
        try:
            candidate = self.rubric.normalise(candidate)
        except Broken as error:
            raise LookupError("normalise") from error
        if self.objections(candidate) or any(
            _pinned(candidate, pin) != _pinned(self.original, pin) for pin in self.pins
        ):
            raise LookupError("outside")
        return candidate

    def objections(self, candidate: Json) -> list[str]:
        reasons = self.rubric.outside_domain(candidate, self.code)
        if self.intended_valid:
            return reasons
        # A request that is invalid on purpose must stay so, and in no new way.
        allowed = set(map(_kind, self.rubric.outside_domain(self.original, self.code)))
        if allowed and not reasons:
            return [_MENDED]
        return [reason for reason in reasons if _kind(reason) not in allowed]

    def mended(self, candidate: Json) -> bool:
        return not self.intended_valid and self.objections(candidate) == [_MENDED]

    def verdict(self, candidate: Json) -> tuple[str, str]:
        """The domain check as a reviewer sees it, and why."""
        if objections := self.objections(candidate):
            return OUTSIDE, "; ".join(objections[:3])
        remark = "" if self.intended_valid else "invalid on purpose, like the original"
        return (INSIDE if self.rubric.declares_domain(self.code) else UNDECLARED), remark


def _pinned(value: Json, pin: str) -> str | None:
    return None if (found := at(value, steps(pin))) is MISSING else canonical(found)


def _kind(reason: str) -> str:
    """A reason without the values that it quotes. A missing or extra field keeps its name, which is in its pointer."""
    return any_position(reason.split("` ")[0].split(": ")[0])
