"""A structural diff of two JSON values: what stayed, what went and what came, by pointer."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from evaldocket.rubrics.inert import one_line
from evaldocket.rubrics.values import MISSING, Json, canonical, dumps, pointer
from evaldocket.views.lines import Line, Piece, wrap

_TOKENS = re.compile(r"[!-~¡-ɏ]+\s*|\s+|.", re.S)  # Words; where a script has no spaces, characters.
_ALIGNED = 2000  # Matching is quadratic, so longer sequences are compared only at their ends.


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
    for _, i, j, k, m in _opcodes(list(map(canonical, before)), list(map(canonical, after))):
        waiting = list(range(i, j))
        partner = {}
        for new in after[k:m]:  # An item that was itself cut down is paired with the one it most resembles.
            if waiting:
                best = max(waiting[:50], key=lambda n: _likeness(before[n], new))
                partner[best], waiting = new, waiting[waiting.index(best) + 1 :]
            else:
                yield j, MISSING, new
        yield from ((n, before[n], partner.get(n, MISSING)) for n in range(i, j))


def _likeness(old: Json, new: Json) -> int:
    return len(set(re.findall(r"\w+", dumps(old))) & set(re.findall(r"\w+", dumps(new))))


def _opcodes(old: list[str], new: list[str]) -> list[tuple[str, int, int, int, int]]:
    if min(len(old), len(new)) <= _ALIGNED:
        return list(SequenceMatcher(None, old, new, autojunk=len(new) > 500).get_opcodes())
    same = next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    return [("equal", 0, same, 0, same), ("replace", same, len(old), same, len(new))]
