"""Voices that are uploaded to /v1/audio/voices."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from clone_support import clip_file, clip_url, written_by
from voice_models import speech

VOICES = "/v1/audio/voices"
ASKED = {"seed": 1, "max_new_tokens": 8}


@pytest.fixture(scope="session")
def model_of(pytestconfig, tmp_path_factory):
    return lambda family, name: written_by(family, pytestconfig, tmp_path_factory) / name


@pytest.fixture(scope="session")
def shelf(tmp_path_factory):
    return tmp_path_factory.mktemp("shelf") / "voices"


@pytest.fixture(scope="session")
def server(shared_server, model_of, shelf):
    return shared_server(model_of("cosyvoice", "model"), "--voices-dir", shelf)


def upload(server, name, clip=None, **fields):
    files = {"audio_sample": ("clip.wav", clip_file(1) if clip is None else clip)}
    return server.http.post(VOICES, data={"name": name} | fields, files=files)


def ask(server, **fields):
    body = {"input": "Hello", "response_format": "wav"} | ASKED | fields
    return server.http.post("/v1/audio/speech", json=body)


def test_a_voice_survives_a_restart_and_suits_every_model(serve, run_keel, model_of, tmp_path):
    folder = "--voices-dir", tmp_path / "voices"
    with serve(model_of("cosyvoice", "model"), *folder) as server:
        assert upload(server, "Anchor", ref_text="123", consent="yes").json()["success"]
        expected = speech(server, "Hello", ref_audio=clip_url(1), ref_text="123", **ASKED)
        assert expected != speech(server, "Hello", ref_audio=clip_url(1), **ASKED)
        assert speech(server, "Hello", voice="Anchor", **ASKED) == expected
    with serve(model_of("cosyvoice", "model"), *folder) as server:
        assert server.http.get(VOICES).json()["voices"] == ["default", "anchor"]
        assert speech(server, "Hello", voice="anchor", **ASKED) == expected
    flags = (
        "--voice",
        "anchor",
        "--seed",
        1,
        "--max-new-tokens",
        8,
        "--output",
        tmp_path / "said.wav",
    )
    assert (
        run_keel("speak", model_of("cosyvoice", "model"), "Hello", *folder, *flags).returncode == 0
    )
    assert (tmp_path / "said.wav").read_bytes() == expected
    with serve(model_of("moss", "delay"), *folder) as server:
        assert ask(server, voice="anchor").content == speech(
            server, "Hello", ref_audio=clip_url(1), **ASKED
        )
        assert "does not apply" in ask(server, voice="anchor", ref_text="123").text


def test_a_model_that_cannot_clone_has_no_uploaded_voices(serve, server, model_of, shelf):
    upload(server, "elsewhere")
    with serve(model_of("qwen_tts", "custom_voice"), "--voices-dir", shelf) as other:
        assert "elsewhere" not in other.http.get(VOICES).json()["voices"]
        assert "does not clone" in upload(other, "another").text


def test_a_voice_can_be_deleted(server, shelf):
    assert upload(server, "brief").status_code == ask(server, voice="brief").status_code == 200
    assert server.http.delete(f"{VOICES}/brief").status_code == 200
    assert not [*shelf.glob("brief*")] and ask(server, voice="brief").status_code == 400
    assert server.http.delete(f"{VOICES}/brief").status_code == 404
    assert server.http.get(f"{VOICES}/brief").status_code == 405


def test_a_name_is_no_path(server, shelf):
    outside = shelf.parent / "outside.voice"
    outside.write_text("{}")
    assert server.http.delete(f"{VOICES}/..%2Foutside").status_code == 404 and outside.exists()
    assert "there is no voice" in ask(server, voice="../outside").text


def test_of_several_uploads_under_one_name_one_is_kept_whole(server, shelf):
    clips = [clip_file(1 + seed / 4, seed) for seed in range(6)]
    with ThreadPoolExecutor(6) as pool:
        statuses = [*pool.map(lambda clip: upload(server, "shared", clip).status_code, clips)]
    assert sorted(statuses) == [200] + [409] * 5
    stored = json.loads((shelf / "shared.voice").read_text())
    assert base64.b64decode(stored["audio"]) == clips[statuses.index(200)]


def test_what_a_crash_left_is_no_voice_and_no_hindrance(server, shelf):
    shelf.mkdir(exist_ok=True)
    (shelf / "crashed.incomplete").write_text("x" * 10**6)
    assert "crashed" not in server.http.get(VOICES).json()["voices"]
    assert upload(server, "crashed").status_code == ask(server, voice="crashed").status_code == 200


def test_version_1_of_the_format_is_read_and_a_later_one_refused(server, shelf):
    shelf.mkdir(exist_ok=True)
    stored = {"version": 1, "ref_text": "Hi.", "audio": base64.b64encode(clip_file(1)).decode()}
    (shelf / "first.voice").write_text(json.dumps(stored))
    (shelf / "later.voice").write_text(json.dumps(stored | {"version": 2}))
    (shelf / "torn.voice").write_text(json.dumps(stored)[:999])
    expected = ask(server, ref_audio=clip_url(1), ref_text="Hi.")
    assert expected.status_code == 200 and ask(server, voice="first").content == expected.content
    assert "needs a later Keel" in ask(server, voice="later").text
    assert "the stored voice torn" in ask(server, voice="torn").text
    assert "cannot go with" in ask(server, voice="first", ref_audio=clip_url(1)).text


@pytest.mark.parametrize(
    ("name", "fields", "status", "words"),
    [
        ("", {}, 400, "name must be"),
        ("../up", {}, 400, "name must be"),
        ("default", {}, 409, "already is a voice"),
        ("a", {"clip": b"no sound" * 99}, 400, "audio_sample"),
        ("a", {"clip": clip_file(0.2)}, 400, "must last 0.5 s"),
        ("a", {"clip": bytes(17 << 20)}, 400, "larger than 16"),
        ("a", {"ref_text": "a" * 5000}, 400, "limit is 4096"),
        ("a", {"speaker_embedding": "[1]"}, 400, "not supported"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_upload_is_told_why(server, name, fields, status, words):
    reply = upload(server, name, **fields)
    assert reply.status_code == status and words in reply.json()["error"]["message"]
    assert "a" not in server.http.get(VOICES).json()["voices"]
