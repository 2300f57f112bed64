"""pydantic-evals' reports, as `EvaluationReportAdapter.dump_json` writes them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from reviewer.formats.fields import slices_from
from reviewer.formats.json_scanner import Scanner, first_keys
from reviewer.formats.scores import SCORE
from reviewer.formats.source import Entry, Source
from reviewer.formats.tools.converting import MISSHAPEN, Item, Written, converted, grade_of, milliseconds
from rubrics.criteria import ERROR
from rubrics.values import Json, canonical

_REPEAT = re.compile(r"\[(\d+)/\d+\]$")


def recognises(source: Source) -> bool:
    return (
        "cases" in first_keys(source)
        and '"inputs"' in source.head
        and ("failures" in first_keys(source) or '"assertions"' in source.head)
    )


def read(source: Source) -> Iterator[Entry]:
    names: dict[str, dict[str, None]] = defaultdict(dict)  # An evaluator that broke is known only by its spec.
    for _, case in _cases(source):
        with suppress(*MISSHAPEN):
            for name, result in _results(case).items():
                names[canonical(result["source"])][name] = None
    return converted(source, "pydantic-evals", partial(_cases, source), partial(_record, names))


def _cases(source: Source) -> Iterator[Item]:
    for key in (scanner := Scanner(source)).members():
        if key in ("cases", "failures"):
            yield from ((scanner.line, scanner.parsed()) for _ in scanner.items())
        else:
            scanner.skip()
    scanner.expect_end()


def _results(case: Json) -> dict[str, Json]:
    """A judge that gives both NAME_score and NAME_pass gives one grade."""
    results = {name: each for kind in ("assertions", "scores", "labels") for name, each in case.get(kind, {}).items()}
    for name in [name for name in results if name.endswith("_score")]:
        if (flag := f"{name.removesuffix('_score')}_pass") in results:
            results[flag] = results[flag] | {SCORE: results.pop(name)["value"]}
    return results


def _record(names: dict[str, dict[str, None]], case: Json) -> Written:
    repeat = _REPEAT.search(case["name"] or "") if case.get("source_case_name") else None
    record = {
        "id": case["source_case_name"] if repeat else case["name"],
        "attempt": repeat and int(repeat[1]),
        "input": case["inputs"],
        "gold": case.get("expected_output"),
        "slices": slices_from(case.get("metadata")),
    }
    if "error_message" in case:
        return record | {"output": case["error_message"], "stop": "error"}
    grades = {
        name: grade_of(name, _grader(each), each["value"], each.get("reason"))
        | ({SCORE: each[SCORE]} if SCORE in each else {})
        for name, each in _results(case).items()
    }
    for failure in case.get("evaluator_failures") or []:
        for name in names.get(canonical(failure["source"])) or [failure["name"]]:
            grades.setdefault(name, grade_of(name, _grader(failure), ERROR, failure["error_message"]))
    return record | {
        "output": case["output"],
        "grades": list(grades.values()),
        "latency_ms": milliseconds(case.get("task_duration")),
    }


def _grader(result: Json) -> str:
    spec = result["source"]
    name, arguments = (spec, None) if isinstance(spec, str) else (spec["name"], spec.get("arguments"))
    version = result.get("evaluator_version") or (arguments.get("model") if isinstance(arguments, dict) else None)
    return f"{name}@{version}" if isinstance(version, str) else str(name)
