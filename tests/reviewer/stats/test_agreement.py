import json
import math
from functools import partial

import numpy as np
import pytest
from sklearn import metrics

from evaldocket.reports.agreement import GraderMetrics
from evaldocket.stats.agreement import agreement
from evaldocket.stats.sheet import ABSTAINED, ERRED, NONE

P, F = 0, 1
SCALES = [
    (("pass", "fail"), False),
    (("Fail", "Pass"), False),
    (("left", "right"), False),
    (("fail", "partial", "pass"), False),
    (("1", "2", "3", "4", "5"), True),
]


def dumped(found):
    return GraderMetrics.of(found, {}, grader="judge").model_dump()


def measured(sheet):
    return agreement(sheet, sheet, "judge")


def ratings(seed, options, n=240):
    random = np.random.default_rng(seed)
    label = random.integers(len(options), size=n)
    return label, np.where(random.random(n) < 0.6, label, random.integers(len(options), size=n)), random


def kappa(options, ordered):
    return partial(metrics.cohen_kappa_score, labels=range(len(options)), weights="quadratic" if ordered else None)


@pytest.mark.parametrize(("options", "ordered"), SCALES)
def test_scikit_learn_agrees_on_every_plain_figure(sheet, options, ordered):
    label, grade, random = ratings(0, options)
    found = measured(sheet(label, grade, options=options, ordered=ordered, family=random.integers(60, size=240)))
    assert [list(row.values()) for row in found.confusion.values()] == metrics.confusion_matrix(label, grade).tolist()
    assert found.accuracy.value == pytest.approx(metrics.accuracy_score(label, grade))
    assert found.kappa.value == pytest.approx(kappa(options, ordered)(label, grade))
    assert found.macro_f1.value == pytest.approx(metrics.f1_score(label, grade, average="macro"))
    if "pass" in (folded := [option.lower() for option in options]):
        passing = folded.index("pass")
        assert found.tpr.value == pytest.approx(metrics.recall_score(label == passing, grade == passing))
        assert found.tnr.value == pytest.approx(metrics.recall_score(label != passing, grade != passing))
    else:
        assert found.tpr.reason == found.estimated.pass_rate.reason == "the criterion has no pass option"
    for name in ("accuracy", "kappa", "tpr", "tnr"):
        assert getattr(found.estimated, name) == getattr(found, name)


@pytest.mark.parametrize(("options", "ordered"), SCALES)
def test_scikit_learn_agrees_on_the_estimates_given_the_weights(sheet, options, ordered):
    truth, grade, _ = ratings(1, options)
    weight = np.zeros(240)
    for verdict in range(len(options)):
        rows = np.flatnonzero(grade == verdict)
        weight[rows[: 10 + 5 * verdict]] = len(rows) / (10 + 5 * verdict)
    found = measured(sheet(np.where(weight > 0, truth, NONE), grade, options=options, ordered=ordered)).estimated
    assert found.accuracy.value == pytest.approx(metrics.accuracy_score(truth, grade, sample_weight=weight))
    assert found.kappa.value == pytest.approx(kappa(options, ordered)(truth, grade, sample_weight=weight))


@pytest.mark.parametrize("ordered", [False, True])
def test_intervals_for_several_options_match_leaving_each_family_out_in_turn(sheet, ordered):
    options = ("a", "b", "c", "d")
    label, grade, _ = ratings(2, options[:3], n=120)
    label[0] = 3  # An option that goes when its one family does.
    family = np.arange(120) // 4
    found = measured(sheet(label, grade, options=options, ordered=ordered, family=family))
    macro_f1 = partial(metrics.f1_score, average="macro")
    for figure, statistic in [(found.kappa, kappa(options, ordered)), (found.macro_f1, macro_f1)]:
        left = [statistic(label[family != out], grade[family != out]) for out in range(30)]
        reach = 1.959964 * math.sqrt(29 * np.var(left)) / (1 - figure.value**2)
        assert [figure.low, figure.high] == pytest.approx(np.tanh(math.atanh(figure.value) + np.array([-reach, reach])))


def test_a_few_families_give_kappa_without_an_interval(sheet):
    found = measured(sheet([0, 1, 2, 2], [0, 1, 2, 1], options=("a", "b", "c"))).kappa
    assert (round(found.value, 4), found.low, found.reason) == (0.6364, None, "too few for an interval")


def test_abstentions_and_errors_are_counted_apart_and_never_as_failures(sheet):
    found = measured(sheet([P, F, P, NONE, P, P], [P, F, ABSTAINED, ABSTAINED, ERRED, NONE]))
    assert (found.n, found.abstained, found.errors, found.accuracy.value, found.tpr.value) == (2, 2, 1, 1, 1)


@pytest.mark.parametrize(
    ("label", "grade", "name", "reason"),
    [
        ([], [], "accuracy", "no labels yet"),
        ([NONE], [P], "kappa", "no labels yet"),
        ([P], [ABSTAINED], "macro_f1", "the grader decided none of these outputs"),
        ([F, F], [P, F], "tpr", "no output is labelled pass"),
        ([P, P], [P, F], "tnr", "every output is labelled pass"),
        ([P, P], [P, F], "kappa", 'the reviewers gave only "pass"'),
        ([P, F], [F, F], "kappa", 'the grader gave only "fail"'),
    ],
)
def test_an_undefined_figure_gives_its_reason(sheet, label, grade, name, reason):
    assert dumped(measured(sheet(label, grade)))[name] == {"value": None, "reason": reason}


def test_ac1_is_added_only_where_a_class_is_under_a_tenth(sheet):
    assert measured(sheet([P] * 90 + [F] * 10, [P] * 90 + [F] * 10)).ac1 is None
    skewed = measured(sheet([P] * 98 + [F] * 2, [F] * 2 + [P] * 98))
    assert skewed.kappa.value < 0
    assert skewed.ac1.value == pytest.approx(1 - 0.04 / (1 - 2 * 0.98 * 0.02))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("options", "ordered"), [*SCALES, (("only",), False)])
def test_any_small_sheet_gives_finite_figures_inside_their_intervals(sheet, options, ordered):
    random = np.random.default_rng(3)
    for n in random.integers(9, size=50):
        grade, other = random.integers(ERRED, len(options), size=(2, n))
        run = sheet(
            random.integers(NONE, len(options), size=n),
            grade,
            others={"other": other},
            options=options,
            ordered=ordered,
            family=random.integers(3, size=n),
            batch=random.integers(NONE, 2, size=n),
            deferred=random.random(n) < 0.3,
        )
        for grader in ("judge", "other", "absent"):
            found = json.loads(json.dumps(dumped(agreement(run, run, grader)), allow_nan=False))
            for figure in [*found.values(), *found["estimated"].values()]:
                if isinstance(figure, dict) and "value" in figure and "reason" not in figure:
                    assert -1 <= figure["low"] <= figure["value"] <= figure["high"] <= 1
