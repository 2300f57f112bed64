"""A vote that cannot be saved says so, keeps its case and note, and can be cast again."""

import asyncio
from contextlib import contextmanager

import pytest

from evaldocket.store.database import Store
from evaldocket.store.queue import queue
from evaldocket.tui.screens import review
from tests.support import cast, fill, refund


@contextmanager
def locked(store, location, request):
    with Store.open(location) as other, other.write():
        yield "locked for too long"


@contextmanager
def pragma(store, on, off):
    def set_on_every_connection(statement):
        connections = [store.engine.connect() for _ in range(5)]
        for connection in connections:
            connection.exec_driver_sql(f"PRAGMA {statement}")
            connection.close()

    set_on_every_connection(on)
    yield
    set_on_every_connection(off)


@contextmanager
def read_only(store, location, request):
    with pragma(store, "query_only=1", "query_only=0"):
        yield "read-only"


@contextmanager
def full(store, location, request):
    store.outside_transaction("VACUUM")
    with pragma(store, "max_page_count=1", "max_page_count=1000000"):
        yield "disk is full"


@contextmanager
def dropped(store, location, request):
    name, server = location.rpartition("/")[2], request.getfixturevalue("postgres")
    server.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    server.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'")
    yield "no connection"
    server.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")


@pytest.mark.parametrize(
    ("database", "fault"),
    [("sqlite", locked), ("sqlite", read_only), ("sqlite", full), ("postgres", locked), ("postgres", dropped)],
)
async def test_a_vote_that_was_not_saved_can_be_retried(store, location, opened, votes, request, monkeypatch, fault):
    monkeypatch.setattr(queue, "PATIENCE", 0.2)
    fill(store, map(refund, range(3)))
    note = "keep this" + " long" * 1000
    async with opened() as app:
        await app.keys("n")
        app.app.front.prompt.replace(note)
        await app.keys("<enter>")
        shown = app.app.review.served.case.record.id
        with fault(store, location, request) as cause:
            text = " ".join((await app.keys("21")).split())
        assert "NOT saved" in text and cause in text and f"Input · {shown}" in text and "Note: keep this" in text
        assert votes() == []
        await app.keys("2")
    assert [(vote["id"], vote["verdict"], vote["note"]) for vote in votes()] == [(shown, "fail", note)]


@pytest.mark.parametrize("database", ["postgres"])
async def test_the_review_screen_comes_back_by_itself(store, location, opened, votes, request, monkeypatch):
    monkeypatch.setattr(review, "_RETRY_SECONDS", 0.02)
    fill(store, map(refund, range(3)))
    async with opened() as app:
        with dropped(store, location, request):
            assert "no connection" in await app.keys("R") and app.app.review.served is None
            await asyncio.sleep(0.1)
        async with asyncio.timeout(30):
            while "The store is back" not in await app.settled():
                await asyncio.sleep(0.02)
        await app.keys("1")
        with dropped(store, location, request):
            pass
        assert "NOT saved" not in await app.keys("1")
    assert len(votes()) == 2


async def test_a_case_whose_run_was_deleted_makes_way_for_the_next(cli, store, opened, votes):
    fill(store, [refund(1)], "kept")
    fill(store, [refund(2)], "gone")
    async with opened() as app:
        cli("delete", "--run", "gone", "--yes")
        text = await app.keys("1")
        assert "has just been deleted" in text and "Input · c1" in text and votes() == []


async def test_undo_does_not_reach_past_an_answer_that_was_deleted_without_saying_so(cli, store, opened, votes):
    fill(store, [refund(1)], "kept")
    fill(store, [refund(2)], "gone")
    cast(store, "c1", "me", "fail", run="kept")
    async with opened(chosen="run:gone") as app:
        await app.keys("1")
        cli("delete", "--run", "gone", "--yes")
        assert "went with its run" in await app.keys("u")
        assert [vote["verdict"] for vote in votes()] == ["fail"]
