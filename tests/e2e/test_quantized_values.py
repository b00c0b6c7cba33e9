"""Each quantized format decodes to the very values that its own library gives."""

import gguf
import numpy as np
import pytest
import torch
from checkpoint_driver import Refusal, decode, decode_layer
from exl3_files import Exl3, rotation, states_of
from gguf_files import Type, random_blocks
from quantized_files import MXFP4, Compressed, DeepSeekMxfp4, Fp8, ScatteredCompressed
from word_packers import Awq, Gptq

SHAPE = (200, 384)
FLOAT8 = {"kind": "float-quantized", "num_bits": 8, "type": "float"}
ASYMMETRIC = Compressed(num_bits=4, group_size=32, symmetric=False)
PACKERS = {
    "asymmetric-32": (ASYMMETRIC, "int4_zero"),
    "symmetric-64": (Compressed(num_bits=4, group_size=64, scales=torch.float16), "int4"),
    "symmetric-128": (Compressed(num_bits=4, group_size=128), "int4"),
    "channel": (Compressed(num_bits=4, strategy="channel", symmetric=False), "int4_zero"),
    "float32-scales": (Compressed(num_bits=4, group_size=32, scales=torch.float32), "int8_zero"),
    "8-bit": (Compressed(num_bits=8, group_size=128), "int8"),
    "8-bit-asymmetric": (Compressed(num_bits=8, group_size=32, symmetric=False), "int8_zero"),
    "bytes": (Compressed("int-quantized", num_bits=8, strategy="channel"), "int8"),
    "bytes-asymmetric": (
        Compressed("int-quantized", num_bits=8, strategy="channel", symmetric=False),
        "int8_zero",
    ),
    "scattered": (ScatteredCompressed(), "int4"),
    "float8-tensor": (Compressed(**FLOAT8, strategy="tensor"), "fp8"),
    "float8-channel": (Compressed(**FLOAT8, strategy="channel"), "fp8"),
    "float8-block": (Compressed(**FLOAT8, strategy="block", block_structure=[128, 128]), "fp8"),
    "mxfp4": (MXFP4, "mxfp4"),
    "gptq": (Gptq(), "int4"),
    "gptq-asymmetric": (Gptq(size=32, symmetric=False), "int4_zero"),
    "gptq-v2": (Gptq(symmetric=False, version=2), "int4_zero"),
    "gptq-channel": (Gptq(size=-1), "int4"),
    "gptq-ragged": (Gptq(size=256, symmetric=False, scatters=True), "int4_zero"),
    "gptq-8-bit": (Gptq(bits=8, scatters=True), "int8"),
    "gptq-8-bit-asymmetric": (Gptq(bits=8, symmetric=False), "int8_zero"),
    "awq": (Awq(), "int4_zero"),
    "fp8-block": (Fp8(), "fp8"),
    "fp8-tensor": (Fp8(None, "weight_scale"), "fp8"),
    "fp8-powers": (Fp8(scale_name="scale", scale_type=torch.float8_e8m0fnu), "fp8"),
    "deepseek-mxfp4": (DeepSeekMxfp4(), "mxfp4"),
}


def random_matrix(shape=SHAPE):
    """Some rows are of one sign, which takes zero points to both ends of their range."""
    weight = torch.randn(shape, generator=torch.Generator().manual_seed(0)) / 16
    weight[3], weight[12] = weight[3].abs(), -weight[12].abs()
    return weight * torch.linspace(0.5, 2, shape[1])


@pytest.mark.parametrize("name", PACKERS)
def test_safetensors(pytestconfig, tmp_path, name):
    packer, expected_format = PACKERS[name]
    weight = random_matrix()
    tensors, expected = packer.pack(weight)
    assert (expected - weight).norm() < 0.25 * weight.norm()
    held_as, values = decode_layer(pytestconfig, tmp_path, packer.config, tensors, SHAPE)
    assert held_as == expected_format
    assert torch.equal(values, expected)


@pytest.mark.parametrize("name", ["channel", "float8-channel", "gptq-ragged"])
def test_width_that_is_no_whole_blocks(pytestconfig, tmp_path, name):
    packer, shape = PACKERS[name][0], (24, 300)
    tensors, expected = packer.pack(random_matrix(shape))
    held_as, values = decode_layer(pytestconfig, tmp_path, packer.config, tensors, shape)
    assert held_as == "float32"
    assert torch.equal(values, expected)


def test_every_fp8_code(pytestconfig, tmp_path):
    codes = torch.arange(256, dtype=torch.uint8).view(torch.float8_e4m3fn).reshape(4, 64)
    tensors = {"weight": codes, "weight_scale": torch.tensor(0.5)}
    config = Fp8(None).config
    assert codes.float().isnan().sum() == 2
    with pytest.raises(Refusal, match="layer.weight holds NaN"):
        decode_layer(pytestconfig, tmp_path, config, tensors, codes.shape)
    tensors["weight"] = codes.float().nan_to_num(0).to(codes.dtype)
    _, values = decode_layer(pytestconfig, tmp_path, config, tensors, codes.shape)
    assert torch.equal(values, tensors["weight"].float() / 2)


def test_every_mxfp4_code_and_scale(pytestconfig, tmp_path):
    """But for scales whose values are subnormal or infinite."""
    scales = torch.arange(2, 253, dtype=torch.uint8)[:, None].repeat(1, 16)
    codes = torch.arange(256, dtype=torch.uint8).repeat(len(scales), 1)
    tensors = {"weight_packed": codes, "weight_scale": scales}
    expected = MXFP4.unpack(tensors)
    assert expected[125].unique().tolist()[7:] == [0, 0.5, 1, 1.5, 2, 3, 4, 6]
    _, values = decode_layer(pytestconfig, tmp_path, MXFP4.config, tensors, expected.shape)
    assert torch.equal(values, expected)


@pytest.mark.parametrize(
    "packer",
    [*(Exl3(bits, [None, "mcg", "mul1"][bits % 3]) for bits in range(1, 9)), Exl3(bare_signs=True)],
    ids=str,
)
def test_exl3(pytestconfig, tmp_path, packer):
    """The rotations round, so the values are only as equal as float32 allows."""
    tensors, expected = packer.pack(random_matrix())
    _, values = decode_layer(pytestconfig, tmp_path, packer.config, tensors, SHAPE)
    assert (values - expected).abs().max() < 2e-6 * expected.std()


@pytest.mark.parametrize("codebook", [None, "mcg", "mul1"])
def test_every_exl3_state(pytestconfig, tmp_path, codebook):
    """One wrong step of the smallest value that a codebook tells apart would be 2**-18."""
    packer, shape = Exl3(8, codebook, bare_signs=True), (1024, 1024)
    tensors, expected = packer.pack(torch.ones(shape), seed=1)
    assert len(np.unique(states_of(tensors["trellis"].numpy()))) == 1 << 16
    _, values = decode_layer(pytestconfig, tmp_path, packer.config, tensors, shape)
    signs = [
        1 - 2.0 * np.unpackbits(tensors[name].numpy().view(np.uint8), bitorder="little")
        for name in ("sv", "su")
    ]
    errors = (values - expected).double().numpy() * signs[0][:, None] * signs[1]
    assert np.abs(rotation(1024) @ errors @ rotation(1024)).max() < 2**-19


GGUF_FORMATS = {
    "Q8_0": "int8",
    "Q4_0": "int4",
    "Q4_1": "int4_min",
    "Q5_0": "int5_min",
    "Q5_1": "int5_min",
    "Q4_K": "int4_k",
    "Q5_K": "int5_k",
    "Q6_K": "int6_k",
    "IQ4_NL": "iq4",
    "IQ4_XS": "iq4_k",
    "MXFP4": "mxfp4",
}


@pytest.mark.parametrize("kind", GGUF_FORMATS)
def test_gguf(pytestconfig, tmp_path, kind):
    """Random bytes, so that every code and every step occurs."""
    shape = (256, 768)
    blocks = random_blocks(shape, Type[kind], 0.05, seed=0)
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "gpt2")
    for add in ("block_count", "context_length", "embedding_length", "feed_forward_length"):
        getattr(writer, f"add_{add}")(1)
    writer.add_head_count(1)
    writer.add_layer_norm_eps(1e-5)
    writer.add_tensor("token_embd.weight", blocks, raw_dtype=Type[kind])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    held_as, values = decode(pytestconfig, tmp_path / "model.gguf", "token_embd.weight", shape)
    assert held_as == GGUF_FORMATS[kind]
    assert np.array_equal(values, gguf.dequantize(blocks, Type[kind]))


def without(suffix):
    return lambda tensors, config: tensors.pop(suffix)


def changed(suffix, change):
    return lambda tensors, config: tensors.update({suffix: change(tensors[suffix])})


def configured(**settings):
    return lambda tensors, config: config.update(settings)


def weights_configured(**settings):
    def change(tensors, config):
        weights = config["config_groups"]["group_0"]["weights"] | settings
        config["config_groups"] = {"group_0": {"weights": weights}}

    return change


FAULTS = [
    ("asymmetric-32", without("weight_scale"), "weight_packed is quantized, but has no scales"),
    ("asymmetric-32", without("weight_zero_point"), "weight_packed .* has no zero points"),
    ("asymmetric-32", changed("weight_zero_point", torch.t), r"zero_point has shape \[12, 25\]"),
    ("asymmetric-32", changed("weight_packed", torch.t), r"packed has shape .* \[200, 48\]"),
    ("asymmetric-32", changed("weight_shape", lambda shape: shape - 1), "shape does not hold"),
    ("asymmetric-32", changed("weight_scale", torch.Tensor.int), "weight_scale has type I32"),
    ("asymmetric-32", changed("weight_scale", lambda scale: scale * 1e9), "scale holds .* usable"),
    ("asymmetric-32", weights_configured(group_size=64), r"weight_scale has shape .* \[200, 6\]"),
    ("asymmetric-32", weights_configured(num_bits=3), "weight_packed: .*num_bits is 3"),
    ("asymmetric-32", weights_configured(group_size=16), "weight_packed: .*group_size is 16"),
    ("asymmetric-32", configured(format="marlin-24"), "weight_packed: .*marlin-24"),
    ("asymmetric-32", configured(transform_config={"u": 1}), "weight_packed: .*transform_config"),
    ("asymmetric-32", configured(quant_method="hqq"), "weight_packed: .*quant_method is .hqq"),
    ("mxfp4", weights_configured(strategy="tensor_group"), "weight_packed: .*tensor_group"),
    ("gptq", without("qzeros"), "qweight is quantized, but has no zero points"),
    ("gptq", changed("g_idx", lambda groups: groups // 2), "g_idx does not put 128 columns"),
    ("gptq", changed("g_idx", lambda groups: groups[1:]), r"g_idx has shape \[383\]"),
    ("gptq", configured(bits=8), r"qweight has shape .* \[96, 200\]"),
    ("gptq", configured(checkpoint_format="marlin"), "qweight: .*checkpoint_format"),
    ("exl3", without("svh"), "svh"),
    ("exl3", changed("suh", lambda scales: scales[1:]), r"suh has shape \[383\]"),
    ("exl3", changed("trellis", lambda tiles: tiles.transpose(0, 1)), "trellis has shape"),
    ("exl3", changed("trellis", lambda tiles: tiles[..., :40]), "trellis has 2.5 bits"),
    ("exl3", changed("mul1", lambda marker: marker + 1), "mul1 holds another multiplier"),
    ("awq", configured(version="gemv"), "qweight: .*version is .gemv"),
    ("fp8-block", changed("weight_scale_inv", torch.t), r"scale_inv has shape \[3, 2\]"),
    ("fp8-block", changed("weight_scale_inv", lambda scale: scale / 0), "scale_inv holds inf"),
    ("fp8-block", changed("weight", lambda codes: codes.view(torch.float8_e5m2)), "F8_E5M2"),
]


@pytest.mark.parametrize(("name", "spoil", "message"), FAULTS)
def test_faults_name_their_tensor(pytestconfig, tmp_path, name, spoil, message):
    packer = Exl3() if name == "exl3" else PACKERS[name][0]
    tensors, config = packer.pack(random_matrix())[0], dict(packer.config)
    spoil(tensors, config)
    with pytest.raises(Refusal, match=rf"tensor layer\.\S*( has type )?{message}"):
        decode_layer(pytestconfig, tmp_path, config, tensors, SHAPE)
