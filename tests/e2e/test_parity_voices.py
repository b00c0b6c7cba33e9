"""VITS against transformers, and a real voice against Piper's own program."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from launch import PIPER, WHISPER
from recordings import wav_of, word_error_rate, words_of
from voice_models import (
    NOISELESS,
    SPEAKERS,
    check_samples,
    said_by,
    samples_of,
    speech,
    write_voice,
)

VARIANTS = {
    "stochastic": {},
    "speakers": SPEAKERS | {"wavenet_dilation_rate": 2},
    "plain": SPEAKERS | {"use_stochastic_duration_prediction": False, "ffn_kernel_size": 4},
}
# The last is long enough for its sound to be made in several pieces.
TEXTS = ["a", "Hello there, world", "the quick brown fox jumps over a lazy dog " * 6 + "again"]
SENTENCES = [
    "The ferry leaves the harbor before sunrise.",
    "She painted the kitchen door bright green.",
    "Our neighbor keeps bees behind his garage.",
    "Please bring a warm coat and dry shoes.",
    "The letter arrived long after the wedding.",
    "A small dog followed us down the hill.",
    "Nobody remembered where the key was hidden.",
    "The children built a bridge out of paper.",
    "Heavy rain closed the road to the village.",
    "He reads the newspaper on the morning train.",
    "Would you like some soup with your bread?",
    "The library opens again after the holidays.",
    "They planted apple trees along the river.",
    "My sister repairs old clocks for a living.",
    "The captain watched the clouds with great care.",
    "Turn left at the church, and then walk straight on.",
    "Every window in the house was open.",
    "We waited an hour for the music to begin.",
    "The doctor told him to rest for a week.",
    "Fresh snow covered the fields and the forest.",
]


@pytest.mark.parametrize("variant", VARIANTS)
def test_vits_matches_transformers(serve, tmp_path, variant):
    model, tokenizer = write_voice(tmp_path, **NOISELESS | VARIANTS[variant])
    with serve(tmp_path, "--dtype", "float32") as server:
        for number, text in enumerate(TEXTS):
            speaker = number if model.config.num_speakers > 1 else None
            voice = "default" if speaker is None else str(speaker)
            for speed in (1, 0.25):
                sound = samples_of(speech(server, text, voice=voice, speed=speed))
                check_samples(sound, said_by(model, tokenizer, text, speaker, speed))


def test_a_seed_gives_the_same_samples_alone_and_among_other_voices(serve, tmp_path):
    write_voice(tmp_path, **SPEAKERS)
    with serve(tmp_path) as server:

        def say(number):
            text = " ".join(SENTENCES[number:][: 1 + number % 4])
            return speech(server, text, voice=str(number % 3), seed=number, speed=0.25 + number / 8)

        alone = [say(number) for number in range(16)]
        with ThreadPoolExecutor(16) as pool:
            assert list(pool.map(say, range(16))) == alone
        assert len({speech(server, "Hello", seed=seed) for seed in range(3)}) == 3
        assert len({speech(server, "Hello", seed=0, voice=voice) for voice in "012"}) == 3


@pytest.fixture(scope="module")
def piper_file():
    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    hf_hub_download("rhasspy/piper-voices", f"{name}.json")
    return hf_hub_download("rhasspy/piper-voices", name)


def said_by_piper(voice, text):
    from piper import SynthesisConfig

    chunks = voice.synthesize(text, SynthesisConfig(normalize_audio=False))
    return np.concatenate([chunk.audio_float_array for chunk in chunks])


@pytest.mark.hub
def test_a_piper_voice_matches_piper(serve, piper_file, tmp_path):
    from piper import PiperVoice

    path = tmp_path / "voice.onnx"
    path.symlink_to(piper_file)
    settings = shutil.copy(f"{piper_file}.json", tmp_path / "voice.onnx.json")
    config = json.loads(settings.read_text())
    config["inference"] |= {"noise_scale": 0, "noise_w": 0}
    settings.write_text(json.dumps(config))
    voice = PiperVoice.load(path)
    with serve(path, "--dtype", "float32") as server:
        for text in (SENTENCES[0], SENTENCES[10], f"{SENTENCES[15]} {SENTENCES[1]}"):
            check_samples(samples_of(speech(server, text)), said_by_piper(voice, text))


@pytest.mark.hub
def test_a_real_voice_is_understood_as_well_as_pipers(shared_server, piper_file):
    import onnxruntime
    from piper import PiperVoice

    def error_rate(sounds):
        errors = 0
        for text, wav in zip(SENTENCES, sounds, strict=True):
            files = {"file": ("speech.wav", wav)}
            reply = whisper.http.post("/v1/audio/transcriptions", files=files)
            errors += word_error_rate(text, reply.json()["text"]) * len(words_of(text))
        return errors / len(words_of(" ".join(SENTENCES)))

    whisper, server = shared_server(WHISPER), shared_server(PIPER)
    onnxruntime.set_seed(0)
    voice = PiperVoice.load(piper_file)
    rate = voice.config.sample_rate
    theirs = error_rate(wav_of(said_by_piper(voice, text), rate) for text in SENTENCES)
    ours = error_rate(speech(server, text, seed=0) for text in SENTENCES)
    print(f"word error rates: {ours:.3f}, and Piper's {theirs:.3f}")
    assert ours <= theirs + 0.01 and theirs < 0.1
