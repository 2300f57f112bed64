import random
import re

import pytest
from pytest import approx

from tests.support import fill, pandalm_records, queue_for, refund, work, write_lines


def row_of(report, grader, **part):
    (row,) = (row for row in report["graders"] if (row["grader"], row["slice"]) == (grader, part or None))
    return row


def test_pandalm_gives_its_reference_figures(cli, shared):
    folder = shared("data/pandalm")
    cli("import", write_lines("pandalm.jsonl", pandalm_records(folder)))
    report = cli("agreement", "--by", "app", "--json").json
    gpt = row_of(report, "gpt-3.5")
    assert (gpt["n"], gpt["abstained"], gpt["kappa"]["value"]) == (974, 25, approx(0.4929, abs=5e-5))
    assert gpt["estimated"]["kappa"]["value"] == approx(gpt["kappa"]["value"])
    assert row_of(report, "PandaLM-7B")["accuracy"]["value"] == approx(0.6677, abs=5e-5)
    assert report["reviewers"][0]["alpha"]["value"] == approx(0.8642, abs=5e-5)
    table = re.findall(
        r"^\| (\S[^|]*) \| \d+ \| \d+ \| (\d+) \|((?: -?0\.\d+ \|){4})$", (folder / "SOURCE.md").read_text(), re.M
    )
    assert len(table) == 10
    for app, n, figures in table:
        rows = [row_of(report, grader, app=app) for grader in ("gpt-3.5", "PandaLM-7B")]
        assert rows[0]["n"] == int(n)
        found = [row[name]["value"] for row in rows for name in ("accuracy", "kappa")]
        assert found == approx([float(figure) for figure in figures.split("|")[:4]], abs=5e-5)
    accuracies = [row["accuracy"]["value"] for row in report["graders"] if row["grader"] == "gpt-3.5" and row["slice"]]
    assert accuracies == approx(sorted(accuracies))


def test_devai_gives_its_confusion_matrix(cli, shared):
    maps = ["input=query", "output=criteria", "vote.met.experts=human_satisfied", "grade.met.judge=judge_satisfied"]
    cli("import", shared("data/devai") / "requirements.jsonl", *(word for each in maps for word in ("--map", each)))
    report = cli("agreement", "--by", "system", "--json").json
    assert row_of(report, "judge")["confusion"] == {
        "pass": {"pass": 351, "fail": 50},
        "fail": {"pass": 64, "fail": 633},
    }
    assert row_of(report, "judge", system="MetaGPT")["kappa"]["value"] == approx(0.7751, abs=5e-5)


def test_estimates_undo_the_queues_taste_for_failures(cli, store):
    rng = random.Random(1)
    truth = {f"c{n}": rng.random() < 0.85 for n in range(600)}
    passed = {name: rng.random() < (0.95 if good else 0.3) for name, good in truth.items()}
    store.set("salt", "fixed")
    fill(store, [refund(n, grade="pass" if passed[f"c{n}"] else "fail") for n in range(600)])
    for chosen, most in (("grade:fail", 600), ("", 25)):
        work(queue_for(store, chosen=chosen), lambda served: "pass" if truth[served.case.record.id] else "fail", most)
    row = row_of(cli("agreement", "--json").json, "judge")
    assert row["tpr"]["high"] < 0.65
    for name, true in (("tpr", 0.95), ("tnr", 0.7), ("pass_rate", 0.85)):
        assert row["estimated"][name]["low"] < true < row["estimated"][name]["high"]
    assert "the grader passes 95%" in cli("agreement").out


def test_an_unsampled_stratum_is_refused_by_name(cli, store):
    fill(store, [refund(n, grade="pass" if n % 2 else "fail") for n in range(20)])
    work(queue_for(store, chosen="grade:fail"))
    estimate = row_of(cli("agreement", "--json").json, "judge")["estimated"]["tpr"]
    assert estimate["value"] is None and "the grader passed" in estimate["reason"]


def test_without_a_grader_the_pass_rate_comes_by_slice(cli, store):
    fill(store, [refund(n, votes={"a": "pass" if n % 4 else "fail"}, slices={"half": n % 2}) for n in range(40)])
    rows = cli("agreement", "--by", "half", "--json").json["graders"]
    rates = [(row["slice"], row["estimated"]["pass_rate"]["value"]) for row in rows]
    assert rates == [(None, 0.75), ({"half": "0"}, 0.5), ({"half": "1"}, 1)]
    assert "People pass 75%" in cli("agreement", "--by", "half").out


def test_plain_figures_span_runs_and_estimates_describe_one(cli, store):
    fill(store, [refund(1, grade="pass", votes={"a": "fail"}, amount=101)], "old")
    fill(store, [refund(2, grade="pass", votes={"a": "pass"})], "new")
    report = cli("agreement", "--by", "run", "--by", "code", "--json").json
    whole = row_of(report, "judge")
    assert (whole["accuracy"]["value"], whole["estimated"]["accuracy"]["value"]) == (0.5, 1)
    assert row_of(report, "judge", run="old")["estimated"]["accuracy"]["value"] == 0
    assert row_of(report, "judge", code="INVALID_AMOUNT")["n"] == 1
    assert row_of(cli("agreement", "--run", "old", "--json").json, "judge")["n"] == 1


@pytest.mark.parametrize("flag", ["--run", "--criterion", "--grader", "--by"])
def test_an_unknown_name_is_refused(cli, store, flag):
    fill(store, [refund(1, grade="pass")])
    assert '"nope"' in cli("agreement", flag, "nope", code=2).err
