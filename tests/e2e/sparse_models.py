"""Tiny Flash-Next and DeepSeek-V4 models, whose budgets drop most of a prompt.

With many index heads, hardly a block scores zero. transformers breaks such ties in no fixed way.
"""

import re

import torch
import transformers
from qwen_models import HYBRID_MOE
from tiny_models import SPECIAL, random_weights

# The heads' sizes take the GPU's tensor-core kernels.
FLASH_NEXT = HYBRID_MOE | {
    "architectures": ["Qwen4ExpForCausalLM"],
    "model_type": "qwen4_exp_text",
    "eos_token_id": 7,
    "output_gate_type": "sigmoid",
    "hc_lowrank": 32,
    "ple_layer_ids": [1, 3],
    "ple_embed_dim": 128,
    "heads_per_ngram": 2,
    "ngram_vocab_size_base": 100,
    "indexer_n_heads": 24,
    "indexer_kv_heads": 1,
    "indexer_head_dim": 128,
    "indexer_compress_ratio": 4,
    "indexer_budget": 24,
}
# As DeepSeek spells it.
DEEPSEEK = SPECIAL | {
    "architectures": ["DeepseekV4ForCausalLM"],
    "model_type": "deepseek_v4",
    "vocab_size": 512,
    "hidden_size": 256,
    "num_hidden_layers": 3,
    "compress_ratios": [0, 4, 128, 0],
    "num_hash_layers": 1,
    "num_attention_heads": 4,
    "head_dim": 512,
    "qk_rope_head_dim": 64,
    "q_lora_rank": 128,
    "o_groups": 2,
    "o_lora_rank": 128,
    "sliding_window": 20,
    "index_n_heads": 24,
    "index_head_dim": 128,
    "index_topk": 6,
    "n_routed_experts": 8,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 256,
    "swiglu_limit": 1.5,
    "max_position_embeddings": 1024,
    "rope_theta": 10000,
    "compress_rope_theta": 160000,
    "rope_scaling": {
        "type": "yarn",
        "factor": 16,
        "original_max_position_embeddings": 64,
        "beta_fast": 32,
        "beta_slow": 1,
    },
}
DEEPSEEK_NAMES = {
    r"^model\.": "",
    r"^embed_tokens": "embed",
    r"^lm_head": "head",
    r"^hc_head\.hc_": "hc_head_",
    r"(attn|ffn)_hc\.": r"hc_\1_",
    r"self_attn": "attn",
    r"mlp": "ffn",
    r"input_layernorm": "attn_norm",
    r"post_attention_layernorm": "ffn_norm",
    r"compressor\.indexer\.(scorer\.)?(weights_proj|q_b_proj)": r"indexer.\2",
    r"compressor\.indexer": "indexer.compressor",
    r"compressor\.kv_norm": "compressor.norm",
    r"compressor\.gate_proj": "compressor.wgate",
    r"position_bias": "ape",
    r"sinks": "attn_sink",
    r"q_a_norm": "q_norm",
    r"\b([qo]_[ab]|kv)_proj": r"w\1",
    r"e_score_correction_bias": "bias",
    r"gate_proj": "w1",
    r"down_proj": "w2",
    r"up_proj": "w3",
}


def as_deepseek_names(weights):
    renamed = {}
    for name, weight in weights.items():
        for pattern, replacement in DEEPSEEK_NAMES.items():
            name = re.sub(pattern, replacement, name)
        renamed[name] = weight
    return renamed


def sparse_weights(config, seed=0):
    """With the n-grams' constants as transformers derives them, and rows that count."""
    weights = random_weights(config, seed)
    for number, layer in enumerate(config.get("ple_layer_ids", [])):
        settings = transformers.AutoConfig.for_model(**config)
        module = transformers.models.qwen4_exp.modeling_qwen4_exp.Qwen4ExpTextNGramEmbedding(
            settings, settings.ple_embed_dim, layer - 1, number
        )
        at = f"model.layers.{layer - 1}.ple.ple_embedding."
        weights |= {at + name: buffer.clone() for name, buffer in module.named_buffers()}
        weights[at + "ngram_embedding.weight"] *= module.ngram_embedding.embedding_dim**0.5
    return weights


def random_flash_head(config):
    """The mtp.* tensors, which transformers neither makes nor reads."""
    weights = random_weights(head_config(config), 1)
    hidden, generator = config["hidden_size"], torch.Generator().manual_seed(2)
    head = {
        name.replace("model.", "mtp."): weight
        for name, weight in weights.items()
        if name.startswith(("model.layers.", "model.hyper_connection_mixer."))
    }
    for part, streams in {"embedding": 1, "hidden": 4}.items():
        head[f"mtp.fc_{part}.weight"] = (
            torch.randn(hidden, hidden, generator=generator) / hidden**0.5
        )
        gains = torch.randn(streams * hidden, generator=generator)
        head[f"mtp.pre_fc_norm_{part}.weight"] = 0.2 * gains
    return head


def head_config(config):
    return config | {"num_hidden_layers": 1, "layer_types": ["full_attention"], "ple_layer_ids": []}
