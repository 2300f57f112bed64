"""Properties, and the findings that say where an output violates one."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from evaldocket.rubrics.values import any_position

Severity: TypeAlias = Literal["critical", "major", "minor"]
SEVERITIES: tuple[Severity, ...] = ("critical", "major", "minor")

FINDING_PREFIX = "finding:"
MAX_VIOLATIONS = 20
MAX_POINTER = 300  # A pointer is part of a question's name, which is indexed.
# An output that fails one of these layers gets no later finding and no semantic question.
STOPPING_LAYERS = ("transport", "parse", "schema")


@dataclass(frozen=True)
class Property:
    """What people are told about a rule. It holds no code, so the store can keep it."""

    code: str
    layer: str
    severity: Severity
    owner: str
    says: str
    reads: tuple[str, ...] = ()  # Pointers to the parts of the output that the rule looks at, to mark on screen.


@dataclass(frozen=True)
class Finding:
    property: Property
    pointer: str = ""
    message: str = ""
    offset: int | None = None  # For a parse error, the index of its character in the raw response.
    # The items that broke a rule, from the record's root. They are no part of the question's name.
    marks: tuple[str, ...] = ()

    def marks_in_output(self) -> list[str]:
        return [mark.removeprefix("/output") for mark in self.marks if mark.startswith("/output/")]

    def place(self) -> str:
        """Where in the output to look."""
        return self.pointer or next(iter(self.marks_in_output()), "")

    def criterion_id(self) -> str:
        return f"{FINDING_PREFIX}{self.property.code}:{self.pointer}"


@dataclass(slots=True)
class Assessment:
    """All that a rubric has to say about one output."""

    findings: list[Finding] = field(default_factory=list)
    fields: dict[str, tuple[int, int]] = field(default_factory=dict)  # Against gold: leaves right, and leaves.
    slices: dict[str, str] = field(default_factory=dict)
    repaired: str | None = None  # By the rubric's function.
    repaired_valid: bool | None = None  # None where there is no repaired copy.
    seen: tuple[tuple[str, str, str], ...] = ()  # What it adds to its run's facts: a kind, a name and a value.


def capped(findings: Iterable[Finding]) -> list[Finding]:
    """At most `MAX_VIOLATIONS`, in their order: one of every code, then the most severe, at varied places."""
    distinct: dict[str, Finding] = {}
    ranks, met = {}, Counter[object]()
    for each in findings:
        code, failure = each.property.code, Failure.of(each)
        if met[failure] < MAX_VIOLATIONS and (name := each.criterion_id()) not in distinct:
            distinct[name] = each
            ranks[name] = met[code] > 0, SEVERITIES.index(each.property.severity), met[failure], met[code]
            met.update([code, failure])
    kept = set(sorted(ranks, key=ranks.__getitem__)[:MAX_VIOLATIONS])
    return [each for name, each in distinct.items() if name in kept]


def stopped(findings: list[Finding]) -> bool:
    return bool(findings) and any(finding.property.layer in STOPPING_LAYERS for finding in findings)


class Failure(NamedTuple):
    """What two findings share when they are the same failure: the code and pointer, list positions aside."""

    code: str
    pointer: str

    @classmethod
    def of(cls, finding: Finding) -> "Failure":
        return cls(finding.property.code, any_position(finding.pointer))

    def among(self, findings: list[Finding]) -> Finding | None:
        return next((finding for finding in findings if Failure.of(finding) == self), None)

    def __str__(self) -> str:
        return f"{self.code} {self.pointer}".strip()
