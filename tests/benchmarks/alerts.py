"""Twenty simulated signals: on how many days a year is an alarm false, and how soon is a real rise found?"""

from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from evaldocket.stats.detector import Detector
from tests.benchmarks.table import Row

RATES = np.geomspace(0.0005, 0.1, 20)
YEARS, RISES = 20, 100


def hours_of(random, rates, a_day, *, wobble=0.0, patterns=False, bursts=False):
    """Each hour's k and n, from each hour's rate."""
    hour = np.arange(len(rates))
    logit = np.log(rates / (1 - rates)) + random.normal(0, wobble, len(rates) // 24 + 1)[hour // 24]
    volume = np.full(len(rates), a_day / 24)
    if patterns:  # The odds are doubled for six hours a night and 1.5 times as high at weekends, when traffic halves.
        night, weekend = hour % 24 < 6, (hour // 24 + random.integers(7)) % 7 > 4
        logit += np.log(2) * night + np.log(1.5) * weekend
        volume *= np.where(night | weekend, 0.5, 1.3)
    n = random.poisson(volume)
    k = random.binomial(n, 1 / (1 + np.exp(-logit)))
    burst = bursts * (random.random(len(rates)) < 0.02)  # One family that fails again and again, and counts once.
    return [each for each in zip(hour.tolist(), (k + burst).tolist(), (n + burst).tolist(), strict=True) if each[2]]


def false_days(seed, a_day, **options):
    """From the first hour, so with a reference that is short at first. Each alarm is acknowledged at once."""
    random, days = np.random.default_rng(seed), set()
    for rate in RATES:
        detector = Detector()
        for hour, k, n in hours_of(random, np.full(365 * 24, rate), a_day, **options):
            if change := detector.step(hour, k, n, len(RATES)):
                days.add(hour // 24)
                detector.acknowledge(change.began)
    return len(days)


def found(seed, a_day, before, after, day=20, ramp=1, **options):
    """The hours until the alarm, and by how many its estimate of the start is off."""
    random, detector = np.random.default_rng(seed), Detector()
    start = 24 * day + int(random.integers(24))
    rates = np.interp(np.arange(start + 24 * 40), [start - 1, start - 1 + ramp], [before, after])
    for hour, k, n in hours_of(random, rates, a_day, **options):
        if change := detector.step(hour, k, n, len(RATES)):
            if hour >= start:
                return hour + 1 - start, abs(change.began - start)
            detector.acknowledge(change.began)
    return 24 * 40, 24 * 40


def measure():
    wobbly, patterned = {"wobble": 0.15}, {"wobble": 0.15, "patterns": True}
    with ProcessPoolExecutor(2) as pool:
        for a_day, what, options in (
            (2000, "steady", {}),
            (2000, "wobble", wobbly),
            (2000, "wobble, patterns", patterned),
            (200, "wobble, bursts", wobbly | {"bursts": True}),
            (20_000, "wobble", wobbly),
            (20_000, "wobble, patterns", patterned),
        ):
            days = np.mean(list(pool.map(partial(false_days, a_day=a_day, **options), range(YEARS))))
            said, most = f"{days:.2f} days a year, over {YEARS} years", 1 if "patterns" not in what else None
            yield Row(
                f"false alarms, {a_day:,} a day, {what}", said, "≤ 1" if most else "none set", not most or days <= 1
            )
        for a_day, before, after, what, options, most in (
            (2000, 0.01, 0.06, "steady", {}, 8),
            (2000, 0.01, 0.06, "wobble", wobbly, 8),
            (2000, 0.01, 0.06, "wobble, patterns", patterned, None),
            (2000, 0.01, 0.06, "wobble, on day 3", wobbly | {"day": 2}, None),
            (2000, 0.01, 0.11, "over 20 days from day 8", wobbly | {"day": 7, "ramp": 480}, None),
            (2000, 0.01, 0.03, "wobble", wobbly, None),
            (2000, 0.06, 0.16, "wobble", wobbly, None),
            (200, 0.01, 0.06, "wobble", wobbly, None),
            (20_000, 0.01, 0.06, "wobble", wobbly, None),
        ):
            trial = partial(found, a_day=a_day, before=before, after=after, **options)
            hours, off = np.median(list(pool.map(trial, range(RISES))), axis=0)
            yield Row(
                f"{before:.0%} to {after:.0%}, {a_day:,} a day, {what}",
                f"median {hours:g} hours; its start {off:g} hours off",
                f"≤ {most} hours" if most else "none set",
                not most or hours <= most,
            )
