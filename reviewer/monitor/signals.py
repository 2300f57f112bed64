"""Which rates are watched, what each output adds to them, and the filter that opens their cases."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Literal, NamedTuple

from evaldocket.rubrics import shapes
from evaldocket.rubrics.checks.findings import STOPPING_LAYERS
from evaldocket.rubrics.criteria import ABSTAIN, ERROR, Criterion
from evaldocket.rubrics.filters import ANY, Filter
from evaldocket.rubrics.policy import alert_policy, properties_in
from evaldocket.rubrics.redacted_checks import GOLD, SCHEMA, checks_in
from evaldocket.rubrics.values import Json, digest
from evaldocket.store.signals import Outcome, Seen

Kind = Literal[
    "validity", "finding", "extra_fields", "refusal", "truncated", "null", "empty", "missing", "share", "accuracy",
    "grade", "grader", "silence",
]  # fmt: skip
RISE, FALL, FAIL = "rise", "fall", "fail"
_OF_STOPS = {"REFUSAL": "refusal", "TRUNCATED": "truncated"}
_TOO_WIDE = "too wide"  # Among the counts of an hour in which outputs or their gold had more fields than are watched.


class Signal(NamedTuple):
    """A rate that should not rise."""

    kind: Kind
    pointer: str | None = None
    name: str = ""  # A finding's code, an enum's value, a criterion, or a source.
    grader: str = ""
    way: str = ""  # Whether a share rises or falls; whether a grader fails outputs or abstains.
    version: str = ""  # Of its check. Another version is another signal, with a reference of its own.

    @property
    def falls(self) -> bool:
        """People read it as one less that rate, which should not fall."""
        return self.kind in ("validity", "accuracy") or self.way == FALL


class Watched(NamedTuple):
    """How a signal is counted."""

    signal: Signal
    among: str  # The outputs that it is measured on,
    key: str  # and of those, the ones that count; for a falling share, that do not.
    cases: Filter


class Counts(NamedTuple):
    """Of one run in one hour. A family counts once."""

    basis: str  # The plan that it was counted by.
    n: dict[str, float]
    k: dict[str, float]
    last: float  # The time of the last output.
    critical: dict[str, float]  # By code, the time of the first such finding.

    def of(self, watched: Watched) -> tuple[float, float]:
        k, n = self.k.get(watched.key, 0.0), self.n.get(watched.among, 0.0)
        return (max(n - k, 0.0) if watched.signal.way == FALL else k), n


def _version(check: Json) -> str:
    return digest(check).hex()[:8]


class Plan:
    """The signals of the runs that have one rubric. Without a schema, the `usual` keys stand in for its fields."""

    def __init__(self, description: dict[str, Json], usual: frozenset[str], criteria: Mapping[int, Criterion]) -> None:
        self.policy, self.shaper = alert_policy(description), shapes.Shaper(description)
        self._usual, self._criteria = frozenset() if self.shaper.has_schema else usual, criteria
        self._checks, self._rules = checks_in(description), properties_in(description)
        self.basis = _version([description, sorted(self._usual)])
        self._fixed = [each for each in self._signals(description) if not self._ignores(each.signal.pointer)]
        self._enums = {each.key: each.among for each in self._fixed if each.signal.kind == "share"}
        self._found: dict[str, Watched] = {}  # Those of gold and graders, which only outputs tell of.
        self.values = lru_cache(maxsize=2048)(self._values)

    def watched(self, counts: Counts) -> list[Watched]:
        for among in counts.n:
            if "\t" in among and among not in self._found:
                self._found[among] = self._told_of(among)
        return self._fixed + [self._found[among] for among in counts.n if "\t" in among]

    @property
    def signals(self) -> list[Watched]:
        return [*self._fixed, *self._found.values()]

    def count(self, outputs: list[Seen]) -> Counts:
        families, critical = defaultdict(list), dict[str, float]()
        for each in outputs:
            families[each.family].append(each.outcome)
            for code, severity in each.outcome.findings:
                if severity == "critical":
                    critical[code] = min(each.moment, critical.get(code, each.moment))
        n, k = defaultdict[str, float](float), defaultdict[str, float](float)
        for outcomes, alike in Counter(map(tuple, families.values())).items():
            members = [self.values(outcome) for outcome in outcomes]
            sizes = Counter(among for member in members for among in member)
            for among in sizes:
                n[among] += alike
            for among, values in (item for member in members for item in member.items()):
                for key, value in values.items():
                    k[key] += alike * value / sizes[among]
        of_gold = sorted((each for each in n if each.startswith("accuracy\t")), key=lambda each: (-n[each], each))
        if dropped := of_gold[shapes.MOST_FIELDS :]:
            n[_TOO_WIDE] = n[dropped[0]]
        kept = {each: n[each] for each in sorted(n.keys() - dropped)}
        counted = {key: round(value, 6) for key, value in k.items() if value and ("\t" not in key or key in kept)}
        return Counts(self.basis, kept, counted, max(o.moment for o in outputs), critical)

    def leaves_fields_out(self, counts: Counts) -> bool:
        return _TOO_WIDE in counts.n or self.shaper.leaves_fields_out

    def _ignores(self, pointer: str | None) -> bool:
        return pointer is not None and shapes.is_ignored(pointer, self.shaper.ignored)

    def _among(self, code: str) -> str:
        """The outputs that reached its layer. A critical rule on the steps is checked whatever became of the reply."""
        rule = self._rules.get(code)
        if rule is None or code == "TRANSPORT_ERROR" or rule.severity == "critical":
            return "all"
        return "answered" if rule.layer in (*STOPPING_LAYERS, "check") else "gold" if rule.layer == "gold" else "valid"

    def _signals(self, description: dict[str, Json]) -> Iterator[Watched]:
        every, has_schema = Filter(), self.shaper.has_schema
        schema = _version(self._checks[SCHEMA] if has_schema else bool(self._usual))
        invalid = Filter.parse("-is:unanswered -is:json" if self._usual else "is:invalid")
        yield Watched(Signal("validity", version=schema), "known", "invalid", invalid)
        yield Watched(Signal("refusal"), "answered", "refusal", every.plus("is", "refused"))
        yield Watched(Signal("truncated"), "answered", "truncated", every.plus("is", "truncated"))
        for code, rule in self._rules.items():
            of_schema = rule.layer in ("parse", "schema")
            possible = has_schema if of_schema else bool(description) or rule.layer == "transport"
            if possible and (code not in _OF_STOPS or rule.severity == "critical"):
                check = self._checks.get(SCHEMA if of_schema else GOLD if rule.layer == "gold" else code)
                signal = Signal("finding", name=code, version=_version([check, self._among(code)]))
                yield Watched(signal, self._among(code), f"code {code}", every.plus("code", code))
        if fields := self.shaper.fields if has_schema else sorted(self._usual):
            extra = Signal("extra_fields", version=_version([schema, self.shaper.ignored]))
            yield Watched(extra, "parsed", shapes.EXTRA, every.plus(shapes.EXTRA, ANY))
        for pointer in fields:
            kinds: tuple[Kind, ...] = ("null", "empty") if pointer.endswith("/*") else ("null", "empty", "missing")
            for kind in kinds:
                yield Watched(Signal(kind, pointer), "parsed", f"{kind} {pointer}", every.plus(kind, pointer))
        for pointer, values in self.shaper.enums.items():
            for value, way in ((value, way) for value in values for way in (RISE, FALL)):
                signal = Signal("share", pointer, value, way=way, version=_version(sorted(values)))
                cases = every.plus(shapes.VALUE, f"{pointer}={value}", negated=way == FALL)
                cases = cases.plus("is", "json" if way == FALL else None)
                yield Watched(signal, f"enum {pointer}", f"{shapes.VALUE} {pointer}={value}", cases)

    def _told_of(self, among: str) -> Watched:
        way, _, rest = among.partition("\t")
        if way == "accuracy":
            signal = Signal("accuracy", rest, version=_version(self._checks[GOLD]))
            return Watched(signal, among, among, Filter().plus("wrong", rest or ANY))
        criterion_id, _, grader = rest.partition("\t")
        asked = self._criteria[int(criterion_id)]
        cases = Filter().plus("criterion", asked.id).plus("grader", grader)
        failing = [option for option in asked.options if option != asked.passing]
        if way == ABSTAIN or len(failing) == 1:
            cases = cases.plus("grade", way if way == ABSTAIN else failing[0])
        else:
            for verdict in (asked.passing, ABSTAIN, ERROR):
                cases = cases.plus("grade", verdict, negated=True)
        return Watched(Signal("grade", None, asked.id, grader, way, asked.version), among, among, cases)

    def _values(self, outcome: Outcome) -> dict[str, dict[str, float]]:
        """For each kind of output that it is among, what it adds to the counts."""
        stop, shape = outcome.stop, outcome.shape
        is_valid = outcome.sound and not stop
        groups = {"all": True, "answered": stop != "error", "valid": outcome.sound, "gold": bool(outcome.fields)}
        found: dict[str, dict[str, float]] = {among: {} for among, holds in groups.items() if holds}
        if stop != "error" and not (self._usual and shape is None):
            found["known"] = {"invalid": not (shape if self._usual else is_valid)}
        if stop in _OF_STOPS.values():
            found["answered"][str(stop)] = 1
        for code, _ in outcome.findings:
            found.get(self._among(code), {})[f"code {code}"] = 1
        if shape:
            if shapes.has_too_many_keys(shape):
                found[_TOO_WIDE] = {}
            for mark in shapes.against(shape, self._usual):
                found.setdefault(self._enums.get(mark, "parsed"), {})[mark] = 1
        own = [(f"accuracy\t{field}", wrong) for field, wrong in outcome.fields if not self._ignores(field)]
        found |= {key: {key: value} for key, value in (*own, *self._of_grades(outcome.grades))}
        return found

    def _of_grades(self, grades: Iterable[tuple[int, str, str]]) -> Iterator[tuple[str, float]]:
        """An error is no answer, and an abstention no fail."""
        for criterion_id, grader, verdict in grades:
            if verdict != ERROR and (asked := self._criteria.get(criterion_id)):
                yield f"{ABSTAIN}\t{criterion_id}\t{grader}", verdict == ABSTAIN
                if verdict != ABSTAIN and asked.passing:
                    yield f"{FAIL}\t{criterion_id}\t{grader}", verdict != asked.passing
