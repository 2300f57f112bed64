import threading

import pytest

from evaldocket.store.engine.errands import CalledOffError, Errand

ENDLESS = "WITH RECURSIVE up(n) AS (SELECT 1 UNION ALL SELECT n FROM up) SELECT count(*) FROM up"


def test_a_count_that_is_called_off_ends_and_the_store_reads_on(store):
    errand, ended = Errand(), threading.Event()

    def count():
        with store.read() as db:
            caller.start()
            db.exec_driver_sql(ENDLESS)

    def call_off():
        while not ended.wait(0.03):
            errand.call_off()

    caller = threading.Thread(target=call_off, daemon=True)
    with pytest.raises(CalledOffError):
        errand.run(count)
    ended.set()
    assert store.setting("format")


def test_once_called_off_it_starts_no_statement_but_still_writes(store):
    (errand := Errand()).call_off()
    errand.run(lambda: store.set("written", "yes"))
    with pytest.raises(CalledOffError):
        errand.run(lambda: store.setting("written"))
    assert store.setting("written") == "yes"
