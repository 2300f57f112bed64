from functools import cache

import guidance
from orders import Order, chat


@cache
def load(model):
    return guidance.models.Transformers(model, echo=False)


def answer(message, model, strict, phrasing):
    state, limits = load(model), {"max_tokens": 40, "temperature": 0}
    with guidance.user():
        state += chat(message, phrasing)[0]["content"]
    with guidance.assistant():
        state += guidance.json("order", schema=Order, **limits) if strict else guidance.gen("order", **limits)
    return state["order"]
