"""Answers each request, a line of JSON, with a list of values that Hypothesis drew.

It is a process of its own because Hypothesis mixes in constants from whatever local modules are imported.
"""

import json
import os
import re
import runpy
import string
import sys
import traceback
from functools import cache

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from evaldocket.rubrics.values import Json


@cache
def _own(file: str, name: str) -> st.SearchStrategy[Json]:
    found = runpy.run_path(file)[name]
    return found if isinstance(found, st.SearchStrategy) else found()


def _matching(pattern: str, beyond_ascii: bool) -> st.SearchStrategy[str]:
    """JSON Schema's patterns are JavaScript's, which name groups in another way and whose digits are ASCII."""
    compiled = re.compile(re.sub(r"\(\?<(?=[A-Za-z_])", "(?P<", pattern), re.ASCII)
    alphabet = st.characters(codec="utf-8") if beyond_ascii else string.printable[:95]
    return st.from_regex(compiled, fullmatch=True, alphabet=alphabet)


def _drawn(request: dict[str, Json]) -> list[Json]:
    values = []

    @seed(request["seed"])
    @settings(
        database=None,
        phases=[Phase.generate],
        max_examples=request["count"],
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given({"own": _own, "matching": _matching}[request["kind"]](*request["source"]))  # type: ignore[operator]
    def draw(value: Json) -> None:
        values.append(value.model_dump(mode="json") if hasattr(value, "model_dump") else value)

    draw()
    return values


def main() -> None:
    out = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # A user's strategy may print.
    for line in sys.stdin:
        try:
            reply = json.dumps({"values": _drawn(json.loads(line))})
        except Exception as error:
            reply = json.dumps({"error": traceback.format_exception_only(error)[0].strip()})
        print(reply, file=out, flush=True)


if __name__ == "__main__":
    main()
