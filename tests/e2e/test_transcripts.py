"""What whisper-tiny's transcripts say and when, against transformers and the true text."""

import itertools
import json
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers
from launch import WHISPER
from recordings import (
    RATE,
    clip,
    joined,
    noise,
    of_samples,
    placed,
    silence,
    spoken,
    word_error_rate,
)

pytestmark = pytest.mark.hub

WORDS = {"timestamp_granularities[]": ["word", "segment"]}
END = 50257
GERMAN = "Guten Morgen. Ich habe heute eine Frage. Vielen Dank."


@pytest.fixture(scope="module")
def hear(shared_server):
    server = shared_server(WHISPER, "--dtype", "float32")

    def ask(sound, route="transcriptions", **fields):
        fields["response_format"] = "verbose_json"
        reply = server.http.post(f"/v1/audio/{route}", data=fields, files={"file": sound.wav()})
        assert reply.status_code == 200, reply.text
        return json.loads(reply.text)

    return ask


@pytest.fixture(scope="module")
def processor():
    return transformers.WhisperProcessor.from_pretrained(WHISPER)


@pytest.fixture(scope="module")
def model():
    kind = transformers.WhisperForConditionalGeneration
    return kind.from_pretrained(WHISPER, attn_implementation="eager").eval()


def inputs_of(processor, sound):
    return processor(
        sound.samples, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True
    )


def tokens_of(reply):
    return [token for segment in reply["segments"] for token in segment["tokens"]]


@pytest.mark.parametrize("case", ["greedy", "beams", "prompt", "translation"])
def test_a_clip_gives_the_tokens_of_transformers(hear, processor, model, case):
    prompt = "A chapter about Mr. Dashwood."
    ours, theirs = {
        "greedy": ({}, {}),
        "beams": ({"use_beam_search": True, "n": 5}, {"num_beams": 5}),
        "prompt": ({"prompt": prompt}, {"prompt_ids": processor.get_prompt_ids(prompt, "pt")}),
        "translation": ({"route": "translations"}, {"task": "translate"}),
    }[case]
    sound = spoken(GERMAN, "de") if case == "translation" else joined(clip(0), clip(1))
    expected = model.generate(**inputs_of(processor, sound), return_timestamps=True, **theirs)
    assert tokens_of(hear(sound, **ours)) == expected[0].tolist()


def test_the_figures_of_a_segment(hear, processor, model):
    reply = hear(clip(2))
    tokens = torch.tensor([50258, 50259, 50359, *tokens_of(reply), END])
    with torch.no_grad():
        features = inputs_of(processor, clip(2)).input_features
        logprobs = model(features, decoder_input_ids=tokens[None, :-1]).logits[0].log_softmax(-1)
    segment = reply["segments"][0]
    mean = logprobs[3:].gather(1, tokens[4:, None]).sum().item() / len(tokens[3:])
    assert segment["avg_logprob"] == pytest.approx(mean, abs=1e-3)
    assert segment["no_speech_prob"] == pytest.approx(logprobs[0, 50362].exp().item(), rel=1e-2)
    text = f" {reply['text']}".encode()
    assert segment["compression_ratio"] == pytest.approx(len(text) / len(zlib.compress(text)))


def test_words_end_when_transformers_says(hear, processor, model):
    sound = joined(clip(0), clip(1))
    words = hear(sound, **WORDS)["words"]
    output = model.generate(**inputs_of(processor, sound), return_token_timestamps=True)
    text, ends = "", {}
    for token, time in zip(output["sequences"][0], output["token_timestamps"][0], strict=True):
        piece = processor.decode([token], skip_special_tokens=True)
        text += piece
        if any(map(str.isalpha, piece)):
            ends[len(text.split())] = time.item()
    assert word_error_rate(text, " ".join(word["word"] for word in words)) < 0.1
    errors = [abs(word["end"] - end) for word, end in zip(words, ends.values(), strict=True)]
    # Theirs has no row for the start of the first word, so that word always ends at 0.
    assert np.median(errors) < 0.001 and max(errors[1:]) < 0.3


def test_words_keep_out_of_silence(hear):
    starts = {3: clip(1), 14: clip(4)}
    words = hear(placed(silence(20), starts), **WORDS)["words"]
    for second, sentence in starts.items():
        inside = [w for w in words if second - 0.1 < w["start"] <= w["end"] < second + 3.4]
        assert word_error_rate(sentence.text, " ".join(w["word"] for w in inside)) < 0.4
        assert inside[0]["start"] < second + 0.5
        words = words[len(inside) :]
    assert not words


def test_japanese_has_words_too(hear):
    reply = hear(spoken("こんにちは。ありがとうございます。", "ja"), language="ja", **WORDS)
    words = [word["word"] for word in reply["words"]]
    assert len(words) >= 2 and "".join(words) == reply["text"].replace(" ", "")


def hum(seconds):
    return of_samples(0.2 * np.sin(np.arange(seconds * RATE) * 2 * np.pi * 440 / RATE))


def test_no_words_are_invented(hear):
    for sound in (silence(65), noise(5), noise(5, 0.1), hum(5), joined(silence(2), noise(5))):
        reply = hear(sound, use_beam_search=True, n=5)
        assert (reply["text"], reply["duration"]) == ("", sound.seconds)


def test_noise_does_not_settle_the_language(hear):
    reply = hear(joined(silence(2), noise(5), silence(30), clip(1)))
    assert reply["language"] == "english"
    assert word_error_rate(clip(1).text, reply["text"]) < 0.3


def test_a_quiet_recording_is_not_taken_for_silence(hear):
    assert word_error_rate(clip(2).text, hear(of_samples(clip(2).samples / 100))["text"]) < 0.3


def test_unbroken_speech_is_cut_between_words_and_the_same_under_load(hear):
    sentences = [clip(number) for number in (0, 1, 2, 3, 4, 0, 2, 1, 3, 4, 2, 0, 3)]
    sound = joined(*sentences)
    reply = hear(sound)
    assert word_error_rate(sound.text, reply["text"]) < 0.25
    assert [segment["id"] for segment in reply["segments"]] == list(range(len(reply["segments"])))
    joints = [0, *itertools.accumulate(sentence.seconds for sentence in sentences)]
    cuts = {segment["seek"] / 100 for segment in reply["segments"]}
    assert len(cuts) == 3
    assert all(min(abs(cut - joint) for joint in joints) < 0.3 for cut in cuts)
    with ThreadPoolExecutor() as pool:
        assert next(pool.map(hear, [sound, clip(3), clip(4)])) == reply
