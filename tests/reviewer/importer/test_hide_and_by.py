"""--records, --hide and --by."""

import json
from pathlib import Path

import pytest

from evaldocket import Docket

ROWS = [
    {"input": {"q": f"q{n}", "customer": {"plan": plan}, "expected": "zebra"}, "output": "a", "reward": n, "b": "c"}
    for n, plan in enumerate(["pro", "free"])
]


@pytest.fixture(autouse=True)
def log(cli):
    Path("log.json").write_text(json.dumps({"result": {"rows": ROWS}}, indent=1))


@pytest.mark.parametrize("front", ["command", "python"])
def test_nested_records_are_hidden_sliced_and_paired(cli, location, front):
    if front == "command":
        flags = "--records result.rows --hide reward --hide input.expected --by customer.plan --map versus=b"
        cli("import", "log.json", *flags.split())
    else:
        with Docket.open(location, create=True) as docket:
            hide = ["reward", "input.expected"]
            docket.add("log.json", records="result.rows", hide=hide, by="customer.plan", map=["versus=b"])
    (row,) = cli("export", "records", "--filter", "customer.plan:pro reward:0").rows
    assert (row["input"], row["versus"]) == ({"q": "q0", "customer": {"plan": "pro"}}, {"output": "c"})
    assert row["hidden"] == {"reward": 0, "input.expected": "zebra"} and "reward" not in row
    assert [cli("status", "--json", "--filter", word).json["outputs"] for word in ("zebra", "q0")] == [0, 1]


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("--records result.row", "result.rows"),
        ("--records result.rows --hide rewrad", '"reward"'),
        ("--records result.rows --by customer", "names no field that holds"),
    ],
)
def test_a_name_that_fits_nothing_stops_the_import(cli, location, flags, advice):
    assert advice in cli("import", "log.json", *flags.split(), code=2).err
    assert not Path(location).exists()


def test_a_fault_in_nested_records_is_reported_on_its_line(cli):
    Path("log.json").write_text('{"rows": [\n{"input": 1, "output": 2},\n\n{"input": 1, "output": 3, "attempt": "x"}]}')
    assert "log.json:4:" in cli("import", "log.json", "--records", "rows", code=2).err
