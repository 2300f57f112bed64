"""A schema as a provider's SDK would send it in strict mode. Our own checks always use the whole.

The SDKs expect what Pydantic writes. Other schemas are first put in that form, so that references still lead
somewhere, and closing an object forbids none of the fields that it declares in another branch.
"""

import json
import re
from contextlib import suppress
from urllib.parse import unquote, urljoin

from evaldocket.rubrics.checks.schemas import children
from evaldocket.rubrics.values import MISSING, Json, at, pointer, steps

Schema = dict[str, Json]

_LOGIC = {"not", "if", "then", "else", "dependentRequired", "dependentSchemas", "dependencies"}
_SHAPES = {"patternProperties", "propertyNames", "minProperties", "maxProperties", "unevaluatedProperties"}
_LISTS = {"uniqueItems", "contains", "minContains", "maxContains", "unevaluatedItems", "additionalItems"}
_RANGES = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
UNENFORCED = _LOGIC | _SHAPES | _LISTS
_RULES = UNENFORCED | _RANGES | {"minLength", "maxLength", "pattern", "minItems", "maxItems", "prefixItems"}
_RULES |= {"enum", "const", "format"}
_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
FORMATS = {"openai": _FORMATS, "anthropic": _FORMATS | {"uri"}}
_DEFINITIONS = ("$defs", "definitions")
_SCALARS = ("string", "number", "boolean", "null")
_MOST_INLINED = 2000  # Definitions that use one another could otherwise grow exponentially.


def enforceable(schema: Json, provider: str, notes: dict[str, None]) -> Json:
    """The schema to send. `notes` gathers what the provider will treat differently from the rubric."""
    return _Transform(_with_pointers(schema), provider, notes).whole() if isinstance(schema, dict) else schema


def _with_pointers(schema: Schema) -> Schema:
    """A copy in which each reference to an `$id`, an anchor or an embedded file is a pointer from the root."""
    root, places, references = json.loads(json.dumps(schema)), dict[str, str](), list[tuple[Schema, str]]()

    def visit(node: Schema, place: str, base: str) -> None:
        if isinstance(own := node.get("$id", node.get("id")), str):
            base, anchor = _address(base, own)
            places.setdefault(f"{base}#{anchor}", place)
        places.setdefault(f"{base}#{node.get('$anchor', '')}", place)
        if isinstance(node.get("$ref"), str):
            references.append((node, base))
        for path, child in children(node):
            visit(child, place + pointer(path).replace("%", "%25"), base)

    places["#"] = "#"
    visit(root, "#", "")
    for node, base in references:
        name, fragment = _address(base, node["$ref"])
        anchor, inside = ("", fragment) if fragment.startswith("/") else (fragment, "")
        if (place := places.get(f"{name}#{anchor}")) and at(root, steps(unquote(place[1:] + inside))) is not MISSING:
            node["$ref"] = place + inside
    return dict(root)


def _address(base: str, reference: str) -> tuple[str, str]:
    name, _, fragment = reference.partition("#")
    return urljoin(base, name) if name else base, fragment


class _Transform:
    def __init__(self, root: Schema, provider: str, notes: dict[str, None]) -> None:
        self._root, self._provider, self._notes = root, provider, notes
        self._places: dict[str, tuple[str, str]] = {}  # Where the target of each reference is sent.
        self._waiting: list[str] = []
        self._inlined = 0

    def whole(self) -> Schema:
        for group in _DEFINITIONS:
            for name in self._root.get(group, ()):
                self._reference(f"#/{group}/{name.replace('~', '~0').replace('/', '~1').replace('%', '%25')}")
        sent = self._sent(self._root, ("#",))
        for ref in self._waiting:  # It grows meanwhile.
            group, name = self._places[unquote(ref)]
            sent.setdefault(group, {})[name] = self._sent(self._target(ref), (ref,))
        return sent

    def _note(self, note: str) -> None:
        self._notes[note] = None

    def _target(self, ref: str) -> Json:
        with suppress(ValueError):
            if ref == "#" or ref.startswith("#/"):
                return at(self._root, steps(unquote(ref[1:])))
        return MISSING

    def _reference(self, ref: str) -> str:
        """Providers follow a reference only to the root or its definitions, so any other target joins those."""
        if ref == "#" or self._target(ref) is MISSING:
            return ref
        if (key := unquote(ref)) not in self._places:
            first, *rest = map(str, steps(key[1:]))
            group = "definitions" if (first, self._provider) == ("definitions", "openai") else "$defs"
            name = re.sub(r"[/~%#: ]", "_", "_".join(rest if first in _DEFINITIONS else [first, *rest]))
            while (group, name) in self._places.values():
                name += "_"
            self._places[key] = group, name
            self._waiting.append(ref)
        return "#/{}/{}".format(*self._places[key])

    def _sent(self, schema: Json, within: tuple[str, ...]) -> Schema:
        """`within` are the references whose targets are being written, which cannot be inlined again."""
        node = _own(schema)
        while True:
            parts = node.get("allOf", [])
            if "$ref" in node and self._needs_inlining(node) and (target := self._inline(node["$ref"], within)):
                within += (node.pop("$ref"),)
                node = _merged(node, target)
            elif parts and (self._provider == "openai" or parts[1:] or "object" in _types(_typed(node))):
                del node["allOf"]
                for part in map(_own, parts):
                    while "$ref" in part and (target := self._inline(part["$ref"], within)):
                        within += (part.pop("$ref"),)
                        part = _merged(part, target)
                    node = _merged(node, part)
                if parts[1:]:
                    self._note("allOf is sent as one merged schema")
            else:
                break
        if "$ref" in node:
            described = self._provider == "anthropic" and "description" in node
            for key in sorted(node.keys() & _RULES):
                self._note(f"{key} is not enforced")
            return {"$ref": self._reference(node["$ref"])} | ({"description": node["description"]} if described else {})
        node = self._with_union(_typed(node))
        if "object" in _types(node):
            if node.get("additionalProperties", not node.get("properties")) is not False:
                self._note("objects take only the fields that they name")
            node["additionalProperties"] = False
        if isinstance(node.get("items"), list):  # A tuple, in the drafts before 2020.
            node["prefixItems"] = node.pop("items")
        if self._provider == "anthropic" and node.get("prefixItems"):
            node["items"] = {"anyOf": node["prefixItems"] + [node["items"]] * isinstance(node.get("items"), dict)}
        return self._openai(node, within) if self._provider == "openai" else self._anthropic(node, within)

    def _needs_inlining(self, node: Schema) -> bool:
        if self._provider == "anthropic":
            return "properties" in node
        is_root = node == _own(self._root)  # Its definitions stand beside the reference.
        return is_root or any(key != "$ref" and (key, value) != ("default", None) for key, value in node.items())

    def _inline(self, ref: str, within: tuple[str, ...]) -> Schema:
        if ref in within or self._inlined >= _MOST_INLINED:
            return {}
        self._inlined += 1
        return _own(self._target(ref))

    def _with_union(self, node: Schema) -> Schema:
        """With `anyOf` as its only union, and no branch that depends on what stands beside it."""
        if "oneOf" in node:
            if "discriminator" not in node:
                self._note("oneOf is enforced only as anyOf")
            node.setdefault("anyOf", node.pop("oneOf"))
        if not (branches := [*map(_own, node.get("anyOf", ()))]):
            return node
        if "object" in _types(node):
            fields = node.get("properties", {}).keys()
            if fields and not any("$ref" in each or each.get("properties", {}).keys() - fields for each in branches):
                self._note("anyOf and oneOf beside an object's fields are not enforced")
                return {key: value for key, value in node.items() if key != "anyOf"}
            shared: Schema = {key: node.pop(key) for key in ("type", "properties", "required") if key in node}
            node.pop("additionalProperties", None)
            node["anyOf"] = [each if "$ref" in each and not fields else _merged(each, shared) for each in branches]
        elif "type" in node:
            node["anyOf"] = [each if "$ref" in each else {"type": node["type"]} | each for each in branches]
        return node

    def _openai(self, node: Schema, within: tuple[str, ...]) -> Schema:
        sent: Schema = {}
        for key, value in node.items():
            if key in UNENFORCED or (key == "format" and value not in FORMATS["openai"]):
                self._note(f"format {value} is not enforced" if key == "format" else f"{key} is not enforced")
            elif key == "properties":
                sent[key] = {name: self._sent(each, within) for name, each in value.items() if each is not False}
            elif key in ("anyOf", "prefixItems"):
                sent[key] = [self._sent(each, within) for each in value]
            elif key == "items":
                sent[key] = value and self._sent(value, within)
            elif key not in ("$schema", "$id", "id", "allOf") and (key, value) != ("default", None):
                sent[key] = value
        if "properties" in sent:
            if not isinstance(named := sent.get("required", []), list) or sent["properties"].keys() - named:
                self._note("optional fields are sent as required")
            sent["required"] = list(sent["properties"])
        return sent

    def _anthropic(self, node: Schema, within: tuple[str, ...]) -> Schema:
        """What is not enforced goes into the description, where the model may still follow it."""
        kind, types = node.get("type"), _types(node)
        node.pop("type", None)
        sent: Schema = {key: node.pop(key) for key in ("enum", "const") if key in node and _are_scalars(node[key], key)}
        if sent:
            types = []
        if union := next((key for key in ("anyOf", "allOf") if node.get(key)), None):
            sent[union] = [self._sent(each, within) for each in node.pop(union)]
        elif not sent and kind:
            sent["type"] = kind
        elif not sent:
            self._note("a value of no stated type cannot be an object or a list")
            sent["anyOf"] = [{"type": each} for each in _SCALARS]
        sent |= {key: node.pop(key) for key in ("description", "title") if key in node}
        if "object" in types:
            fields = node.pop("properties", {}).items()
            sent["properties"] = {name: self._sent(each, within) for name, each in fields if each is not False}
            sent |= {key: node.pop(key) for key in ("additionalProperties", "required") if key in node}
        if "string" in types and node.get("format") in FORMATS["anthropic"]:
            sent["format"] = node.pop("format")
        if "array" in types:
            if (items := node.pop("items", False)) is not False:
                sent["items"] = self._sent(items, within)
            if node.get("minItems") in (0, 1):
                sent["minItems"] = node.pop("minItems")
        for key in ("format",) * ("string" in types) + ("minItems",) * ("array" in types):
            if key in node:  # The SDK names these last.
                node[key] = node.pop(key)
        for key in (key for key in node if key in _RULES):
            self._note(f"format {node[key]} is not enforced" if key == "format" else f"{key} is not enforced")
        if node:
            rest = ", ".join(f"{key}: {value}" for key, value in node.items())
            sent["description"] = (f"{sent['description']}\n\n" if "description" in sent else "") + f"{{{rest}}}"
        return sent


def _own(schema: Json) -> Schema:
    """A copy without its definitions."""
    return {k: v for k, v in schema.items() if k not in _DEFINITIONS} if isinstance(schema, dict) else {}


def _types(node: Schema) -> list[str]:
    return kind if isinstance(kind := node.get("type", []), list) else [kind]


def _typed(node: Schema) -> Schema:
    """With the type that its keywords imply, if it states none."""
    implied = {"properties": "object", "items": "array", "prefixItems": "array", "pattern": "string"}
    return next(({"type": kind} | node for key, kind in implied.items() if key in node), node)


def _merged(node: Schema, other: Schema) -> Schema:
    """The fields of both. On any other keyword, the first has its way."""
    merged = other | node
    if "properties" in node and "properties" in other:
        ours, theirs = node["properties"], other["properties"]
        both = {name: _merged(_own(ours[name]), _own(theirs[name])) for name in ours.keys() & theirs.keys()}
        merged["properties"] = ours | theirs | both
    if isinstance(node.get("required"), list) and isinstance(other.get("required"), list):
        merged["required"] = list(dict.fromkeys(node["required"] + other["required"]))
    if "allOf" in node and "allOf" in other:
        merged["allOf"] = node["allOf"] + other["allOf"]
    return merged


def _are_scalars(value: Json, key: str) -> bool:
    values = value if key == "enum" else [value]
    return bool(values) and not any(isinstance(each, dict | list) for each in values)
