"""The hunt, found slices, `where:`, panels and the stand-in test."""

import random
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import ttest_1samp

from evaldocket import Docket, DocketError
from evaldocket.review.answers import ReviewQueue
from evaldocket.review.review_session import ReviewSession
from evaldocket.stats.graded import Graded
from evaldocket.stats.suspects import Suspects, SuspectsApart


@pytest.fixture
def docket(cli, store, location):
    store.set("salt", "learning")
    with Docket.open(location) as opened:
        yield opened


def row(n, grades, *votes, text="hello", **more):
    graded = [{"criterion": "q", "grader": name, "verdict": said} for name, said in grades.items()]
    cast = [{"criterion": "q", "reviewer": f"r{k}", "verdict": vote} for k, vote in enumerate(votes)]
    return {"id": n, "input": {"n": n, "text": text}, "output": "ok", "grades": graded, "votes": cast} | more


def truth(n):
    """The grader passes everything, and is wrong just where the text is about a parcel."""
    return "fail" if int(n) % 5 == 0 else "pass"


def planted(size, *, voted=False):
    texts = {"fail": "my parcel is late", "pass": "my invoice is late"}
    return [row(n, {"judge": "pass"}, *[truth(n)] * voted, text=f"{texts[truth(n)]} {'so ' * 20}") for n in range(size)]


def label(docket, count, **how):
    asked = []
    for _ in range(count):
        docket.vote(task := docket.next("me", **how), truth(task.id))
        asked.append(task.id)
    return asked


def test_a_hunt_finds_mistakes_blind_and_leaves_the_estimate_and_the_holdout_alone(docket):
    docket.add(planted(300))
    docket.split()
    label(docket, 65)
    before = docket.agreement()["graders"][0]["estimated"]
    hunted = label(docket, 15, order="hunt")
    assert set(map(truth, hunted)) == {"fail"}
    assert docket.agreement()["graders"][0]["estimated"] == before
    assert {each["id"] for each in docket.records()} >= set(hunted)
    assert all(vote["blind"] for vote in docket.export("votes"))


def test_a_hunt_on_screen_starts_in_the_queues_order_and_learns_in_the_background(docket, store):
    docket.add(planted(200))
    first = label(docket, 40, order="hunt")
    assert docket.agreement()["graders"][0]["estimated"]["sample"] == len(first)
    work = ReviewQueue(ReviewSession(store, "other"), order="hunt")
    work.answer(work.queue.next(), "pass", 1)
    while not work.queue._picker._ranked:
        time.sleep(0.02)
    assert truth(work.queue.next().case.record.id) == "fail"
    work.queue.close()


def test_a_fit_in_its_own_process_ranks_as_one_in_this_does():
    graded = [Graded(n, f"word{n % 7} word{n % 3}", "", "pass", {}, (n,), {}) for n in range(60)]
    here, apart = Suspects(), SuspectsApart()
    for new, labelled in ((graded[:50], range(20)), (graded[50:], [*range(20), *range(50, 60)])):
        wrong = {n: n % 7 == 0 for n in labelled}
        assert apart.ranked(new, wrong) == (ranked := here.ranked(new, wrong))
        assert ranked[0] % 7 == 0


def test_a_hunt_on_screen_says_when_its_model_cannot_be_fitted(docket, store, monkeypatch):
    docket.add(planted(200, voted=True))
    monkeypatch.setattr("sys.executable", shutil.which("false"))
    work = ReviewQueue(ReviewSession(store, "other"), order="hunt")
    work.queue.next()
    work.queue._picker._timer.join()
    with pytest.raises(DocketError, match="could not be fitted: its process ended with status 1"):
        work.queue.next()


def test_a_hunt_needs_a_grader(docket):
    docket.add([row(1, {})])
    with pytest.raises(DocketError, match="evaldocket grade"):
        docket.next("me", order="hunt")
    with pytest.raises(DocketError, match="queue, hunt"):
        docket.next("me", order="best")


def test_a_found_slice_is_a_filter_that_opens_just_its_cases(cli, docket):
    docket.add(planted(250, voted=True))
    (found,) = docket.discover(grader="judge")["found"]
    assert (found["rate"]["value"], found["rest"]["value"]) == (1, 0) and found["n"] < 50
    assert [each["id"] for each in docket.records(found["filter"])] == [str(n) for n in range(0, 250, 5)]
    assert "Where people fail outputs on q" in (shown := cli("discover").out) and found["filter"] in shown


def test_no_slice_is_found_in_noise_or_in_labels_picked_by_hand(docket):
    rng = random.Random(0)
    docket.add([each | {"votes": row(0, {}, rng.choice(["pass", "fail"]))["votes"]} for each in planted(200)], run="a")
    assert not docket.discover()["found"]
    docket.add(
        [each for n, each in enumerate(planted(400, voted=True)) if n >= 200 and n % 2] + planted(600)[400:], run="b"
    )
    assert "Too few to search" in repr(docket.discover(grader="judge"))


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_where_reads_the_input_and_the_parsed_output(docket):
    docket.add(
        [row(1, {}, output='{"total": 5}'), row(2, {}, output='{"total": 50.5}'), row(3, {}, output="{")], run="a"
    )

    def ids(chosen):
        return [each["id"] for each in docket.records(chosen)]

    assert (ids('where:"output.total > 9"'), ids('-where:"output.total > 9"')) == (["2"], ["1", "3"])
    assert ids('where:"input.n > 1" where:"input.n < 3"') == ["2"] and not ids('where:"input.n > 7"')
    docket.add([row(8, {})], run="b")
    assert ids('where:"input.n > 7"') == ["8"]
    for broken, said in (("input.typo > 1", "no answer on any output"), ("input.n >", "does not compile")):
        with pytest.raises(DocketError, match=said):
            ids(f'where:"{broken}"')
    docket.add([row(9, {}, where="Paris")], run="c")
    assert ids("where:Paris") == ["9"]


def judged(n, *, voted=True):
    """Where the two graders agree they are right. Where they differ, the label is a coin's toss."""
    said, other = ("pass", "fail") if n % 2 else ("fail", "pass")
    split = n % 5 == 0
    return row(n, {"one": said, "two": other if split else said}, *[other if split and n % 20 < 10 else said] * voted)


def test_a_panel_decides_where_it_can_and_stays_the_same_version(cli, docket):
    Path("rubric.yaml").write_text("name: r\ncriteria: [{id: q, question: 'Right?'}]")
    Path("panel.yaml").write_text("name: panel\npanel: {graders: [one, two], agreement: 0.95}")
    files = {"rubric": "rubric.yaml", "grader": "panel.yaml"}
    docket.add(map(judged, range(300)), run="a", rubric="rubric.yaml")
    docket.split()
    (graded,) = docket.grade(**files)["graded"]
    assert (graded["verdicts"], graded["calls"]) == ({"pass": 120, "fail": 120, "abstain": 60}, 0)
    trust = docket.calibration(grader="panel")["graders"][0]["trust"]
    assert (trust["conclusion"], list(trust["bars"])) == ("trusted", ["tpr", "tnr"])
    assert trust["examples_left_out"] == 210

    docket.add(
        [*(judged(n, voted=False) for n in range(300, 340)), row(999, {"one": "pass"})], run="b", rubric="rubric.yaml"
    )
    (later,) = docket.grade(**files)["graded"]
    assert (later["grader"], later["ungraded"]) == (graded["grader"], 1)
    assert sum(int(n) % 5 == 0 for n in label(docket, 15)) >= 5
    assert docket.bridge("one", "panel", run="a")


@pytest.mark.parametrize(
    ("panel", "said"),
    [
        ("{graders: [one, three], agreement: 0.9}", '"three" must be one grader'),
        ("{graders: [one, two], agreement: 0.9}", "needs 30 labels"),
        ("{graders: [one, two], agreement: 90}", "panel.yaml:2"),
    ],
)
def test_a_panel_that_cannot_be_fitted_says_why(docket, panel, said):
    Path("rubric.yaml").write_text("name: r\ncriteria: [{id: q, question: 'Right?'}]")
    Path("panel.yaml").write_text(f"name: panel\npanel: {panel}")
    docket.add(map(judged, range(10)), rubric="rubric.yaml")
    with pytest.raises(DocketError, match=said):
        docket.grade(rubric="rubric.yaml", grader="panel.yaml")


def test_a_grader_stands_in_only_if_it_is_as_close_to_the_others_as_a_reviewer(docket):
    rng = np.random.default_rng(0)
    votes, good, poor = rng.random((120, 3)) < 0.85, rng.random(120) < 0.9, rng.random(120) < 0.6
    word = {True: "pass", False: "fail"}
    docket.add(row(n, {"good": word[good[n]], "poor": word[poor[n]]}, *map(word.get, votes[n])) for n in range(120))
    found = {each["grader"]: each["stand_in"] for each in docket.agreement(epsilon=0.15)["graders"]}
    assert (found["good"]["passes"], found["poor"]["passes"]) == (True, False)
    rests = [np.delete(votes, k, 1) for k in range(3)]
    scores = [[(rest == said[:, None]).mean(1) for said in (good, votes[:, k])] for k, rest in enumerate(rests)]
    assert found["good"]["advantage"] == pytest.approx(np.mean([g >= h for g, h in scores]))
    p = sorted(ttest_1samp(1.0 * (h >= g) - (g >= h), 0.15, alternative="less").pvalue for g, h in scores)
    assert found["good"]["winning_rate"] == max(k for k in (1, 2, 3) if p[k - 1] <= 0.05 * k / 3 / (11 / 6)) / 3
    assert docket.agreement(filter="id:1")["graders"][0]["stand_in"]["passes"] is None
    assert "It can stand in for a reviewer" in repr(docket.agreement(grader="good", epsilon=0.15))
