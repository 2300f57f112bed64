"""Lists the project modules that a file imports, by reading them and running none.

It runs under the user's Python, whose path and grammar decide the answer, so it imports nothing of ours.
"""

from __future__ import annotations

import ast
import os
import runpy
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

_STANDARD = Path(os.__file__).resolve().parent


def in_project(file: str) -> bool:
    """Neither of the standard library nor installed. An editable install is the project: its source is edited."""
    path = Path(file).resolve()
    return _STANDARD not in path.parents and not {"site-packages", "dist-packages"} & set(path.parts)


def place_of(file: Path) -> tuple[Path, list[str]]:
    """The folder that a file is imported from, and the packages that lead to it."""
    package: list[str] = []
    root = file.parent
    while (root / "__init__.py").exists() and root != root.parent:
        package.insert(0, root.name)
        root = root.parent
    return root, package


class Walk:
    def __init__(self, file: Path) -> None:
        root, package = place_of(file)
        sys.path.insert(0, str(root))
        self.found: dict[str, str] = {}  # Paths, by a name that is the same on every machine.
        self._file = file.resolve()
        self._folders: dict[str, list[str]] = {}  # For each name that was tried, where its submodules are.
        self._added: list[str] = []
        self._unread = [(file, ".".join(package))]

    def run(self) -> None:
        while self._unread:
            file, package = self._unread.pop()
            try:
                nodes = list(_run_time_nodes(ast.parse(file.read_bytes())))
            except (SyntaxError, ValueError, OSError, RecursionError):
                continue  # Importing it will say what is wrong.
            self._added += [folder for node in nodes for folder in _put_on_path(node, file)]
            for name in [name for node in nodes for name in _imported(node, package)]:
                self._visit(name)

    def _visit(self, name: str) -> list[str]:
        if name not in self._folders:
            spec = self._find(name)
            folders = [each for each in (spec and spec.submodule_search_locations) or () if in_project(each)]
            self._folders[name] = folders
            if spec and spec.has_location and spec.origin and in_project(spec.origin):
                path = Path(spec.origin).resolve()
                if path != self._file:
                    self.found[name.replace(".", "/") + "/__init__" * bool(folders) + path.suffix] = str(path)
                    self._unread.append((path, name if folders else name.rpartition(".")[0]))
        return self._folders[name]

    def _find(self, name: str) -> ModuleSpec | None:
        parent, _, last = name.rpartition(".")
        if parent:  # Not by its full name, which would import the parent.
            return _within(last, self._visit(parent))
        try:
            return find_spec(name) or _within(name, self._added)
        except (ImportError, ValueError):
            return None


def _within(name: str, folders: list[str]) -> ModuleSpec | None:
    spec = PathFinder.find_spec(name, folders)
    if spec and not spec.has_location:  # A namespace package, which would look for more of itself on sys.path.
        spec.submodule_search_locations = [str(Path(each, name)) for each in folders if Path(each, name).is_dir()]
    return spec


def _run_time_nodes(tree: ast.AST) -> Iterator[ast.AST]:
    waiting = [tree]
    while waiting:
        yield (node := waiting.pop())
        for_types = isinstance(node, ast.If) and _last_name(node.test) == "TYPE_CHECKING"
        waiting += node.orelse if isinstance(node, ast.If) and for_types else ast.iter_child_nodes(node)


def _imported(node: ast.AST, package: str) -> list[str]:
    """The names that may be modules. One that is only a function or a class is not found, which does no harm."""
    names = []
    if isinstance(node, ast.Import):
        names = [alias.name for alias in node.names]
    elif isinstance(node, ast.ImportFrom):
        base = "." * node.level + (node.module or "")
        names = [base, *(base + "." * bool(node.module) + alias.name for alias in node.names)]
    elif isinstance(node, ast.Call) and node.args and _last_name(node.func) in ("import_module", "__import__"):
        names = _texts(node.args[0]) if isinstance(node.args[0], ast.Constant) else []
    elif isinstance(node, ast.Assign) and _last_name(node.targets[0]) == "__all__":  # What `import *` brings.
        names = [f".{name}" for name in _texts(node.value)]
    depth = len(package.split(".")) if package else 0
    return [resolve_name(name, package) for name in names if name and len(name) - len(name.lstrip(".")) <= depth]


def _put_on_path(node: ast.AST, file: Path) -> list[str]:
    """Guesses at the folder in `sys.path.insert(...)`. They are tried only for a module that is found nowhere else."""
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)):
        return []
    if _last_name(node.func.value) != "path" or node.func.attr not in ("insert", "append", "extend"):
        return []
    bases = [Path.cwd(), *list(file.parents)[:3]]
    return [str(base.joinpath(*parts)) for parts in (_texts(node), ["src"]) for base in bases]


def _texts(node: ast.AST) -> list[str]:
    constants = (each for each in ast.walk(node) if isinstance(each, ast.Constant))
    in_order = sorted(constants, key=lambda each: (each.lineno, each.col_offset))
    return [each.value for each in in_order if isinstance(each.value, str)]


def _last_name(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def answers(requests: Iterator[object]) -> Iterator[dict[str, str]]:
    walk = Walk(Path(sys.argv[1]))
    walk.run()
    yield walk.found


if __name__ == "__main__":
    runpy.run_path(str(Path(__file__).with_name("protocol.py")))["serve"](answers)
