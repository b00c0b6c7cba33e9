"""Qwen's hybrids and mixtures of experts against transformers, on tiny random weights.

`-k as_served` picks those that take a GPU's tensor cores.
"""

import pytest
import safetensors.torch
import torch
from parity import Mismatch, check_float32, check_served, observe
from qwen_models import HYBRID, HYBRID_MOE, QWEN3_MOE, ROPE, one_by_one, published, random_head
from tiny_models import SERVED, random_prompt, random_weights, rounded, write_folder

PROMPT = random_prompt(300)
SMALL = {
    "hidden_size": 72,
    "num_attention_heads": 3,
    "num_key_value_heads": 1,
    "head_dim": 40,
    "linear_num_key_heads": 1,
    "linear_num_value_heads": 3,
    "linear_key_head_dim": 20,
    "linear_value_head_dim": 12,
    "linear_conv_kernel_dim": 3,
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128}

CONFIGS = {
    "hybrid": HYBRID,
    "hybrid-moe": HYBRID_MOE,
    "qwen3-moe": QWEN3_MOE,
    # Rounding can change a row's choice of experts, which swamps every other error. Not so here.
    "every-expert": HYBRID_MOE | {"num_experts": 3},
    "odd": HYBRID | SMALL | {"intermediate_size": 100, "attention_bias": True},
    "odd-moe": HYBRID_MOE
    | SMALL
    | {"moe_intermediate_size": 20, "shared_expert_intermediate_size": 44, "num_experts": 5},
    "interval": HYBRID
    | SMALL
    | {"layer_types": None, "full_attention_interval": 2, "num_hidden_layers": 4}
    | {"rope_parameters": None, "tie_word_embeddings": True},
    "yarn": HYBRID | {"rope_parameters": ROPE | YARN, "max_position_embeddings": 128},
    "some-dense": QWEN3_MOE
    | {"num_hidden_layers": 4, "decoder_sparse_step": 2, "mlp_only_layers": [3]}
    | {"norm_topk_prob": False, "use_sliding_window": True, "sliding_window": 70},
    "local-experts": {key: value for key, value in QWEN3_MOE.items() if key != "num_experts"}
    | {"num_local_experts": 3},
}


@pytest.fixture
def run(serve):
    def observe_once(model, *flags, kernels=()):
        with serve(model, *flags) as server:
            assert "warning" not in server.log
            for kernel in kernels:
                server.wait_for_log(f"kernel for {kernel}")
            return observe(server, PROMPT)

    return observe_once


@pytest.mark.parametrize("name", CONFIGS)
def test_float32(run, tmp_path, name):
    folder = write_folder(tmp_path, CONFIGS[name])
    check_float32(run(folder, "--dtype", "float32"), folder)


@pytest.mark.parametrize(
    ("name", "spelling"),
    [("interval", dict), ("odd-moe", dict), ("hybrid-moe", one_by_one), ("odd-moe", one_by_one)],
)
def test_published_layout(run, tmp_path, name, spelling):
    """The draft head and the vision tower are not asked for, so their tensors pass unremarked."""
    config = CONFIGS[name]
    weights = random_weights(config)
    others = random_head(config) | {"model.visual.blocks.26.norm1.weight": torch.ones(8)}
    whole, renamed = published(config, weights)
    folder = write_folder(tmp_path / "whole", whole, spelling(renamed | others), shards=2)
    check_float32(run(folder, "--dtype", "float32"), write_folder(tmp_path, config, weights))


def test_weights_without_their_vision_tower_serve_text(serve, tmp_path):
    config = CONFIGS["odd"]
    weights = random_weights(config)
    whole, renamed = published(config, weights)
    whole["vision_config"] = {"out_hidden_size": config["hidden_size"]}
    with serve(write_folder(tmp_path / "whole", whole, renamed), "--dtype", "float32") as server:
        assert "the weights have no model.visual.*" in server.log
        check_float32(observe(server, PROMPT), write_folder(tmp_path, config, weights))


def test_qwen3_experts_one_by_one(run, tmp_path):
    folder = write_folder(tmp_path, QWEN3_MOE, one_by_one(random_weights(QWEN3_MOE)))
    check_float32(run(folder, "--dtype", "float32"), folder)


def test_precise_parts_do_not_widen_the_rest(run, tmp_path):
    weights = random_weights(HYBRID_MOE)
    for name in weights:
        if not any(part in name for part in ("in_proj_a.", "in_proj_b.", "shared_expert.")):
            weights[name] = weights[name].bfloat16()
    folder = write_folder(tmp_path, HYBRID_MOE, weights)
    safetensors.torch.save_file(weights, folder / "model.safetensors", {"format": "pt"})
    kernels = [
        "linear 1536x256 bfloat16",
        "linear 8x256 float32",
        "experts 8 of 128x256 bfloat16",
        "experts 1 of 128x256 float32",
    ]
    check_float32(run(folder, "--dtype", "float32", kernels=kernels), folder)


@pytest.mark.parametrize(
    ("name", "mode", "op"),
    [
        ("hybrid", "bfloat16", "delta_rule"),
        ("hybrid", "int4", "linear 1544x256 int4"),
        ("hybrid-moe", "int4", "experts 9 of 128x256 int4"),
        ("every-expert", "float16", "experts 4 of 128x256 float16"),
        ("every-expert", "int8", "experts 4 of 128x256 int8"),
        ("qwen3-moe", "bfloat16", "experts 8 of 128x256 bfloat16"),
    ],
)
def test_as_served(run, tmp_path, device, name, mode, op):
    kind, *flags = SERVED[mode]
    folder = write_folder(tmp_path, CONFIGS[name], rounded(random_weights(CONFIGS[name]), kind))
    # The choice comes before the list of what was skipped. A build with AMD's kernels has no mma.
    tensor_cores = r"[^\[\n]*mma|: dot_\w+ " if device == "cuda" else ""
    check_served(run(folder, *flags, kernels=[op + tensor_cores]), folder)


def test_planted_faults_fail_the_check(run, tmp_path):
    weights = random_weights(HYBRID_MOE)
    seen = run(write_folder(tmp_path, HYBRID_MOE, weights), "--dtype", "float32")
    rates = "model.layers.2.linear_attn.A_log"
    for config, change in [
        ({}, {rates: weights[rates] + 0.05}),
        ({"num_experts_per_tok": 4}, {}),
        ({"rope_parameters": ROPE | {"partial_rotary_factor": 0.5}}, {}),
    ]:
        with pytest.raises(Mismatch):
            check_float32(seen, write_folder(tmp_path, HYBRID_MOE | config, weights | change))
