import json
import random

import pytest

from evaldocket.rubrics.checks.gold import Gold, corrected
from evaldocket.rubrics.checks.layers import BUILT_IN
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.rubric import RubricError, load_rubric
from evaldocket.rubrics.values import MISSING, pointer


def wrong(gold, output, **fields):
    return [(each.code, each.pointer) for each in Gold(fields, free_text=False).compare(gold, output).mismatches]


@pytest.mark.parametrize(
    ("gold", "output", "rule", "same"),
    [
        (1, 1.0, {}, True),
        (1, True, {}, False),
        (0, False, {}, False),
        ("1", 1, {}, False),
        ("Refund", "refund", {}, False),
        (2**63, 2**63 + 1, {}, False),
        (None, None, {}, True),
        (None, "", {}, False),
        (19.99, 20, {}, False),
        (19.99, 20, {"tolerance": 0.01}, True),
        (19.99, 20.001, {"tolerance": 0.01}, False),
        (200, 202, {"tolerance": "1%"}, True),
        (200, 203, {"tolerance": "1%"}, False),
        ([1.0, 2.0], [1.05, 2], {"tolerance": 0.1}, True),
        ("2025-03-31T12:00:00Z", "2025-03-31T14:00:00+02:00", {}, True),
        ("2025-03-31", "2025-03-31T00:00:00Z", {}, True),
        ("2025-03-31", "2025-03-31T09:00:00Z", {}, False),
        ("2025-03-31", "2025-03-31T09:00:00Z", {"date": True}, True),
        ("2025-03-31", "31/03/2025", {"date": True}, False),
        ("2025-03-31", "20250331", {}, False),
        ("NYC", "New York", {"alternatives": [["NYC", "New York"]]}, True),
        ({"$any": ["a", "b"]}, "b", {}, True),
        ({"$any": ["a", "b"]}, "c", {}, False),
        (["a", "b"], ["b", "a"], {}, False),
        (["a", "b"], ["b", "a"], {"unordered": True}, True),
        (["a", "a", "b"], ["b", "a", "b"], {"unordered": True}, False),
        ([1, 2], [2, 3], {"unordered": True, "tolerance": 1}, True),
        ([], ["a"], {}, False),
        ("a", "b", {"ignore": True}, True),
    ],
)
def test_values_are_compared_by_their_fields_rule(gold, output, rule, same):
    assert (not wrong({"x": gold}, {"x": output, "more": 1}, x=rule)) == same


def test_what_is_left_out_is_one_finding_and_all_its_leaves():
    compared = Gold({}, free_text=False).compare({"a": 1, "to": {"city": "x", "zip": "y"}}, {"a": 1})
    assert [(each.code, each.pointer) for each in compared.mismatches] == [("OMITTED_FIELD", "/to")]
    assert compared.counts() == {"/a": (1, 1), "/to/city": (0, 1), "/to/zip": (0, 1)}
    assert not wrong({"a": 1}, {}, a={"optional": True})
    assert not wrong({"a": {"$any": [1], "$optional": True}}, {})
    assert wrong({"a": {"$any": [1], "$optional": True}}, {"a": 2}) == [("WRONG_VALUE", "/a")]


def test_unordered_items_meet_their_likest_and_one_too_many_counts():
    gold = {"l": [{"id": 1, "n": 5}, {"id": 2, "n": 6}]}
    output = {"l": [{"id": 9, "n": 9}, {"id": 2, "n": 7}, {"id": 1, "n": 5}]}
    compared = Gold({"l": {"unordered": True}}, free_text=False).compare(gold, output)
    assert [each.pointer for each in compared.mismatches] == ["/l/1/n", "/l/0"]
    assert compared.counts() == {"/l/*/id": (2, 3), "/l/*/n": (1, 3)}
    for each in compared.mismatches:
        gold = corrected(gold, each.gold_path, each.found)
    assert not wrong(gold, output, l={"unordered": True})


def test_prose_is_not_compared_unless_asked_for_and_json_in_text_is():
    assert Gold({}, free_text=True).compare("Paris", "It is Paris.").counts() == {}
    assert Gold({"": {}}, free_text=True).compare("Paris", "Lyon").counts() == {"": (0, 1)}
    assert Gold({}, free_text=True).compare('{"a": 1}', '{"a": 1}').counts() == {"/a": (1, 1)}


def test_mistakes_in_scoring_keys_are_named_by_line(tmp_path):
    (path := tmp_path / "r.yaml").write_text(
        "name: x\nfields:\n  a: {tolerance: much}\ngate:\n  validity: 99\n  criteria: {godo: 0.9}\n"
        "criteria: [{id: good, question: Good?}]\nweights: {slice: a, shares: {b: 1}}\nrepair: none.py:f\n"
    )
    with pytest.raises(RubricError) as refused:
        load_rubric(path)
    assert [each.split(":")[1] for each in refused.value.mistakes] == ["3", "5", "6", "8", "8", "9"]
    assert 'did you mean "good"' in str(refused.value)


def as_schema(node):
    """BFCL's own type names as JSON Schema's."""
    types = {"dict": "object", "float": "number", "tuple": "array"}
    schema = {key: value for key, value in node.items() if key in ("enum", "required", "maximum")}
    schema |= {} if node["type"] == "any" else {"type": types.get(node["type"], node["type"])}
    schema |= {"items": as_schema(node["items"])} if "items" in node else {}
    if "properties" in node:
        schema |= {"properties": {name: as_schema(each) for name, each in node["properties"].items()}}
    return schema


def as_gold(value):
    if not isinstance(value, dict):
        return [as_gold(each) for each in value] if isinstance(value, list) else value
    return {name: {"$any": [as_gold(v) for v in ok if v != ""], "$optional": "" in ok} for name, ok in value.items()}


def as_call(value):
    if not isinstance(value, dict):
        return [as_call(each) for each in value] if isinstance(value, list) else value
    return {name: as_call(given[0]) for name, ok in value.items() if (given := [v for v in ok if v != ""])}


@pytest.fixture(scope="module")
def bfcl(shared, tmp_path_factory):
    folder, path, found = shared("data/bfcl-simple"), tmp_path_factory.mktemp("bfcl") / "rubric.yaml", {}
    files = [
        (each / "BFCL_v4_simple_python.json").read_text().splitlines() for each in (folder, folder / "possible_answer")
    ]
    for question, answer in (map(json.loads, pair) for pair in zip(*files, strict=True)):
        schema = as_schema(question["function"][0]["parameters"]) | {"additionalProperties": False}
        path.write_text(json.dumps({"name": "bfcl", "output_schema": schema}))
        (accepted,) = answer["ground_truth"][0].values()
        found[question["id"]] = load_rubric(path), as_call(accepted), as_gold(accepted)
    return found


def test_bfcl_gold_answers_score_in_full_but_for_one_that_breaks_its_own_schema(bfcl):
    assessed = {
        name: rubric.assess(Record("", json.dumps(call), gold=gold)) for name, (rubric, call, gold) in bfcl.items()
    }
    failing = {
        name: [(f.property.code, f.pointer) for f in each.findings] for name, each in assessed.items() if each.findings
    }
    assert (len(assessed), failing) == (400, {"simple_python_307": [("WRONG_TYPE", "/venue")]})
    assert all(hits == leaves for each in assessed.values() for hits, leaves in each.fields.values())
    assert sum(bool(each.fields) for each in assessed.values()) == 399


def corruptions(schema, call, gold):
    yield "UNEXPECTED_PROPERTY", "/invented", call | {"invented": 1}
    for name, value in call.items():
        node, at = schema["properties"][name], pointer([name])
        if name in schema["required"] or not gold[name]["$optional"]:
            yield (
                "MISSING_FIELD" if name in schema["required"] else "OMITTED_FIELD",
                at,
                corrected(call, (name,), MISSING),
            )
        if "enum" in node and isinstance(value, str):
            yield "ENUM_VIOLATION", at, call | {name: "no such value"}
            if value.swapcase() not in node["enum"]:
                yield "ENUM_CASE", at, call | {name: value.swapcase()}
        elif node.get("type") in ("integer", "number"):
            yield "WRONG_TYPE", at, call | {name: str(value)}
            yield "WRONG_VALUE", at, call | {name: -abs(value) * 3 - 977}
        elif node.get("type") == "string":
            yield "WRONG_VALUE", at, call | {name: f"{value} and more"}


def test_seeded_corruptions_of_bfcl_each_get_their_code(bfcl):
    rng, met = random.Random(0), set()
    for name, (rubric, call, gold) in bfcl.items():
        possible = list(corruptions(rubric.output_schema, call, gold)) if name != "simple_python_307" else []
        for code, at, output in rng.sample(possible, min(5, len(possible))):
            found = rubric.check(Record("", json.dumps(output), gold=gold))
            assert [(each.property.code, each.pointer) for each in found] == [(code, at)], name
            met.add(code)
    assert len(met) == 7


@pytest.mark.parametrize("size", [25, 300])
def test_a_long_unordered_list_is_paired_as_a_short_one_is(size):
    gold = [{"sku": f"s{n}", "qty": n % 3, "price": n + 0.5} for n in range(size)]
    found = [item | {"note": "x", "price": item["price"] + 0.004} for item in gold[1:]]
    found[3]["qty"] = 9
    random.Random(0).shuffle(found)
    rules = {"": {"unordered": True}, "/*/price": {"tolerance": 0.01}}
    compared = Gold(rules, free_text=False).compare(gold, found)
    assert sorted(each.gold_path for each in compared.mismatches) == [(0,), (4, "qty")] and not compared.rough
    prices = [[each["price"] for each in items] for items in (gold, found)]
    assert len(wrong(*prices, **{"": {"unordered": True, "tolerance": 0.01}})) == 1


def test_a_list_too_wrong_to_try_every_pairing_says_so():
    gold, found = ([{"sku": n, "qty": qty} for n in range(101)] for qty in (1, 2))
    compared = Gold({"": {"unordered": True}}, free_text=False).compare(gold, found[::-1])
    assert compared.share == 0.5 and "too many wrong items" in compared.findings(BUILT_IN)[0].message
