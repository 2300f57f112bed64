"""From a shrunk input to its cause: which of its values are needed, and one condition on the input that says so."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from evaldocket.rubrics.attachments import KEY, name_in
from evaldocket.rubrics.checks.outline import Outline
from evaldocket.rubrics.values import Json, at, pointer, replaced
from evaldocket.rubrics.wording import brief, place_name
from evaldocket.shrink import cuts
from evaldocket.shrink.conditions import literal, tests_of
from evaldocket.shrink.cuts import Path, is_shared, swapped

NEEDED, FREE = "needed", "free"
_NAME = re.compile(r"(?!(?:true|false|null|in)$)[A-Za-z_]\w*", re.ASCII)
_ABSENT = 6  # Keys that are put back, to see whether their absence is needed.


@dataclass
class Explainer:
    """Finds which values of a shrunk input its failure needs."""

    value: Json
    original: Json
    schema: Json
    allows: Callable[[Json], bool]
    fails: Callable[[Json, str], bool | None]  # For an input and what was done to it. None: outside the domain.
    matters: dict[str, str] = field(default_factory=dict)

    def terms(self, others: list[Json]) -> list[str]:
        """Those of the condition. `others` are the run's inputs, which lend their values."""
        self._outline = Outline(self.schema)
        return list(dict.fromkeys(self._terms((), "input", others)))

    def _terms(self, path: Path, name: str, others: list[Json]) -> list[str]:
        node = at(self.value, path)
        if file := name_in(node):  # Nothing here can say what on the page matters, so the cause is this very file.
            self.matters[pointer((*path, KEY))] = NEEDED
            return [f"{_member(name, KEY)} == {literal(file).format()}"]
        if isinstance(node, dict):
            terms = self._of_object(path, name, node, [each for each in others if isinstance(each, dict)])
            if terms or node or not path:
                return terms
        if isinstance(node, list) and node:
            return self._of_list(path, name, node, [item for each in others if isinstance(each, list) for item in each])
        if path and path[-1] in cuts.FIXED and cuts.inside_chat(self.value, path):
            if path[-1] == "role" and self._any_speaker(path):
                self.matters[pointer(path)] = FREE
                return []
            self.matters[pointer(path)] = NEEDED
            return [f"{name} == {literal(node)}".format()] * (path[-1] in ("role", "name"))

        def fails(new: Json) -> bool | None:
            outcome = self.fails(replaced(self.value, path, new), f"Tried {brief(new)} as {place_name(path)}")
            if outcome is None and is_shared(self.value, node):
                return self.fails(swapped(self.value, node, new), f"Tried {brief(new)} for every {brief(node)}")
            return outcome

        choices: list[Json] = next((schema["enum"] for schema in self._outline.at(path) if "enum" in schema), [])
        tests = tests_of(node, others, choices, fails)
        self.matters[pointer(path)] = FREE if tests is None else NEEDED
        return [test.format(name) for test in tests or ()]

    def _any_speaker(self, path: Path) -> bool:
        """Only a plain turn can change speakers. A tool's call or result would no longer be one."""
        other = cuts.other_speaker(at(self.value, path[:-1]))
        return bool(other and self.fails(replaced(self.value, path, other), f"Tried {other} as {place_name(path)}"))

    def _of_object(self, path: Path, name: str, node: dict[str, Json], others: list[Json]) -> list[str]:
        terms = []
        for key in node:
            own = self._terms((*path, key), _member(name, key), [each[key] for each in others if key in each])
            rest = replaced(self.value, path, {other: item for other, item in node.items() if other != key})
            stayed = not cuts.inside_chat(self.value, (*path, key)) and self.allows(rest)
            if (own or stayed) and any(key not in each for each in others):
                terms.append(_has(name, key))
            terms += own
        # A key that the original had is one that the shrink dropped, and the failure came with it too.
        were = [] if cuts.inside_chat(self.value, path) else _objects_at(self.original, path)
        offered = {key: item for each in others for key, item in each.items() if key not in node}
        absent = {key: item for key, item in offered.items() if any(key not in was for was in were)}
        for key, item in list(absent.items())[:_ABSENT]:
            if self.fails(replaced(self.value, path, node | {key: item}), f"Added {place_name((*path, key))}") is False:
                terms.append(f"!({_has(name, key)})")
        return terms

    def _of_list(self, path: Path, name: str, node: list[Json], items: list[Json]) -> list[str]:
        item = f"x{sum(isinstance(step, int) for step in path) or ''}"
        own = [self._terms((*path, n), item, items) for n in range(len(node))]
        tests = (" && ".join(each) for each in own if each and not any({*each} < {*other} for other in own))
        found = [f"{name}.exists({item}, {test})" for test in dict.fromkeys(tests)]
        could_be_shorter = any(
            self.allows(replaced(self.value, path, node[:n] + node[n + 1 :])) for n in range(len(node))
        )
        return [f"size({name}) >= {len(node)}"] * (could_be_shorter and len(node) > len(found)) + found


def _objects_at(value: Json, path: Path) -> list[dict[str, Json]]:
    """Those at this path, list positions aside, since a shrink moves items."""
    if not path:
        return [value] if isinstance(value, dict) else []
    if isinstance(path[0], int):
        return [each for item in value for each in _objects_at(item, path[1:])] if isinstance(value, list) else []
    return _objects_at(value.get(path[0]), path[1:]) if isinstance(value, dict) else []


def _member(name: str, key: str) -> str:
    return f"{name}.{key}" if _NAME.fullmatch(key) else f"{name}[{literal(key).format()}]"


def _has(name: str, key: str) -> str:
    return f"has({name}.{key})" if _NAME.fullmatch(key) else f"{literal(key).format()} in {name}"
