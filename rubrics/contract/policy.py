"""The parts of a rubric as the store keeps it, which was checked when it was read."""

from dataclasses import replace

from evaldocket.rubrics.checks.findings import Property
from evaldocket.rubrics.checks.gold import Gold
from evaldocket.rubrics.checks.layers import BUILT_IN
from evaldocket.rubrics.contract.criteria import name_key
from evaldocket.rubrics.contract.entries import GateEntry, TrustEntry, WaiverEntry, WeightsEntry
from evaldocket.rubrics.values import Json, as_text


def criterion_in(description: dict[str, Json], name: str) -> dict[str, Json]:
    """Its keys as written; none where the rubric does not have it."""
    listed = description.get("criteria") or []
    return next((each for each in listed if name_key(as_text(each["id"])) == name_key(name)), {})


def as_asked(description: dict[str, Json], criterion: str) -> tuple[str, Json] | None:
    """The question and its options, which labels belong to."""
    entry = criterion_in(description, criterion)
    return (as_text(entry.get("question") or "").strip(), entry.get("options") or ["pass", "fail"]) if entry else None


def grader_of_record(description: dict[str, Json], criterion: str) -> str | None:
    return as_text(criterion_in(description, criterion).get("grader") or "").strip() or None


def trust_bars(description: dict[str, Json], criterion: str) -> TrustEntry:
    given = [
        item
        for entry in (description, criterion_in(description, criterion))
        for item in (entry.get("trust") or {}).items()
    ]
    return TrustEntry.model_validate({name: bar for name, bar in given if bar is not None})


def gate_policy(description: dict[str, Json]) -> GateEntry:
    return GateEntry.model_validate(_given(description.get("gate") or {}))


def waivers_in(policy: GateEntry) -> list[WaiverEntry]:
    return [WaiverEntry.model_validate(_given(each)) for each in policy.waive]


def _given(written: dict[str, Json]) -> dict[str, Json]:
    return {name: value for name, value in written.items() if value is not None}


def weights_in(description: dict[str, Json]) -> WeightsEntry | None:
    return WeightsEntry.model_validate(description["weights"]) if description.get("weights") else None


def gold_in(description: dict[str, Json]) -> Gold:
    free_text = description.get("output_schema") is None
    return Gold(description.get("fields") or {}, free_text=free_text, decimals=description.get("decimals"))


def properties_in(description: dict[str, Json]) -> dict[str, Property]:
    found = dict(BUILT_IN)
    for entry in description.get("properties") or []:
        code = as_text(entry["code"])
        given = {key: as_text(entry[key]).strip() for key in ("layer", "severity", "owner", "says") if entry.get(key)}
        found[code] = replace(found.get(code) or Property(code, "invariant", "major", "", ""), **given)  # type: ignore[arg-type]
    return found


def rejection_in(description: dict[str, Json]) -> str | None:
    """The code of the rule that says what a proper refusal of an invalid request is."""
    return next((as_text(each["code"]) for each in description.get("properties") or [] if each.get("rejection")), None)


def check_differences(one: dict[str, Json], other: dict[str, Json]) -> list[str]:
    """What makes the checks of two rubrics differ, by name."""

    def parts(description: dict[str, Json]) -> dict[str, Json]:
        sources = description.get("python_digests") or {}
        rules = {
            f"the property {entry['code']}": [
                {key: value for key, value in entry.items() if key not in ("owner", "says")},
                sources.get(entry.get("python")),
            ]
            for entry in description.get("properties") or []
        }
        rules["the Pydantic model's validators and constraints, which are run and so count among the checks"] = [
            description.get("validator_digests")
        ]
        return {key: description.get(key) for key in ("output_schema", "input_schema", "domain", "fields")} | rules

    a, b = parts(one), parts(other)
    return [name for name in a | b if a.get(name) != b.get(name)]
