"""`--cluster`, against a real Dask scheduler and two workers on loopback."""

from pathlib import Path

import pytest

from evaldocket import Docket
from evaldocket.importer import ahead, workers
from evaldocket.rubrics.errors import DocketError
from tests.cluster import dask_cluster, free_address
from tests.support import REFUND, edited_rubric, refund, write_lines

RULE = """
import os, pathlib

def small(input, output):
    here = pathlib.Path(__file__).parent
    if input == 30 and not (here / "killed").exists():
        (here / "killed").touch()
        os.kill(os.getpid(), 9)
    return input < 50
"""


def test_a_cluster_gives_the_same_result_though_a_worker_is_killed(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(ahead, "_LINES", 10)
    with dask_cluster(workers=2, threads=2) as (address, started):
        Path("rules.py").write_text(RULE)
        Path("rubric.yaml").write_text("name: r\nproperties: [{code: LARGE, python: 'rules.py:small', says: Small.}]")
        log = write_lines("numbers.jsonl", ({"id": n, "input": n, "output": "a"} for n in range(80)))
        cli("import", log, "--rubric", "rubric.yaml", "--cluster", address)
        assert sorted(each.poll() or 0 for each in started) == [-9, 0, 0]
        assert [row["id"] for row in cli("export", "records").rows] == [str(n) for n in range(80)]
        assert cli("status", "--json").json["codes"] == {"LARGE": 30}

        # The workers have no copy of these rubrics, as on another machine.
        def gone_once_read(self, *words, init=workers.Workers.__init__):
            init(self, *words)
            (tmp_path / "edited.yaml").unlink()

        monkeypatch.setattr(workers.Workers, "__init__", gone_once_read)
        log, found = write_lines("refunds.jsonl", (refund(n, amount=n) for n in range(120))), []
        for run, cluster in (("here", []), ("there", ["--cluster", address])):
            cli("import", log, "--run", run, "--rubric", edited_rubric(tmp_path, ">= 0", ">= 1"), *cluster)
            cli("recheck", "--run", run, "--rubric", edited_rubric(tmp_path, ">= 0", ">= 5"), *cluster)
            rows = cli("export", "records", "--findings", "--filter", f"run:{run}").rows
            found.append([row | {"run": ""} for row in rows])
        assert found[0] == found[1] and sum(bool(row.get("findings")) for row in found[0]) == 24

        (tmp_path / "edited.yaml").write_text(Path("rubric.yaml").read_text())
        refused = cli("import", "numbers.jsonl", "--run", "b", "--rubric", "edited.yaml", "--cluster", address, code=2)
        assert "must be at the same path" in refused.err


def test_a_cluster_is_refused_under_redaction_before_anything_is_sent(cli, tmp_path):
    log, nowhere = write_lines("log.jsonl", [refund(1)]), free_address()
    assert "raw text" in cli("import", log, "--redact", "email", "--cluster", nowhere, code=2).err
    cli("import", log, "--rubric", REFUND)
    redacting = edited_rubric(tmp_path, "name: refund\n", "name: refund\nredact: [email]\n")
    assert "raw text" in cli("recheck", "--rubric", redacting, "--cluster", nowhere, code=2).err


def test_an_address_that_is_none_says_what_to_give(store):
    with pytest.raises(DocketError, match="tcp://HOST:8786"):
        Docket(store).add([refund(1)], cluster="nonsense://127.0.0.1")
