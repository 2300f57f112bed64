"""The release decision. Thresholds are held against point values, and equal passes."""

import shlex
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from reviewer.measure.differences import z_for
from reviewer.scoring.comparing import Difference, Pair, Side, refuse_unlike, side_named
from reviewer.scoring.criteria import Judged
from reviewer.scoring.frame import Measure, scope_of
from reviewer.sheets import Outputs
from reviewer.trust import NOT_TRUSTED, TRUSTED, trust_in
from rubrics.criteria import name_key
from rubrics.errors import DocketError
from rubrics.filters import Filter
from rubrics.gold import field_pointer
from rubrics.policy import gate_policy, trust_bars
from rubrics.values import Json
from store import counts, splits
from store.database import Connection, Store
from store.selection import Selection

if TYPE_CHECKING:
    from rubrics.rubric import Rubric

SHIP, HOLD, ESCALATE, WARN, PASSED, SKIPPED = "ship", "hold", "escalate", "warn", "passed", "not evaluated"
_ROUNDING = 1e-9


class Reason(NamedTuple):
    level: str
    text: str
    cases: Filter | None = None
    screen: str = "cases"

    def command(self, store: str | None) -> str | None:
        words = ["evaldocket", "review", *(["--store", store] if store else []), "--screen", self.screen]
        return None if self.cases is None else shlex.join([*words, "--filter", str(self.cases)])


@dataclass
class Decision:
    subject: str
    baseline: str | None
    outputs: int
    reasons: list[Reason] = field(default_factory=list)
    holdout: splits.Holdout | None = None

    @property
    def decision(self) -> str:
        return next((level for level in (HOLD, ESCALATE) if self.at(level)), SHIP)

    def at(self, level: str) -> list[Reason]:
        return [reason for reason in self.reasons if reason.level == level]

    def to_json(self, store: str | None) -> dict[str, Json]:
        def said(*levels: str) -> list[str]:
            found = [(reason.text, reason.command(store)) for level in levels for reason in self.at(level)]
            return [f"{text} See: {command}" if command else text for text, command in found]

        details = [{"level": each.level, "text": each.text, "command": each.command(store)} for each in self.reasons]
        listed = {"reasons": said(HOLD, ESCALATE), "warnings": said(WARN), "not_evaluated": said(SKIPPED)}
        return {"decision": self.decision, **listed, "outputs": self.outputs, "details": details}


def gate(store: Store, chosen: Filter, baseline: str | None, rubric: "Rubric | None") -> Decision:
    with store.read() as db:
        chosen = scope_of(db, chosen)
        side = Side(db, " ".join(chosen.values("run")) if not chosen.without("run") else str(chosen), chosen)
        rest = chosen.without("run").without("since").without("until")
        earlier = None if baseline is None else side_named(db, baseline, rest)
        if earlier and earlier.everything.filter == side.everything.filter:
            raise DocketError(f'"{baseline}" is the run that is being gated. Name another with --run or --baseline.')
        refuse_unlike(db, [*filter(None, [earlier]), side])
        judging = _Gate(db, side, rubric.description() if rubric else side.frame.description)
        if rubric and rubric.checks_digest != side.frame.runs[0].checks_digest:
            judging.say(WARN, f"Only the policy of {rubric.path} was used. `evaldocket recheck` applies its checks.")
        judging.judge()
        if earlier is None:
            judging.say(SKIPPED, "Regressions: there is no --baseline.")
        elif len(side.frame):
            judging.against(Pair(earlier, side, (earlier.input_keys(db), side.input_keys(db))))
        return Decision(side.name, baseline, len(side.everything), judging.reasons, splits.holdout(db))


class _Gate:
    def __init__(self, db: Connection, side: Side, description: dict[str, Json]) -> None:
        self._db, self._side, self._frame, self._description = db, side, side.frame, description
        self._policy = gate_policy(description)
        self.reasons: list[Reason] = []

    def say(self, level: str, text: str, cases: Filter | None = None, screen: str = "cases") -> None:
        self.reasons.append(Reason(level, text, cases, screen))

    def judge(self) -> None:
        frame, policy = self._frame, self._policy
        for unfinished in counts.unfinished(self._db, [run.id for run in frame.runs]):
            self.say(ESCALATE, unfinished)
        if not len(frame):
            self.say(ESCALATE, "The run is empty: no output was evaluated.")
            return
        errors = frame.unanswered()
        share, most = errors.figure.value or 0, policy.transport_errors
        if share > most + _ROUNDING:
            self.say(
                ESCALATE,
                f"Transport errors are {_against(share, most)}, over {_percent(most)}.",
                errors.cases(frame.filter),
            )
        if frame.checked:
            self._findings()
        else:
            self.say(SKIPPED, "Properties: the run was not checked with a rubric.")
        if not (frame.checked or policy.criteria):
            self.say(ESCALATE, "Nothing was evaluated. Apply a rubric: `evaldocket recheck --rubric FILE`.")
        self._floor("Validity", frame.validity(), policy.validity)
        self._fields()
        self._criteria()

    def _findings(self) -> None:
        everything = self._side.everything.filter
        critical = everything.plus("severity", "critical")
        checks = [
            (HOLD, critical.plus("is", "confirmed"), "a confirmed critical violation", self._policy.confirmed_critical),
            (
                ESCALATE,
                critical.plus("is", "undecided"),
                "a critical finding that is neither confirmed nor dismissed",
                0,
            ),
            (ESCALATE, everything.plus("code", "CHECK_ERROR"), "a check that itself broke (CHECK_ERROR)", 0),
            (WARN, everything.plus("severity", "minor"), "a minor finding", 0),
        ]
        for level, cases, what, allowed in checks:
            if (count := self._count(cases)) > allowed:
                self.say(level, f"{count:,} {'output has' if count == 1 else 'outputs have'} {what}.", cases)

    def _fields(self) -> None:
        floors = {field_pointer(name): floor for name, floor in self._policy.fields.items()}
        fields, before = (
            {name: each for (kind, name), each in self._side.measures.items() if kind == "field"},
            len(self.reasons),
        )
        for name, measure in fields.items():
            self._floor(
                f"The field {name or '(the whole output)'}",
                measure,
                floors.get(
                    max((each for each in floors if _under(name, each)), key=len, default="?"),
                    self._policy.field_accuracy,
                ),
                quiet=True,
            )
        if not fields:
            self.say(SKIPPED, f"Gold fields: {self._frame.field_accuracy().otherwise}.")
        elif (sound := len(fields) - (len(self.reasons) - before)) > 0:
            self.say(PASSED, f"{sound:,} of {len(fields):,} gold fields reach their floor.")
        for name in (name for name in floors if not any(_under(each, name) for each in fields)):
            self.say(ESCALATE, f"The policy sets a floor for {name}, which was compared with no gold.")

    def _floor(self, name: str, measure: Measure, floor: float, *, quiet: bool = False) -> None:
        if (value := measure.figure.value) is None:
            self.say(SKIPPED, f"{name}: {measure.otherwise}.")
        elif value < floor - _ROUNDING:
            counted = f"{measure.against:,} of {len(measure.rows):,} outputs"
            self.say(
                HOLD,
                f"{name} is {_against(value, floor)}, under {_percent(floor)} ({counted} fall short).",
                measure.cases(self._frame.filter),
            )
        elif not quiet:
            self.say(PASSED, f"{name} is {_against(value, floor)}, which reaches {_percent(floor)}.")

    def _criteria(self) -> None:
        found = {name_key(each.criterion.id): each for each in self._side.criteria}
        for name, floor in self._policy.criteria.items():
            if judged := found.pop(name_key(name), None):
                self._criterion(judged, floor)
            else:
                self.say(ESCALATE, f"The policy gates {name}, which no output here was asked or graded on.")
        for judged in found.values():
            self.say(SKIPPED, f"The criterion {judged.criterion.id}: the rubric's gate.criteria does not name it.")

    def _criterion(self, judged: Judged, floor: float) -> None:
        name, disputed = judged.criterion.id, judged.filter.plus("is", "disputed")
        if count := self._count(disputed):
            self.say(
                ESCALATE, f"{name} has {count:,} open {'dispute' if count == 1 else 'disputes'}.", disputed, "disputes"
            )
        trusted = self._trusted_grader(judged)
        value, how = judged.pass_rate.value, "by people's labels"
        cases = judged.filter.plus("label", judged.criterion.passing, negated=True).plus(
            "is", "unlabelled", negated=True
        )
        if value is None and trusted:
            passes = judged.graders[trusted].passes
            value, how, cases = passes.figure.value, f"by {trusted}", passes.cases(self._frame.filter)
            if 2 * len(passes.rows) < int(self._frame.facts.sound.sum()):
                self.say(ESCALATE, f"{trusted} decided {name} for under half of the valid outputs.", judged.filter)
        if value is None:
            self.say(ESCALATE, f"{name} has no pass rate: {judged.pass_rate.reason}.", judged.filter, "review")
        elif value < floor - _ROUNDING:
            self.say(HOLD, f"{name} passes {_against(value, floor)} {how}, under {_percent(floor)}.", cases)
        else:
            self.say(PASSED, f"{name} passes {_against(value, floor)} {how}, which reaches {_percent(floor)}.")

    def _trusted_grader(self, judged: Judged) -> str | None:
        """Trust is a grader's own, and draws on every run."""
        if not judged.graders:
            return None
        scope = Filter().plus("criterion", judged.filter.values("criterion")[-1])
        outputs = next(Outputs.each(self._db, Selection(self._db, scope, counting=True)))
        bars = trust_bars(self._description, judged.criterion.id)
        found = {grader: trust_in(outputs, grader, bars).conclusion for grader in judged.graders}
        if trusted := next((grader for grader, conclusion in found.items() if conclusion == TRUSTED), None):
            return trusted
        said = [grader + ("" if each == NOT_TRUSTED else f" ({each})") for grader, each in found.items()]
        self.say(
            ESCALATE, f"The grader of {judged.criterion.id} is not trusted: {', '.join(said)}.", scope, "calibration"
        )
        return None

    def against(self, pair: Pair) -> None:
        if not len(pair.before.frame):
            self.say(ESCALATE, "The baseline is empty, so nothing was compared.")
            return
        keys, policy = pair.shared_measures(), self._policy
        for warning in pair.warnings:
            self.say(WARN, warning)
        if not pair.paired:
            self.say(WARN, "The runs have different inputs, so they were compared unpaired.")
        if ("score", "validity") in keys:
            validity = pair.difference(("score", "validity"))
            if (fall := -(validity.change.value or 0)) > policy.validity_drop + _ROUNDING:
                self.say(
                    HOLD,
                    f"Validity fell by {100 * fall:.3g} points, more than {100 * policy.validity_drop:g}.",
                    validity.filters[0],
                )
        if (key := ("property", "UNEXPECTED_PROPERTY")) in keys and (
            (extra := pair.difference(key)).change.value or 0
        ) > 0:
            self.say(WARN, f"Extra fields rose {_from_to(extra)}.", extra.filters[0])
        tested = self._tested(pair)
        for each in (each for each in tested if each.verdict == "worse"):
            self.say(
                HOLD, f"Regression: {each.name} went {_from_to(each)}{' failing' * each.of_failures}.", each.filters[0]
            )
        if unsure := [each for each in tested if not each.verdict and each.worst > policy.margin]:
            names = ", ".join(each.name for each in unsure[:5]) + f" and {len(unsure) - 5} more" * (len(unsure) > 5)
            self.say(
                WARN,
                f"Inconclusive: a loss of over {100 * policy.margin:g} points is not ruled out for {names}.",
                unsure[0].filters[0],
            )
        if not tested:
            self.say(SKIPPED, "Regressions: the runs have no field, failing property or gated criterion in common.")
        elif not any(each.verdict == "worse" for each in tested):
            self.say(PASSED, f"No regression is supported, of {len(tested):,} tested.")

    def _tested(self, pair: Pair) -> list[Difference]:
        gated = [
            each for each in self._side.criteria if name_key(each.criterion.id) in map(name_key, self._policy.criteria)
        ]
        names = {
            measure.name
            for each in gated
            for measure in (each.labels, *(g.passes for g in each.graders.values()))
            if measure
        }
        keys = [
            (kind, name)
            for kind, name in pair.shared_measures()
            if kind == "field"
            or (kind == "property" and self._frame.properties[name].severity != "minor")
            or (kind == "criterion" and name in names)
        ]
        estimated = [(a, b) for a, b in pair.estimated() if any(b is each for each in gated)]
        z = z_for(len(keys) + len(estimated))
        return [*(pair.difference(key, z) for key in keys), *(pair.of_estimates(a, b, z) for a, b in estimated)]

    def _count(self, cases: Filter) -> int:
        return Selection(self._db, cases, counting=True).count(self._db)


def _under(pointer: str, other: str) -> bool:
    return f"{pointer}/".startswith(f"{other}/")


def _percent(share: float) -> str:
    return f"{100 * share:g}%"


def _against(value: float, bar: float) -> str:
    """With as many decimals as it takes to tell the two apart."""
    apart = (n for n in range(1, 7) if f"{value:.{n}%}" != f"{bar:.{n}%}")
    return f"{value:.{next(apart, 1)}%}"


def _from_to(each: Difference) -> str:
    return f"from {each.before.value:.1%} to {each.after.value:.1%}"
