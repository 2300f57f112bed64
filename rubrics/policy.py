"""A rubric's policies as the store keeps them: the gate, replays, and how many reviewers a question gets."""

import re
from dataclasses import replace
from typing import NamedTuple

from evaldocket.rubrics.checks.findings import SEVERITIES, Property
from evaldocket.rubrics.checks.gold import Gold
from evaldocket.rubrics.checks.layers import BUILT_IN
from evaldocket.rubrics.criteria import name_key
from evaldocket.rubrics.rubric_keys import AlertsEntry, GateEntry, TrustEntry, WaiverEntry, WeightsEntry
from evaldocket.rubrics.values import Json, as_text
from evaldocket.rubrics.wording import choose_from
from evaldocket.rubrics.yamlfile import YamlFile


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


def alert_policy(description: dict[str, Json]) -> AlertsEntry:
    return AlertsEntry.model_validate(_given(description.get("alerts") or {}))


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


MOST_CALLS = 50


class Replay(NamedTuple):
    k: int = 2
    n: int = 3


def read_replay(file: YamlFile, written: dict[str, Json]) -> dict[str, Replay]:
    policy = dict.fromkeys(map(str, SEVERITIES), Replay())
    for severity, value in written.items():
        numbers = [value.get("k"), value.get("n")] if isinstance(value, dict) else value
        found = [int(number) for number in re.findall(r"\d{1,4}", str(numbers))]
        if severity not in policy:
            file.mistake(("replay", severity), f'"{severity}" is not a severity', choose_from(severity, SEVERITIES))
        elif len(found) == 2 and 1 <= found[0] <= found[1] <= MOST_CALLS:
            policy[severity] = Replay(*found)
        else:
            file.mistake(("replay", severity), f"this is not k of n, up to {MOST_CALLS}", "write it like: 2 of 3")
    return policy


_GRAIN = 10_007


class VotePolicy(NamedTuple):
    votes: int = 1
    overlap: float = 0

    def needed(self, position: int) -> int:
        """A position's remainder is random, and has nothing to do with how early the case is served."""
        return self.votes + (position % _GRAIN < self.overlap * _GRAIN)


def staffing_in(description: dict[str, Json], criterion: str) -> VotePolicy:
    """From a rubric as the store keeps it, which was checked when it was read."""
    found = VotePolicy()
    own = [each for each in description.get("criteria") or [] if name_key(as_text(each["id"])) == name_key(criterion)]
    for entry in (description, *own):
        overlap = entry.get("overlap")
        found = VotePolicy(entry.get("votes_needed") or found.votes, found.overlap if overlap is None else overlap)
    return found
