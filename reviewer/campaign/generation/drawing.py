"""Choosing from what Hypothesis draws: distinct inputs inside the domain, and a share that is outside on purpose."""

import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Generator
from contextlib import closing
from importlib.metadata import version

from evaldocket.campaign.features import Features
from evaldocket.campaign.generation.mutations import spoil
from evaldocket.rubrics.checks.functions import split_reference
from evaldocket.rubrics.contract.rubric import Rubric
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import Json, digest

_PATIENCE = 1000  # Candidates in a row that may be of no use.


def generate(rubric: Rubric, count: int, seed: int, invalid_share: float) -> list[Record]:
    """Where the domain holds fewer than `count` inputs, some come twice."""
    template = rubric.generate.strategy or "input_schema"
    if rubric.input_schema is None and not rubric.generate.strategy:
        raise DocketError(f"{rubric.path} says nothing about inputs. Add an input_schema, or generate.strategy.")
    invalid = round(count * invalid_share) if rubric.declares_domain("") else 0
    valid = _valid(rubric, count, seed)
    rng, features = random.Random(seed), Features(rubric.input_schema)
    made = {
        "generator": f"hypothesis {version('hypothesis')}, evaldocket {version('evaldocket')}",
        "seed": seed,
        "template": template,
    }
    records, spoilt = [], set(rng.sample(range(count), invalid))
    for n in range(count):
        value = valid[n % len(valid)]
        parameters: dict[str, Json] = {"draw": n, "invalid_share": invalid_share}
        if n in spoilt:
            value, parameters["spoilt"] = spoil(rubric, value, rng)
        provenance = made | {"parameters": parameters, "features": sorted(each.name for each in features.of(value))}
        records.append(
            Record(
                value, None, id=f"g{n + 1}", origin="generated", provenance=provenance, intended_valid=n not in spoilt
            )
        )
    return records


def _valid(rubric: Rubric, count: int, seed: int) -> list[Json]:
    found: dict[bytes, Json] = {}
    useless, objections = 0, ["nothing was drawn"]
    with closing(_candidates(rubric, seed, count * _PATIENCE)) as candidates:
        for candidate in candidates:
            useless += 1
            if (key := digest(candidate)) not in found and not (objections := rubric.outside_domain(candidate)):
                found[key], useless = candidate, 0
            if len(found) == count or useless == _PATIENCE:
                break
    if not found:
        raise DocketError(
            f"No generated input fits {rubric.path}; for the last, {objections[0]}. "
            "Give the fields vocabularies that can meet the domain, or write generate.strategy."
        )
    return list(found.values())


def _candidates(rubric: Rubric, seed: int, most: int) -> Generator[Json, None, None]:
    reference = rubric.generate.strategy
    strategy = split_reference(reference, rubric.path.parent.absolute(), "") if reference else None
    job = {
        "schema": rubric.input_schema,
        "vocabularies": rubric.generate.vocabularies,
        "strategy": strategy,
        "seed": seed,
        "most": most,
    }
    with (
        tempfile.TemporaryDirectory() as scratch,
        tempfile.TemporaryFile() as request,
        tempfile.TemporaryFile() as errors,
    ):
        request.write(json.dumps(job, default=str).encode())
        request.seek(0)
        env = os.environ | {"HYPOTHESIS_STORAGE_DIRECTORY": scratch, "PYTHONHASHSEED": "0"}
        command = [sys.executable, "-P", "-m", "evaldocket.campaign.generation.worker"]
        with subprocess.Popen(command, stdin=request, stdout=subprocess.PIPE, stderr=errors, env=env) as worker:
            assert worker.stdout
            try:
                yield from map(json.loads, worker.stdout)
                worker.wait()
            finally:
                worker.kill()
        if worker.returncode:
            errors.seek(0)
            said = errors.read().decode(errors="replace").strip().splitlines() or ["it was ended"]
            raise DocketError(f"Inputs could not be drawn from {reference or 'the input_schema'}: {said[-1]}")
