import pytest
from sklearn.metrics import cohen_kappa_score

from evaldocket.stats.alpha import among_reviewers


def among(options, ordered=False, **rows):
    votes = [(i, i, name, verdict) for name, row in rows.items() for i, verdict in enumerate(row) if verdict != "."]
    return among_reviewers(tuple(options), ordered, votes)


def test_alpha_allows_for_missing_votes():
    found = among("12345", a="123321412...", b="1233224125.3", c=".3332342251.", d="12332441251.")
    assert found.alpha.value == pytest.approx(0.743, abs=5e-4)
    assert found.alpha.low < 0.743 < found.alpha.high


@pytest.mark.parametrize(("options", "weights"), [("12", None), ("123", None), ("123", "quadratic")])
def test_a_pair_gets_the_kappa_of_scikit_learn(options, weights):
    first, second = (row.replace("3", options[-1]) for row in ("1122331213", "1123321211"))
    [pair] = among(options, bool(weights), zoe=first, al=second).pairs
    assert (pair.a, pair.b, pair.n) == ("al", "zoe", 10)
    assert pair.kappa.value == pytest.approx(cohen_kappa_score(list(first), list(second), weights=weights))


def test_cant_tell_is_left_out():
    found = among(("pass", "fail"), a=["pass", "fail", "cant_tell"], b=["pass", "fail", "pass"])
    assert (found.alpha.value, found.pairs[0].n) == (1, 2)


def test_without_overlap_or_variety_alpha_is_undefined():
    apart = among("pf", a="p.", b=".f")
    assert (apart.alpha.value, apart.alpha.reason, apart.pairs) == (None, "no output has votes from two reviewers", [])
    unanimous = among("pf", a="pp", b="pp")
    assert (unanimous.alpha.reason, unanimous.pairs[0].kappa.reason) == ('every vote is "p"', 'a gave only "p"')
