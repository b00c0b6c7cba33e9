"""Each sampling field has its effect over HTTP, and answers do not depend on their company."""

import math
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest
from api_support import chat, generate_ids, ids_of

pytestmark = pytest.mark.hub

OPENING = "My favourite colour is"
LOOP = "one two one two one two one two"


def first_tokens(server, **fields):
    """200 draws of the token after OPENING, and the model's likeliest 20 with their odds."""
    fields = {"temperature": 1, "seed": 0, "n": 200, "max_tokens": 1, **fields}
    reply = server.complete(OPENING, logprobs=20, return_tokens_as_token_ids=True, **fields)
    top = list(reply["choices"][0]["logprobs"]["top_logprobs"][0].items())[:20]
    odds = {int(token.removeprefix("token_id:")): math.exp(logprob) for token, logprob in top}
    return [ids_of(choice)[0] for choice in reply["choices"]], odds


def test_draws_follow_the_models_odds_at_each_temperature(smol):
    for temperature in (0.4, 1):
        draws, odds = first_tokens(smol, temperature=temperature, top_k=20)
        weights = [chance ** (1 / temperature) for chance in odds.values()]
        share = weights[0] / sum(weights)
        spread = math.sqrt(200 * share * (1 - share))
        assert abs(draws.count(next(iter(odds))) - 200 * share) < 4 * spread


def test_each_filter_keeps_what_it_should(smol):
    draws, odds = first_tokens(smol)
    tokens, chances = list(odds), list(odds.values())
    assert len(set(draws)) > 10
    for field in (
        {"top_k": 3},
        {"top_p": sum(chances[:2]) + chances[2] / 2},
        {"min_p": (chances[2] + chances[3]) / 2 / chances[0]},
    ):
        filtered, reported = first_tokens(smol, **field)
        assert set(filtered) == set(tokens[:3]), field
        assert reported == odds
    for field in ({"top_p": 0}, {"temperature": 1e-40}):
        assert set(first_tokens(smol, **field)[0]) == {tokens[0]}, field


def test_logit_bias_forces_and_bans_but_leaves_logprobs_alone(smol):
    _, odds = first_tokens(smol)
    best, second, *_ = odds
    assert first_tokens(smol, temperature=0, n=1, logit_bias={best: -100}) == ([second], odds)
    assert generate_ids(smol, OPENING, max_tokens=3, logit_bias={777: 100}) == [777] * 3


@pytest.mark.parametrize("field", ["presence_penalty", "frequency_penalty"])
def test_a_penalty_picks_what_its_formula_picks(smol, field):
    prompt = "The cat and the dog"
    # Long enough to repeat words, whichever way a processor's rounding breaks the first near ties.
    reply = smol.complete(prompt, max_tokens=48, logprobs=20, **{field: 2})["choices"][0]
    assert reply["text"] != smol.complete(prompt, max_tokens=48)["choices"][0]["text"]
    tokens = reply["logprobs"]["tokens"]
    for position, top in enumerate(reply["logprobs"]["top_logprobs"]):
        most = 1 if field == "presence_penalty" else position
        scores = {t: p - 2 * min(tokens[:position].count(t), most) for t, p in top.items()}
        assert tokens[position] == max(scores, key=scores.get)


def test_the_repetition_penalty_counts_the_prompt_too(smol):
    looping = set(generate_ids(smol, LOOP, max_tokens=2))
    assert looping <= set(smol.post("/tokenize", prompt=LOOP)["tokens"])
    ids = generate_ids(smol, LOOP, repetition_penalty=50, max_tokens=12, ignore_eos=True)
    assert len(set(ids) - looping) == 12


def test_a_seed_repeats_and_none_does_not(smol):
    def harbour(seed, length=100):
        reply = chat(smol, "Describe a harbour.", seed=seed, temperature=0.9, max_tokens=length)
        return reply.choices[0].message.content

    cold = harbour(11)
    assert harbour(11) == cold
    assert not cold.startswith(harbour(12, 20))
    for seed in (None, -1):
        draws = [first_tokens(smol, seed=seed, n=40)[0] for _ in range(2)]
        assert draws[0] != draws[1]


@pytest.mark.parametrize("sampling", [{}, {"temperature": 0.9, "top_p": 0.9, "seed": 7}])
def test_the_same_bits_alone_cached_and_in_a_crowd(smol, sampling):
    story = "The lighthouse keeper counted the ships that passed in the night. " * 7

    def ask(salt, prompt=story):
        reply = smol.complete(
            prompt, max_tokens=12, logprobs=3, cache_salt=f"{salt} {sampling}", **sampling
        )
        return reply["choices"], reply["usage"]["prompt_tokens_details"]["cached_tokens"]

    alone, cached = ask("first")
    assert cached == 0
    again, cached = ask("first")
    assert again == alone and cached >= 64
    with ThreadPoolExecutor(7) as pool:
        others = [pool.submit(ask, "other", "Tide " * (3 + 7 * i)) for i in range(6)]
        assert pool.submit(ask, "second").result() == (alone, 0)
        assert all(other.result()[0] for other in others)
    for logprob in alone[0]["logprobs"]["token_logprobs"]:
        assert struct.unpack("f", struct.pack("f", logprob)) == (logprob,)
