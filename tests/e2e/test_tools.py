"""Tool calls and reasoning in /v1/chat/completions, through the official client."""

import json

import openai
import pytest
from api_support import chat, sdk, user
from parrot import TOKENIZER, count, saying, template
from tool_support import (
    NO_THINKING,
    NORTH,
    SOUTH,
    TIDE,
    answer,
    each_form,
    prompt_of,
    script,
    spell,
    tool,
)

pytest_plugins = ["parrot_fixtures"]


@each_form
def test_a_round_trip(parrot, form):
    server = parrot(form)
    assert f"tool calls: {form};" in server.log
    asked = {"model": "parrot", "messages": [user("Tide?")], "tools": [TIDE]}
    says = script(form, spell(form, NORTH))
    assert answer(server, says, tools=[TIDE]) == (None, None, [("tide", NORTH)], "tool_calls")
    strict = [tool(strict=True)]
    with sdk(server).chat.completions.stream(
        **asked | {"tools": strict}, extra_body=says
    ) as stream:
        message = stream.get_final_completion().choices[0].message
    assert message.tool_calls[0].function.parsed_arguments == NORTH

    result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "06:10"}
    messages = [user("Tide?"), message.model_dump(), result]
    prompt = prompt_of(server, messages, tools=[TIDE])
    assert "north" in prompt.split("[user]")[1] and "[tool]06:10[assistant]" in prompt
    last = answer(server, script(form, "At 06:10."), messages, tools=[TIDE])
    assert last == (None, "At 06:10.", [], "stop")


@each_form
def test_parallel_calls(parrot, form):
    says = script(form, spell(form, NORTH, SOUTH))
    # Llama's template could not take a turn with two calls back.
    calls = [("tide", NORTH)] + ([] if form == "llama3_json" else [("tide", SOUTH)])
    assert answer(parrot(form), says, tools=[TIDE])[2:] == (calls, "tool_calls")
    serial = answer(parrot(form), says, tools=[TIDE], parallel_tool_calls=False)
    assert serial == (None, None, calls[:1], "tool_calls")


@each_form
def test_what_only_looks_like_a_call_is_content(parrot, form):
    server, call = parrot(form), spell(form, NORTH)
    broken = call.replace("</function>", "?") if form == "qwen3_xml" else call.replace(",", ",,")
    broken = broken.replace('string="false"', "?")
    for text in (spell(form, NORTH, name="wind"), broken):
        assert answer(server, script(form, text), tools=[TIDE]) == (None, text, [], "stop")
    start = call[: call.index("north")]
    cut = answer(server, script(form, call), tools=[TIDE], max_tokens=count(start))
    assert cut == (None, start, [], "length")


def test_each_choice_has_calls_of_its_own(parrot):
    says = saying("Un café…\n" + spell("hermes", NORTH, SOUTH))
    reply = chat(parrot("hermes"), "Tide?", tools=[TIDE], n=2, extra_body=says)
    assert [choice.message.content for choice in reply.choices] == ["Un café…"] * 2
    assert len({call.id for choice in reply.choices for call in choice.message.tool_calls}) == 4


def test_no_call_is_made_without_leave(parrot):
    server, text = parrot("hermes"), spell("hermes", NORTH)
    assert answer(server, saying(text)) == (None, text, [], "stop")
    _, content, calls, _ = answer(server, saying(text), tools=[TIDE], tool_choice="none")
    assert not calls and "<tool_call>" not in content and json.dumps(NORTH) in content


def test_special_markers_are_read_while_other_special_tokens_are_skipped(parrot):
    form = "mistral (with [ARGS])"
    says = saying("[THINK]Hm.[/THINK]a<|pad|>b" + spell(form, SOUTH))
    expected = ("Hm.", "ab", [("tide", SOUTH)], "tool_calls")
    assert answer(parrot(form), says, tools=[TIDE]) == expected
    assert (
        answer(parrot(form), says | {"skip_special_tokens": False}, tools=[TIDE])[1] == "a<|pad|>b"
    )


def test_reasoning_that_the_model_opens(parrot):
    server, says = parrot("hermes"), saying("<think>\nHm.\n</think>\n\nHigh.")
    assert answer(server, says) == ("Hm.", "High.", [], "stop")
    assert answer(server, says, max_tokens=4) == ("Hm", None, [], "length")
    assert chat(server, "?", extra_body=says).usage.completion_tokens_details.reasoning_tokens == 7
    raw = answer(parrot("hermes", "--reasoning-parser", "none"), says)
    assert raw[:2] == (None, "<think>\nHm.\n</think>\n\nHigh.")


@pytest.mark.parametrize(
    ("start", "expected"), [("<think>", ("a", "b")), ("So", (None, "a</think>b"))]
)
def test_a_continued_answer_may_be_in_its_reasoning(parrot, start, expected):
    begun = start + saying("a</think>b")["chat_template_kwargs"]["script"].replace("</think>", "?")
    messages = [user("What is <think>?"), {"role": "assistant", "content": begun}]
    swap = {TOKENIZER.token_to_id("?"): -100, TOKENIZER.token_to_id("</think>"): 40}
    reply = answer(parrot("hermes"), {"continue_final_message": True}, messages, logit_bias=swap)
    assert reply[:2] == expected


def test_reasoning_that_the_template_opens(parrot):
    says = saying("Hm.\n</think>\n\n" + spell("qwen3_xml", NORTH), "<think>", enable_thinking=True)
    expected = ("Hm.", None, [("tide", NORTH)], "tool_calls")
    assert answer(parrot("qwen3_xml"), says, tools=[TIDE]) == expected


@pytest.mark.parametrize(
    ("effort", "ending"), [("none", NO_THINKING), ("low", "L<think>"), ("high", "X<think>")]
)
def test_the_template_gets_the_nearest_effort_that_it_takes(parrot, effort, ending):
    server = parrot("qwen3_xml")
    assert prompt_of(server, [user("?")], reasoning_effort=effort).endswith("]" + ending)
    reply = answer(server, saying("a</think>b", ending), reasoning_effort=effort)
    assert reply[:2] == ((None, "a</think>b") if effort == "none" else ("a", "b"))


def test_tools_reach_the_template_as_python_would_write_them(parrot):
    server = parrot("hermes")
    shown = json.dumps([TIDE], ensure_ascii=False)
    assert prompt_of(server, [user("?")], tools=[TIDE]) == f"[tools]{shown}[user]?[assistant]"
    assert prompt_of(server, [user("?")], tools=[]) == "[user]?[assistant]"


def history(arguments=SOUTH):
    call = {"id": "c", "function": {"name": "tide", "arguments": json.dumps(arguments)}}
    return [user("?"), {"role": "assistant", "tool_calls": [call]}]


def test_a_template_that_ignores_tools_says_so(parrot):
    server = parrot("{% for m in messages if m.role != 'tool' %}{{ m.content }}{% endfor %}")
    assert "the chat template ignores tools" in server.log
    with pytest.raises(openai.BadRequestError, match="ignores tools.*--chat-template"):
        chat(server, "?", tools=[TIDE])
    for messages in (history(), [{"role": "tool", "tool_call_id": "c", "content": "high"}]):
        with pytest.raises(openai.BadRequestError, match="would leave out"):
            chat(server, messages)


def test_a_flag_names_a_format_that_the_template_does_not_show(parrot):
    silent, says = template(""), saying(spell("hermes", NORTH))
    with pytest.raises(openai.BadRequestError, match="--tool-call-parser"):
        chat(parrot(silent), "?", tools=[TIDE])
    server = parrot(silent, "--tool-call-parser", "hermes")
    assert answer(server, says, tools=[TIDE])[2] == [("tide", NORTH)]
    assert '{"name": "tide", "arguments": {"port":"south"}}' in prompt_of(server, history())


@pytest.mark.parametrize(
    ("fields", "culprit"),
    [
        ({"tools": {}}, "tools"),
        ({"tools": [{"type": "custom"}]}, "tools[0].type"),
        ({"tools": [{"type": "function"}]}, "tools[0].function"),
        ({"tools": [tool(name="a b")]}, "tools[0].function.name"),
        ({"tools": [TIDE, TIDE]}, "tools[1].function.name"),
        ({"tools": [tool(parameters=[])]}, "tools[0].function.parameters"),
        ({"tools": [tool(parameters={"type": "array"})]}, "tools[0].function.parameters.type"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"tools": [TIDE], "tool_choice": "any"}, "tool_choice"),
        ({"tools": [TIDE], "tool_choice": tool(name="wind")}, "tool_choice.function.name"),
        ({"parallel_tool_calls": "no"}, "parallel_tool_calls"),
        ({"reasoning_effort": "great"}, "reasoning_effort"),
    ],
)
def test_bad_fields_are_named(parrot, fields, culprit):
    body = {"messages": [user("?")], "stream": True, **fields}
    for path in ("/v1/chat/completions", "/tokenize"):
        reply = parrot("hermes").http.post(path, json=body)
        assert (reply.status_code, reply.json()["error"]["param"]) == (400, culprit)


# From the recipes of vLLM and the cards of Qwen's models, for one card.
VLLM_LINES = {
    "hermes": "--enable-auto-tool-choice --tool-call-parser hermes --reasoning-parser deepseek_r1",
    "qwen3_xml": "--tensor-parallel-size 1 --enable-expert-parallel --max-model-len 4096"
    " --mm-encoder-tp-mode data --mm-processor-cache-type shm --enable-prefix-caching"
    " --limit-mm-per-prompt.image 0 --limit-mm-per-prompt.video 0 --async-scheduling"
    " --language-model-only --reasoning-parser qwen3 --enable-auto-tool-choice"
    " --tool-call-parser qwen3_coder --kv-cache-memory-bytes 64M",
}


@pytest.mark.parametrize("form", VLLM_LINES)
def test_a_vllm_line_for_an_agent_model_serves_calls(parrot, form):
    defaults = "--default-chat-template-kwargs", '{"enable_thinking": false}'
    server = parrot(form, *VLLM_LINES[form].split(), *defaults)
    assert " warning: " not in server.log
    says = saying(spell(form, NORTH), NO_THINKING)
    assert answer(server, says, tools=[TIDE]) == (None, None, [("tide", NORTH)], "tool_calls")
    overridden = prompt_of(server, [user("?")], chat_template_kwargs={"enable_thinking": True})
    assert not overridden.endswith(NO_THINKING)


def test_members_of_a_json_flag_add_up(run_keel):
    flags = "--default-chat-template-kwargs.a_b", "1", "--default-chat-template-kwargs.c=d"
    plan = run_keel("serve", "model", *flags, "--dry-run").stdout
    assert '{"a_b":1,"c":"d"}' in plan.replace("\\", "")


@pytest.mark.parametrize("flag", ["--tool-call-parser", "--reasoning-parser"])
def test_an_unknown_parser_is_refused_with_the_known_ones(refusal, parrot_folder, flag):
    line = refusal(parrot_folder, flag, "pythonic")
    assert flag in line and "mistral" in line
