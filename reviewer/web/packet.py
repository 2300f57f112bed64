"""A packet as one web page. It shows what the Review screen would, as plain data for the page's script."""

import base64
import io
from contextlib import suppress

from markupsafe import Markup

from evaldocket.context import Context
from evaldocket.exports import exporter
from evaldocket.exports.packets import PacketContents
from evaldocket.files import writing
from evaldocket.formats.json_text import safe_dumps
from evaldocket.formats.packet_answers import LEFT, RIGHT
from evaldocket.review import layout
from evaldocket.review.blocks import Block, Marked, Part, Side, Spelled, formatted, parse_as_written, place_marks
from evaldocket.review.case_text import name_of
from evaldocket.review.layout import lay_out
from evaldocket.review.visibility import Visibility
from evaldocket.rubrics.attachments import found_in, media_type, name_in
from evaldocket.rubrics.checks.findings import Finding
from evaldocket.rubrics.checks.gold_fields import as_typed, fields_of
from evaldocket.rubrics.checks.parsing import ParseError
from evaldocket.rubrics.criteria import CANT_TELL
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.sanitize import sanitize
from evaldocket.rubrics.values import Json, as_text, dumps
from evaldocket.rubrics.wording import plural
from evaldocket.store import attachments
from evaldocket.store.database import Store
from evaldocket.store.queries.cases import Case, Question
from evaldocket.web import pages

# One question on one case as plain data, for a front that cannot ask the store. All of its text is sanitized.

_DIGITS = tuple("1234567890")
_MOST_FIELDS, _MOST_PAGES = 300, 20
_PAGE_PIXELS = 2339  # The longer side of A4 at 200 dpi.


def card_of(case: Case, question: Question, reviewer: str, *, disputed: bool) -> dict[str, Json]:
    """It holds no grade, and nothing that tells the sides of a pair apart. Only a dispute has votes, with no names."""
    criterion, visibility = question.criterion, Visibility.before_any_vote(question, reviewer)
    shown, values = lay_out(case, question, visibility), dict(zip(visibility.sides, (LEFT, RIGHT), strict=False))
    keys = {option: key for key, option in layout.offered(criterion, visibility.sides, _DIGITS, ".").items()}

    def called(verdict: str) -> str:
        return (
            "unclear question"
            if disputed and verdict == CANT_TELL
            else sanitize(layout.called(verdict, criterion, visibility.sides))
        )

    options = (*layout.options_of(criterion, visibility.sides), CANT_TELL)
    findings = sorted(case.findings, key=lambda each: each != question.finding)
    return {
        "name": sanitize(name_of(question)),
        "asks": sanitize(criterion.question or "What is your verdict?"),
        "guidance": sanitize(criterion.guidance.strip()),
        "kind": criterion.kind,
        "range": criterion.range if criterion.question else None,
        "typed": layout.is_typed(criterion),
        "options": [{"value": values.get(each, each), "name": called(each), "key": keys.get(each)} for each in options],
        "findings": [_finding(each) | {"asked": each == question.finding} for each in findings],
        "votes": sorted([called(each.verdict or ""), sanitize(each.note)] for each in question.votes)
        if disputed
        else [],
        "asked": _side(shown.asked, case),
        "answers": [_side(each, case) for each in shown.answers],
        "fields": _fields(case) if visibility.shows("output") and not (visibility.sides or disputed) else [],
    }


def _fields(case: Case) -> list[dict[str, Json]]:
    """Without their gold, which the page never holds."""
    found = fields_of(case.record.output, None)
    return [
        {"pointer": each.pointer, "text": sanitize(as_typed(each.said)), "isNumber": type(each.said) in (int, float)}
        for each in (found if len(found) <= _MOST_FIELDS else ())
        if sanitize(each.pointer) == each.pointer
    ]


def _finding(finding: Finding) -> dict[str, Json]:
    rule = finding.property
    return {
        name: sanitize(text) for name, text in (("code", rule.code), ("says", rule.says), ("message", finding.message))
    }


def _side(side: Side, case: Case) -> dict[str, Json]:
    parts = (part for block in side.blocks for part in block.parts) if case.record.attachments else ()
    names = dict.fromkeys(name for part in parts for _, name in found_in(part.value) if name in case.record.attachments)
    return {"title": sanitize(side.title), "blocks": [_block(each) for each in side.blocks], "attachments": [*names]}


def _block(block: Block) -> dict[str, Json]:
    facts = {
        "number": block.number,
        "failed": block.failed,
        "folded": block.folded,
        "marks": list(map(sanitize, block.labels)),
    }
    step = {"step": [block.pointer, block.role, block.tool]} if block.number else {}
    parts = [_part(block, each) for each in block.parts]
    return (
        {"role": block.role, "title": sanitize(block.title), "parts": parts}
        | step
        | {k: v for k, v in facts.items() if v}
    )


def _part(block: Block, part: Part) -> dict[str, Json]:
    """`raw` is the text as it came, cut where a mark has its place. `tree` or `prose` is the same made readable."""
    value, text = part.value, as_text(part.value) if isinstance(part.value, str) else dumps(part.value)
    cuts = sorted((min(max(mark.offset, 0), len(text)), mark.label) for mark in part.marks if mark.offset is not None)
    ends = [offset for offset, _ in cuts]
    pieces = zip([0, *ends], [*ends, len(text)], [*(label for _, label in cuts), ""], strict=True)
    found: dict[str, Json] = {"raw": [[sanitize(text[a:b]), sanitize(label)] for a, b, label in pieces]}
    found |= {name: given for name, given in (("label", part.label), ("stays", part.stays)) if given}
    if isinstance(value, str) and block.role != "input" and value.lstrip().startswith(("{", "[")):
        with suppress(ParseError):
            value = parse_as_written(value)
    if isinstance(value, dict | list):
        return found | {"tree": _tree(value, place_marks(value, part.marks))}
    found["marks"] = list(dict.fromkeys(sanitize(mark.label) for mark in part.marks if mark.offset is None))
    if part.prose and (paragraphs := formatted(text)):
        found["prose"] = [[lead, [[sanitize(words), role] for words, role in pieces]] for lead, pieces in paragraphs]
    return found


def _tree(value: Json, marked: Marked) -> dict[str, Json]:
    """Lists of pairs, since a browser would reorder an object's keys and round its numbers."""
    node: dict[str, Json] = {"marks": list(dict.fromkeys(map(sanitize, marked.labels)))} if marked.labels else {}
    if name := name_in(value):
        return node | {"literal": f"({name.rpartition('.')[2].upper()} {name[:8]})"}
    if isinstance(value, dict) and value:
        return node | {"fields": [[sanitize(name), _tree(item, marked.at(name))] for name, item in value.items()]}
    if isinstance(value, list) and value:
        return node | {"items": [_tree(item, marked.at(n)) for n, item in enumerate(value)]}
    if isinstance(value, str) and value:
        return node | {"text": sanitize(value)}
    return node | {"literal": value.text if isinstance(value, Spelled) else dumps(value)}


_SCRIPTS = ("state.js", "elements.js", "pages.js", "evidence.js", "fields.js", "asking.js", "packet.js")


def write_packet(context: Context, asked: exporter.ExportRequest) -> int:
    if asked.out is None or asked.out.suffix.lower() not in (".html", ".htm"):
        raise DocketError("A packet is a web page: give --out FILE.html. For a workbook, use `export sheet --count`.")
    with exporter.packing(context, asked) as contents, writing(asked.out) as file:
        file.write(page_of(contents, context.store))
    if wide := sum(len(fields_of(case.record.output, None)) > _MOST_FIELDS for case, _ in contents.cases):
        context.warn(
            f'"Check each field" is left out for {plural(wide, "case")} with over {_MOST_FIELDS} fields. '
            "In the app, G goes through any number."
        )
    context.warn(f"Send {asked.out}. When its answers come back, `evaldocket import` takes that file.")
    return len(contents.cases)


def _attachment(store: Store, name: str) -> dict[str, Json]:
    """An image that browsers show goes as it is. Any other kind is drawn, a page at a time."""
    from evaldocket.formats import pages as drawn

    with store.read() as db:
        content = attachments.content(db, name) or b""
    count, kind, images = drawn.page_count(content), media_type(name), [content]
    if name.endswith((".pdf", ".tiff")):
        longest, kind, images = _PAGE_PIXELS * (2 if name.endswith(".tiff") else 1), "image/webp", []
        for page in range(min(count, _MOST_PAGES)):
            drawn.page_image(content, page, longest).save(written := io.BytesIO(), "WEBP", quality=90, method=2)
            images.append(written.getvalue())
    return {"count": count, "pages": [f"data:{kind};base64,{base64.b64encode(each).decode()}" for each in images]}


def page_of(contents: PacketContents, store: Store) -> str:
    packet = contents.packet
    cards: list[dict[str, Json]] = [
        card_of(case, question, packet.reviewer, disputed=packet.disputes)
        | {"question": hold.number, "case": held[0][0].number}
        for case, held in contents.cases
        for hold, question in held
    ]
    data = {"store": contents.store, "packet": packet.token, "reviewer": packet.reviewer, "disputes": packet.disputes}
    names = {name for card in cards for side in (card["asked"], *card["answers"]) for name in side["attachments"]}
    shown = {"cards": cards, "attachments": {name: _attachment(store, name) for name in sorted(names)}}
    style, script = pages.source("look.css", "packet.css"), pages.source(*(f"scripts/{name}" for name in _SCRIPTS))
    return pages.rendered(
        "packet.html",
        packet=packet,
        count=len(cards),
        # With no < in it, nothing in the data can end its element.
        data=Markup(safe_dumps(data | shown).replace("<", "\\u003c")),
        style=style,
        script=script,
        policy=Markup(
            f"default-src 'none'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; "
            f"{'img-src data:; ' * bool(names)}style-src {pages.allowing(style)}; script-src {pages.allowing(script)}"
        ),
    )
