import instructor
from instructor.core import IncompleteOutputException, InstructorRetryException
from openai import OpenAI
from orders import Order, chat


def answer(message, model, retries, phrasing):
    client = instructor.from_openai(OpenAI(), mode=instructor.Mode.MD_JSON)
    tries, tokens = [], {"input": 0, "output": 0}

    def note(response):  # At once, since Instructor later writes its running total into each response.
        tries.append(response.choices[0])
        tokens["input"] += response.usage.prompt_tokens
        tokens["output"] += response.usage.completion_tokens

    client.on("completion:response", note)
    asked = {"model": model, "messages": chat(message, phrasing), "temperature": 0, "max_tokens": 200}
    try:
        output = client.create(response_model=Order, max_retries=retries, **asked)
    except (InstructorRetryException, IncompleteOutputException):
        if not tries:
            raise
        output = tries[-1].message.content  # Giving up is an invalid answer, and not a failed call.
    steps = [{"kind": "assistant", "output": each.message.content} for each in tries]
    stop = tries[-1].finish_reason
    return {"output": output, "stop": stop, "retries": len(tries) - 1, "tokens": tokens, "steps": steps}
