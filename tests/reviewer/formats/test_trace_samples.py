"""The reference samples of traces, read in place. The counts are those of their notes."""

import json
import random
from collections import Counter

import pytest

RAGAS = {"faithfulness": 6, "policy": 6, "exact_match": 8}
TURNS = {"tool_call_accuracy": 8, "policy": 6}
SCORED = {"policy": 6, "tone": 7, "approved": 3}
# Cases, tool calls, failed cases, failed calls, and the cases with a value for each score.
COUNTS = {
    "otel-genai/traces.jsonl": (7, 9, 1, 1, {}),
    "openinference/traces.jsonl": (7, 9, 1, 1, {}),
    "ragas/results.csv": (8, 0, 0, 0, RAGAS),
    "ragas/results.jsonl": (8, 0, 0, 0, RAGAS),
    "ragas/multi-turn.csv": (8, 6, 1, 0, TURNS),
    "ragas/multi-turn.jsonl": (8, 6, 1, 0, TURNS),
    "deepeval/test_run.json": (8, 6, 1, 0, {"Policy [GEval]": 6, "Tool Correctness": 8}),
    "deepeval/conversations.json": (4, 4, 0, 0, {"Policy [Conversational GEval]": 3}),
    "mlflow/traces.jsonl": (8, 6, 1, 1, {"policy": 6, "brevity": 7, "approved": 3}),
    "anthropic-messages/conversations.jsonl": (9, 6, 1, 1, {}),
    "openai-chat/conversations.jsonl": (9, 6, 1, 0, {}),  # Nothing marks the failed call in OpenAI's shapes.
    "openai-responses/conversations.jsonl": (9, 6, 1, 0, {}),
    "langfuse/traces.json": (8, 6, 1, 1, SCORED),
    "langfuse/observations.json": (8, 6, 1, 1, {}),
    "langfuse/export.jsonl": (8, 0, 1, 0, SCORED),
    "langsmith/runs.jsonl": (8, 6, 1, 1, {}),
}


@pytest.fixture
def sample(shared, records):
    def read(name):
        return records(shared(f"formats/{name}").read_bytes(), name)

    return read


def calls(found):
    return [step for record in found for step in record.steps if step["kind"] == "tool"]


def scored(found):
    return Counter(
        name for r in found for name in {each.criterion for each in r.grades + r.votes if each.verdict != "error"}
    )


@pytest.mark.parametrize("name", COUNTS)
def test_each_sample_gives_the_counts_in_its_notes(sample, name):
    found = sample(name)
    failed = sum(record.stop == "error" for record in found), sum("error" in step for step in calls(found))
    assert (len(found), len(calls(found)), *failed, scored(found)) == COUNTS[name]
    assert not any(record.extras.keys() - {"tokens"} for record in found)


@pytest.mark.parametrize("name", ["otel-genai/traces.jsonl", "openinference/traces.jsonl", "langsmith/runs.jsonl"])
def test_the_order_of_the_lines_plays_no_part(sample, shared, records, name):
    lines = shared(f"formats/{name}").read_bytes().splitlines()
    random.Random(1).shuffle(lines)
    assert {r.id: r for r in records(b"\n".join(lines))} == {r.id: r for r in sample(name)}


def test_repeated_history_is_told_once_and_documents_are_contexts(sample):
    kinds = [step["kind"] for step in sample("otel-genai/traces.jsonl")[3].steps]
    assert kinds == ["system", "user", "assistant", "user", "tool", "assistant"]
    assert sum(len(record.contexts) for record in sample("openinference/traces.jsonl")) == 11


def test_mlflows_judge_keeps_its_overridden_verdict_and_its_failure(sample):
    found = sample("mlflow/traces.jsonl")
    grades = Counter((g.grader, g.verdict == "error") for r in found for g in r.grades if g.criterion == "policy")
    assert grades == {("openai:/mock-judge", False): 6, ("openai:/mock-judge", True): 1}
    (overridden,) = [r for r in found if any(vote.criterion == "policy" for vote in r.votes)]
    said = [each.verdict for each in overridden.grades + overridden.votes if each.criterion == "policy"]
    assert said == ["yes", "no"]


@pytest.mark.parametrize(
    "names",
    [("langfuse/scores.json", "langfuse/observations.json"), ("langsmith/runs.jsonl", "langsmith/feedback.jsonl")],
)
def test_a_file_of_scores_joins_its_traces(shared, cli, records, names):
    cli("import", *(shared(f"formats/{name}") for name in names), "--run", "traces")
    found = records(cli("export", "records").out)
    assert (len(found), scored(found)) == (8, SCORED)
    assert [vote.criterion for record in found for vote in record.votes] == ["approved"] * 4


def test_tau_bench_imports_with_no_flag_and_its_answers_hidden(shared, cli, records):
    cli("import", path := shared("data/tau-bench/gpt-4o-airline.json"))
    found = records(cli("export", "records").out)
    assert (len(found), len(calls(found)), sum("error" in step for step in calls(found))) == (20, 137, 11)
    assert Counter(grade.verdict for record in found for grade in record.grades) == {"pass": 3, "fail": 17}
    assert all(record.hidden.keys() == {"reward", "info"} and not record.extras for record in found)
    # Some transcripts use one call's id twice.
    names = [turn["name"] for row in json.loads(path.read_bytes()) for turn in row["traj"] if turn["role"] == "tool"]
    assert Counter(step["name"] for step in calls(found)) == Counter(names)
