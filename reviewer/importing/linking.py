"""Turning records with `shrunk_from` into shrinks that are reviewed like our own."""

from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING

from evaldocket.formats.fields import record_from
from evaldocket.importing.domain import Domain
from evaldocket.rubrics.checks.findings import Failure, Finding, Property
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import MISSING, Json, as_text, digest, pack, pointer, walk
from evaldocket.rubrics.wording import brief
from evaldocket.store.engine.database import Connection
from evaldocket.store.intake import imported_steps
from evaldocket.store.queries import cases
from evaldocket.store.trials import cache, lineages
from evaldocket.store.trials.lineages import IMPORTED, UNDECLARED

if TYPE_CHECKING:
    from evaldocket.rubrics.contract.rubric import Rubric

# For a lineage whose original has no finding: what failed is known only to the tool that shrank it.
REPORTED = Property("REPORTED_FAILURE", "invariant", "major", "", "The tool that shrank this case saw it fail.")


def link_lineages(db: Connection, run_id: int, rubric: "Rubric | None", *, again: bool = False) -> list[str]:
    """Build the shrinks that have new steps, or `again` all of them. Returns the ids whose parents are missing."""
    children = defaultdict(list)
    for step_id, output_id, written in imported_steps.of_run(db, run_id):
        record = record_from(written)
        children[record.shrunk_from or ""].append((step_id, output_id, record))
    for name, output_id in imported_steps.roots(db, run_id, list(children)).items():
        below = children.pop(name, [])
        for _, _, record in below:  # The list grows as it is walked.
            below += children.pop(record.id or "", [])
        if again or any(attached is None for _, attached, _ in below):
            _build(db, output_id, [record for _, _, record in below], rubric)
            imported_steps.attach(db, [step_id for step_id, _, _ in below], output_id)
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
    shrink_id = lineages.begin(db, output_id, case.record.id or "", failure, finding.property, IMPORTED, {})
    lineages.set_versions(db, shrink_id, versions | ({"inferred": True} if inferred else {}))
    inputs = {record.id: record.input for record in reversed(records)}
    step_ids: dict[str | None, int] = {}
    parents = {record.shrunk_from for record in below}
    ends = []
    for record, findings in zip(records, found, strict=True):
        parent = None if record is case.record else step_ids[record.shrunk_from]
        domain = _domain(rubric, failure.code, case.record, record)
        step_id = lineages.save_step(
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
        lineages.set_domain(db, step_id, domain)
        lineages.set_accepted(db, step_id, (hit and not inferred) or record.id in parents or "result" in _told(record))
        if parent:
            # Where the other tool ended is what gets reviewed, even if our checks say that it lost the failure.
            ends.append(
                (0 if "result" in _told(record) else len(pack(record.input)), record.id in parents, -step_id, hit)
            )
    failing_leaves = [end for end in ends if end[3] and not end[1]]
    lineages.finish(db, shrink_id, -min(failing_leaves or [end for end in ends if not end[1]] or ends)[2])


def _cut(before: Json, after: Json) -> str:
    """Which leaves went or changed. The tool that made the cut does not say."""
    old, new = (
        {pointer(path): item for path, item in walk(each) if not isinstance(item, dict | list)}
        for each in (before, after)
    )
    said = [f"set {at or 'the input'} to {brief(item, 20)}" for at, item in new.items() if old.get(at, MISSING) != item]
    said += [f"drop {at}" for at in old if at not in new]
    return ", ".join(said[:2]) + f" and {len(said) - 2} more" * (len(said) > 2) or "no leaf changed"


def _told(record: Record) -> dict[str, Json]:
    """What the other tool said of a step: `inferred`, `failed`, its `reason`, and which is the `result`."""
    return record.provenance if isinstance(record.provenance, dict) and "inferred" in record.provenance else {}


def _record_trial(db: Connection, step_id: int, record: Record, hit: bool, findings: list[Finding]) -> None:
    source, key = f"imported:{record.run}:{record.id}", digest(record.input)
    stored = cache.find(db, source, key, record.attempt % 2**31)
    trial_id = (
        stored[0] if stored else cache.add(db, source, key, record.attempt % 2**31, {"text": as_text(record.output)})
    )
    lineages.save_outcome(db, step_id, trial_id, None if record.stop == "error" else hit, findings, fresh=False)


def _domain(rubric: "Rubric | None", code: str, original: Record, record: Record) -> tuple[str, str]:
    if rubric is None:
        return UNDECLARED, ""
    return Domain(rubric, code, original.input, original.intended_valid).verdict(record.input)
