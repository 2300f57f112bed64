"""Tokens that a provider read from its prompt cache, or wrote to it, and what they cost."""

from pathlib import Path

import pytest

from evaldocket.formats.wire.messages import tokens_in
from tests.provider import claude
from tests.support import write_lines

CHAT = {"prompt_tokens": 100, "completion_tokens": 5}
MESSAGES = {"input_tokens": 10, "output_tokens": 5, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30}


@pytest.mark.parametrize(
    ("usage", "cached"),
    [
        (CHAT | {"prompt_tokens_details": None}, {}),
        (CHAT | {"prompt_tokens_details": {"cached_tokens": 60}}, {"cache_read": 60}),
        (CHAT | {"prompt_cache_hit_tokens": 60}, {"cache_read": 60}),
        (CHAT | {"prompt_tokens_details": {"cache_write_tokens": 30}}, {"cache_write": 30}),
        ({"input_tokens": 100, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 60}}, {"cache_read": 60}),
        (MESSAGES, {"cache_read": 60, "cache_write": 30}),
        (
            MESSAGES | {"cache_creation": {"ephemeral_1h_input_tokens": 10}},
            {"cache_read": 60, "cache_write": 20, "cache_write_1h": 10},
        ),
    ],
)
def test_cached_tokens_are_a_part_of_the_input(usage, cached):
    assert tokens_in(usage) == {"input": 100, "output": 5} | cached


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_the_cost_is_a_range_until_cached_tokens_have_prices(cli, provider):
    usage = {name: 10_000 * count for name, count in MESSAGES.items()}
    provider.default = claude({"type": "text", "text": "hi"}) | {"usage": usage}
    Path("r.yaml").write_text("name: x")
    inputs = write_lines("in.jsonl", [{"input": "q"}])

    def cost(prices):
        model = f"{{model: m, base_url: '{provider.url}'}}"
        Path("t.yaml").write_text(f"{{name: t, prices: {{input: 3, output: 20{prices}}}, anthropic: {model}}}")
        cli("run", "--rubric", "r.yaml", "--target", "t.yaml", "--inputs", inputs, "--run", "a")
        return cli("report", "--json").json["cost"]

    bound = {"upper_bound": True, "at_least": 2.2, "unpriced": ["cache_read", "cache_write"]}
    assert cost("") == {"outputs": 1, "dollars": 4.9} | bound
    assert "cost at most" in (page := cli("report").out) and "600,000 60% of the input tokens" in page
    assert cost(", cache_read: 0.3, cache_write: 4") == {"outputs": 1, "dollars": 2.68}
    assert len(provider.requests) == 1
