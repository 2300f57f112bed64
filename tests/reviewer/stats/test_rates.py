import numpy as np
import pytest
from pydantic import TypeAdapter
from scipy.stats import binomtest

from evaldocket.stats.estimate import Estimate
from evaldocket.stats.rates import rate


def families_of_five(*passes):
    return rate(np.repeat(range(len(passes)), 5), np.array([i < k for k in passes for i in range(5)]))


def test_families_that_differ_are_worth_little_more_than_one_output_each():
    assert families_of_five(5, 5, 4, 1)[:4] == pytest.approx((0.75, 0.3136, 0.9517, 4.3408), abs=5e-5)


def test_at_a_hundred_percent_each_family_counts_once():
    assert families_of_five(5, 5, 5, 5)[:4] == pytest.approx((1, 0.5101, 1, 4), abs=5e-5)
    assert rate(np.arange(20), np.ones(20, bool))[:4] == pytest.approx((1, 0.8389, 1, 20), abs=5e-5)


def test_a_lone_family_counts_once():
    assert families_of_five(3).effective_n == pytest.approx(1)


@pytest.mark.parametrize("passes", [0, 1, 17, 40])
def test_singletons_give_the_plain_wilson_interval(passes):
    wilson = binomtest(passes, 40).proportion_ci(method="wilson")
    assert rate(np.arange(40), np.arange(40) < passes)[1:3] == pytest.approx(tuple(wilson), abs=1e-7)


def test_a_figure_says_why_it_lacks_a_value_or_an_interval():
    assert TypeAdapter(Estimate).dump_python(Estimate(0.7, 0.6, 0.8)) == {"value": 0.7, "low": 0.6, "high": 0.8}
    assert TypeAdapter(Estimate).dump_python(Estimate(None, reason="no labels")) == {
        "value": None,
        "reason": "no labels",
    }
    assert TypeAdapter(Estimate).dump_python(Estimate(0.7, reason="too few")) == {
        "value": 0.7,
        "low": None,
        "high": None,
        "reason": "too few",
    }


@pytest.mark.parametrize(("families", "share"), [(1, 0.5), (3, 0.9), (40_000, 0.03), (2**31 - 1, 0.5), (900, 1.0)])
def test_many_outcomes_are_counted_to_the_rate_that_weighing_them_gives(families, share):
    rng = np.random.default_rng(0)
    family = rng.integers(0, families, 140_000, np.int32)
    outcome = rng.random(len(family)) < np.where(family % 3, share, share**2)
    assert rate(family, outcome) == pytest.approx(rate(family, outcome, np.ones(len(family))), rel=1e-12)
