"""What the tests of tools share, whichever API they use."""

import json

import openai
import pytest
from api_support import chat
from parrot import TEMPLATES, saying

SCHEMA = {
    "type": "object",
    "properties": {
        "port": {"type": "string", "enum": ["north", "south"]},
        "days": {"type": "integer", "minimum": 1, "maximum": 9},
    },
    "required": ["port"],
    "additionalProperties": False,
}
FUNCTION = {"name": "tide", "description": "depth < 5 & café's open", "parameters": SCHEMA}
TIDE = {"type": "function", "function": FUNCTION}
NORTH = {"port": "north", "days": 2}
SOUTH = {"port": "south"}
each_form = pytest.mark.parametrize("form", TEMPLATES)
NO_THINKING = "<think></think>"


def script(form, text):
    return saying(text, NO_THINKING if form == "qwen3_xml" else "")


def summary(choice):
    message = choice.message
    calls = [(c.function.name, json.loads(c.function.arguments)) for c in message.tool_calls or []]
    reasoning = getattr(message, "reasoning", None)
    assert getattr(message, "reasoning_content", None) == reasoning
    return reasoning, message.content or None, calls, choice.finish_reason


def answer(server, extra_body, messages="Tide?", **fields):
    """(reasoning, content, calls, finish_reason), which a stream must add up to as well."""
    whole = summary(chat(server, messages, extra_body=extra_body, **fields).choices[0])
    state = openai.lib.streaming.chat.ChatCompletionStreamState()
    for chunk in chat(server, messages, extra_body=extra_body, stream=True, **fields):
        state.handle_chunk(chunk)
        for call in chunk.choices[0].delta.tool_calls or []:
            assert type(call.index) is int and type(call.function.arguments) is str
    assert summary(state.current_completion_snapshot.choices[0]) == whole
    return whole


def tool(**changes):
    return {"type": "function", "function": TIDE["function"] | changes}


def spell(form, *calls, name="tide"):
    """Calls with these arguments, as a model of that format writes them."""
    objects = [{"name": name, "arguments": arguments} for arguments in calls]
    if form == "hermes":
        return "\n".join(f"<tool_call>\n{json.dumps(each)}\n</tool_call>" for each in objects)
    if form == "qwen3_xml":
        return "\n".join(
            f"<tool_call>\n<function={name}>\n"
            + "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in each.items())
            + "</function>\n</tool_call>"
            for each in calls
        )
    if form == "deepseek_v4":
        invokes = "".join(
            f'<｜DSML｜invoke name="{name}">\n'
            + "".join(
                f'<｜DSML｜parameter name="{key}" string="{json.dumps(isinstance(value, str))}">'
                f"{value}</｜DSML｜parameter>\n"
                for key, value in each.items()
            )
            + "</｜DSML｜invoke>\n"
            for each in calls
        )
        return f"<｜DSML｜tool_calls>\n{invokes}</｜DSML｜tool_calls>"
    if form == "llama3_json":
        return "; ".join(json.dumps({"name": name, "parameters": each}) for each in calls)
    if form == "mistral (a list)":
        return "[TOOL_CALLS]" + json.dumps(objects)
    return "".join(f"[TOOL_CALLS]{name}[ARGS]{json.dumps(each)}" for each in calls)


def prompt_of(server, messages, **fields):
    """The text that a chat request gives the model."""
    tokens = server.post("/tokenize", messages=messages, **fields)["tokens"]
    return server.post("/detokenize", tokens=tokens)["prompt"]


def assert_same_prompt(server, usage_of_other, messages, **fields):
    """Has the chat API compute its prompt, and checks that another then finds it in the cache."""
    reply = server.post("/v1/chat/completions", messages=messages, max_tokens=1, **fields)
    again = server.post("/v1/chat/completions", messages=messages, max_tokens=1, **fields)
    cached = again["usage"]["prompt_tokens_details"]["cached_tokens"]
    assert cached > len(prompt_of(server, messages, tools=fields.get("tools")))
    assert usage_of_other() == (reply["usage"]["prompt_tokens"], cached)


def events_of(reply):
    """The data of a stream of named events, each of which has its name as its type."""
    assert reply.status_code == 200, reply.text
    events = []
    for block in reply.text.strip().split("\n\n"):
        name, data = block.split("\n")
        events.append(json.loads(data.removeprefix("data: ")))
        assert name == f"event: {events[-1]['type']}"
    return events
