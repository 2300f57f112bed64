"""Do the intervals of numbers, lists and pairs cover the truth? Simulated people and graders, sampled by stratum.

Each trial has 1,000 outputs in families of one to five, and 60 to 200 labels, spread evenly over the grader's strata.
"""

from collections import defaultdict

import numpy as np
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from evaldocket.stats.agreement import Comparison
from evaldocket.stats.sampling import sample_of
from evaldocket.stats.scores import interval_alpha, level_of, of_scores
from evaldocket.stats.sheet import NONE, Sheet
from tests.benchmarks.table import Row

TRIALS = 1000


def drawn(rng, size):
    """Families, and three noisy views of one quality that a family's members share in part."""
    family = rng.permutation(np.repeat(np.arange(size), rng.integers(1, 6, size))[:size])

    def noise():
        return np.sqrt(0.5) * (rng.normal(size=size)[family] + rng.normal(size=size))

    quality = noise()
    return family, *(quality + spread * noise() for spread in (0.4, 0.8, 0.4))


def sides(values):
    return np.select([values > 0.1, values < -0.5], [0, 1], 2)


def sampled(rng, family, options, label, grade, **more):
    each = rng.integers(60, 201) // len(options)
    labelled = np.zeros(len(family), bool)
    for stratum in range(len(options)):
        labelled[np.flatnonzero(grade == stratum)[:each]] = True
    if "scores" in more:
        more["scores"] = {"judge": np.where(labelled, more["scores"], np.nan)}
    columns = (family, 0 * family, ["run"], np.where(labelled, label, NONE), np.zeros(len(family), bool))
    return sample_of(Sheet(options, False, *columns, {"judge": grade}, "judge", **more), "judge")


def trial(seed):
    rng = np.random.default_rng(seed)
    family, people, judge, second = drawn(rng, 1000)
    thirds = np.digitize(judge, np.quantile(judge, [1 / 3, 2 / 3]))
    numbers = sampled(rng, family, ("low", "middle", "high"), thirds, thirds, numbers=people, scores=judge)
    passes = sampled(rng, family, ("pass", "fail"), 1 * (people < -0.5), 1 * (judge < -0.5), scores=judge)
    option = sampled(rng, family, ("pass", "fail"), 1 * (people < 1.1), 1 * (judge < 1.1))
    pairs = sampled(rng, family, ("a", "b", "tie"), sides(people), sides(judge), kind="pair")
    return {
        "Spearman": of_scores(numbers)["spearman"],
        "mean error": of_scores(numbers)["mae"],
        "reviewers' alpha": interval_alpha([(family[n], (people[n], second[n])) for n in range(100)]),
        "area under the curve": of_scores(passes)["auc"],
        "TPR of one option of several": Comparison(option).tpr(),
        "win rate": level_of(pairs),
    }


def measure():
    _, people, judge, second = drawn(np.random.default_rng(TRIALS), 2_000_000)
    truth = {
        "Spearman": spearmanr(people, judge).statistic,
        "mean error": np.abs(people - judge).mean(),
        "reviewers' alpha": np.corrcoef(people, second)[0, 1],
        "area under the curve": roc_auc_score(people >= -0.5, judge),
        "TPR of one option of several": (judge[people >= 1.1] >= 1.1).mean(),
        "win rate": np.array([1, 0, 0.5])[sides(people)].mean(),
    }
    covered = defaultdict(list)
    for seed in range(TRIALS):
        for name, figure in trial(seed).items():
            if figure.low is not None:
                covered[name].append(figure.low <= truth[name] <= figure.high)
    for name, each in covered.items():
        yield Row(
            f"interval covers the true {name}", f"{np.mean(each):.1%} of {len(each)}", "≥ 93%", np.mean(each) >= 0.93
        )
