"""MOSS-TTS on tiny random checkpoints, against the modules of moss_parts.py."""

import json
import shutil

import numpy as np
import pytest
from clone_support import first_stage, said, written_by
from mock_hub import MODEL, MockHub
from talker_samples import MOSS_CASES as CASES
from talker_samples import MOSS_RATES as RATES
from talker_samples import TEXT
from voice_models import check_samples, samples_of

CODES = 32


@pytest.fixture(scope="session")
def reference(pytestconfig, tmp_path_factory):
    return written_by("moss", pytestconfig, tmp_path_factory)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("form", RATES)
def test_it_says_what_the_reference_says(shared_server, reference, form, name):
    server = shared_server(reference / form, "--dtype", "float32")
    expected = np.load(reference / f"{form}_{name}.npz")
    check_samples(said(server, CASES[name], RATES[form]), expected["sound"])
    assert "warning" not in server.log


@pytest.mark.parametrize("form", RATES)
def test_the_prompt_with_a_clip_matches_the_reference(pytestconfig, reference, tmp_path, form):
    frames, *_ = first_stage(pytestconfig, reference / form, CASES["cloned"], tmp_path, RATES[form])
    expected = np.load(reference / f"{form}_cloned.npz")["prompt"]
    assert np.where(frames < 0, CODES, frames).tolist() == expected.flatten().tolist()
    assert len(np.unique(expected[:, 1:], axis=0)) > 20


@pytest.mark.parametrize("form", RATES)
def test_the_cases_end_both_by_themselves_and_at_their_limit(reference, form):
    frames = {name: np.load(reference / f"{form}_{name}.npz")["frames"] for name in CASES}
    cut = [len(frames[name]) == CASES[name]["max_new_tokens"] for name in CASES]
    assert any(cut) and not all(cut)
    assert len(np.unique(frames["cloned"], axis=0)) > 5


def test_the_codec_comes_from_the_repository_that_the_model_names(run_keel, reference, tmp_path):
    folder = shutil.copytree(reference / "delay", tmp_path / "alone")
    files = {path.name: path.read_bytes() for path in (folder / "audio_tokenizer").iterdir()}
    shutil.rmtree(folder / "audio_tokenizer")
    (folder / "processor_config.json").write_text(
        json.dumps({"audio_tokenizer_name_or_path": MODEL})
    )
    flags = "--max-new-tokens", 3, "--dtype", "float32", "--output", tmp_path / "said.wav"
    with MockHub(files) as hub, pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_ENDPOINT", hub.url)
        patch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        assert run_keel("speak", folder, TEXT, *flags).returncode == 0
    heard = samples_of((tmp_path / "said.wav").read_bytes())
    check_samples(heard, np.load(reference / "delay_plain.npz")["sound"][: 3 * 1920])


@pytest.mark.parametrize(
    ("form", "file", "old", "new", "words"),
    [
        ("delay", "config.json", '"n_vq": 5', '"n_vq": 9', "num_quantizers"),
        ("delay", "config.json", '"n_vq": 5', '"local_num_layers": 4', "only v1.5"),
        ("local", "config.json", '"rope"', '"absolute"', "position_embedding_type"),
        (
            "delay",
            "audio_tokenizer/config.json",
            '"patch_size": 4',
            '"patch_size": 7',
            "patch_size",
        ),
        ("local", "audio_tokenizer/config.json", '"rlfq"', '"rvq"', "quantizer_type"),
        ("local", "audio_tokenizer/config.json", '"d_model": 64', '"d_model": 32', "input_proj"),
    ],
)
def test_a_bad_checkpoint_is_refused(refusal, reference, tmp_path, form, file, old, new, words):
    path = shutil.copytree(reference / form, tmp_path / "bad") / file
    path.write_text(path.read_text().replace(old, new))
    assert words in refusal(tmp_path / "bad")
