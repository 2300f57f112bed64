"""Drawing a value for a JSON Schema."""

import os
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import count
from random import Random
from typing import Any, NamedTuple

import jsonschema_rs
from jsonschema_specifications import REGISTRY
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from evaldocket.rubrics.checks.outline import types_of
from evaldocket.rubrics.checks.schemas import draft_of
from evaldocket.rubrics.errors import Place
from evaldocket.rubrics.values import MISSING, Json, any_position, at, canonical, pointer, replaced
from evaldocket.rubrics.workers.process import Worker, WorkerError
from evaldocket.runner.generation import scalars
from evaldocket.runner.generation.scalars import FORMATS, THINGS

_LOWER = ("minimum", "minLength", "minItems", "minProperties")
_UPPER = ("maximum", "maxLength", "maxItems", "maxProperties")
_IMPLIED = {
    "object": {"patternProperties", "additionalProperties", "minProperties"},
    "array": {"minItems", "contains"},
    "number": {"maximum", "multipleOf", "exclusiveMinimum", "exclusiveMaximum"},
}
_MOST_PARTS = 100  # A reference may lead back to itself.


class Part(NamedTuple):
    node: Json
    resolver: Any  # For the references in it.


class Shapes:
    """Resolves a schema's references and combinators into one `Shape` for each value."""

    def __init__(self, schema: Json) -> None:
        self._draft = draft_of(schema)
        self._dialect = specification_with(self._draft.uri)
        self.root = Part(schema, REGISTRY.resolver_with_root(self._dialect.create_resource(schema)))

    def open(self, parts: list[Part], rng: Random) -> "Shape":
        waiting, opened = list(parts), list[Part]()
        for _ in range(_MOST_PARTS):
            if not waiting:
                break
            node, resolver = waiting.pop(0)
            if not isinstance(node, dict):
                continue
            for key in ("$ref", "$dynamicRef", "$recursiveRef"):
                if isinstance(node.get(key), str):
                    with suppress(Unresolvable):  # Validation then says what is wrong with the value.
                        found = resolver.lookup(node[key])
                        waiting.append(Part(found.contents, found.resolver))
            if self._draft.legacy and "$ref" in node:
                continue
            opened.append(part := Part(node, resolver))
            more = [*node.get("allOf", []), *(rng.choice(node[key]) for key in ("anyOf", "oneOf") if node.get(key))]
            if "if" in node:
                more += rng.choice([[node["if"], node.get("then")], [node.get("else")]])
            waiting += [self.inside(part, each) for each in more]
        return Shape(self, opened)

    def inside(self, parent: Part, node: Json) -> Part:
        if isinstance(node, dict) and isinstance(node.get(self._draft.id_key), str):
            return Part(node, parent.resolver.in_subresource(self._dialect.create_resource(node)))
        return Part(node, parent.resolver)


class Shape:
    """All that a schema asks of one value."""

    def __init__(self, shapes: Shapes, parts: list[Part]) -> None:
        self._shapes, self.parts = shapes, parts
        self.keywords: dict[str, Json] = {}  # The tightest of each limit, and otherwise the first.
        for node, _ in reversed(parts):
            both = node.keys() & self.keywords.keys()
            tighter = {key: max(node[key], self.keywords[key]) for key in both.intersection(_LOWER)}
            tighter |= {key: min(node[key], self.keywords[key]) for key in both.intersection(_UPPER)}
            self.keywords |= node | tighter

    def types(self) -> list[str]:
        named = [types_of(node) for node, _ in self.parts if "type" in node]
        shared = set.intersection(*(each | {"integer"} if "number" in each else each for each in named or [set()]))
        implied = {kind for kind, keys in _IMPLIED.items() if keys & self.keywords.keys()}
        return sorted(shared or types_of(self.keywords) or implied) or ["string"]

    def names(self, *keys: str) -> list[str]:
        """Under these keywords, in any part."""
        return list(dict.fromkeys(name for node, _ in self.parts for key in keys for name in node.get(key, ())))

    def under(self, key: str) -> list[Part]:
        return [self._shapes.inside(part, part.node[key]) for part in self.parts if key in part.node]

    def needed_with(self, name: str) -> list[str]:
        keys = ("dependencies", "dependentRequired", "dependentSchemas")
        found = [node[key][name] for node, _ in self.parts for key in keys if name in node.get(key, ())]
        lists = [each.get("required", []) if isinstance(each, dict) else each for each in found]
        return [other for each in lists if isinstance(each, list) for other in each]

    def member(self, name: str) -> list[Part]:
        found = []
        for part in self.parts:
            own = [each for pattern, each in part.node.get("patternProperties", {}).items() if _matches(pattern, name)]
            own += [part.node["properties"][name]] if name in part.node.get("properties", ()) else []
            found += [self._shapes.inside(part, each) for each in own or [part.node.get("additionalProperties")]]
        return found

    def item(self, n: int) -> list[Part]:
        found = []
        for part in self.parts:
            first, rest = part.node.get("prefixItems", []), part.node.get("items")
            if isinstance(rest, list):
                first, rest = rest, part.node.get("additionalItems")
            found.append(self._shapes.inside(part, first[n] if n < len(first) else rest))
        return found


def _matches(pattern: str, name: str) -> bool:
    try:
        return bool(re.search(pattern, name))
    except re.error:
        return False


# Values from Hypothesis: a user's strategy, or text for a pattern. Its process starts when it is first needed.

_BATCH = 400  # In one batch.


class DrawError(Exception):
    pass


class Supply(ExitStack):
    """Values that Hypothesis draws in a worker."""

    def __init__(self, seed: int, wanted: int) -> None:
        super().__init__()
        self._seed, self._wanted, self._batch = seed, wanted, min(wanted + 10, _BATCH)
        self._worker: Worker | None = None
        self._patterns: dict[str, Iterator[str]] = {}

    def own(self, file: str, name: str) -> Iterator[Json]:
        """Ends when the strategy has no more."""
        for values in self._batches("own", file, name):
            yield from values

    def matching(self, pattern: str) -> str | None:
        """None if Hypothesis cannot write text for it."""
        return next(self._patterns.setdefault(pattern, self._texts(pattern)), None)

    def _texts(self, pattern: str) -> Iterator[str]:
        rng, texts = Random(self._seed), list[str]()
        for beyond_ascii in (False, True):
            with suppress(DrawError):
                for batch in self._batches("matching", pattern, beyond_ascii):
                    texts += batch
                    yield from rng.sample(batch, len(batch))  # Hypothesis starts with the simplest.
                    if len(texts) >= self._wanted:
                        break
            if len(set(texts)) < 5 and not pattern.endswith("$"):  # Such as a prefix, which anything may follow.
                texts += [text + thing for text in texts for thing in THINGS]
            while texts:
                yield rng.choice(texts)

    def _batches(self, kind: str, *source: Json) -> Iterator[list[Json]]:
        for n in count():
            values = self._ask({"kind": kind, "source": source, "seed": self._seed + (n << 32), "count": self._batch})
            yield values
            if len(values) < self._batch:
                return

    def _ask(self, request: dict[str, Json]) -> list[Json]:
        try:
            self._worker = self._worker or self._start()
            reply = self._worker.ask(request, seconds=None, limit=-1)
        except WorkerError as error:
            self._worker = None
            raise DrawError(error.last_line or "it was ended") from None
        if "error" in reply:
            raise DrawError(reply["error"])
        return list(reply["values"])

    def _start(self) -> Worker:
        scratch = self.enter_context(tempfile.TemporaryDirectory())
        env = os.environ | {"HYPOTHESIS_STORAGE_DIRECTORY": scratch, "PYTHONHASHSEED": "0"}
        worker = Worker([sys.executable, "-P", "-m", "evaldocket.runner.generation.worker"], env=env)
        self.callback(worker.finish)
        worker.started()
        return worker


# Drawing a value for a schema. What the validator objects to is drawn again, and at last refused by name.

_DEPTH = 6  # Below this, only what is required is drawn, so that recursion ends.
_ROOM = 250  # The same, after so many values in one case.
_MOST = 20_000  # Values in one case, and items in one list.
_ROUNDS, _TRIES = 24, 5  # Of fixing one case, and one place in it.
_ID_NAME = re.compile(r"(?:^|_)ids?$|Ids?$|IDs?$|sku|key$|code$", re.A)


class Bias(NamedTuple):
    edges: float  # The chance that a value is at a boundary,
    attacks: float  # and that a text has an adversarial sentence.


LEANINGS = {"spread": Bias(0, 0), "boundaries": Bias(0.6, 0), "adversarial": Bias(0, 0.7)}


class UnsatisfiableError(Exception):
    """Names the keyword, and where it stands."""


class Values:
    """Draws values for a schema from a seeded generator."""

    def __init__(self, schema: Json, vocabularies: dict[str, list[Json]], rng: Random, supply: Supply) -> None:
        self._shapes, self._vocabularies, self._rng, self._supply = Shapes(schema), vocabularies, rng, supply
        self._validator = jsonschema_rs.validator_for(schema, validate_formats=True, offline=True, mask="it")
        self.dropped: dict[str, str] = {}  # Optional places that were given up in some case, with the reason.
        self._leaning, self._drawn = LEANINGS["spread"], 0
        self._parts: dict[Place, list[Part]] = {}
        self._optional: set[Place] = set()
        self._ids: list[str] = []  # Reused within the case, since domains tie one field's ids to another's.
        self._reuse = True

    def draw(self, leaning: Bias) -> Json:
        """A value that fits the schema. Raises `UnsatisfiableError`."""
        self._leaning, self._drawn, self._parts, self._optional, self._ids = leaning, 0, {}, set(), []
        self._reuse = self._rng.random() < 0.85
        value, tries, reason = self._value([self._shapes.root], ()), Counter[Place](), ""
        for _ in range(_ROUNDS):
            if not (faults := self._faults(value)):
                return value
            # Last first, so that a removal moves nothing that is still to be fixed.
            for path in sorted(faults, key=lambda path: [(str(type(step)), step) for step in path], reverse=True):
                reason = faults[path]
                tries[path] += 1
                if tries[path] <= _TRIES or not path:
                    value = replaced(value, path, self._value(self._parts[path], path))
                elif spare := next((path[:n] for n in range(len(path), 0, -1) if path[:n] in self._optional), None):
                    self.dropped.setdefault(any_position(pointer(spare)), reason)
                    parent = at(value, spare[:-1]).copy()
                    del parent[spare[-1]]
                    value = replaced(value, spare[:-1], parent)
                    break
                else:
                    raise UnsatisfiableError(reason)
        raise UnsatisfiableError(reason)

    def _faults(self, value: Json) -> dict[Place, str]:
        faults: dict[Place, str] = {}
        try:
            errors = [] if self._validator.is_valid(value) else list(self._validator.iter_errors(value))
        except ValueError as error:
            raise UnsatisfiableError(f'"$ref" at # ({error})') from None
        for each in errors:
            path: Place = ()
            for step in each.instance_path:  # The validator gives the key "7" as a number.
                step = str(step) if isinstance(at(value, path), dict) else step
                if (*path, step) not in self._parts or at(value, (*path, step)) is MISSING:
                    break
                path = (*path, step)
            faults.setdefault(path, f'"{each.kind.name}" at #{pointer(each.schema_path)}')
        return faults

    def _value(self, parts: list[Part], path: Place) -> Json:
        self._parts[path], self._drawn = parts, self._drawn + 1
        if len(path) > 4 * _DEPTH or self._drawn > _MOST:
            return None
        rng, shape = self._rng, self._shapes.open(parts, self._rng)
        node, edge = shape.keywords, rng.random() < self._leaning.edges
        if "const" in node or node.get("enum"):
            return node["const"] if "const" in node else rng.choice(node["enum"])
        types = shape.types()
        kind = "null" if "null" in types and len(path) > _DEPTH else rng.choice(types)
        own = scalars.vocabulary_for(path, self._vocabularies)
        known = own or (node["examples"] if isinstance(node.get("examples"), list) else [])
        if kind == "string":
            return self._text(node, path, [each for each in known if isinstance(each, str)], bool(own), edge)
        if (fitting := [each for each in known if isinstance(each, list) == (kind == "array")]) and rng.random() < 0.5:
            return rng.choice(fitting)
        if kind in ("object", "array"):
            return (self._object if kind == "object" else self._list)(shape, path, edge)
        if kind in ("null", "boolean"):
            return None if kind == "null" else rng.random() < 0.5
        return scalars.number(rng, node, kind == "integer", edge)

    def _spare(self, path: Place) -> bool:
        return len(path) < _DEPTH and self._drawn < _ROOM

    def _object(self, shape: Shape, path: Place, edge: bool) -> Json:
        rng, node, required = self._rng, shape.keywords, shape.names("required")
        offered = [name for name in shape.names("properties") if name not in required]
        offered += self._further_names(shape, max(node.get("minProperties", 0), rng.randint(0, 4)))
        offered = [name for name in offered if not any(each.node is False for each in shape.member(name))]
        share = (rng.choice([0, 1]) if edge else 0.5) * self._spare(path)
        count = max(sum(rng.random() < share for _ in offered), node.get("minProperties", 0) - len(required))
        count = max(0, min(count, len(offered), node.get("maxProperties", _MOST) - len(required)))
        names = required + rng.sample(offered, count)
        for name in names:  # Grows as one needs another.
            names += [other for other in shape.needed_with(name) if other not in names]
        drawn = {}
        for name in dict.fromkeys([*(each for each in shape.names("properties") if each in names), *names]):
            (self._optional.discard if name in required else self._optional.add)((*path, name))
            drawn[name] = self._value(shape.member(name), (*path, name))
        return drawn

    def _further_names(self, shape: Shape, count: int) -> list[str]:
        """For an object that is a map."""
        rng, node, patterns = self._rng, shape.keywords, shape.names("patternProperties")
        if patterns:
            names = [self._supply.matching(rng.choice(patterns)) for _ in range(min(count, _MOST))]
        elif node.get("additionalProperties") or "minProperties" in node or "propertyNames" in node:
            naming = self._shapes.open(shape.under("propertyNames"), rng).keywords
            names = [
                rng.choice(naming["enum"]) if naming.get("enum") else self._text(naming, ("key",), [], False, False)
                for _ in range(min(count, _MOST))
            ]
            self._ids.clear()
        else:
            return []
        return list(dict.fromkeys(name for name in names if isinstance(name, str) and name))

    def _list(self, shape: Shape, path: Place, edge: bool) -> Json:
        rng, node = self._rng, shape.keywords
        first = node["items"] if isinstance(node.get("items"), list) else node.get("prefixItems", [])
        contained = node.get("minContains", 1) if "contains" in node else 0
        low, high = max(node.get("minItems", 0), contained), node.get("maxItems")
        size = min(scalars.size(rng, low, high, edge) if self._spare(path) else low, _MOST if high is None else high)
        if first and not edge and not isinstance(node.get("items"), dict):
            size = max(low, len(first))
        drawn, seen = list[Json](), set()
        for _ in range(min(size + 10 * low, _MOST)):
            parts, n = shape.item(len(drawn)), len(drawn)
            crowded = n >= low and self._drawn > (_ROOM if len(path) > 1 else _MOST // 2)
            if n == size or crowded or any(each.node is False for each in parts):
                break
            (self._optional.discard if n < low else self._optional.add)((*path, n))
            item = self._value(parts + shape.under("contains") * (n < contained), (*path, n))
            if not (node.get("uniqueItems") and canonical(item) in seen):
                drawn.append(item)
                seen.add(canonical(item) if node.get("uniqueItems") else "")
        if edge and len(drawn) > 1 and not (first or node.get("uniqueItems")) and rng.random() < 0.5:
            drawn[-1] = drawn[0]
        return drawn

    def _text(self, node: dict[str, Json], path: Place, known: list[str], vocabulary: bool, edge: bool) -> str:
        rng, low, high = self._rng, min(node.get("minLength", 0), 10**6), node.get("maxLength")
        formatted = FORMATS.get(node.get("format", ""))
        if formatted or "pattern" in node:
            if known and (vocabulary or rng.random() < 0.2):
                return rng.choice(known)
            if formatted and ("pattern" not in node or rng.random() < 0.5):
                return formatted(rng, edge)
            for _ in range(30):
                text = self._supply.matching(node["pattern"])
                if text is None or low <= len(text) <= (len(text) if high is None else high):
                    break
            return rng.choice(known or [""]) if text is None else text + text[-1:] * (low - len(text))
        name = next((step for step in reversed(path) if isinstance(step, str)), "")
        if any(" " in each.strip() for each in known) if known else not _ID_NAME.search(name):
            return scalars.prose(rng, known, low, high, edge, rng.random() < self._leaning.attacks)
        earlier = [each for each in self._ids if not known or each in known]
        if earlier and self._reuse and path and isinstance(path[-1], str) and len(path) > 1:
            text = rng.choice(earlier)
        else:
            fresh = f"{rng.choice(scalars.THINGS)}-{scalars.scaled(rng, 99_999)}"
            text = rng.choice(known or [fresh, fresh, rng.choice(earlier or scalars.IDS)])
        self._ids.append(text)
        return text.ljust(low, "0")[:high]
