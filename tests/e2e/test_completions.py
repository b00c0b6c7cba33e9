"""/v1/completions on real GPT-2: streamed text, stop strings, logprobs and length limits."""

import openai
import pytest
from api_support import cached_folder, complete, generate_ids
from tokenizers import Tokenizer

pytestmark = pytest.mark.hub

DAYS = "Monday, Tuesday, Wednesday,"
KETTLE = "The kettle is on the stove"
FOXES = "🦊" * 12


@pytest.fixture(scope="module")
def reference_tokenizer(gpt2):
    return Tokenizer.from_file(str(cached_folder(gpt2) / "tokenizer.json"))


def streamed(server, prompt, **fields):
    return [chunk.choices[0] for chunk in complete(server, prompt, stream=True, **fields)]


def joined(choices):
    return "".join(choice.text for choice in choices)


def test_characters_that_span_tokens_stream_whole(gpt2, reference_tokenizer):
    ids = generate_ids(gpt2, FOXES, max_tokens=12)
    assert "🦊" in reference_tokenizer.decode(ids)
    for count in range(1, 13):
        expected = reference_tokenizer.decode(ids[:count])
        assert complete(gpt2, FOXES, max_tokens=count).choices[0].text == expected
        assert joined(streamed(gpt2, FOXES, max_tokens=count)) == expected


@pytest.mark.parametrize(
    ("stop", "extra", "text", "finish", "tokens"),
    [
        (["day, Fri"], {}, " Thurs", "stop", 3),
        ("day, Fri", {"include_stop_str_in_output": True}, " Thursday, Fri", "stop", 3),
        (["day, Frx"], {}, " Thursday, Friday, Saturday", "length", 5),
        (["Saturday!"], {}, " Thursday, Friday, Saturday", "length", 5),
        (["Saturday", "Friday"], {}, " Thursday, ", "stop", 3),
        ([","], {"min_tokens": 2}, " Thursday, Friday", "stop", 4),
        (["Wednesday"], {}, " Thursday, Friday, Saturday", "length", 5),
        (None, {"stop_token_ids": [11]}, " Thursday", "stop", 2),
        (
            None,
            {"stop_token_ids": [11], "include_stop_str_in_output": True},
            " Thursday,",
            "stop",
            2,
        ),
    ],
)
def test_stops(gpt2, stop, extra, text, finish, tokens):
    fields = {"max_tokens": 5, "stop": stop, "extra_body": extra}
    whole = complete(gpt2, DAYS, **fields)
    assert (whole.choices[0].text, whole.choices[0].finish_reason) == (text, finish)
    assert whole.usage.completion_tokens == tokens
    pieces = streamed(gpt2, DAYS, **fields)
    assert joined(pieces) == text
    assert [piece.finish_reason for piece in pieces] == [None] * (tokens - 1) + [finish]


def test_echo_scores_the_prompt_as_transformers_does(gpt2, reference_tokenizer):
    import torch
    from transformers import AutoModelForCausalLM

    prompt = reference_tokenizer.encode(KETTLE).ids
    model = AutoModelForCausalLM.from_pretrained(cached_folder(gpt2), dtype=torch.float32)
    with torch.no_grad():
        expected = model(torch.tensor([prompt])).logits[0].log_softmax(-1)
    targets = [*prompt[1:], int(expected[-1].argmax())]

    # The second and third are cache hits, which must not cost them their scores.
    for form in (KETTLE, prompt, [prompt]):
        choice = complete(gpt2, form, echo=True, logprobs=1, max_tokens=1).choices[0]
        scores = choice.logprobs
        assert (
            choice.text
            == "".join(scores.tokens)
            == reference_tokenizer.decode(prompt[:1] + targets)
        )
        assert (scores.token_logprobs[0], scores.top_logprobs[0]) == (None, None)
        assert scores.token_logprobs[1:] == pytest.approx(
            expected[range(len(targets)), targets].tolist(), abs=2e-3
        )
        best = [max(top.values()) for top in scores.top_logprobs[1:]]
        assert best == pytest.approx(expected.max(-1).values.tolist(), abs=2e-3)

    entries = gpt2.complete(prompt, prompt_logprobs=2, max_tokens=1)["choices"][0][
        "prompt_logprobs"
    ]
    assert entries[0] is None
    for entry, row, token in zip(entries[1:], expected[:-1], prompt[1:], strict=True):
        assert set(map(int, entry)) == {token, *row.topk(2).indices.tolist()}
        assert entry[str(token)]["rank"] == 1 + (row > row[token]).sum()
        assert entry[str(token)]["logprob"] == pytest.approx(float(row[token]), abs=2e-3)


def test_no_new_tokens_only_scores(gpt2):
    reply = complete(gpt2, KETTLE, echo=True, logprobs=0, max_tokens=0)
    choice = reply.choices[0]
    assert (choice.text, choice.finish_reason) == (KETTLE, "length")
    assert len(choice.logprobs.tokens) == reply.usage.total_tokens == 6


def test_offsets_count_characters_and_streams_carry_the_same_scores(gpt2):
    fields = {"echo": True, "logprobs": 3, "max_tokens": 4}
    whole = complete(gpt2, "Café 🦊 au lait", **fields).choices[0]
    assert any(token.startswith("bytes:\\x") for token in whole.logprobs.tokens)
    for token, offset in zip(whole.logprobs.tokens, whole.logprobs.text_offset, strict=True):
        assert token.startswith("bytes:") or whole.text.startswith(token, offset)
    pieces = streamed(gpt2, "Café 🦊 au lait", **fields)
    assert joined(pieces) == whole.text
    for name, values in whole.logprobs:
        assert [value for piece in pieces for value in getattr(piece.logprobs, name)] == values


def test_choices_are_numbered_by_prompt(gpt2):
    fields = {"n": 2, "seed": 5, "temperature": 1, "max_tokens": 6}
    alone = [complete(gpt2, prompt, **fields) for prompt in (DAYS, KETTLE)]
    texts = [choice.text for reply in alone for choice in reply.choices]
    assert texts[2] != texts[3]
    both = complete(gpt2, [DAYS, KETTLE], **fields)
    assert [(choice.index, choice.text) for choice in both.choices] == list(enumerate(texts))
    assert (both.usage.prompt_tokens, both.usage.completion_tokens) == (12, 24)
    pieces = streamed(gpt2, [DAYS, KETTLE], **fields)
    assert [joined(p for p in pieces if p.index == index) for index in range(4)] == texts


def test_the_default_length_is_sixteen_tokens_or_what_fits(gpt2):
    assert complete(gpt2, DAYS).usage.completion_tokens == 16
    assert complete(gpt2, [11] * 1020, logit_bias={"11": 100}).usage.completion_tokens == 4


@pytest.mark.parametrize("stream", [False, True])
def test_a_prompt_and_its_answer_must_fit_the_context(gpt2, stream):
    for length, max_tokens in ((1100, 1), (1020, 5), (1024, None)):
        with pytest.raises(openai.BadRequestError, match="1024"):
            complete(gpt2, [11] * length, max_tokens=max_tokens, stream=stream)
    reply = complete(gpt2, [11] * 1020, max_tokens=4, stream=stream, logit_bias={"11": 100})
    assert joined(chunk.choices[0] for chunk in (reply if stream else [reply])) == ",,,,"


def test_tokenize_and_detokenize(gpt2, reference_tokenizer):
    text = 'Say "hi"\\\t\u2028 🦊<|endoftext|>'
    expected = reference_tokenizer.encode(text)
    assert gpt2.post("/tokenize", prompt=text, return_token_strs=True) == {
        "count": len(expected.ids),
        "max_model_len": 1024,
        "tokens": expected.ids,
        "token_strs": expected.tokens,
    }
    assert gpt2.post("/detokenize", tokens=expected.ids) == {"prompt": text}
