"""An exception is the system's failure, unless a timeout, the network or the provider caused it."""

import socket
import sys
from pathlib import Path

import pytest

from evaldocket.runner.targets.target import InProcess
from tests.support import write_lines

PRELUDE = """
import asyncio, os, urllib.request
def caused(cause):
    try:
        cause()
    except Exception as error:
        raise RuntimeError("the agent gave up") from error
def throw(error):
    raise error
def fetch(url):
    return urllib.request.urlopen(url, b"{}").read()
def ask(url):
    import openai
    openai.OpenAI(base_url=url, api_key="k", max_retries=0).chat.completions.create(model="m", messages=[])
"""
RAISING = {
    "{}['key']": "crash",
    "throw(ValueError('the customer wrote: timeout, Error code: 500'))": "crash",
    "caused(lambda: 1 / 0)": "crash",
    "throw(TimeoutError())": "error",
    "caused(lambda: caused(lambda: throw(ConnectionResetError())))": "error",
    "caused(lambda: fetch(CLOSED))": "error",
}


@pytest.fixture
def closed():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"


@pytest.fixture
def stops(target, tmp_path, closed):
    """What becomes of an expression, as a function in a worker, a command, and a function of this process."""

    def stops(expression):
        source = f"{PRELUDE}CLOSED = {closed!r}\ndef answer(request):\n    return {expression}\n"
        (tmp_path / "app.py").write_text(source + "if __name__ == '__main__':\n    answer(0)\n")
        exec(source, here := {})
        kinds = [target(python="app.py:answer"), target(command=[sys.executable, "app.py"])]
        return [each.call(0).stop for each in [*kinds, InProcess(here["answer"]).target()]]

    return stops


@pytest.mark.parametrize(("expression", "stop"), RAISING.items())
def test_only_the_way_to_the_system_gives_a_transport_error(stops, expression, stop):
    if "customer" in expression:  # A command's errors are known by their words alone.
        assert stops(expression)[::2] == [stop] * 2
    else:
        assert stops(expression) == [stop] * 3


@pytest.mark.parametrize(("status", "stop"), [(400, "crash"), (408, "error"), (429, "error"), (503, "error")])
def test_a_providers_status_decides_anywhere_in_the_chain(stops, provider, status, stop):
    provider.default = (status, {"error": {"message": "no"}}, {})
    assert stops(f"caused(lambda: fetch({provider.url!r}))") == [stop] * 3


@pytest.mark.parametrize(("status", "stop"), [(400, "crash"), (429, "error")])
def test_an_sdks_own_exceptions_are_known(provider, status, stop):
    provider.default = (status, {"error": {"message": "no"}}, {})
    exec(PRELUDE, here := {})
    assert InProcess(lambda _: here["caused"](lambda: here["ask"](provider.url))).target().call(0).stop == stop


def test_a_timeout_in_a_group_is_found():
    def answer(request):
        raise ExceptionGroup("tasks", [ValueError(), TimeoutError()])

    assert InProcess(answer).target().call(0).stop == "error"


def test_a_worker_that_dies_has_crashed_and_a_command_may_ask_to_be_tried_later(target, tmp_path):
    (tmp_path / "app.py").write_text("import os\nanswer = lambda request: os._exit(3)")
    assert target(python="app.py:answer").call(0).stop == "crash"
    assert target(command=["sh", "-c", "exit 75"]).call(0).stop == "error"


def test_a_crash_counts_against_validity_and_shrinks_to_the_same_exception(cli):
    Path("app.py").write_text("RATES = {'EUR': 1}\nanswer = lambda order: {'total': RATES[order['currency']]}")
    Path("t.yaml").write_text("{name: t, python: 'app.py:answer'}")
    Path("r.yaml").write_text("{name: r, output_schema: {type: object}}")
    orders = [{"input": {"currency": "EUR" if n else "CHF", "note": f"Order {n}. Thanks."}} for n in range(10)]
    tools = ("--rubric", "r.yaml", "--target", "t.yaml", "--run", "a")
    cli("run", *tools, "--inputs", write_lines("in.jsonl", orders))
    assert "Validity is 90.0%" in cli("gate", code=3).out
    (shrunk,) = cli("shrink", *tools, "--json").json["shrinks"]
    assert (shrunk["code"], shrunk["shrunk"]) == ("TARGET_CRASH", {"currency": "CHF"})
    cli("export", "records", "--out", "all.jsonl")
    cli("import", "all.jsonl", "--rubric", "r.yaml", "--run", "b")
    assert "TARGET_CRASH in 1" in cli("gate", "--run", "b", code=3).out
