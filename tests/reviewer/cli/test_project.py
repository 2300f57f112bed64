"""The project file, and errors as JSON."""

from pathlib import Path

import pytest

from tests.support import REFUND, refund, simulated_target, write_lines


@pytest.fixture
def project(cli, tmp_path, monkeypatch):
    monkeypatch.delenv("EVALDOCKET_STORE")
    Path("rubric.yaml").write_text(REFUND.read_text())
    Path("evaldocket.toml").write_text('store = "ours.db"\nrubric = "rubric.yaml"\ntarget = "target.yaml"\n')
    (tmp_path / "below").mkdir()
    return tmp_path


def test_commands_need_no_flag_that_the_project_gives(cli, project):
    simulated_target(project)
    assert "findings: 1" in cli("import", write_lines("log.jsonl", [refund(1, amount=101)])).out
    cli("run", "--run", "new", "--generate", 3)
    assert "new, 3 outputs" in cli("gate", code=None).out
    assert Path("ours.db").exists() and not Path("evaldocket.db").exists()


def test_a_flag_outranks_the_environment_which_outranks_the_file(cli, project, monkeypatch):
    monkeypatch.setenv("EVALDOCKET_STORE", "env.db")
    assert "no store at env.db" in cli("status", code=2).err
    assert "no store at flag.db" in cli("status", "--store", "flag.db", code=2).err


def test_it_is_found_above_only_within_a_repository(cli, project, monkeypatch):
    monkeypatch.chdir("below")
    assert "no store at evaldocket.db" in cli("status", code=2).err
    (project / ".git").mkdir()
    assert "no store at ../ours.db" in cli("status", code=2).err
    (project / "below" / ".git").mkdir()
    assert "no store at evaldocket.db" in cli("status", code=2).err


@pytest.mark.parametrize(
    ("text", "said"),
    [('rubrik = "r.yaml"', 'unknown key "rubrik"'), ("store = 3", "store must name a file"), ("store = x", "line 1")],
)
def test_a_mistake_in_it_is_named(cli, project, text, said):
    Path("evaldocket.toml").write_text(text)
    assert cli("status", code=2).err.startswith("evaldocket.toml: ") and said in cli("status", code=2).err


def test_init_writes_a_project_and_for_a_model_the_rest_but_overwrites_nothing(cli, monkeypatch):
    monkeypatch.setenv("EVALDOCKET_STORE", "postgresql://me:secret@localhost/evals")
    Path("models.py").write_text("from pydantic import BaseModel\nclass Answer(BaseModel):\n    total: int\n")
    Path("judge.yaml").write_text("name: mine\n")
    Path("app.py").write_text("def respond(input):\n    return {'total': 1}\n")
    cli("init", "--schema", "models.py:Answer")
    assert Path("judge.yaml").read_text() == "name: mine\n" and "secret" not in Path("evaldocket.toml").read_text()
    monkeypatch.delenv("EVALDOCKET_STORE")
    cli("run", "--run", "r", "--inputs", write_lines("inputs.jsonl", [{"input": "What is it?"}]))
    assert cli("report", "--json").json["validity"]["value"] == 1


def test_with_json_an_error_is_json_too(cli):
    Path("log.jsonl").write_text('{"input": 1}\n')
    error = cli("import", "log.jsonl", "--json", code=2).json["error"]
    assert error["where"] == "log.jsonl:1" and "output" in error["message"] and "--map" in error["hint"]
    assert "--nonsense" in cli("status", "--json", "--nonsense", code=2).json["error"]["message"]
    assert cli("status", code=2).out == ""


def test_an_export_as_json_holds_its_rows_or_counts_them(cli):
    cli("import", write_lines("log.jsonl", [refund(1)]))
    assert [row["id"] for row in cli("export", "records", "--json").json["rows"]] == ["c1"]
    assert cli("export", "records", "--out", "r.jsonl", "--json").json == {"count": 1, "rows": []}
