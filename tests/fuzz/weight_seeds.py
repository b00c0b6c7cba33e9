"""Small, sound inputs for the targets that read weights: one for each way of storing weights."""

import io
import json
import math
import struct
import zipfile

VALUE_BYTES = {"F32": 4, "I32": 4, "I64": 8, "F16": 2, "BF16": 2, "I16": 2}

RMS_EPSILON = "attention.layer_norm_rms_epsilon"
# GGUF numbers its types of tensor.
F32, F16, Q4_0, Q8_0 = 0, 1, 2, 8
QUANTIZED = (Q4_0, 3, 6, 7, Q8_0, 12, 13, 14, 20, 23, 39)


def folder(tensors, quantization=None, data=b"", sharded=False, **settings):
    """`tensors` gives each name a type and a shape. The target fills up their data."""
    header, end = {}, 0
    for name, (dtype, *shape) in tensors.items():
        start, end = end, end + math.prod(shape) * VALUE_BYTES.get(dtype, 1)
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    config = {"rows": 8, "columns": 64, **settings}
    if quantization:
        config["quantization_config"] = quantization
    index = json.dumps({"weight_map": dict.fromkeys(tensors, "shard")}) if sharded else ""
    return [json.dumps(config), index, json.dumps(header), data]


def layer(**tensors):
    return {f"layer.{name}": entry for name, entry in tensors.items()}


def compressed(**weights):
    return {"quant_method": "compressed-tensors", "config_groups": {"g": {"weights": weights}}}


def safetensors():
    plain = {"layer.weight": ("BF16", 8, 64), "LayerNorm.gamma": ("F32", 8)}
    yield folder(plain)
    yield folder(plain, sharded=True)
    yield folder(layer(weight=("F16", 64, 8)), transposed=True)
    yield ['{"rows": 1, "columns": 1}', "", "", struct.pack("<Q", 2) + b"{}"]
    groups = {"qzeros": ("I32", 2, 1), "scales": ("F16", 2, 8)}
    yield folder(
        layer(g_idx=("I32", 64), qweight=("I32", 8, 8), **groups),
        {"quant_method": "gptq", "bits": 4, "group_size": 32, "dynamic": {"+:a": {"bits": 8}}},
        struct.pack("<64i", *[0, 1] * 32),
    )
    yield folder(layer(qweight=("I32", 64, 1), **groups), {"quant_method": "awq", "group_size": 32})
    yield folder(
        layer(weight=("F8_E4M3", 8, 128), weight_scale_inv=("F32", 2, 1)),
        {"quant_method": "fp8", "weight_block_size": [4, 128]},
        columns=128,
    )
    yield folder(
        layer(
            weight_shape=("I64", 2),
            weight_packed=("I32", 8, 8),
            weight_scale=("BF16", 8, 2),
            weight_zero_point=("I32", 1, 2),
        ),
        compressed(num_bits=4, group_size=32, symmetric=False),
        struct.pack("<2q", 8, 64),
    )
    yield folder(
        layer(weight=("I8", 8, 40), weight_scale=("F32", 8, 1)),
        compressed(num_bits=8, strategy="channel"),
        columns=40,
    )
    yield folder(
        layer(weight_packed=("U8", 8, 32), weight_scale=("U8", 8, 2)),
        compressed(num_bits=4, group_size=32, type="float"),
    )
    yield folder(
        layer(trellis=("I16", 8, 8, 16), suh=("F16", 128), sv=("I16", 8)),
        {"quant_method": "exl3", "bits": 1},
    )


def gguf_text(text):
    return struct.pack("<Q", len(text.encode())) + text.encode()


def gguf_value(value):
    """Its type's number, and its bytes."""
    if isinstance(value, list):
        kinds, items = zip(*map(gguf_value, value), strict=True)
        return 9, struct.pack("<IQ", kinds[0], len(items)) + b"".join(items)
    if isinstance(value, str):
        return 8, gguf_text(value)
    kind, code = {int: (4, "<I"), float: (6, "<f"), bool: (7, "<?")}[type(value)]
    return kind, struct.pack(code, value)


def gguf_file(family, settings, tensors, hidden=32, tokenizer=None):
    """`tensors` gives each name a type's number and a shape. The target adds their data."""
    settings = {
        "block_count": 1,
        "context_length": 64,
        "embedding_length": hidden,
        "feed_forward_length": 8,
        "attention.head_count": 2,
        "attention.key_length": 4,
        "attention.layer_norm_epsilon" if family == "gpt2" else RMS_EPSILON: 1e-5,
        **settings,
    }
    metadata = {"general.architecture": family}
    metadata |= {f"{family}.{key}": value for key, value in settings.items()}
    metadata |= {f"tokenizer.{key}": value for key, value in (tokenizer or {}).items()}
    tensors = {"token_embd.weight": (F16, 4, hidden), **tensors}
    file = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(metadata))
    for key, value in metadata.items():
        kind, stored = gguf_value(value)
        file += gguf_text(key) + struct.pack("<I", kind) + stored
    for place, (name, (kind, *shape)) in enumerate(tensors.items()):
        layout = f"<I{len(shape)}QIQ"
        file += gguf_text(name) + struct.pack(layout, len(shape), *shape[::-1], kind, 1024 * place)
    return [file]


def gguf():
    for kind in QUANTIZED:
        yield gguf_file("qwen3", {}, {"token_embd.weight": (kind, 4, 256)}, hidden=256)
    pieces = {
        "ggml.model": "llama",
        "ggml.tokens": ["<unk>", "<s>", "▁", "a", "b", "ab", "<0xC3>", "<0xA9>"],
        "ggml.token_type": [2, 3, 1, 1, 1, 1, 6, 6],
        "ggml.scores": [0.0, 0.0, -1.0, -2.0, -3.0, -0.5, 0.0, 0.0],
        "ggml.bos_token_id": 1,
        "chat_template": "{{ bos_token }}",
    }
    yield gguf_file(
        "llama",
        {"rope.scaling.type": "yarn", "rope.scaling.factor": 2.0},
        {"blk.0.attn_q.weight": (Q8_0, 8, 32), "rope_freqs.weight": (F32, 2)},
        tokenizer=pieces,
    )
    merged = {
        "ggml.model": "gpt2",
        "ggml.pre": "qwen2",
        "ggml.tokens": ["a", "b", "ab", "Ġ", "Ã", "©"],
        "ggml.merges": ["a b"],
        "ggml.eos_token_id": 2,
        "ggml.add_eos_token": True,
    }
    yield gguf_file("gpt2", {}, {"output_norm.weight": (F32, 32)}, tokenizer=merged)
    hybrid = {
        "expert_count": 2,
        "expert_used_count": 1,
        "expert_feed_forward_length": 4,
        "expert_shared_feed_forward_length": 4,
        "rope.dimension_count": 2,
        "ssm.conv_kernel": 4,
        "ssm.group_count": 2,
        "ssm.state_size": 4,
        "ssm.time_step_rank": 4,
        "ssm.inner_size": 32,
    }
    yield gguf_file(
        "qwen35moe",
        hybrid,
        {
            "blk.0.ffn_up_exps.weight": (Q8_0, 2, 4, 32),
            "blk.0.ssm_a": (F32, 4),
            "blk.0.attn_gate.weight": (Q4_0, 32, 32),
            "blk.0.ssm_out.weight": (Q4_0, 32, 32),
        },
    )


def proto(*fields):
    """A protocol buffer of (number, value) pairs, where integers and lengths are under 128."""
    return b"".join(
        bytes([number << 3, value])
        if isinstance(value, int)
        else bytes([number << 3 | 2, len(value)]) + value
        for number, value in fields
    )


def onnx():
    strides = proto((1, b"strides"), (8, 2))
    node = proto((1, b"x"), (1, b"w"), (4, b"Conv"), (5, strides))
    for kind, size in ((1, 4), (10, 2)):
        tensor = proto((1, 2), (1, b"\3"), (2, kind), (8, b"w"), (9, bytes(6 * size)))
        yield [proto((1, 8), (7, proto((1, node), (5, tensor))))]
    constant = proto((2, b"c"), (4, b"Constant"), (5, proto((5, tensor))))
    alias = proto((1, b"c"), (2, b"d"), (4, b"Identity"))
    user = proto((1, b"x"), (1, b"d"), (3, b"/a/a.0/Mul"), (4, b"Mul"))
    yield [proto((7, proto((1, constant), (1, alias), (1, user))))]


def torch_files():
    """A state dictionary of one 2 by 3 matrix, pickled as torch.save does it."""
    ordered = b"ccollections\nOrderedDict\nq\0)R"
    for kind in (b"Float", b"BFloat16"):
        storage = b"(\x8c\7storagectorch\n%bStorage\nX\1\0\0\0000\x8c\3cpuK\7tQ" % kind
        arguments = b"(%bK\1K\2M\3\0\x86K\3J\1\0\0\0\x86\x89h\0)Rt" % storage
        tensor = b"ctorch._utils\n_rebuild_tensor_v2\n%bR" % arguments
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr("m/data.pkl", b"\x80\2%b(\x8c\1w%bu}b." % (ordered, tensor))
            archive.writestr("m/byteorder", "little")
            archive.writestr("m/data/0", bytes(28))
        yield [file.getvalue()]
