"""Whether a rate has risen, with a bound on false alarms however often one looks. See docs/statistics.md, "Alerts".

It is a mixture Shiryaev–Roberts detector over hours. Counts may be fractions, since a family counts once an hour.
"""

import copy
import math
from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from evaldocket.stats.estimate import Estimate
from evaldocket.stats.rates import wilson

HOURS_A_YEAR = 365 * 24
FEWEST = 50  # Outputs in a reference.
_STEPS = (0.5, 1, 2, 4, 8, 16, 32)  # The alternatives, in margins above the threshold.
_REMEMBERED = 30 * 24  # Hours, in which the start of a change is sought.
_LEVEL_FROM = 500  # Outputs that are enough to tell the present level.
# Until the days say otherwise, a rate is taken to wobble this much on the logit scale. That counts as so many days.
_WOBBLE, _WOBBLE_DAYS = 0.15, 2


class Count(NamedTuple):
    k: float = 0
    n: float = 0

    @classmethod
    def total(cls, counts: Iterable[tuple[float, float]]) -> Self:
        return cls(*map(math.fsum, zip(*counts, strict=True)))

    @property
    def rate(self) -> float:
        return min(max(self.k / self.n, 0), 1) if self.n else 0

    def limits(self, z: float) -> tuple[float, float]:
        found = wilson(self.rate, self.n, 0, z) if self.n else None
        return (found.low, found.high) if found else (0, 1)

    def figure(self) -> Estimate:
        return Estimate(self.rate, *self.limits(1.96)) if self.n else Estimate.undefined("there was no output")


class Change(NamedTuple):
    began: int  # An hour, counted from 1970.
    before: Count
    after: Count


_Hour = tuple[int, float, float]  # The hour, k and n.


class _Normal(NamedTuple):
    """At one hour of the day."""

    rate: float
    threshold: float
    logs: list[tuple[float, float]]  # For each alternative: what each of k, and each of n, adds to its log ratio.


class _Reference(NamedTuple):
    """The days that say what is normal. A thin stream takes hundreds, so a new one is added without recounting them."""

    days: tuple[list[_Hour], ...] = ()
    totals: tuple[Count, ...] = ()
    moves: tuple[tuple[float, float], ...] = ()  # From each day's rate to the next: a weight, and the weighted square.
    cells: tuple[tuple[_Hour, ...], ...] = ((),) * 24  # By the hour of the day.
    clock: tuple[Count, ...] = (Count(),) * 24  # Their totals.

    def plus(self, day: list[_Hour]) -> "_Reference":
        total, moves, cells, clock = _total(day), self.moves, list(self.cells), list(self.clock)
        if self.totals:
            weight = 1 / (1 / self.totals[-1].n + 1 / total.n)
            moves += ((weight, weight * (self.totals[-1].rate - total.rate) ** 2),)
        for entry in day:
            at = entry[0] % 24
            cells[at] += (entry,)
            clock[at] = _total(cells[at])
        return _Reference((*self.days, day), (*self.totals, total), moves, tuple(cells), tuple(clock))


class Detector:
    """One signal. Give it the hours in order."""

    def __init__(self, margin: float = 0.01, reference_days: int = 14) -> None:
        self.margin, self.reference_days = margin, reference_days
        self.alarmed = False  # It then waits for `acknowledge` or `accept`.
        self._recent = deque[_Hour](maxlen=_REMEMBERED)
        self._restart([])

    def _restart(self, reference: list[_Hour]) -> None:
        self._known = _Reference().plus(reference) if reference else _Reference()
        self._today: list[_Hour] = []
        self._acknowledged: Count | None = None
        self._since_high = Count()
        self._evidence, self.alarmed = [0.0] * len(_STEPS), False
        self._fit()

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._recent, twin._today = self._recent.copy(), self._today.copy()
        return twin

    def configure(self, margin: float, reference_days: int) -> None:
        if (margin, reference_days) != (self.margin, self.reference_days):
            self.margin, self.reference_days = margin, reference_days
            self._fit()

    def threshold(self, hour: int) -> float | None:
        """The highest rate that is normal. None while there is too little history."""
        return self._normal[hour % 24].threshold if self._normal else None

    def step(self, hour: int, k: float, n: float, signals: int) -> Change | None:
        """Take an hour with k of n, as one of so many signals. Returns what changed, if this raises the alarm."""
        if self._today and hour >= self._today[0][0] + 24:
            self._end_day()
        self._today.append(entry := (hour, k, n))
        self._recent.append(entry)
        if self.alarmed or not self._normal:
            return None
        self._evidence = evidence = [
            (r + 1) * math.exp(log if (log := k * a + n * b) < 100 else 100)
            for r, (a, b) in zip(self._evidence, self._normal[hour % 24].logs, strict=False)
        ]
        if sum(evidence) < len(_STEPS) * signals * HOURS_A_YEAR:
            return None
        self.alarmed = True
        return self._change()

    def acknowledge(self, began: int) -> None:
        """The present level raises no alarm, until the rate is shown to be back to normal."""
        self._acknowledged, self._since_high = _total(self._present(began)), Count()
        self._evidence, self.alarmed, self._today = [0.0] * len(_STEPS), False, []
        self._fit()

    def accept(self, began: int) -> None:
        """The present level begins a new reference."""
        self._restart(self._present(began))

    def _present(self, began: int) -> list[_Hour]:
        found, outputs = list[_Hour](), 0.0
        for entry in reversed(self._recent):
            if found and (entry[0] < began or (outputs >= _LEVEL_FROM and entry[0] <= found[0][0] - 24)):
                break
            found.append(entry)
            outputs += entry[2]
        return found[::-1]

    def _end_day(self) -> None:
        day, self._today = self._today, []
        if self.alarmed:
            return
        is_high = bool(self._normal) and _total(day).rate > self._highest
        if self._acknowledged and self._normal:
            self._since_high = Count() if is_high else Count.total([self._since_high, _total(day)])
            if self._acknowledged.rate > self._highest and self._since_high.limits(2)[1] >= self._acknowledged.rate:
                return
            self._acknowledged = None
            self._fit()
        if is_high and len(self._known.days) >= 7:  # Every weekday has been seen, so a decay may well be starting.
            return
        if len(self._known.days) < self.reference_days or self.reference.n < _LEVEL_FROM:
            self._known = self._known.plus(day)
            self._fit()

    def _fit(self) -> None:
        self.reference = whole = Count.total(self._known.totals)
        self._normal: list[_Normal] = []
        if whole.n < FEWEST:
            return
        wobble = _wobble(self._known.moves, whole)

        def highest(level: Count) -> float:
            # Another level wobbles as much on the logit scale. A rare signal says little about that, so it is capped.
            ratio = _variance(level) / _variance(whole)
            spread = max(wobble * math.sqrt(ratio), min(wobble * ratio, _variance(level)))
            return max(level.limits(2)[1], level.rate + self.margin / 2) + spread

        self._highest = highest(whole)
        least = max(self._highest, highest(self._acknowledged) if self._acknowledged else 0)
        clock, usual = self._known.clock, self._at(whole.rate, least)
        if not 0 < whole.k < whole.n:  # No hour can be higher than the rest.
            self._normal = [usual] * 24
            return
        wrapped = (*clock[-2:], *clock, *clock[:2])
        for hour, own in enumerate(clock):
            around = Count.total(wrapped[hour : hour + 5])
            higher = [each for each in (own, around) if each.n >= FEWEST and each.rate > whole.rate]
            if peaks := [each for each in higher if each.limits(3)[0] > whole.rate]:
                peak = max(peaks, key=lambda each: each.rate)
                self._normal.append(self._at(peak.rate, highest(peak) + least - self._highest))
            else:
                self._normal.append(usual)

    def _at(self, rate: float, q: float) -> _Normal:
        if q > 1 - 1e-6:  # No rate is higher, so every hour speaks against a rise.
            return _Normal(rate, 1, [(0, -1)] * len(_STEPS))
        others = (min(q + self.margin * step, (1 + q) / 2) for step in _STEPS)
        ratios = ((math.log(p / q), math.log((1 - p) / (1 - q))) for p in others)
        return _Normal(rate, q, [(hit - miss, miss) for hit, miss in ratios])

    def _change(self) -> Change:
        """The last stretch of hours that the normal rate explains worst."""
        k = n = expected = 0.0
        best, level = (-1.0, self._recent[-1][0], Count()), self._acknowledged.rate if self._acknowledged else 0
        for hour, more, of in reversed(self._recent):
            k, n, expected = k + more, n + of, expected + of * max(self._normal[hour % 24].rate, level)
            was, now = (min(max(each / n, 1e-4), 1 - 1e-4) for each in (expected, k))
            score = k * math.log(now / was) + (n - k) * math.log((1 - now) / (1 - was)) if now > was else 0
            best = max(best, (score, hour, Count(k, n)))
        return Change(best[1], self.before(best[1]), best[2])

    def before(self, hour: int) -> Count:
        """The reference, less any of it that came after a change began."""
        return _total([entry for day in self._known.days for entry in day if entry[0] < hour])


def _total(hours: Iterable[_Hour]) -> Count:
    return Count(*map(math.fsum, list(zip(*hours, strict=True))[1:]))


def _variance(count: Count) -> float:
    p = (count.k + 0.5) / (count.n + 1)
    return p * (1 - p)


def _wobble(moves: Sequence[tuple[float, float]], whole: Count) -> float:
    """How far above its mean a normal day may lie. From one day to the next, so that a slow decay does not widen it."""
    variance, excess, weights = _variance(whole), 0.0, 0.0
    for weight, square in moves:
        excess += square - variance
        weights += 2 * weight
    seen, count = max(excess / weights, 0) if weights else 0, len(moves)
    deviation = math.sqrt((count * seen + _WOBBLE_DAYS * (_WOBBLE * variance) ** 2) / (count + _WOBBLE_DAYS))
    return (3 + 3 / (count + 1)) * deviation
