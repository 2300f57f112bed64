"""Each scenario as an application would run it, through the real SDKs. This runs in the conformance environment."""

from tests.conformance.scenarios import FAILURE, RESULTS, SYSTEM

NAMES = (*RESULTS, "refund")
PARAMETERS = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
DECISION = {"type": "object", "properties": {"action": {"type": "string"}}, "required": ["action"]}
DECISION |= {"additionalProperties": False, "title": "Decision"}


def _only(condition, **keys):
    return keys if condition else {}


def chat(client, scenario):
    """Gives its last request and the reply, as an application's own log would hold them. So do the next two."""
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": scenario.question}]
    tools = [{"type": "function", "function": {"name": name, "parameters": PARAMETERS}} for name in NAMES]
    schema = {"type": "json_schema", "json_schema": {"name": "Decision", "schema": DECISION, "strict": True}}
    more = _only(scenario.has_tools, tools=tools) | _only(scenario.structured, response_format=schema)
    more |= _only(scenario.turns[0].second_choice, n=2)
    while True:
        if scenario.streams:
            from openai.lib.streaming.chat import ChatCompletionStreamState

            state, streaming = ChatCompletionStreamState(), {"stream": True, "stream_options": {"include_usage": True}}
            for chunk in client.chat.completions.create(model="simulated", messages=messages, **streaming, **more):
                state.handle_chunk(chunk)
            reply = state.get_final_completion()
        else:
            reply = client.chat.completions.create(model="simulated", messages=messages, **more)
        if not (calls := reply.choices[0].message.tool_calls):
            return {"messages": messages, "response": reply.model_dump(mode="json")}
        made = [
            {"id": c.id, "type": "function", "function": {"name": c.function.name, "arguments": c.function.arguments}}
            for c in calls
        ]
        messages = [*messages, {"role": "assistant", "content": reply.choices[0].message.content, "tool_calls": made}]
        messages += [
            {"role": "tool", "tool_call_id": c.id, "content": RESULTS.get(c.function.name, FAILURE)} for c in calls
        ]


def responses(client, scenario):
    items = scenario.question if scenario.bare else [{"role": "user", "content": scenario.question}]
    tools = [{"type": "function", "name": name, "parameters": PARAMETERS} for name in NAMES]
    schema = {"format": {"type": "json_schema", "name": "Decision", "schema": DECISION, "strict": True}}
    more = _only(scenario.has_tools, tools=tools) | _only(scenario.structured, text=schema)
    more |= _only(not scenario.bare, instructions=SYSTEM) | _only(
        scenario.turns[0].searches, tools=[{"type": "web_search"}]
    )
    while True:
        reply = client.responses.create(model="simulated", input=items, **more, **_only(scenario.streams, stream=True))
        reply = list(reply)[-1].response if scenario.streams else reply
        if not (calls := [each for each in reply.output if each.type == "function_call"]):
            return {"input": items, "response": reply.model_dump(mode="json")} | _only(
                not scenario.bare, instructions=SYSTEM
            )
        items = items + [each.model_dump(exclude_none=True) for each in reply.output]
        items += [
            {"type": "function_call_output", "call_id": c.call_id, "output": RESULTS.get(c.name, FAILURE)}
            for c in calls
        ]


def anthropic(client, scenario):
    messages, first = [{"role": "user", "content": scenario.question}], scenario.turns[0]
    more = {"model": "simulated", "max_tokens": 2000, "system": SYSTEM}
    more |= _only(scenario.has_tools, tools=[{"name": name, "input_schema": PARAMETERS} for name in NAMES])
    more |= _only(first.searches, tools=[{"type": "web_search_20250305", "name": "web_search"}])
    more |= _only(first.thought, thinking={"type": "enabled", "budget_tokens": 1024})
    more |= _only(scenario.structured, output_config={"format": {"type": "json_schema", "schema": DECISION}})
    while True:
        if scenario.streams:
            with client.messages.stream(messages=messages, **more) as stream:
                list(stream)
                reply = stream.get_final_message()
        else:
            reply = client.messages.create(messages=messages, **more)
        if not (calls := [each for each in reply.content if each.type == "tool_use"]):
            return {"system": SYSTEM, "messages": messages, "response": reply.model_dump(mode="json")}
        results = [
            {"type": "tool_result", "tool_use_id": c.id, "content": RESULTS.get(c.name, FAILURE)}
            | _only(c.name not in RESULTS, is_error=True)
            for c in calls
        ]
        said = [each.model_dump(exclude_none=True) for each in reply.content]
        messages = [*messages, {"role": "assistant", "content": said}, {"role": "user", "content": results}]


def _chat_model(url, api, scenario):
    from langchain_anthropic import ChatAnthropic
    from langchain_openai import ChatOpenAI

    shared = {"model": "simulated", "api_key": "none", "streaming": scenario.streams, "stream_usage": True}
    if api == "anthropic":
        return ChatAnthropic(base_url=url, max_tokens=2000, **shared)
    choices = _only(scenario.turns[0].second_choice, n=2)
    return ChatOpenAI(base_url=f"{url}/v1", use_responses_api=api == "responses", **shared, **choices)


def langchain(url, api, scenario, config):
    """A chat model by itself, with no tools."""
    asked = scenario.question if scenario.bare else [("system", SYSTEM), ("human", scenario.question)]
    _chat_model(url, api, scenario).invoke(asked, config)


def langgraph(url, api, scenario, config):
    from langchain.agents import create_agent
    from langchain.agents.structured_output import ProviderStrategy
    from langchain_core.tools import StructuredTool, ToolException

    def tool(name):
        def run(id: int):
            if name not in RESULTS:
                raise ToolException(FAILURE.removeprefix("Error: "))
            return RESULTS[name]

        return StructuredTool.from_function(run, name=name, description=name, handle_tool_error=True)

    more = _only(not scenario.bare, system_prompt=SYSTEM)
    more |= _only(scenario.structured, response_format=ProviderStrategy(DECISION))
    agent = create_agent(_chat_model(url, api, scenario), [*map(tool, NAMES)], **more)
    agent.invoke({"messages": [{"role": "user", "content": scenario.question}]}, config)
