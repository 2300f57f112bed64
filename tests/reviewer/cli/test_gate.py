import pytest

from tests.scoring import gated, held_for_a_regression, listed, order, rubric_in, run_of
from tests.support import REFUND, fill, queue_for, simulated_target, unauthorized, work


@pytest.mark.parametrize(
    ("valid", "right", "score", "decision"),
    [(4950, 4653, 0.9306, "ship"), (50, 30, 0.6, "hold"), (150, 141, 0.564, "hold"), (50, 45, 0.9, "ship")],
)
def test_the_examples_hold_and_equal_passes(cli, store, tmp_path, valid, right, score, decision):
    fill(store, run_of(valid, right, round(right / score)), rubric=rubric_in(tmp_path))
    assert cli("report", "--json").json["score"]["value"] == pytest.approx(score)
    gated(cli, decision)


def test_the_policy_overrides_the_defaults_and_what_was_skipped_is_listed(cli, store, tmp_path):
    fill(store, run_of(95, 80), "<b>@all", rubric_in(tmp_path))
    decided = cli("gate", "--json", code=3).json
    assert [listed(store, each["command"]) for each in decided["details"] if each["level"] == "hold"] == [5, 15]
    assert list(decided) == ["decision", "outputs", "details", "checks"]
    skipped = [each["text"] for each in decided["details"] if each["level"] == "not evaluated"]
    assert [each.split(":")[0] for each in skipped] == ["The criterion good", "Regressions"]
    assert cli("gate", "--markdown", code=3).out.startswith("## Hold: \\<b\\>@&#8203;all")
    gated(cli, "ship", "--rubric", rubric_in(tmp_path, "gate: {validity: 0.95, fields: {a: 0.8}}"))


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
@pytest.mark.parametrize(
    ("verdict", "decision"), [("real", "hold"), ("check_wrong", "ship"), ("cant_tell", "escalate")]
)
def test_a_critical_finding_waits_for_a_reviewer(cli, store, tmp_path, verdict, decision):
    fill(store, [order(1), order(2, {"a": -1})], rubric=rubric_in(tmp_path))
    assert "neither confirmed nor dismissed" in gated(cli, "escalate")
    work(queue_for(store, chosen="criterion:finding"), lambda served: verdict)
    gated(cli, decision)


def test_a_replay_confirms_it_too(cli, store, tmp_path):
    fill(store, [unauthorized(1)])
    gated(cli, "escalate")
    cli("shrink", "--rubric", REFUND, "--target", simulated_target(tmp_path))
    assert "1 output has a confirmed critical violation" in gated(cli, "hold")


@pytest.mark.parametrize(
    ("records", "words", "decision", "said"),
    [
        ([order(n, stop="error" if n < 1 else "complete") for n in range(20)], [], "ship", ""),
        (
            [order(n, stop="error" if n < 2 else "complete") for n in range(20)],
            [],
            "escalate",
            "Transport errors are 10.0%",
        ),
        ([order(1, {"a": 2**70})], [], "escalate", "CHECK_ERROR"),
        ([order(1, {"a": 2**70}), order(2, "{")], [], "hold", "CHECK_ERROR"),
        ([order(1, time="2020-01-01")], ["--filter", "since:24h"], "escalate", "empty"),
        ([order(n, {"z": 1} if n < 1 else None) for n in range(100)], [], "ship", "1 output has a minor finding"),
    ],
)
def test_not_knowing_escalates_and_hold_outranks_it(cli, store, tmp_path, records, words, decision, said):
    fill(store, records, rubric=rubric_in(tmp_path))
    assert said in gated(cli, decision, *words)


def test_a_run_that_nothing_checked_does_not_ship(cli, store):
    fill(store, [order(1)], rubric=None)
    assert "Nothing was evaluated" in gated(cli, "escalate")


def test_a_gated_criterion_needs_a_trusted_grader_its_floor_and_no_dispute(cli, store, tmp_path):
    def graded(name, passing, first, **more):
        said = ["pass" if n < passing else "fail" for n in range(100)]
        records = [
            order(first + n, **{"grade.good.judge": each} | dict.fromkeys(more, each)) for n, each in enumerate(said)
        ]
        fill(store, records, name, rubric_in(tmp_path, "gate: {criteria: {good: 0.7}}"))

    graded("unlabelled", 90, 0)
    assert "not trusted: judge (not enough evidence)" in gated(cli, "escalate")
    graded("labelled", 70, 100, **{"vote.good.r1": True})
    gated(cli, "ship")
    graded("tonight", 69, 200)
    assert "which does not settle 70%" in gated(cli, "escalate")
    gated(cli, "ship", "--run", "unlabelled")
    split = [order(n, **{"vote.good.r1": "pass", "vote.good.r2": "pass" if n else "fail"}) for n in range(9)]
    fill(store, split, "split", tmp_path / "rubric.yaml")
    assert "1 open dispute. See: evaldocket review" in gated(cli, "escalate")


def test_against_a_baseline_validity_may_fall_one_point(cli, store, tmp_path):
    for name, valid in (("old", 100), ("one", 99), ("two", 98)):
        fill(store, run_of(valid, 100), name, rubric_in(tmp_path, "gate: {validity: 0.9}"))
    gated(cli, "ship", "--run", "one", "--baseline", "old")
    assert "Validity fell by 2 points" in gated(cli, "hold", "--baseline", "old")


def test_noise_is_seldom_held_and_a_real_loss_is(tmp_path):
    """`make bench` measures how seldom, on hundreds of pairs."""
    assert not any(held_for_a_regression(tmp_path, seed) for seed in range(4))
    assert held_for_a_regression(tmp_path, 0, worse=0.2)
    assert held_for_a_regression(tmp_path, 0, worse=0.2, first=3000)


def differences(cli, *words):
    (found,) = cli("compare", "--json", *words).json["comparisons"]
    return found, {(row["kind"], row["name"]): row for row in found["differences"]}


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_runs_pair_on_equal_inputs_whatever_their_ids(cli, store, tmp_path):
    def answers(wrong, extra):
        return [
            order(f"{extra}{n}", {"a": 1 + (n in wrong)}, input={"n": n}, gold={"a": 1}, family=n // 5, half=n < 50)
            for n in [*range(100), extra]
        ]

    fill(store, answers({10}, 200), "old", rubric_in(tmp_path))
    fill(store, answers({0, 1, 5}, 300)[::-1], "new", rubric_in(tmp_path))
    found, rows = differences(cli, "old", "new", "--by", "half")
    assert (found["paired"], found["shared"], found["unpaired"]) == (True, 100, {"baseline": 1, "candidate": 1})
    field = rows["field", "/a"]
    assert (field["broke"], field["fixed"], field["verdict"]) == (3, 1, None)
    assert list(field["difference"].values()) == pytest.approx([-0.02, -0.1513, 0.1149], abs=1e-4)
    assert rows["field accuracy by half", "true"]["difference"]["value"] == pytest.approx(-0.04)
    assert listed(store, """'run:new wrong:/a twin:"run:old -wrong:/a"'""") == 3
    assert "Did not pair: 1 only in the baseline" in cli("compare", "old", "new").out


def test_windows_of_traffic_are_compared_unpaired_and_say_so(cli, store, tmp_path):
    fill(
        store,
        [order(n, "{" if n >= 150 else None, time=f"2025-03-0{1 + n // 100}") for n in range(200)],
        rubric=rubric_in(tmp_path),
    )
    found, rows = differences(cli, "until:2025-03-02", "since:2025-03-02")
    assert (
        found["paired"],
        rows["score", "validity"]["difference"]["value"],
        rows["score", "validity"]["verdict"],
    ) == (False, -0.5, "worse")
    assert "UNPAIRED" in cli("compare", "until:2025-03-02", "since:2025-03-02").out


def test_more_than_two_runs_show_their_spread(cli, store, tmp_path):
    for valid in (100, 90, 95):
        fill(store, run_of(valid, 100), f"v{valid}", rubric_in(tmp_path))
    assert cli("compare", "v100", "v90", "v95", "--json").json["spread"][0]["spread"] == pytest.approx(0.1)
    assert "100.0%   90.0%   95.0%    10.0" in cli("compare", "v100", "v90", "v95").out


@pytest.mark.parametrize(
    ("more", "grader", "named", "command"),
    [
        ("fields: {a: {tolerance: 1}}", "judge@1", "differ in fields", "recheck"),
        ("  - {id: kind, question: Is it kind?}", "judge@1", "the criterion kind", "recheck"),
        ("", "judge@2", 'judge@1 in "old", but by judge@2', "grade"),
    ],
)
def test_runs_measured_differently_are_refused_with_the_remedy(cli, store, tmp_path, more, grader, named, command):
    fill(store, [order(1, **{"grade.good.judge@1": "pass"})], "old", rubric_in(tmp_path))
    fill(store, [order(1, **{f"grade.good.{grader}": "pass"})], "new", rubric_in(tmp_path, more))
    for words in (["compare", "old", "new"], ["gate", "--baseline", "old"]):
        refusal = cli(*words, code=2).err
        assert named in refusal
        assert f"`evaldocket {command} --rubric FILE" in refusal
    if command == "recheck":
        cli("recheck", "--rubric", tmp_path / "rubric.yaml", "--run", "old")
        cli("compare", "old", "new")


def test_extra_items_weigh_the_same_in_a_comparison_and_a_floor_reaches_into_a_list(cli, store, tmp_path):
    (rubric := tmp_path / "lists.yaml").write_text(
        "name: lists\noutput_schema: {}\ngate: {field_accuracy: 0, fields: {l: 0.6}}"
    )
    for name, extra in (("old", 0), ("new", 20)):
        fill(store, [order(n, {"l": [0] * (1 + extra * (n < 5))}, gold={"l": [0]}) for n in range(100)], name, rubric)
    field = differences(cli, "old", "new")[1]["field", "/l/*"]
    assert (field["candidate"]["value"], field["difference"]["value"]) == pytest.approx((0.5, -0.5))
    assert "/l/* is 50.0%, under 60%" in gated(cli, "hold")


def test_a_gold_that_differs_between_runs_is_said(cli, store, tmp_path):
    for name, gold in (("old", 1), ("new", 2)):
        fill(store, [order(1, gold={"a": gold}), order(2, gold={"a": 1})], name, rubric_in(tmp_path))
    assert "for 1 of the shared inputs" in cli("compare", "old", "new", "--json").json["warnings"][0]


def test_failures_that_become_broken_checks_are_not_fixed(cli, store, tmp_path):
    for name, value in (("old", 100), ("new", 2**70)):
        fill(store, [order(n, {"c": value * (n % 2)}) for n in range(100)], name, rubric_in(tmp_path))
    rows = differences(cli, "old", "new")[1]
    assert (rows["score", "any failure"]["fixed"], rows["fault", "checks that broke"]["verdict"]) == (0, "worse")
