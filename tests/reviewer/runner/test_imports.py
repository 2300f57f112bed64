import os
import py_compile
from pathlib import Path

import pytest

from evaldocket.runner.targets import load_target
from tests.support import write_lines


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def target(folder, file="app.py"):
    write(folder, {"target.yaml": f"{{name: app, python: '{file}:answer'}}"})
    return load_target(folder / "target.yaml")


def test_every_way_of_importing_a_project_module_is_followed(tmp_path, monkeypatch):
    app = """
import importlib, json, os.path, sys, typing, pydantic, absent
import direct, space.inner.deep, elsewhere
from pack import *
sys.path.insert(0, "vendor")
import added
if typing.TYPE_CHECKING:
    import unused
def answer(request):
    from lazy import thing
    return importlib.import_module("named")
"""
    modules = {"direct.py": "import app, second", "second.py": "import direct", "lazy.py": "not python!"}
    modules |= {"pack/__init__.py": "from . import one\n__all__ = ['two']", "pack/one.py": "from .sub.three import x"}
    modules |= {"pack/sub/__init__.py": "", "pack/sub/three.py": "from ..four import y\nfrom .... import far"}
    modules |= dict.fromkeys(["pack/two.py", "pack/four.py", "space/inner/deep.py", "named.py"], "raise SystemExit")
    others = dict.fromkeys(["unused.py", "pack/unused.py", "vendor/added.py", "lib/elsewhere.py"], "")
    write(tmp_path, modules | others | {"app.py": app})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "lib"))
    assert set(target(tmp_path).imports) == {*modules, "added.py", "elsewhere.py"}


def test_a_version_follows_the_imports_content_and_not_their_place(tmp_path):
    files = {"shop/__init__.py": "", "shop/app.py": "from .rates import answer", "shop/rates.py": "answer = str"}
    for folder in ("here", "there"):
        write(tmp_path / folder, files)
    with target(tmp_path / "here", "shop/app.py") as before:
        assert before.call(1).text == "1" and before.version == target(tmp_path / "there", "shop/app.py").version
    write(tmp_path / "here", {"shop/rates.py": "answer = repr"})
    after = target(tmp_path / "here", "shop/app.py")
    assert after.version != before.version and before.changed_files() == ["rates.py"]
    assert after.why_changed(before.description) == "It imports shop/rates.py, which changed."
    assert "covers the project modules" in after.why_changed({"version": "from before imports counted"})


def test_a_module_that_is_listed_under_files_moves_no_version(tmp_path):
    write(tmp_path, {"app.py": "from logic import answer", "logic.py": "answer = str"})
    write(tmp_path, {"t.yaml": "{name: t, python: 'app.py:answer', files: [logic.py]}"})
    listed = load_target(tmp_path / "t.yaml")
    assert not listed.imports


def test_a_module_edited_within_the_second_does_not_run_from_its_pyc(tmp_path):
    write(tmp_path, {"app.py": "from logic import answer", "logic.py": "answer = lambda request: 'old'"})
    was = (logic := tmp_path / "logic.py").stat()
    py_compile.compile(str(logic), invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    logic.write_text("answer = lambda request: 'new'")
    os.utime(logic, ns=(was.st_atime_ns, was.st_mtime_ns))
    with target(tmp_path) as system:
        assert system.call(1).text == "new"


@pytest.fixture
def tools(cli, tmp_path):
    rubric = "{name: s, output_schema: {}, properties: [{code: NEGATIVE, holds: output.n >= 0}],"
    write(tmp_path, {"rubric.yaml": rubric + " criteria: [{id: ok, question: Is it right}]}"})
    write(tmp_path, {"app.py": "from logic import answer", "logic.py": "answer = lambda request: {'n': -1}"})
    target(tmp_path)
    write_lines("in.jsonl", [{"id": "a", "input": {"text": "One."}}])
    tools = ("--rubric", "rubric.yaml", "--target", "target.yaml", "--run", "first")
    cli("run", *tools, "--inputs", "in.jsonl")
    return tools


def test_editing_an_imported_module_makes_another_system(cli, tools):
    assert cli("shrink", *tools, "--json").json["shrinks"][0]["replayed"] == [5, 5]
    Path("logic.py").write_text("answer = lambda request: {'n': +1}")
    assert "It imports logic.py, which changed" in cli("run", *tools, "--inputs", "in.jsonl", code=2).err
    again = cli("shrink", *tools)
    assert "Not reproduced in 5 calls" in again.out and "logic.py" in again.err and "To confirm" not in again.out


def test_editing_a_module_that_a_grader_imports_grades_anew(cli, tools, tmp_path):
    judge = "from taste import SAID\njudge = lambda asked: {'verdict': SAID, 'evidence': ['/output']}"
    write(tmp_path, {"g.yaml": "{name: g, python: 'g.py:judge'}", "g.py": judge})
    for verdict in ("pass", "fail"):
        Path("taste.py").write_text(f"SAID = '{verdict}'")
        result = cli("grade", "--rubric", "rubric.yaml", "--grader", "g.yaml", "--json")
        assert result.json["graded"][0]["verdicts"] == {verdict: 1}
        assert ("taste.py" in result.err) == (verdict == "fail")
