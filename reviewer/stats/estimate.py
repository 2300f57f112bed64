"""A number with its 95% interval, or the reason that there is none."""

from dataclasses import dataclass
from typing import Any

from evaldocket.rubrics.values import Json


@dataclass(frozen=True)
class Estimate:
    """A figure and its 95% interval. It is a plain dataclass, since it is made in hot loops."""

    value: float | None
    low: float | None = None
    high: float | None = None
    reason: str = ""  # Why the value, or just its interval, is missing.

    @classmethod
    def undefined(cls, reason: str) -> "Estimate":
        return cls(None, reason=reason)

    def _dump(self) -> dict[str, Json]:
        if self.value is None:
            return {"value": None, "reason": self.reason}
        reason = {"reason": self.reason} if self.reason else {}
        return {"value": self.value, "low": self.low, "high": self.high} | reason

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> Any:
        from pydantic_core import core_schema

        serializer = core_schema.plain_serializer_function_ser_schema(cls._dump)
        return core_schema.is_instance_schema(cls, serialization=serializer)
