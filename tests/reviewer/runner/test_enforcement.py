import json
from collections import Counter
from copy import deepcopy
from enum import Enum
from typing import Literal

import pytest
from anthropic import transform_schema
from jsonschema import Draft202012Validator
from openai.lib._pydantic import _ensure_strict_json_schema
from pydantic import BaseModel, Field

from evaldocket.rubrics.rubric import load_rubric
from evaldocket.runner.targets.strict_schema import FORMATS, UNENFORCED, enforceable
from tests.provider import chat, claude


def by_sdk(schema, kind):
    schema = deepcopy(schema)
    return transform_schema(schema) if kind == "anthropic" else _ensure_strict_json_schema(schema, path=(), root=schema)


def nodes(schema):
    if isinstance(schema, dict):
        yield schema
        named = [each for key in ("properties", "$defs", "definitions") for each in schema.get(key, {}).values()]
        listed = [each for key in ("anyOf", "allOf", "prefixItems") for each in schema.get(key, ())]
        for each in [*named, *listed, schema.get("items")]:
            yield from nodes(each)


def faults(schema, kind):
    """What strict mode does not take."""
    places = {"#"} | {f"#/{key}/{name}" for key in ("$defs", "definitions") for name in schema.get(key, ())}
    for node in nodes(schema):
        yield from node.keys() & (UNENFORCED | {"oneOf"} | ({"allOf"} if kind == "openai" else set()))
        if node.get("$ref", "#") not in places:
            yield node["$ref"]
        if "format" in node and node["format"] not in FORMATS[kind]:
            yield "format"
        if ("properties" in node or "object" in node.get("type", ())) and node.get("additionalProperties") is not False:
            yield "open"


class Action(Enum):
    refund = "refund"
    deny = "deny"


class Card(BaseModel):
    kind: Literal["card"]
    digits: str = Field(pattern=r"^\d+$")


class Cash(BaseModel):
    kind: Literal["cash"]
    amounts: list[int] = Field(min_length=2)


class Decision(BaseModel):
    action: Action = Field(Action.deny, description="What to do")
    card: Card = Field(description="Which card")
    paid: Card | Cash = Field(discriminator="kind")
    note: str | None = None


class Tree(BaseModel):
    left: "Tree" = Field(description="Smaller")


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_a_model_s_schema_and_a_strict_tool_are_sent_as_the_sdk_sends_them(target, provider, kind):
    schema, provider.default = Decision.model_json_schema(), chat() | claude()
    tools = [{"name": "a", "strict": True, "parameters": schema}, {"name": "b", "parameters": schema}]
    for more in ({}, {"schema_mode": "tool"}, {"tools": tools}):
        with target(schema, **{kind: {"model": "m", "base_url": provider.url} | more}) as system:
            system.call(1)
            assert system.warnings
    plain, forced, own = provider.requests
    held = plain["response_format"]["json_schema"] if kind == "openai" else plain["output_config"]["format"]
    sent = [each.get("input_schema") or each["function"]["parameters"] for each in forced["tools"] + own["tools"]]
    assert [held["schema"], *sent] == [by_sdk(schema, kind)] * 3 + [schema]


def test_a_described_reference_to_itself_is_sent_alone():
    sent = enforceable(Tree.model_json_schema(), "openai", {})
    assert (sent["type"], sent["properties"]) == ("object", {"left": {"$ref": "#/$defs/Tree"}})


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
@pytest.mark.parametrize("joined", ["allOf", "oneOf"])
def test_closing_an_object_keeps_the_fields_of_its_branches(kind, joined):
    branches = [{"$ref": "#/definitions/b"}, {"properties": {"c": {"$ref": "#/properties/a"}}}]
    schema = {"properties": {"a": {"type": "integer"}}, joined: branches}
    schema["definitions"] = {"b": {"properties": {"b": {"type": "string", "format": "uri-reference"}}}}
    sent = enforceable(schema, kind, notes := {})
    value = {"a": 1, "c": 2} | ({"b": ""} if joined == "allOf" else {})
    assert [Draft202012Validator(sent).is_valid(value | more) for more in ({}, {"c": ""}, {"d": 1})] == [1, 0, 0]
    assert "format uri-reference is not enforced" in notes and not [*faults(sent, kind)]


@pytest.mark.parametrize(("kind", "same"), [("openai", 75), ("anthropic", 83)])
def test_real_schemas_against_the_sdk(shared, kind, same):
    counts = Counter()
    for line in shared("data/jsonschemabench/schemas.jsonl").read_text().splitlines():
        path, schema = json.loads(line).values()
        sent = enforceable(schema, kind, {})
        assert not [*faults(sent, kind)], path
        assert by_sdk(sent, kind) == sent, path
        try:
            theirs = by_sdk(schema, kind)
        except (ValueError, TypeError, LookupError, AssertionError, RecursionError):
            counts["the SDK raises"] += 1
            continue
        for node in nodes(theirs) if kind == "openai" else ():
            for key in ("$schema", "$id", "id"):
                node.pop(key, None)
        counts["same" if theirs == sent else "the SDK's has a fault" if [*faults(theirs, kind)] else "other"] += 1
    assert counts["same"] == same, counts


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_a_reference_to_another_file_leads_to_a_definition(tmp_path, kind):
    other = {"properties": {"n": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"type": "integer"}}}
    (tmp_path / "other.json").write_text(json.dumps(other))
    (tmp_path / "r.yaml").write_text("{name: r, output_schema: {properties: {a: {$ref: other.json}}}}")
    sent = enforceable(load_rubric(tmp_path / "r.yaml").output_schema, kind, {})
    assert not [*faults(sent, kind)]
    assert [Draft202012Validator(sent).is_valid({"a": {"n": n}}) for n in (1, "")] == [True, False]
