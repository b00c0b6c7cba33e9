"""For the tests of the models that clone a voice."""

import base64
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
from recordings import wav_of
from talker_parts import warble
from text_driver import find_driver
from voice_models import samples_of, speech


def data_url(file):
    return f"data:audio/wav;base64,{base64.b64encode(file).decode()}"


def clip_file(seconds, seed=0, rate=24000):
    return wav_of(warble(seconds, rate, seed), rate)


def clip_url(seconds, seed=0, rate=24000):
    return data_url(clip_file(seconds, seed, rate))


def said(server, fields, rate=24000):
    """Here `ref_audio` is in seconds."""
    fields = dict(fields)
    if "ref_audio" in fields:
        fields["ref_audio"] = clip_url(fields["ref_audio"], rate=rate)
    return samples_of(speech(server, fields.pop("input"), **fields))


def written_by(name, pytestconfig, tmp_path_factory):
    """The folder that NAME_reference.py fills, with the packages of requirements-speech.txt."""
    if ready := pytestconfig.getoption("--speech-references"):
        return Path(ready) / name
    folder = tmp_path_factory.getbasetemp() / f"{name}-reference"
    if folder.exists():
        return folder
    draft = tmp_path_factory.mktemp(name)
    # Only `qwen-tts` needs their older transformers.
    paths = [] if name == "qwen_tts" else [sysconfig.get_path("purelib")]
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name(f"{name}_reference.py"), draft],
        env=os.environ | {"PYTHONPATH": ":".join([*paths, f"{sys.prefix}/speech"])},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return draft.rename(folder)


def first_stage(pytestconfig, model, fields, folder, rate=24000):
    """The codes and the values of the prompt, and of what it encloses."""
    clip = folder / "clip.wav"
    clip.write_bytes(clip_file(fields["ref_audio"], rate=rate))
    driver = find_driver(pytestconfig, "prompter_driver")
    device = pytestconfig.getoption("--device")
    command = driver, model, device, fields["input"], clip, fields.get("ref_text", "")
    lines = subprocess.check_output(command, text=True).splitlines()
    return [np.array(line.split(), float) for line in lines]


def check_close(values, expected, tolerance):
    error = np.abs(values - expected.flatten()).max() / np.abs(expected).max()
    print(f"largest error {error:.1e} of the peak")
    assert error < tolerance
