"""Which items made an `all()` false. CEL does not say, so the rule's body is run again on each."""

import re
from collections.abc import Iterator
from functools import lru_cache

from evaldocket.rubrics.checks.expressions import QUOTED, STEP, Bound, Broken, Expression, Scope, path_in
from evaldocket.rubrics.errors import Mistake, Place
from evaldocket.rubrics.values import MISSING, Json, at

_INERT = re.compile(rf"(//[^\n]*)|{QUOTED}", re.DOTALL)
_LIST = re.compile(rf"(?P<root>\w+)(?P<steps>(?:{STEP.pattern})*)")
_MACRO = re.compile(r"\s*\.\s*(all|filter)\s*\(\s*(\w+)\s*,")
_ROOTS = ("input", "output", "steps", "contexts")


def culprits(expression: Expression, bound: Bound) -> Iterator[Place]:
    """For an expression that is false, each item's path from the record's root."""
    if "all" in expression.source:
        values = bound.readable(expression.mentions.values())
        yield from _within(_uncommented(expression.source), values, {name: (name,) for name in _ROOTS})


def _within(source: str, values: dict[str, Json], places: dict[str, Place]) -> Iterator[Place]:
    """Only through what leaves an `all()` to blame: brackets, &&, ||, and the branch taken by `? :`."""
    source = source.strip()
    if asks := _cuts(source, "?"):
        condition, rest = source[: asks[0]], source[asks[0] + 1 :]
        colon = _cuts(rest, ":")[0]
        taken = rest[:colon] if _answer(condition, values) else rest[colon + 1 :]
        yield from _within(taken, values, places)
    elif cuts := _cuts(source, "||") or _cuts(source, "&&"):
        for start, end in zip([-2, *cuts], [*cuts, len(source)], strict=True):
            if "all" in (part := source[start + 2 : end]) and _answer(part, values) is False:
                yield from _within(part, values, places)
    elif source.startswith("(") and _cuts(source[1:], ")")[0] == len(source) - 2:
        yield from _within(source[1:-1], values, places)
    elif (named := _LIST.match(source)) and named["root"] in places:
        path = path_in(named["steps"])
        items = at(values, (named["root"], *path))
        yield from _items(source[named.end() :], items, (*places[named["root"]], *path), values, places)


def _items(calls: str, items: Json, place: Place, values: dict[str, Json], places: dict[str, Place]) -> Iterator[Place]:
    """`calls` is what follows the list's name: any `filter()`s, and then `all()`."""
    macros = []
    while found := _MACRO.match(calls):
        end = found.end() + _cuts(calls[found.end() :], ")")[0]
        macros.append((found[1], found[2], calls[found.end() : end]))
        calls = calls[end + 1 :]
    if calls.strip() or not macros or macros[-1][0] != "all" or items is MISSING:
        return
    *filters, (_, name, body) = macros
    members: list[tuple[str | int, Json]]
    members = list(enumerate(items)) if isinstance(items, list) else [(key, key) for key in items]
    for key, item in members:
        kept = all(_answer(condition, values | {each: item}) for _, each, condition in filters)
        if kept and _answer(body, inner := values | {name: item}) is False:
            yield from list(_within(body, inner, places | {name: (*place, key)})) or [(*place, key)]


def _answer(source: str, values: dict[str, Json]) -> bool | None:
    try:
        scope, expression = _compiled(source, tuple(values))
        return expression.holds(scope.bind(values, vetted=True))
    except (Broken, Mistake):
        return None


@lru_cache(maxsize=1024)
def _compiled(source: str, names: tuple[str, ...]) -> tuple[Scope, Expression]:
    scope = Scope(*names)
    return scope, scope.compile(source)


@lru_cache(maxsize=1024)
def _uncommented(source: str) -> str:
    return _INERT.sub(lambda found: " " if found[1] else found[0], source)


@lru_cache(maxsize=4096)
def _cuts(source: str, sign: str) -> list[int]:
    """Where a sign stands outside every bracket and string."""
    plain, depth, found = _INERT.sub(lambda text: "_" * len(text[0]), source), 0, []
    for n, character in enumerate(plain):
        if depth == 0 and plain.startswith(sign, n):
            found.append(n)
        depth += (character in "([{") - (character in ")]}")
    return found
