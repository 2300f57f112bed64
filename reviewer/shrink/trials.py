"""One failure's trials: calls to the target, through the store's cache."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from evaldocket.graders.as_property import Judged, showing
from evaldocket.importer.shrinks import Domain
from evaldocket.rubrics.attachments import found_in
from evaldocket.rubrics.case_files import among
from evaldocket.rubrics.checks.findings import STOPPING_LAYERS, Failure, Finding, Property
from evaldocket.rubrics.checks.gold import GOLD_CODES
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.rubric import Rubric
from evaldocket.rubrics.values import MISSING, Json, as_text, at, digest, steps
from evaldocket.rubrics.wording import brief
from evaldocket.runner.targets import Reply, Target
from evaldocket.runner.targets.target import crash_kind, gold_in
from evaldocket.shrink.explain import Explainer
from evaldocket.shrink.search import FRESH_CALLS, FRESH_HITS, OutOfBudgetError, Search, Step
from evaldocket.store import calls, case_files, catalog, redaction, shrinks
from evaldocket.store.database import Store
from evaldocket.store.queries.samples import UNSHRINKABLE


def obstacle(rule: Property, findings: list[Finding]) -> Finding | None:
    """The finding that leaves it unknown whether the rule holds."""
    early = rule.layer in STOPPING_LAYERS
    before = STOPPING_LAYERS[: STOPPING_LAYERS.index(rule.layer)] if early else STOPPING_LAYERS
    unsure = ("TRANSPORT_ERROR",) if early else ("CHECK_ERROR",)
    return next((each for each in findings if each.property.layer in before or each.property.code in unsure), None)


BUDGET = 200  # Calls for one failure, where no budget is named.


@dataclass(frozen=True)
class ShrinkContext:
    """What it takes to try an input."""

    store: Store
    rubric: Rubric
    target: Target
    fresh_after: int | None = None  # To bypass the cache: the last trial that is not to be used.
    reference: Target | None = None  # It gives the gold of an input that has been cut.

    def __post_init__(self) -> None:
        if isinstance(self.rubric, Judged):
            self.rubric.grader.identify(self.store, "shrink", None)

    def begin(self, job: str) -> None:
        """From now on, the stored trials that still hold are reused."""
        for target in (self.target, self.reference):
            if target and target.revision:
                target.revision.begin(self.store, target.version, job)

    def finish(self) -> None:
        for target in (self.target, self.reference):
            if target and target.revision:
                target.revision.finish()

    @property
    def versions(self) -> dict[str, Json]:
        target = f"{self.target.name}@{self.target.version}"
        grader = {"grader": self.rubric.grader.name} if isinstance(self.rubric, Judged) else {}
        revision = {"revision": self.target.key} if self.target.revision else {}
        return {"target": target, "rubric": self.rubric.digest, "checks": self.rubric.checks_digest} | grader | revision


@dataclass
class TrialRunner:
    """Tries inputs for one failure, and records each as a step of its shrink."""

    shrink_context: ShrinkContext
    shrink_id: int
    record: Record  # The original.
    failure: Failure
    pins: Sequence[str] = ()
    budget: int = BUDGET
    on_call: Callable[["TrialRunner"], object] = lambda runner: None
    calls: int = 0  # Paid for now; those from the cache are free.
    last_error: str = ""
    unchecked: list[str] = field(default_factory=list)  # For each replay that never reached the check, what stopped it.
    met: dict[Failure, tuple[Json, int, list[Finding]]] = field(default_factory=dict)  # Input, trial and findings.

    def __post_init__(self) -> None:
        rubric = self.shrink_context.rubric
        if self.failure.code not in rubric.properties:
            raise DocketError(f"{rubric.path} has no property {self.failure.code}. Name the rubric that found it.")
        if self.failure.code in GOLD_CODES and self.shrink_context.reference is None:
            raise DocketError(UNSHRINKABLE[self.failure.code])
        if missing := [
            pin for pin in self.pins if not pin.startswith("/") or at(self.record.input, steps(pin)) is MISSING
        ]:
            raise DocketError(
                f'"{missing[0]}" is no pointer into the input of {self.record.id}. Write one like /message.'
            )
        if rubric.redact:
            with self.shrink_context.store.write() as db:
                redaction.extend(db, catalog.find_run(db, self.record.run).id, rubric.redact)
        self.domain = Domain(rubric, self.failure.code, self.record.input, self.record.intended_valid, self.pins)
        self.search = Search(self, self.record.input, rubric.input_schema)
        self._files = case_files.of(self.shrink_context.store, self.record)
        self._named = {name for _, name in found_in(self.record.input)}
        self._checks = showing(rubric, self._files)
        self._ids: dict[Step, int] = {}
        self._crash: tuple[str, str] | None = None

    def shrink(self, *, even_noise: bool = True) -> Step:
        """Replay, and shrink what reproduces inside the domain. Otherwise the result is the original."""
        root, rubric = self.search.root, self.shrink_context.rubric
        if not self.domain.objections(root.input):
            confirmed = self.search.replay(rubric.replay[rubric.properties[self.failure.code].severity])
            if self.last_error and not root.fresh:
                raise DocketError(
                    f"{self.shrink_context.target.name} gave only errors for {self.record.id}: {self.last_error}"
                )
            with self.shrink_context.store.write() as db:
                shrinks.set_confirmed(db, self.shrink_id, confirmed)
        self.search.noise &= not even_noise
        if self.search.noise:
            return root
        result = self.search.shrink() if any(root.fresh) else root
        if root.fresh and not any(root.fresh):  # Not reproduced: there is nothing for a reviewer to judge.
            return result
        result_id = self._id(result)
        with self.shrink_context.store.write() as db:
            shrinks.finish(db, self.shrink_id, result_id)
        return result

    def explain(self, others: list[Json]) -> tuple[dict[str, str], list[str]] | None:
        """What matters in the result, and the cause's terms. None where it does not reproduce, or the calls ran out."""
        search, met = self.search, dict(self.met)
        if search.noise or search.exhausted or not search.best.stable:
            return None
        explainer = Explainer(
            search.value, self.record.input, self.shrink_context.rubric.input_schema, search.allows, self._vary
        )
        try:
            terms = explainer.terms(others)
            return explainer.matters, terms
        except OutOfBudgetError:
            search.exhausted = True
            return None
        finally:
            self.met = met  # A variant is no smaller, so what else it shows is not worth a reviewer's time.

    def _vary(self, candidate: Json, how: str) -> bool | None:
        """A request that has been made valid cannot be wrongly accepted, so what made it invalid is needed."""
        return False if self.domain.fixed(candidate) else self.search.vary(candidate, how)

    def replay(self, step_id: int, input: Json) -> list[bool]:
        """New calls on a stored step, whatever the cache holds."""
        step = Step(input)
        self._ids[step] = step_id
        with self.shrink_context.store.write() as db:
            first = calls.unused_number(db, self._cached_under(self.shrink_context.target, input), digest(input))
            shrinks.set_domain(db, step_id, self.domain.verdict(input))
        outcomes = [self.fails(step, first + n, fresh=True) for n in range(FRESH_CALLS)]
        if all(outcome is None for outcome in outcomes):
            raise DocketError(f"{self.shrink_context.target.name} gave only errors: {self.last_error}")
        return [outcome for outcome in outcomes if outcome is not None]

    def try_edit(self, parent_id: int, input: Json) -> tuple[int, list[bool]]:
        """Add an input that a reviewer wrote as a step. If it reproduces, it is the shrink's result."""
        with self.shrink_context.store.write() as db:
            input = shrinks.edited(db, self.shrink_id, input)  # What is tried is what is stored.
            step_id = shrinks.save_step(
                db, self.shrink_id, parent_id, input, shrinks.EDITED, self.domain.verdict(input)
            )
        outcomes = self.replay(step_id, input)
        if sum(outcomes) >= FRESH_HITS:
            with self.shrink_context.store.write() as db:
                shrinks.set_accepted(db, step_id, True)
                shrinks.finish(db, self.shrink_id, step_id)
        return step_id, outcomes

    def admit(self, candidate: Json) -> Json:
        if not {name for _, name in found_in(candidate)} <= self._named:
            raise LookupError("it names the attachment of another case")
        return self.domain.admit(candidate)

    def fails(self, step: Step, number: int, *, fresh: bool) -> bool | None:
        if (gold := self._gold(step.input, fresh)) is MISSING:
            return None
        trial_id, reply = self._trial(self.shrink_context.target, step.input, number, fresh)
        findings, hit = [], None
        if reply.stop == "error":
            self.last_error = reply.error or reply.text
        else:
            findings = self._checks.check(reply.record(replace(self.record, input=step.input, gold=gold)))
            hit = self.failure.among(findings) is not None and (reply.stop != "crash" or self._is_same_crash(reply))
            rule = self.shrink_context.rubric.properties[self.failure.code]
            if step is self.search.root and not hit and (stop := obstacle(rule, findings)):
                self.unchecked.append(str(Failure.of(stop)))
        for other in map(Failure.of, findings):
            astray = self.record.intended_valid and self.shrink_context.rubric.outside_domain(step.input, other.code)
            if other != self.failure and other.code not in UNSHRINKABLE and not astray:
                self.met.setdefault(other, (step.input, trial_id, findings))
        step_id = self._id(step)
        with self.shrink_context.store.write(durable=False) as db:  # The trial is on disk, and this follows from it.
            shrinks.save_outcome(db, step_id, trial_id, hit, findings, fresh=fresh)
        self.on_call(self)
        return hit

    def _is_same_crash(self, reply: Reply) -> bool:
        """Of the original's class, and raised where the first such was: the code may have moved since the run."""
        kind, place = crash_kind(reply.error)
        if self.record.stop == "crash" and kind != crash_kind(as_text(self.record.output))[0]:
            return False
        self._crash = self._crash or (kind, place)
        return self._crash == (kind, place)

    def decided(self, step: Step) -> None:
        step_id = self._id(step)
        with self.shrink_context.store.write(durable=False) as db:
            shrinks.set_accepted(db, step_id, step.accepted)

    def _gold(self, input: Json, fresh: bool) -> Json:
        """None where the failure needs none, and MISSING where the reference has no answer."""
        if (reference := self.shrink_context.reference) is None or self.failure.code not in GOLD_CODES:
            return None
        _, reply = self._trial(reference, input, 0, fresh)
        if (gold := gold_in(reply, free_text=self.shrink_context.rubric.output_schema is None)) is MISSING:
            self.last_error = f"its reference, {reference.name}, gave no gold: {reply.error or brief(reply.text)}"
        return gold

    def _cached_under(self, target: Target, input: Json) -> str:
        """A name that is plain data here may be an attachment in another case, which then gets another reply."""
        return target.key + " without files" * any(name not in self._files for _, name in found_in(input))

    def _trial(self, target: Target, input: Json, number: int, fresh: bool) -> tuple[int, Reply]:
        store, key, version = self.shrink_context.store, digest(input), self._cached_under(target, input)
        with store.read() as db:
            if cached := calls.find(db, version, key, number, self.shrink_context.fresh_after or 0):
                return cached[0], Reply.from_json(cached[1])
        # Cuts leave a few calls for the final check: a result that was never checked is worth nothing.
        if self.calls + (0 if fresh else FRESH_CALLS if self.budget > 25 else FRESH_HITS) >= self.budget:
            raise OutOfBudgetError
        reply = target.call(input, among(self._files, input))
        self.calls += 1
        with store.write() as db:
            return calls.add(db, version, key, None if reply.stop == "error" else number, reply.to_json()), reply

    def _id(self, step: Step) -> int:
        if step not in self._ids:
            parent_id = self._id(step.parent) if step.parent else None
            with self.shrink_context.store.write(durable=False) as db:
                domain = self.domain.verdict(step.input)
                self._ids[step] = shrinks.save_step(db, self.shrink_id, parent_id, step.input, step.cut, domain)
        return self._ids[step]
