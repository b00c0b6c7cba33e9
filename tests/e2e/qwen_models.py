"""Tiny Qwen3.5 hybrids and mixtures of experts, and the layouts that they are published in."""

import torch
from tiny_models import FAMILIES, SPECIAL, random_weights

ROPE = {
    "rope_type": "default",
    "rope_theta": 50000.0,
    "partial_rotary_factor": 0.25,
    "mrope_section": [11, 11, 10],
    "mrope_interleaved": True,
}
# These sizes take the GPU's tensor-core kernels.
HYBRID = SPECIAL | {
    "architectures": ["Qwen3_5ForCausalLM"],
    "model_type": "qwen3_5_text",
    "vocab_size": 512,
    "hidden_size": 256,
    "intermediate_size": 384,
    "num_hidden_layers": 3,
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 256,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "linear_conv_kernel_dim": 4,
    "max_position_embeddings": 1024,
    "rms_norm_eps": 1e-5,
    "rope_parameters": ROPE,
}
EXPERTS = {"num_experts": 8, "num_experts_per_tok": 3, "moe_intermediate_size": 128}
HYBRID_MOE = {key: value for key, value in HYBRID.items() if key != "intermediate_size"} | {
    "architectures": ["Qwen3_5MoeForCausalLM"],
    "model_type": "qwen3_5_moe_text",
    "shared_expert_intermediate_size": 128,
    **EXPERTS,
}
QWEN3_MOE = FAMILIES["qwen3"] | {
    "architectures": ["Qwen3MoeForCausalLM"],
    "model_type": "qwen3_moe",
    "norm_topk_prob": True,
    **EXPERTS,
}


def one_by_one(weights):
    """Gives each expert tensors of its own."""
    result = {}
    for name, weight in weights.items():
        prefix, _, kind = name.rpartition(".")
        if not prefix.endswith(".experts"):
            result[name] = weight
            continue
        parts = ["gate_proj", "up_proj"] if kind == "gate_up_proj" else [kind]
        for index, expert in enumerate(weight):
            for part, values in zip(parts, expert.chunk(len(parts)), strict=True):
                result[f"{prefix}.{index}.{part}.weight"] = values.clone()
    return result


def published(config, weights):
    """The text part of a ForConditionalGeneration checkpoint, as (config, weights)."""
    text = dict(config)
    [architecture] = text.pop("architectures")
    whole = {
        "architectures": [architecture.replace("CausalLM", "ConditionalGeneration")],
        "model_type": config["model_type"].removesuffix("_text"),
        "tie_word_embeddings": config.get("tie_word_embeddings", False),
        "text_config": text,
    }
    return whole, {
        name.replace("model.", "model.language_model."): weight for name, weight in weights.items()
    }


def random_head(config):
    """The mtp.* tensors, which transformers neither makes nor reads."""
    one_layer = config | {"num_hidden_layers": 1, "layer_types": ["full_attention"]}
    first, second, third = (random_weights(one_layer, seed) for seed in (1, 2, 3))
    hidden = config["hidden_size"]
    head = {
        name.replace("model.", "mtp."): weight
        for name, weight in first.items()
        if name.startswith(("model.layers.", "model.norm."))
    }
    noise = torch.randn(hidden, 2 * hidden, generator=torch.Generator().manual_seed(4))
    return head | {
        "mtp.pre_fc_norm_embedding.weight": second["model.norm.weight"],
        "mtp.pre_fc_norm_hidden.weight": third["model.norm.weight"],
        "mtp.fc.weight": noise / (2 * hidden) ** 0.5,
    }
