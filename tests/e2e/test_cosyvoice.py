"""CosyVoice3 on a tiny random checkpoint, against the modules of cosyvoice_parts.py."""

import shutil

import numpy as np
import pytest
from clone_support import check_close, clip_url, first_stage, said, written_by
from talker_samples import COSYVOICE_CASES as CASES
from voice_models import check_samples

TOKEN = 960  # samples


@pytest.fixture(scope="session")
def reference(pytestconfig, tmp_path_factory):
    return written_by("cosyvoice", pytestconfig, tmp_path_factory)


@pytest.fixture(scope="session")
def server(shared_server, reference):
    return shared_server(reference / "model", "--dtype", "float32")


def expected_of(reference, name):
    return np.load(reference / f"{name}.npz")


@pytest.mark.parametrize("name", CASES)
def test_it_says_what_the_reference_says(server, reference, name):
    check_samples(said(server, CASES[name]), expected_of(reference, name)["sound"])
    assert "warning" not in server.log


@pytest.mark.parametrize("name", [name for name in CASES if "instructions" not in CASES[name]])
def test_the_encoders_of_a_clip_match_the_reference(pytestconfig, reference, tmp_path, name):
    frames, _, tokens, values = first_stage(
        pytestconfig, reference / "model", CASES[name], tmp_path
    )
    expected = expected_of(reference, name)
    assert [word for word in frames[::2] if word >= 0] == expected["words"].tolist()
    assert tokens.tolist() == expected["clip_tokens"][0].tolist()
    assert len(set(tokens)) > len(tokens) / 3
    check_close(values[:80], expected["speaker"], 1e-4)
    check_close(values[80:], expected["clip_mel"], 1e-4)


def test_the_cases_take_every_turn(reference):
    runs = [(CASES[name], expected_of(reference, name)) for name in CASES]
    cut = [len(run["drawn"]) == fields["max_new_tokens"] for fields, run in runs]
    assert any(cut) and not all(cut)
    assert any(len(run["sound"]) < TOKEN * len(run["drawn"]) for _, run in runs), "a long silence"
    assert any(len(run["sound"]) > TOKEN * 140 for _, run in runs), (
        "several of the vocoder's pieces"
    )
    assert 0.5 < np.mean(expected_of(reference, "long")["pitches"] > 10) < 0.99


@pytest.mark.parametrize("change", [{"seed": 9}, {"ref_audio": 0.98}])
def test_other_noise_or_another_clip_fails_the_comparison(server, reference, change):
    with pytest.raises(AssertionError):
        sound = said(server, CASES["one_token"] | change)
        check_samples(sound, expected_of(reference, "one_token")["sound"])


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({}, "voice", "no voice of its own"),
        ({"ref_audio": clip_url(1), "language": "english"}, "language", "does not apply"),
    ],
    ids=["no clip", "language"],
)
def test_a_bad_request_is_told_why(server, fields, param, words):
    reply = server.http.post(
        "/v1/audio/speech", json={"input": "a", "response_format": "pcm"} | fields
    )
    error = reply.json()["error"]
    assert reply.status_code == 400 and error["param"] == param and words in error["message"]


@pytest.mark.parametrize(
    ("file", "source", "words"),
    [
        ("flow.pt", "hift.pt", "has no tensor flow."),
        ("llm.pt", "campplus.onnx", "llm.pt is truncated, or not what torch.save"),
        ("campplus.onnx", "llm.pt", "campplus.onnx is damaged or no ONNX file"),
    ],
)
def test_a_bad_checkpoint_is_refused(refusal, reference, tmp_path, file, source, words):
    folder = shutil.copytree(reference / "model", tmp_path / "bad")
    shutil.copy(folder / source, folder / file)
    assert words in refusal(folder)
