"""Hours, days and weeks, in UTC. A week begins on Monday, and is named for that day."""

from datetime import UTC, datetime, timedelta
from typing import TypeVar

from evaldocket.rubrics.filters import Filter
from evaldocket.stats.sheet import Ints

PERIODS = {"hour": 3600, "day": 86_400, "week": 7 * 86_400}  # Seconds.
_MONDAY = 4 * 86_400  # The first of 1970.
_Moments = TypeVar("_Moments", int, Ints)


def numbers_of(moments: _Moments, period: str) -> _Moments:
    return (moments - _MONDAY) // PERIODS[period]


def number_of(moment: float, period: str) -> int:
    return numbers_of(int(moment // 1), period)


def name_of(number: int, period: str) -> str:
    """Its start, as `since:` takes it."""
    start = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=_MONDAY + number * PERIODS[period])
    return start.isoformat()[:16] + "Z" if period == "hour" else start.date().isoformat()


def within(chosen: Filter, number: int, period: str) -> Filter:
    return chosen.plus("since", name_of(number, period)).plus("until", name_of(number + 1, period))
