import sys

from tests.support import pandalm_records, refund, write_lines
from tests.terminal import Terminal


def test_votes_survive_a_kill_in_a_real_terminal(cli, command, shared):
    cli("import", write_lines("pandalm.jsonl", pandalm_records(shared("data/pandalm"), votes=False)))
    with Terminal(command=command) as terminal:
        terminal.wait_for("0/999")
        terminal.send("012" * 10 + "u")
        terminal.wait_for("Undid")
    with Terminal(command=command) as terminal:
        terminal.wait_for("29/999")
        terminal.send("q")
        assert terminal.child.wait() == 0
    assert [vote["verdict"] for vote in cli("export", "votes").rows] == list("012" * 10)[:29]
    assert len(cli("export", "calibration").rows) == 29


def test_escape_and_a_digit_in_one_packet_are_two_keys(cli, command):
    cli("import", write_lines("log.jsonl", map(refund, range(5))))
    with Terminal(command=command) as terminal:
        terminal.wait_for("0/5")
        terminal.send("nnever mind\x1b2nkept 1\r1")
        terminal.wait_for("2/5")
    assert [(vote["verdict"], vote["note"]) for vote in cli("export", "votes").rows] == [
        ("fail", ""),
        ("pass", "kept 1"),
    ]


def test_a_crash_prints_no_case_text(cli):
    cli("import", write_lines("log.jsonl", [refund(1, input="a secret", output="a secret")]))
    crash = "import evaldocket.store.queue.queue as q, evaldocket.cli as c\n"
    crash += "q.Queue.answer = lambda self, served, *a, **k: 1 / 0; c.main()"
    with Terminal(command=(sys.executable, "-c", crash), size=(120, 40)) as terminal:
        terminal.wait_for("0/1")
        terminal.send("1")
        terminal.wait_for("ZeroDivisionError")
    assert b"secret" not in terminal.received.partition(b"Traceback")[2]
