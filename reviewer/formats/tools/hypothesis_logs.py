"""Hypothesis's observability logs, as lineages. A log has no parent links, so they are inferred from its order."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from evaldocket.formats.json_files import values_in
from evaldocket.formats.json_text import first_keys, quoted
from evaldocket.formats.source import Entry, Source
from evaldocket.formats.tools.common import MISSHAPEN, Item, Written, converted, incomplete, not_from
from evaldocket.rubrics.values import Json, canonical, digest, dumps, walk

_MESSAGES = ("info", "alert", "error")  # The types of row that are no test case.


def recognises(source: Source) -> bool:
    return {"type", "property", "run_start"} <= first_keys(source)


@dataclass
class _Lineage:
    """One failure of one test run. The first trial is its start."""

    trials: list[Item] = field(default_factory=list)
    shrinking: bool = False


def read(source: Source) -> Iterator[Entry]:
    unfinished: list[str] = []
    used = set()
    for entry in converted(source, "Hypothesis", partial(_steps, source, unfinished), dict):
        used.add(entry.line)
        yield entry
    if others := sum(row["type"] not in _MESSAGES and line not in used for line, row in values_in(source)):
        source.note(f"Test cases that are no step of a failure's shrink, or repeat one, and were left out: {others:,}.")
    yield from (incomplete(f"the log ends before {name} was shrunk to the end") for name in unfinished)


def _steps(source: Source, unfinished: list[str]) -> Iterator[Item]:
    lineages: dict[tuple[Json, ...], _Lineage] = {}
    active: dict[tuple[Json, ...], _Lineage] = {}  # By test run, the failure that is being shrunk.
    ended = 0
    for line, row in values_in(source):
        try:
            if row["type"] != "test_case" or row["status"] == "gave_up" or "explain" in (how := row["how_generated"]):
                continue
            if row["status"] not in ("passed", "failed"):
                raise source.error(
                    line, f"the status is {quoted(row['status'])}, and not passed, failed or gave_up; fix it"
                )
            run, shrinking = (row["property"], row["run_start"]), "shrink" in how
            if row["status"] != "failed":
                if shrinking and run in active:
                    active[run].trials.append((line, row))
                continue
            lineage = lineages.setdefault(key := (*run, row["status_reason"]), _Lineage())
            final = how.startswith(("minimal", "explicit"))
            if not (lineage.shrinking or final):  # The first shrink trial replays the start, whichever that was.
                lineage.trials.clear()
            lineage.trials.append((line, row))
            if shrinking:
                lineage.shrinking, active[run] = True, lineage
            if final:
                ended += 1
                yield from _inferred(key, lineages.pop(key).trials)
        except MISSHAPEN as error:
            raise source.error(line, f"{not_from('Hypothesis', error)}; fix or remove the line") from None
    for key, lineage in lineages.items():
        unfinished.append(key[0])
        with suppress(*MISSHAPEN):
            yield from _inferred(
                key, [*lineage.trials, [each for each in lineage.trials if each[1]["status"] == "failed"][-1]]
            )
    if not (ended or unfinished):
        source.note("No test failed in this log, so it holds no lineage.")


def _inferred(key: tuple[Json, ...], trials: list[Item]) -> Iterator[Item]:
    """A failing trial is taken as accepted if it ranks no higher than the last that was."""
    (line, start), *rest = trials
    name = f"{key[0].rpartition(':')[2]}-{digest(list(key)).hex()[:8]}"
    parent = _trial(start, name, None)
    yield line, parent | {"origin": "generated", "slices": {"property": key[0]}}
    last = trials[-1][1]
    seen = {canonical(parent["input"]), canonical(_trial(last, "", None)["input"])}
    for n, (line, row) in enumerate(rest[:-1], 1):
        step = _trial(row, f"{name}.{n}", parent["id"])
        if (text := canonical(step["input"])) not in seen:
            seen.add(text)
            yield line, step
            if row["status"] == "failed" and _rank(step) <= _rank(parent):
                parent = step
    result = _trial(last, f"{name}.minimal", parent["id"])
    result["provenance"]["result"] = True
    yield trials[-1][0], result


def _rank(step: Written) -> tuple[int, float]:
    numbers = (abs(each) for _, each in walk(step["input"]) if isinstance(each, int | float))
    return len(canonical(step["input"])), sum(min(each, 1e300) for each in numbers)


def _trial(row: Json, name: str, parent: str | None) -> Written:
    arguments = row["arguments"]
    told = {"inferred": True, "failed": row["status"] == "failed", "reason": row["status_reason"]}
    if raised := ((row.get("metadata") or {}).get("traceback") or "").strip():
        told["raised"] = next(
            (line[1:].strip() for line in raised.splitlines() if line.startswith("E ")), raised.splitlines()[-1]
        )
    asked = next(iter(arguments.values())) if len(arguments) == 1 else arguments or row["representation"]
    return {"id": name, "shrunk_from": parent, "input": asked, "output": _output(row), "provenance": told}


def _output(row: Json) -> str:
    """What the test noted. A last note such as `output: {…}` is read as a Python literal, which runs nothing."""
    notes = (row.get("metadata") or {}).get("notes") or []
    if notes and len(text := notes[-1].partition("output:")[2].strip()) < 100_000:
        with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            return value if isinstance(value := ast.literal_eval(text), str) else dumps(value)
    return "\n".join(notes)
