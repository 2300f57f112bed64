import sys
from typing import Annotated

from typer import Option

from evaldocket.cli.options import (
    DEFAULT_STORE,
    EncodingOption,
    JsonOption,
    MapOption,
    PythonOption,
    RubricOption,
    StoreOption,
    rubric_at,
)
from evaldocket.cli.output import ESCALATE, HOLD, print_json, warn
from evaldocket.rubrics.errors import DocketError


def check(
    rubric: RubricOption,
    map: MapOption = None,
    encoding: EncodingOption = "utf-8",
    strict: Annotated[bool, Option("--strict", help="Exit 3 on a finding, or 4 if only a check broke.")] = False,
    python: PythonOption = None,
    store: StoreOption = DEFAULT_STORE,
    json: JsonOption = False,
) -> None:
    """Read records on standard input, and write a line with the findings of each. No store is used."""
    from evaldocket.formats.json_text import write_jsonl
    from evaldocket.formats.readers import read_stream
    from evaldocket.formats.source import ReadOptions
    from evaldocket.rubrics.checks.layers import BUILT_IN
    from evaldocket.scoring.checking import finding_json

    contract, codes, faults, results = rubric_at(rubric, python), set(), 0, []
    result = None
    if sys.stdin.isatty():
        raise DocketError("Pipe records in, as in: evaldocket check --rubric FILE < outputs.jsonl")
    if contract.output_schema is None and contract.properties.keys() <= BUILT_IN.keys():
        warn(f"Warning: {rubric} has no output_schema and no property, so only `stop` and `gold` can give a finding.")
    for entry in read_stream(sys.stdin.buffer, "stdin", ReadOptions(None, tuple(map or ()), encoding)):
        if entry.record is None:
            warn(f"stdin:{entry.line}: {entry.fault}")
            result = {"line": entry.line, "error": entry.fault}
            faults += 1
        else:
            findings = [finding_json(each) for each in contract.check(entry.record)]
            result = {"line": entry.line, "id": entry.record.id, "findings": findings}  # type: ignore[dict-item]
            codes |= {each["code"] for each in findings}
        if json:
            results.append(result)
        else:
            write_jsonl([result], sys.stdout)
            sys.stdout.flush()  # A caller may be waiting for this answer before it sends the next.
    if result is None:
        raise DocketError("stdin: there is no record to check. See that what writes them ran to its end.")
    if json:
        print_json({"records": results})
    sys.exit(2 if faults else 0 if not (strict and codes) else HOLD if codes - {"CHECK_ERROR"} else ESCALATE)
