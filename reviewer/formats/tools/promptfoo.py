"""promptfoo's results, as JSON, JSON Lines or CSV."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from evaldocket.formats import table
from evaldocket.formats.fields import slices_from
from evaldocket.formats.json_files import values_in
from evaldocket.formats.json_text import Scanner, first_keys
from evaldocket.formats.source import Entry, Source
from evaldocket.formats.spellings import SCORE
from evaldocket.formats.table import Header
from evaldocket.formats.tools.common import (
    MISSHAPEN,
    ON_ERRORS,
    REMARKS,
    VARIANT,
    Item,
    Written,
    converted,
    failure_stop,
    present,
    tokens_field,
    verdict_of,
)
from evaldocket.rubrics.checks.gold import as_value
from evaldocket.rubrics.criteria import ERROR, FAIL, PASS
from evaldocket.rubrics.errors import RecordError
from evaldocket.rubrics.values import Json, as_text

OVERALL, TOOL = "overall", "promptfoo"
_GOLD_VARS = ("expected", "expected_output", "expectedOutput", "gold", "target", "reference", "ideal")
_BY_A_MODEL = re.compile("rubric|model-graded|factuality|g-eval|relevance|context-|select-best|goal-success")
_BY_A_PROVIDER = re.compile("similar|classifier|moderation|redteam")  # These call a model too, and so can break.
# Older versions, and most kinds of assertion in newer ones, say that a grader broke only in the reason.
BREAKDOWN = re.compile(
    r"(?:[A-Z]\w* ){0,2}API (?:call |response )?error(?::| \d{3})|Rate limit exceeded[:.]|No (?:output|embedding)$"
    r"|Could not (?:extract JSON from \S+ response|perform remote grading)|[\w-]+ produced malformed response"
    r"|Error parsing output: |Invalid (?:select-best verdict|similarity score): |Embedding not found$"
    r"|Unknown error fetching |LLM-proposed evaluation |LLM does not propose |G-Eval (?:steps|result|\w+ call) "
    r"|Model grader produced a malformed response|Factuality checker output did not match"
)
# An assertion that raises is written as one that failed, with no flag.
RAISED = re.compile(
    r"Custom function threw error: |(?:Python|Ruby) code execution failed: |Error running (?:Python|Ruby) script: "
    r"|Invalid regex pattern: |Webhook error: |(?:Python|Ruby) assertion must return |Python error: "
)
_IN_AN_ASSERTION = re.compile(r"\n\s+at .*\b(?:runAssertion|callGradingProvider|matches[A-Z])")
BY_WORDING = "Assertions whose reasons show that the grader broke, and which were read as its errors"
_JOINED = "Assertions that share a name and a grader with another, and make one grade that passes if all do"
_UNNAMED = "Results and sets of assertions that have no metric's name, and were left out (a set's members were read)"
_UNGRADED = "Results in which an assertion raised and promptfoo kept no verdict, so that each is a grader error"
_LOST = "Of those, the ones whose output promptfoo did not keep either, which count as unanswered"
_BY_THRESHOLD = "Overall results by a test's threshold that were left out, while each assertion's own was read"
_RATED_AGAIN = "Ratings that a later one replaces"
_STOPS = {"length": "truncated", "content_filter": "refusal"}
_ERRORED = 2  # As a failureReason.


def recognises(source: Source) -> bool:
    keys = first_keys(source)
    return _is_lines(source) or ("results" in keys and ("evalId" in keys or '"testIdx"' in source.head))


def _is_lines(source: Source) -> bool:
    return {"testIdx", "promptIdx"} <= first_keys(source)


def read(source: Source) -> Iterator[Entry]:
    rows = partial(values_in if _is_lines(source) else _rows, source)
    columns, rated = {}, False
    for _, row in rows():
        with suppress(*MISSHAPEN):
            columns[int(row["promptIdx"])] = (
                str(row["provider"].get("label") or row["provider"]["id"]),
                str(row.get("promptId") or row["prompt"]["label"]),
            )
            rated |= any(_kind(each) == "human" for each in _components(row))
    if rated:
        source.note(
            f'A rating is of the whole result, so it is a vote on "{OVERALL}", against all assertions together.'
        )
    return converted(source, TOOL, rows, partial(_record, source, variants(columns), rated))


def variants(columns: dict[int, tuple[str, str]]) -> dict[int, str]:
    """From each column's provider and prompt, the end of its run's name."""
    prompts = list(dict.fromkeys(prompt for _, (_, prompt) in sorted(columns.items())))
    names = {
        n: provider + f"/prompt{prompts.index(prompt) + 1}" * (len(prompts) > 1)
        for n, (provider, prompt) in columns.items()
    }
    alike = len(set(names.values())) < len(names)
    return {n: "" if len(names) == 1 else name + f"/{n + 1}" * alike for n, name in names.items()}


def asked_in(source: Source, variables: dict[str, Json]) -> Written:
    """The input is the variables and not the prompt, so that runs with different prompts pair."""
    if (name := next((each for each in _GOLD_VARS if each in variables and len(variables) > 1), None)) is None:
        return {"input": variables}
    source.note(f'The variable "{name}" was taken as the gold. --map gold=vars.NAME takes another.')
    return {"input": {key: value for key, value in variables.items() if key != name}, "gold": as_value(variables[name])}


def _rows(source: Source) -> Iterator[Item]:
    def inside(depth: int) -> Iterator[Item]:
        if scanner.peek() == "[":
            yield from ((scanner.line, scanner.parsed()) for _ in scanner.items())
            return
        for key in scanner.members():
            if key == "results" and depth < 2:
                yield from inside(depth + 1)
            else:
                scanner.skip()

    scanner = Scanner(source)
    yield from inside(0)
    scanner.expect_end()


def _record(source: Source, names: dict[int, str], rated: bool, row: Json) -> Written:
    test, response, prompt = row.get("testCase") or {}, row.get("response") or {}, row["prompt"]
    variables = row.get("vars") or test.get("vars")
    record: Written = (asked_in(source, variables) if variables else {"input": prompt["raw"]}) | {
        "id": row["testIdx"],
        VARIANT: names[row["promptIdx"]],
        "slices": slices_from(test.get("metadata")),
        "provenance": present(
            description=test.get("description"), provider=row["provider"].get("id"), prompt=prompt.get("raw")
        ),
        "latency_ms": None if response.get("cached") else row.get("latencyMs"),
        **_tokens(response),
    }
    errored, error = row.get("failureReason") == _ERRORED, row.get("error") or ""
    if errored and not response and _IN_AN_ASSERTION.search(error):
        lost = {"output": error, "stop": "error", "latency_ms": None}
        return record | lost | {"grades": _all_broken(test, error), REMARKS: [_UNGRADED, _LOST]}
    if response.get("error") or (errored and response.get("output") is None):
        record[REMARKS] = [ON_ERRORS] * len(_components(row))
        failure = response.get("error") or error
        return record | {"output": failure, "stop": failure_stop(as_text(failure))}
    stop = "refusal" if response.get("isRefusal") else _STOPS.get(response.get("finishReason", ""), "complete")
    record |= {"output": "" if response.get("output") is None else response["output"], "stop": stop}
    ratings = [each for each in _components(row) if _kind(each) == "human"]
    checks = [each for each in _components(row) if _kind(each) != "human"]
    record["grades"], record[REMARKS] = _grades(test, checks)
    record[REMARKS] += [_RATED_AGAIN] * len(ratings[1:])
    if errored and not checks:
        record["grades"] = _all_broken(test, error)
        record[REMARKS].append(_UNGRADED)
    if checks and not rated and test.get("threshold") is not None:
        record[REMARKS].append(_BY_THRESHOLD)
    if rated and checks:
        record["grades"].append(_overall(row, test, checks, overridden=bool(ratings)))
    record["votes"] = [
        {"criterion": OVERALL, "reviewer": TOOL, "verdict": verdict_of(each["pass"]), "note": each.get("comment")}
        for each in ratings[-1:]
    ]
    return record


def _tokens(response: Json) -> Written:
    """The provider's own. Those of the judges are under `assertions`."""
    usage = response.get("tokenUsage") or {}
    return tokens_field(usage.get("prompt"), usage.get("completion"))


def _all_broken(test: Json, error: str) -> list[Written]:
    """A grader error for each of a test's assertions."""
    assertions = list(test.get("assert") or ())
    for each in assertions:  # It grows by the members of sets.
        assertions += each.get("assert") or ()
    broken = {"pass": False, "reason": error.partition("\n")[0], "metadata": {"graderError": True}}
    named = [each for each in assertions if each.get("metric") or "assert" not in each]
    return _grades(test, [broken | {"assertion": each} for each in named])[0] or [_grade(OVERALL, TOOL, [broken])]


def _grades(test: Json, checks: list[Json]) -> tuple[list[Written], list[str]]:
    """A grade for each name and judge, and the remarks on them."""
    by_name, grades = defaultdict(list), []
    remarks = [BY_WORDING for each in checks if _reads_broken(each) and not _flagged(each)]
    for each in checks:
        is_set = "componentResults" in each  # Its members are listed beside it as well.
        named = ((each.get("metadata") or {}).get("assertionSet") if is_set else None) or each.get("assertion") or {}
        if name := named.get("metric") or (not is_set and _kind(each)):
            by_name[name].append((_judge(test, each), each))
        else:
            remarks.append(_UNNAMED)
    for name, named in by_name.items():
        judges = list(dict.fromkeys(judge for judge, _ in named if judge)) or [TOOL]
        remarks += [_JOINED] * (len(named) - len(judges))
        for judge in judges:
            parts = [each for by, each in named if by in (None, judge)]
            grade = _grade(name, judge, parts)
            if grade["verdict"] == PASS and all(map(_weightless, parts)):  # Only the score says how these went.
                grade |= {"verdict": "", SCORE: min(each[SCORE] for each in parts)}
            grades.append(grade)
    return grades, remarks


def _components(row: Json) -> list[Json]:
    result = row.get("gradingResult") or {}
    return list(result.get("componentResults") or ([result] if result.get("assertion") else []))


def _kind(component: Json) -> str:
    return str((component.get("assertion") or {}).get("type", ""))


def _weightless(component: Json) -> bool:
    """promptfoo writes "pass" for an assertion of weight 0, whatever it found."""
    return (component.get("assertion") or {}).get("weight") == 0 and SCORE in component


def _flagged(component: Json) -> bool:
    return bool((component.get("metadata") or {}).get("graderError"))


def _reads_broken(component: Json) -> bool:
    """A `not-` assertion turns a broken grader's fail into a pass, so there a pass is looked at too."""
    kind = _kind(component)
    calls_a_model = _BY_A_MODEL.search(kind) or _BY_A_PROVIDER.search(kind)
    suspect = not component["pass"] or kind.startswith("not-") or _weightless(component)
    reason = component.get("reason") or ""
    return bool(suspect and (RAISED.match(reason) or (calls_a_model and BREAKDOWN.match(reason))))


def _broke(component: Json) -> bool:
    inner = component.get("componentResults") or []
    return _flagged(component) or _reads_broken(component) or (not component["pass"] and any(map(_broke, inner)))


def _grade(name: str, grader: str, parts: list[Json]) -> Written:
    """Assertions that share a name must all pass."""
    failed, broken = (
        [each for each in parts if not each["pass"] and not _broke(each)],
        [each for each in parts if _broke(each)],
    )
    reason = "\n".join(each.get("reason") or "" for each in failed or broken or parts)
    score = {SCORE: parts[0][SCORE]} if len(parts) == 1 and not broken and SCORE in parts[0] else {}
    return {
        "criterion": name,
        "grader": grader,
        "verdict": FAIL if failed else ERROR if broken else PASS,
        "reason": reason,
    } | score


def _overall(row: Json, test: Json, checks: list[Json], *, overridden: bool) -> Written:
    """A rating overwrites the tool's own result, but leaves why it had failed."""
    grade = _grade(OVERALL, TOOL, checks)
    grade["reason"] *= grade["verdict"] != PASS
    passed = not row.get("failureReason") if overridden and "failureReason" in row else row["success"]
    if overridden and test.get("threshold") is None and not any("componentResults" in each for each in checks):
        return grade
    return grade | {"verdict": PASS if passed else ERROR if grade["verdict"] == ERROR else FAIL}


def _judge(test: Json, component: Json) -> str | None:
    """A model-graded assertion goes by its model, so that two judges are never pooled."""
    if not _BY_A_MODEL.search(_kind(component)):
        return None
    provider = component["assertion"].get("provider") or (test.get("options") or {}).get("provider")
    if isinstance(provider, dict):
        provider = provider.get("text", provider)  # One may be given for each kind of call.
    name = provider.get("label") or provider.get("id") if isinstance(provider, dict) else provider
    return name if isinstance(name, str) else TOOL


_COLUMN = re.compile(r"\[(.+?)\] (.*)", re.S)


def is_csv(source: Source) -> bool:
    return not source.magic.startswith(b"{") and "Grader Reason" in source.head and _header(source) is not None


def _header(source: Source) -> Header | None:
    return next((each for each in table.candidates(source) if _starts(each.cells)), None)


def _starts(names: list[str]) -> list[int]:
    return [n for n, name in enumerate(names[:-1]) if names[n + 1] == "Status" and _COLUMN.fullmatch(name)]


def read_csv(source: Source) -> Iterator[Entry]:
    if (found := _header(source)) is None:
        raise source.error(1, "no column is named like [provider] prompt; export with `promptfoo eval -o results.json`")
    source.note(
        "promptfoo's CSV does not mark grader errors, so some may count as failures, and has no metadata. Only the "
        "overall result was read. For each assertion's own, export JSON: `promptfoo eval -o results.json`."
    )
    starts = _starts(found.cells)
    matches = (_COLUMN.fullmatch(found.cells[start]) for start in starts)
    names = variants({n: (each[1], each[2]) for n, each in enumerate(matches) if each})
    return converted(source, TOOL, partial(_results, source, found, starts), partial(_csv_record, source, names))


def _results(source: Source, found: Header, starts: list[int]) -> Iterator[Item]:
    rows = (row for row in table.rows(source, found) if row[2] is None or any(map(str.strip, row[2])))
    for test, (line, _, cells) in enumerate(rows):
        if cells is None or len(cells) < len(found.cells) or any(map(str.strip, cells[len(found.cells) :])):
            raise source.error(
                line, "the row is cut off, runs into the next, or has a quote out of place; export it again"
            )
        named = list(zip(found.cells, cells, strict=False))
        for column, (start, end) in enumerate(zip(starts, [*starts[1:], None], strict=True)):
            if any(cells[start:end]):
                yield (
                    line,
                    dict(named[start + 1 : end])
                    | {"test": test, "column": column, "vars": dict(named[: starts[0]]), "output": cells[start]},
                )


def _csv_record(source: Source, names: dict[int, str], result: Json) -> Written:
    variables = {name: value for name, value in result["vars"].items() if name != "Description"}
    record: Written = asked_in(source, variables) | {
        "id": result["test"],
        "output": result["output"],
        VARIANT: names[result["column"]],
    }
    record["provenance"] = present(description=result["vars"].get("Description")) or None
    if result["Status"] not in ("PASS", "FAIL", "ERROR"):
        raise RecordError(f'the status is "{result["Status"]}", and not PASS, FAIL or ERROR; export it again')
    grade = {
        "criterion": OVERALL,
        "grader": TOOL,
        "verdict": result["Status"].lower(),
        "reason": result.get("Grader Reason"),
    }
    scores = [cell for name, cell in result.items() if name.startswith("Metric: ") and cell.strip()]
    record[REMARKS] = ["Scores of single metrics, which have no verdict here and were left out"] * len(scores)
    # The reason is only that of the last assertion to fail. Any other that scored 0 may have broken as well.
    if result["Status"] == "FAIL" and any(each.match(grade["reason"] or "") for each in (BREAKDOWN, RAISED)):
        grade["verdict"] = ERROR
        record[REMARKS].append(BY_WORDING)
    return record | ({"stop": "error"} if result["Status"] == "ERROR" else {"grades": [grade]})
