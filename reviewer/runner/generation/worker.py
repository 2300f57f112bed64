"""Answers each request, a line of JSON, with a list of values that Hypothesis drew.

It is a process of its own because Hypothesis mixes in constants from whatever local modules are imported.
"""

import json
import re
import runpy
import string
import traceback
from collections.abc import Iterator
from functools import cache

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from evaldocket.rubrics.values import Json
from evaldocket.rubrics.workers.protocol import serve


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


def answers(requests: Iterator[Json]) -> Iterator[dict[str, Json]]:
    yield {}
    for request in requests:
        try:
            json.dumps(values := _drawn(request))  # A user's strategy may draw anything.
        except Exception as error:
            yield {"error": traceback.format_exception_only(error)[0].strip()}
        else:
            yield {"values": values}


if __name__ == "__main__":
    serve(answers)
