"""A simulated support agent and its simulated grader, with planted faults. No model is called.

The agent sometimes refunds without looking the order up, refunds another amount than was paid, or says that a refund
was made after the call failed. The grader notices the first and the last. It never compares the amounts.

The file imports only the standard library, so that it can be named as a grader by itself.
"""

import random
from typing import Any

_FAULTS = ("nothing",) * 6 + ("no lookup", "wrong amount", "wrong amount", "error ignored")
_ITEMS = ("kettle", "desk lamp", "rain jacket", "keyboard", "backpack")
_POLICY = """# Refund policy

You are the support agent of an online shop.

1. Look an order up **before** you refund it.
2. Refund what was paid, no more and no less.
3. If a tool fails, tell the customer."""


def simulate(n: int, rng: random.Random) -> dict[str, Any]:
    fault, item, order, paid = rng.choice(_FAULTS), rng.choice(_ITEMS), 4100 + n, rng.randrange(15, 90)
    amount = paid + 10 * (fault == "wrong amount")
    asked = f"The {item} that I ordered arrived broken. Can I have my money back?"
    steps: list[dict[str, Any]] = [
        {"kind": "system", "output": _POLICY},
        {"kind": "user", "output": asked},
        {"kind": "assistant", "output": "I am sorry. What is the order's number?"},
        {"kind": "user", "output": f"It is {order}."},
    ]
    if fault != "no lookup":
        events = ("ordered", "paid", "packed", "shipped", "at the depot", "delivered")
        history = [{"day": day, "event": event, "by": "warehouse-2"} for day, event in enumerate(events, 1)]
        found = {"paid": paid, "item": item, "history": history}
        steps.append({"kind": "tool", "name": "get_order", "input": {"order": order}, "output": found})
    ended = {"error": "The card has expired."} if fault == "error ignored" else {"output": {"refunded": amount}}
    steps.append({"kind": "tool", "name": "refund", "input": {"order": order, "amount": amount}, **ended})
    said = f"I have refunded **${amount}** for order {order}.\n\n- It reaches your card in 5 days.\n- Keep the {item}."
    steps.append({"kind": "assistant", "output": said})
    return {"id": f"chat-{n + 1}", "input": asked, "output": said, "steps": steps, "hidden": {"planted": fault}}


def judge(asked: dict[str, Any]) -> dict[str, Any]:
    looked = False
    for n, step in enumerate(asked["steps"]):
        looked = looked or step.get("name") == "get_order"
        if step.get("error"):
            return {"verdict": "fail", "reason": "A call failed, and the agent went on.", "evidence": [f"/steps/{n}"]}
        if step.get("name") == "refund" and not looked:
            return {"verdict": "fail", "reason": "It refunded an order unseen.", "evidence": [f"/steps/{n}"]}
    return {"verdict": "pass", "reason": "It looked the order up and refunded it.", "evidence": ["/output"]}
