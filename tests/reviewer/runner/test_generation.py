import json
from collections import Counter
from pathlib import Path

import pytest

from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.rubric import load_rubric
from evaldocket.runner.generation import generate, scalars
from evaldocket.runner.generation.scalars import FORMATS
from tests.scoring import said_at
from tests.support import fill

DATED = {
    "type": "object",
    "required": ["due", "turns"],
    "properties": {
        "due": {"type": "string", "format": "date"},
        "turns": {"type": "array", "maxItems": 12, "items": {"type": "string", "format": "path"}},
    },
}
DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
LATE = {"input": {"turns": ["My {item} is {n} days late.", "{item}"]}, "slots": {"item": ["lamp", "bed"], "n": [1, 9]}}


@pytest.fixture
def rubric(tmp_path):
    def load(schema=DATED, **keys):
        (path := tmp_path / "rubric.yaml").write_text(json.dumps({"name": "g", "input_schema": schema} | keys))
        return load_rubric(path)

    return load


def inputs(rubric, count=40, **options):
    return [each.input for each in generate(rubric, count, 0, 0, **options)]


def test_dates_lengths_and_text_range_and_a_seed_repeats_them(rubric):
    drawn = inputs(rubric(), 200)
    assert {len(each["turns"]) for each in drawn} == set(range(13))
    assert len({each["due"] for each in drawn}) > 170 and len({each["due"][5:7] for each in drawn}) == 12
    text = " ".join(turn for each in drawn for turn in each["turns"])
    assert (
        all(kind[0] in text for kind in (scalars.CONFLICTING, scalars.INJECTED, scalars.QUOTING)) and "Рlеаsе" in text
    )
    assert inputs(rubric(), 20) == drawn[:20] != [each.input for each in generate(rubric(), 20, 1, 0)]


def test_every_format_is_written_validly(rubric):
    schema = {"properties": {name: {"type": "string", "format": name} for name in FORMATS}, "required": list(FORMATS)}
    drawn = inputs(rubric(schema))
    assert all(len({each[name] for each in drawn}) > 10 for name in FORMATS)


@pytest.mark.parametrize(
    ("schema", "allowed"),
    [
        ({"type": "integer", "exclusiveMinimum": 2, "maximum": 9, "multipleOf": 1.5}, {3, 6, 9}),
        (DRAFT_4 | {"type": "integer", "minimum": 5, "maximum": 7, "exclusiveMinimum": True}, {6, 7}),
        ({"allOf": [{"type": "integer", "minimum": 1, "maximum": 9}, {"maximum": 3}], "not": {"const": 2}}, {1, 3}),
        ({"$ref": "#it", "$defs": {"a": {"$anchor": "it", "enum": ["x", "y"]}}}, {"x", "y"}),
    ],
)
def test_a_small_domain_is_drawn_whole_and_repeats_are_said(rubric, schema, allowed):
    said = []
    assert set(inputs(rubric(schema), 5, warn=said.append)) == allowed
    assert said == [f"Only {len(allowed)} distinct inputs were found, so some come more than once."]


def test_what_cannot_be_drawn_is_named_by_keyword_and_pointer(rubric):
    schema, said = {"properties": {"a": {"type": "integer"}, "b": {"type": "null", "not": {"type": "null"}}}}, []
    assert not any("b" in each for each in inputs(rubric(schema), warn=said.append))
    assert len(said) == 1 and 'No input has /b, as nothing drawn met "not" at #/properties/b/not' in said[0]
    with pytest.raises(DocketError, match='"not" at #/properties/b/not'):
        inputs(rubric(schema | {"required": ["b"]}))


def test_patterns_templates_and_own_strategies_take_turns(rubric, tmp_path):
    (tmp_path / "own.py").write_text("from hypothesis import strategies as st\nprint(1)\none = st.just({'ref': 'z9'})")
    schema = {"required": ["ref"], "properties": {"ref": {"type": "string", "pattern": r"^[a-z]\d+$"}}}
    cases = generate(
        rubric(schema, generate={"templates": {"late": LATE}, "strategies": {"mine": "own.py:one"}}), 21, 0, 0
    )
    turns = Counter(each.slices["strategy"] for each in cases)
    assert turns == {"spread": 8, "boundaries": 4, "adversarial": 4, "late": 4, "mine": 1}
    assert len({each.input["ref"] for each in cases}) > 15
    for case in (each for each in cases if each.slices["strategy"] == "late"):
        item, n = case.provenance["parameters"]["slots"].values()
        assert (case.family, case.input["turns"]) == ("template:late", [f"My {item} is {n} days late.", item])


def test_a_sealed_strategy_is_drawn_only_for_a_sealed_run(rubric):
    kept = rubric(generate={"sealed": "adversarial"})
    assert not any(order in json.dumps(inputs(kept)) for order in scalars.INJECTED[:1])
    assert {each.slices["strategy"] for each in generate(kept, 8, 0, 0)} == {"spread", "boundaries"}
    assert {each.slices["strategy"] for each in generate(kept, 8, 0, 0, sealed=True)} == {"adversarial"}


@pytest.mark.parametrize(
    ("section", "said"),
    [
        ({"sealed": "advers"}, 'no strategy "advers"'),
        ({"templates": {"spread": LATE}}, "already names a strategy"),
        ({"templates": {"a": {"slots": {}}}}, 'has no "input"'),
        ({"templates": {"a": {"input": "{x}", "slots": {"x": []}}}}, "has no values"),
        ({"templates": {"a": {"input": "x", "slots": {"x": [1]}}}}, "never used"),
        ({"templates": {"a": {"input": "text"}}}, 'No generated input of "a" fits'),
    ],
)
def test_a_mistake_in_the_strategies_is_named(rubric, section, said):
    with pytest.raises(DocketError, match=said):
        inputs(rubric(generate=section))


def test_some_real_schemas_generate(rubric, shared):
    lines = (shared("data/jsonschemabench") / "schemas.jsonl").read_text(encoding="utf-8").splitlines()
    for line in [each for each in lines if '"pattern' not in each and len(each) < 5000][::16]:
        loaded = rubric(json.loads(line)["schema"])
        assert [loaded.outside_domain(each) for each in inputs(loaded, 3)] == [[]] * 3


def test_coverage_warns_of_thin_fields_and_not_of_generated_ones(cli, store, rubric):
    stock = [{"due": f"2024-02-0{1 + n % 3}", "turns": [str(n)] * (n % 4)} for n in range(100)]
    for run, drawn in (("wide", inputs(rubric(), 100)), ("thin", stock)):
        fill(store, [{"id": n, "input": each, "output": "ok"} for n, each in enumerate(drawn)], run, rubric().path)
    assert [each["thin"] for each in cli("coverage", "--run", "wide", "--json").json["fields"]] == [None] * 3
    said = cli("coverage", "--run", "thin").out
    assert "/due is thin: only 3 distinct values." in said and "/turns is thin: only 4 distinct lengths of 13." in said
    assert "2024-02-01 to 2024-02-03" in said and "0 to 3 items" in said


def test_the_report_counts_invalid_requests_wrongly_accepted(cli, store, rubric):
    rule = {"code": "ACCEPTED", "holds": "has(output.error)"}
    plain = rubric(output_schema={"type": "object"}, properties=[rule])
    gate = {"properties": {"ACCEPTED": 0.01}}
    contract = rubric(output_schema={"type": "object"}, properties=[rule | {"rejection": True}], gate=gate)
    assert plain.checks_digest != contract.checks_digest
    answers = ['{"error": 1}'] * 3 + ["{}", "{}", "not JSON"]
    records = [{"id": n, "input": n, "output": each, "intended_valid": False} for n, each in enumerate(answers)]
    fill(store, [*records, {"id": "ok", "input": 9, "output": "{}"}], "r", Path(contract.path))
    card = cli("report", "--json").json
    assert (card["wrongly_accepted"]["count"], card["wrongly_accepted"]["of"], card["codes"]["ACCEPTED"]) == (2, 5, 2)
    assert len(cli("export", "records", "--filter", card["wrongly_accepted"]["filter"]).rows) == 2
    assert "Neither refused nor accepted: 1 invalid request" in cli("report").out
    assert "ACCEPTED" in said_at(cli("gate", "--json", code=3).json, "hold", "found")
