"""A YAML file as plain JSON that remembers its lines, and collects the mistakes found in it."""

import copy
import math
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from evaldocket.rubrics.errors import DocketError, Place
from evaldocket.rubrics.values import MAX_NESTING, MAX_RECORD_BYTES, Json

MAX_VALUES = 100_000  # With aliases written out.
_CORE = "tag:yaml.org,2002:"
_QUOTE_IT = 'put quotes around text that starts with ! or holds ": "'


class RubricError(DocketError):
    """Every mistake found in a file, one a line."""

    def __init__(self, *mistakes: str) -> None:
        super().__init__("\n".join(mistakes))
        self.mistakes = list(mistakes)


class YamlFile:
    """A YAML file's value, with the line of each part.

    Raises at once only for a file that cannot be read at all; `raise_mistakes` reports the rest together.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[Place, int] = {}
        self._mistakes: list[tuple[int, str]] = []
        self.warnings: list[str] = []
        self._yaml = YAML(typ="safe", pure=True)  # Only the pure parser reads YAML 1.2, where `no` is text.
        self._values = self._characters = 0
        root = self._compose(read_text(path))
        self.content: Json = None if root is None else self._convert(root, (), 0)

    def overlaid(self, content: Json, places: list[Place]) -> "YamlFile":
        """The file as if what stands at these places stood at the top, so that mistakes keep their true lines."""
        other = copy.copy(self)
        other.content, other.warnings, other._mistakes, other._lines = content, [], [], dict(self._lines)
        for place in places:
            size = len(place)
            other._lines |= {at[size:]: line for at, line in self._lines.items() if at[:size] == place}
        return other

    def line(self, place: Place) -> int:
        while place and place not in self._lines:
            place = place[:-1]
        return self._lines.get(place, 1)

    def mistake(self, place: Place, what: str, remedy: str) -> None:
        self._note(self.line(place), what, remedy)

    def warn(self, place: Place, text: str) -> None:
        self.warnings.append(f"{self.path}:{self.line(place)}: {text}")

    def raise_mistakes(self) -> None:
        if self._mistakes:
            in_order = sorted(dict.fromkeys(self._mistakes), key=lambda mistake: mistake[0])
            raise RubricError(*(f"{self.path}:{line}: {text}" for line, text in in_order))

    def _note(self, line: int, what: str, remedy: str) -> None:
        self._mistakes.append((line, f"{what}; {remedy}"))

    def _fatal(self, line: int, what: str, remedy: str) -> RubricError:
        return RubricError(f"{self.path}:{line}: {what}; {remedy}")

    def _compose(self, text: str) -> Node | None:
        try:
            root: Node | None = self._yaml.compose(text)
        except MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            line = mark.line + 1 if mark else 1
            context = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
            what = f"not valid YAML{context}: {error.problem}"
            raise self._fatal(line, what, f"check the indentation and brackets, and {_QUOTE_IT}") from None
        except (YAMLError, ValueError, AssertionError) as error:  # ruamel asserts on an unknown %YAML version.
            line = text.count("\n", 0, getattr(error, "position", 0)) + 1
            raise self._fatal(line, f"not valid YAML: {str(error).splitlines()[0]}", "remove it") from None
        except RecursionError:
            raise self._fatal(1, f"nested more than {MAX_NESTING} levels deep", "flatten it") from None
        return root

    def _convert(self, node: Node, place: Place, depth: int) -> Json:
        line = node.start_mark.line + 1
        self._lines.setdefault(place, line)
        self._values += 1
        self._characters += len(node.value) if isinstance(node, ScalarNode) else 0
        if self._values > MAX_VALUES or self._characters > MAX_RECORD_BYTES:
            what = f"with its aliases written out, the file exceeds {MAX_VALUES:,} values or 16 MiB"
            raise self._fatal(self.line(place[:1]), what, "use fewer aliases, or $ref in a schema")
        if depth > MAX_NESTING:
            raise self._fatal(line, f"nested more than {MAX_NESTING} levels deep", "does an alias contain itself?")
        if not str(node.tag).startswith(_CORE):
            self._note(line, f'YAML reads "{node.tag}" as a tag', _QUOTE_IT)
            return None
        if isinstance(node, MappingNode):
            return self._mapping(node, place, depth)
        if isinstance(node, SequenceNode):
            return [self._convert(item, (*place, index), depth + 1) for index, item in enumerate(node.value)]
        return self._scalar(node, line)

    def _mapping(self, node: MappingNode, place: Place, depth: int) -> dict[str, Json]:
        own: dict[str, Json] = {}
        merged: dict[str, Json] = {}
        for key, item in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, ScalarNode):
                self._note(line, "a key is a list or a mapping", "put quotes around it")
            elif key.tag == _CORE + "merge":
                sources = self._convert(item, (*place, "<<"), depth + 1)
                for source in sources if isinstance(sources, list) else [sources]:
                    if isinstance(source, dict):
                        merged = source | merged
                    else:
                        self._note(line, "<< merges only mappings", "give it an alias of one")
            elif key.value in own:
                first = self.line((*place, key.value))
                self._note(line, f'duplicate key "{key.value}", first on line {first}', "keep one")
            else:
                self._characters += len(key.value)
                self._lines[*place, key.value] = line
                own[key.value] = self._convert(item, (*place, key.value), depth + 1)
        return merged | own

    def _scalar(self, node: Node, line: int) -> Json:
        kind = str(node.tag).removeprefix(_CORE)
        if kind in ("str", "timestamp", "value", "merge"):  # JSON has no dates, and = and << are only text.
            return self._text(node.value, line)
        try:
            value = self._yaml.constructor.construct_object(node) if kind in ("null", "bool", "int", "float") else ...
        except (ValueError, KeyError, IndexError):
            value = ...
        if value is ... or (isinstance(value, float) and not math.isfinite(value)):
            self._note(line, "this is not a JSON value", "write text, a finite number, true, false or null")
            return None
        return value

    def _text(self, text: str, line: int) -> str:
        # JSON writes an emoji as two escapes, which YAML leaves apart.
        halves = text.encode("utf-16", "surrogatepass")
        try:
            return halves.decode("utf-16")
        except UnicodeDecodeError:
            self._note(line, "the text holds half a surrogate pair", "write the whole character")
            return halves.decode("utf-16", "replace")


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_RECORD_BYTES + 1)
    except (OSError, ValueError) as error:
        raise RubricError(f"{path}: cannot be read ({getattr(error, 'strerror', error)}); check the path") from None
    if len(data) > MAX_RECORD_BYTES:
        raise RubricError(f"{path}: larger than 16 MiB; check that it is the right file")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise RubricError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from None
