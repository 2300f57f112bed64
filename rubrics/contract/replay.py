"""How often a failure must recur to count as confirmed: k of n calls, by severity."""

import re
from typing import NamedTuple

from evaldocket.rubrics.checks.findings import SEVERITIES
from evaldocket.rubrics.contract.yamlfile import YamlFile
from evaldocket.rubrics.values import Json
from evaldocket.rubrics.wording import choose_from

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
