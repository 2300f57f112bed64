"""A job says how many calls it will make before the first, and what they cost after the last."""

import re
import shlex
from collections import defaultdict
from pathlib import Path

import pytest

from evaldocket import Docket, DocketError
from evaldocket.context import Context
from evaldocket.events import Notice, Progress, Stopped
from evaldocket.review.planned_calls import planned_calls
from tests.support import REFUND, refund, simulated_target, unauthorized

METERED = """
def respond(input):
    open("calls", "a").write("\\n")
    answer = {"verdict": "pass", "reason": "Fine.", "evidence": ["/output"]}
    return {"output": answer, "tokens": {"input": 1000, "output": 100}}
"""
PRICED = "name: metered\npython: metered.py:respond\nreturns: record\nconcurrency: 1\nprices: {input: 2, output: 10}\n"


@pytest.fixture
def docket(cli, store):
    Path("metered.py").write_text(METERED)
    Path("metered.yaml").write_text(PRICED)
    return Docket(store)


def made():
    return len(Path("calls").read_text()) if Path("calls").exists() else 0


def planned(store, command, **flags):
    return planned_calls(Context(store), command, defaultdict(str, {name: str(value) for name, value in flags.items()}))


def check(docket, store, command, most, **flags):
    """The form's count, the job's own before its first call, and the calls really made, all agree."""
    before, said = made(), {}
    assert f"at most {most} calls to" in planned(store, command, **flags) and made() == before

    def hear(event):
        if isinstance(event, Notice):
            said[event.message] = made() - before

    getattr(docket, command)(rubric=REFUND, on_event=hear, **flags)
    assert [n for line, n in said.items() if re.search(rf"(Making|at most) {most} calls to", line)] == [0]
    spent = [line for line in said if line.startswith("Made ")]
    assert sum(int(line.split()[1]) for line in spent) == made() - before and 0 < made() - before <= most
    return spent


def test_run_and_grade_state_their_calls_and_then_their_cost(docket, store):
    docket.add([refund(n, run="log") for n in range(3)], rubric=REFUND)
    assert check(docket, store, "grade", 3, grader="metered.yaml") == [
        "Made 3 calls to metered: 3,000 input and 300 output tokens, $0.0090."
    ]
    check(docket, store, "run", 6, target="metered.yaml", run="again", from_run="log", repeat=2)
    Path("in.jsonl").write_text('{"input": 1}\n{"input": 2}\n')
    Path("metered.yaml").write_text(PRICED + "variants: {a: {version: a}, b: {version: b}}\n")
    assert len(check(docket, store, "run", 4, target="metered.yaml", run="sweep", inputs="in.jsonl")) == 2


def test_shrink_and_regress_state_the_most_calls_and_then_those_made(docket, store):
    docket.add([unauthorized(n) for n in range(3)], rubric=REFUND)
    check(docket, store, "shrink", 400, target=(target := simulated_target(Path())))
    docket.confirm(next(docket.shrinks()))
    assert check(docket, store, "regress", 5, target=target) == ["Made 5 calls to simulated, which reported no tokens."]


def test_counting_runs_no_code_and_names_a_bad_flag(docket, store):
    Path("metered.py").write_text("open('calls', 'w').write('imported')")
    assert planned(store, "run", target="metered.yaml", generate=40) == "Makes at most 40 calls to metered."
    assert not made()
    with pytest.raises(DocketError, match="whole number"):
        planned(store, "run", target="metered.yaml", generate="many")
    with pytest.raises(DocketError, match=r"gone\.yaml"):
        planned(store, "run", target="gone.yaml", generate=1)


def test_a_stopped_run_says_its_cost_and_names_the_command_that_finishes_it(docket, cli):
    Path("my inputs.jsonl").write_text('{"q": 1}\n{"q": 2}\n')
    said = []

    def stop(event):
        event.stop() if isinstance(event, Progress) else said.append(event)

    flags = {"inputs": "my inputs.jsonl", "map": "input=q", "repeat": 2}
    with pytest.raises(Stopped):
        docket.run(rubric=REFUND, target="metered.yaml", run="r", on_event=stop, **flags)
    assert said[-1].message.startswith("Made 1 call to metered")
    (advice,) = docket.status().unfinished
    cli(*shlex.split(advice.split("`")[1])[1:])
    assert (docket.status().outputs, docket.status().unfinished, made()) == (4, [], 4)
