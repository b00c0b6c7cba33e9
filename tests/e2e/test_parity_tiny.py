"""Every family, RoPE kind and file format against transformers, on tiny random weights."""

import pytest
import torch
from gguf_files import write_gguf
from parity import Mismatch, check_float32, check_served, observe
from tiny_models import (
    FAMILIES,
    SERVED,
    random_prompt,
    random_weights,
    rounded,
    write_folder,
)

LLAMA, MISTRAL, QWEN2, QWEN3, GPT2 = map(
    FAMILIES.get, ["llama", "mistral", "qwen2", "qwen3", "gpt2"]
)
ORIGINAL = {"original_max_position_embeddings": 256}
LLAMA3 = ORIGINAL | {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
}
YARN = ORIGINAL | {"rope_type": "yarn", "factor": 4.0}
SLIDING = {"use_sliding_window": True, "sliding_window": 70}
ODD = {"vocab_size": 301, "hidden_size": 72, "intermediate_size": 100, "head_dim": 40}

CONFIGS = FAMILIES | {
    "biases": LLAMA | {"attention_bias": True, "mlp_bias": True},
    "odd": LLAMA | ODD | {"num_attention_heads": 3, "num_key_value_heads": 1, "mlp_bias": True},
    "linear": LLAMA | {"rope_scaling": {"rope_type": "linear", "factor": 3.0}},
    "llama3": LLAMA | {"rope_scaling": LLAMA3},
    "yarn": QWEN2 | {"rope_scaling": YARN, "max_position_embeddings": 256},
    "yarn-mscale": LLAMA
    | {"rope_parameters": YARN | {"mscale": 2.0, "mscale_all_dim": 0.5, "rope_theta": 7000.0}},
    "yarn-untruncated": LLAMA
    | {
        "rope_scaling": YARN
        | {"truncate": False, "beta_fast": 8.0, "beta_slow": 2.0, "attention_factor": 0.8}
    },
    "qwen2-late-windows": QWEN2 | SLIDING | {"max_window_layers": 1},
    "qwen2-unused-window": QWEN2 | {"sliding_window": 70, "max_window_layers": 0},
    "qwen3-layer-types": QWEN3
    | SLIDING
    | {"layer_types": ["sliding_attention", "full_attention"], "attention_bias": True},
    "gpt2-scaled-by-layer": GPT2
    | {"scale_attn_weights": False, "scale_attn_by_inverse_layer_idx": True, "vocab_size": 301}
    | {"n_embd": 96, "n_inner": None, "n_head": 3, "tie_word_embeddings": False},
}


@pytest.fixture
def run(serve):
    def observe_once(model, *flags):
        with serve(model, *flags) as server:
            return observe(server, random_prompt())

    return observe_once


@pytest.mark.parametrize("name", CONFIGS)
def test_float32(run, tmp_path, name):
    folder = write_folder(tmp_path, CONFIGS[name])
    check_float32(run(folder, "--dtype", "float32"), folder)


@pytest.mark.parametrize(
    ("name", "dtype"), [("llama", "bfloat16"), ("qwen2", "float16"), ("gpt2", "bfloat16")]
)
def test_sharded_16_bit_files(run, tmp_path, name, dtype):
    folder = write_folder(tmp_path, CONFIGS[name], dtype=getattr(torch, dtype), shards=3)
    (folder / "consolidated.safetensors").write_text("not in the index, so never opened")
    check_float32(run(folder, "--dtype", "float32"), folder)


def test_tied_head_that_differs_from_the_embedding_is_used(run, tmp_path):
    folder = write_folder(tmp_path, LLAMA | {"tie_word_embeddings": True}, random_weights(LLAMA))
    check_float32(run(folder, "--dtype", "float32"), folder)


def mixed(name):
    """Gives the parts of each fused weight different types."""
    kinds = {"k_proj": "Q8_0", "gate_proj": "BF16", "up_proj": "F16", "1.self_attn.v_proj": "F16"}
    return next((kind for part, kind in kinds.items() if part in name), "Q4_0")


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("llama", "F16"),
        ("biases", "F32"),
        ("llama3", "Q4_0"),
        ("linear", "BF16"),
        ("mistral", "Q8_0"),
        ("llama", mixed),
        ("qwen2", "Q8_0"),
        ("yarn", "F16"),
        ("qwen3", "Q4_0"),
        ("gpt2", "Q8_0"),
    ],
)
def test_gguf(run, tmp_path, name, kind):
    weights = random_weights(CONFIGS[name])
    source = write_folder(tmp_path / "source", CONFIGS[name], weights)
    file = write_gguf(source, tmp_path / "model.gguf", kind, pre="gpt-2")
    reference = write_folder(tmp_path / "reference", CONFIGS[name], rounded(weights, kind))
    check_float32(run(file, "--dtype", "float32"), reference)


@pytest.mark.parametrize(
    ("name", "mode"), [*((name, mode) for name in FAMILIES for mode in SERVED), ("odd", "int8")]
)
def test_as_served(serve, tmp_path, name, mode):
    kind, *flags = SERVED[mode]
    folder = write_folder(tmp_path, CONFIGS[name], rounded(random_weights(CONFIGS[name]), kind))
    with serve(folder, *flags) as server:
        seen = observe(server, random_prompt())
        if name in FAMILIES:
            server.wait_for_log(rf"kernel for linear \d+x256 {mode}")
    check_served(seen, folder)


@pytest.mark.parametrize(
    ("dtype", "check"), [("float32", check_float32), ("bfloat16", check_served)]
)
def test_planted_faults_fail_the_check(run, tmp_path, dtype, check):
    weights = rounded(random_weights(MISTRAL), "BF16")
    sound = write_folder(tmp_path / "sound", MISTRAL, weights)
    seen = run(sound, "--dtype", dtype)
    check(seen, sound)

    for fault in ({"sliding_window": 101}, {"rope_theta": 45000.0}):
        with pytest.raises(Mismatch, match="prefill"):
            check(seen, write_folder(tmp_path / next(iter(fault)), MISTRAL | fault, weights))

    # As if each decode step had answered for the position before.
    seen.logprobs[-8:] = seen.logprobs[-9:-1].copy()
    with pytest.raises(Mismatch, match="decode"):
        check(seen, sound)
