import numpy as np
import pytest

from evaldocket.stats.agreement import agreement, pass_rate
from evaldocket.stats.rates import rate
from evaldocket.stats.sheet import ABSTAINED, NONE
from tests.benchmarks.estimates import TINY, figures_of, tiny_coverage

P, F = 0, 1


def near(figure, *expected):
    return (figure.value, figure.low, figure.high) == pytest.approx(expected, abs=5e-5)


def estimate(sheet, grader="judge"):
    return agreement(sheet, sheet, grader).estimated


def audited(sheet, confirmed):
    """900 grader passes with 50 audited, and 100 grader failures, of which people pass 20."""
    label = [P] * confirmed + [F] * (50 - confirmed) + [NONE] * 850 + [P] * 20 + [F] * 80
    return estimate(sheet(label, [P] * 900 + [F] * 100))


def test_an_audit_of_fifty_passes_speaks_for_nine_hundred(sheet):
    found = audited(sheet, 48)
    assert near(found.pass_rate, 0.8840, 0.7972, 0.9144)
    assert near(found.accuracy, 0.9440, 0.8583, 0.9710)
    assert near(found.tpr, 0.9774, 0.9653, 0.9859)
    assert near(found.tnr, 0.6897, 0.3930, 0.8947)
    assert near(found.kappa, 0.7095, 0.4510, 0.8349)
    assert (found.sample, found.outputs) == (150, 1000)


def test_a_clean_audit_does_not_prove_a_perfect_grader(sheet):
    assert near(audited(sheet, 50).tnr, 1, 0.5547, 1)


def queue_that_favours_failures(sheet, seed, n):
    """A true pass rate of .85, TPR .95 and TNR .70. Every grader failure is labelled, and 5% of the passes."""
    random = np.random.default_rng(seed)
    truth = np.where(random.random(n) < 0.85, P, F)
    grade = np.where(random.random(n) < np.where(truth == P, 0.95, 0.30), P, F)
    label = truth.copy()
    passes = np.flatnonzero(grade == P)
    label[passes[len(passes) // 20 :]] = NONE
    return sheet(label, grade, family=random.permutation(n) // 5)


def test_a_queue_that_favours_failures_ruins_the_plain_tpr_but_not_the_estimate(sheet):
    run = queue_that_favours_failures(sheet, seed=1, n=20_000)
    found = agreement(run, run, "judge")
    assert found.tpr.value == pytest.approx(0.49, abs=0.03)
    assert found.estimated.tpr.value == pytest.approx(0.95, abs=0.005)
    assert found.estimated.pass_rate.value == pytest.approx(0.85, abs=0.015)
    assert pass_rate(run) == found.estimated.pass_rate


def test_the_intervals_cover_the_truth_about_as_often_as_they_claim(sheet):
    found = [estimate(queue_that_favours_failures(sheet, seed, n=2000)) for seed in range(200)]
    for name, truth in {"pass_rate": 0.85, "tpr": 0.95, "tnr": 0.70, "kappa": 0.654}.items():
        assert np.mean([getattr(e, name).low <= truth <= getattr(e, name).high for e in found]) >= 0.92, name


def test_the_intervals_hold_where_a_stratum_has_a_label_or_two():
    for name, shares in tiny_coverage(TINY[:5]).items():
        assert np.mean(shares) >= 0.95 and min(shares) >= 0.89, name


def test_one_wrong_pass_does_not_rule_out_a_fair_tnr():
    assert figures_of(366, (1, 1), (0, 0))["tnr"].high > 0.6


def test_with_no_true_negative_in_the_sample_both_strata_may_be_wrong_at_once():
    assert figures_of(366, (1, 1), (0, 1))["tnr"].high > 0.14


def test_a_label_picked_by_hand_counts_once_the_queue_reaches_it(sheet):
    assert pass_rate(sheet([P, P, NONE, F])).value == 1
    assert pass_rate(sheet([P, P, P, F])).value == 0.75


def test_working_through_one_slice_sharpens_that_slice(sheet):
    run = sheet([NONE, P, NONE, F, NONE, P])
    assert "picked by hand" in pass_rate(run).reason
    assert pass_rate(run.take(np.array([1, 3, 5]))).value == pytest.approx(2 / 3)


def test_with_no_grader_the_pass_rate_is_the_rate_of_the_sample(sheet):
    assert near(pass_rate(sheet([P] * 20 + [NONE] * 80)), 1, 0.8389, 1)


def test_deferring_widens_the_interval_and_does_not_end_the_sample(sheet):
    found = pass_rate(sheet([NONE, NONE] + [P] * 6 + [F] * 2, deferred=[True] * 2 + [False] * 8))
    answered = rate(np.arange(8), np.arange(8) < 6).allowing_for_rare(6, 2)
    assert near(found, 0.75, answered.low * 0.8, answered.high * 0.8 + 0.2)


def test_deferring_widens_kappa_over_three_options_too(sheet):
    grade = [n % 3 for n in range(90)]
    label = [(n + (n % 5 == 0)) % 3 for n in range(60)] + [NONE] * 30
    sure, unsure = (
        estimate(sheet(label, grade, options=("a", "b", "c"), deferred=[False] * 60 + [deferred] * 30)).kappa
        for deferred in (False, True)
    )
    assert unsure.value == sure.value and unsure.low < sure.low - 0.3 and unsure.high > sure.high


def test_each_import_is_weighted_by_its_own_size(sheet):
    run = sheet([P, P] + [F] + [NONE] * 7, batch=[0, 0] + [1] * 8)
    assert pass_rate(run).value == pytest.approx(0.2)


def test_an_output_that_is_never_asked_counts_only_if_labelled_and_only_for_itself(sheet):
    run = sheet([NONE, F, P, NONE, NONE], [P] * 5, batch=[NONE, NONE, 0, 0, 0])
    found = agreement(run, run, "judge")
    assert (found.n, found.estimated.outputs, found.estimated.pass_rate.value) == (2, 4, 0.75)


def test_an_unsampled_stratum_is_refused_by_name(sheet):
    found = estimate(sheet([F, P, NONE], [F, F, P]))
    assert (found.tpr.value, found.tpr.reason) == (None, "no label yet among the outputs the grader passed")
    later = estimate(sheet([F, P, NONE], [F, P, F], batch=[0, 0, 1]))
    assert later.kappa.reason == "no label yet among the outputs the grader failed in tuesday"


def test_unlabelled_abstentions_hold_back_only_the_pass_rate(sheet):
    found = estimate(sheet([P, F, NONE], [P, F, ABSTAINED]))
    assert found.accuracy.value == 1
    assert found.pass_rate.reason == "no label yet among the outputs the grader abstained on"
    assert estimate(sheet([P, F, P, NONE], [P, F, ABSTAINED, ABSTAINED])).pass_rate.value == 0.75


def test_a_second_grader_is_weighted_by_both_graders_verdicts(sheet):
    # It passes all ten. The one label among the lead's eight passes speaks for eight.
    label, lead = [P] + [NONE] * 7 + [F, F], [P] * 8 + [F, F]
    assert estimate(sheet(label, lead, others={"new": [P] * 10}), "new").accuracy.value == pytest.approx(0.8)
    split = estimate(sheet(label, lead, others={"new": [P] * 7 + [F] * 3}), "new")
    assert split.accuracy.reason == "no label yet among the outputs the grader failed and judge passed"


def test_a_grader_that_never_failed_anything_may_yet_miss_a_pass(sheet):
    found = estimate(sheet([P] * 20, [P] * 20))
    assert near(found.tpr, 1, 0.8389, 1)


def test_estimates_describe_the_run_and_plain_figures_all_that_is_labelled(sheet):
    both = sheet([P, F, F, P], [P, F, P, F], batch=[0, 0, 1, 1])
    found = agreement(both, both.take(np.array([0, 1])), "judge")
    assert (found.accuracy.value, found.estimated.accuracy.value) == (0.5, 1)
