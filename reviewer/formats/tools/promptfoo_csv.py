"""promptfoo's CSV export: the variables, and then a block of columns for each prompt and provider."""

import re
from collections.abc import Iterator
from functools import partial

from evaldocket.formats import header, table
from evaldocket.formats.header import Header
from evaldocket.formats.source import Entry, Source
from evaldocket.formats.tools.converting import REMARKS, VARIANT, Item, Written, converted, present
from evaldocket.formats.tools.promptfoo import BREAKDOWN, BY_WORDING, OVERALL, RAISED, TOOL, asked_in, variants
from evaldocket.rubrics.contract.criteria import ERROR
from evaldocket.rubrics.errors import RecordError
from evaldocket.rubrics.values import Json

_COLUMN = re.compile(r"\[(.+?)\] (.*)", re.S)


def recognises(source: Source) -> bool:
    return not source.magic.startswith(b"{") and "Grader Reason" in source.head and _header(source) is not None


def _header(source: Source) -> Header | None:
    return next((each for each in header.candidates(source) if _starts(each.cells)), None)


def _starts(names: list[str]) -> list[int]:
    return [n for n, name in enumerate(names[:-1]) if names[n + 1] == "Status" and _COLUMN.fullmatch(name)]


def read(source: Source) -> Iterator[Entry]:
    if (found := _header(source)) is None:
        raise source.error(1, "no column is named like [provider] prompt; export with `promptfoo eval -o results.json`")
    source.note(
        "promptfoo's CSV does not mark grader errors, so some may count as failures, and has no metadata. Only the "
        "overall result was read. For each assertion's own, export JSON: `promptfoo eval -o results.json`."
    )
    starts = _starts(found.cells)
    matches = (_COLUMN.fullmatch(found.cells[start]) for start in starts)
    names = variants({n: (each[1], each[2]) for n, each in enumerate(matches) if each})
    return converted(source, TOOL, partial(_results, source, found, starts), partial(_record, source, names))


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


def _record(source: Source, names: dict[int, str], result: Json) -> Written:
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
