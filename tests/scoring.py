"""Simulated runs for the scorecard, comparisons and the gate."""

import json
import random
import shlex
from pathlib import Path

from evaldocket.reports.gate import gate
from evaldocket.rubrics.filters import Filter
from evaldocket.store.database import Store
from evaldocket.store.queries.selection import select_from
from tests.support import fill

RUBRIC = """\
name: orders
output_schema:
  type: object
  additionalProperties: false
  properties: {a: {type: integer}, b: {type: integer}, c: {type: integer}, kind: {enum: [x]}, on: {format: date}}
properties:
  - {code: NEGATIVE, severity: critical, owner: payments, holds: "!has(output.a) || output.a >= 0"}
  - {code: HUGE, holds: "!has(output.c) || output.c < 100"}
criteria:
  - {id: good, question: Is it good?}
"""


CODES = {"ship": 0, "hold": 3, "escalate": 4}


def gated(cli, decision, *words):
    decided = cli("gate", "--json", *words, code=CODES[decision]).json
    assert decided["decision"] == decision
    return said_at(decided, "hold", "escalate", "found", "warn")


def said_at(decided, *levels):
    """The gate's sentences of these levels, each with its command."""
    found = [each for level in levels for each in decided["details"] if each["level"] == level]
    return " ".join(each["text"] + (f" See: {each['command']}" if each["command"] else "") for each in found)


def listed(store, command):
    with store.read() as db:
        return select_from(store, shlex.split(command)[-1]).count(db)


def rubric_in(folder, more=""):
    (path := Path(folder) / "rubric.yaml").write_text(RUBRIC + more)
    return path


def order(n, output=None, **fields):
    output = {"a": 1} if output is None else output
    return {"id": n, "input": n, "output": output if isinstance(output, str) else json.dumps(output)} | fields


def run_of(valid, right, size=100):
    """So many valid outputs, of whose single gold field so many are right."""
    return [order(n, "{" if n >= valid else {"a": 1 if n < right else 2}, gold={"a": 1}) for n in range(size)]


def noisy(seed, size=300, worse=0.0, first=0):
    """One system's answers. Some families of inputs are harder than others, the same ones in every run."""
    rng = random.Random(seed)
    for n in range(first, first + size):
        slip = random.Random(n // 3).choice([0.01, 0.01, 0.15])
        output = {
            "a": 1 + (rng.random() < slip + worse),
            "b": 1 + (rng.random() < slip),
            "c": 1 + 99 * (rng.random() < slip),
        }
        text = "{" if rng.random() < 0.002 else output
        yield order(n, text, gold={"a": 1, "b": 1, "c": 1}, family=n // 3)


def held_for_a_regression(folder, seed, worse=0.0, first=0):
    with Store.open(Path(folder) / f"{seed}-{worse}-{first}.db", create=True) as store:
        fill(store, noisy(2 * seed), "old", rubric_in(folder))
        fill(store, noisy(2 * seed + 1, worse=worse, first=first), "new", rubric_in(folder))
        held = gate(store, Filter(), "old", None).at("hold")
    return any(check.kind in ("regression", "fall") for check in held)
