"""What the input and output panes hold for a case."""

from collections.abc import Iterator
from contextlib import suppress

from evaldocket.reviewing.answering import Case
from evaldocket.rubrics.checks.findings import Finding
from evaldocket.rubrics.checks.gold import as_value
from evaldocket.rubrics.checks.parsing import ParseError
from evaldocket.rubrics.values import Json, dumps
from evaldocket.tui.documents import Mark, raw_lines, value_lines
from evaldocket.tui.documents.numbers import parse_as_written
from evaldocket.tui.widgets.pane import Pane
from evaldocket.views.lines import Line, fit, width_of, wrap


def show_input(pane: Pane, case: Case) -> None:
    record = case.record

    def lines(width: int) -> Iterator[Line]:
        yield from value_lines(record.input, width)
        yield from _section("also logged", record.extras or None, width)
        yield from _section("provenance", record.provenance, width)
        facts = {"run": case.run, "family": record.family, "time": record.time, "latency_ms": record.latency_ms}
        facts |= {name: value for name, value in case.slices.items() if name not in record.extras}
        known = (f"{name}:{value}" for name, value in facts.items() if value not in (None, "unknown"))
        yield from wrap([("  ".join(known), "dim")], width)

    attempt = f" attempt {record.attempt}" if record.attempt != 1 else ""
    invalid = "" if record.intended_valid else " (invalid on purpose)"
    pane.show(f"Input · {record.id}{attempt}{invalid}{' · holdout' * case.sealed}", lines)


def show_output(pane: Pane, case: Case, asked: Finding | None = None, *, raw: bool, title: str) -> None:
    record, findings = case.record, case.findings
    marks = [mark for finding in findings for mark in marks_of(finding)]
    text = record.output if isinstance(record.output, str) else None

    def lines(width: int) -> Iterator[Line]:
        yield from response_lines(record.output, width, marks, raw=raw)
        yield from _section("repaired", case.repaired, width)
        gold = as_value(record.gold)
        yield from _section("gold", gold if gold is record.gold else parse_as_written(record.gold), width)

    form = "" if not raw else " · logged already parsed" if text is None else " · raw"
    pane.show(title + form + ("" if record.stop == "complete" else f" · {record.stop}"), lines)
    if finding := asked or next(iter(findings), None):
        code = finding.property.code
        if not raw or finding.offset is not None:
            pane.seek(lambda line: any(role == "mark" and code[:8] in words for words, role in line))


def response_lines(output: Json, width: int, marks: list[Mark], *, raw: bool) -> Iterator[Line]:
    if not isinstance(output, str):
        return raw_lines(dumps(output), width, marks) if raw else value_lines(output, width, marks)
    if not output:
        return iter([[("(empty)", "dim")]])
    if not raw:
        with suppress(ParseError):
            return value_lines(parse_as_written(output), width, marks)
    return raw_lines(output, width, marks)


def rule_line(title: str, width: int) -> Line:
    line = [(f"┄ {fit(title, width - 3).rstrip()} ", "dim")]
    return [*line, ("┄" * (width - width_of(line)), "dim")]


def marks_of(finding: Finding) -> list[Mark]:
    rule = finding.property
    places = (finding.pointer,) if finding.pointer or not rule.reads else rule.reads
    gold = f" {finding.message.partition(chr(10))[0]}" if rule.layer == "gold" else ""
    return [Mark(place, rule.code + gold, finding.offset) for place in places]


def _section(title: str, value: Json, width: int) -> Iterator[Line]:
    if value is not None:
        yield rule_line(title, width)
        yield from value_lines(value, width)
