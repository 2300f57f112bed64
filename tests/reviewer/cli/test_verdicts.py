"""Stray, missing and repeated verdicts bend no figure, and the import says what became of each."""

from collections import Counter
from pathlib import Path

import pytest

from evaldocket import Docket
from evaldocket.rubrics.criteria import Criterion, options_from
from tests.support import REFUND, refund, write_lines

NAN = float("nan")


def log(name, votes, grades, criterion="ok"):
    """An output for each pair of a vote and a grade. None is neither."""
    rows = (
        {"id": n, "input": f"{name}{n}", "output": "a"}
        | ({} if vote is None else {f"vote.{criterion}.ana": vote})
        | ({} if grade is None else {f"grade.{criterion}.judge": grade})
        for n, (vote, grade) in enumerate(zip(votes, grades, strict=True))
    )
    return write_lines(f"{name}.jsonl", rows)


def graded(cli, grader="judge"):
    return cli("status", "--json").json["grades"]["ok"][grader]


def options(location):
    with Docket.open(location) as docket:
        return docket.next("someone").options


def voted(cli):
    return Counter(row["verdict"] for row in cli("export", "votes").rows)


def test_one_stray_grade_leaves_a_perfect_grader_perfect(cli):
    name = log("a", ["pass", "pass", "fail", "fail", "pass"], ["yes", "Y", "no", 0, "unparsed"])
    assert '"unparsed" 1' in cli("import", name, "--dry-run").err
    assert 'grader errors: 1 ("unparsed" 1)' in cli("import", name).err
    (row,) = cli("agreement", "--json").json["graders"]
    assert (row["n"], row["accuracy"]["value"], graded(cli)) == (4, 1, {"pass": 2, "fail": 2, "error": 1})


@pytest.mark.parametrize(
    ("votes", "strays", "expected"),
    [(40, 1, ["A", "B"]), (29, 1, ["A", "B", "Neither"]), (40, 2, ["A", "B", "Neither"])],
)
def test_a_graders_own_text_is_an_error_only_if_rare_among_enough_votes(cli, location, votes, strays, expected):
    labels = ["A", "B"] * 20
    grades = ["Neither"] * strays + labels[strays:]
    said = cli("import", log("a", [*labels[:votes], *[None] * (41 - votes)], [*grades, None])).err
    assert options(location) == expected
    assert ('only graders use: "Neither"' in said, graded(cli).get("error")) == (
        (True, None) if "Neither" in expected else (False, 1)
    )


@pytest.mark.parametrize("labels", [["yes", "no"], ["A", "B"] * 20])
def test_stored_votes_and_grades_show_a_later_files_text_to_be_stray(cli, location, labels):
    cli("import", log("a", labels, labels))
    cli("import", log("b", [None], ["timed out"]))
    assert (len(options(location)), graded(cli)["error"]) == (2, 1)


def test_the_votes_of_one_run_speak_for_the_others_in_the_import(cli, location):
    cli("import", log("a", [None], ["timed out"]), log("b", ["pass"], ["pass"]))
    assert options(location) == ["pass", "fail"]


def test_many_different_strays_are_errors_unless_they_are_most_of_the_grades(cli):
    prose = [f"I think {n}" for n in range(60)]
    assert "over 50 different" in cli("import", log("a", ["pass"] * 60, prose), code=2).err
    cli("import", log("a", ["pass"] * 130, prose + ["pass"] * 70))
    assert graded(cli) == {"pass": 70, "error": 60}


def test_partial_stays_an_option_beside_pass_and_fail(cli, location):
    cli("import", log("a", ["yes", "no", None], ["Partial", "junk", "correct"]))
    assert (options(location), graded(cli)) == (["pass", "fail", "Partial"], {"Partial": 1, "error": 1, "pass": 1})


@pytest.mark.parametrize("missing", ["NA", " n/a", NAN, "NULL", "<NA>", "None", "-"])
def test_a_spelling_of_missing_is_no_answer(cli, missing):
    said = cli("import", log("a", ["pass", "fail", missing], [missing, "fail", "pass"])).err
    assert (voted(cli), graded(cli)) == ({"pass": 1, "fail": 1}, {"pass": 1, "fail": 1, "abstain": 1})
    assert "read as no vote: 1" in said and "read as abstentions: 1" in said


def test_a_missing_vote_is_none_under_a_rubric_and_in_a_file_of_labels(cli):
    name = write_lines("a.jsonl", [refund(1, votes={"a": "pass", "b": "NA"}), refund(2)])
    assert "no vote: 1" in cli("import", name, "--rubric", REFUND).err
    Path("labels.csv").write_text("id,vote.supported.a\nc1,NA\nc2,#REF!\n")
    assert cli("import", "labels.csv", "--dry-run", "--json").json["votes"] == {}
    assert "no vote: 2" in cli("import", "labels.csv").err
    assert voted(cli) == {"pass": 1}


def test_a_rubric_can_make_na_an_option():
    criterion = Criterion("ok", "Is it?", ("pass", "fail", "NA"))
    assert (criterion.vote("na"), criterion.grade("NA"), criterion.grade("null")) == ("NA", "NA", "abstain")


@pytest.mark.parametrize(
    ("verdicts", "known", "expected"),
    [
        (["none", "minor", "major", "NA"], (), ("major", "minor", "none")),
        (["1", "2", "None"], (), ("1", "2")),
        (["0", "0.5", "1"], (), ("0", "0.5", "1")),
        (["yes", "maybe", "FALSE"], (), ("pass", "fail", "maybe")),
        (["1"], ("2", "3"), ("2", "3", "1")),
        (["pass", "0"], ("maybe", "no", "yes"), ("maybe", "no", "yes")),
    ],
)
def test_options_from_a_log(verdicts, known, expected):
    assert options_from(verdicts, known) == expected


def test_a_graders_none_is_missing_where_no_vote_uses_it(cli):
    cli("import", log("a", ["A", "B"], ["A", "None"]))
    assert graded(cli) == {"A": 1, "abstain": 1}


def test_a_score_that_is_not_a_number_is_no_miss(cli):
    cli("import", log("a", ["pass", "fail", "pass"], [0.9, 0.2, NAN]), "--threshold", "0.5")
    assert graded(cli, "judge>=0.5") == {"pass": 1, "fail": 1, "abstain": 1}


def test_the_lowest_score_of_five_is_no_pass_and_a_threshold_spares_votes_of_one_and_zero(cli):
    name = log("a", [0, 1, 1], [1, 4, 5])
    assert "--threshold ok=NUMBER" in cli("import", name).err
    assert graded(cli) == {"error": 3}
    cli("import", name, "--threshold", "3")
    assert (voted(cli), graded(cli, "judge>=3")) == ({"pass": 2, "fail": 1}, {"pass": 2, "fail": 1})


@pytest.mark.parametrize("case", ["input,output,", ""], ids=["records", "labels"])
def test_two_verdicts_by_one_reviewer_in_one_file_are_refused(cli, case):
    cli("import", log("a", ["pass"], [None]))
    cells = "a0,a," if case else ""
    Path("b.csv").write_text(
        f"id,{case}vote.ok.bo\n" + "".join(f"0,{cells}{v}\n" for v in ("pass", "NA", "yes", "fail"))
    )
    assert 'b.csv:5: "bo" has two verdicts on "ok"' in cli("import", "b.csv", "--run", "a", code=2).err
    assert '"bo" has two verdicts' in cli("import", "a.jsonl", "b.csv", "--run", "a", code=2).err


@pytest.mark.parametrize("later", ["id,vote.ok.ana\n0,fail\n", "id,input,output,vote.ok.ana\n0,a0,a,fail\n"])
def test_a_later_file_corrects_a_vote_and_the_import_says_so(cli, later):
    Path("b.csv").write_text(later)
    assert "later file replaces: 1." in cli("import", log("a", ["pass"], [None]), "b.csv", "--run", "a").err
    assert voted(cli) == {"fail": 1}


def test_verdicts_on_a_shrink_step_are_counted(cli):
    step = refund(2, grade="fail", votes={"a": "fail"}, shrunk_from="c1")
    assert "enter no figure: 2." in cli("import", write_lines("a.jsonl", [refund(1), step])).err
