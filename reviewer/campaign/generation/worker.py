"""Draws candidates and prints them as JSON Lines, until its reader has had enough.

It is a process of its own because Hypothesis mixes in constants from whatever local modules are imported.
"""

import json
import os
import runpy
import sys
import traceback

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis.strategies import SearchStrategy

from evaldocket.campaign.generation.strategies import from_schema
from evaldocket.rubrics.values import Json


def main(job: dict[str, Json]) -> None:
    out, sys.stdout = sys.stdout, sys.stderr  # A user's strategy may print.
    if job["strategy"]:
        file, name = job["strategy"]
        found = runpy.run_path(file)[name]
        strategy = found if isinstance(found, SearchStrategy) else found()
    else:
        strategy = from_schema(job["schema"], job["vocabularies"])

    @seed(job["seed"])
    @settings(
        database=None,
        phases=[Phase.generate],
        max_examples=job["most"],
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(strategy)
    def draw(value: Json) -> None:
        try:
            print(
                json.dumps(value.model_dump(mode="json") if hasattr(value, "model_dump") else value),
                file=out,
                flush=True,
            )
        except BrokenPipeError:
            os._exit(0)

    draw()


if __name__ == "__main__":
    try:
        main(json.load(sys.stdin))
    except Exception as error:
        sys.exit(traceback.format_exception_only(error)[0].strip())
