"""What is kept in blocks must equal a recount from the rows, after every kind of write."""

import pytest
from sqlalchemy import delete, select

from evaldocket.importer.recheck import recheck_run
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.record import STOPS
from evaldocket.rubrics.rubric import load_rubric
from evaldocket.store import backup, blocks, catalog, gold, models
from evaldocket.store.database import Store
from evaldocket.store.erase.deletion import delete_run
from evaldocket.store.queries import labels, scores
from evaldocket.store.queries.scores import Reach
from evaldocket.store.queries.selection import Selection
from evaldocket.store.tasks import bring_forward
from tests.support import edited_rubric, fill, refund

NUMBERS = ("sound", "invalid_request", "field_set_id", "repaired_valid", "latency_us", "cold", "retries", "gold_key")


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "SIZE", 4)


def varied(n, **fields):
    odd = [
        {"latency_ms": 10.0**n, "cold": True},
        {"output": "{", "retries": 70_000},
        {"gold": {"action": "deny"}, "intended_valid": False},
        {"stop": "error"},
        {"amount": 101},
    ]
    return refund(n, **{"family": f"f{n}"} | odd[n % 5] | fields)


def rows(columns):
    return list(zip(*(column.tolist() for column in columns), strict=True))


def assert_equals_a_recount(store):
    with store.read() as db:
        stored = {row.id: row for row in db.execute(select(models.outputs))}
        tasks = db.execute(select(models.tasks).order_by(models.tasks.c.position)).all()
        for text in ("", "run:one", "-id:c6"):
            selection = Selection(db, Filter.parse(text))
            keys = {n: (n, stored[n].run_id, stored[n].family_id) for n in selection.page(db, 99)}
            assert rows(scores.facts(db, selection)) == [
                (
                    *key,
                    STOPS.index(stored[n].stop or "complete"),
                    *(-1 if (value := getattr(stored[n], name)) is None else value for name in NUMBERS),
                )
                for n, key in keys.items()
            ]
            for criterion_id in catalog.all_criteria(db):
                found = labels.columns(db, criterion_id, Reach.of(db, selection))
                assert (rows([found.ids, found.run_ids, found.families, found.stratum_ids]) if found else []) == [
                    (*keys[task.output_id], task.stratum_id or 0)
                    for task in tasks
                    if task.criterion_id == criterion_id and task.output_id in keys
                ]


def kept(store):
    with store.read() as db:
        return set(db.scalars(select(models.blocks.c.number)))


def test_blocks_equal_a_recount_after_each_kind_of_write(store, tmp_path):
    def writing(change):
        with store.write() as db:
            change(db)

    def rechecked():
        with store.read() as db:
            run = catalog.find_run(db, "one")
        rubric = load_rubric(edited_rubric(tmp_path, "amountCents: {type: integer", "amountCents: {type: string"))
        recheck_run(store, run, rubric, lambda *_: None)

    fill(store, map(varied, range(1, 10)), "one")
    fill(store, (varied(n, grade="pass") for n in range(10, 14)), "two")
    with store.read() as db:
        criterion_id = min(catalog.all_criteria(db))
    for write in (
        lambda: fill(store, [varied(5, grade="fail"), varied(6, votes={"a": "pass"})], "one"),
        lambda: fill(store, [varied(9, id="joins two families", family="f2")], "two"),
        lambda: writing(lambda db: bring_forward(db, [(4, criterion_id), (10, criterion_id)])),
        lambda: writing(lambda db: gold.change(db, [5], "a", {"action": "refund"})),
        rechecked,
    ):
        store.catch_up()
        assert kept(store) == {0, 1, 2}
        write()
        assert_equals_a_recount(store)


def test_blocks_are_made_after_a_long_job_and_never_by_reading(location, tmp_path):
    with Store.open(location, create=True) as store:
        fill(store, map(varied, range(1, 10)), "one")
        fill(store, map(varied, range(10, 18)), "two")
    with Store.open(location) as store:
        backup.write_copy(store, tmp_path / "copy.db")
        with store.write() as db:
            delete_run(db, catalog.find_run(db, "two"))
        assert kept(store) == {0, 1, 2}
        assert_equals_a_recount(store)
        with store.write() as db:
            db.execute(delete(models.blocks))
    with Store.open(location) as store:
        assert_equals_a_recount(store)
    with Store.open(location) as store, Store.open(tmp_path / "copy.db") as copy:
        assert (kept(store), kept(copy)) == (set(), {0, 1, 2, 3})
