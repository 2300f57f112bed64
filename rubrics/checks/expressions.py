"""CEL expressions over JSON values, for rules and for the filter `where:`."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_lists, ext_math, ext_strings

from evaldocket.rubrics.checks.parsing import ParseError, parse_strictly
from evaldocket.rubrics.errors import ConfigError, Place
from evaldocket.rubrics.filters import FilterError
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import MAX_NESTING, Json
from evaldocket.rubrics.wording import brief, clipped

STEP = re.compile(r"""\s*\.\s*([A-Za-z_]\w*+)(?!\s*\()|\[(\d{1,9})\]|\["([^"\\]*)"\]|\['([^'\\]*)'\]""")
QUOTED = "|".join(rf"[rR]{quote}.*?{quote}|{quote}(?:\\.|[^\\])*?{quote}" for quote in ('"""', "'" * 3, '"', "'"))
# Comments and strings are matched only to be passed over, and so is a field that has a variable's name.
_MENTION = re.compile(
    rf"//[^\n]*|{QUOTED}|(?<![\w)\]]\.)\b(?P<variable>input|output|intended_valid|steps|contexts)\b"
    rf"(?P<steps>(?:{STEP.pattern})*)",
    re.DOTALL,
)
_COMPILE_ERROR = re.compile(r"ERROR: <input>:-?\d+:(-?\d+): (.*)")
_STATUS = re.compile(r"^[A-Z_]+: | \[[A-Z_]+\]$")
_SURROGATE = re.compile("[\ud800-\udfff]")


class RuleError(Exception):
    """A rule gave no answer, which is neither a pass nor a failure."""


def _sum(items: list[Json]) -> int | float:
    """Fractions are added as they are written, so 0.1 and 0.2 give 0.3 in any order. An exception is a CEL error."""
    for item in items:
        if type(item) not in (int, float) or not math.isfinite(item):
            shown = brief(item) if isinstance(item, str | int | float | None) else f"a {type(item).__name__}"
            raise ValueError(f"sum takes numbers, and the list has {shown}")
    if any(type(item) is float for item in items):
        return float(sum(Fraction(str(item)) for item in items))
    if not -(2**63) <= (total := int(sum(items))) < 2**63:
        raise ValueError("the sum is an integer beyond 64 bits")
    return total


_SUM = cel.FunctionDecl(
    "sum",
    [
        cel.Overload(name, cel.Type.DYN, [cel.Type.List(cel.Type.DYN)], is_member=is_member, impl=_sum)
        for name, is_member in (("sum_list", False), ("list_sum", True))
    ],
)


class Bound:
    """Values made ready for any number of expressions."""

    __slots__ = ("_env", "_shared", "values")

    def __init__(self, env: cel.Env, values: dict[str, Json], vetted: bool) -> None:
        self.values = values
        self._env = env
        self._shared = env.Activation(values) if vetted or not _misread(values.values()) else None

    def activation(self, paths: Iterable[Place]) -> cel.Activation:
        return self._env.Activation(self.readable(paths)) if self._shared is None else self._shared

    def readable(self, paths: Iterable[Place]) -> dict[str, Json]:
        if self._shared is not None:
            return self.values
        # A NUL in the customer's message must not break a rule about the amount.
        needed: dict[str, Json] = _only(self.values, list(paths))
        if culprit := _misread(needed.values()):
            raise RuleError(f"it reads {culprit}, which CEL cannot; use Python")
        return needed


class Scope:
    """The variables that a family of expressions may use."""

    def __init__(self, *names: str) -> None:
        self.names = names
        self._env = cel.NewEnv(
            variables={name: cel.Type.BOOL if name == "intended_valid" else cel.Type.DYN for name in names},
            extensions=[ext_strings.ExtStrings(), ext_math.ExtMath(), ext_lists.ExtLists()],
            functions=[_SUM],
        )

    def compile(self, source: str, *, boolean: bool = True) -> "Expression":
        try:
            program = self._env.compile(source)
        except RuntimeError as error:
            found = _COMPILE_ERROR.search(str(error))
            reason = found[2].removesuffix(" (in container '')") if found else _STATUS.sub("", str(error))
            column = f" at column {found[1]}" if found else ""
            raise ConfigError(f"the expression does not compile{column}: {reason}", self._remedy(reason)) from None
        if boolean and (kind := program.return_type()) not in (cel.Type.BOOL, cel.Type.DYN):
            raise ConfigError(f"the expression gives {kind.name().lower()}, not true or false", "make it a comparison")
        return Expression(source, program)

    def bind(self, values: dict[str, Json], *, vetted: bool = False) -> Bound:
        """`vetted` values are parts of what `Bound.readable` gave."""
        return Bound(self._env, values, vetted)

    def _remedy(self, reason: str) -> str:
        if "undeclared reference" in reason:
            return f"check the spelling: it can use {', '.join(self.names)} and CEL's functions"
        if "overload" in reason:
            return "give both sides one type, with double(), int() or string()"
        return "write CEL, with == && || ! and double quotes around text"


class Expression:
    """A compiled CEL expression."""

    def __init__(self, source: str, program: cel.Expression) -> None:
        self.source = source
        self._program = program
        self.mentions: dict[str, Place] = dict(mentions_in(source))  # "output.a[0]" gives ("output", "a", 0).
        self.variables = {path[0] for path in self.mentions.values()}

    def holds(self, bound: Bound) -> bool:
        value = self.value(bound)
        if value is True or value is False:
            return value
        shown = brief(value) if isinstance(value, str | int | float | None) else f"a {type(value).__name__}"
        raise RuleError(f"it gave {shown}, not true or false")

    def value(self, bound: Bound) -> Any:
        activation = bound.activation(self.mentions.values())
        try:
            result = self._program.eval(activation)
            value = result.value()
        except Exception as error:
            raise RuleError(_reason(str(error))) from None
        if isinstance(value, str) and result.type() == cel.Type.ERROR:  # An error's value is its message.
            raise RuleError(_reason(value))
        return value

    def seen(self, values: dict[str, Json]) -> str:
        """The values that the expression names, such as `output.amountCents = 1500`."""
        return ", ".join(f"{name} = {_look_up(values, path)}" for name, path in list(self.mentions.items())[:6])


def _misread(values: Iterable[Json], levels: int = MAX_NESTING) -> str | None:
    """What CEL would get wrong among these values. It cuts text at a NUL, so "d1\\0x" would pass for "d1"."""
    for value in values:
        kind = type(value)
        if kind is str:
            if "\0" in value:
                return "a NUL"
            if not value.isascii() and _SURROGATE.search(value):
                return "half a surrogate pair"
        elif kind is int:
            if not -(2**63) <= value < 2**64:
                return "an integer beyond 64 bits"
        elif kind is float:
            if not math.isfinite(value):
                return "NaN or infinity"
        elif kind is dict or kind is list:
            if not levels:
                return f"a value nested more than {MAX_NESTING} levels deep"
            if culprit := _misread(("".join(value), *value.values()) if kind is dict else value, levels - 1):
                return culprit
    return None


def _only(value: Json, paths: list[Place]) -> Json:
    """The value without the members that lie on none of the paths."""
    if not isinstance(value, dict) or () in paths:
        return value
    keys = {path[0] for path in paths} & value.keys()
    return {key: _only(value[key], [path[1:] for path in paths if path[0] == key]) for key in keys}


def _reason(complaint: str) -> str:
    if "Iteration budget" in complaint:
        return "it loops more often than CEL allows; use Python"
    return clipped(_STATUS.sub("", complaint), 160)


def mentions_in(source: str) -> Iterator[tuple[str, Place]]:
    for found in _MENTION.finditer(source):
        if variable := found["variable"]:
            yield " ".join(found[0].split()), (variable, *path_in(found["steps"]))


def path_in(written: str) -> Place:
    """`.a[0]` gives ("a", 0)."""
    return tuple(
        int(index) if index else name or double or single for name, index, double, single in STEP.findall(written)
    )


def _look_up(value: Json, path: Place) -> str:
    if path == ("steps",) and "steps" in value:
        return clipped(" → ".join(str(step["name"] or step["kind"]) for step in value["steps"]), 200) or "[]"
    for step in path:
        try:
            value = value[step]
        except (LookupError, TypeError):
            return "(absent)"
    return brief(value)


def parsed(output: Json) -> Json:
    """A response that is a JSON object or list is parsed. Any other stays as it is."""
    if isinstance(output, str) and output.lstrip().startswith(("{", "[")):
        with suppress(ParseError):
            return parse_strictly(output)
    return output


def variables(record: Record) -> dict[str, Json]:
    return {"input": record.input, "output": parsed(record.output)}


class Where:
    """A record on which the expression breaks, as for want of a field, does not match."""

    def __init__(self, source: str) -> None:
        self._scope, self._complaint, self._worked = Scope("input", "output"), "", False
        try:
            self._expression = self._scope.compile(source)
        except ConfigError as mistake:
            raise FilterError(f"In where:, {mistake.what}; {mistake.remedy}.") from None

    def holds(self, record: Record) -> bool:
        try:
            found = self._expression.holds(self._scope.bind(variables(record)))
        except RuleError as error:
            self._complaint = self._complaint or str(error)
            return False
        self._worked = True
        return found

    def require_one_answer(self) -> None:
        """A misspelt field would otherwise match nothing, in silence."""
        if self._complaint and not self._worked:
            raise FilterError(f"where: gives no answer on any output: {self._complaint}. Check its fields' names.")
