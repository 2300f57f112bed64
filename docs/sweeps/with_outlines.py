from functools import cache

import outlines
from orders import Order, chat
from outlines.inputs import Chat
from transformers import AutoModelForCausalLM, AutoTokenizer


@cache
def load(model, strict):
    wrapped = outlines.from_transformers(
        AutoModelForCausalLM.from_pretrained(model), AutoTokenizer.from_pretrained(model)
    )
    return outlines.Generator(wrapped, Order if strict else None)


def answer(message, model, strict, phrasing):
    return load(model, strict)(Chat(chat(message, phrasing)), max_new_tokens=40, do_sample=False)
