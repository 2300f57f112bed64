import json
from collections import Counter

import pytest

from evaldocket.rubrics.checks.schemas import Schema
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.schema_bundle import Bundle

DRAFTS = {
    "draft2020-12": "https://json-schema.org/draft/2020-12/schema",
    "draft7": "http://json-schema.org/draft-07/schema#",
}


def test_87_of_367_real_replies_are_parse_errors(shared, load):
    folder = shared("data/raw-json-responses")
    rubrics = {path.stem: load(output_schema=str(path)) for path in (folder / "schemas").glob("*.json")}
    findings = [
        rubrics[path.stem.rpartition("__")[2]].check(Record(None, path.read_bytes().decode()))
        for path in folder.glob("*/*.txt")
    ]
    assert Counter(tuple(f.property.code for f in found) for found in findings) == {(): 280, ("PARSE_ERROR",): 87}
    # 76 whole fences, and one that is cut off before it closes.
    assert sum(found[0].message == "a code fence around the JSON" for found in findings if found) == 77


def misses(suite, draft, pattern):
    """How many cases there are, and those that we decide otherwise than the suite, by file and description."""
    total, missed = 0, []
    for path in sorted((suite / "tests" / draft).glob(pattern)):
        for group in json.loads(path.read_bytes()):
            written = group["schema"]
            written = {"$schema": DRAFTS[draft]} | written if isinstance(written, dict) else written
            bundle = Bundle(written, path, mirrors={"http://localhost:1234/": suite / "remotes"})
            schema = None if bundle.mistakes else Schema(bundle.schema)
            for case in group["tests"]:
                total += 1
                if schema is None:
                    missed.append((path.name, bundle.mistakes[0].what))
                elif (not (found := schema.violations(case["data"]))) != case["valid"]:
                    missed.append((path.name, case["description"]))
                else:
                    assert "CHECK_ERROR" not in {violation.code for violation in found}
    return total, missed


def test_every_required_case_of_draft_7_passes(shared):
    assert misses(shared("data/json-schema-test-suite"), "draft7", "*.json") == (927, [])


def test_every_required_case_of_draft_2020_passes_but_for_two_deliberate_differences(shared):
    total, missed = misses(shared("data/json-schema-test-suite"), "draft2020-12", "*.json")
    # The suite expects formats to be ignored by default. We assert them.
    formats = [case for case in missed if case[0] == "format.json" and "only an annotation" in case[1]]
    # A metaschema of one's own can switch validation off. We refuse the rubric instead.
    metaschemas = [case for case in missed if case[0] == "vocabulary.json" and "is not draft" in case[1]]
    assert [case for case in missed if case not in formats + metaschemas] == []
    assert (total, len(formats), len(metaschemas)) == (1299, 19, 5)


@pytest.mark.parametrize(("draft", "total"), [("draft2020-12", 215), ("draft7", 180)])
def test_every_optional_format_case_passes(shared, draft, total):
    assert misses(shared("data/json-schema-test-suite"), draft, "optional/format/*.json") == (total, [])


def test_the_example_has_the_rules_of_the_benchmark_rubric(shared, load, refund):
    bench = load(shared("bench/rubric.yaml").read_text())
    assert (bench.properties, bench.output_schema) == (refund.properties, refund.output_schema)
