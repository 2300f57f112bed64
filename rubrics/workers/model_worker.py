"""Describes a Pydantic model, and then validates each request. Arguments: the file, the model, the rubric's folder.

This runs under the user's Python, which may be older than ours and has none of our packages.
"""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

_functions = runpy.run_path(str(Path(__file__).with_name("function_worker.py")))

# The kinds of core schema that JSON Schema has a twin of, and the keys that ask more of one than its twin does.
_EXPRESSED = {
    *("any", "none", "bool", "int", "float", "str", "date", "time", "datetime", "timedelta", "uuid", "literal", "enum"),
    *("list", "tuple", "set", "frozenset", "dict", "union", "tagged-union", "nullable", "default", "computed-field"),
    *("model", "model-fields", "model-field", "typed-dict", "typed-dict-field", "definitions", "definition-ref"),
    *("dataclass", "dataclass-args", "dataclass-field"),
}
_LIMITS = ("gt", "ge", "lt", "le", "multiple_of", "now_op", "tz_constraint", "version", "strict", "strip_whitespace")


def load(path: Path, folder: str) -> ModuleType:
    root = path.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    sys.path[:0] = [str(root), folder]
    if root != path.parent:  # Inside a package, where relative imports need the module's full name.
        parts = path.relative_to(root).with_suffix("").parts
        return importlib.import_module(".".join(part for part in parts if part != "__init__"))
    name = f"{path.stem}_" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def nodes(core: Any) -> Iterator[dict[str, Any]]:
    """Every part of a core schema that takes part in validation, nested models included."""
    if isinstance(core, dict):
        if is_node := isinstance(core.get("type"), str):
            yield core
        core = [item for key, item in core.items() if not (is_node and key in ("metadata", "serialization", "default"))]
    if isinstance(core, (list, tuple)):
        for item in core:
            yield from nodes(item)


def validators(node: dict[str, Any]) -> Iterator[str]:
    """The name of the user's own function that a node calls, if any."""
    if node["type"].startswith("function-") and isinstance(call := node.get("function"), dict):
        yield from _if_own(getattr(call["function"], "func", call["function"]))
    if node["type"] in ("model", "dataclass") and node.get("post_init"):  # It may refuse a value too.
        hook = getattr(node["cls"], "model_post_init" if node["type"] == "model" else "__post_init__", None)
        yield from _if_own(hook) if hook else ()


def beyond_the_schema(node: dict[str, Any]) -> Iterator[str]:
    """What a node asks that its JSON Schema does not show, such as "date now_op=past"."""
    kind = node["type"]
    if kind in ("no-info", "with-info"):  # A function, which may be one of Pydantic's with a limit bound to it.
        bound = getattr(node["function"], "keywords", {})
        yield from (f"{key}={value}" for key, value in bound.items() if key in _LIMITS or key.endswith("_length"))
        return
    shown = _LIMITS[:5] if kind in ("int", "float") else ()
    keys = [*_LIMITS, "max_digits", "decimal_places", "allowed_schemes", "host_required"]
    asked = [f"{key}={node[key]}" for key in keys if key not in shown and node.get(key, False) is not False]
    asked = [each for each in asked if not each.endswith("=None")]
    asked += ["strict=True"] * bool(node.get("config", {}).get("strict"))
    if asked or kind not in _EXPRESSED:
        yield " ".join([kind, *asked])


def _if_own(function: Any) -> Iterator[str]:
    if (getattr(function, "__module__", None) or "").partition(".")[0] not in ("pydantic", "pydantic_core"):
        yield getattr(function, "__qualname__", type(function).__name__)


def describe(model: Any) -> dict[str, Any]:
    from pydantic import TypeAdapter
    from pydantic.json_schema import GenerateJsonSchema

    class Marking(GenerateJsonSchema):
        def decimal_schema(self, schema: Any) -> Any:
            return {"decimal": True}

    adapter = TypeAdapter(model)
    parts = list(nodes(adapter.core_schema))
    has_decimals = any(node["type"] == "decimal" for node in parts)
    return {
        "schema": adapter.json_schema(),
        "validators": sorted({each for node in parts for each in validators(node)}),
        "constraints": [each for node in parts for each in beyond_the_schema(node)],
        "decimals": adapter.json_schema(schema_generator=Marking) if has_decimals else None,
    }


def judge(adapter: Any, text: str, doubts: list[list[Any]]) -> dict[str, Any]:
    """What the model has against a value. If nothing, whether each doubted place is just as the model writes it."""
    from pydantic import ValidationError

    try:
        instance = adapter.validate_json(text)
    except ValidationError as error:
        found = error.errors(include_url=False, include_context=False, include_input=False)
        first = {each["type"]: each for each in reversed(found)}.values()  # So that no kind is cut off.
        return {"faults": [[each["loc"], each["type"], each["msg"][:1000]] for each in [*found[:100], *first]]}
    except (Exception, SystemExit) as error:
        return {"error": f"{type(error).__name__}: {error}"[:1000]}
    if doubts:
        with suppress(Exception):  # A model need not be able to dump itself.
            dumps = (adapter.dump_python(instance, mode=m, by_alias=False, round_trip=True) for m in ("json", "python"))
            forms = [json.loads(text), *(_functions["with_input_names"](instance, each) for each in dumps)]
            return {"faults": [], "own": [_is_own_form(forms, path) for path in doubts]}
    return {"faults": []}


def _is_own_form(forms: list[Any], path: list[Any]) -> bool:
    """It stands for something that JSON lacks, such as a time with no zone, and nothing was changed to read it."""
    try:
        for step in path:
            forms = [each[step] for each in forms]
    except (LookupError, TypeError):
        return False
    given, written, held = forms
    return bool(held != written and json.dumps(given, sort_keys=True) == json.dumps(written, sort_keys=True))


def answers(requests: Iterator[Any]) -> Iterator[dict[str, Any]]:
    path, name, folder = Path(sys.argv[1]), sys.argv[2], sys.argv[3]
    # What runs must be the source that was hashed, and a cached .pyc may be a second stale.
    _functions["compile_project_afresh"]()
    recorder = _functions["start_recording"](folder)
    try:
        if not hasattr(module := load(path, folder), name):
            classes = [key for key, value in vars(module).items() if isinstance(value, type)]
            yield {"error": f"there is no model {name}", "classes": classes}
            return
        json.dumps(described := describe(getattr(module, name)))  # A schema's extras may hold anything.
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        first_line = str(error).partition("\n")[0]
        failure = {"error": f"{type(error).__name__}: {first_line}", "import": isinstance(error, ImportError)}
        yield {**failure, "line": lines[-1] if lines else None}
        return
    from pydantic import TypeAdapter

    yield {**described, "read": recorder.take()}
    adapter = TypeAdapter(getattr(module, name))
    for request in requests:
        yield {**judge(adapter, *request), "read": recorder.take()}


if __name__ == "__main__":
    _functions["serve"](answers)
    os._exit(0)  # Threads that the application started on import must not keep it alive.
