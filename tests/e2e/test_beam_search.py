"""Beam search against transformers' generate(), in float32."""

import functools
import json

import pytest
import torch
from api_support import cached_folder, chat, generate_ids, ids_of, user
from parity import FLOAT32_TOLERANCE, load_reference, reference_logprobs
from qwen_models import HYBRID
from tiny_models import random_prompt, write_folder

STOPPING = [False, True, "never"]


def search(server, prompt, **fields):
    reply = server.complete(
        prompt, use_beam_search=True, logprobs=1, return_tokens_as_token_ids=True, **fields
    )
    assert reply["usage"]["completion_tokens"] == sum(len(ids_of(c)) for c in reply["choices"])
    return reply["choices"]


def generate(model, prompt, n, max_tokens, stop_token_ids, min_tokens=0, logit_bias=(), **settings):
    rows = model.generate(
        torch.tensor([prompt]),
        attention_mask=torch.ones(1, len(prompt), dtype=torch.long),
        do_sample=False,
        num_beams=n,
        num_return_sequences=n,
        max_new_tokens=max_tokens,
        min_new_tokens=min_tokens,
        eos_token_id=stop_token_ids or None,
        pad_token_id=0,
        sequence_bias=[[[token], logit_bias[token]] for token in logit_bias] or None,
        **settings,
    )[:, len(prompt) :].tolist()
    ends = [next((i for i, t in enumerate(row) if t in stop_token_ids), len(row)) for row in rows]
    return [row[: end + 1] for row, end in zip(rows, ends, strict=True)]


def compare(server, model, prompt, **settings):
    """Gives the choices' tokens, which are transformers' and in its order."""
    choices = search(server, prompt, ignore_eos=True, **settings)
    answers = [ids_of(choice) for choice in choices]
    assert answers == generate(model, prompt, **settings), settings
    for choice, answer in zip(choices, answers, strict=True):
        stopped = answer[-1] in settings["stop_token_ids"]
        assert choice["finish_reason"] == ("stop" if stopped else "length")
    own = reference_logprobs(model, prompt + answers[-1])[len(prompt) - 1 :]
    expected = own[range(len(own)), answers[-1]]
    reported = choices[-1]["logprobs"]["token_logprobs"]
    assert reported == pytest.approx(expected, abs=FLOAT32_TOLERANCE)
    return answers


def expect_telling(results, greedy, max_tokens):
    """The settings made a difference, beams ended both ways, and the best was not always greedy."""
    assert len({json.dumps(answers) for answers in results}) >= 3
    lengths = {len(answer) for answers in results for answer in answers}
    assert min(lengths) < max(lengths) == max_tokens
    assert any(answers[0] != greedy[: len(answers[0])] for answers in results)


@pytest.mark.hub
def test_real_model(gpt2):
    prompt, *stops = (
        gpt2.post("/tokenize", prompt=text)["tokens"]
        for text in ("When the rain stopped, she went", ".", ",")
    )
    model = load_reference(cached_folder(gpt2))
    stops = [token for (token,) in stops]
    run = functools.partial(compare, gpt2, model, prompt, n=3, max_tokens=10, stop_token_ids=stops)
    results = [
        run(length_penalty=penalty, early_stopping=stopping)
        for penalty, stopping in [(0.0, False), (1.0, True), (2.0, False), (2.0, "never")]
    ]
    results.append(run(repetition_penalty=1.5, min_tokens=5, logit_bias={prompt[1]: 1.5}))
    expect_telling(results, generate_ids(gpt2, prompt, temperature=0, max_tokens=10), 10)


def test_hybrid(serve, tmp_path):
    """The checkpoint's sampling defaults are not used, and beams outnumber --max-num-seqs."""
    folder = write_folder(tmp_path, HYBRID)
    model = load_reference(folder)
    defaults = {"do_sample": True, "temperature": 0.6, "top_k": 2, "repetition_penalty": 3.0}
    (folder / "generation_config.json").write_text(json.dumps(defaults))
    prompt = random_prompt(27)
    with serve(folder, "--dtype", "float32", "--max-num-seqs", 6) as server:
        run = functools.partial(compare, server, model, prompt, n=4, max_tokens=12)
        greedy = generate_ids(server, prompt, max_tokens=12, repetition_penalty=1, ignore_eos=True)
        assert run(n=1, stop_token_ids=[]) == [greedy]
        # Random weights favour no token, so a bias makes some likely.
        ending = {"stop_token_ids": [5, 6, 7], "logit_bias": {5: 5.0, 6: 5.0, 7: 5.0}}
        results = {
            (penalty, stopping): run(length_penalty=penalty, early_stopping=stopping, **ending)
            for penalty in (-0.5, 1.0, 2.0)
            for stopping in STOPPING
        }
        assert len({json.dumps(results[2.0, stopping]) for stopping in STOPPING}) == 3
        expect_telling(results.values(), greedy, 12)
        run(n=16, min_tokens=4, repetition_penalty=1.3, **ending)
        bias = {token: 3.0 for token in prompt if token > 0}
        run(repetition_penalty=0.7, logit_bias=bias, stop_token_ids=[])


@pytest.mark.hub
def test_chat_gives_the_choices_of_its_prompt(smol):
    question = "Name a river."
    options = {"n": 3, "max_tokens": 12}
    beams = {"use_beam_search": True}
    reply = chat(smol, question, logprobs=True, top_logprobs=1, extra_body=beams, **options)
    prompt = smol.post("/tokenize", messages=[user(question)])["tokens"]
    expected = search(smol, prompt, **options)
    assert len({choice.message.content for choice in reply.choices}) == 3
    for choice, raw in zip(reply.choices, expected, strict=True):
        assert choice.message.content == raw["text"]
        assert [t.logprob for t in choice.logprobs.content] == raw["logprobs"]["token_logprobs"]
        assert all(t.top_logprobs[0].logprob >= t.logprob for t in choice.logprobs.content)
