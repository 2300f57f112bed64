import sys
import time
from pathlib import Path

import pytest

from evaldocket.rubrics.errors import DocketError
from evaldocket.runner.targets import TargetError
from tests.provider import HANG, Provider, chat, claude

SCHEMA = {"type": "object", "required": ["n"], "properties": {"n": {"type": "integer", "minimum": 0}}}
NOW = {"retry-after": 0}


@pytest.fixture
def model(target, provider):
    def load(kind="openai", *, schema=None, mode="strict", prompt="Q: {{ input }}", **keys):
        return target(
            schema, **{kind: {"model": "m", "base_url": provider.url, "schema_mode": mode, "prompt": prompt}}, **keys
        )

    return load


def python(source):
    return [sys.executable, "-c", source]


def test_a_command_gets_json_and_its_response_is_kept_as_it_came(target):
    echo = target(command=python("import sys; print('```' + sys.stdin.read(), end='')"))
    first, second = echo.call({"a": "é"}), echo.call(1)
    assert (first.text, first.stop, first.cold, second.cold) == ('```{"a":"é"}\n', "complete", True, False)


def test_a_command_that_fails_is_a_crash_with_its_last_words(target):
    reply = target(command=python("raise SystemExit('no credit')")).call(1)
    assert (reply.stop, reply.error) == ("crash", "exit status 1: no credit")


def test_a_time_out_ends_the_child_and_what_it_started(target, tmp_path):
    reply = target(command=["sh", "-c", "sleep 600 & echo $! > pid; wait"], timeout=0.5).call(1)
    assert reply.stop == "error" and "within 0.5 s" in reply.error
    state = Path(f"/proc/{(tmp_path / 'pid').read_text().strip()}/stat")
    time.sleep(0.1)
    assert not state.exists() or state.read_text().split()[2] == "Z"


def test_a_target_that_prints_without_end_is_cut_off_at_the_limit(target):
    assert "16 MiB" in target(command=["yes"]).call(1).error


def test_a_python_target_imports_its_own_package_named_store(target, tmp_path):
    (tmp_path / "store").mkdir()
    (tmp_path / "store/__init__.py").write_text("PRICE = 7")
    (tmp_path / "app.py").write_text(
        "import store\nasync def answer(request):\n    print('noise')\n    return {'n': store.PRICE // request}"
    )
    system = target(python="app.py:answer")
    assert system.call(1).text == '{"n": 7}'
    assert "ZeroDivisionError" in system.call(0).error
    assert system.call(7).text == '{"n": 1}'


def test_a_python_target_that_does_not_load_stops_the_run(target, tmp_path):
    (tmp_path / "app.py").write_text("import missing_package")
    with pytest.raises(TargetError, match=r"missing_package.*--python"):
        target(python="app.py:answer").call(1)


def test_the_version_follows_what_decides_an_answer(target, tmp_path):
    (tmp_path / "app.py").write_text("answer = str")
    first = target(python="app.py:answer").version
    assert target(python="app.py:answer", timeout=5, concurrency=9).version == first
    (tmp_path / "app.py").write_text("answer = repr")
    assert target(python="app.py:answer").version != first


def test_a_mistake_in_a_target_file_names_its_line(target):
    with pytest.raises(DocketError, match=r'target.yaml:1: unknown key "comand".*"command"'):
        target(comand=["true"])


@pytest.mark.parametrize(
    ("kind", "body", "text", "stop"),
    [
        ("openai", chat("hello"), "hello", "complete"),
        ("openai", chat('{"n', "length"), '{"n', "truncated"),
        ("openai", chat(None, refusal="No."), "No.", "refusal"),
        ("openai", chat(None, tool_calls=[{"function": {"arguments": '{"n": 1}'}}]), '{"n": 1}', "complete"),
        ("openai", chat(""), "", "complete"),
        ("anthropic", claude({"type": "text", "text": "{"}, stop="max_tokens"), "{", "truncated"),
        ("openai", {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}, "", "refusal"),
        ("openai", (400, {"error": {"code": "content_filter", "message": "Filtered."}}, {}), "Filtered.", "refusal"),
        ("anthropic", claude(stop="refusal"), "", "refusal"),
        ("anthropic", claude({"type": "text", "text": "{}"}, stop="schema_enforcement_failed"), "{}", "refusal"),
        ("anthropic", claude({"type": "text", "text": "So"}, stop="pause_turn"), "So", "truncated"),
        ("anthropic", claude({"type": "tool_use", "input": {"n": 1}}, stop="tool_use"), '{"n":1}', "complete"),
    ],
)
def test_a_reply_is_recorded_for_what_it_is(model, provider, kind, body, text, stop):
    provider.default = body
    reply = model(kind).call({"a": 1})
    assert (reply.text, reply.stop) == (text, stop)
    assert provider.requests[0]["messages"] == [{"role": "user", "content": 'Q: {"a":1}'}]


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_rate_limits_are_waited_out_and_faults_retried(model, provider, kind):
    provider.default = chat("ok") | claude({"type": "text", "text": "ok"})
    provider.script = [(429, "slow down", {"retry-after": 0.3}), (500, "oops", NOW), (200, "", {})]
    reply = model(kind).call(1)
    assert (reply.text, reply.retries) == ("ok", 3)
    assert provider.times[1] - provider.times[0] >= 0.3


def test_a_hang_and_a_lasting_fault_are_transport_errors(model, provider):
    provider.script, provider.default = [HANG], (503, "down", NOW)
    assert "no answer in time" in model(timeout=0.3, retries=0).call(1).error
    reply = model(retries=2).call(1)
    assert (reply.stop, reply.retries, reply.error) == ("error", 2, "HTTP 503: down")


def test_a_wrong_key_stops_at_once_and_is_not_repeated(model, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    provider.default = (401, "bad key sk-secret", {})
    with pytest.raises(TargetError, match="check the key in OPENAI_API_KEY") as raised:
        model().call(1)
    assert len(provider.requests) == 1 and "sk-secret" not in str(raised.value)


def test_a_wrong_address_stops_at_once(target):
    with Provider() as gone:
        system = target(openai={"model": "m", "base_url": gone.url})
    with pytest.raises(TargetError, match="check base_url"):
        system.call(1)


def test_the_schema_is_enforced_or_only_described(model, provider):
    provider.default = chat() | claude()
    for kind, mode in (("openai", "strict"), ("openai", "described"), ("anthropic", "strict")):
        (system := model(kind, schema=SCHEMA, mode=mode)).call(1)
    strict, described, anthropic = provider.requests
    assert strict["response_format"]["json_schema"]["schema"] == SCHEMA | {"additionalProperties": False}
    assert "response_format" not in described and '"minimum":0' in described["messages"][0]["content"]
    assert anthropic["output_config"]["format"]["schema"]["properties"] == {
        "n": {"type": "integer", "description": "{minimum: 0}"}
    }
    assert "minimum is not enforced" in system.warnings[0]
