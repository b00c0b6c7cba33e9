"""PyTorch's .pt files, as CosyVoice3's folder has them."""

import os
import shutil
import zipfile
from unittest import mock

import pytest
import torch
from checkpoint_driver import Refusal, decode
from clone_support import written_by

MATRIX = torch.arange(24.0).reshape(6, 4)


@pytest.fixture
def file(pytestconfig, tmp_path_factory, tmp_path):
    source = written_by("cosyvoice", pytestconfig, tmp_path_factory) / "model"
    return shutil.copytree(source, tmp_path / "model") / "hift.pt"


def read(pytestconfig, file, shape=(6, 4)):
    return decode(pytestconfig, file.parent, "hift.w", shape)[1]


def repack(file, compression=zipfile.ZIP_STORED, change=lambda name, data: data):
    with zipfile.ZipFile(file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, change(name, data))


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_view_is_read_among_other_entries(pytestconfig, file, dtype, protocol):
    whole = MATRIX.to(dtype)
    others = {"whole": whole, "epoch": 2**40, "rate": 0.1, "steps": torch.arange(3), "log": [None]}
    view = torch.nn.Parameter(whole[2:5])
    torch.save(others | {"generator.w": view}, file, pickle_protocol=protocol)
    assert read(pytestconfig, file, (3, 4)).equal(MATRIX[2:5])


def test_sizes_and_offsets_in_64_bits_are_read(pytestconfig, file):
    torch.save({"w": MATRIX}, file)
    with mock.patch("zipfile.ZIP64_LIMIT", 8):
        repack(file)
    assert b"\xff" * 8 in file.read_bytes() and read(pytestconfig, file).equal(MATRIX)


def test_nothing_in_a_file_is_run(pytestconfig, file, tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save({"call": Call(), "w": MATRIX}, file)
    assert read(pytestconfig, file).equal(MATRIX) and not (tmp_path / "made").exists()
    torch.load(file, weights_only=False)
    assert (tmp_path / "made").exists()


DAMAGE = {
    "is not contiguous": lambda file: torch.save({"w": MATRIX.reshape(4, 6).T}, file),
    "it is no dictionary": lambda file: torch.save([MATRIX], file),
    "since PyTorch 1.6": lambda file: torch.save({}, file, _use_new_zipfile_serialization=False),
    "is truncated": lambda file: file.write_bytes(file.read_bytes()[:700]),
    "a member is compressed": lambda file: repack(file, zipfile.ZIP_DEFLATED),
    "ends after its storage": lambda file: repack(
        file, change=lambda name, data: data[:-1] if "/data/" in name else data
    ),
}


@pytest.mark.parametrize("words", DAMAGE)
def test_a_file_that_cannot_be_read_is_refused(pytestconfig, file, words):
    torch.save({"w": MATRIX}, file)
    DAMAGE[words](file)
    with pytest.raises(Refusal, match=f"hift.pt.*{words}"):
        read(pytestconfig, file)
