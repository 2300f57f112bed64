"""Small changes to an input: those that keep it in the domain, and those that put it outside."""

import random
from collections.abc import Iterator
from importlib.metadata import version

from evaldocket.rubrics.attachments import name_in
from evaldocket.rubrics.checks.outline import Outline
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.rubric import Rubric
from evaldocket.rubrics.values import Json, at, digest, pointer, replaced, walk
from evaldocket.runner.features import Features
from evaldocket.runner.generation import scalars

_TRIES = 50


def mutate(rubric: Rubric, parents: list[Record], count: int, seed: int) -> list[Record]:
    rng, outline, features = random.Random(seed), Outline(rubric.input_schema), Features(rubric.input_schema)
    seen, records = {digest(parent.input) for parent in parents}, list[Record]()
    for _ in range(count * _TRIES):
        parent = rng.choice(parents)
        path, node = rng.choice(list(walk(parent.input)))
        if name_in(node) or name_in(at(parent.input, path[:-1])):  # An attachment stays whole.
            continue
        known = scalars.vocabulary_for(path, rubric.generate.vocabularies)
        how, new = rng.choice(list(_variants(node, outline.at(path), known, rng)) or [("", node)])
        value = replaced(parent.input, path, new)
        if digest(value) in seen or rubric.outside_domain(value):
            continue
        seen.add(digest(value))
        provenance = {
            "generator": f"mutation, evaldocket {version('evaldocket')}",
            "seed": seed,
            "template": parent.id,
            "parameters": {"at": pointer(path), "change": how},
            "features": sorted(each.name for each in features.of(value)),
        }
        # The gold and the slices were the parent's, and may no longer be true.
        records.append(
            Record(
                value,
                None,
                id=f"{parent.id}~{len(records) + 1}",
                family=parent.family,
                origin="generated",
                provenance=provenance,
                attachments=parent.attachments,
            )
        )
        if len(records) == count:
            return records
    raise DocketError(
        f"Only {len(records):,} distinct mutations inside the domain were found. Ask for no more than that."
    )


def spoil(rubric: Rubric, value: Json, rng: random.Random) -> tuple[Json, str]:
    """The input with one fault that the rubric objects to, and the objection."""
    places = list(walk(value))
    rng.shuffle(places)
    for path, node in places:
        faults = list(_faults(node))
        rng.shuffle(faults)
        for fault in faults:
            if objections := rubric.outside_domain(spoilt := replaced(value, path, fault)):
                return spoilt, objections[0]
    raise DocketError(f"{rubric.path} accepts every input that was tried, so none can be invalid. Use --invalid 0.")


def _variants(
    node: Json, schemas: list[dict[str, Json]], known: list[Json], rng: random.Random
) -> Iterator[tuple[str, Json]]:
    if choices := next((schema["enum"] for schema in schemas if "enum" in schema), None):
        yield "another value", rng.choice(choices)
    elif isinstance(node, bool):
        yield "flipped", not node
    elif isinstance(node, int | float):
        yield from (("nudged", node + step) for step in (-1, 1))
        yield from [("zero", 0), ("tenfold", node * 10)]
        yield from (
            (f"at its {key}", schema[key]) for schema in schemas for key in ("minimum", "maximum") if key in schema
        )
    elif isinstance(node, str) and (" " in node or not node.isascii()):
        listed, n = node.split(" "), rng.randrange(node.count(" ") + 1)
        yield "a word dropped", " ".join(listed[:n] + listed[n + 1 :])
        yield "upper case", node.upper()
        yield "a sentence added", f"{node} {rng.choice(known or scalars.SENTENCES)}"
        yield "unusual text added", f"{node} {rng.choice(scalars.UNUSUAL)}"
    elif isinstance(node, str) and known:
        yield "another value", rng.choice(known)
    elif isinstance(node, list) and node:
        n = rng.randrange(len(node))
        yield from [
            ("an item dropped", node[:n] + node[n + 1 :]),
            ("an item doubled", [*node, node[n]]),
            ("reversed", node[::-1]),
            ("emptied", []),
        ]
    elif isinstance(node, dict) and node:
        gone = rng.choice(list(node))
        yield f"without {gone}", {key: item for key, item in node.items() if key != gone}


def _faults(node: Json) -> Iterator[Json]:
    yield None
    if isinstance(node, dict):
        yield from ({key: item for key, item in node.items() if key != gone} for gone in node)
        yield node | {"unexpected": True}
    elif isinstance(node, list):
        yield from ([], node * 20)
    elif isinstance(node, str):
        yield from ("", "unknown", 7)
    else:
        yield from (-1, 10**12, str(node).lower())
