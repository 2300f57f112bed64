"""`export records --findings`."""

import pytest

from tests.scoring import order, rubric_in
from tests.support import fill


def test_each_output_has_its_findings_and_an_unchecked_one_has_none(cli, store, tmp_path):
    fill(store, [order(0), order(1, {"a": -1}, findings=["theirs"])], "checked", rubric_in(tmp_path))
    fill(store, [order(2)], "unchecked", None)
    exported = cli("export", "records", "--findings")
    passed, failed, unchecked = sorted(exported.rows, key=lambda row: row["id"])
    assert passed["findings"] == [] and "findings" not in unchecked
    (found,) = failed["findings"]
    assert (found["code"], found["severity"], found["owner"]) == ("NEGATIVE", "critical", "payments")
    assert failed["logged_findings"] == ["theirs"]
    assert "No rubric has checked 1 output" in exported.err
    for other in ("votes", "packet"):
        assert "--findings is for" in cli("export", other, "--findings", code=2).err


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_the_file_imports_back_as_the_same_records(cli, store, tmp_path, name):
    fill(store, [order(0), order(1, {"a": -1}), order(2, "{")], "checked", rubric := rubric_in(tmp_path))
    cli("export", "records", "--findings", "--out", name)
    cli("import", name, "--rubric", rubric, "--store", "other.db")
    for more in ((), ("--findings",)):
        assert cli("export", "records", *more, "--store", "other.db").rows == cli("export", "records", *more).rows
