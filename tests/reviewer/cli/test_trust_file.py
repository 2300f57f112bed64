"""`export trust` and `gate --trust`: labels in one store, and the decision in another."""

import json
from pathlib import Path

import pytest

from evaldocket.reports.trust_file import checksum
from evaldocket.store.database import Store
from tests.scoring import gated, order, rubric_in
from tests.support import fill, queue_for, work

FLOOR = "gate: {criteria: {good: 0.7}}\n"
CI = ("--store", "ci.db", "--trust", "trust.json")


def judged(size, first=0, *, passing=1.0, fooled=0.0, labelled=False, grader="judge@1"):
    """People pass the first share of these. The grader passes those, and the share `fooled` of the others."""
    good, lenient = round(size * passing), round(size * (passing + (1 - passing) * fooled))
    votes = (({"vote.good.rosalind": n < good} if labelled else {}) for n in range(size))
    return [order(f"case{first + n}", **{f"grade.good.{grader}": n < lenient}, **v) for n, v in enumerate(votes)]


@pytest.fixture
def export(cli, store, tmp_path):
    def export(size=300, fooled=0.05):
        fill(store, judged(size, passing=0.5, fooled=fooled, labelled=True), "acme", rubric_in(tmp_path, FLOOR))
        cli("export", "trust", "--out", "trust.json")
        return json.loads(Path("trust.json").read_text())

    return export


@pytest.fixture
def ci(tmp_path):
    with Store.open(tmp_path / "ci.db", create=True) as opened:
        yield opened


@pytest.mark.parametrize(("passing", "decision"), [(0.9, "ship"), (0.71, "escalate"), (0.5, "hold")])
def test_the_gate_decides_as_it_would_with_the_labels(cli, store, ci, export, passing, decision):
    export()
    for each in (store, ci):
        fill(each, judged(100, 1000, passing=passing), "pr", Path("rubric.yaml"))
    with_labels, with_file = (cli("gate", "--json", *words, code=None).json for words in ((), CI))
    assert with_file["decision"] == with_labels["decision"] == decision
    assert with_file["checks"] == with_labels["checks"]
    assert "300 labels in trust.json" in str(with_file["details"])
    gated(cli, "escalate", "--store", "ci.db")


def test_the_file_has_counts_and_no_text(export):
    (record,) = export(fooled=0.2)["graders"]
    figures = record["measurements"][0]["figures"]
    assert (record["grader"], record["graded"], figures["TNR"]["count"]) == ("judge@1", 300, 150)
    assert (figures["TPR"]["value"], figures["TNR"]["value"]) == pytest.approx((1, 0.8))
    assert not any(word in Path("trust.json").read_text() for word in ("case", "acme", "rosalind", "Is it good"))


@pytest.mark.parametrize(
    ("grader", "old", "new", "said"),
    [
        ("judge@2", "", "", "no record of judge@2 on good, only of judge@1"),
        ("judge@1", "Is it good?", "Is it kind?", "another question"),
        ("judge@1", "it good?", "it good?, threshold: 0.9", "another threshold"),
        ("judge@1", "gate:", "trust: {tnr: 0.99}\ngate:", "does not clear the bar for TNR"),
    ],
)
def test_a_record_of_something_else_escalates(cli, ci, export, grader, old, new, said):
    export()
    (rubric := Path("other.yaml")).write_text(Path("rubric.yaml").read_text().replace(old, new))
    fill(ci, judged(100, 1000, grader=grader), "pr", rubric)
    assert said in gated(cli, "escalate", *CI)


@pytest.mark.parametrize(("size", "fooled"), [(8, 0), (300, 0.6)])
def test_a_thin_or_bad_record_escalates(cli, ci, export, size, fooled):
    export(size, fooled)
    fill(ci, judged(100, 1000), "pr", Path("rubric.yaml"))
    assert "does not vouch for judge@1" in gated(cli, "escalate", *CI)


def test_the_runs_own_labels_still_count(cli, ci, export):
    export()
    fill(ci, judged(1000, 1000), "pr", Path("rubric.yaml"))
    gated(cli, "ship", *CI)
    work(queue_for(ci), lambda served: "fail", most=2)
    assert "contradict" in gated(cli, "escalate", *CI)


def test_labels_on_another_run_still_count(cli, ci, export):
    export()
    fill(ci, judged(20, 500, passing=0.5, fooled=0.3, labelled=True), "earlier", Path("rubric.yaml"))
    fill(ci, judged(100, 1000), "pr", Path("rubric.yaml"))
    assert "contradict trust.json on the TNR" in gated(cli, "escalate", *CI)


def test_a_runs_labels_are_not_used_twice(cli, export):
    export()
    assert "this run's own labels" in gated(cli, "hold", "--trust", "trust.json")


def test_a_malformed_or_edited_file_is_refused(cli, ci, export):
    text = json.dumps(export())
    fill(ci, judged(100, 1000), "pr", Path("rubric.yaml"))

    def refusal(content):
        Path("trust.json").write_text(content)
        return " ".join(cli("gate", *CI, code=2).err.split())

    assert "checksum" in refusal(text.replace("judge@1", "judge@2"))
    for content in ("", "[]", "{}", text[:-9], "[" * 5000):
        assert "trust.json is not a trust file" in refusal(content)
    for old, new in [
        ('"graded": 300', '"graded": 3'),
        ('"count": 150', '"count": -1'),
        ('"value": 1.0', '"value": 0.1'),
        ('"high": 1.0', '"high": 7'),
        ('"abstention"', '"other"'),
        ("all outputs", "picked"),
    ]:
        edited = json.loads(text.replace(old, new))
        assert "at /graders/0" in refusal(json.dumps(edited | {"checksum": checksum(edited)}))
    assert "could not be read" in cli("gate", "--trust", "absent.json", code=2).err


def test_exporting_the_holdouts_figures_is_a_look(cli, store, tmp_path):
    fill(store, judged(100, passing=0.5, labelled=True), "acme", rubric_in(tmp_path, FLOOR))
    cli("split")
    assert cli("export", "trust").json["graders"][0]["measurements"][0]["rests_on"] == "holdout"
    assert "scored on the holdout by export trust" in cli("log", "--json").out


def test_nothing_is_written_without_labels_or_for_a_retired_grader_or_under_a_filter(cli, store, export, tmp_path):
    fill(store, judged(10, 1000), "unlabelled", rubric_in(tmp_path, FLOOR))
    assert "No grader has been measured" in cli("export", "trust", "--out", "trust.json", code=2).err
    assert not Path("trust.json").exists()
    export()
    assert "Leave out --filter" in cli("export", "trust", "--filter", "run:acme", code=2).err
    cli("calibration", "--retire", "judge@1", "--reason", "old")
    assert "Left out as retired: judge@1" in cli("export", "trust", code=2).err
