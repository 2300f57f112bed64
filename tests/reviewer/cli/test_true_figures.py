"""A figure, a label or a vote says only what happened."""

import csv
import io
import json
import os
import re
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from evaldocket import Docket
from evaldocket.formats.cells import guarded, unguarded, write_csv, write_records_csv
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.values import MISSING
from evaldocket.stats.estimate import Estimate
from evaldocket.text import limits, number
from evaldocket.tui.shrink_text import changes
from tests.support import REFUND, cast, fill, refund, rule, simulated_target, unauthorized, write_lines

PAIRS = "kind: pair, spellings: {a: [1], b: [2], tie: [0, Tie]}"


def graded(cli, criterion, written):
    Path("r.yaml").write_text(f"{{name: x, criteria: [{{id: q, question: 'Well?', {criterion}}}]}}")
    pair = {"versus": {"output": "Two."}} if "pair" in criterion else {}
    rows = [{"id": n, "input": n, "output": "One.", "grade.q.judge": each} | pair for n, each in enumerate(written)]
    cli("import", write_lines("log.jsonl", rows), "--rubric", "r.yaml")
    return [row["grades"][0]["verdict"] for row in cli("export", "records").rows]


@pytest.mark.parametrize(
    ("criterion", "written", "meant"),
    [
        (PAIRS, [1, 2, 0, "2", "Tie", 7, 7], ["a", "b", "tie", "b", "tie", "error", "error"]),
        ("spellings: {pass: [4, 5], fail: [1, 2, 3]}", [1, 3, 4, 5], ["fail", "fail", "pass", "pass"]),
        ("spellings: {pass: [5]}", [5, 3, 2, 1], ["pass", "error", "error", "error"]),
        ("options: [low, high], spellings: {low: [1], high: [2, 3]}", [1, 2, 3], ["low", "high", "high"]),
        ("kind: multi, options: [x, z], spellings: {x: [1], z: [2]}", [1, 2, 2], [["x"], ["z"], ["z"]]),
        ("kind: number, range: [0, 5], spellings: {5: [best]}", [1, "best", 3], [1, 5, 3]),
    ],
)
def test_grades_follow_the_spellings_of_the_rubric(cli, criterion, written, meant):
    assert graded(cli, criterion, written) == meant


def test_a_tools_bare_scores_follow_them_too(cli):
    Path("r.yaml").write_text("{name: x, criteria: [{id: q, question: 'Well?', spellings: {pass: [5], fail: [1, 2]}}]}")
    samples = [
        {"id": n, "epoch": 1, "input": "q", "target": "", "output": {}, "scores": {"q": {"value": n}}}
        for n in (1, 3, 5)
    ]
    Path("log.json").write_text(json.dumps({"status": "success", "eval": {}, "samples": samples}))
    for _ in range(2):
        cli("import", "log.json", "--rubric", "r.yaml")
    assert [row["grades"][0]["verdict"] for row in cli("export", "records").rows] == ["fail", "abstain", "pass"]


def test_the_grades_of_pandalm_are_read_as_they_are_written(cli, shared):
    said = json.loads((shared("data/pandalm") / "gpt-3.5-turbo-testset-v1.json").read_text())
    found = graded(cli, PAIRS, [each["gpt_result"] for each in said])
    assert [found.count(each) for each in ("a", "b", "tie", "error")] == [460, 476, 38, 25]


def test_a_ruling_on_ones_own_vote_is_no_agreement(store, cli):
    fill(store, [refund(n, votes={"ana": "pass"}) for n in range(2)])
    rule(store, "c0", "pass", who="ana")
    rule(store, "c1", "fail", who="lead")
    (ana,) = cli("reviewers", "--json").json["reviewers"]
    assert (ana["with_rulings"]["n"], ana["with_rulings"]["value"], ana["with_others"]["n"]) == (1, 0, 0)


@pytest.mark.parametrize(
    ("chosen", "blind"), [("grade:fail", False), ("reward:0", False), ("tag:bad", False), ("", True)]
)
def test_a_vote_is_not_blind_once_a_filter_has_given_the_answer_away(store, location, cli, chosen, blind):
    fill(store, [refund(0, grade="fail", hidden={"reward": 0}, tags=["bad"])])
    with Docket.open(location) as docket:
        docket.next("me", filter=chosen)
        docket.vote(docket.next("me"), "fail")
    assert [row["blind"] for row in cli("export", "votes").rows] == [blind]


def test_a_budget_of_nothing_makes_no_call(store, location, tmp_path):
    fill(store, [unauthorized(0)])
    with Docket.open(location) as docket:
        found = docket.shrink(rubric=REFUND, target=(target := simulated_target(tmp_path)), budget=0)
        assert not found["shrinks"] and found["left"] and not (tmp_path / "calls").exists()
        with pytest.raises(DocketError, match="per_code is 0"):
            docket.shrink(rubric=REFUND, target=target, per_code=0)


def test_annotations_with_no_annotator_are_not_one_persons(cli):
    def annotation(said):
        return {"result": [{"type": "choices", "from_name": "ok", "value": {"choices": [said]}}]}

    data = {"input": "q", "output": "a"}
    tasks = [{"id": n, "data": data, "annotations": [*map(annotation, ["pass", "pass", "fail"])]} for n in (1, 2)]
    cli("import", write_lines("tasks.json", tasks))
    assert len({row["reviewer"] for row in cli("export", "votes").rows}) == 6
    assert [row["label"] for row in cli("export", "calibration").rows] == ["pass", "pass"]


@pytest.mark.parametrize("rubric", [[], ["--rubric", "r.yaml"]])
def test_a_report_on_outputs_that_nothing_checked_says_so(cli, rubric):
    Path("r.yaml").write_text("{name: x, criteria: [{id: q, question: 'Well?'}]}")
    cli("import", write_lines("log.jsonl", [{"input": n, "output": "a", "area": n % 2} for n in range(4)]), *rubric)
    for text in (cli("report", "--by", "area", "--html", "r.html").out + cli("report").out, Path("r.html").read_text()):
        assert "Nothing checked these outputs" in text and "0.0%" not in text.replace("100.0%", "")
    card = cli("report", "--json").json
    assert (card["unchecked"], card["failing"]["value"]) == (4, None)
    assert all(row["value"] is None for name in ("faults", "severities") for row in card[name].values())


def test_the_failure_rate_of_free_text_is_over_the_outputs_that_have_a_gold(cli):
    Path("r.yaml").write_text("{name: x}")
    rows = [{"input": n, "output": {"n": 0}} | ({"gold": {"n": n}} if n < 2 else {}) for n in range(10)]
    cli("import", write_lines("log.jsonl", rows), "--rubric", "r.yaml")
    card = cli("report", "--json").json
    assert (card["unchecked"], card["failing"]["value"]) == (8, 0.5)


def test_a_crash_is_read_counted_and_written(cli):
    cli("import", write_lines("log.jsonl", [{"input": 1, "output": "KeyError", "stop": "crash"}]))
    assert cli("report", "--json").json["faults"]["crashes"]["count"] == 1
    assert cli("export", "records").rows[0]["stop"] == "crash"


def filled(sheet, name, **cells):
    with Path(sheet).open(encoding="utf-8-sig", newline="") as file:
        rows = [row | cells for row in csv.DictReader(file)]
    with Path(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return name


def test_sheets_stand_in_the_order_that_they_first_came_whatever_their_files_times(store, cli):
    fill(store, [refund(0)])
    cli("export", "sheet", "--for", "noor", "--count", 1, "--out", "s.csv")
    for name, verdict, moment in (("first.csv", "pass", 2e9), ("fixed.csv", "fail", 1e9), ("copy.csv", "pass", 3e9)):
        os.utime(filled("s.csv", name, verdict=verdict), (moment, moment))
        cli("import", name)
    assert [row["verdict"] for row in cli("export", "votes").rows] == ["fail"]


@pytest.mark.parametrize("name", ["all.jsonl", "all.csv", "all.xlsx"])
def test_records_carry_rulings_to_another_store(store, cli, name):
    fill(store, [refund(n, votes={"ana": "pass", "bo": "pass"} if n < 3 else None) for n in range(4)])
    for n, verdict in enumerate(["fail", None, "fail", "pass"]):
        rule(store, f"c{n}", verdict, who="ana")
    cast(store, "c2", "cy", "pass")  # It disputes the ruling.
    cli("export", "records", "--out", name)
    assert "4 rulings" in cli("import", name, "--rubric", REFUND, "--store", "new.db").out
    assert "Nothing new" in cli("import", name, "--rubric", REFUND, "--store", "new.db").out

    def said(*where):
        labels = [
            (row["id"], row["label"], row["basis"], row["ruling"]) for row in cli("export", "calibration", *where).rows
        ]
        states = (cli("export", "records", "--filter", f"is:{each}", *where).rows for each in ("disputed", "unclear"))
        return labels, [[row["id"] for row in rows] for rows in states]

    assert said("--store", "new.db") == said()
    assert said()[1] == [["c2"], ["c1"]]


def test_records_say_which_votes_were_not_blind_and_what_they_leave_out(store, location, cli):
    fill(store, [refund(0, grade="fail", votes={"sloppy": "pass"})])
    cli("reviewers", "--set-aside", "sloppy")
    with Docket.open(location) as docket:
        docket.vote(docket.next("me", filter="grade:fail"), "fail")
    assert "set aside (1)" in cli("export", "records", "--out", "all.jsonl").err
    cli("import", "all.jsonl", "--store", "new.db")
    assert [row["blind"] for row in cli("export", "votes", "--store", "new.db").rows] == [False]


def test_a_ruling_needs_its_reason_and_other_rulings_are_an_unknown_key(cli):
    bare = {"input": 1, "output": "a", "rulings": [{"criterion": "q", "reviewer": "ana", "verdict": "pass"}]}
    assert 'a ruling has no "reason"' in cli("import", write_lines("bare.jsonl", [bare]), code=2).err
    cli("import", write_lines("law.jsonl", [bare | {"rulings": ["Roe"]}]))
    assert cli("export", "records").rows[0]["rulings"] == ["Roe"]


def test_a_trend_follows_one_variant_and_a_slash_alone_makes_none(cli):
    Path("t.py").write_text("def f(q, good):\n    return {} if good else 'oops'\n")
    variants = "{strict: {parameters: {good: true}}, free: {parameters: {good: false}}}"
    Path("t.yaml").write_text(f"{{name: t, python: 't.py:f', variants: {variants}}}")
    Path("r.yaml").write_text("{name: x, output_schema: {type: object}}")
    write_lines("in.jsonl", [{"input": "q", "output": "{}"}])
    for n in "12":
        cli(
            "import",
            "in.jsonl" if n == "1" else write_lines("b.jsonl", [{"input": 2, "output": "{}"}]),
            "--rubric",
            "r.yaml",
            "--run",
            f"nightly/{n}",
        )
        cli("run", "--rubric", "r.yaml", "--target", "t.yaml", "--inputs", "in.jsonl", "--run", f"s{n}")

    def trend(run):
        return [point["run"] for point in cli("report", "--run", run, "--json").json["trend"]]

    assert (trend("s1/free"), trend("s2/free")) == ([], ["s1/free", "s2/free"])
    assert trend("nightly/2") == ["nightly/1", "nightly/2"]


def test_limits_near_an_end_are_rounded_outwards_and_never_inwards():
    assert limits(Estimate(0.5, 0.001, 0.999), number) == "[0.00, 1.00]"
    assert limits(Estimate(0.999, 0.998, 0.9995), number) == "[>.99, 1.00]"


ITEMS = st.lists(st.sampled_from([0, 1, "a b", "a", {"q": 1}, {"q": 1, "p": 2}]), min_size=1, max_size=7)


@given(ITEMS, ITEMS)
@example([5, 0, 7], [0, 0, 0])
def test_a_diff_drops_or_adds_only_as_many_items_as_the_lengths_differ_by(before, after):
    items = [each for each in changes(before, after) if each.pointer.count("/") == 1]
    assert sum(each.after is MISSING for each in items) == max(len(before) - len(after), 0)
    assert sum(each.before is MISSING for each in items) == max(len(after) - len(before), 0)
    assert all(each.before == before[int(each.pointer[1:])] for each in items if len(before) >= len(after))


def test_a_diff_pairs_an_item_that_was_cut_with_the_one_that_it_came_from():
    found = changes(["one two", "red apple pie", "three"], ["apple"])
    assert [each.pointer for each in found if each.after is not MISSING] == ["/1"]


@pytest.mark.parametrize(("broken", "cause"), [({"quantity": 2}, "has(x.description)"), ({}, "has(x.description)")])
def test_the_cause_of_a_missing_key_names_it(cli, broken, cause):
    line = "{type: object, required: [description]}"
    schema = f"{{type: object, required: [lines], properties: {{lines: {{type: array, minItems: 1, items: {line}}}}}}}"
    Path("r.yaml").write_text(f"{{name: r, input_schema: {schema}, output_schema: {schema}}}")
    Path("m.py").write_text("def echo(doc): return doc")
    Path("t.yaml").write_text("{name: t, python: 'm.py:echo'}")
    rows = [{"input": {"lines": [{"description": "bolt", "quantity": n}]}} for n in range(3)]
    write_lines("in.jsonl", [*rows, {"intended_valid": False, "input": {"lines": [broken]}}])
    cli("run", "--rubric", "r.yaml", "--target", "t.yaml", "--inputs", "in.jsonl", "--run", "a")
    (found,) = cli("shrink", "--rubric", "r.yaml", "--target", "t.yaml", "--json").json["causes"]
    assert cause in found["condition"] and not found["passing"]


def test_a_failure_that_no_input_avoids_has_no_cause_where_other_outputs_pass(cli):
    Path("r.yaml").write_text("{name: r, output_schema: {type: object}}")
    Path("m.py").write_text("def broken(doc): return 'oops'")
    Path("t.yaml").write_text("{name: t, python: 'm.py:broken'}")
    rows = [{"input": f"q{n}", "output": "{}" if n else "oops"} for n in range(3)]
    cli("import", write_lines("log.jsonl", rows), "--rubric", "r.yaml")
    found = cli("shrink", "--rubric", "r.yaml", "--target", "t.yaml", "--json").json
    assert (found["causes"], found["unexplained"], found["shrinks"][0]["condition"]) == ([], 1, None)


HOSTILE = st.text('=+-@;|,\t\r\n" x', max_size=8)


@given(HOSTILE, st.sampled_from([write_csv, write_records_csv]))
@example('x;"=1', write_csv)
@example("x\n=1", write_records_csv)
@example("x\t@1", write_records_csv)
def test_no_separator_makes_a_formula_of_a_cell(text, write):
    write([{"input": {"note": text}, "output": text, text or "k": 1}], out := io.StringIO(newline=""))
    for separator in ",;\t|":
        rows = csv.reader(io.StringIO(out.getvalue(), newline=""), delimiter=separator)
        assert not [cell for row in rows for cell in row if re.match(r"\s*[=+\-@]", cell)]
    assert unguarded(guarded(text)) == text


def test_guarded_cells_come_back_as_they_were(cli):
    cli("import", write_lines("log.jsonl", [{"id": "a;=1", "input": {"q": "x;-1"}, "output": "list:\n- one;=2"}]))
    cli("export", "records", "--out", "all.csv")
    cli("import", "all.csv", "--store", "new.db")
    assert cli("export", "records", "--store", "new.db").rows == cli("export", "records").rows
    cli("export", "sheet", "--for", "noor", "--out", "s.csv")
    cli("import", filled("s.csv", "back.csv", verdict="pass"))
    assert [row["id"] for row in cli("export", "votes").rows] == ["a;=1"]
