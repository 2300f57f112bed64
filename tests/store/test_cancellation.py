import threading

import pytest

from evaldocket.store.cancellation import CancellableQuery, CancelledError

ENDLESS = "WITH RECURSIVE up(n) AS (SELECT 1 UNION ALL SELECT n FROM up) SELECT count(*) FROM up"


def test_a_count_that_is_called_off_ends_and_the_store_reads_on(store):
    query, ended = CancellableQuery(), threading.Event()

    def count():
        with store.read() as db:
            caller.start()
            db.exec_driver_sql(ENDLESS)

    def cancel():
        while not ended.wait(0.03):
            query.cancel()

    caller = threading.Thread(target=cancel, daemon=True)
    with pytest.raises(CancelledError):
        query.run(count)
    ended.set()
    assert store.setting("format")


def test_once_called_off_it_starts_no_statement_but_still_writes(store):
    (query := CancellableQuery()).cancel()
    query.run(lambda: store.set("written", "yes"))
    with pytest.raises(CancelledError):
        query.run(lambda: store.setting("written"))
    assert store.setting("written") == "yes"
