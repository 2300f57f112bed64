"""A watch grades a sample within its budget, and notices a grader that has changed behind its name."""

import json
import random
import re
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from evaldocket import DocketError
from evaldocket.monitor import grading
from tests.provider import chat
from tests.support import REFUND, refund

pytestmark = pytest.mark.usefixtures("model")


class Model:
    """It stands behind the grader's file. An output is bad if its ticket's number is a multiple of `every`."""

    def __init__(self):
        self.every, self.noise, self.rng = 3, 0, random.Random(1)

    def __call__(self, body):
        is_bad = int(re.search(r"ticket(\d+)x", json.dumps(body))[1]) % self.every == 0
        verdict = "fail" if is_bad != (self.rng.random() < self.noise) else "pass"
        return chat(json.dumps({"verdict": verdict, "evidence": ["/output/explanation"], "reason": "so it says"}))


@pytest.fixture
def model(docket, provider):
    provider.default = Model()
    keys = {"name": "j", "openai": {"model": "m", "base_url": provider.url}, "concurrency": 2, "retries": 0}
    Path("grader.yaml").write_text(json.dumps(keys))
    return provider.default


@pytest.fixture
def next_day(monkeypatch):
    def move():
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + 86_400)

    return move


def watch(docket, numbers, budget, date=None, **flags):
    when = f"{date}T12:00:00Z" if date else datetime.fromtimestamp(time.time(), UTC).isoformat()
    with Path("logs/app.jsonl").open("a") as file:
        file.writelines(json.dumps(refund(n, time=when)) + "\n" for n in numbers)
    return docket.watch("logs", run="prod", rubric=REFUND, once=True, grade="grader.yaml", daily_budget=budget, **flags)


def labelled_day(docket, size=60):
    watch(docket, range(size), size, "2026-03-01")
    while task := docket.next("ana", filter="criterion:supported"):
        docket.vote(task, "pass" if int(task.id[1:]) % 3 else "fail")


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_the_budget_holds_across_restarts_and_comes_back_the_next_day(docket, provider, next_day):
    assert watch(docket, range(100), 10, "2026-03-01").grades == len(provider.requests) == 10
    assert watch(docket, range(100, 200), 10, "2026-03-02").grades == 0 and len(provider.requests) == 10
    next_day()
    assert watch(docket, [], 10).grades == 10 and len(provider.requests) == 20
    drawn = [int(each["id"][1:]) for each in docket.records("grader:j")]
    assert sum(n >= 100 for n in drawn) == 10 and drawn != [*range(10), *range(100, 110)]


def test_a_graders_pass_rate_weighs_each_grade_by_its_chance(docket, next_day):
    watch(docket, range(0, 60, 3), 10, "2026-03-01")  # Half of 20 failures are graded,
    next_day()
    watch(docket, [n for n in range(270) if n % 3], 10, "2026-03-02")  # and 10 of 180 passes.
    (graded,) = docket.report(run="prod").criteria[0].graders.values()
    assert graded.pass_rate.value == pytest.approx(0.9)
    assert docket.calibration(run="prod").graders[0].graders_pass_rate.value == pytest.approx(0.9)


def test_a_grader_that_changes_loses_its_trust_and_raises_no_alert_against_the_system(docket, model, next_day):
    labelled_day(docket)
    assert docket.calibration().graders[0].trust.conclusion == "trusted"
    docket.export("trust", out="trust.json")
    next_day()
    assert watch(docket, range(100, 130), 90).grades == 30 and not docket.alerts().alerts
    Path("gated.yaml").write_text(REFUND.read_text() + "\ngate: {criteria: {supported: 0.2}}\n")
    gating = {"run": docket.run_names()[1], "rubric": "gated.yaml", "trust": "trust.json"}
    assert docket.gate(**gating).decision == "ship"
    next_day()
    model.every = 1
    assert watch(docket, range(200, 500), 90).grades == 0
    assert [(each.signal, each.state) for each in docket.alerts().alerts] == [("grader", "open")]
    assert "Not trusted: it has changed behind its name" in str(docket.calibration())
    with pytest.raises(DocketError, match="No grader has been measured"):
        docket.export("trust", out="again.json")
    with pytest.raises(DocketError, match="has changed behind its name"):
        docket.grade(rubric=REFUND, grader="grader.yaml")
    assert "is not trusted" in str(docket.gate(**gating)) and docket.gate(**gating).decision == "escalate"
    docket.calibration(restore="j")
    assert docket.calibration().graders[0].trust.conclusion == "trusted"


def test_a_change_after_the_days_check_is_found_before_its_grades_are_stored(docket, model, next_day):
    labelled_day(docket)
    next_day()
    assert watch(docket, range(100, 110), 300).grades == 10
    model.every = 1
    assert watch(docket, range(200, 300), 300).grades == 0
    assert [each.signal for each in docket.alerts().alerts] == ["grader"]


def test_a_change_in_the_system_is_not_blamed_on_the_grader(docket, next_day):
    labelled_day(docket)
    next_day()
    watch(docket, range(100, 110), 300)
    assert watch(docket, range(300, 600, 3), 300).grades == 100
    assert "grader" not in [each.signal for each in docket.alerts().alerts]


def test_a_grader_that_is_only_erratic_keeps_its_name(docket, model, next_day):
    labelled_day(docket)
    model.noise = 0.25
    for day in range(3):
        next_day()
        assert watch(docket, [100 + day], 120).grades == 1
    assert not docket.calibration().graders[0].trust.changed


def test_a_grader_that_is_down_costs_a_few_calls_and_stops_no_record(docket, provider):
    provider.default = (500, "down", {})
    done = watch(docket, range(50), 40)
    assert (done.outputs, done.grades, len(provider.requests)) == (50, 0, 3)
    assert any("is not grading for now" in each for each in done.warnings)


def test_a_running_watch_grades_off_its_loop(docket, watching, monkeypatch):
    monkeypatch.setattr(grading, "_BETWEEN_DRAWS", 0.05)
    with watching("logs", rubric=REFUND, grade="grader.yaml", daily_budget=10**7) as running:
        Path("logs/app.jsonl").write_text("".join(json.dumps(refund(n)) + "\n" for n in range(5)))
        running.until(lambda: sum(bool(each.get("grades")) for each in running.records(5)) == 5)


@pytest.mark.parametrize(
    "flags",
    [{"grade": "grader.yaml", "rubric": REFUND}, {"daily_budget": 5}, {"grade": "grader.yaml", "daily_budget": 5}],
)
def test_grading_takes_a_budget_and_a_rubric(docket, flags):
    with pytest.raises(DocketError, match="--daily-budget"):
        docket.watch("logs", run="prod", once=True, **flags)
