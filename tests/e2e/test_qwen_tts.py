"""Qwen3-TTS on tiny random checkpoints, against the `qwen-tts` package."""

import base64
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from clone_support import check_close, clip_file, clip_url, data_url, first_stage, said, written_by
from talker_parts import FRAME
from talker_samples import CASES, TEXT
from voice_models import check_samples, samples_of, speech


@pytest.fixture(scope="session")
def reference(pytestconfig, tmp_path_factory):
    return written_by("qwen_tts", pytestconfig, tmp_path_factory)


@pytest.fixture(scope="session")
def sampling(reference, tmp_path_factory):
    """The same checkpoints with the usual sampling."""
    folder = tmp_path_factory.mktemp("sampling") / "checkpoints"
    shutil.copytree(reference, folder, ignore=shutil.ignore_patterns("generation_config.json"))
    return folder


@pytest.fixture(scope="session")
def custom(shared_server, sampling):
    return shared_server(sampling / "custom_voice")


@pytest.fixture(scope="session")
def base(shared_server, sampling):
    return shared_server(sampling / "base")


@pytest.mark.parametrize("name", CASES)
def test_it_says_what_the_reference_says(shared_server, reference, name):
    kind, fields = CASES[name]
    server = shared_server(reference / kind, "--dtype", "float32")
    check_samples(said(server, fields), np.load(reference / f"{name}.npy"))
    assert "warning" not in server.log


@pytest.mark.parametrize("name", [name for name in CASES if "ref_text" in CASES[name][1]])
def test_the_encoders_of_a_clip_match_the_reference(pytestconfig, reference, tmp_path, name):
    """A draw would hide a small error, so this looks at what the talker is given."""
    _, rows, codes, _ = first_stage(pytestconfig, reference / "base", CASES[name][1], tmp_path)
    expected = np.load(reference / f"{name}.npz")
    assert codes.tolist() == expected["codes"].flatten().tolist()
    assert len(np.unique(expected["codes"], axis=0)) > len(expected["codes"]) / 3
    check_close(rows[: expected["rows"].size], expected["rows"], 1e-4)


def test_the_cases_end_both_by_themselves_and_at_their_limit(reference):
    cut = [
        len(np.load(reference / f"{name}.npy")) == FRAME * fields["max_new_tokens"]
        for name, (_, fields) in CASES.items()
    ]
    assert any(cut) and not all(cut)


def test_another_clip_fails_the_comparison(shared_server, reference):
    kind, fields = CASES["speaker_alone"]
    server = shared_server(reference / kind, "--dtype", "float32")
    with pytest.raises(AssertionError):
        check_samples(
            said(server, fields | {"ref_audio": 2}), np.load(reference / "speaker_alone.npy")
        )


def test_in_16_bits_it_is_as_close_as_the_reference_in_bfloat16(serve, reference):
    kind, fields = CASES["short"]
    exact, coarse = (np.load(reference / f"{name}.npy") for name in ("short", "short_bfloat16"))
    with serve(reference / kind, "--dtype", "float16") as server:
        check_samples(
            said(server, fields), exact, np.abs(coarse - exact).max() / np.abs(exact).max()
        )


def mixed_requests(kind):
    for seed in range(12):
        fields = {"seed": seed, "input": TEXT[: 5 + 3 * seed], "max_new_tokens": 20 + 7 * seed}
        if kind == "custom_voice":
            yield fields | {"voice": ["eric", "vivian"][seed % 2], "instructions": "Hush. " * seed}
        else:
            text = {"ref_text": "Hello."} if seed % 3 else {}
            yield fields | text | {"ref_audio": clip_url(0.5 + seed / 17, seed)}


@pytest.mark.parametrize("kind", ["custom_voice", "base"])
def test_a_seeded_request_has_the_same_samples_in_any_company(serve, sampling, kind):
    def each(server, workers, **more):
        def one(fields):
            return speech(server, fields.pop("input"), response_format="pcm", **fields | more)

        with ThreadPoolExecutor(workers) as pool:
            return list(pool.map(one, mixed_requests(kind)))

    with serve(sampling / kind, "--dtype", "bfloat16") as server:
        alone = each(server, 1, stream=False)
        assert len(set(alone)) == len(alone)
        assert each(server, 12, stream=True) == alone
    # Here they wait for slots and pages, prompts are cut, and there are no graphs.
    tight = "--max-num-seqs", 3, "--kv-cache-memory-bytes", 2**17, "--max-num-batched-tokens", 64
    with serve(sampling / kind, "--dtype", "bfloat16", "--enforce-eager", *tight) as server:
        assert each(server, 12) == alone


def test_the_first_frame_is_sent_before_the_others_are_drawn(custom):
    body = speech(custom, TEXT, seed=1, response_format="pcm", stream_format="sse")
    events = [json.loads(line[6:]) for line in body.decode().splitlines() if line[:7] == "data: {"]
    sizes = [len(base64.b64decode(event["audio"])) // 2 for event in events[:-1]]
    assert sizes[:2] == [FRAME, FRAME]


def test_long_text_is_spoken_in_passages(custom):
    one = speech(custom, f"{TEXT} " * 13, seed=2, response_format="pcm")
    many = speech(custom, f"{TEXT} " * 130, seed=2, response_format="pcm")
    assert many.startswith(one) and len(many) >= len(one) + 9 * 2 * 2 * FRAME
    limit = len(one) // (2 * FRAME) + 1
    cut = speech(custom, f"{TEXT} " * 130, seed=2, response_format="pcm", max_new_tokens=limit)
    assert cut == many[: 2 * FRAME * limit]


@pytest.mark.parametrize("speed", [0.25, 0.8, 4])
def test_speed_scales_the_length(custom, speed):
    usual, other = (len(samples_of(speech(custom, TEXT, seed=1, speed=x))) for x in (1, speed))
    assert abs(other - usual / speed) <= 1


def test_a_talker_that_never_stops_is_an_error(serve, sampling, tmp_path):
    folder = shutil.copytree(sampling / "custom_voice", tmp_path / "endless")
    (folder / "generation_config.json").write_text('{"top_k": 1, "repetition_penalty": 1e-6}')
    with serve(folder) as server:
        reply = server.http.post("/v1/audio/speech", json={"input": "a", "response_format": "wav"})
    assert reply.status_code == 500 and "did not stop speaking within 141 frames" in reply.text


def test_a_client_that_leaves_frees_the_only_stream(serve, sampling):
    with serve(sampling / "custom_voice", "--max-num-seqs", 1) as server:
        body = {"input": f"{TEXT} " * 700, "response_format": "pcm"}
        with server.http.stream("POST", "/v1/audio/speech", json=body) as reply:
            assert next(reply.iter_bytes())
        server.wait_for_log(r"speech-\w+ cancelled")
        assert len(samples_of(speech(server, "Hello", max_new_tokens=9))) >= 2 * FRAME


def test_the_voices_are_listed(custom, base):
    assert custom.http.get("/v1/audio/voices").json()["voices"] == ["default", "vivian", "eric"]
    assert base.http.get("/v1/audio/voices").json()["voices"] == ["default"]
    assert speech(custom, TEXT, seed=1) == speech(custom, TEXT, seed=1, voice="vivian")


@pytest.mark.parametrize(
    ("model", "fields", "words"),
    [
        ("custom", {"input": " "}, "input is empty"),
        ("custom", {"voice": "alloy"}, "this model has default, vivian, eric"),
        ("custom", {"language": "sichuan_dialect"}, "one of english, chinese"),
        ("custom", {"instructions": "a" * 5000}, "limit is 4096"),
        ("custom", {"max_new_tokens": 0}, "max_new_tokens"),
        ("custom", {"ref_audio": clip_url(1)}, "does not apply"),
        ("base", {"instructions": "Hush."}, "does not apply"),
        ("base", {"ref_text": "Hello."}, "needs ref_audio"),
        ("base", {"ref_audio": "https://example.com/a.wav"}, "must be a data URL"),
        ("base", {"ref_audio": "data:audio/wav;base64,???"}, "base64"),
        ("base", {"ref_audio": data_url(b"")}, "empty"),
        ("base", {"ref_audio": data_url(b"no sound" * 99)}, "file"),
        ("base", {"ref_audio": clip_url(0.2)}, "must last 0.5 s"),
        ("base", {"ref_audio": clip_url(31)}, "limit of 30 s"),
    ],
    ids=lambda value: value if isinstance(value, str) else next(iter(value)),
)
def test_a_bad_request_is_told_why(request, model, fields, words):
    server = request.getfixturevalue(model)
    body = {"input": "Hello", "response_format": "pcm"} | fields
    reply = server.http.post("/v1/audio/speech", json=body)
    error = reply.json()["error"]
    assert reply.status_code == 400 and [error["param"]] == [*fields] and words in error["message"]
    assert len(samples_of(speech(server, "Hello", max_new_tokens=9))) > 0


def test_the_longest_clip_is_taken(base):
    assert len(samples_of(speech(base, TEXT, ref_audio=clip_url(30), ref_text="Hello."))) > 0


def test_the_command_clones_as_the_server_does(run_keel, base, sampling, tmp_path):
    clip, path = tmp_path / "clip.wav", tmp_path / "said.wav"
    clip.write_bytes(clip_file(1))
    flags = "--ref-audio", clip, "--ref-text", "Hello.", "--language", "english", "--seed", 3
    result = run_keel("speak", sampling / "base", TEXT, *flags, "--output", path)
    assert result.returncode == 0, result.stderr
    fields = {"ref_audio": clip_url(1), "ref_text": "Hello.", "language": "english", "seed": 3}
    assert path.read_bytes() == speech(base, TEXT, **fields)


def test_the_talker_can_be_quantized(serve, sampling):
    with serve(sampling / "custom_voice", "--quantization", "int8") as server:
        assert "int8" in server.log and samples_of(speech(server, TEXT, seed=1)).std() > 0


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("config.json", '"codec_bos_id": 37', '"codec_bos_id": 9000', "codec_bos_id"),
        ("config.json", '"tts_model_type": "base"', '"tts_model_type": "x"', "tts_model_type"),
        ("speech_tokenizer/config.json", "_12hz", "_25hz", "model_type"),
        ("speech_tokenizer/config.json", "[5, 4, 3]", "[5, 0, 3]", "upsample_rates"),
        ("speech_tokenizer/config.json", '"latent_dim": 40', '"latent_dim": 8', "pre_conv"),
    ],
)
def test_a_bad_checkpoint_is_refused(refusal, sampling, tmp_path, file, old, new, words):
    path = shutil.copytree(sampling / "base", tmp_path / "bad") / file
    path.write_text(path.read_text().replace(old, new))
    assert words in refusal(tmp_path / "bad")
