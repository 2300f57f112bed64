"""What a rule needs to find in a run, for its silence to mean that it was kept."""

import ast
import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from evaldocket.rubrics.checks.expressions import mentions_in
from evaldocket.rubrics.checks.outline import Outline
from evaldocket.rubrics.record import STEP_KINDS
from evaldocket.rubrics.values import Json
from evaldocket.rubrics.wording import nearest

NEEDS = "python_needs"  # In a stored rubric's description.
_TEXT = r"""(?:"[^"\n]*"|'[^'\n]*')"""
_TEXTS = rf"(?:{_TEXT}|\[(?:\s*{_TEXT}\s*,?)*\s*\])"
_IN_COMMENT = re.compile(rf"{_TEXT}|(?://|#)([^\n]*)")
_NEAR = 0.8


class Needs(NamedTuple):
    lists: Collection[str] = ()  # steps or contexts.
    tools: Collection[str] = ()  # What it compares a step's name with,
    kinds: Collection[str] = ()  # and a step's kind.
    fields: Collection[tuple[str | int, ...]] = ()  # Paths, each from input or output.
    distinct: Collection[str] = ()  # Names quoted in a comment: the author knows of them, and means others.


class Seen(NamedTuple):
    """What a run's outputs have."""

    lists: Collection[str]
    tools: Collection[str]


def cel_needs(source: str) -> Needs:
    paths = [path for _, path in mentions_in(source)]
    lists = sorted({str(path[0]) for path in paths} & {"steps", "contexts"})
    code = _IN_COMMENT.sub(lambda found: found[0] if found[1] is None else "", source)
    steps = "|".join([r"steps\[[^\]]*\]", *re.findall(r"\b(?:all|exists|exists_one|filter|map)\(\s*(\w+)\s*,", code)])

    def compared_with(key: str, *lists: str) -> list[str]:
        field = rf"""\b(?:{steps})(?:\.{key}\b|\[["']{key}["']\])(?:\.lowerAscii\(\))?"""
        forms = [rf"{field}\s*(?:[!=]=|in)\s*({_TEXTS})", rf"({_TEXT})\s*[!=]=\s*{field}"]
        forms += [rf"({_TEXT})\s+in\s+{each}" for each in (*lists, rf"steps\b[^&|]*?\.map\(\w+,\s*{field}\)")]
        return _unquoted(found for form in forms for found in re.findall(form, code)) if "steps" in code else []

    tools, kinds = compared_with("name", r"[^\s]*\.earlier_tools"), compared_with("kind")
    return Needs(lists, tools, kinds, [path for path in paths if path[0] in ("input", "output")], _commented(source))


def python_needs(source: str, lists: Collection[str]) -> Needs:
    """Tools are the texts that the file compares with something called a name or a tool."""
    tools: list[str] = []
    for node in ast.walk(ast.parse(source.lstrip("\ufeff"))) if "steps" in lists else ():
        sides = [node.left, *node.comparators] if isinstance(node, ast.Compare) else []
        if any(re.search("name|tool|call", ast.unparse(side)) for side in sides if not list(_literals(side))):
            tools += [text for side in sides for text in _literals(side)]
    return Needs(list(lists), sorted(set(tools) - {"", *STEP_KINDS}), distinct=_commented(source))


def lacking(needs: Needs, seen: Seen, schemas: dict[str, Json]) -> Iterator[str]:
    """Why the rule had nothing to look at. `schemas` are those of input and output."""
    if missing := [name for name in needs.lists if name not in seen.lists]:
        yield f"it reads {' and '.join(missing)}, and no output has any"
    elif needs.tools and not seen.tools:
        yield "it is about tools, and no output has a call of one"
    yield from (f'no step is of the kind "{kind}"' for kind in needs.kinds if kind not in STEP_KINDS)
    others = [name for name in seen.tools if name not in needs.tools and name not in needs.distinct]
    for tool in needs.tools:
        if tool not in seen.tools and (meant := _near(tool, others)):
            yield f'it names the tool "{tool}", which never occurs, while "{meant}" does'
    for variable, *path in needs.fields:
        outline = Outline(schemas.get(str(variable)))
        for depth, key in enumerate(path):
            declared = [name for node in outline.at(path[:depth]) for name in node.get("properties", {})]
            others = [name for name in declared if name not in needs.distinct]
            if isinstance(key, str) and key not in declared and (meant := nearest(key, others, _NEAR)):
                yield f'it reads the field "{key}", which {variable}_schema does not have, while it has "{meant}"'


def _near(tool: str, others: Collection[str]) -> str | None:
    """One that is misspelt, written in another style, or has a namespace in front, as in shop__refund."""

    def plain(name: str) -> str:
        return re.sub(r"[\W_]", "", name)

    def last(name: str) -> str:
        return plain(re.split(r"__|[./:]", name)[-1])

    spellings = {form(name): name for name in sorted(others) for form in (last, plain)}
    meant = nearest(plain(tool), spellings, _NEAR) or nearest(last(tool), spellings, 1)
    return spellings[meant] if meant else None


def _literals(node: ast.expr) -> Iterator[str]:
    for each in node.elts if isinstance(node, ast.List | ast.Tuple | ast.Set) else [node]:
        if isinstance(each, ast.Constant) and isinstance(each.value, str):
            yield each.value


def _commented(source: str) -> list[str]:
    return _unquoted(_IN_COMMENT.findall(source))


def _unquoted(pieces: Iterable[str]) -> list[str]:
    return sorted({text[1:-1] for piece in pieces for text in re.findall(_TEXT, piece)} - {""})
