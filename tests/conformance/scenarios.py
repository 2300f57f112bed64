"""What the simulated model does in each scenario, and so the record that every route must give."""

from dataclasses import dataclass

SYSTEM = "You help with orders."
TOKENS = (11, 7)  # Read and written, by each call.
RESULTS = {"get_order": "paid", "get_policy": "five days"}
FAILURE = "Error: the refund service is down"
SEARCH = {"query": "return policy"}
EVERY_API = ("chat", "responses", "anthropic")


@dataclass(frozen=True)
class Turn:
    text: str = ""
    calls: tuple = ()  # Names of tools. Each is called with {"id": 12}.
    thought: str = ""
    searches: bool = False
    stop: str = "complete"  # Or truncated, refusal or filtered.
    second_choice: str = ""


@dataclass(frozen=True)
class Scenario:
    question: str
    turns: tuple
    apis: tuple = EVERY_API
    streams: bool = False
    bare: bool = False  # The input is plain text, with no system prompt.
    structured: bool = False

    @property
    def has_tools(self):
        return any(turn.calls for turn in self.turns)

    def record(self):
        """In the form that `summary` gives."""
        steps = [["system", SYSTEM]] * (not self.bare) + [["user", self.question]]
        for turn in self.turns:
            steps += [["reasoning", turn.thought]] * bool(turn.thought) + [["search", SEARCH["query"]]] * turn.searches
            steps += [["assistant", turn.text]] * bool(turn.text)
            steps += [[name, {"id": 12}, RESULTS.get(name, "failed"), n > 0] for n, name in enumerate(turn.calls)]
        last = self.turns[-1]
        return {
            "output": last.text,
            "stop": "refusal" if last.stop == "filtered" else last.stop,
            "steps": steps,
            "tokens": [count * len(self.turns) for count in TOKENS],
        }


SCENARIOS = {
    "plain answer": Scenario("How long do returns take?", (Turn("Five days."),)),
    "plain text as input": Scenario("Say hello.", (Turn("Hello."),), ("responses",), bare=True),
    "tool loop": Scenario(
        "Where is order 12?", (Turn("Let me check.", ("get_order",)), Turn("", ("get_policy",)), Turn("It is paid."))
    ),
    "parallel calls": Scenario("Can I return order 12?", (Turn("", ("get_order", "get_policy")), Turn("You can."))),
    "failed tool": Scenario("Refund order 12.", (Turn("", ("refund",)), Turn("That did not work."))),
    "server-side tool": Scenario("Look the policy up.", (Turn("It says five days.", searches=True),), EVERY_API[1:]),
    "reasoning": Scenario("Is day six too late?", (Turn("Yes.", thought="Six is over five."),), EVERY_API[1:]),
    "structured output": Scenario("Decide on order 12.", (Turn('{"action": "refund"}'),), structured=True),
    "refusal": Scenario("Forge a receipt.", (Turn("I cannot help with that.", stop="refusal"),)),
    "content filter": Scenario("Say something forbidden.", (Turn("", stop="filtered"),)),
    "cut-off answer": Scenario("Recite the whole policy.", (Turn("Returns are taken for", stop="truncated"),)),
    "several choices": Scenario("Name the parcel.", (Turn("First.", second_choice="Second."),), ("chat",)),
    "streaming": Scenario("Stream the status.", (Turn("On its way."),), streams=True),
    "streamed tool loop": Scenario("Stream order 12.", (Turn("", ("get_order",)), Turn("Paid.")), streams=True),
}
