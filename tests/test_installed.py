"""The wheel, in a project that has a `store`, `rubrics` and `reviewer` of its own."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.support import REFUND, ROOT, simulated_target, unauthorized, write_lines

OWN_TEST = """
import evaldocket, reviewer, rubrics, store

def test_both_import():
    assert (store.MINE, rubrics.MINE, reviewer.MINE) == (1, 1, 1)
    assert "site" in evaldocket.__file__ and evaldocket.check
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(folder)
    return folder


def python(site, folder, *words):
    plugins = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": str(site)}
    return subprocess.run(
        [sys.executable, *words], cwd=folder, env=os.environ | plugins, capture_output=True, text=True
    )


def test_one_package_is_installed_and_the_links_give_the_same(site):
    assert {each.name for each in site.iterdir() if "-" not in each.name} == {"evaldocket"}
    linked = {each.name for each in (ROOT / ".links/evaldocket").iterdir()} - {"__pycache__"}
    assert linked == {each.name for each in (site / "evaldocket").iterdir()} and "py.typed" in linked


def test_a_projects_regressions_run_under_pytest(site, tmp_path):
    for name in ("store", "rubrics", "reviewer"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("MINE = 1")
    shutil.copy(REFUND, tmp_path / "rubric.yaml")
    simulated_target(tmp_path)
    (tmp_path / "test_own.py").write_text(OWN_TEST)
    (tmp_path / "pytest.ini").write_text("[pytest]\nevaldocket_rubric = rubric.yaml\nevaldocket_target = target.yaml")
    cases = {"c1": "A manager.", "c2": "Nobody.", "c3": "Left out."}
    known = {"code": "UNAUTHORIZED_REFUND", "explanation": "a claim is believed", "reproduced": [5, 5]}
    rows = [
        known | {"id": f"X-{n}", "input": unauthorized(n, text)["input"], "lineage": {"case": name}}
        for n, (name, text) in enumerate(cases.items())
    ]
    write_lines(tmp_path / "refund.regressions.jsonl", rows)
    done = python(site, tmp_path, "-m", "pytest", "-p", "evaldocket", "-k", "not c3", "--junitxml", "out.xml")
    tests = {
        each.get("name"): each.findtext("failure") for each in ElementTree.parse(tmp_path / "out.xml").iter("testcase")
    }
    failure = tests.pop("UNAUTHORIZED_REFUND[c1-0]")
    assert tests == {"UNAUTHORIZED_REFUND[c2-1]": None, "test_both_import": None}, done.stdout
    for part in ("still failing", "a claim is believed", "A manager.", '"action": "refund"', "finding: UNAUTH"):
        assert part in failure


def test_the_plugin_does_nothing_where_it_is_not_set_up(site, tmp_path):
    Path(tmp_path / "regressions.jsonl").write_text("not JSON")
    (tmp_path / "test_own.py").write_text(
        "import sys\ndef test_light():\n"
        "    assert sorted(n for n in sys.modules if n.startswith(('evaldocket.', 'sqlalchemy'))) == "
        "['evaldocket.pytest_plugin']"
    )
    assert "1 passed in" in python(site, tmp_path, "-m", "pytest", "-p", "evaldocket").stdout
