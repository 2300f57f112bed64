"""CEL expressions over JSON values."""

import math
import re
from collections.abc import Iterator
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_lists, ext_math, ext_strings

from rubrics.values import Json
from rubrics.wording import brief, clipped
from rubrics.yamlfile import Mistake, Place

_STEP = re.compile(r"""\s*\.\s*([A-Za-z_]\w*+)(?!\s*\()|\[(\d{1,9})\]|\["([^"\\]*)"\]|\['([^'\\]*)'\]""")
# Strings and comments are matched only to be passed over.
_MENTION = re.compile(
    r"""//.*|[rR]"[^"]*"|[rR]'[^']*'|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|"""
    rf"(?<![\w.])(?P<variable>input|output|intended_valid)\b(?P<steps>(?:{_STEP.pattern})*)"
)
_COMPILE_ERROR = re.compile(r"ERROR: <input>:-?\d+:(-?\d+): (.*)")
_STATUS = re.compile(r"^[A-Z_]+: | \[[A-Z_]+\]$")
_UNSAFE = re.compile("[\0\ud800-\udfff]")


class Broken(Exception):
    """A rule gave no answer, which is neither a pass nor a failure."""


class _Unreadable:
    """Stands for a value that CEL would misread. CEL knows no such type, so just the rules that touch it break."""

    def __repr__(self) -> str:
        return "?"


_UNREADABLE = _Unreadable()


class Scope:
    """The variables that a family of expressions may use."""

    def __init__(self, *names: str) -> None:
        self.names = names
        self._env = cel.NewEnv(
            variables={name: cel.Type.BOOL if name == "intended_valid" else cel.Type.DYN for name in names},
            extensions=[ext_strings.ExtStrings(), ext_math.ExtMath(), ext_lists.ExtLists()],
        )

    def compile(self, source: str, *, boolean: bool = True) -> "Expression":
        try:
            program = self._env.compile(source)
        except RuntimeError as error:
            found = _COMPILE_ERROR.search(str(error))
            reason = found[2].removesuffix(" (in container '')") if found else _STATUS.sub("", str(error))
            column = f" at column {found[1]}" if found else ""
            raise Mistake(f"the expression does not compile{column}: {reason}", self._remedy(reason)) from None
        if boolean and (kind := program.return_type()) not in (cel.Type.BOOL, cel.Type.DYN):
            raise Mistake(f"the expression gives {kind.name().lower()}, not true or false", "make it a comparison")
        return Expression(source, program)

    def bind(self, values: dict[str, Json]) -> cel.Activation:
        """The values, converted once for any number of expressions."""
        try:
            return self._env.Activation(_guarded(values))
        except RecursionError:
            return self._env.Activation(dict.fromkeys(values, _UNREADABLE))

    def _remedy(self, reason: str) -> str:
        if "undeclared reference" in reason:
            return f"check the spelling: it can use {', '.join(self.names)} and CEL's functions"
        if "overload" in reason:
            return "give both sides one type, with double(), int() or string()"
        return "write CEL, with == && || ! and double quotes around text"


class Expression:
    def __init__(self, source: str, program: cel.Expression) -> None:
        self.source = source
        self._program = program
        self.mentions: dict[str, Place] = dict(_mentions(source))  # "output.a[0]" gives ("output", "a", 0).

    def holds(self, bound: cel.Activation) -> bool:
        value = self.value(bound)
        if value is True or value is False:
            return value
        shown = brief(value) if isinstance(value, str | int | float | None) else f"a {type(value).__name__}"
        raise Broken(f"it gave {shown}, not true or false")

    def value(self, bound: cel.Activation) -> Any:
        try:
            result = self._program.eval(bound)
            value = result.value()
        except Exception as error:
            raise Broken(_reason(str(error))) from None
        if isinstance(value, str) and result.type() == cel.Type.ERROR:  # An error's value is its message.
            raise Broken(_reason(value))
        return value

    def seen(self, values: dict[str, Json]) -> str:
        """The values that the expression names, such as `output.amountCents = 1500`."""
        return ", ".join(f"{name} = {_look_up(values, path)}" for name, path in list(self.mentions.items())[:6])


def _guarded(value: Json) -> Json:
    """A copy without what CEL gets wrong: it cuts text at NUL, fails on half a surrogate pair, and compares NaN."""
    kind = type(value)
    if kind is str:
        safe = "\0" not in value if value.isascii() else not _UNSAFE.search(value)
        return value if safe else _UNREADABLE
    if kind is dict:
        if _guarded("".join(value)) is _UNREADABLE:
            return _UNREADABLE
        return {key: _guarded(item) for key, item in value.items()}
    if kind is list:
        return [_guarded(item) for item in value]
    return _UNREADABLE if kind is float and not math.isfinite(value) else value


def _reason(complaint: str) -> str:
    if _Unreadable.__name__ in complaint:
        return "it reads a NUL, half a surrogate pair or a number that is not finite, which CEL cannot; use Python"
    if "Integer value" in complaint and "out of range" in complaint:
        return "it reads an integer beyond 64 bits, which CEL cannot; use Python"
    if "Iteration budget" in complaint:
        return "it loops more often than CEL allows; use Python"
    return clipped(_STATUS.sub("", complaint), 160)


def _mentions(source: str) -> Iterator[tuple[str, Place]]:
    for found in _MENTION.finditer(source):
        if variable := found["variable"]:
            steps = [
                int(index) if index else name or double or single
                for name, index, double, single in _STEP.findall(found["steps"])
            ]
            yield " ".join(found[0].split()), (variable, *steps)


def _look_up(value: Json, path: Place) -> str:
    for step in path:
        try:
            value = value[step]
        except (LookupError, TypeError):
            return "(absent)"
    return brief(value)
