import pytest

from evaldocket.rubrics.policy import check_differences
from evaldocket.rubrics.record import Record

ORDER = {"lines": [{"n": 1, "tags": ["a"]}, {"n": 0, "tags": ["a", ")"]}, {"tags": []}], "by": {"a/b": 0, "c": 1}}
MODELS = """
    from typing import Any
    from pydantic import BaseModel, ConfigDict, field_validator
    class Line(BaseModel):
        n: int
        @field_validator("n")
        @classmethod
        def even(cls, n):
            print(1 / n)
            if n % 2:
                raise ValueError("it is odd")
            return n
    class Order(BaseModel):
        lines: list[Line | int]
    class Hooked(BaseModel):
        def model_post_init(self, _):
            raise ValueError("never right")
    class Part(BaseModel):
        _private: int = 0
        model_config = ConfigDict(extra="forbid")
    class Plain(BaseModel):
        part: Part | None = None
        more: list["Plain"] = []
        free: dict[str, Any] = {}
"""


def found(rubric, output, **fields):
    return [(f.property.code, f.pointer, f.message) for f in rubric.check(Record("q", output, **fields))]


@pytest.mark.parametrize(
    ("holds", "marks"),
    [
        ("output.lines.all(l, l.n > 0)", ["/lines/1"]),  # The third item is an error, which is not a failure.
        ('output.lines.all(l, l.tags.all(t, t != ")")) // all(', ["/lines/1/tags/1"]),
        ("output.lines.filter(l, has(l.n)).all(x, size(x.tags) == 1)", ["/lines/1"]),
        ("!has(output.by) || (output.by.all(k, output.by[k] > 0) && true)", ["/by/a~1b"]),
        ('input == "z" ? output.by.all(k, false) : output["lines"].all(l, has(l.n))', ["/lines/2"]),
        ("output.lines.all(l, has(l.n)) == true", []),
        ("!output.lines.all(l, true)", []),
        ("(output.lines.all(l, false) || true) && false", []),
    ],
)
def test_all_marks_the_items_that_broke_it_and_the_question_keeps_its_name(load, holds, marks):
    (finding,) = load(output_schema={}, properties=[{"code": "A", "holds": holds}]).check(Record("q", ORDER))
    assert (finding.marks_in_output(), finding.criterion_id()) == (marks, "finding:A:")


def test_a_rule_on_steps_names_the_step(load):
    rubric = load(properties=[{"code": "A", "holds": 'steps.all(s, s.name != "refund")'}])
    (finding,) = rubric.check(Record("q", "Done.", steps=[{"kind": "user"}, {"kind": "tool", "name": "refund"}]))
    assert (finding.marks, finding.message) == (("/steps/1",), "step 2 (refund) breaks it: steps = user → refund")


def test_a_python_rule_gives_messages_pointers_and_codes(load):
    files = {"r.py": "def echo(input, output): return output"}
    rubric = load(files=files, properties=[{"code": code, "python": "r.py:echo"} for code in "AB"])
    assert found(rubric, []) == []
    assert found(rubric, "no") == [("A", "", "no"), ("B", "", "no")]
    said = [{"code": "B", "pointer": "/x", "message": m} for m in "12"] + [{"code": "A", "message": "3"}]
    assert found(rubric, said) == [("A", "", "3"), ("B", "/x", "1; 2")]
    assert rubric.check(Record("q", {"step": 0}, steps=[{"kind": "user"}]))[0].marks == ("/steps/0",)
    for wrong in ({"code": "C"}, {"pointer": "x"}, {"mesage": "x"}, {"step": 0}, {"message": 1}, "", {}, [True], None):
        assert [each[0] for each in found(rubric, wrong)] == ["CHECK_ERROR"]


def test_a_models_validators_run_and_count_among_the_checks(load):
    rubric = load(files={"m.py": MODELS}, output_schema="m.py:Order")
    assert found(rubric, {"lines": [{"n": 2}, 3]}) == []
    assert ("SCHEMA_VIOLATION", "/lines/1/n", "it is odd") in found(rubric, {"lines": [{"n": 2}, {"n": 3}]})
    assert "ZeroDivisionError" in found(rubric, {"lines": [{"n": 0}]})[0][2]
    edited = load(files={"m.py": MODELS.replace("% 2", "% 3")}, output_schema="m.py:Order")
    assert edited.checks_digest != rubric.checks_digest
    assert "validators" in check_differences(rubric.description(), edited.description())[0]


def test_a_models_post_init_is_a_validator_too(load):
    rubric = load(files={"m.py": MODELS}, output_schema="m.py:Hooked")
    assert found(rubric, {}) == [("SCHEMA_VIOLATION", "", "never right")]


def test_undeclared_keys_are_extra_fields_in_a_valid_output(load, cli):
    rubric = load(files={"m.py": MODELS}, output_schema="m.py:Plain")
    assert rubric.checks_digest == load(output_schema=rubric.output_schema).checks_digest
    assert [each[1] for each in found(rubric, {"part": {"x": 1}})] == ["/part/x"]
    output = {"debug": {"a": 1}, "more": [{"mood": 1}], "free": {"any": {"thing": 1}}}
    assert [each[1] for each in found(rubric, output)] == ["/debug", "/more/0/mood"]
    load(files={"run.jsonl": {"input": "q", "output": output}}, output_schema="m.py:Plain")
    cli("import", "run.jsonl", "--rubric", "rubric.yaml")
    report = cli("report", "--json").json
    assert (report["validity"]["value"], report["faults"]["extra fields"]["value"]) == (1, 1)
