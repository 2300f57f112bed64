import pytest

from evaldocket.exports.exporter import records
from evaldocket.reports.scorecard import scorecard
from evaldocket.rubrics.filters import Filter
from evaldocket.store.queries.selection import select_from
from tests.scoring import order, rubric_in, run_of
from tests.support import fill


def golds(store):
    return [row.get("gold") for row in records(store, select_from(store, ""))]


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
async def test_a_wrong_gold_is_corrected_in_every_run_and_undone(opened, store, cli, tmp_path):
    for name in ("old", "new"):
        fill(store, [order(1, {"a": 2, "b": 1}, gold={"a": 1, "b": 1})], name, rubric_in(tmp_path))
    async with opened() as app:
        assert all(said in app.text for said in ("- gold: 1", "+ output: 2"))
        assert "Is it good?" in await app.keys("a")
        assert golds(store) == [{"a": 2, "b": 1}] * 2
        assert scorecard(store, Filter()).whole.score.value == 1
        assert "- gold: 1" in await app.keys("u")
        assert "not JSON" in await app.keys("e", "x", "<enter>")
        assert "- gold: 17" in await app.keys("<backspace>", "7", "<enter>")
        assert (await app.keys("i")).count("me changed the gold") == 3
    assert cli("report", "--json").json["field_accuracy"]["value"] == 0.5
    fill(store, [order(1, gold={"a": 1, "b": 1})], "later", rubric_in(tmp_path))
    assert golds(store) == [{"a": 17, "b": 1}] * 3


async def test_labelling_builds_a_golden_set_which_purge_erases(opened, store, cli, tmp_path):
    fill(store, [order(1, {"a": 424242})], rubric=rubric_in(tmp_path))
    fill(store, [order(2, '{"a": 5')], "broken", rubric_in(tmp_path))
    async with opened() as app:
        assert "cannot be gold" in await app.keys("a")
        await app.keys("e", "}", "<enter>", "1", "a")
    assert golds(store) == [{"a": 424242}, {"a": 5}]
    cli("purge", "--filter", "id:1", "--yes")
    assert b"424242" not in (tmp_path / "evaldocket.db").read_bytes()


async def test_rows_open_their_cases_and_a_broken_one_shows_both_outputs(opened, store, tmp_path):
    fill(store, run_of(100, 100), "old", rubric_in(tmp_path))
    fill(store, run_of(98, 100), "new", rubric_in(tmp_path))
    async with opened(start=("report", Filter())) as app:
        assert "98.0% valid" in app.text
        assert "2 outputs" in await app.keys("<enter>")
        assert "Paired on 100" in await app.keys("<escape>", "=", "<enter>")
        shown = await app.keys("<enter>", "<enter>")
        assert all(said in shown for said in ("Before · old", "After · new", "Input · 98", "PARSE_ERROR"))
