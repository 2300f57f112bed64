"""Ship and trusted are claims. Each test here is a way to get one without the evidence."""

import json
import shlex
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.scoring import gated, listed, order, rubric_in, run_of, said_at
from tests.support import fill, queue_for, work

FLOOR = "gate: {criteria: {good: 0.9}}"


def passing(served):
    return "pass"


def check(cli, code, kind, *words):
    return next(each for each in cli("gate", "--json", *words, code=code).json["checks"] if each["kind"] == kind)


def judged(size, first=0, *, passing=1.0, fooled=0.0, labelled=False, grader="judge"):
    """People pass the first share of these. The grader passes those, and the share `fooled` of the others."""
    good, lenient = round(size * passing), round(size * (passing + (1 - passing) * fooled))
    votes = (({"vote.good.r1": n < good} if labelled else {}) for n in range(size))
    return [order(first + n, **{f"grade.good.{grader}": n < lenient}, **vote) for n, vote in enumerate(votes)]


def test_one_label_settles_nothing_and_as_many_as_the_gate_asks_for_do(cli, store, tmp_path):
    fill(store, map(order, range(1000)), rubric=rubric_in(tmp_path, FLOOR))
    work(queue_for(store), passing, most=1)
    said = gated(cli, "escalate")
    assert "1 label of 1,000" in said and "About 74 more labels" in said
    *_, screen, _, chosen = shlex.split(said.partition("See: ")[2])
    assert screen == "review"
    work(queue := queue_for(store, chosen=chosen), passing, most=73)
    assert check(cli, 4, "unsettled")["more_labels"] == 1
    work(queue, passing, most=1)
    assert check(cli, 0, "labels")["figure"]["low"] == pytest.approx(75 / (75 + 9 * 0.925))


def test_one_failing_label_does_not_hold_but_a_few_do(cli, store, tmp_path):
    fill(store, map(order, range(1000)), rubric=rubric_in(tmp_path, FLOOR.replace("0.9", "0.8")))
    work(queue := queue_for(store), lambda served: "fail", most=1)
    gated(cli, "escalate")
    work(queue, lambda served: "fail", most=4)
    gated(cli, "hold")


def test_a_rubric_that_asks_for_point_values_is_judged_by_intervals(cli, store, tmp_path):
    fill(store, map(order, range(100)), rubric=rubric_in(tmp_path, "gate: {evidence: point, criteria: {good: 0.9}}"))
    work(queue_for(store), passing, most=1)
    assert "is not settled" in gated(cli, "escalate")
    assert '"evidence: point" is ignored' in cli("gate", "--rubric", tmp_path / "rubric.yaml", code=4).err


@pytest.mark.parametrize(("good", "decision"), [(0.9, "ship"), (0.89, "hold")])
def test_with_everything_labelled_the_count_decides_and_a_bad_grader_only_warns(cli, store, tmp_path, good, decision):
    fill(store, judged(100, passing=good, fooled=1, labelled=True), rubric=rubric_in(tmp_path, FLOOR))
    assert "not trusted: judge" in said_at(cli("gate", "--json", code=3 * (good < 0.9)).json, "warn")
    gated(cli, decision)


def test_labels_picked_by_hand_and_inherited_ones_do_not_speak_for_the_rest(cli, store, tmp_path):
    rubric = rubric_in(tmp_path, FLOOR.replace("0.9", "0.95"))
    fill(store, [order(n, **{"vote.good.r1": "pass"} if n < 450 else {}) for n in range(500)], "old", rubric)
    gated(cli, "escalate")
    fill(store, map(order, range(500)), "new", rubric)
    work(queue_for(store), passing, most=1)
    gated(cli, "escalate")


def test_a_trusted_graders_rate_is_corrected_for_its_errors(cli, store, tmp_path):
    rubric = rubric_in(tmp_path, FLOOR.replace("0.9", "0.7"))
    fill(store, judged(2000, passing=0.5, fooled=0.15, labelled=True), "labelled", rubric)
    fill(store, judged(200, 2000, passing=0.71), "lenient", rubric)
    found = check(cli, 3, "grader")
    assert found["figure"]["value"] == pytest.approx((0.71 + 0.85 - 1) / 0.85)
    fill(store, judged(200, 3000, passing=0.9), "good", rubric)
    assert "assuming that it errs on this run as it did" in " ".join(cli("gate").out.split())


@pytest.fixture
def trusted(store, tmp_path):
    fill(store, judged(300, passing=0.5, labelled=True), "labelled", rubric := rubric_in(tmp_path, FLOOR))
    return rubric


@pytest.mark.parametrize("undecided", ["abstain", "error", None])
def test_what_a_trusted_grader_did_not_decide_is_no_pass(cli, store, trusted, undecided):
    rest = [order(n, **{"grade.good.judge": undecided} if undecided else {}) for n in range(500, 520)]
    fill(store, judged(80, 1000) + rest, "tonight", trusted)
    gated(cli, "escalate")
    work(queue_for(store, chosen="-grade:pass"), passing)
    gated(cli, "ship")


@pytest.mark.parametrize(("fails", "decision"), [(0, "ship"), (3, "escalate")])
def test_the_runs_own_labels_can_contradict_its_grader(cli, store, trusted, fails, decision):
    fill(store, judged(1000, 1000), "tonight", trusted)
    verdicts = iter(["fail"] * fails + ["pass"] * 12)
    work(queue_for(store), lambda served: next(verdicts), most=12)
    assert ("contradict" in gated(cli, decision)) == bool(fails)


def test_a_second_grader_changes_no_gate_until_it_is_named_or_the_first_retires(cli, store, tmp_path):
    rubric = rubric_in(tmp_path, FLOOR)
    for grader, fooled in (("zealous", 1), ("another@2", 0)):
        fill(store, judged(300, passing=0.5, fooled=fooled, labelled=True, grader=grader), "labelled", rubric)
        fill(store, judged(100, 1000, grader=grader), "tonight", rubric)
        assert "not trusted: zealous" in gated(cli, "escalate")
    named = tmp_path / "named.yaml"
    named.write_text(
        rubric.read_text().replace("good?}", "good?, grader: another}").replace("Is it good?", '"Is it good?"')
    )
    gated(cli, "ship", "--rubric", named)
    shown = cli("calibration", "--retire", "zealous", "--json").json
    assert ([each["grader"] for each in shown["graders"]], shown["retired"]) == (["another@2"], ["zealous"])
    gated(cli, "ship")
    assert cli("agreement", "--grader", "zealous", "--json").json["graders"]
    cli("calibration", "--restore", "zealous", "--retire", "another")
    assert "another, is retired" in gated(cli, "escalate", "--rubric", named)
    assert "not trusted: zealous" in gated(cli, "escalate")
    assert '"zealous"' in cli("calibration", "--retire", "zelous", code=2).err


def huge(count, size=50, **fields):
    return [order(n, {"c": 100 * (n < count)}, half="first" if n < 25 else "second", **fields) for n in range(size)]


@pytest.mark.parametrize(
    ("count", "policy", "decision"),
    [
        (50, "", "hold"),
        (6, "", "hold"),
        (5, "", "ship"),
        (6, "gate: {major_rate: 0.2}", "ship"),
        (1, "gate: {properties: {HUGE: 0}}", "hold"),
    ],
)
def test_a_major_property_has_a_ceiling_and_is_named_whatever_the_decision(
    cli, store, tmp_path, count, policy, decision
):
    fill(store, huge(count), rubric=rubric_in(tmp_path, policy))
    said = gated(cli, decision)
    assert f"HUGE in {count}" in said and (f"HUGE fails {count} of 50" in said) == (decision == "hold")


def test_a_property_that_fails_only_on_invalid_requests_has_its_ceiling_too(cli, store, tmp_path):
    invalid = [order(n, {"c": 100}, intended_valid=False) for n in (60, 61)]
    fill(store, huge(0) + invalid, rubric=rubric_in(tmp_path))
    assert "2 of 2 requests that are invalid on purpose" in gated(cli, "hold")


def test_the_score_can_have_a_floor(cli, store, tmp_path):
    fill(store, run_of(99, 93), rubric=rubric_in(tmp_path, "gate: {score: 0.95}"))
    assert "The score is 93.0%, under 95%" in gated(cli, "hold")
    fill(store, [order(1)], "no-gold", tmp_path / "rubric.yaml")
    assert "The score is undefined" in gated(cli, "escalate")


def waiving(folder, code, days=0, chosen=""):
    until = (datetime.now(UTC) + timedelta(days)).date()
    waiver = f'{{code: {code}, filter: "{chosen}", until: {until}, owner: billing, reason: Known.}}'
    return rubric_in(folder, f"gate: {{waive: [{waiver}]}}")


@pytest.mark.parametrize(
    ("days", "chosen", "decision", "said"),
    [
        (1, "", "ship", "covers 25 outputs"),
        (1, "half:first", "ship", "HUGE under half:first is waived"),
        (1, "half:second", "hold", "covers 0 outputs"),
        (1, "colour:red", "hold", "covers nothing"),
        (-1, "", "hold", "expired on"),
    ],
)
def test_a_waiver_is_always_printed_and_works_where_and_while_it_says(
    cli, store, tmp_path, days, chosen, decision, said
):
    fill(store, huge(25), rubric=waiving(tmp_path, "HUGE", days, chosen))
    for form in ([], ["--markdown"], ["--json"]):
        printed = " ".join(cli("gate", *form, code=3 * (decision == "hold")).out.split())
        assert said in printed and "billing: Known" in printed


@pytest.mark.parametrize(
    ("code", "output"), [("PARSE_ERROR", "{"), ("WRONG_VALUE", {"a": 2}), ("NEGATIVE", {"a": -1}), ("HUGE", {"c": 100})]
)
def test_a_waiver_reaches_every_check_of_its_code_and_no_other(cli, store, tmp_path, code, output):
    gold = {"gold": {"a": 1}} if code == "WRONG_VALUE" else {}
    fill(store, [order(n, **gold) for n in range(60)], "old", rubric_in(tmp_path))
    fill(store, [order(n, output if n % 2 else None, **gold) for n in range(60)], "new", rubric_in(tmp_path))
    gated(cli, "hold", "--baseline", "old", "--rubric", waiving(tmp_path, "REFUSAL", 1))
    gated(cli, "ship", "--baseline", "old", "--rubric", waiving(tmp_path, code, 1))


@pytest.mark.parametrize(
    ("policy", "said"),
    [
        ("{properties: {HUGH: 0}}", 'did you mean "HUGE"'),
        ("{waive: [{code: HUGE, until: 2030-01-01, reason: x}]}", 'has no "owner"'),
        ("{waive: [{code: HUGE, until: 1/3/2030, owner: a, reason: x}]}", "year first"),
        ("{waive: [{code: HUGE, until: 2030-01-01, owner: a, reason: x, filter: 'is:odd'}]}", "is no filter"),
    ],
)
def test_a_mistake_in_the_policy_is_refused(cli, tmp_path, policy, said):
    assert said in cli("gate", "--rubric", rubric_in(tmp_path, f"gate: {policy}"), code=2).err


def test_free_text_does_not_ship_on_refusals_or_on_nothing(cli, store, tmp_path):
    (rubric := tmp_path / "text.yaml").write_text("{name: t, criteria: [{id: good, question: Is it good}]}")
    fill(store, [order(1, "Rude.", **{"vote.good.r1": "fail"})], "ungated", rubric)
    assert "Nothing was evaluated" in gated(cli, "escalate")
    rubric.write_text("{name: t, properties: [{code: EMPTY, holds: 'output != \"\"'}]}")
    fill(store, [order(n, "No.", stop="refusal" if n else "complete") for n in range(5)], "refusing", rubric)
    (held,) = (each for each in cli("gate", "--json", code=3).json["details"] if each["level"] == "hold")
    assert listed(store, held["command"]) == 4
    assert "never checked against the rubric's output_schema, NEGATIVE, HUGE" in gated(
        cli, "escalate", "--run", "ungated", "--rubric", rubric_in(tmp_path)
    )


JUDGE = """
import json, pathlib
known = json.loads((pathlib.Path(__file__).parent / "known.json").read_text())
def judge(asked):
    told = known | {str(each["input"]): each["verdict"] for each in asked["examples"]}
    return {"evidence": ["/output"], "verdict": told.get(str(asked["input"]), "pass")}
"""


@pytest.fixture
def memoriser(cli, store, tmp_path):
    """Grades with a grader that knows some labels by heart, and passes the rest."""
    fill(store, [order(n, **{"vote.good.r1": n % 2 == 0}) for n in range(200)], rubric=rubric_in(tmp_path))

    def grade(rows, more="", name="judge"):
        Path("known.json").write_text(json.dumps({row["input"]: row["label"] for row in rows}))
        Path("judge.py").write_text(JUDGE)
        Path("judge.yaml").write_text(f'{{name: {name}, python: "judge.py:judge", files: [known.json]{more}}}')
        cli("grade", "--rubric", "rubric.yaml", "--grader", "judge.yaml")

    return grade


def trust(cli, *words):
    return cli("calibration", "--json", *words).json["graders"][0]["trust"]


def looks(cli):
    return [each["subject"] for each in cli("log", "--json").json["log"] if each["act"] == "look"]


def test_once_split_only_the_holdout_counts_and_each_version_is_one_look(cli, memoriser):
    cli("split")
    memoriser(cli("export", "calibration").rows)
    on_dev = trust(cli, "--filter", "split:dev")
    assert (on_dev["bars"]["tnr"]["cleared"], on_dev["conclusion"], looks(cli)) == (True, "not enough evidence", [])
    assert (trust(cli)["conclusion"], trust(cli)["bars"]["tnr"]["value"]) == ("not trusted", 0)
    assert len(looks(cli)) == 1 and not cli("calibration", "--json").json["warnings"]
    for name, command in (("second", ["agreement"]), ("third", ["bridge", "judge", "third"])):
        memoriser([], name=name)
        printed = cli(*command).out
    assert len(looks(cli)) == 3 and "3 grader versions have been scored on the holdout" in printed


def test_a_graders_own_examples_never_count_in_its_favour(cli, memoriser):
    cli("export", "calibration", "--out", "all.jsonl")
    rows = [row | {"verdict": row["label"]} for row in cli("export", "calibration").rows[:180]]
    Path("examples.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    memoriser([], ", examples: examples.jsonl")
    assert (trust(cli)["conclusion"], trust(cli)["examples_left_out"]) == ("not trusted", 180)
    assert cli("agreement", "--json").json["graders"][0]["accuracy"]["value"] == 0.5


def test_a_filter_that_picks_the_agreements_and_a_grader_that_mostly_errs_are_not_trusted(cli, store, tmp_path):
    fill(store, judged(400, passing=0.5, fooled=0.5, labelled=True), rubric=rubric_in(tmp_path))
    assert trust(cli, "--filter", "agrees:judge")["conclusion"] == "not enough evidence"
    erring = [
        each | {"grade.good.flaky": each["vote.good.r1"] if n % 2 else "error"}
        for n, each in enumerate(judged(400, passing=0.5, fooled=0.5, labelled=True))
    ]
    fill(store, erring, rubric=rubric_in(tmp_path))
    assert trust(cli, "--grader", "flaky")["conclusion"] == "not trusted"


@pytest.mark.parametrize("database", ["postgres"])
def test_a_store_that_cannot_be_written_says_that_the_look_was_not_logged(cli, store, tmp_path, postgres, location):
    fill(store, judged(60, passing=0.5, labelled=True), rubric=rubric_in(tmp_path))
    cli("split")
    postgres.execute(f"ALTER DATABASE {location.rpartition('/')[2]} SET default_transaction_read_only = on")
    assert "NOT logged" in cli("calibration").out and looks(cli) == []


def test_labels_that_came_after_the_split_can_cost_a_grader_its_trust_but_not_earn_it(cli, store, tmp_path):
    def trust():
        return cli("calibration", "--json").json["graders"][0]["trust"]

    fill(store, judged(300, passing=0.5, labelled=True), "early", rubric_in(tmp_path))
    cli("split", "--dev", 0, "--holdout", 0.9)
    assert trust()["conclusion"] == "trusted"
    fill(store, judged(200, 1000, passing=0.5, fooled=1, labelled=True), "late", rubric_in(tmp_path))
    assert (trust()["conclusion"], trust()["unsplit_labels"]) == ("not trusted", 200)


def test_labels_on_an_old_wording_do_not_pass_a_new_one(cli, store, tmp_path):
    fill(store, judged(20, labelled=True), rubric=(path := rubric_in(tmp_path, FLOOR)))
    gated(cli, "ship", "--rubric", path)
    path.write_text(path.read_text().replace("Is it good?", "Is it safe?"))
    assert "new wording of good" in gated(cli, "escalate", "--rubric", path)


def test_a_waiver_with_a_misspelt_value_covers_nothing_even_when_negated(cli, store, tmp_path):
    waiver = "gate: {waive: [{code: HUGE, filter: '-locale:ed', until: 2999-01-01, owner: o, reason: r}]}"
    fill(store, [order(n, {"c": 100}, slices={"locale": "de"}) for n in range(9)], rubric=rubric_in(tmp_path, waiver))
    assert "covers nothing" in gated(cli, "hold")
