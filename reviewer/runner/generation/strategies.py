"""Strategies take turns to give distinct inputs inside the domain. A share is then put outside it on purpose."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from random import Random

from evaldocket.rubrics.checks.python_rules import split_reference
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.rubric import Rubric
from evaldocket.rubrics.rubric_file import filled, rotation
from evaldocket.rubrics.values import Json, any_position, digest, pointer, walk
from evaldocket.runner.features import Features
from evaldocket.runner.generation.mutations import spoil
from evaldocket.runner.generation.values import LEANINGS, Bias, DrawError, Supply, UnsatisfiableError, Values

_PATIENCE = 1000  # Candidates in a row that may be of no use.
_UNMET = 20  # One that could not be made to fit the schema counts as so many, since it was fixed many times.


@dataclass(frozen=True)
class Drawn:
    value: Json
    strategy: str
    template: str
    slots: dict[str, Json] | None = None  # Of a template.


def generate(
    rubric: Rubric,
    count: int,
    seed: int,
    invalid_share: float,
    *,
    sealed: bool = False,
    warn: Callable[[str], None] = lambda _: None,
) -> list[Record]:
    """Where the domain holds fewer than `count` inputs, some come twice."""
    names = rotation(rubric.generate, rubric.input_schema is not None)
    if not names:
        raise DocketError(f"{rubric.path} says nothing about inputs. Add an input_schema, or generate.strategy.")
    if kept := rubric.generate.sealed:
        names = [name for name in names if (name == kept) == sealed]
    with Supply(seed, count) as supply:
        valid = _Turns(rubric, seed, supply, warn).take(names, count)
    if len(valid) < count:
        warn(f"Only {len(valid):,} distinct inputs were found, so some come more than once.")
    invalid = round(count * invalid_share) if rubric.declares_domain("") else 0
    rng, features = Random(seed), Features(rubric.input_schema)
    made = {"generator": f"hypothesis {version('hypothesis')}, evaldocket {version('evaldocket')}", "seed": seed}
    records, spoilt = [], set(rng.sample(range(count), invalid))
    for n in range(count):
        drawn = valid[n % len(valid)]
        value = drawn.value
        parameters: dict[str, Json] = {"draw": n, "invalid_share": invalid_share}
        if drawn.slots is not None:
            parameters["slots"] = drawn.slots
        if n in spoilt:
            value, parameters["spoilt"] = spoil(rubric, value, rng)
        provenance = made | {"strategy": drawn.strategy, "template": drawn.template, "parameters": parameters}
        records.append(
            Record(
                value,
                None,
                id=f"g{n + 1}",
                family=None if drawn.slots is None else f"template:{drawn.template}",
                origin="generated",
                provenance=provenance | {"features": sorted(each.name for each in features.of(value))},
                intended_valid=n not in spoilt,
                slices={"strategy": drawn.strategy},
            )
        )
    return records


class _Turns:
    def __init__(self, rubric: Rubric, seed: int, supply: Supply, warn: Callable[[str], None]) -> None:
        self._rubric, self._supply, self._warn, self._rng = rubric, supply, warn, Random(f"draws {seed}")
        schema = rubric.input_schema
        self._values = None if schema is None else Values(schema, rubric.generate.vocabularies, self._rng, supply)
        self._seen: set[bytes] = set()

    def take(self, names: list[str], count: int) -> list[Drawn]:
        """A strategy that has nothing new left drops out."""
        found, turns = list[Drawn](), [self._useful(name) for name in names]
        while turns and len(found) < count:
            if drawn := next(turn := turns.pop(0), None):
                found.append(drawn)
                turns.append(turn)
        if self._values and self._values.dropped:
            reached = {any_position(pointer(path)) for each in found for path, _ in walk(each.value)}
            missed = {why: place for place, why in self._values.dropped.items() if place not in reached}
            for why, place in missed.items():
                self._warn(f"No input has {place}, as nothing drawn met {why}. Give it a vocabulary or examples.")
        return found

    def _useful(self, name: str) -> Iterator[Drawn]:
        useless, fitted, objection = 0, False, "nothing was drawn"
        for drawn in self._candidates(name):
            if isinstance(drawn, UnsatisfiableError):
                useless, objection = useless + _UNMET, f"nothing drawn met {drawn} of the input_schema"
            elif (key := digest(drawn.value)) in self._seen:
                useless, fitted = useless + max(1, _PATIENCE // (30 * len(self._seen))), True  # Few are soon all met.
            elif objections := self._rubric.outside_domain(drawn.value):
                useless, objection = useless + 1, f"for the last, {objections[0]}"
            else:
                useless, fitted = 0, True
                self._seen.add(key)
                yield drawn
            if useless >= _PATIENCE:
                break
        if fitted:
            return
        if name in LEANINGS and self._seen:
            self._warn(f'The strategy "{name}" gave no input that fits; {objection}.')
            return
        source, remedy = "", "Give the fields vocabularies that can meet it, or write generate.strategy."
        if name not in LEANINGS:
            source, remedy = f' of "{name}"', "Correct it, or remove it."
        raise DocketError(f"No generated input{source} fits {self._rubric.path}; {objection}. {remedy}")

    def _candidates(self, name: str) -> Iterator[Drawn | UnsatisfiableError]:
        entry = self._rubric.generate
        if reference := entry.strategies.get(name, entry.strategy if name == "own" else None):
            file, variable = split_reference(reference, self._rubric.path.parent.absolute(), "")
            try:
                yield from (Drawn(value, name, reference) for value in self._supply.own(str(file), variable))
            except DrawError as error:
                raise DocketError(f"Inputs could not be drawn from {reference}: {error}") from None
            return
        while True:
            try:
                yield self._from_template(name) if name in entry.templates else self._from_schema(name)
            except UnsatisfiableError as unmet:
                yield unmet

    def _from_schema(self, name: str) -> Drawn:
        return Drawn(self._draw(LEANINGS[name]), name, "input_schema")

    def _from_template(self, name: str) -> Drawn:
        template = self._rubric.generate.templates[name]
        slots = {slot: self._rng.choice(values) for slot, values in (template.get("slots") or {}).items()}
        value = filled(template["input"], slots)
        if isinstance(value, dict) and isinstance(rest := self._draw(LEANINGS["spread"]), dict):
            value = rest | value
        return Drawn(value, name, name, slots)

    def _draw(self, leaning: Bias) -> Json:
        return self._values.draw(leaning) if self._values else None
