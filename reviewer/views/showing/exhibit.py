"""One question's view of a case: which blocks stand on which side, and what is marked in them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from evaldocket.reviewing.sight import SIDES, Sight
from evaldocket.rubrics.checks.findings import Finding
from evaldocket.rubrics.values import Json, as_text
from evaldocket.store.queries.cases import Case, Question
from evaldocket.views.showing.blocks import Block, Mark, Part, Side
from evaldocket.views.showing.turns import chat_blocks, step_blocks


@dataclass
class Exhibit:
    asked: Side  # The input, and the steps on the way.
    answers: list[Side]  # The output; of a pair, the left one and the right one.


def exhibit(case: Case, question: Question, sight: Sight, wrong: Mapping[str, str] | None = None) -> Exhibit:
    """It holds nothing that `sight` keeps back. `wrong` gives the step that each reviewer marked."""
    record = case.record
    if sight.sides:
        answers = [_half(case, sight, title, option) for title, option in zip(SIDES, sight.sides, strict=True)]
    else:
        answers = [answer_side(case, sight)]
    shown = Exhibit(_asked_side(case, sight), answers)
    marks = [Mark(place, f"first wrong step ({who})") for who, place in (wrong or {}).items()]
    marks += _cited(question) if sight.judged else []
    marks += [
        Mark(place, finding.property.code)
        for finding in case.findings
        for place in finding.marks
        if (part := place.split("/")[1]) != "output" and sight.shows(part) and not sight.sides
    ]
    blocks = [block for side in (shown.asked, *answers) for block in side.blocks]
    for mark in marks:
        # A message that is only a call has no block of its own, and nor has a whole list.
        if not any(block.take(mark) for block in blocks):
            inner = next((block for block in blocks if block.pointer.startswith(mark.pointer + "/")), None)
            if inner and mark.pointer:
                inner.labels.append(mark.label)
            else:
                shown.asked.blocks.append(_remark(f"{mark.label}: {mark.pointer}, which is not here"))
    if withheld := [name for name in sight.withheld if getattr(record, name) not in (None, [])]:
        shown.asked.blocks.append(_remark(f"This question is judged without the {' and '.join(withheld)}."))
    return shown


def answer_side(case: Case, sight: Sight) -> Side:
    record, blocks = case.record, []
    if sight.shows("output"):
        blocks.append(_output(record.output, "/output", case.findings))
    if sight.shows("contexts"):
        blocks += _passages(record.contexts, "/contexts")
    blocks += _named("repaired", "repaired", "/repaired", case.repaired if sight.shows("output") else None)
    blocks += _named("gold", "gold", "/gold", record.gold if sight.shows("gold") else None)
    blocks += _named("hidden", "hidden until the vote", "/hidden", (sight.unveiled and record.hidden) or None)
    return Side("Output", blocks, record.output if sight.shows("output") else "")


def marks_of(finding: Finding) -> list[Mark]:
    rule = finding.property
    places = (finding.pointer,) if finding.pointer or not rule.reads else rule.reads
    if items := finding.marks_in_output():  # They stand for the list that holds them.
        places = (*items, *(each for each in places if not any(f"{item}/".startswith(f"{each}/") for item in items)))
    gold = f" {finding.message.partition(chr(10))[0]}" if rule.layer == "gold" else ""
    return [Mark(place, rule.code + gold, finding.offset) for place in places]


def _asked_side(case: Case, sight: Sight) -> Side:
    record = case.record
    steps = step_blocks(record.steps, "/steps") if sight.shows("steps") and _shared(case, sight, "steps") else []
    blocks = []
    if sight.shows("input"):
        told = any(step.role == "user" for step in steps)
        whole = Block(
            "input", "input" * bool(steps), "/input", [Part(record.input, "/input", prose=True)], repeats=told
        )
        blocks = [whole] if steps else chat_blocks(record.input) or [whole]
    blocks += steps
    if sight.sides:
        if sight.shows("contexts") and _shared(case, sight, "contexts"):
            blocks += _passages(record.contexts, "/contexts")
        blocks += [block for block in answer_side(case, sight).blocks if block.role in ("gold", "hidden")]
    if sight.whole:
        blocks += _named("logged", "also logged", "", record.extras or None)
        blocks += _named("logged", "provenance", "/provenance", record.provenance)
        facts = {"run": case.run, "family": record.family, "time": record.time, "latency_ms": record.latency_ms}
        facts |= {name: value for name, value in case.slices.items() if name not in record.extras | record.hidden}
        blocks.append(_remark("  ".join(f"{k}:{v}" for k, v in facts.items() if v not in (None, "unknown"))))
    attempt = f" attempt {record.attempt}" if record.attempt != 1 else ""
    invalid = "" if record.intended_valid else " (invalid on purpose)"
    title = f"Input · {record.id}{attempt}{invalid}{' · holdout' * case.sealed}"
    asked = record.input if sight.shows("input") else ""
    return Side(title, blocks, {"input": asked, "steps": record.steps} if steps else asked)


def _shared(case: Case, sight: Sight, name: str) -> bool:
    """Steps and passages belong to both outputs of a pair, unless the second has its own."""
    return not sight.sides or name not in (case.record.versus or {})


def _half(case: Case, sight: Sight, title: str, option: str) -> Side:
    record, first = case.record, option == "a"
    own = {"output": record.output, "steps": record.steps, "contexts": record.contexts} if first else record.versus
    own, place = own or {}, "" if first else "/versus"
    blocks = [_output(own.get("output"), f"{place}/output", case.findings if first else [])]
    if sight.shows("contexts") and not _shared(case, sight, "contexts") and isinstance(own["contexts"], list):
        blocks += _passages(own["contexts"], f"{place}/contexts")
    if sight.shows("steps") and not _shared(case, sight, "steps"):
        blocks += _named("other", "steps", f"{place}/steps", own["steps"] or None)
    if sight.unveiled and not first:
        blocks += _named("logged", "also logged", "", {k: v for k, v in own.items() if k != "output"} or None)
    return Side(f"{title} · {option}" if sight.judged else title, blocks, own.get("output"))


def _output(value: Json, place: str, findings: list[Finding]) -> Block:
    marks = tuple(mark for finding in findings for mark in marks_of(finding))
    # A fence or a stray sign may be the very fault, so an output that was to be JSON is never formatted.
    prose = not any(finding.offset is not None or finding.property.layer == "parse" for finding in findings)
    return Block("output", "", place, [Part(value, place, prose=prose, marks=marks)])


def _passages(contexts: list[Json], place: str) -> Iterator[Block]:
    for n, passage in enumerate(contexts):
        title, part = f"[{n + 1}]", Part(passage, f"{place}/{n}")
        if isinstance(passage, dict) and "text" in passage:
            part = Part(passage["text"], f"{place}/{n}/text")
            facts = {name: as_text(value) for name, value in passage.items() if name != "text"}
            title = " ".join([title, *(text if name == "id" else f"· {name} {text}" for name, text in facts.items())])
        yield Block("passage", title, f"{place}/{n}", [part])


def _named(role: str, title: str, place: str, value: Json) -> list[Block]:
    return [] if value is None else [Block(role, title, place, [Part(value, place)])]


def _remark(text: str) -> Block:
    return Block("remark", "", "", [Part(text, "")])


def _cited(question: Question) -> list[Mark]:
    return [
        Mark(place, f"cited by {grade.grader}")
        for grade in question.grades
        if isinstance(cited := grade.extras.get("evidence"), list)
        for place in cited
        if isinstance(place, str) and place.startswith("/")
    ]
