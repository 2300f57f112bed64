"""A number with its 95% interval, or the reason that there is none."""

from dataclasses import dataclass

from evaldocket.rubrics.values import Json


@dataclass(frozen=True)
class Estimate:
    value: float | None
    low: float | None = None
    high: float | None = None
    reason: str = ""  # Why the value, or just its interval, is missing.

    @classmethod
    def undefined(cls, reason: str) -> "Estimate":
        return cls(None, reason=reason)

    def to_json(self) -> dict[str, Json]:
        if self.value is None:
            return {"value": None, "reason": self.reason}
        reason = {"reason": self.reason} if self.reason else {}
        return {"value": self.value, "low": self.low, "high": self.high} | reason
