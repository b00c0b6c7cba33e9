"""/v1/chat/completions on real SmolLM2: replies, usage, logprobs and the shapes of messages."""

import json

import openai
import pytest
from api_support import cached_folder, chat, complete, edited_copy, generate_ids, user
from launch import SMOL

pytestmark = pytest.mark.hub

BOS = 1
# Starts with BOS, and shows what it is given.
TEMPLATE = (
    "{{ bos_token }}{{ greeting }}{% for m in messages %}[{{ m.role }}]{{ m.content }}"
    "{{ m.reasoning_content }}"
    "{% for call in m.tool_calls %}{{ call.function.name }}("
    "{% for key, value in call.function.arguments.items() %}{{ key }}={{ value }}{% endfor %})"
    "{% endfor %}{{ m.tool_call_id }};{% endfor %}{% if add_generation_prompt %}>{% endif %}"
)


@pytest.fixture(scope="module")
def edited(smol, serve, tmp_path_factory):
    """SmolLM2 with TEMPLATE, a tokenizer that adds BOS, and sampling defaults of its own."""
    original = cached_folder(smol)
    tokenizer = json.loads((original / "tokenizer.json").read_text())
    single = [
        {"SpecialToken": {"id": "bos", "type_id": 0}},
        {"Sequence": {"id": "A", "type_id": 0}},
    ]
    tokenizer["post_processor"] = {
        "type": "TemplateProcessing",
        "single": single,
        "pair": single,
        "special_tokens": {"bos": {"id": "bos", "ids": [BOS], "tokens": ["<|im_start|>"]}},
    }
    files = {
        "tokenizer.json": json.dumps(tokenizer),
        "chat_template.jinja": TEMPLATE,
        "generation_config.json": '{"top_k": 1, "max_new_tokens": 5, "eos_token_id": [2, 999]}',
    }
    with serve(edited_copy(original, tmp_path_factory.mktemp("edited"), files)) as server:
        yield server


def prompt_of(server, messages, **fields):
    """The text that a chat request gives the model, after its BOS."""
    tokens = server.post("/tokenize", messages=messages, **fields)["tokens"]
    reply = chat(server, messages, max_tokens=1, extra_body=fields)
    assert reply.usage.prompt_tokens == len(tokens)
    return server.post("/detokenize", tokens=tokens[1:])["prompt"]


def test_greedy_chat_equals_transformers(smol, serve):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    messages = [
        user("My name is Ada."),
        {"role": "assistant", "content": "Hello, Ada!"},
        user("What is the capital of France?"),
    ]
    tokenizer = AutoTokenizer.from_pretrained(cached_folder(smol))
    model = AutoModelForCausalLM.from_pretrained(cached_folder(smol), dtype=torch.float32)
    inputs = tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, return_tensors="pt"
    )
    length = inputs["input_ids"].shape[1]
    answer = model.generate(**inputs, do_sample=False, max_new_tokens=32)[0, length:]
    assert answer[-1] == tokenizer.eos_token_id

    with serve(SMOL, "--dtype", "float32") as server:
        reply = chat(server, messages)
    assert reply.choices[0].message.content == tokenizer.decode(answer, skip_special_tokens=True)
    assert reply.choices[0].finish_reason == "stop"
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (length, len(answer))


def test_the_client_assembles_a_stream_into_the_unstreamed_reply(smol):
    from openai.lib.streaming.chat import ChatCompletionStreamState

    fields = {"n": 2, "seed": 3, "temperature": 1, "max_tokens": 8, "logprobs": True}
    whole = chat(smol, "Name a colour.", **fields)
    state = ChatCompletionStreamState()
    for chunk in chat(smol, "Name a colour.", stream=True, **fields):
        assert chunk.object == "chat.completion.chunk"
        state.handle_chunk(chunk)

    def essence(reply):
        return [
            (c.index, c.message.role, c.message.content, c.finish_reason, c.logprobs.content)
            for c in reply.choices
        ]

    assert essence(state.current_completion_snapshot) == essence(whole)


def test_a_usage_chunk_comes_only_when_asked_for(smol):
    def chunks(**options):
        return list(chat(smol, "Name a colour.", max_tokens=3, stream=True, stream_options=options))

    assert all(chunk.choices and chunk.usage is None for chunk in chunks())
    *text, last = chunks(include_usage=True)
    assert all(chunk.choices and chunk.usage is None for chunk in text)
    assert last.choices == []
    assert last.usage.total_tokens == last.usage.prompt_tokens + 3
    running = chunks(include_usage=True, continuous_usage_stats=True)
    assert [chunk.usage.completion_tokens for chunk in running] == [1, 1, 2, 3, 3]


def test_max_completion_tokens_limits_the_answer(smol):
    reply = chat(smol, "List thirty animals.", max_completion_tokens=3, max_tokens=9)
    assert (reply.usage.completion_tokens, reply.choices[0].finish_reason) == (3, "length")


def test_logprobs_carry_bytes_and_alternatives(smol):
    reply = chat(smol, "Repeat this: 東京 🦊", max_tokens=12, logprobs=True, top_logprobs=3)
    entries = reply.choices[0].logprobs.content
    assert len(entries) == reply.usage.completion_tokens
    spelt = b"".join(bytes(entry.bytes) for entry in entries).decode(errors="replace")
    assert spelt.removesuffix("<|im_end|>") == reply.choices[0].message.content
    for entry in entries:
        scores = [other.logprob for other in entry.top_logprobs]
        assert len(scores) == 3 and scores == sorted(scores, reverse=True)
        assert (entry.top_logprobs[0].token, scores[0]) == (entry.token, entry.logprob)


def test_the_end_of_a_turn_can_be_ignored_shown_or_put_off(smol):
    def answer(**extra):
        reply = chat(smol, "What is the capital of France?", max_tokens=14, extra_body=extra)
        return reply.usage.completion_tokens, "<|im_end|>" in reply.choices[0].message.content

    assert answer()[0] < 12
    assert answer(ignore_eos=True) == (14, False)
    assert answer(ignore_eos=True, skip_special_tokens=False) == (14, True)
    assert answer(min_tokens=12)[0] > 12


@pytest.mark.parametrize("role", ["system", "developer", "user", "assistant", "tool"])
def test_every_text_part_reaches_the_prompt(edited, role):
    parts = [{"type": "text", "text": text} for text in ("My boat is green.", "What colour is it?")]
    shown = "system" if role == "developer" else role
    prompt = prompt_of(edited, [{"role": role, "content": parts}])
    assert prompt == f"[{shown}]My boat is green.\nWhat colour is it?;>"


@pytest.mark.parametrize("content", [{"content": None}, {}])
@pytest.mark.parametrize(("arguments", "shown"), [('{"port":"north"}', "port=north"), ("", "")])
def test_past_tool_calls_reach_the_template(edited, content, arguments, shown):
    call = {"id": "c1", "type": "function", "function": {"name": "tide", "arguments": arguments}}
    messages = [
        user("Tide?"),
        {"role": "assistant", "tool_calls": [call], **content},
        {"role": "tool", "tool_call_id": "c1", "content": "high"},
    ]
    assert prompt_of(edited, messages) == f"[user]Tide?;[assistant]tide({shown});[tool]highc1;>"


@pytest.mark.parametrize("key", ["reasoning", "reasoning_content"])
def test_past_reasoning_reaches_the_template(edited, key):
    messages = [{"role": "assistant", "content": "a", key: "why"}, user("b")]
    assert prompt_of(edited, messages) == "[assistant]awhy;[user]b;>"


def test_a_reply_can_be_sent_back_as_it_came(smol):
    first = chat(smol, "Hi", max_tokens=4).choices[0].message
    plain = {"role": "assistant", "content": first.content}
    answers = [
        chat(smol, [user("Hi"), message, user("Go on.")], max_tokens=4).choices[0].message
        for message in (first.model_dump(), plain)
    ]
    assert answers[0] == answers[1]


@pytest.mark.parametrize(
    ("fields", "prompt"),
    [
        ({"add_generation_prompt": False}, "[user]Hi;"),
        ({"continue_final_message": True}, "[user]Hi"),
        ({"chat_template_kwargs": {"greeting": "Ahoy"}}, "Ahoy[user]Hi;>"),
    ],
)
def test_fields_steer_the_template(edited, fields, prompt):
    assert prompt_of(edited, [user("Hi")], **fields) == prompt


def test_chat_and_completion_each_get_one_bos(edited):
    templated = edited.post("/tokenize", messages=[user("Hi")])["tokens"]
    plain = generate_ids(edited, "Hi", echo=True, max_tokens=0)
    for tokens in (templated, plain):
        assert tokens[0] == BOS and tokens.count(BOS) == 1
    echoed = complete(edited, "Hi there", echo=True, max_tokens=0, logprobs=0).choices[0]
    assert (echoed.text, echoed.logprobs.text_offset) == ("Hi there", [0, 0, 2])


def test_defaults_come_from_the_generation_config(edited):
    def sampled(**fields):
        return generate_ids(edited, "Once upon a time", temperature=2, seed=1, **fields)

    assert sampled() == generate_ids(edited, "Once upon a time", max_tokens=5) != sampled(top_k=0)
    assert generate_ids(edited, "Hi", logit_bias={"999": 100}) == [999]


def test_a_model_without_a_template_says_so(gpt2):
    with pytest.raises(openai.BadRequestError, match="has no chat template"):
        chat(gpt2, "Hi")
