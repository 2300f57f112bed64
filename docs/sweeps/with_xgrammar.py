from functools import cache

import xgrammar
from orders import Order, chat
from transformers import AutoModelForCausalLM, AutoTokenizer
from xgrammar.contrib.hf import LogitsProcessor


@cache
def load(model):
    network, tokenizer = AutoModelForCausalLM.from_pretrained(model), AutoTokenizer.from_pretrained(model)
    vocabulary = xgrammar.TokenizerInfo.from_huggingface(tokenizer, vocab_size=network.config.vocab_size)
    return network, tokenizer, xgrammar.GrammarCompiler(vocabulary).compile_json_schema(Order)


def answer(message, model, strict, phrasing):
    network, tokenizer, grammar = load(model)
    turns = chat(message, phrasing)
    prompt = tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_dict=True, return_tensors="pt")
    constraints = [LogitsProcessor(grammar)] if strict else []  # One serves for one answer only.
    read = prompt["input_ids"].shape[1]
    written = network.generate(**prompt, logits_processor=constraints, max_new_tokens=40, do_sample=False)[0, read:]
    return {
        "output": tokenizer.decode(written, skip_special_tokens=True),
        "stop": "complete" if written[-1] == tokenizer.eos_token_id else "truncated",
        "tokens": {"input": read, "output": len(written)},
    }
