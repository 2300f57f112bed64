"""One case in words: its findings, the question, and its history."""

import time
from collections.abc import Callable, Container, Iterator, Mapping, Sequence

from evaldocket.review.visibility import SIDES, Visibility
from evaldocket.rubrics.checks.findings import Finding
from evaldocket.rubrics.criteria import ABSTAIN, CANT_TELL, CHECK_WRONG, ERROR, OUT_OF_DOMAIN, REAL, is_number
from evaldocket.rubrics.kinds import PAIR
from evaldocket.rubrics.sanitize import one_line
from evaldocket.rubrics.values import dumps
from evaldocket.rubrics.wording import brief
from evaldocket.store.labels import INHERITED, RULE, UNCLEAR, UNRULE
from evaldocket.store.queries.cases import Case, Event, Grade, Question
from evaldocket.store.votes import DEFER, LOOK, NOTE, PRACTICE, REDO, UNDO, VOTE
from evaldocket.text import BASES, Line, Piece, clip, fit, flow, plural, wrap

_SPOKEN = {
    REAL: "real failure",
    CHECK_WRONG: "check is wrong",
    OUT_OF_DOMAIN: "input is out of domain",
    CANT_TELL: "can't tell",
}
_ACTS = {
    DEFER: "deferred",
    NOTE: "noted",
    LOOK: "looked at the grades and votes",
    UNDO: "undid",
    REDO: "redid",
    RULE: "ruled the question unclear",
    UNRULE: "undid a ruling",
    PRACTICE: "skipped it in practice",
}
_ANSWERS = {VOTE: "voted", RULE: "ruled", PRACTICE: "practised with"}


def spoken(verdict: str) -> str:
    return _SPOKEN.get(verdict, verdict)


def _words_for(question: Question, reviewer: str) -> Callable[[str], str]:
    """A pair's sides go by the names that this reviewer sees above them, whoever gave the verdict."""
    sides = dict(zip(Visibility.before_any_vote(question, reviewer).sides, SIDES, strict=False))
    return lambda verdict: sides.get(verdict) or spoken(verdict)


def name_of(question: Question) -> str:
    criterion = question.criterion
    if criterion.is_finding:
        return " ".join(criterion.id.split(":", 2)[1:]).strip()
    return criterion.id if question.current else f"{criterion.id}@{criterion.version}"


def finding_lines(finding: Finding, width: int, *, as_diff: bool = True) -> Iterator[Line]:
    rule = finding.property
    facts = " · ".join(filter(None, [finding.place(), rule.severity, rule.owner]))
    pieces = [(f"▲ {rule.code}", "mark"), (f" {facts} ", "dim"), (rule.says, "plain")]
    if rule.layer == "gold" and finding.message:
        gold, _, output = finding.message.partition("\n")
        if not as_diff:
            return wrap([*pieces[:2], (f"{gold}, {output}", "plain")], width, 2)
        diff = [
            [(fit(f"{sign} {said}", width - 2), role)]
            for sign, said, role in (("-", gold, "removed"), ("+", output, "added"))
        ]
        return iter([*clip(wrap(pieces, width), 1, width), *([("  ", "plain"), *line] for line in diff)])
    return wrap([*pieces, (finding.message and f" · {finding.message}", "dim")], width, 2)


def question_lines(question: Question, width: int, place: str = "") -> Iterator[Line]:
    criterion = question.criterion
    asked = criterion.question or "What is your verdict?"
    return wrap([(f"{place}{name_of(question)}: ", "heading"), (asked, "strong")], width)


def keyed(options: Sequence[str], digits: Sequence[str]) -> dict[str, str]:
    """By key, the options that have one, and then "can't tell" if the last key is free.

    A number gets its own digit or no key, so that no key stands for another number than its own.
    """
    own = {float(key) if key.isdecimal() else place % 10: key for place, key in enumerate(digits, 1)}
    numbers = {option: own.pop(float(option), None) for option in options if is_number(option)}
    free = (key for key in digits[:-1] if key not in numbers.values())
    found = {key: option for option in options if (key := numbers[option] if option in numbers else next(free, None))}
    if digits[-1]:
        found.setdefault(digits[-1], CANT_TELL)
    return found


def option_lines(named: Mapping[str, str], ticked: Container[str], width: int) -> Iterator[Line]:
    """Both are by key."""
    groups = [
        [(f" {key} ", "keycap"), (f" {one_line(name, 40)}", "plain"), (" ✓" * (key in ticked), "good")]
        for key, name in named.items()
    ]
    return flow(groups, width)


def hidden_lines(case: Case, visibility: Visibility, width: int) -> Iterator[Line]:
    if hidden := case.record.hidden:
        said = dumps(hidden) if visibility.revealed else "shown once you have answered this case's questions"
        yield from wrap(
            [("hidden fields", "heading"), (f"  {said}", "plain" if visibility.revealed else "dim")], width, 2
        )


def graders_said(question: Question, verdict: str | None, reviewer: str) -> Line:
    """What the graders said, beside a reviewer's verdict."""
    line: Line = []
    called = _words_for(question, reviewer)
    for grade in question.grades:
        line.append((f"{'; ' if line else ''}{one_line(grade.grader, 30)} {_said(grade, called)}", "plain"))
        if verdict not in (None, CANT_TELL) and grade.verdict not in (ABSTAIN, ERROR):
            differs = question.criterion.contradict(grade.verdict, verdict or "")
            line.append((" (differs)", "warning") if differs else (" (agrees)", "good"))
    return line


def history_lines(case: Case, reviewer: str, width: int, first: Question, *, shown: bool) -> Iterator[Line]:
    """Every question's grades and votes, the one in hand first. Others' are hidden until `shown` or voted on."""
    for question in sorted(case.questions, key=lambda each: each is not first):
        yield from question_history(question, reviewer, width, shown=shown or question.revealed_to(reviewer))
    for edit in case.gold_edits:
        did = f"{edit.reviewer} changed the gold to {brief(edit.after, 300)}"
        yield from wrap(
            [(f"{_when(edit.time)} ", "dim"), (did, "plain"), (f" from {brief(edit.before, 300)}", "dim")], width, 2
        )


def question_history(question: Question, reviewer: str, width: int, *, shown: bool) -> Iterator[Line]:
    called, hidden = (
        _words_for(question, reviewer),
        "grades and others' votes are hidden until you vote or ask to see them",
    )
    state = _label(question, called) if shown else hidden
    yield from wrap([(name_of(question), "heading"), (f"  {state}", "plain" if shown else "dim")], width, 2)
    if shown and question.criterion.kind == PAIR:
        yield from wrap([(f"  In figures and files, {called('a')} is a and {called('b')} is b.", "dim")], width, 2)
    yield from _grade_lines(question.grades if shown else [], called, width)
    for event in question.history:
        if shown or event.reviewer == reviewer:
            yield from wrap(_event(event, question, called), width, 4)


def dispute_lines(question: Question, reviewer: str, width: int, *, names: bool) -> Iterator[Line]:
    """Without names, a vote is weighed by its note and not by who cast it."""
    ruling, called = question.ruling, _words_for(question, reviewer)
    for n, event in enumerate([*question.votes, *([ruling] if ruling else [])], 1):
        who = event.reviewer if names else "Ruling" if event is ruling else f"Vote {n}"
        late = " (after the ruling)" if ruling and event.id > ruling.id else ""
        said = [(f"  {who}: {called(event.verdict or UNCLEAR)}", "strong"), (late, "warning")]
        yield from wrap([*said, (f" “{event.note}”" if event.note else "", "plain")], width, 4)
    yield from _grade_lines(question.grades, called, width)


def _grade_lines(grades: list[Grade], called: Callable[[str], str], width: int) -> Iterator[Line]:
    for grade in grades:
        extras = f" {dumps(grade.extras)}" if grade.extras else ""
        pieces = [
            (f"  {grade.grader} {_said(grade, called)}", "strong"),
            (f" {grade.reason or '(no reason given)'}", "plain"),
        ]
        yield from wrap([*pieces, (extras, "dim")], width, 4)


def _said(grade: Grade, called: Callable[[str], str]) -> str:
    if grade.verdict == ABSTAIN:
        return "abstained"
    return (
        f"gave no verdict ({one_line(grade.written, 40)})"
        if grade.verdict == ERROR
        else f"said {one_line(called(grade.verdict), 40)}"
    )


def _label(question: Question, called: Callable[[str], str]) -> str:
    if question.label is None:
        return "no label: the question was ruled unclear" if question.basis == UNCLEAR else "no label"
    provisional = f", provisional until {plural(question.needed, 'vote')}" if question.open else ""
    by = "inherited from" if question.basis == INHERITED else "by"
    return f"label {called(question.label)}, {by} {BASES[question.basis or '']}{provisional}"


def _when(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def _event(event: Event, question: Question, called: Callable[[str], str]) -> list[Piece]:
    stands = question.answers.get(event.reviewer) == event
    did = f"{_ANSWERS[event.act]} {called(event.verdict)}" if event.verdict else _ACTS.get(event.act, event.act)
    remarks = [{None: "imported", False: "not blind"}.get(event.blind), None if stands else "no longer stands"]
    remarks += ["adopted" if event.about_id else None, "set aside" if event.reviewer in question.aside else None]
    remark = f" ({said})" if event.act == VOTE and (said := ", ".join(filter(None, remarks))) else ""
    note = f" “{event.note}”" if event.note else ""
    return [
        (f"  {_when(event.time)} ", "dim"),
        (f"{event.reviewer} {did}", "strong" if stands else "plain"),
        (remark, "dim"),
        (note, "plain"),
    ]
