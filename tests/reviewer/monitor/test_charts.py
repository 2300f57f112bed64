"""Reports over time."""

from pathlib import Path

import pytest

from evaldocket import DocketError
from tests.support import REFUND, refund

TIMES = ["2026-03-01T23:30:00-02:00", "2026-03-01T23:59:59.9Z", "2026-03-02T01:59:00Z", "2026-03-09T00:00:00Z", None]


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_plain_run_is_counted_by_hour_day_or_week_in_utc_and_each_row_opens_its_cases(docket):
    docket.add([refund(n, time=time) for n, time in enumerate(TIMES)], run="log", rubric=REFUND)
    wanted = {
        "hour": {"2026-03-01T23:00Z": 1, "2026-03-02T01:00Z": 2, "2026-03-09T00:00Z": 1},
        "day": {"2026-03-01": 1, "2026-03-02": 2, "2026-03-09": 1},
        "week": {"2026-02-23": 1, "2026-03-02": 2, "2026-03-09": 1},
    }
    for period, counts in wanted.items():
        *rows, untimed = (report := docket.report(by=period)).slices[period]
        assert [(row.name, row.outputs) for row in rows] == list(counts.items()) and untimed.outputs == 1
        assert all(len(list(docket.records(str(row.filter)))) == row.outputs for row in [*rows, untimed])
        assert f"Over time: all of log, by {period}" in str(report)
    assert "Over time" not in str(docket.report())


def test_a_slice_named_day_outranks_the_time_axis(docket):
    docket.add([refund(1, time=TIMES[0], slices={"day": "Sunday"})], run="log", rubric=REFUND)
    assert [row.name for row in docket.report(by="day").slices["day"]] == ["Sunday"]


def test_outputs_without_times_have_no_time_axis(docket):
    docket.add([refund(1)], run="log", rubric=REFUND)
    with pytest.raises(DocketError, match='has a "time"'):
        docket.report(by="week")


def test_the_simulated_month_has_one_alert_which_every_report_draws(docket):
    docket.demo(scenario="watch")
    (alert,) = docket.alerts().alerts
    assert (alert.signal, alert.pointer, tuple(alert.slice)) == ("null", "/po", ("source", "scan"))
    assert all('"po": null' in each["output"] for each in docket.records(alert.filter))
    report = docket.report(by="day")
    said = " ".join(str(report).split())
    assert len(report.slices["day"]) == 30 and alert.text in said and "┄" in said and "─▲─" in said
    assert all(field in said for field in ("in /vendor", "in /total", '"USD" in /', "in /po"))
    docket.report(run="simulated-watch", by="week", html="page.html")
    page = Path("page.html").read_text()
    assert (
        page.count('class="raised"') == 1
        and "Nulls in /po rose" in page
        and "release" not in page.partition("<main>")[2]
    )
    assert docket.demo(scenario="watch").outputs == report.outputs
