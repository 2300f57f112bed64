"""Simulated answers from retrieved passages, and their simulated grader, with planted faults. No model is called.

An answer sometimes invents its figure, or takes it from the passage about another plan. The grader looks for the figure
in any passage, so it notices the first fault and passes the second.

The file imports only the standard library, so that it can be named as a grader by itself.
"""

import random
import re
from typing import Any

_FAULTS = ("nothing",) * 6 + ("invented figure",) * 2 + ("other plan",) * 2
_PLANS = ("Starter", "Team", "Studio", "Business", "Campus", "Agency", "Growth", "Scale", "Pro", "Solo", "Lab", "Club")
_TOPICS = (
    ("backups", "How long does the {} plan keep backups?", "The {} plan keeps backups for {} days."),
    ("seats", "How many people can use the {} plan?", "The {} plan has {} seats."),
    ("storage", "How much can I store on the {} plan?", "The {} plan comes with {} GB of storage."),
    ("trial", "How long can I try the {} plan?", "The {} plan is free for the first {} days."),
    ("support", "How fast is support on the {} plan?", "On the {} plan, support replies within {} hours."),
)


def simulate(n: int, rng: random.Random) -> dict[str, Any]:
    (topic, question, fact), plan = _TOPICS[n % len(_TOPICS)], _PLANS[n % len(_PLANS)]
    fault, plans = rng.choice(_FAULTS), [plan, *rng.sample([each for each in _PLANS if each != plan], 2)]
    figures = rng.sample(range(10, 99), 4)
    order = rng.sample(range(3), 3)
    contexts = [
        {"id": f"{topic}-{plans[k].lower()}", "text": fact.format(plans[k], figures[k]), "score": (9 - rank) / 10}
        for rank, k in enumerate(order)
    ]
    source = {"other plan": 1, "invented figure": 3}.get(fault, 0)
    said = f"{fact.format(plan, f'**{figures[source]}**')} [{order.index(source % 3) + 1}]"
    record = {"id": f"question-{n + 1}", "input": question.format(plan), "output": said, "contexts": contexts}
    return record | {"slices": {"topic": topic}, "hidden": {"planted": fault}}


def judge(asked: dict[str, Any]) -> dict[str, Any]:
    if not (figure := re.search(r"\d\d+", asked["output"])):
        return {"verdict": "abstain", "reason": "The answer gives no figure.", "evidence": ["/output"]}
    for n, passage in enumerate(asked["contexts"]):
        if figure[0] in (passage if isinstance(passage, str) else passage["text"]):
            return {"verdict": "pass", "reason": f"A passage says {figure[0]}.", "evidence": [f"/contexts/{n}"]}
    return {"verdict": "fail", "reason": f"No passage says {figure[0]}.", "evidence": ["/output"]}
