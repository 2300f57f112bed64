"""`run --reference`: gold from a second target."""

from pathlib import Path

import pytest

from evaldocket import Docket
from evaldocket.events import Progress, Stopped
from tests.scoring import rubric_in
from tests.support import write_lines

SYSTEMS = """
import pathlib

def target(n):
    return {"a": 0 if n == 1 else 2 * n}

def reference(n):
    if n == 2:
        raise ValueError("two is too hard")
    return "not JSON" if n == 3 else {"a": int(pathlib.Path(__file__).with_name("factor").read_text()) * n}
"""


@pytest.fixture
def run(cli, tmp_path):
    Path("systems.py").write_text(SYSTEMS)
    Path("factor").write_text("2")
    for name in ("target", "reference"):
        Path(f"{name}.yaml").write_text(f"name: {name}\npython: systems.py:{name}\n")
    write_lines("in.jsonl", [{"id": f"n{n}", "input": n, "gold": {"a": 99}} for n in range(5)])
    words = ("run", "--rubric", rubric_in(tmp_path), "--target", "target.yaml", "--run", "a", "--inputs", "in.jsonl")
    return lambda *more, code=0: cli(*words, *more, code=code)


def golds(cli):
    return {row["id"]: row.get("gold") for row in cli("export", "records").rows}


def test_its_answers_are_the_gold_and_its_failures_are_named(cli, run):
    for calls in (5, 0):
        ran = run("--reference", "reference.yaml", "--json")
        assert (ran.json["calls"], ran.json["without_gold"]) == (calls, 2)
        assert "gave no gold for 2 outputs: n2, n3." in ran.err
    assert golds(cli) == {"n0": {"a": 0}, "n1": {"a": 2}, "n2": None, "n3": None, "n4": {"a": 8}}
    assert [row["id"] for row in cli("export", "records", "--filter", "is:failure").rows] == ["n1"]
    assert "made with the reference" in run(code=2).err
    Path("factor").write_text("3")
    assert "It reads factor, which changed" in run("--reference", "reference.yaml", code=2).err


def test_a_sealed_run_names_no_input_and_no_gold_at_all_is_no_success(run):
    Path("factor").write_text("secret")
    said = run("--reference", "reference.yaml", "--sealed", code=4).err
    assert "no gold for 5 outputs." in said and "secret" not in said and "n2" not in said


def test_variants_share_one_gold(run):
    Path("target.yaml").write_text("name: t\npython: systems.py:target\nvariants: {x: {version: a}, y: {version: b}}\n")
    for _ in range(2):
        variants = run("--reference", "reference.yaml", "--json").json["variants"]
        assert [(each["without_gold"], each["field_accuracy"]["value"]) for each in variants] == [(2, 2 / 3)] * 2


@pytest.mark.parametrize("redact", ["", "redact: [email]\n"])
def test_it_resumes_asks_once_for_each_input_and_respects_redaction(cli, location, tmp_path, redact):
    (rubric := tmp_path / "rubric.yaml").write_text(f"name: r\noutput_schema: {{type: object}}\n{redact}")
    inputs, asked = [f"person{n}@example.com" for n in range(8)], []
    write_lines("in.jsonl", [{"input": each} for each in inputs])

    def reference(input):
        asked.append(input)
        return {"to": input}

    def stop(event):
        if isinstance(event, Progress) and event.done == 6:
            event.stop()

    given = {"rubric": rubric, "run": "a", "inputs": "in.jsonl", "version": "1", "repeat": 2, "reference": reference}
    with Docket(location) as docket:
        with pytest.raises(Stopped):
            docket.run(target=lambda input: {"to": input}, on_event=stop, **given)
        ran = docket.run(target=lambda input: {"to": input}, **given)
    assert asked == inputs and (ran.calls, ran.outputs, ran.without_gold, ran.codes) == (10, 16, 0, {})
    assert all(row["gold"] == {"to": row["input"]} for row in cli("export", "records").rows)
    assert any(b"person3@" in path.read_bytes() for path in tmp_path.glob("*.db*")) == (not redact)


def test_the_gold_of_a_generated_input_is_redacted_too(cli, location, tmp_path):
    schemas = "input_schema: {type: integer}\noutput_schema: {type: object}"
    (rubric := tmp_path / "rubric.yaml").write_text(f"name: r\n{schemas}\nredact: [email]\n")

    def answer(input):
        return {"to": "ann@example.com"}

    with Docket(location) as docket:
        assert docket.run(rubric=rubric, target=answer, reference=answer, run="a", generate=3, invalid=0).codes == {}
    assert {each["to"][:7] for each in golds(cli).values()} == {"[email-"}
