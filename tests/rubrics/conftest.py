import json
from pathlib import Path
from textwrap import dedent

import pytest

from evaldocket import rubrics
from evaldocket.rubrics.rubric import RubricError, load_rubric


@pytest.fixture(scope="session")
def refund():
    return load_rubric(Path(rubrics.__file__).parent / "examples/refund/rubric.yaml")


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads a rubric, given as YAML or as its keys, from a folder that also holds `files`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)

    def load(text=None, files=None, python=None, **keys):
        for name, content in {
            "rubric.yaml": {"name": "test"} | keys if text is None else text,
            **(files or {}),
        }.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(dedent(content) if isinstance(content, str) else json.dumps(content), "utf-8")
        return load_rubric(Path("rubric.yaml"), python)

    return load


@pytest.fixture
def mistakes(load):
    def mistakes(*arguments, **keys):
        with pytest.raises(RubricError) as caught:
            load(*arguments, **keys)
        return str(caught.value).splitlines()

    return mistakes
