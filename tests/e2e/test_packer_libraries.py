"""Layers that GPTQModel and AutoAWQ pack decode to their values, and word_packers.py agrees.

Neither installs beside the other tests' requirements, so these are skipped unless they are there.
"""

import importlib.util
import sys
import types

import pytest
import torch
from checkpoint_driver import decode_layer
from word_packers import Awq, Gptq, round_groups

SHAPE = (192, 384)


def check(pytestconfig, folder, packer, weight, theirs, their_values):
    ours, _ = packer.pack(weight)
    assert all(torch.equal(theirs[name], ours[name]) for name in ours)
    _, values = decode_layer(pytestconfig, folder, packer.config, theirs, SHAPE)
    assert torch.equal(values, their_values)


def linear_of(values):
    linear = torch.nn.Linear(SHAPE[1], SHAPE[0], bias=False)
    linear.weight.data = values
    return linear


@pytest.fixture
def weight():
    weight = torch.randn(SHAPE, generator=torch.Generator().manual_seed(0)) / 16
    weight[3] = weight[3].abs()  # a zero point of 0, from which the first version borrows
    return weight


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(("symmetric", "scatters"), [(True, False), (False, False), (False, True)])
def test_gptqmodel(pytestconfig, tmp_path, weight, bits, version, symmetric, scatters):
    layers = pytest.importorskip("gptqmodel.nn_modules.qlinear.torch")
    formats = pytest.importorskip("gptqmodel.utils.model")
    packer = Gptq(bits, 64, symmetric, version, scatters)
    rounded = packer.round(weight, 0)
    layer = layers.TorchLinear(bits, 64, symmetric, scatters, SHAPE[1], SHAPE[0])
    layer.pack_original(
        linear_of(rounded.values()), rounded.scales.float(), rounded.zeros, rounded.groups.int()
    )
    if version == 1:
        settings = types.SimpleNamespace(bits=bits, pack_dtype=torch.int32)
        formats.convert_gptq_v2_to_v1_format_module(layer, settings)
    stored = {name: tensor.clone() for name, tensor in layer.state_dict().items()}
    if version == 1:
        formats.convert_gptq_v1_to_v2_format_module(layer, bits, torch.int32)
    layer.scales = layer.scales.float()
    check(pytestconfig, tmp_path, packer, weight, stored, layer.dequantize_weight().T)


def test_autoawq(pytestconfig, tmp_path, monkeypatch, weight):
    found = importlib.util.find_spec("awq") or pytest.skip("AutoAWQ is not installed")
    # Its __init__ imports models that today's transformers lacks.
    monkeypatch.setitem(sys.modules, "awq", importlib.util.module_from_spec(found))
    gemm = importlib.import_module("awq.modules.linear.gemm")
    rounded = round_groups(weight, 4, 64, symmetric=False)
    layer = gemm.WQLinear_GEMM.from_linear(
        linear_of(rounded.values()), 4, 64, scales=rounded.scales.T.float(), zeros=rounded.zeros.T
    )
    values = gemm.dequantize_gemm(layer.qweight, layer.qzeros, layer.scales.float(), 4, 64)
    check(pytestconfig, tmp_path, Awq(64), weight, layer.state_dict(), values.T)
