"""Runs Inspect AI and promptfoo on mock models, and writes their logs: `python -m tests.conformance.eval_tools FOLDER`.

PROMPTFOO_HOME names the folder in which npm installed promptfoo, which needs Node 22.22 or newer on the path.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from inspect_ai import Task
from inspect_ai import eval as evaluate
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageAssistant, ContentReasoning, ContentText, ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, accuracy, choice, includes, model_graded_qa, scorer
from inspect_ai.solver import generate, multiple_choice, solver, use_tools
from inspect_ai.tool import ToolCall, ToolError, tool

_PATH = re.compile(
    r"(?:file://)?/(?:[\w.@+-]+/)+?(?=site-packages/|node_modules/|tests/|python3[.\d]*/(?!site-packages))"
)
# For each input, the assistant's turns: words, or the orders that it looks up together.
TURNS = {
    "plain": ["Done."],
    "tool loop": [["A1"], "Done."],
    "parallel calls": [["A1", "B2"], "Done."],
    "failed tool": [["missing"], "Done."],
    "reasoning": [[ContentReasoning(reasoning="It is simple."), ContentText(text="Done.")]],
    "limit": [["A1"]] * 9,
    "cut off": ["Do"],
    "refusal": ["No."],
    "scorer raises": ["Done."],
    "judge raises": ["Done."],
    "judge rambles": ["Done."],
    "solver raises": [],
    "provider fails": [],
}


def reply(content, stop="stop", calls=None, tokens=(10, 2)):
    output = ModelOutput.from_message(ChatMessageAssistant(content=content, tool_calls=calls), stop_reason=stop)
    output.usage = ModelUsage(input_tokens=tokens[0], output_tokens=tokens[1], total_tokens=sum(tokens))
    return output


def assistant(messages, *_):
    if (asked := messages[0].text) == "provider fails":
        raise RuntimeError("Error code: 503")
    turn = TURNS[asked][place := sum(each.role == "assistant" for each in messages)]
    if isinstance(turn, list) and isinstance(turn[0], str):
        calls = [ToolCall(id=f"{place}-{each}", function="get_order", arguments={"order": each}) for each in turn]
        return reply("", "tool_calls", calls)
    return reply(turn, {"cut off": "max_tokens", "refusal": "content_filter"}.get(asked, "stop"))


def judge(messages, *_):
    if "judge raises" in messages[-1].text:
        raise RuntimeError("Error code: 429")
    return reply("Hard to say." if "judge rambles" in messages[-1].text else "GRADE: C", tokens=(500, 50))


@tool
def get_order():
    async def execute(order: str):
        """Looks up an order.

        Args:
            order: Its number.
        """
        if order == "missing":
            raise ToolError("no such order")
        return f"{order} has shipped"

    return execute


@solver
def prepare():
    async def solve(state, _):
        if state.input_text == "solver raises":
            raise KeyError("customer")
        return state

    return solve


@scorer(metrics=[accuracy()])
def brief():
    async def score(state, _):
        if state.input_text == "scorer raises":
            raise ZeroDivisionError("division by zero")
        return Score(value="C")

    return score


def run_inspect(folder, scratch):
    def run(name, task, outputs, **options):
        model = get_model("mockllm/model", custom_outputs=outputs, memoize=False)
        (log,) = evaluate(task, model=model, log_dir=str(scratch), log_format="json", display="none", **options)
        written = json.loads(Path(log.location).read_text())
        written["eval"].pop("revision", None)
        written.pop("reductions", None)
        for sample in written["samples"]:  # Events are most of a log's size.
            sample["events"] = [
                {key: value for key, value in each.items() if key in ("event", "type", "name", "output", "cache")}
                for each in sample["events"]
                if each["event"] in ("span_begin", "model", "error")
            ]
            if sample.get("error"):
                sample["error"]["traceback_ansi"] = ""
        keep(folder / f"inspect-{name}.json", json.dumps(written, separators=(",", ":")), scratch)

    agent = Task(
        [Sample(id=name, input=name, target="Done") for name in TURNS],
        solver=[prepare(), use_tools(get_order()), generate()],
        scorer=[includes(), brief(), model_graded_qa(template="{question} {answer} {criterion} {instructions}")],
        message_limit=6,
    )
    roles = {"grader": get_model("mockllm/judge", custom_outputs=judge)}
    run("agent", agent, assistant, fail_on_error=False, model_roles=roles)
    samples = [Sample(id=name, input=name, choices=["2", "4", "5"], target=["A", "B"]) for name in ("both", "half")]
    several = Task(samples, solver=multiple_choice(multiple_correct=True), scorer=choice())
    run("choices", several, lambda asked, *_: reply("ANSWER: A" if "half" in asked[0].text else "ANSWER: A,B"))


PROVIDER = """
const tokenUsage = {prompt: 10, completion: 2, total: 12};
const call = (id) => ({type: 'function', id, function: {name: 'get_order', arguments: `{"order":"${id}"}`}});
const replies = {
  'cut off': {output: 'Do', finishReason: 'length'},
  'refusal': {output: 'No.', isRefusal: true},
  'parallel calls': {output: [call('A1'), call('B2')], finishReason: 'tool_calls'},
  'provider fails': {error: 'API error: 503 Service Unavailable'},
};
module.exports = class {
  id = () => 'local';
  callApi = async (prompt) => ({tokenUsage, ...(replies[prompt] || {output: 'Done.'})});
};
"""
JUDGE = """
module.exports = class {
  id = () => 'judge';
  async callApi(prompt) {
    if (prompt.includes('raises')) throw new Error('the judge is down');
    if (prompt.includes('errs')) return {error: 'over capacity'};
    const output = prompt.includes('rambles') ? 'Hard to say.' : '{"pass": true, "score": 1, "reason": "Fine."}';
    return {output, tokenUsage: {prompt: 500, completion: 50, total: 550}};
  }
};
"""
ASSERTIONS = {
    "plain": {"type": "llm-rubric", "value": "Is polite"},
    "false": {"type": "javascript", "value": "output.length > 99"},
    "javascript throws": {"type": "javascript", "value": "output.missing.length > 0"},
    "negated javascript throws": {"type": "not-javascript", "value": "output.missing.length > 0"},
    "python raises": {"type": "python", "value": "1 / 0"},
    "python file raises": {"type": "python", "value": "file://check.py"},
    "javascript file throws": {"type": "javascript", "value": "file://check.js"},
    "bad pattern": {"type": "regex", "value": "("},
    "transform throws": {"type": "equals", "value": "x", "transform": "output.missing.length"},
    "judge raises": {"type": "llm-rubric", "value": "raises"},
    "judge errs": {"type": "llm-rubric", "value": "errs"},
    "judge rambles": {"type": "llm-rubric", "value": "rambles"},
    "closed question errs": {"type": "model-graded-closedqa", "value": "errs"},
    "cut off": None,
    "refusal": None,
    "parallel calls": None,
    "provider fails": None,
}


def run_promptfoo(folder, scratch):
    done = {"type": "contains", "value": "Done", "metric": "done"}
    config = {
        "prompts": ["{{scenario}}"],
        "providers": ["file://provider.js"],
        "defaultTest": {"options": {"provider": "file://judge.js"}},
        "tests": [
            {"vars": {"scenario": name}, "assert": [done, *([own | {"metric": "own"}] if own else [])]}
            for name, own in ASSERTIONS.items()
        ],
    }
    files = {"provider.js": PROVIDER, "judge.js": JUDGE, "config.json": json.dumps(config)}
    files["check.py"] = "def get_assert(output, context):\n    return 1 / 0\n"
    files["check.js"] = "module.exports = (output) => output.missing.length > 0;\n"
    for name, text in files.items():
        (scratch / name).write_text(text)
    off = ("TELEMETRY", "SHARING", "UPDATE", "REMOTE_GENERATION")
    settings = {f"PROMPTFOO_DISABLE_{each}": "1" for each in off} | {
        "PROMPTFOO_CONFIG_DIR": str(scratch / "state"),
        "PROMPTFOO_PYTHON": sys.executable,
        "PROMPTFOO_FAILED_TEST_EXIT_CODE": "0",
    }
    program = Path(os.environ["PROMPTFOO_HOME"]).resolve() / "node_modules/.bin/promptfoo"
    names = ("promptfoo-results.json", "promptfoo-results.csv")
    command = [program, "eval", "-c", "config.json", "--no-cache", "--no-share", "--no-table", "-o", *names]
    subprocess.run(command, cwd=scratch, env=os.environ | settings, check=True, timeout=300)
    keep(folder / names[0], json.dumps(json.loads((scratch / names[0]).read_text()), separators=(",", ":")), scratch)
    keep(folder / names[1], (scratch / names[1]).read_text(), scratch)


def keep(path, text, scratch):
    """Writes a log without the paths of the machine that made it."""
    text = _PATH.sub("/project/", text.replace(str(scratch), "/project"))
    path.write_text(text.replace(tempfile.gettempdir() + "/", "/project/").rstrip("\n") + "\n")


def main(folder, *tools):
    (folder := Path(folder)).mkdir(parents=True, exist_ok=True)
    for name, run in {"inspect": run_inspect, "promptfoo": run_promptfoo}.items():
        if name in tools or not tools:
            with tempfile.TemporaryDirectory() as scratch:
                run(folder, Path(scratch))


if __name__ == "__main__":
    main(*sys.argv[1:])
