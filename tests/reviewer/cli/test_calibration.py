import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

from evaldocket.stats.rates import below, discoveries, paired, rate
from tests.support import REFUND, fill, queue_for, refund, staffed, work, write_lines


def truth(n):
    return "fail" if n % 3 == 0 else "pass"


def graded(n, wrong=False, labelled=True, **fields):
    said = {"pass": "fail", "fail": "pass"}[truth(n)] if wrong else truth(n)
    return refund(n, grade=said, votes={"a": truth(n)} if labelled else None, **fields)


def report(cli, *more):
    return cli("calibration", "--json", *more).json["graders"][0]


def test_the_worked_examples():
    change = np.zeros(100)
    change[[0, 1, 5, 10]] = -1, -1, -1, 1
    found = paired(np.arange(100) // 5, change)
    assert (found.value, found.low, found.high) == pytest.approx((-0.02, -0.1513, 0.1149), abs=1e-4)
    p_values = [below(rate(np.arange(n), np.arange(n) < k), 0.9) for k, n in ((12, 20), (15, 20), (45, 50))]
    assert p_values == pytest.approx([0.0004, 0.0432, 0.5688], abs=1e-4)
    assert discoveries(p_values) == [True, False, False]


@pytest.mark.parametrize(
    ("size", "wrong_every", "conclusion"),
    [(150, 50, "trusted"), (150, 2, "not trusted"), (12, 50, "not enough evidence"), (2, 2, "not enough evidence")],
)
def test_the_conclusion(cli, store, size, wrong_every, conclusion):
    fill(store, (graded(n, n % wrong_every == 1) for n in range(size)))
    assert report(cli)["trust"]["conclusion"] == conclusion


def said(cli, *command):
    return " ".join(cli(*command).out.split())


def test_it_opens_with_whether_to_trust_and_why(cli, store):
    fill(store, (graded(n, n < 150 and n % 3 == 0, slices={"area": n // 150}) for n in range(300)))
    text = said(cli, "calibration")
    assert text.startswith(
        "supported · judge Not trusted: it catches under 80% of what people fail. Its weakest slice is area:0, "
        "where it is right 67% ("
    )
    assert "TNR" not in text and "✗ The grader catches 50% (" in text


@pytest.mark.parametrize(("wrong_every", "conclusion"), [(8, "trusted"), (4, "not trusted")])
def test_the_labels_that_it_asks_for_do_about_settle_it(cli, store, wrong_every, conclusion):
    def add(start, stop):
        fill(store, (graded(n, n % wrong_every == 1) for n in range(start, stop)))
        return report(cli)

    more = add(0, 48)["labels_to_settle"]
    assert f"About {more} more labels should settle that" in (text := said(cli, "calibration"))
    assert "but no more can be had" in text and ("against it" in text) == (conclusion == "not trusted")
    assert add(48, 48 + more // 3)["trust"]["conclusion"] == "not enough evidence"
    found = add(48 + more // 3, 48 + more)
    assert (found["trust"]["conclusion"], found["labels_to_settle"]) == (conclusion, None)


def test_no_number_of_labels_is_promised_for_a_figure_on_its_bar(cli, store):
    fill(store, (graded(n, n % 5 == 1) for n in range(150)))
    assert report(cli)["labels_to_settle"] is None and "It sits on or near that bar" in said(cli, "calibration")


def test_labels_are_not_asked_for_where_only_abstention_is_open(cli, store):
    fill(store, [*map(graded, range(150)), *(refund(n, grade="abstain", votes={"a": "pass"}) for n in range(150, 164))])
    assert report(cli)["labels_to_settle"] is None and "labels do not change it" in said(cli, "calibration")


def test_a_slice_of_one_case_is_never_ranked_worst(cli, store):
    lone = [graded(n, True, slices={"area": "lone"}, family="one") for n in range(12)]
    fill(store, [*lone, *(graded(n, n % 7 == 0, slices={"area": "broad"}) for n in range(12, 60))])
    text = said(cli, "calibration")
    assert "weakest slice is area:broad" in text and "area:lone 12 labels on variants of 1 case" in text
    text = said(cli, "agreement", "--by", "area")
    assert text.index("broad") < text.index("Not ranked") < text.index("lone")


def test_the_rubric_sets_the_bars(cli, store, tmp_path):
    fill(store, map(graded, range(150)), rubric=staffed(tmp_path, "trust: {tnr: 0.99}"))
    assert report(cli)["trust"]["conclusion"] == "not enough evidence"


def test_an_unlabelled_night_does_not_undo_trust(cli, store):
    fill(store, map(graded, range(150)))
    fill(store, (graded(n, labelled=False) for n in range(200, 300)), "night")
    found = report(cli)
    assert (found["run"], found["pass_rate"]["value"], found["trust"]["conclusion"]) == ("night", None, "trusted")
    assert "sample of run (under a day old)" in cli("calibration").out


def test_weak_thin_and_difficult_slices_are_named(cli, store):
    def slices(n):
        return {"area": "thin" if n < 4 else "weak" if n < 40 else "fine", "kind": "Boundary" if n < 40 else "clear"}

    fill(store, (graded(n, 4 <= n < 20, slices=slices(n)) for n in range(150)))
    found = report(cli, "--by", "area")
    flags = {each["slice"]["area"]: (each["weak"], each["too_few"]) for each in found["slices"]}
    assert flags == {"weak": (True, False), "thin": (False, True), "fine": (False, False)}
    assert [each["accuracy"]["value"] for each in found["difficulty"]] == pytest.approx([0.6, 1])


def test_about_that_many_more_labels_reach_the_width(cli, store):
    fill(store, (graded(n, n % 7 == 0, labelled=False) for n in range(2000)))
    queue, label = queue_for(store), lambda served: truth(int(served.case.record.id[1:]))
    work(queue, label, most=80)
    assert report(cli, "--width", 0.01)["more_labels"] is None
    work(queue, label, most=report(cli, "--width", 0.1)["more_labels"])
    rate = report(cli)["pass_rate"]
    assert rate["high"] - rate["low"] == pytest.approx(0.1, abs=0.04)


def test_votes_declared_a_random_sample_count_in_estimates(cli):
    write_lines("a.jsonl", [graded(n, labelled=n < 30) for n in range(600)])
    cli("import", "a.jsonl", "--rubric", REFUND, "--random-sample")
    estimated = cli("agreement", "--json").json["graders"][0]["estimated"]
    assert (estimated["sample"], estimated["pass_rate"]["value"]) == (30, pytest.approx(2 / 3))


def test_a_bridge_counts_the_fixed_and_broken_and_filters_find_them(cli, store):
    records = [graded(n, n < 10) for n in range(100)]
    for n, record in enumerate(records):
        record["grades"] += [graded(n, n in (9, 11))["grades"][0] | {"grader": "new@2"}]
    fill(store, records)
    (found,) = cli("bridge", "judge", "new", "--json").json["bridges"]
    assert (found["fixed"], found["broken"], found["difference"]["value"]) == (9, 1, pytest.approx(0.08))
    assert [each["accuracy"]["value"] for each in found["graders"]] == pytest.approx([0.9, 0.98])
    assert cli("status", "--json", "--filter", "differs:judge agrees:new@2").json["outputs"] == 9


def test_a_calibration_set_is_the_same_every_time_and_examples_are_balanced(cli, store):
    records = [graded(n) for n in range(90)]
    for record in records:
        record["votes"][0]["note"] = f"about {record['id']}"
    fill(store, records)
    cli("split")
    for name in "ab":
        cli("export", "calibration", "--split", "dev", "--out", f"{name}.jsonl")
    manifest = json.loads(Path("a.manifest.json").read_text())
    assert Path("b.manifest.json").read_text() == Path("a.manifest.json").read_text()
    assert manifest["sha256"] == hashlib.sha256(Path("b.jsonl").read_bytes()).hexdigest()
    assert manifest["labels"] == {"supported": {"pass": 18, "fail": 9}} and manifest["splits"] == {"dev": 27}
    assert sum(each["weight"] * each["labels"] for each in manifest["weights"]) == 27
    few, train = cli("export", "examples").rows, cli("export", "records", "--split", "train").rows
    assert [row["verdict"] for row in few] == ["fail", "pass"] * 3
    assert all(row["reason"] == f"about {row['id']}" and row["id"] in [each["id"] for each in train] for row in few)


def test_a_slice_that_only_overlaps_a_weak_one_is_cleared_by_the_filter_offered(cli, store):
    def slices(n):
        return {"area": "weak" if n < 40 else "fine", "channel": "chat" if n < 70 else "mail"}

    fill(store, (graded(n, n < 24, slices=slices(n)) for n in range(200)))
    assert "filter by -area:weak" in " ".join(cli("calibration").out.split())
    assert [each["slice"] for each in report(cli)["slices"] if each["weak"]] == [{"area": "weak"}, {"channel": "chat"}]
    assert not any(each["weak"] for each in report(cli, "--filter=-area:weak")["slices"])
    assert report(cli)["trust"]["accuracy"]["value"] == pytest.approx(0.88)


@pytest.mark.parametrize(("command", "said"), [("calibration", "Pass rate of run"), ("agreement", "In run run")])
def test_the_figures_of_a_part_are_not_passed_off_as_the_runs(cli, store, command, said):
    fill(store, (graded(n, slices={"locale": "de-DE" if n % 2 else "ja-JP"}) for n in range(60)))
    assert f"{said} under locale:de-DE" in cli(command, "--filter", "locale:de-DE").out
    assert " under locale" not in cli(command, "--run", "run").out


@pytest.mark.parametrize("command", ["calibration", "agreement", "report", "status", "export records"])
@pytest.mark.parametrize(("value", "hint"), [("DE-de", "Did you mean locale:de-DE?"), ("x", "The slice has: de-DE.")])
def test_a_slice_value_that_no_output_has_is_pointed_out(cli, store, command, value, hint):
    fill(store, [graded(1, slices={"locale": "de-DE"})])
    assert f"No output has locale:{value}. {hint}" in cli(*command.split(), "--filter", f"locale:{value}").err
