import json
import re
from pathlib import Path

import pytest

from evaldocket.admin.init import starter
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.rubric import load_rubric


def test_every_mistake_is_listed_at_once_with_its_line(mistakes):
    listed = mistakes("""\
        name: x
        critera: []
        output_schema:
          properties:
            a: {type: strng}
            b: {minimum: low}
        properties:
          - code: A
            severity: critcal
            holds: output.a >
          - code: A
            hold: "true"
          - code: B
            python: nowhere.py:f
          - code: REFUSAL
            holds: "true"
        criteria:
          - id: q
            question: Good?
            question: Bad?
            options:
              - Yes
              - yes
              - abstain
          - id: q
        slices:
          run: output.a
    """)
    expected = [
        (2, 'unknown key "critera" in a rubric; did you mean "criteria"?'),
        (5, 'did you mean "string"?'),
        (6, "'low' is not of type 'number'"),
        (9, '"severity" cannot be "critcal"; did you mean "critical"?'),
        (10, "does not compile at column 11"),
        (11, 'duplicate code "A", first on line 8'),
        (12, 'did you mean "holds"?'),
        (14, "there is no file nowhere.py"),
        (16, 'REFUSAL is built in and takes no "holds"'),
        (20, 'duplicate key "question", first on line 19'),
        (23, 'duplicate option "yes"'),
        (24, 'the option "abstain" is reserved'),
        (25, 'has no "question"'),
        (25, 'duplicate criterion "q"'),
        (27, '"run" already means something'),
        (27, "undeclared reference to 'output.a'"),
    ]
    for line, (number, says) in zip(listed, expected, strict=True):
        assert re.fullmatch(rf"rubric\.yaml:{number}: .+; .+", line)
        assert says in line


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 30))


@pytest.mark.parametrize(
    ("text", "line", "says"),
    [
        ("", 1, "is empty"),
        ("- a", 1, "not a mapping"),
        ("criteria: []", 1, 'has no "name"'),
        ("name: x\ncriteria: [\n", 3, "not valid YAML"),
        ("name: x\n---\nname: y", 2, "not valid YAML"),
        ("name: x\n\ndomain: \x01", 3, "not valid YAML"),
        ("name: x\ndomain:\n  - !input.done", 3, "put quotes around"),
        ("name: !!python/name:os.getcwd ''", 1, "not a JSON value"),
        ("name: x\ncolour: {}", 2, 'unknown key "colour"'),
        ("name: x\nproperties: {code: A}", 2, "write a list"),
        ("name: x\nproperties: [A]", 2, "not a mapping"),
        ("name: x\nproperties: [{code: PARSE_EROR}]", 2, 'built-in "PARSE_ERROR"'),
        ("name: x\nproperties: [{code: 'A:B', holds: true}]", 2, "cannot be a code"),
        ("name: x\nproperties: [{code: A, holds: 1 + 1}]", 2, "gives int"),
        ("name: x\nproperties: [{code: A, holds: true, at: x}]", 2, "not a JSON Pointer"),
        ("name: x\nproperties: [{code: A, holds: true, python: a.py:f}]", 2, "has both"),
        ("name: x\ncriteria: [{id: a, question: b, options: [c]}]", 2, "two options"),
        ("name: x\ncriteria: [{id: a, question: b, options: [c, null]}]", 2, "cannot be null"),
        ("name: x\noutput_schema: gone.json", 2, "gone.json: cannot be read"),
        ("name: x\noutput_schema: [1]", 2, "not a schema"),
        ("name: x\noutput_schema: {maximum: .inf}", 2, "not a JSON value"),
        ("name: x\noutput_schema:\n  items:\n    pattern: (", 4, "regex"),
        ("name: x\noutput_schema:\n  items:\n    $ref: gone.json", 4, "cannot be read"),
        ("name: x\noutput_schema: {$ref: '#/gone'}", 2, "does not exist"),
        ("name: x\ndomain: &a [*a]", 2, "contain itself"),
        ("name: " + "[" * 600, 1, "nested more than 200"),
        (BOMB, 6, "aliases"),
    ],
    ids=lambda value: ascii(value)[-30:],
)
def test_a_mistake_says_where_and_what(mistakes, text, line, says):
    assert any(found.startswith(f"rubric.yaml:{line}: ") and says in found for found in mistakes(text))


def test_a_missing_rubric_is_a_plain_error(tmp_path):
    with pytest.raises(DocketError, match="cannot be read"):
        load_rubric(tmp_path / "gone.yaml")


@pytest.mark.parametrize(
    ("source", "says"),
    [
        ("def rules(input, output): ...", 'no function "rule"; did you mean "rules"?'),
        ("def rule(output): ...", "write def rule(input, output)"),
        ("\ndef rule(:", "rules.py:2 raised SyntaxError"),
        ("\n\nimport not_installed_anywhere", "rules.py:3 raised ModuleNotFoundError"),
    ],
)
def test_a_python_rule_that_cannot_run_is_a_mistake(mistakes, source, says):
    assert says in mistakes(files={"rules.py": source}, properties=[{"code": "A", "python": "rules.py:rule"}])[0]


def test_options_become_text_and_no_stays_no(load):
    rubric = load("""\
        name: x
        criteria:
          - &first {id: a, question: A?, options: [yes, no, true, 2026-01-01], owner: me}
          - {<<: *first, id: b, options: [1, 2.5, 3, 4, 5, 6, 7, 8, 9, 10], ordered: true}
    """)
    first, second = rubric.criteria
    assert first.options == ("yes", "no", "true", "2026-01-01")
    assert (second.options[:2], second.options[-1], second.owner, second.ordered) == (("1", "2.5"), "10", "me", True)


def test_an_entry_without_a_rule_sets_a_built_in_codes_severity_and_owner(load):
    assert load().properties["UNEXPECTED_PROPERTY"].severity == "minor"
    rubric = load(output_schema={}, properties=[{"code": "PARSE_ERROR", "severity": "critical", "owner": "platform"}])
    (finding,) = rubric.check(Record(1, "{"))
    assert (finding.property.severity, finding.property.owner, finding.offset) == ("critical", "platform", 1)


def test_the_checks_digest_changes_with_the_checks_and_with_nothing_else(load):
    def digests(source="def f(i, o): return True", rule=None, **keys):
        rules = [{"code": "A", "holds": "true"} | (rule or {}), {"code": "B", "python": "r.py:f"}]
        rubric = load(files={"r.py": source}, properties=rules, **keys)
        return rubric.digest, rubric.checks_digest

    whole, checks = digests()
    assert digests() == (whole, checks)
    for edited in (digests(criteria=[{"id": "a", "question": "b"}]), digests(rule={"owner": "me", "says": "So."})):
        assert edited[0] != whole
        assert edited[1] == checks
    for edit in ({"source": "def f(i, o): return False"}, {"rule": {"holds": "false"}}, {"output_schema": {}}):
        assert not {whole, checks} & set(digests(**edit))


def test_the_description_is_plain_json_with_schemas_resolved(load):
    description = load(files={"s.json": {"type": "string"}}, output_schema="s.json").description()
    assert json.loads(json.dumps(description)) == {"name": "test", "output_schema": {"type": "string"}}


@pytest.mark.parametrize("schema", [None, "my #1: {schema}.json"])
def test_the_starter_loads(load, schema):
    rubric = load(starter(schema), files={"my #1: {schema}.json": {"type": "object"}})
    assert rubric.output_schema == (schema and {"type": "object"})
    assert ([criterion.id for criterion in rubric.criteria], rubric.warnings) == (["acceptable"], [])


def test_the_starter_loads_with_its_examples_uncommented(load):
    rubric = load(re.sub(r"(?m)^( *)# (?= |- |\w+:)", r"\1", starter(None)))
    assert [f.pointer for f in rubric.check(Record({"question": "?"}, '{"answer": " "}'))] == ["/answer"]
    assert rubric.slices({"question": "?"}) == {"length": "short"}


def test_the_example_in_the_manual_loads(load):
    manual = (Path(__file__).parents[2] / "docs/rubric.md").read_text("utf-8")
    assert load(manual.split("```yaml\n")[1].split("```")[0]).warnings == []
