"""Checking a redacted output again. Its raw text is gone, so what an unchanged check said of that text stands."""

import re
from dataclasses import replace

from evaldocket.rubrics.checks.findings import STOPPING_LAYERS, Assessment, Finding, stopped
from evaldocket.rubrics.record import PLACEHOLDER, Record
from evaldocket.rubrics.rubric import Rubric
from evaldocket.rubrics.values import Json

# Checks that are no rule of the rubric's, named so that no code can be taken for one.
SCHEMA, GOLD, _SLICES, _REPAIR = "(schema)", "(gold)", "(slices)", "(repair)"
_NAMES_A_RULE = re.compile(r"(?:^|\. )([A-Za-z][\w.-]*): ")
_KEYS = {
    SCHEMA: ("output_schema", "validator_digests"),
    GOLD: ("fields", "decimals"),
    _SLICES: ("slices",),
    _REPAIR: ("repair", "repair_digest", "output_schema"),
}


def changed_checks(before: dict[str, Json], after: dict[str, Json], *, files_changed: bool = False) -> set[str]:
    """From two rubrics' descriptions: the codes of the rules that differ, and the names of the other checks.

    Nothing says which Python read a file that has changed, so then all of it counts as different.
    """
    old, new = checks_in(before), checks_in(after)
    found = {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)}
    if files_changed:
        found |= {str(rule["code"]).strip() for rule in after.get("properties") or () if rule.get("python")}
        found |= {SCHEMA} if after.get("validator_digests") else set()
    return found


def checks_in(description: dict[str, Json]) -> dict[str, Json]:
    found: dict[str, Json] = {name: [description.get(key) for key in keys] for name, keys in _KEYS.items()}
    sources = description.get("python_digests", {})
    for rule in description.get("properties") or ():
        if rule.get("holds") or rule.get("python"):
            test = [rule.get(key) for key in ("holds", "python", "at", "rejection")]
            found[str(rule["code"]).strip()] = [*test, sources.get(rule.get("python"))]
    return found


def reassessed(rubric: Rubric, record: Record, stored: Assessment, changed: set[str]) -> Assessment:
    fresh = rubric.assess(record)

    def check_of(finding: Finding) -> str:
        layer = finding.property.layer
        if layer in (*STOPPING_LAYERS, "extra") or (layer == "check" and not _NAMES_A_RULE.match(finding.message)):
            return SCHEMA
        return GOLD if layer == "gold" else finding.property.code

    was_stopped = any(check_of(each) == SCHEMA and each.property.layer != "extra" for each in stored.findings)
    # One finding names every rule that gave no answer. Those are tried again, which gives that finding anew.
    broken = "".join(each.message for each in stored.findings if check_of(each) == "CHECK_ERROR")
    again = (
        changed | {"CHECK_ERROR"} | set(rubric.properties if broken.endswith("…") else _NAMES_A_RULE.findall(broken))
    )

    def stands(check: str) -> bool:
        return check not in again and (check == SCHEMA or not was_stopped)

    kept = [_under(rubric, each) for each in stored.findings if stands(check_of(each))]
    had = {each.criterion_id() for each in stored.findings}
    early = [each for each in kept if check_of(each) == SCHEMA] + [
        each
        for each in fresh.findings
        if check_of(each) == SCHEMA and not stands(SCHEMA)
        if each.criterion_id() in had or not _is_about_a_placeholder(each)
    ]
    anew = [code for code in rubric.properties if not stands(code)]
    later = Assessment() if stopped(early) else rubric.past_the_schema(record, anew)
    rest = [each for each in kept if check_of(each) != SCHEMA and not stopped(early)]
    rest += [each for each in later.findings if not stands(check_of(each))]
    rest += rubric.on_steps(record) if stopped(early) else []
    repair = stored if _REPAIR not in changed else fresh
    return Assessment(
        findings=early + rest,
        fields=stored.fields if stands(GOLD) and not stopped(early) else later.fields,
        slices=stored.slices if _SLICES not in changed else fresh.slices,
        repaired=repair.repaired,
        repaired_valid=repair.repaired_valid,
    )


def as_far_as_possible(rubric: Rubric, record: Record) -> Assessment:
    """For a record that was redacted before any check saw it."""
    return reassessed(rubric, record, Assessment(), {*_KEYS, *rubric.properties})


def _is_about_a_placeholder(finding: Finding) -> bool:
    """No schema's format, length or type fits one, whatever the value was."""
    return finding.property.layer == "schema" and bool(PLACEHOLDER.search(finding.message))


def _under(rubric: Rubric, finding: Finding) -> Finding:
    """With the severity, owner and sentence that its code has now."""
    now = rubric.properties.get(finding.property.code, finding.property)
    return replace(finding, property=replace(now, layer="extra") if finding.property.layer == "extra" else now)
