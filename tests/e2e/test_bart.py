"""BART behind /v1/completions and `keel generate`, against transformers' generate() in float32."""

import json

import pytest
import torch
import transformers
from api_support import cached_folder, ids_of, sdk, user
from seq2seq_models import BART, load_reference, random_weights, write_checkpoint
from tiny_models import random_prompt

SETTINGS = {
    "decoder_start_token_id": 2,
    "bos_token_id": 0,
    "pad_token_id": 1,
    "eos_token_id": 2,
    "forced_bos_token_id": 0,
    "forced_eos_token_id": 2,
    "num_beams": 3,
    "length_penalty": 2.0,
    "early_stopping": True,
    "no_repeat_ngram_size": 2,
    "min_length": 7,
    "max_length": 19,
}
TEXTS = [random_prompt(300)[:size] for size in (300, 1, 17, 40)]
ARTICLE = (
    "The town of Elmsford reopened its river bridge on Monday, two years after a flood carried "
    "away its middle span. The new bridge cost 14 million dollars, about a third more than was "
    "planned, and has a lane for bicycles. Mayor Ruth Okafor said that shops on the east bank had "
    "lost half of their trade while drivers took a detour of eleven miles. A ferry that ran during "
    "the repairs will be kept for the summer. Engineers say that the deck now stands six feet "
    "above the highest water on record, and that it should last for a century."
)


def tiny_weights():
    """The end token is likely enough for answers to end before their limit too."""
    weights = random_weights(BART)
    weights["final_logits_bias"][0, 2] = 7
    return weights


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_checkpoint(tmp_path_factory.mktemp("bart"), BART, tiny_weights(), **SETTINGS)


@pytest.fixture(scope="module")
def server(serve, folder):
    with serve(folder, "--dtype", "float32") as running:
        yield running


def ask(server, prompt, **fields):
    body = {"prompt": prompt, "logprobs": 0, "return_tokens_as_token_ids": True, **fields}
    return server.post("/v1/completions", **body)


def answers(server, prompt, **fields):
    return [ids_of(choice) for choice in ask(server, prompt, **fields)["choices"]]


def generate(model, tokens, **settings):
    rows = model.generate(torch.tensor([tokens]), **settings)[:, 1:].tolist()
    return [row[: row.index(2) + 1] for row in rows]


@pytest.mark.parametrize(
    ("fields", "settings"),
    [
        ({}, {}),
        ({"top_p": 1, "n": 2}, {"num_return_sequences": 2}),
        ({"n": 4}, {"num_beams": 4, "num_return_sequences": 4}),
        ({"temperature": 0}, {"num_beams": 1}),
        ({"use_beam_search": False}, {"num_beams": 1}),
        ({"use_beam_search": True, "n": 1}, {"num_beams": 1}),
        ({"use_beam_search": True, "n": 2}, {"num_beams": 2, "num_return_sequences": 2}),
        ({"length_penalty": 0, "early_stopping": "never"},) * 2,
        ({"max_tokens": 4}, {"max_new_tokens": 4, "min_length": 5}),
        ({"min_tokens": 0, "temperature": 0}, {"min_length": 0, "num_beams": 1}),
        ({"repetition_penalty": 1.5},) * 2,
    ],
    ids=json.dumps,
)
def test_tokens_are_those_of_transformers(server, folder, fields, settings):
    model = load_reference(folder)
    expected = [row for text in TEXTS for row in generate(model, text, **settings)]
    assert answers(server, TEXTS, **fields) == expected


def test_usage_and_finish_reasons(server):
    reply = ask(server, TEXTS, temperature=0, max_tokens=9)
    lengths = [len(ids_of(choice)) for choice in reply["choices"]]
    assert min(lengths) < max(lengths) == 9
    reasons = [choice["finish_reason"] for choice in reply["choices"]]
    assert reasons == ["length" if length == 9 else "stop" for length in lengths]
    assert reply["usage"]["prompt_tokens"] == sum(map(len, TEXTS))
    assert reply["usage"]["completion_tokens"] == sum(lengths)
    searched = ask(server, TEXTS[2])
    assert searched["usage"]["completion_tokens"] == len(ids_of(searched["choices"][0]))


def test_sampling_keeps_the_other_settings(server):
    drawn = answers(server, TEXTS[2], temperature=1.5, n=8, seed=1)
    assert drawn == answers(server, TEXTS[2], temperature=1.5, n=8, seed=1)
    assert len(set(map(tuple, drawn))) == 8
    assert all(row[0] == 0 and row[-1] == 2 and 7 <= len(row) <= 18 for row in drawn)
    assert len(set(map(tuple, answers(server, TEXTS[2], top_k=50, n=8, seed=1)))) > 1


def test_streaming(server):
    request = {"model": server.model, "prompt": "Some text", "temperature": 0}
    chunks = sdk(server).completions.create(**request, stream=True)
    whole = sdk(server).completions.create(**request).choices[0].text
    assert "".join(chunk.choices[0].text for chunk in chunks) == whole != ""


def test_settings_in_the_model_config(serve, server, tmp_path):
    older = SETTINGS | {"forced_bos_token_id": None, "force_bos_token_to_be_generated": True}
    with serve(
        write_checkpoint(tmp_path, BART | older, tiny_weights()), "--dtype", "float32"
    ) as old:
        assert answers(old, TEXTS) == answers(server, TEXTS)


def test_other_settings(serve, folder, tmp_path):
    plain = {"decoder_start_token_id": 2, "eos_token_id": 2, "forced_eos_token_id": 2}
    [usual] = generate(load_reference(folder), TEXTS[2], num_beams=1, forced_bos_token_id=None)
    bans = {"begin_suppress_tokens": [usual[0], 2], "suppress_tokens": usual[1:3]}
    lengths = {"max_new_tokens": 12, "min_new_tokens": 5}
    write_checkpoint(tmp_path, BART, tiny_weights(), **plain, **bans, **lengths, typical_p=0.5)
    with serve(tmp_path, "--dtype", "float32") as other:
        expected = load_reference(tmp_path).generate(torch.tensor([TEXTS[2]]))[:, 1:].tolist()
        assert answers(other, TEXTS[2]) == expected
        assert "typical_p is not supported" in other.log


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({"prompt": [5] * 301}, "prompt", "301 tokens, but the encoder takes 1 to 300"),
        ({"prompt": "", "add_special_tokens": False}, "prompt", "0 tokens"),
        ({"max_tokens": 300}, "max_tokens", "maximum context length of 300"),
        ({"max_tokens": 0}, "max_tokens", "at least 1"),
        ({"echo": True}, "echo", "encoder"),
        ({"prompt_logprobs": 1}, "prompt_logprobs", "encoder"),
        ({"stream": True}, "stream", "a temperature turns that off"),
        ({"stop": "."}, "stop", "a temperature turns that off"),
        ({"temperature": 0, "length_penalty": 2}, "length_penalty", "needs use_beam_search"),
    ],
)
def test_refusals(server, fields, param, words):
    reply = server.http.post("/v1/completions", json={"prompt": "text"} | fields)
    error = reply.json()["error"]
    assert (reply.status_code, error["param"]) == (400, param) and words in error["message"]


def test_chat_is_refused(server, folder, run_keel):
    reply = server.http.post("/v1/chat/completions", json={"messages": [user("Hello")]})
    assert reply.status_code == 400 and "it serves /v1/completions" in reply.text
    assert "use keel generate" in run_keel("chat", folder).stderr
    assert "--chat-template" in run_keel("serve", folder, "--chat-template", "{{ 1 }}").stderr


def test_a_bad_setting_is_named(run_keel, tmp_path):
    write_checkpoint(tmp_path, BART, **SETTINGS | {"forced_bos_token_id": 515})
    done = run_keel("generate", tmp_path, "text")
    assert done.returncode == 1 and "generation_config.json" in done.stderr
    assert "forced_bos_token_id must be an integer from 0 to 514" in done.stderr


@pytest.mark.parametrize("flags", [{}, {"temperature": 0}])
def test_generate_command(server, folder, run_keel, flags):
    options = [f"--{name}={value}" for name, value in flags.items()]
    done = run_keel("generate", folder, "Some text", "--dtype", "float32", *options)
    assert done.stdout == ask(server, "Some text", **flags)["choices"][0]["text"] + "\n"


@pytest.mark.hub
def test_bart_large_cnn(serve):
    with serve("facebook/bart-large-cnn", "--dtype", "float32") as server:
        searched = ask(server, ARTICLE)
        greedy = answers(server, ARTICLE, temperature=0, max_tokens=20)
        folder = cached_folder(server)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokens = tokenizer(ARTICLE).input_ids
    model = transformers.BartForConditionalGeneration.from_pretrained(folder)
    [choice] = searched["choices"]
    assert [ids_of(choice)] == generate(model, tokens)
    assert greedy == generate(model, tokens, num_beams=1, max_new_tokens=20, min_length=21)
    assert choice["text"] == tokenizer.decode(ids_of(choice), skip_special_tokens=True)
    assert "bridge" in choice["text"] and searched["usage"]["prompt_tokens"] == len(tokens)
