"""Numbers, several of a list and pairs, from the file to the figures."""

import random
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from evaldocket import Docket, DocketError
from evaldocket.rubrics.criteria import Criterion
from evaldocket.stats.scores import interval_alpha, spearman
from tests.support import pandalm_pairs, write_lines


@pytest.fixture
def docket(cli, store, location):
    with Docket.open(location) as opened:
        yield opened


def rubric(criterion):
    Path("rubric.yaml").write_text(f"name: kinds\ncriteria:\n  - {{id: q, question: 'How is it?', {criterion}}}\n")
    return "rubric.yaml"


def row(n, grade=None, *votes, **more):
    grades = [] if grade is None else [{"criterion": "q", "grader": "judge", "verdict": grade}]
    cast = [{"criterion": "q", "reviewer": f"r{k}", "verdict": vote} for k, vote in enumerate(votes)]
    return {"id": n, "input": f"in{n}", "output": f"out{n}", "grades": grades, "votes": cast} | more


def scores(size=80):
    rng = random.Random(1)
    truth = [round(rng.random(), 1) for _ in range(size)]
    return truth, [round(min(max(each + rng.gauss(0, 0.2), 0.01), 0.99), 2) for each in truth]


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_scores_are_a_number_with_its_correlation_and_error(cli, docket):
    truth, said = scores()
    docket.add([row(n, b, a, slices={"half": n % 2}) for n, (a, b) in enumerate(zip(truth, said, strict=True))])
    whole, *halves = (shown := docket.agreement(by="half"))["graders"]
    assert whole["spearman"]["value"] == pytest.approx(spearmanr(truth, said).statistic)
    assert whole["mae"]["value"] == pytest.approx(np.abs(np.subtract(truth, said)).mean())
    assert all(each["spearman"]["low"] < each["spearman"]["value"] < each["spearman"]["high"] for each in halves)
    assert whole["accuracy"]["value"] is None and whole["estimated"]["mean"]["value"] == pytest.approx(np.mean(truth))
    assert "Spearman" in repr(shown) and "kappa" not in repr(shown)
    far = sum(abs(a - b) > 0.25 + 1e-9 for a, b in zip(truth, said, strict=True))
    assert docket.status(filter="differs:judge")["outputs"] == far
    assert docket.status()["grades"] == {"q": {"judge": {"scored": 80}}}
    assert list(docket.calibration()["graders"][0]["trust"]["bars"]) == ["spearman", "abstention"]
    assert next(docket.records())["votes"][0]["verdict"] == truth[0]
    docket.report(html="r.html", by="half")
    assert all(each in Path("r.html").read_text() for each in ("Spearman by half", "mean error", "The mean is"))
    assert "Spearman" in docket.agreement()._repr_html_()
    with pytest.raises(DocketError, match="not a number"):
        docket.add([row(99, None, "pass")], run="later")


def test_the_queue_samples_each_third_of_a_graders_scores(docket):
    docket.add([row(n, 900 + n / 10) for n in range(90)])
    served = []
    for _ in range(15):
        docket.vote(task := docket.next("me"), int(task.id))
        served.append(int(task.id) // 30)
    assert sorted(served) == [0] * 5 + [1] * 5 + [2] * 5
    assert docket.agreement()["graders"][0]["estimated"]["spearman"]["value"] == 1


@pytest.mark.parametrize(
    ("kind", "votes", "label", "disputed"),
    [
        ("number", ["7", "8,5", "8"], "8", False),
        ("number", ["2", "9"], "5.5", True),
        ("number", ["2", "cant_tell"], None, True),
        ("multi", ["Rude + long", '["long"]', "long; rude"], '["long","rude"]', True),
        ("multi", ["none", "[]"], "[]", False),
        ("multi", ["rude", "none"], None, True),
    ],
)
def test_votes_combine(kind, votes, label, disputed):
    criterion = Criterion("q", "?", ("rude", "long"), kind=kind, range=(0, 10))
    assert criterion.answers.combine([criterion.vote(each) for each in votes]) == (label, disputed)
    assert [criterion.vote(each) for each in ("11", "1,000", "nan", "kind", "")] == [None] * 5


def test_a_score_against_pass_and_fail_gives_a_threshold_that_the_rubric_adopts(docket):
    truth, said = scores()
    passed = [each >= 0.5 for each in truth]
    rows = [row(n, b, a) for n, (a, b) in enumerate(zip(passed, said, strict=True))]
    for run, some in (("one", rows[:40]), ("two", rows[40:])):
        docket.add(some, run=run, rubric=rubric("guidance: g"))
    (found,) = (shown := docket.agreement())["graders"]
    assert found["auc"]["value"] == pytest.approx(roc_auc_score(passed, said))

    def gain(bar):
        return sum(np.mean([(b >= bar) == a for a, b in zip(passed, said, strict=True) if a == k]) for k in (0, 1))

    assert gain(found["threshold"]) == pytest.approx(max(map(gain, said)))
    assert f"`threshold: {found['threshold']}`" in " ".join(repr(shown).split())
    docket.recheck(rubric=rubric(f"threshold: {found['threshold']}"), run="two")
    (adopted,) = docket.agreement()["graders"]
    assert (adopted["n"], adopted["errors"], adopted["auc"]) == (80, 0, found["auc"])
    assert adopted["tpr"]["value"] + adopted["tnr"]["value"] == pytest.approx(gain(found["threshold"]))


def test_each_of_several_options_is_a_question_of_its_own(docket):
    rows = [row(n, ["rude"] * (n < 3) + ["long"] * (n % 2), ["rude"] * (n < 4) + ["long"] * (n % 2)) for n in range(10)]
    docket.add(rows)
    found = {each["option"]: (each["tpr"]["value"], each["tnr"]["value"]) for each in docket.agreement()["graders"]}
    assert found == {"rude": (0.75, 1), "long": (1, 1)}
    assert [each["id"] for each in docket.records("label:rude -grade:rude")] == ["3"]
    assert [each["label"] for each in docket.export("calibration")][:2] == [["rude"], ["long", "rude"]]
    assert "chooses it for 75%" in repr(docket.agreement()) and "q: long" in repr(docket.calibration())


def test_two_runs_become_pairs_with_random_sides_and_a_win_rate(cli, docket):
    for run, text in (("new", "a good reply"), ("old", "bad")):
        docket.add(
            [row(n, output=text, slices={"model": run, "topic": "t"}) for n in range(30 + (run == "old"))], run=run
        )
    assert 'Left out 1 output of "old"' in cli("pair", "new", "old", "--run", "duel").err
    lefts = []
    while task := docket.next("me", filter="run:duel"):
        lefts.append(task.output)
        docket.vote(task, "tie" if task.id == "0" else "a" if "good" in task.output else "b")
    assert 3 < lefts.count("bad") < 27
    assert sum(each["left"] == "b" for each in docket.export("votes")) == lefts.count("bad")
    assert docket.agreement(run="duel")["graders"][0]["estimated"]["win_rate"]["value"] == pytest.approx(29.5 / 30)
    assert next(docket.records("run:duel"))["slices"] == {"topic": "t"}
    docket.report(run="duel", html="r.html")
    for shown in (repr(docket.report(run="duel")), Path("r.html").read_text()):
        assert "The win rate of new against old is 98%" in shown and "rate of a" not in shown


def test_a_grader_is_asked_in_both_orders_and_its_taste_for_length_shows(docket):
    rows = [row(n, None, 1, versus={"output": "x" * (9 if n < 24 else len(f"out{n}"))}) for n in range(30)]
    docket.add(rows, rubric=(path := rubric("kind: pair, spellings: {a: [1], b: [2]}")))

    def longer(case):
        return {"verdict": "b" if len(case["versus"]) > len(case["output"]) else "a", "evidence": ["/output"]}

    (graded,) = docket.grade(rubric=path, grader=longer, version="1")["graded"]
    assert (graded["verdicts"], graded["calls"]) == ({"b": 24, "abstain": 6}, 60)
    found = (shown := docket.agreement())["graders"][0]["estimated"]
    assert (found["contradicted"]["value"], found["longer_bias"]["value"]) == (0.2, 1)
    assert "favours the longer answer more than people do" in repr(shown)


@pytest.mark.parametrize("shown", ["steps", "gold"])
def test_labels_and_cached_grades_follow_the_evidence_that_is_shown(docket, shown):
    path, seen = rubric(f"shows: [output, {shown}]"), []

    def judge(case):
        seen.append(case)
        return {"verdict": "pass", "evidence": [f"/{shown}/0"]}

    for run, tool in (("first", "look_up"), ("same", "look_up"), ("other", "refund")):
        evidence = {shown: [{"kind": "tool", "name": tool}]}
        docket.add([row(1, None, *["pass"] * (run == "first"), **evidence)], run=run, rubric=path)
        assert docket.grade(rubric=path, grader=judge, version="1")["graded"][0]["verdicts"] == {"pass": 1}
    assert [case[shown][0]["name"] for case in seen] == ["look_up", "refund"] and "input" not in seen[0]
    assert [each["run"] for each in docket.records("is:inherited")] == ["same"]


@pytest.mark.parametrize(
    ("criterion", "said"),
    [
        ("kind: number", "range: \\[0, 10\\]"),
        ("kind: multi", "nothing to choose from"),
        ("kind: pair, options: [x, y]", 'has no "options"'),
        ("options: [x, y], threshold: 1", "parts pass from fail"),
        ("spellings: {pass: [fail]}", "already means"),
        ("spellings: {good: [ok]}", "not an option"),
    ],
)
def test_a_mistake_in_a_question_is_named(docket, criterion, said):
    with pytest.raises(DocketError, match=said):
        docket.add([row(1)], rubric=rubric(criterion))


def test_a_weight_counts_as_that_many_outputs_and_alpha_is_the_textbooks():
    truth, said = map(np.array, scores(40))
    weight = np.arange(40) % 3 + 1
    many = np.repeat(np.arange(40), weight)
    assert spearman(np.arange(40), truth, said, weight * 1.0).value == pytest.approx(
        spearmanr(truth[many], said[many]).statistic
    )
    votes = [[1, 1], [2, 3], [4, 4]]
    every = [x for each in votes for x in each]
    expected = sum((a - b) ** 2 for a in every for b in every) / 30
    assert interval_alpha(list(enumerate(votes))).value == pytest.approx(1 - (1 / 3) / expected)


def test_exported_numbers_import_back(cli, docket):
    docket.add([row(n, n / 7, n / 9) for n in range(5)], run="a")
    cli("import", write_lines("back.jsonl", docket.records()), "--run", "b")
    assert docket.agreement(run="a")["graders"][0]["mae"] == docket.agreement(run="b")["graders"][0]["mae"]


def test_pandalm_as_pairs_keeps_its_published_figures(docket, shared):
    docket.add(pandalm_pairs(shared("data/pandalm")))
    found = docket.agreement()
    figures = {
        row["grader"]: (row["n"], *(round(row[name]["value"], 4) for name in ("accuracy", "kappa", "macro_f1")))
        for row in found["graders"]
    }
    assert figures == {"gpt-3.5": (974, 0.7156, 0.4929, 0.5331), "PandaLM-7B": (999, 0.6677, 0.4354, 0.5743)}
    assert round(found["reviewers"][0]["alpha"]["value"], 4) == 0.8642
    assert found["graders"][0]["estimated"]["win_rate"]["value"] == pytest.approx((422 + 105 / 2) / 999)
