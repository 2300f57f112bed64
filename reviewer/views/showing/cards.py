"""One question on one case as plain data, for a front that cannot ask the store. All of its text is inert."""

from contextlib import suppress

from evaldocket.formats.answers import LEFT, RIGHT
from evaldocket.reviewing.sight import Sight
from evaldocket.rubrics.checks.findings import Finding
from evaldocket.rubrics.checks.parsing import ParseError
from evaldocket.rubrics.contract.criteria import CANT_TELL
from evaldocket.rubrics.inert import inert
from evaldocket.rubrics.values import Json, as_text, dumps
from evaldocket.store.queries.cases import Case, Question
from evaldocket.views.case import name_of
from evaldocket.views.showing import asking
from evaldocket.views.showing.blocks import Block, Part, Side
from evaldocket.views.showing.exhibit import exhibit
from evaldocket.views.showing.numbers import Spelled, parse_as_written
from evaldocket.views.showing.placing import Marked, place_marks
from evaldocket.views.showing.prose import formatted

_DIGITS = tuple("1234567890")


def card_of(case: Case, question: Question, reviewer: str, *, disputed: bool) -> dict[str, Json]:
    """It holds no grade, and nothing that tells the sides of a pair apart. Only a dispute has votes, with no names."""
    criterion, sight = question.criterion, Sight.before_any_vote(question, reviewer)
    shown, values = exhibit(case, question, sight), dict(zip(sight.sides, (LEFT, RIGHT), strict=False))
    keys = {option: key for key, option in asking.offered(criterion, sight.sides, _DIGITS, ".").items()}

    def called(verdict: str) -> str:
        return (
            "unclear question"
            if disputed and verdict == CANT_TELL
            else inert(asking.called(verdict, criterion, sight.sides))
        )

    options = (*asking.options_of(criterion, sight.sides), CANT_TELL)
    findings = sorted(case.findings, key=lambda each: each != question.finding)
    return {
        "name": inert(name_of(question)),
        "asks": inert(criterion.question or "What is your verdict?"),
        "guidance": inert(criterion.guidance.strip()),
        "kind": criterion.kind,
        "range": criterion.range if criterion.question else None,
        "typed": asking.is_typed(criterion),
        "options": [{"value": values.get(each, each), "name": called(each), "key": keys.get(each)} for each in options],
        "findings": [_finding(each) | {"asked": each == question.finding} for each in findings],
        "votes": sorted([called(each.verdict or ""), inert(each.note)] for each in question.votes) if disputed else [],
        "asked": _side(shown.asked),
        "answers": [_side(each) for each in shown.answers],
    }


def _finding(finding: Finding) -> dict[str, Json]:
    rule = finding.property
    return {
        name: inert(text) for name, text in (("code", rule.code), ("says", rule.says), ("message", finding.message))
    }


def _side(side: Side) -> dict[str, Json]:
    return {"title": inert(side.title), "blocks": [_block(each) for each in side.blocks]}


def _block(block: Block) -> dict[str, Json]:
    facts = {
        "number": block.number,
        "failed": block.failed,
        "folded": block.folded,
        "marks": list(map(inert, block.labels)),
    }
    step = {"step": [block.pointer, block.role, block.tool]} if block.number else {}
    parts = [_part(block, each) for each in block.parts]
    return (
        {"role": block.role, "title": inert(block.title), "parts": parts} | step | {k: v for k, v in facts.items() if v}
    )


def _part(block: Block, part: Part) -> dict[str, Json]:
    """`raw` is the text as it came, cut where a mark has its place. `tree` or `prose` is the same made readable."""
    value, text = part.value, as_text(part.value) if isinstance(part.value, str) else dumps(part.value)
    cuts = sorted((min(max(mark.offset, 0), len(text)), mark.label) for mark in part.marks if mark.offset is not None)
    ends = [offset for offset, _ in cuts]
    pieces = zip([0, *ends], [*ends, len(text)], [*(label for _, label in cuts), ""], strict=True)
    found: dict[str, Json] = {"raw": [[inert(text[a:b]), inert(label)] for a, b, label in pieces]}
    found |= {name: given for name, given in (("label", part.label), ("stays", part.stays)) if given}
    if isinstance(value, str) and block.role != "input" and value.lstrip().startswith(("{", "[")):
        with suppress(ParseError):
            value = parse_as_written(value)
    if isinstance(value, dict | list):
        return found | {"tree": _tree(value, place_marks(value, part.marks))}
    found["marks"] = list(dict.fromkeys(inert(mark.label) for mark in part.marks if mark.offset is None))
    if part.prose and (paragraphs := formatted(text)):
        found["prose"] = [[lead, [[inert(words), role] for words, role in pieces]] for lead, pieces in paragraphs]
    return found


def _tree(value: Json, marked: Marked) -> dict[str, Json]:
    """Lists of pairs, since a browser would reorder an object's keys and round its numbers."""
    node: dict[str, Json] = {"marks": list(dict.fromkeys(map(inert, marked.labels)))} if marked.labels else {}
    if isinstance(value, dict) and value:
        return node | {"fields": [[inert(name), _tree(item, marked.at(name))] for name, item in value.items()]}
    if isinstance(value, list) and value:
        return node | {"items": [_tree(item, marked.at(n)) for n, item in enumerate(value)]}
    if isinstance(value, str) and value:
        return node | {"text": inert(value)}
    return node | {"literal": value.text if isinstance(value, Spelled) else dumps(value)}
