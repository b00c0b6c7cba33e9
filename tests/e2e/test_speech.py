"""/v1/audio/speech, /v1/audio/voices and `keel speak`."""

import base64
import json
import random
import shutil

import numpy as np
import openai
import pytest
from huggingface_hub import hf_hub_download
from launch import PIPER
from recordings import ffmpeg
from voice_models import SPEAKERS, samples_of, speech, write_voice

TEXT = "The tide is out. We can walk to the island, if we hurry."
TYPES = {
    "mp3": "audio/mpeg",
    "opus": "audio/ogg",
    "aac": "audio/aac",
    "flac": "audio/flac",
    "wav": "audio/wav",
    "pcm": "audio/pcm",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("voice")
    write_voice(path, **SPEAKERS)
    return path


@pytest.fixture(scope="module")
def tiny(serve, folder):
    with serve(folder) as server:
        yield server


@pytest.fixture(scope="module")
def piper(shared_server):
    return shared_server(PIPER)


def decoded(sound, kind):
    raw = ("-f", "s16le", "-ar", 24000) if kind == "pcm" else ()
    return np.frombuffer(
        ffmpeg(*raw, "-i", "-", "-f", "f32le", "-ar", 22050, "-", stdin=sound), "<f4"
    )


@pytest.mark.hub
@pytest.mark.parametrize("kind", TYPES)
def test_each_format_holds_the_same_sound_whole_and_streamed(piper, kind):
    client = openai.OpenAI(base_url=f"{piper.url}/v1", api_key="none")
    chosen = {} if kind == "mp3" else {"response_format": kind}
    reply = client.audio.speech.create(
        model=piper.model, voice="default", input=TEXT, extra_body={"seed": 1}, **chosen
    )
    assert reply.response.headers["Content-Type"] == TYPES[kind]
    sound, expected = decoded(reply.content, kind), samples_of(speech(piper, TEXT, seed=1))
    # Lossy encoders add a little silence at both ends.
    assert -2 <= len(sound) - len(expected) < 4000
    part = expected[:-4000]
    likeness = np.correlate(sound[: len(part) + 3000], part).max() / np.dot(part, part)
    assert 0.85 < likeness < 1.1

    fields = {"seed": 1, "response_format": kind}
    whole = speech(piper, TEXT, stream=False, **fields)
    streamed = speech(piper, TEXT, stream_format="audio", **fields)
    assert np.array_equal(decoded(whole, kind), decoded(streamed, kind))
    lines = speech(piper, TEXT, stream_format="sse", **fields).decode().splitlines()
    *deltas, done = [json.loads(line[6:]) for line in lines if line.startswith("data: {")]
    assert len(deltas) > 1 and {delta["type"] for delta in deltas} == {"speech.audio.delta"}
    assert b"".join(base64.b64decode(delta["audio"]) for delta in deltas) == streamed
    assert done["type"] == "speech.audio.done" and done["usage"]["input_tokens"] > len(TEXT)


@pytest.mark.hub
def test_speed_changes_the_length(piper):
    slow, usual, fast = (len(speech(piper, TEXT, seed=1, speed=speed)) for speed in (0.5, 1, 2))
    assert slow > 1.5 * usual and usual > 1.3 * fast


def test_long_text_is_spoken_to_its_end(tiny):
    for text in ("one more word " * 400, "One more word. " * 400, "w" * 5600):
        assert len(speech(tiny, text, seed=0)) > 10 * len(speech(tiny, text[:280], seed=0))


def test_the_voices_are_listed(tiny):
    names = ["default", "0", "1", "2"]
    listed = {"voices": names, "by_model": {tiny.model: names}}
    assert tiny.http.get("/v1/audio/voices").json() == listed
    assert tiny.http.get("/v1/models").json()["data"][0]["task"] == "speak"


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"input": ""}, "input is empty"),
        ({"input": " \n"}, "input is empty"),
        ({"input": None}, "input"),
        ({"input": "你好"}, "nothing that this voice can say"),
        ({"input": "a" * 40000}, "limit is 32768"),
        ({"voice": "alloy"}, "this model has default, 0, 1, 2"),
        ({"speed": 5}, "speed"),
        ({"response_format": "midi"}, "response_format"),
        ({"stream_format": "video"}, "stream_format"),
        ({"instructions": "Whisper it."}, "instructions does not apply"),
    ],
)
def test_a_bad_request_is_told_why(tiny, fields, words):
    reply = tiny.http.post(
        "/v1/audio/speech", json={"input": "Hello", "response_format": "wav"} | fields
    )
    assert reply.status_code == 400 and words in reply.json()["error"]["message"]
    assert len(samples_of(speech(tiny, "Hello"))) > 0


def test_a_voice_takes_no_other_task(tiny):
    reply = tiny.http.post("/v1/completions", json={"prompt": "Hello"})
    assert reply.status_code == 404 and "/v1/audio/speech" in reply.json()["error"]["message"]


@pytest.mark.hub
def test_a_client_that_leaves_cancels_its_speech(piper):
    with piper.http.stream("POST", "/v1/audio/speech", json={"input": f"{TEXT} " * 500}) as reply:
        assert next(reply.iter_bytes())
    piper.wait_for_log(r"speech-\w+ cancelled")


def test_the_command_writes_what_the_server_sends(run_keel, tiny, folder, tmp_path):
    path = tmp_path / "said.wav"
    result = run_keel("speak", folder, TEXT, "--voice", "2", "--seed", 3, "--output", path)
    assert result.returncode == 0, result.stderr
    expected = speech(tiny, TEXT, voice="2", seed=3)
    assert path.read_bytes() == expected
    result = run_keel("speak", folder, TEXT, "--voice", "none", "--output", path)
    assert result.returncode == 1 and "there is no voice" in result.stderr
    assert path.read_bytes() == expected


@pytest.mark.hub
def test_a_damaged_piper_voice_is_refused(refusal, tmp_path):
    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    path = tmp_path / "voice.onnx"
    shutil.copyfile(hf_hub_download("rhasspy/piper-voices", name), path)
    assert "voice.onnx.json" in refusal(path)
    shutil.copyfile(hf_hub_download("rhasspy/piper-voices", f"{name}.json"), f"{path}.json")
    whole = path.read_bytes()
    for content in (b"", whole[: len(whole) // 2], random.Random(0).randbytes(4096)):
        path.write_bytes(content)
        assert "voice.onnx" in refusal(path)
