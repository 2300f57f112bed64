"""Records with `shrunk_from` as shrinks to review, and the inputs that a shrink may move to."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from evaldocket.formats.fields import record_from
from evaldocket.rubrics.checks.expressions import RuleError
from evaldocket.rubrics.checks.findings import Failure, Finding, Property
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import (
    MISSING,
    Json,
    any_position,
    as_text,
    at,
    canonical,
    digest,
    pack,
    steps,
    walk,
)
from evaldocket.rubrics.wording import brief, place_name
from evaldocket.store import calls, shrinks
from evaldocket.store.database import Connection
from evaldocket.store.queries import cases
from evaldocket.store.shrinks import IMPORTED, INSIDE, OUTSIDE, UNDECLARED

if TYPE_CHECKING:
    from evaldocket.rubrics.rubric import Rubric


# Which inputs a shrink may move to. Outside them a failure no longer means what it did.

_FIXED = "it is a valid request, and the original was invalid on purpose"


@dataclass(frozen=True)
class Domain:
    """The inputs that a rubric allows: its input schema and its preconditions."""

    rubric: "Rubric"
    code: str
    original: Json
    intended_valid: bool = True
    pins: Sequence[str] = ()

    def admit(self, candidate: Json) -> Json:
        """The candidate, normalised. Raises `LookupError` where no call should be spent on it."""
        try:
            candidate = self.rubric.normalise(candidate)
        except RuleError as error:
            raise LookupError("normalise") from error
        if self.objections(candidate) or any(
            _pinned(candidate, pin) != _pinned(self.original, pin) for pin in self.pins
        ):
            raise LookupError("outside")
        return candidate

    def objections(self, candidate: Json) -> list[str]:
        reasons = self.rubric.outside_domain(candidate, self.code)
        if self.intended_valid:
            return reasons
        # A request that is invalid on purpose must stay so, and in no new way.
        allowed = set(map(_kind, self.rubric.outside_domain(self.original, self.code)))
        if allowed and not reasons:
            return [_FIXED]
        return [reason for reason in reasons if _kind(reason) not in allowed]

    def fixed(self, candidate: Json) -> bool:
        return not self.intended_valid and self.objections(candidate) == [_FIXED]

    def verdict(self, candidate: Json) -> tuple[str, str]:
        """The domain check as a reviewer sees it, and why."""
        if objections := self.objections(candidate):
            return OUTSIDE, "; ".join(objections[:3])
        remark = "" if self.intended_valid else "invalid on purpose, like the original"
        return (INSIDE if self.rubric.declares_domain(self.code) else UNDECLARED), remark


def _pinned(value: Json, pin: str) -> str | None:
    return None if (found := at(value, steps(pin))) is MISSING else canonical(found)


def _kind(reason: str) -> str:
    """A reason without the values that it quotes. A missing or extra field keeps its name, which is in its pointer."""
    return any_position(reason.split("` ")[0].split(": ")[0])


# For a lineage whose original has no finding: what failed is known only to the tool that shrank it.
REPORTED = Property("REPORTED_FAILURE", "invariant", "major", "", "The tool that shrank this case saw it fail.")


def link_lineages(db: Connection, run_id: int, rubric: "Rubric | None", *, again: bool = False) -> list[str]:
    """Build the shrinks that have new steps, or `again` all of them. Returns the ids whose parents are missing."""
    children = defaultdict(list)
    for step_id, output_id, written in shrinks.of_run(db, run_id):
        record = record_from(written)
        children[record.shrunk_from or ""].append((step_id, output_id, record))
    for name, output_id in shrinks.roots(db, run_id, list(children)).items():
        below = children.pop(name, [])
        for _, _, record in below:  # The list grows as it is walked.
            below += children.pop(record.id or "", [])
        if again or any(attached is None for _, attached, _ in below):
            _build(db, output_id, [record for _, _, record in below], rubric)
            shrinks.attach(db, [step_id for step_id, _, _ in below], output_id)
    return [record.id or "" for orphans in children.values() for _, _, record in orphans]


def _build(db: Connection, output_id: int, below: list[Record], rubric: "Rubric | None") -> None:
    (case,) = cases.load(db, [output_id])
    if case.purged:
        return
    records = [case.record, *below]
    found = [case.findings, *(rubric.check(record) if rubric else [] for record in below)]
    # The failure that the lineage is about is the one that lasts longest down it.
    followed = max(case.findings, key=lambda f: sum(bool(Failure.of(f).among(each)) for each in found), default=None)
    if inferred := _told(case.record).get("inferred"):  # The other tool's test, and not our checks, says what fails.
        followed = None
    finding = followed or Finding(replace(REPORTED, says=as_text(_told(case.record).get("reason") or REPORTED.says)))
    failure = Failure.of(finding)
    versions: dict[str, Json] = {"rubric": rubric.digest, "checks": rubric.checks_digest} if rubric else {}
    shrink_id = shrinks.begin(db, output_id, case.record.id or "", failure, finding.property, IMPORTED, {})
    shrinks.set_versions(db, shrink_id, versions | ({"inferred": True} if inferred else {}))
    inputs = {record.id: record.input for record in reversed(records)}
    step_ids: dict[str | None, int] = {}
    parents = {record.shrunk_from for record in below}
    ends = []
    for record, findings in zip(records, found, strict=True):
        parent = None if record is case.record else step_ids[record.shrunk_from]
        domain = _domain(rubric, failure.code, case.record, record)
        step_id = shrinks.save_step(
            db,
            shrink_id,
            parent,
            record.input,
            _cut(inputs[record.shrunk_from], record.input) if parent else "",
            domain,
        )
        step_ids.setdefault(record.id, step_id)
        hit = failure.among(findings) is not None if followed else _told(record).get("failed") is not False
        _record_trial(db, step_id, record, hit, findings)
        shrinks.set_domain(db, step_id, domain)
        shrinks.set_accepted(db, step_id, (hit and not inferred) or record.id in parents or "result" in _told(record))
        if parent:
            # Where the other tool ended is what gets reviewed, even if our checks say that it lost the failure.
            ends.append(
                (0 if "result" in _told(record) else len(pack(record.input)), record.id in parents, -step_id, hit)
            )
    failing_leaves = [end for end in ends if end[3] and not end[1]]
    shrinks.finish(db, shrink_id, -min(failing_leaves or [end for end in ends if not end[1]] or ends)[2])


def _cut(before: Json, after: Json) -> str:
    """Which leaves went or changed. The tool that made the cut does not say."""
    old, new = (
        {tuple(path): item for path, item in walk(each) if not isinstance(item, dict | list)}
        for each in (before, after)
    )
    said = [
        f"changed {place_name(at)} to {brief(item, 20)}" for at, item in new.items() if old.get(at, MISSING) != item
    ]
    said += [f"removed {place_name(at)}" for at in old if at not in new]
    text = ", ".join(said[:2]) + f" and {len(said) - 2} more" * (len(said) > 2) or "changed no value"
    return text[0].upper() + text[1:]


def _told(record: Record) -> dict[str, Json]:
    """What the other tool said of a step: `inferred`, `failed`, its `reason`, and which is the `result`."""
    return record.provenance if isinstance(record.provenance, dict) and "inferred" in record.provenance else {}


def _record_trial(db: Connection, step_id: int, record: Record, hit: bool, findings: list[Finding]) -> None:
    source, key = f"imported:{record.run}:{record.id}", digest(record.input)
    stored = calls.find(db, source, key, record.attempt % 2**31)
    trial_id = (
        stored[0] if stored else calls.add(db, source, key, record.attempt % 2**31, {"text": as_text(record.output)})
    )
    shrinks.save_outcome(db, step_id, trial_id, None if record.stop == "error" else hit, findings, fresh=False)


def _domain(rubric: "Rubric | None", code: str, original: Record, record: Record) -> tuple[str, str]:
    if rubric is None:
        return UNDECLARED, ""
    return Domain(rubric, code, original.input, original.intended_valid).verdict(record.input)
