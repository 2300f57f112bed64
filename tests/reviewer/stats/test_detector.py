import pytest

from evaldocket.stats.detector import Detector


def first_alarm(detector, hours, rate, n=100):
    return next(((hour, change) for hour in hours if (change := detector.step(hour, rate(hour) * n, n, 20))), None)


def test_it_waits_for_a_day_and_then_says_when_a_rise_began():
    detector = Detector()
    assert not first_alarm(detector, range(24), lambda hour: 0.01)
    assert detector.threshold(24) is None
    hour, change = first_alarm(detector, range(24, 600), lambda hour: 0.01 if hour < 500 else 0.06)
    assert (hour - 500 < 8, change.began) == (True, 500)
    assert (change.before.rate, change.after.rate) == pytest.approx((0.01, 0.06))
    assert not first_alarm(detector, range(hour + 1, 600), lambda hour: 0.9)


def test_a_nightly_peak_is_normal_at_night_and_no_other_time():
    detector = Detector()
    assert not first_alarm(detector, range(480), lambda hour: 0.2 if hour % 24 < 3 else 0.01, n=1000)
    assert first_alarm(detector, range(480, 504), lambda hour: 0.2, n=1000)[0] < 488


def test_a_decay_that_begins_within_the_reference_is_not_taken_for_normal():
    hour, _ = first_alarm(Detector(), range(720), lambda hour: 0.01 + max(hour - 168, 0) / 2400)
    assert hour < 168 + 4 * 24


@pytest.mark.parametrize("rate", [0, 1])
def test_the_ends_of_the_scale_and_huge_hours(rate):
    detector = Detector()
    assert not first_alarm(detector, range(100), lambda hour: rate, n=10**7)
    assert bool(first_alarm(detector, range(100, 101), lambda hour: 0.5, n=10**7)) is (rate == 0)


def test_an_acknowledged_level_ends_even_where_one_day_has_too_few_outputs_to_show_it():
    detector = Detector()
    hour, change = first_alarm(detector, range(3000), lambda hour: 0.06 * (hour > 1000), n=2)
    detector.acknowledge(change.began)
    assert not first_alarm(detector, range(hour + 1, 4000), lambda hour: 0.06 * (hour < 3500), n=2)
    assert first_alarm(detector, range(4000, 6000), lambda hour: 0.06, n=2)
