import subprocess
import sys

import pytest

from evaldocket import Docket, DocketError
from tests.support import fill, refund


def test_a_script_works_through_findings_and_criteria(store, location):
    record = refund(1, amount=101, grade="fail")
    fill(store, [record])
    with Docket.open(location) as docket:
        task = docket.next("r1")
        assert (task.run, task.id, task.attempt, task.input, task.output) == (
            "run",
            "c1",
            1,
            record["input"],
            record["output"],
        )
        assert (task.criterion, task.options) == ("finding:INVALID_AMOUNT:", ["real", "check_wrong", "out_of_domain"])
        with pytest.raises(DocketError, match="real, check_wrong"):
            docket.vote(task, "fail")
        assert docket.next("r1") == task
        docket.vote(task, "real")
        docket.vote(docket.next("r1"), "FAIL", note="cites the wrong order")
        assert docket.next("r1") is None
        assert docket.undo("r1")
        assert docket.next("r1").criterion == "supported"


def test_opening_does_not_create_a_store(tmp_path):
    with pytest.raises(DocketError, match="no store"):
        Docket.open(tmp_path / "typo.db")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("evaldocket.cli", "sqlalchemy textual numpy"),
        (
            "evaldocket.tui.app",
            "alembic numpy sklearn scipy hypothesis jsonschema jsonschema_rs cel_expr_python ruamel",
        ),
        ("evaldocket.admin.status", "numpy jsonschema_rs cel_expr_python"),
    ],
)
def test_slow_libraries_load_only_where_they_are_used(module, heavy):
    loaded = subprocess.check_output([sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"], text=True)
    assert not set(loaded.split()) & set(heavy.split())
