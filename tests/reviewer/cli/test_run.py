import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from evaldocket.rubrics.rubric import load_rubric
from tests.provider import HANG, chat
from tests.support import REFUND, fill, refund, simulated_target, write_lines


@pytest.fixture
def run(cli, tmp_path):
    target = simulated_target(tmp_path)
    return lambda name, *more, code=0: cli(
        "run", "--rubric", REFUND, "--target", target, "--run", name, *more, code=code
    )


def outputs(cli, name):
    return sorted(cli("export", "records", "--filter", f"run:{name}").rows, key=lambda row: row["id"])


def test_inputs_from_a_file_are_repeated_and_the_same_command_pays_nothing_twice(cli, run):
    write_lines("in.jsonl", [{"input": refund(n)["input"], "slices": {"n": n}} for n in range(3)])
    assert run("a", "--inputs", "in.jsonl", "--repeat", 2, "--json").json["calls"] == 6
    assert run("a", "--inputs", "in.jsonl", "--repeat", 2, "--json").json["calls"] == 0
    rows = outputs(cli, "a")
    assert sorted(row.get("attempt", 1) for row in rows) == [1, 1, 1, 2, 2, 2]
    assert sum(row["cold"] for row in rows) == 1
    assert "other inputs" in run("a", "--inputs", "in.jsonl", code=2).err


def test_a_bad_line_in_the_inputs_costs_no_call_and_makes_no_store(run, location):
    Path("in.jsonl").write_text('{"input": 1}\n{"input": \n')
    assert "in.jsonl:2" in run("a", "--inputs", "in.jsonl", code=2).err
    assert not Path("calls").exists() and not Path(location).exists()


def test_an_earlier_run_gives_identical_inputs_and_mutations_keep_their_family(cli, store, run):
    fill(store, [refund(n, family=f"f{n}") for n in range(3)], "logged")
    run("again", "--from-run", "logged")
    run("varied", "--from-run", "logged", "--mutate", 9)
    logged = [row["input"] for row in outputs(cli, "logged")]
    assert [row["input"] for row in outputs(cli, "again")] == logged
    varied = outputs(cli, "varied")
    assert len(varied) == 9 and {row["family"] for row in varied} == {"f0", "f1", "f2"}
    assert not any(row["input"] in logged for row in varied)


def test_generated_inputs_are_valid_but_for_the_stated_share_and_coverage_counts_them(cli, run):
    assert "12 invalid on purpose" in run("g", "--generate", 60, "--seed", 3, "--invalid", 0.2).err
    rows, rubric = outputs(cli, "g"), load_rubric(REFUND)
    assert [bool(rubric.outside_domain(row["input"])) for row in rows] == ["intended_valid" in row for row in rows]
    assert sum("intended_valid" in row for row in rows) == 12
    assert all(row["provenance"]["seed"] == 3 and row["origin"] == "generated" for row in rows)
    assert not Path(".hypothesis").exists()
    covered = {row["feature"]: row["cases"] for row in cli("coverage", "--json").json["features"]}
    german = sum(row["input"].get("locale") == "de-DE" for row in rows if "intended_valid" not in row)
    assert [count for name, count in covered.items() if "de-DE" in name] == [german] != [0]


def test_coverage_names_what_was_never_reached(cli, store):
    fill(store, [refund(1, origin="production")])
    assert any("ja-JP" in line and "never" in line for line in cli("coverage").out.splitlines())


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_run_that_is_ended_loses_no_answered_call(cli, provider, how):
    provider.script = [chat()] * 4 + [HANG]
    model = {"model": "m", "base_url": provider.url}
    Path("t.yaml").write_text(json.dumps({"name": "t", "openai": model, "concurrency": 1, "timeout": 2, "retries": 0}))
    write_lines("in.jsonl", [{"input": n} for n in range(8)])
    words = ["run", "--rubric", REFUND, "--target", "t.yaml", "--run", "r", "--inputs", "in.jsonl"]
    start = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); import evaldocket.__main__"
    with subprocess.Popen([sys.executable, "-c", start, *words], stderr=subprocess.PIPE) as child:
        while len(provider.requests) < 5 and child.poll() is None:
            time.sleep(0.02)
        child.send_signal(how)
        assert b"Traceback" not in child.stderr.read()
    assert cli("status", "--json").json["unfinished"]
    resumed = cli(*words, "--json").json
    assert (resumed["outputs"], resumed["calls"], resumed["unfinished"]) == (8, 4 if how == signal.SIGKILL else 3, [])
