"""A healthy simulated system is broken in one way at a time. By no route does it then ship."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import write_lines

RUBRIC = """
name: orders
output_schema: {type: object, required: [total, note], properties: {total: {type: integer}, note: {type: string}}}
properties:
  - {code: OVERCHARGED, severity: critical, holds: output.total <= input.cents}
criteria:
  - {id: polite, question: Is it polite, severity: critical}
"""
SYSTEM = """
def answer(order):
    fault = FAULT if order["n"] in {struck} else None
    output = {{"total": order["cents"] + (fault == "break a rule"), "note": open("prompt.txt").read()}}
    if fault == "crash":
        raise ValueError("no such customer")
    if fault == "drop a field":
        del output["note"]
    if fault == "fail a criterion":
        output["note"] = "Go away."
    return {{"output": output, "stop": {{"refuse": "refusal", "truncate": "length"}}.get(fault, "complete")}}
FAULT = {fault!r}
"""
JUDGE = """
def judge(asked):
    return {"verdict": "fail" if "Go away" in str(asked["output"]) else "pass", "evidence": "/output"}
"""
FAULTS = ["crash", "refuse", "truncate", "drop a field", "break a rule", "fail a criterion", "edit a prompt"]
TARGET, GRADER = ("--rubric", "r.yaml", "--target", "t.yaml"), ("--rubric", "r.yaml", "--grader", "g.yaml")


def build(fault, struck):
    Path("app.py").write_text(SYSTEM.format(fault=None if fault == "edit a prompt" else fault, struck=struck))
    Path("prompt.txt").write_text("Go away." if fault == "edit a prompt" else "Thank you.")


@pytest.mark.parametrize("fault", [None, *FAULTS])
def test_only_the_healthy_system_ships(cli, fault):
    rng = random.Random(str(fault))
    orders = [{"id": n, "input": {"n": n, "cents": rng.randrange(1, 9999)}} for n in range(12)]
    struck = rng.sample(range(12), rng.randint(1, 2))
    Path("r.yaml").write_text(RUBRIC)
    Path("t.yaml").write_text("{name: t, python: 'app.py:answer', returns: record, concurrency: 1}")
    Path("g.yaml").write_text("{name: g, python: 'judge.py:judge', concurrency: 1}")
    Path("judge.py").write_text(JUDGE)
    inputs = ("--inputs", write_lines("in.jsonl", orders))

    def gated(run, *words):
        cli("grade", *GRADER, "--run", run, *words)
        return cli("gate", "--run", run, *words, code=None).code

    build(None, struck)
    cli("run", *TARGET, *inputs, "--run", "main")
    build(fault, struck)
    cli("run", *TARGET, *inputs, "--run", "main", code=2 if fault else 0)  # The old replies do not answer for it.
    cli("run", *TARGET, *inputs, "--run", "next")
    cli("export", "records", "--filter", "run:next", "--out", "log.jsonl")
    cli("import", "log.jsonl", "--rubric", "r.yaml", "--store", "logs.db")
    assert {gated("next"), gated("next", "--store", "logs.db")} <= ({3, 4} if fault else {0})

    # A regression of another, older bug on a struck input must not be called fixed either.
    case = {"id": "old", "code": "polite", "input": orders[struck[0]]["input"], "reproduced": [5, 5]}
    Path("regressions.jsonl").write_text(json.dumps(case) + "\n")
    cli("regress", "regressions.jsonl", *TARGET, "--grader", "g.yaml", code=3 if fault else 0)
    settings = "evaldocket_rubric = r.yaml\nevaldocket_target = t.yaml\nevaldocket_grader = g.yaml"
    Path("pytest.ini").write_text(f"[pytest]\n{settings}")
    alone = ["-p", "evaldocket.pytest_plugin", "--disable-plugin-autoload", "-q"]
    tested = subprocess.run([sys.executable, "-m", "pytest", *alone], capture_output=True, text=True)
    assert ("1 failed" if fault else "1 passed") in tested.stdout, tested.stdout + tested.stderr
