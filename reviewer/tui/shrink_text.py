"""A shrink as text: its steps, outputs and checks, and a structural diff of two inputs."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate
from typing import NamedTuple

from evaldocket.review.case_text import finding_lines
from evaldocket.rubrics.checks.findings import Finding
from evaldocket.rubrics.sanitize import one_line
from evaldocket.rubrics.values import MISSING, Json, any_position, at, canonical, dumps, pointer, steps
from evaldocket.shrink.review import Check, Group, domain_check, reproduction_check
from evaldocket.store.decisions import CONFIRM, REJECTIONS, RETIRE
from evaldocket.store.shrinks import EDITED, MET, Cause, Shrink, Step
from evaldocket.text import Line, Piece, fit, flow, wrap

_TICKS = {True: ("✓", "good"), False: ("✗", "error"), None: ("?", "dim")}


def step_line(step: Step, width: int, *, kept: bool, note: str) -> Line:
    hits, trials = step.tally()
    did = "Edited by a reviewer" if step.cut == EDITED else step.cut or "The original"
    outcome = f"failed {hits} of {trials}" if hits else "passed" if trials else "not called"
    return [
        (fit("✗ " * (not kept) + did, min(width, 120) - 26 - len(note)), "plain" if kept else "dim"),
        (note, "warning"),
        (f" {outcome:>15}", "plain" if hits else "dim"),
        (f"{step.size:>7,} B", "dim"),
    ]


def finding_in(shrink: Shrink, step: Step) -> Finding | None:
    found = step.shown.findings if step.shown else []
    same = (each for each in found if (each[0], any_position(each[1])) == shrink.failure)
    return next((Finding(shrink.property, each[1], each[2], each[3], *map(tuple, each[4:])) for each in same), None)


def property_lines(shrink: Shrink, step: Step, width: int) -> Iterator[Line]:
    return finding_lines(finding_in(shrink, step) or Finding(shrink.property, shrink.failure.pointer), width)


def cause_lines(cause: Cause, input: Json, width: int) -> Iterator[Line]:
    wide = f"; {cause.passing:,} that pass satisfy it too" * bool(cause.passing)
    yield from wrap([("Cause ", "heading"), (cause.condition, "strong")], width, 2)
    yield from wrap([(f"Explains {cause.explains:,} of {cause.of:,}", "plain"), (wide, "warning")], width, 2)
    for place, matters in sorted(cause.matters.items(), key=lambda each: each[1] == "free"):
        value = fit(f"{place} {dumps(at(input, steps(place)))}", width - 7).rstrip()
        yield [
            (matters.ljust(7), "dim" if matters == "free" else "mark"),
            (value, "dim" if matters == "free" else "plain"),
        ]


def check_lines(group: Group, step: Step, width: int, *, live: bool) -> Iterator[Line]:
    decision = group.decision
    explained = decision is not None and decision.act == CONFIRM and decision.step_id == step.id
    reproduces = reproduction_check(step)
    if not live:
        reproduces = reproduces._replace(says=f"{reproduces.says}; not checked here")
    checks = [
        domain_check(step),
        reproduces,
        Check(explained or None, "explained" if explained else "can you explain it?"),
    ]
    return flow(
        [[_TICKS[check.passed], (f" {fit(check.says, width - 2).rstrip()}", "plain")] for check in checks], width
    )


def decision_lines(group: Group, width: int) -> Iterator[Line]:
    if decision := group.decision:
        said = (
            f"Confirmed: {decision.explanation}"
            if decision.act == CONFIRM
            else f"Retired: {decision.explanation}"
            if decision.act == RETIRE
            else f"Rejected as {REJECTIONS[decision.act]}"
            if decision.act in REJECTIONS
            else f"Rejected: {decision.explanation}"
        )
        excuse = f" (despite a failed check: {decision.excuse})" if decision.excuse else ""
        yield from wrap([(said + excuse, "strong"), (f" · {decision.reviewer}", "dim")], width)
    elif group.shrink.source == MET:
        yield [("This turned up while another failure was being shrunk.", "dim")]


def option_lines(width: int, digits: Sequence[str], cause: Cause | None) -> Iterator[Line]:
    options = ["confirm", "ancestor", *(words.removeprefix("a ") for words in REJECTIONS.values())]
    options += [f"confirm all {cause.explains:,} of this cause"] if cause else []
    keyed = [[(digit, "keycap"), (f" {words}", "plain")] for digit, words in zip(digits, options, strict=False)]
    return flow(keyed, width)


_TOKENS = re.compile(r"[!-~¡-ɏ]+\s*|\s+|.", re.S)  # Words; where a script has no spaces, characters.
_ALIGNED = 2000  # Matching is quadratic, so longer sequences are compared only at their ends.
_WEIGHED = 100_000  # The most pairings of two lists' items that are scored.


class Change(NamedTuple):
    pointer: str
    before: Json  # MISSING where there was none.
    after: Json


def changes(before: Json, after: Json, path: tuple[str | int, ...] = ()) -> Iterator[Change]:
    """Every part that stayed or changed, as high up as it can be told in one piece."""
    if type(before) is not type(after) or (path and canonical(before) == canonical(after)):
        yield Change(pointer(path), before, after)
    elif isinstance(before, dict):
        for key in before | after:
            yield from changes(before.get(key, MISSING), after.get(key, MISSING), (*path, key))
    elif isinstance(before, list) and before and after:
        for index, old, new in _paired(before, after):
            yield from changes(old, new, (*path, index))
    else:
        yield Change(pointer(path), before, after)


def diff_lines(before: Json, after: Json, width: int, *, changed_first: bool = False) -> Iterator[Line]:
    """What is left comes first, since it is the explanation; then what was dropped, a line each."""
    found = list(changes(before, after))
    found.sort(key=lambda change: _same(change) if changed_first else change.after is MISSING)
    for change in found:
        name = (f"{change.pointer or 'input'} ", "key")
        if change.after is MISSING:
            text = one_line(f"{name[0]}{dumps(change.before)}", 4 * width)
            lines = list(wrap([("- ", "removed"), (text, "removed")], width, 4))
            yield from (
                lines
                if changed_first
                else [[("- ", "removed"), (text[: width - 3] + "…" * (len(text) > width - 3), "dim")]]
            )
        elif change.before is MISSING:
            yield from wrap([("+ ", "added"), name, (dumps(change.after), "added")], width, 4)
        elif _same(change):
            yield from wrap([("  ", "plain"), name, (dumps(change.after), "plain")], width, 4)
        else:
            yield from wrap(
                [("~ ", "warning"), name, *_edit(change.before, change.after, whole=changed_first)], width, 4
            )


def _same(change: Change) -> bool:
    return MISSING not in (change.before, change.after) and canonical(change.before) == canonical(change.after)


def _edit(before: Json, after: Json, *, whole: bool) -> Iterator[Piece]:
    if not (whole and isinstance(before, str) and isinstance(after, str) and after):
        yield from [(dumps(after), "strong"), (f" was {one_line(dumps(before), 2000 if whole else 40)}", "dim")]
        return
    old, new = _TOKENS.findall(before), _TOKENS.findall(after)
    for act, i, j, k, m in _opcodes([token.strip() for token in old], [token.strip() for token in new]):
        gone = "".join(old[i:j])
        if act == "equal":
            yield gone, "strong"
            continue
        if gone:
            yield f"[-{gone}-]", "removed"
        if m > k:
            yield f"{{+{''.join(new[k:m])}+}}", "added"


def _paired(before: list[Json], after: list[Json]) -> Iterator[tuple[int, Json, Json]]:
    """Each item of the longer list, by its position there, and its partner in the other if it has one."""
    if len(after) > len(before):
        yield from ((n, old, new) for n, new, old in _paired(after, before))
        return
    partners = dict(zip(_places(before, after), after, strict=True))
    yield from ((n, old, partners.get(n, MISSING)) for n, old in enumerate(before))


def _places(longer: list[Json], shorter: list[Json]) -> list[int]:
    """Where the shorter list's items come from, in order: as many equal ones as can be, and then the most alike."""
    spare, old, new = len(longer) - len(shorter), list(map(canonical, longer)), list(map(canonical, shorter))
    if not spare or len(shorter) * spare > _WEIGHED:
        places, start = [], 0
        for n, item in enumerate(new):  # The next equal one that leaves room for the rest.
            places.append(next((k for k in range(start, n + spare + 1) if old[k] == item), start))
            start = places[-1] + 1
        return places
    old_words, new_words = ([set(re.findall(r"\w+", dumps(each))) for each in side] for side in (longer, shorter))
    best = [[(0, 0)] * (spare + 1)]  # By items placed and then items skipped: the equal pairs, and the shared words.
    for n, item in enumerate(new):
        scores = (
            (equal + (old[n + k] == item), shared + len(old_words[n + k] & new_words[n]))
            for k, (equal, shared) in enumerate(best[-1])
        )
        best.append(list(accumulate(scores, max)))
    places, skipped = [], spare
    for n in reversed(range(len(new))):
        skipped = best[n + 1].index(best[n + 1][skipped])
        places.append(n + skipped)
    return places[::-1]


def _opcodes(old: list[str], new: list[str]) -> list[tuple[str, int, int, int, int]]:
    if min(len(old), len(new)) <= _ALIGNED:
        return list(SequenceMatcher(None, old, new, autojunk=len(new) > 500).get_opcodes())
    same = next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    return [("equal", 0, same, 0, same), ("replace", same, len(old), same, len(new))]
