from datetime import datetime

import numpy as np
import pytest

from evaldocket.context import Context
from evaldocket.importer.importer import ImportRequest, import_outputs
from evaldocket.rubrics.errors import DocketError
from tests.support import REFUND, refund, write_lines


def add(**request):
    with Context("evaldocket.db") as context:
        return import_outputs(context, ImportRequest(**request))


def test_rows_are_read_as_their_file_would_be(cli):
    rows = [refund(1, grade="pass", votes={"a": "yes"}), refund(2, amount=101), {"input": "\ud83d", "output": "é"}]
    from_file = cli("import", write_lines("rows.jsonl", rows), "--rubric", REFUND, "--store", "file.db", "--json")
    assert add(rows=iter(rows), rubric=REFUND, encoding="utf-16le").to_dict() == from_file.json
    assert cli("export", "records").out == cli("export", "records", "--store", "file.db").out


def test_rows_are_mapped_and_may_hold_times_and_numpy_values(cli):
    add(rows=[{"q": np.arange(2), "a": np.int64(3), "time": datetime(2026, 1, 2)}], map=["input=q", "output=a"])
    (row,) = cli("export", "records").rows
    assert (row["run"], row["input"], row["output"], row["time"]) == ("rows", [0, 1], 3, "2026-01-02T00:00:00")


def test_a_refused_row_is_saved_as_json_lines(cli, tmp_path):
    assert add(rows=[refund(1), {"input": "q"}], skip_bad=True).refused == 1
    assert (tmp_path / "rows.refused.jsonl").read_text() == '{"input": "q"}\n'


@pytest.mark.parametrize(
    ("rows", "said"),
    [([], "no row"), ({"input": 1}, "rows:1: .* type str"), ([refund(1), {"input": {1}}], "rows:2: .* type set")],
)
def test_what_is_no_row_is_refused_by_its_number(cli, tmp_path, rows, said):
    with pytest.raises(DocketError, match=said):
        add(rows=rows)
    assert not (tmp_path / "evaldocket.db").exists()
