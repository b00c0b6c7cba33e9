"""Qwen's hybrids and mixtures of experts against transformers, on tiny random weights.

`-k tensor_cores` picks the few that matter most on a GPU.
"""

import pytest
from parity import check_float32, observe
from qwen_models import HYBRID, HYBRID_MOE, QWEN3_MOE, ROPE
from tiny_models import random_prompt, write_folder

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
    def observe_once(model, *flags, log=()):
        with serve(model, *flags) as server:
            for line in log:
                server.wait_for_log(line)
            return observe(server, PROMPT)

    return observe_once


@pytest.mark.parametrize("name", CONFIGS)
def test_float32(run, tmp_path, name):
    folder = write_folder(tmp_path, CONFIGS[name])
    check_float32(run(folder, "--dtype", "float32"), folder)
