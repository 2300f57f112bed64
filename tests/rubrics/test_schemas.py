import shutil
import socket
from pathlib import Path

import jsonschema
import pytest

from evaldocket.rubrics.checks.schemas import MAX_VIOLATIONS, Schema
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.rubric import load_rubric

DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def optional(schema):
    return {"anyOf": [schema, {"type": "null"}]}


def tagged(kind, **fields):
    return {"type": "object", "properties": {"kind": {"const": kind}, **fields}, "required": ["kind", *fields]}


def found(schema, value):
    return [(violation.code, violation.pointer) for violation in Schema(schema).violations(value)]


PETS = {"oneOf": [tagged("cat", lives={"type": "integer"}), tagged("dog", breed={"type": "string"})]}


@pytest.mark.parametrize("wrap", [lambda schema: schema, optional], ids=["plain", "optional"])
@pytest.mark.parametrize(
    ("schema", "value", "code", "at"),
    [
        ({"required": ["a/b"]}, {}, "MISSING_FIELD", "/a~1b"),
        ({"additionalProperties": False}, {"x": 1}, "UNEXPECTED_PROPERTY", "/x"),
        ({"unevaluatedProperties": False}, {"x": 1}, "UNEXPECTED_PROPERTY", "/x"),
        ({"type": "integer"}, "1", "WRONG_TYPE", ""),
        ({"items": {"type": "integer"}}, [1, True], "WRONG_TYPE", "/1"),
        ({"additionalProperties": {"type": "null"}}, {"7": None, "007": 1}, "WRONG_TYPE", "/007"),
        ({"additionalProperties": {"type": "null"}}, {"": 1}, "WRONG_TYPE", "/"),
        ({"enum": ["refund", "deny"]}, "maybe", "ENUM_VIOLATION", ""),
        ({"enum": ["refund", "deny"]}, "Refund", "ENUM_CASE", ""),
        ({"const": "refund"}, "REFUND", "ENUM_CASE", ""),
        ({"format": "date"}, "2026-02-30", "FORMAT_VIOLATION", ""),
        ({"pattern": "^(a+)+$"}, "a" * 60 + "b", "FORMAT_VIOLATION", ""),
        ({"minimum": 0}, -1, "OUT_OF_RANGE", ""),
        ({"maxLength": 1}, "ab", "OUT_OF_RANGE", ""),
        ({"uniqueItems": True}, [1, 1.0], "SCHEMA_VIOLATION", ""),
        ({"oneOf": [{"minimum": 0}, {"maximum": 5}]}, 3, "SCHEMA_VIOLATION", ""),
        ({"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}, {}, "SCHEMA_VIOLATION", ""),
        (PETS, {"kind": "dog"}, "MISSING_FIELD", "/breed"),
        (PETS, {"kind": "Cat", "lives": 9}, "ENUM_CASE", "/kind"),
        (PETS, {"kind": "fish"}, "ENUM_VIOLATION", "/kind"),
        ({"pattern": r"^(a+)+\1$"}, "a" * 60 + "b", "CHECK_ERROR", ""),
    ],
)
def test_a_violation_has_its_specific_code_and_points_at_its_field(wrap, schema, value, code, at):
    assert found({"properties": {"v": wrap(schema)}}, {"v": value}) == [(code, "/v" + at)]


def test_messages_name_the_value_and_stay_short():
    assert Schema({"maximum": 5}).violations(7)[0].message == "7 is greater than the maximum of 5"
    assert Schema(optional({"type": "integer"})).violations("7")[0].message == 'expected integer or null, found "7"'
    assert len(Schema({"maxLength": 5}).violations("x" * 100_000)[0].message) < 120
    assert found({"additionalProperties": False}, {"x" * 100_000: 1}) == [("UNEXPECTED_PROPERTY", "")]


def test_a_price_is_a_multiple_of_a_cent():
    assert found({"multipleOf": 0.01}, 19.99) == []


@pytest.mark.parametrize("size", [500, 6_000])
def test_many_violations_of_one_kind_do_not_crowd_out_another(load, size):
    rubric = load(output_schema={"properties": {"a": {"items": {"type": "string"}}, "b": {"minimum": 0}}})
    findings = rubric.check(Record(None, {"a": [1] * size, "b": -1}))
    assert len(findings) == MAX_VIOLATIONS and (findings[-1].property.code, findings[-1].pointer) == (
        "OUT_OF_RANGE",
        "/b",
    )


def test_the_cap_keeps_the_most_severe_and_one_of_every_other_code(load):
    schema = {"properties": {"a": {"items": {"type": "string"}}, "b": {"items": {"minimum": 0}}}}
    rubric = load(output_schema=schema, properties=[{"code": "OUT_OF_RANGE", "severity": "critical"}])
    codes = [each.property.code for each in rubric.check(Record(None, {"a": [1] * 50, "b": [-1] * 50}))]
    assert codes == ["WRONG_TYPE"] + ["OUT_OF_RANGE"] * (MAX_VIOLATIONS - 1)
    gold = {"a": ["x"] * 50, "b": [1]}
    assert rubric.check(Record(None, {"a": ["y"] * 50}, gold=gold))[-1].property.code == "OMITTED_FIELD"


@pytest.mark.parametrize(
    ("severity", "codes"), [("major", ["WRONG_TYPE"]), ("critical", ["WRONG_TYPE", "CHECK_ERROR"])]
)
def test_an_output_too_large_to_list_is_not_cleared_of_a_worse_fault(load, severity, codes):
    schema = {"properties": {"a": {"items": {"type": "string"}}, "b": {"minimum": 0}}}
    rubric = load(output_schema=schema, properties=[{"code": "OUT_OF_RANGE", "severity": severity}])
    assert [each.property.code for each in rubric.check(Record(None, {"a": [1] * 60_000, "b": -1}))] == codes


@pytest.mark.parametrize(("depth", "expected"), [(2, ("WRONG_TYPE", "/of/of")), (60, ("SCHEMA_VIOLATION", ""))])
def test_a_fault_deep_in_a_recursive_union_does_not_take_for_ever(depth, expected):
    schema = {"anyOf": [tagged("neg", of={"$ref": "#"}), tagged("abs", of={"$ref": "#"}), {"type": "integer"}]}
    value = "x"
    for _ in range(depth):
        value = {"kind": "abs", "of": value}
    assert found(schema, value) == [expected]


def test_a_schema_is_read_by_its_own_draft(load, mistakes):
    pair = {"items": [{"type": "string"}]}
    schema = load(output_schema={"$schema": "https://json-schema.org/draft-07/schema"} | pair).output_schema
    assert found(schema, [1]) == [("WRONG_TYPE", "/0")]
    assert "set $schema" in mistakes(output_schema=pair)[0]


FILES = {
    "schemas/order.json": {
        "$id": "https://example.com/schemas/order.json",
        "properties": {"total": {"$ref": "money.yaml#/$defs/cents"}, "parent": {"$ref": "order.json"}},
    },
    "schemas/money.yaml": "$defs: {cents: {$ref: '#/$defs/whole', minimum: 0}, whole: {$ref: ../whole.json}}",
    "whole.json": {"$schema": DRAFT_7, "$ref": "#/definitions/n", "definitions": {"n": {"type": "integer"}}},
}


@pytest.mark.parametrize("written", ["schemas/order.json", {"$ref": "schemas/order.json"}])
def test_local_references_are_resolved_into_one_schema_that_stands_alone(load, written):
    schema = load(files=FILES, output_schema=written).output_schema
    wrong = {"total": -1, "parent": {"total": "1"}}
    assert sorted(found(schema, wrong)) == [("OUT_OF_RANGE", "/total"), ("WRONG_TYPE", "/parent/total")]
    assert len(list(jsonschema.Draft202012Validator(schema).iter_errors(wrong))) == 2


def test_the_digest_follows_referenced_files_and_not_their_location(load, tmp_path_factory):
    first = load(files=FILES, output_schema="schemas/order.json")
    elsewhere = shutil.copytree(Path.cwd(), tmp_path_factory.mktemp("moved") / "a b")
    assert load_rubric(elsewhere / "rubric.yaml").digest == first.digest
    edited = load(files=FILES | {"whole.json": {"type": "number"}}, output_schema="schemas/order.json")
    assert edited.checks_digest != first.checks_digest


def test_a_remote_reference_is_refused_without_a_request(mistakes):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.json"
        for schema in (url, {"$ref": url}, {"$id": url, "$ref": "b.json"}):
            assert "is remote, and nothing is fetched" in mistakes(output_schema=schema)[0]
        assert "is not draft" in mistakes(output_schema={"$schema": url})[0]
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_what_a_schema_would_silently_ignore_is_a_warning(load):
    rubric = load("""\
        name: x
        output_schema:
          requried: [day]
          properties:
            day: {format: datetime}
        properties:
          - {code: A, holds: output.days > 0}
    """)
    assert rubric.warnings == [
        'rubric.yaml:3: "requried" is not a schema keyword, so it is ignored; did you mean "required"?',
        'rubric.yaml:5: the format "datetime" is not known, so it is not checked; did you mean "date-time"?',
        'rubric.yaml:7: output_schema has no field "days"; did you mean "day"?',
    ]
