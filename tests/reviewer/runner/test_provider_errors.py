import json
from pathlib import Path
from typing import get_args

import pytest

from evaldocket.formats.provider_errors import is_filtered
from evaldocket.formats.wire.messages import stop_of
from evaldocket.runner.targets import TargetError
from tests.provider import chat, claude
from tests.support import REFUND, fill, refund, write_lines

NOW = {"retry-after": 0}


def error(status, message, headers=NOW, **more):
    return status, {"error": {"message": message, "type": "invalid_request_error"} | more}, headers


def ask(system, provider, answer):
    """What became of a call, and how many requests it took."""
    provider.default = answer
    provider.requests.clear()
    try:
        return system.call(1).error, len(provider.requests)
    except TargetError as stopped:
        return f"stop: {str(stopped).rpartition('; ')[2]}", len(provider.requests)


def test_the_status_and_the_code_decide_what_an_error_means(target, provider):
    model = {"model": "m", "base_url": provider.url, "parameters": {"temperature": 0, "max_tokens": 9}}
    system = target({"type": "object"}, openai=model, retries=1)
    gemini = [{"error": {"code": 400, "message": "No.", "details": [{"reason": "API_KEY_INVALID"}]}}]
    too_long = "This model's maximum context length is 8 tokens, less max_tokens."
    for answer, meaning, requests in [
        (error(400, "Invalid schema for response_format 'x': In context=(), …"), "stop: check the rubric's", 1),
        (error(400, "With this model, 'temperature' does not support 0."), "stop: check temperature", 1),
        (error(400, "No.", param="max_tokens", code="unsupported_parameter"), "stop: check max_tokens", 1),
        (error(400, "API key not valid. Please pass a valid API key."), "stop: check the key", 1),
        ((400, gemini, {}), "stop: check the key", 1),
        (error(400, "No.", code="model_not_found"), "stop: check the model", 1),
        (error(429, "No.", code="project_spend_limit_exceeded"), "stop: add credit", 1),
        (error(200, "No.", code=402), "stop: add credit", 1),
        (error(400, too_long), f"HTTP 400: {too_long}", 1),
        (error(400, "Bad schema in the text.", param="messages[0].content"), "HTTP 400", 1),
        (error(500, "Too long.", type="exceed_context_size_error"), "HTTP 500", 1),
        (error(429, "insufficient_quota is not the code.", code="rate_limit_exceeded"), "HTTP 429", 2),
        (error(503, "Down.", {"x-should-retry": "false"}), "HTTP 503", 1),
        (error(400, "Again.", NOW | {"x-should-retry": "true"}), "HTTP 400", 2),
        (chat(), "", 1),
        (error(400, "This input upsets temperature."), "HTTP 400", 1),  # The settings have been seen to work.
    ]:
        said, sent = ask(system, provider, answer)
        assert (said[: len(meaning) or None], sent) == (meaning, requests), answer


def test_an_account_that_runs_dry_in_the_middle_stops_the_run(target, provider):
    system = target(anthropic={"model": "m", "base_url": provider.url})
    assert ask(system, provider, claude()) == ("", 1)
    for answer in (error(400, "Your credit balance is too low to access it."), error(402, "No.", type="billing_error")):
        assert ask(system, provider, answer) == (
            "stop: add credit or raise the limit, and the same command resumes.",
            1,
        )


def test_every_stop_reason_that_the_sdks_declare_is_known():
    from anthropic.types import StopReason
    from openai.types.chat.chat_completion import Choice

    declared = [*get_args(StopReason), *get_args(Choice.model_fields["finish_reason"].annotation)]
    assert len(declared) > 10 and [each for each in declared if not stop_of(each)] == []


@pytest.fixture
def run(cli, provider):
    def run(*more, code=0, model="m", cases=12, rubric="name: r"):
        entry = {"name": "t", "retries": 0, "openai": {"model": model, "base_url": provider.url}}
        Path("t.yaml").write_text(json.dumps(entry))
        Path("r.yaml").write_text(rubric)
        write_lines("in.jsonl", [{"input": f"q{n}"} for n in range(cases)])
        words = ["--rubric", "r.yaml", "--target", "t.yaml", "--inputs", "in.jsonl", "--run", "r", "--json"]
        return cli("run", *words, *more, code=code)

    return run


def test_five_calls_that_fail_alike_stop_a_run_and_its_name_stays_free(run, provider):
    provider.default = lambda _: error(500, f"Fault req_a{len(provider.requests)}b.")
    assert "the first 5 calls all failed alike: HTTP 500: Fault req_a1b" in run(code=2).err
    assert len(provider.requests) == 5
    provider.default = chat()
    assert [run(model="fixed").json[key] for key in ("outputs", "codes")] == [12, {}]


def test_the_error_that_stops_a_run_is_redacted_as_its_outputs_would_be(run, provider):
    provider.default = error(500, "No user ana@example.org here.")
    said = run(code=2, rubric="{name: r, redact: [email]}").err
    assert "failed alike: HTTP 500: No user" in said and "ana@" not in said


def test_a_few_bad_inputs_at_the_start_do_not_bar_a_run(run, provider):
    bad = {f"q{n}" for n in range(5)}
    provider.default = lambda request: error(500, "No.") if request["messages"][0]["content"] in bad else chat()
    run(code=2)
    assert [run().json[key] for key in ("outputs", "codes")] == [12, {"TRANSPORT_ERROR": 5}]


def test_repeats_of_one_bad_input_do_not_stop_a_run(run, provider):
    provider.script = [error(500, "No.")] * 6
    assert run("--repeat", 6, cases=2).json["codes"] == {"TRANSPORT_ERROR": 6}


def test_a_grader_whose_first_calls_fail_alike_is_stopped(cli, store, provider):
    fill(store, map(refund, range(9)))
    provider.default = error(500, "Down.")
    Path("g.yaml").write_text(
        json.dumps({"name": "g", "retries": 0, "openai": {"model": "m", "base_url": provider.url}})
    )
    assert "failed alike: HTTP 500: Down" in cli("grade", "--rubric", REFUND, "--grader", "g.yaml", code=2).err
    assert len(provider.requests) == 5


FILTERED = [
    error(400, "Output blocked by content filtering policy"),
    error(403, "No.", code=403, metadata={"reasons": ["violence"], "flagged_input": "…"}),
    error(200, "m requires moderation on OpenAI. Your input was flagged for violence.", code=403),
    error(400, "Provider returned error", metadata={"raw": json.dumps({"error": {"code": "content_filter"}})}),
    error(400, "Invalid prompt: it was flagged as potentially violating our usage policy.", code="invalid_prompt"),
    error(400, "No.", innererror={"code": "ResponsibleAIPolicyViolation"}),
    error(400, "Content Exists Risk"),
    error(400, "No.", code="data_inspection_failed"),
    error(500, "litellm.ContentPolicyViolationError: no."),
    (403, {"code": "No permission", "error": "Content violates usage guidelines."}, {}),
    (200, {"promptFeedback": {"blockReason": "SAFETY"}}, {}),
]


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_a_content_filter_is_a_refusal_of_that_input(target, provider, kind):
    system = target(**{kind: {"model": "m", "base_url": provider.url}})
    for provider.default in FILTERED:
        reply = system.call(1)
        assert (reply.stop, reply.retries) == ("refusal", 0), provider.default


def test_an_error_that_only_names_or_quotes_a_filter_is_no_refusal():
    assert is_filtered("Error code: 400 - {'error': {'message': 'No.', 'code': 'content_filter'}}")
    for each in [
        {"error": {"message": "Unknown parameter: content_filter", "param": "content_filter"}},
        {"error": {"message": "The moderation service is down.", "code": "content_filter_error"}},
        {"error": {"message": "Invalid prompt: it is empty.", "code": "invalid_prompt"}},
        {"detail": [{"type": "missing", "input": "Why was my output blocked by content filtering policy?"}]},
        "[" * 10_000,
        None,
    ]:
        assert not is_filtered(each), each


def test_a_filter_that_a_function_meets_through_an_sdk_is_a_refusal(target, provider, tmp_path):
    (tmp_path / "app.py").write_text(
        "import openai\n"
        f"client = openai.OpenAI(api_key='none', base_url='{provider.url}')\n"
        "def answer(_): return client.chat.completions.create(model='m', messages=[])"
    )
    provider.script = [error(400, "No.", code="content_filter"), error(400, "No.")]
    system = target(python="app.py:answer")
    replies = [system.call(1), system.call(2)]
    assert [each.stop for each in replies] == ["refusal", "crash"], replies[0].error
