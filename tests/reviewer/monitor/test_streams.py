"""A stream's name means all of its days to whatever reads, and only a watch writes to them."""

from datetime import UTC, datetime

import pytest

from evaldocket import DocketError
from tests.support import REFUND, refund, simulated_target, write_lines

TODAY = str(datetime.now(UTC).date())


def day(date, count, failing=0, **fields):
    """The grader fails the first few, and so would people."""
    return [
        refund(f"{date}-{n}", grade="fail" if n < failing else "pass", time=f"{date}T00:00:{n % 60:02}Z", **fields)
        for n in range(count)
    ]


def watch(docket, *days):
    docket.watch(
        write_lines("logs/app.jsonl", [each for day in days for each in day]), run="prod", rubric=REFUND, once=True
    )


def label(docket, run, most):
    for _ in range(most):
        task = docket.next("ana", filter=f"run:{run} criterion:supported")
        failing = task.id in {each["id"] for each in docket.records(f"run:{run} grade:fail")}
        docket.vote(task, "fail" if failing else "pass")


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_streams_name_means_its_days_and_no_other_run_that_begins_with_it(docket):
    watch(docket, day("2026-03-01", 6, amount=500), day("2026-03-02", 4))
    docket.add([refund(1)], run="prod/sweep", rubric=REFUND)
    report = docket.report(run="prod")
    assert report.outputs == 10 and report.runs == ["prod/2026-03-02", "prod/2026-03-01"]
    assert report.failing.value == pytest.approx(0.6) and "prod · 10 outputs" in str(report)
    assert docket.status(filter="run:prod").outputs == len(list(docket.records("run:prod"))) == 10
    assert docket.status(filter="-run:prod").outputs == 1
    assert docket.status(filter='run:prod where:"output.amountCents == 500"').outputs == 6
    assert docket.discover(run="prod").run == docket.coverage(run="prod").run == "prod"
    assert docket.compare("prod", "prod/sweep").comparisons[0].baseline == "prod"
    assert docket.gate(run="prod").decision != "ship"
    assert [each.run for each in docket.recheck(rubric=REFUND, run="prod").runs] == report.runs[::-1]
    with pytest.raises(DocketError, match='no run "pro"'):
        docket.report(run="pro")


def test_estimates_weigh_each_day_by_its_size_and_leave_out_today(docket):
    watch(docket, day("2026-03-01", 20, failing=10), day("2026-03-02", 80, failing=5), day(TODAY, 30, failing=30))
    label(docket, "prod/2026-03-01", 10)
    assert "prod/2026-03-02" in docket.report(run="prod").criteria[0].pass_rate.reason
    label(docket, "prod/2026-03-02", 10)
    report, agreed, trusted = (each(run="prod") for each in (docket.report, docket.agreement, docket.calibration))
    estimated = agreed.graders[0].estimated
    for figure in (report.criteria[0].pass_rate, estimated.pass_rate, trusted.graders[0].pass_rate):
        assert figure.value == pytest.approx(0.85)
    assert estimated.run == trusted.graders[0].run == "prod"
    assert all(f"still coming into prod/{TODAY}" in each.caveats[0] for each in (report, agreed, trusted))


def test_labels_given_before_a_day_has_ended_are_picked_by_hand(docket, store):
    from evaldocket.review.answers import ReviewQueue
    from evaldocket.review.review_session import ReviewSession

    watch(docket, day(TODAY, 30))
    work = ReviewQueue(ReviewSession(store, "ana"))
    assert work.queue.next() is None and f"prod/{TODAY} is not served yet" in work.why_empty()[1][0]
    opened = sorted((work.open(n)[0] for n in range(1, 31)), key=lambda each: each.question.position)
    for served in opened[:5]:  # By chance, the very ones that a sample would begin with.
        work.answer(served, "fail", 1)
    assert docket.status().votes == 5
    assert "picked by hand" in docket.report(run="prod").criteria[0].pass_rate.reason


def test_a_day_is_never_the_gates_default_run(docket):
    watch(docket, day("2026-03-01", 3, amount=500))
    with pytest.raises(DocketError, match="only watched outputs"):
        docket.gate()
    docket.add([refund(1)], run="candidate", rubric=REFUND)
    watch(docket, day("2026-03-01", 3, amount=500), day("2026-03-02", 3, amount=500))
    assert str(docket.gate()) == str(docket.gate(run="candidate"))


def test_delete_and_close_take_one_day(docket):
    watch(docket, day("2026-03-01", 3), day("2026-03-02", 3))
    for act in (lambda run: docket.close_run(run), lambda run: docket.delete(run=run, reason="test", yes=True)):
        with pytest.raises(DocketError, match=r"is a stream.*--run prod/2026-03-02"):
            act("prod")
        act("prod/2026-03-01")
    assert docket.report(run="prod").outputs == 3


@pytest.mark.parametrize("name", ["prod", "prod/2026-03-01", "prod/2031-01-01"])
def test_an_import_takes_neither_a_streams_name_nor_a_day_of_it(docket, name):
    watch(docket, day("2026-03-01", 3))
    for rows, run in (([refund(1)], name), ([refund(1, run=name)], None)):
        with pytest.raises(DocketError, match="only `watch` writes"):
            docket.add(write_lines("more.jsonl", rows), run=run, rubric=REFUND)
    assert docket.status().outputs == 3


def test_status_gives_a_stream_one_line_and_pickers_list_its_days_last(docket):
    docket.add([refund(1)], run="candidate", rubric=REFUND)
    watch(docket, *(day(f"2026-03-{n:02}", 2) for n in range(1, 4)))
    said = str(docket.status())
    assert "6  prod, a stream of 3 days from 2026-03-01 to 2026-03-03" in said and "prod/" not in said
    assert docket.run_names()[:3] == ["prod", "candidate", "prod/2026-03-03"]


def test_run_makes_no_call_for_a_run_that_has_a_streams_name(docket, tmp_path):
    watch(docket, day("2026-03-01", 3))
    with pytest.raises(DocketError, match="only `watch` writes"):
        docket.run(rubric=REFUND, target=simulated_target(tmp_path), run="prod", from_run="prod")
