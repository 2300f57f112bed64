"""pydantic-evals' reports, as `EvaluationReportAdapter.dump_json` writes them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from evaldocket.formats.fields import slices_from
from evaldocket.formats.json_text import Scanner, first_keys
from evaldocket.formats.source import Entry, Source
from evaldocket.formats.spellings import SCORE
from evaldocket.formats.tools.common import (
    MISSHAPEN,
    REMARKS,
    Item,
    Written,
    converted,
    failure_stop,
    grade_of,
    milliseconds,
    tokens_field,
)
from evaldocket.rubrics.criteria import ERROR
from evaldocket.rubrics.values import Json, canonical

_REPEAT = re.compile(r"\[(\d+)/\d+\]$")
_NUMBERED = re.compile(r"_\d+$")
_ALSO_FAILED = "Failures of an evaluator that has a result of that name on the same case, where the result stands"


def recognises(source: Source) -> bool:
    return (
        "cases" in first_keys(source)
        and '"inputs"' in source.head
        and ("failures" in first_keys(source) or '"assertions"' in source.head)
    )


def read(source: Source) -> Iterator[Entry]:
    # An evaluator that broke is known only by its spec. Its results' names are surest where none broke.
    sure: dict[str, dict[str, None]] = defaultdict(dict)
    unsure: dict[str, dict[str, None]] = defaultdict(dict)
    for _, case in _cases(source):
        with suppress(*MISSHAPEN):
            for name, result in _results(case).items():
                (unsure if case.get("evaluator_failures") else sure)[canonical(result["source"])][name] = None
    names = unsure | sure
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
        return record | {"output": case["error_message"], "stop": failure_stop(case["error_message"])}
    grades: dict[tuple[str, str], Written] = {}
    failures, record[REMARKS] = case.get("evaluator_failures") or [], []
    results = _results(case)
    usual = {name: _usual_name(names, name, each) if failures else name for name, each in results.items()}
    for name, each in results.items():
        name = usual[name] if len(set(usual.values())) == len(usual) else name
        score = {SCORE: each[SCORE]} if SCORE in each else {}
        grades[name, _grader(each)] = grade_of(name, _grader(each), each["value"], each.get("reason")) | score
    for failure in failures:
        for name in names.get(canonical(failure["source"])) or [failure["name"]]:
            error = grade_of(name, _grader(failure), ERROR, failure["error_message"])
            if grades.setdefault((name, _grader(failure)), error) is not error:
                record[REMARKS].append(_ALSO_FAILED)
    return record | {
        "output": case["output"],
        "grades": list(grades.values()),
        "latency_ms": milliseconds(case.get("task_duration")),
        **_tokens(case.get("metrics") or {}),
    }


def _tokens(metrics: Json) -> Written:
    read = metrics.get("input_tokens") or metrics.get("prompt_tokens") or metrics.get("request_tokens")
    written = metrics.get("output_tokens") or metrics.get("completion_tokens") or metrics.get("response_tokens")
    return tokens_field(read, written, metrics.get("cache_read_tokens"), metrics.get("cache_write_tokens"))


def _usual_name(names: dict[str, dict[str, None]], name: str, result: Json) -> str:
    """Results of one name are numbered in order, so where the first judge broke, the second has taken its name."""
    own = names.get(canonical(result["source"]), {})
    alike = [each for each in own if _NUMBERED.sub("", each) == _NUMBERED.sub("", name)]
    return alike[0] if len(alike) == 1 else name


def _grader(result: Json) -> str:
    spec = result["source"]
    name, arguments = (spec, None) if isinstance(spec, str) else (spec["name"], spec.get("arguments"))
    version = result.get("evaluator_version") or (arguments.get("model") if isinstance(arguments, dict) else None)
    return f"{name}@{version}" if isinstance(version, str) else str(name)
