"""Flash-Next and DeepSeek-V4 against transformers, on tiny random weights."""

import numpy as np
import pytest
import safetensors.torch
import torch
from exl3_files import Exl3
from parity import (
    FLOAT32_TOLERANCE,
    Mismatch,
    check_float32,
    check_served,
    expected_by,
    load_reference,
    observe,
)
from quantized_files import DeepSeekMxfp4, Fp8, write_quantized
from qwen_models import HYBRID_MOE, one_by_one, published
from sparse_models import DEEPSEEK, FLASH_NEXT, as_deepseek_names, random_flash_head, sparse_weights
from tiny_models import as_type, random_prompt, write_folder

# Its generated tokens cross 256, where a block of every size ends. Two of its tokens end n-grams.
PROMPT = [*random_prompt(120), 7, 7, *random_prompt(121)[::-1]]
CONFIGS = {
    "flash-next": FLASH_NEXT,
    "deepseek": DEEPSEEK,
    "odd-flash-next": FLASH_NEXT
    | {"hidden_size": 72, "head_dim": 40, "indexer_head_dim": 22, "attention_bias": True}
    | {"hc_count": 3, "hc_lowrank": 10, "indexer_compress_ratio": 3, "indexer_budget": 15}
    | {"ngram_size": 4, "ple_embed_dim": 30, "ple_conv_kernel_size": 2, "eos_token_id": [7, 9]}
    | {"output_gate_type": None, "norm_topk_prob": False, "tie_word_embeddings": True},
    "odd-deepseek": DEEPSEEK
    | {"hidden_size": 72, "head_dim": 40, "qk_rope_head_dim": 10, "index_head_dim": 22}
    | {"hc_mult": 3, "q_lora_rank": 20, "o_lora_rank": 10, "moe_intermediate_size": 20}
    | {"compress_rates": {"compressed_sparse_attention": 3, "heavily_compressed_attention": 7}}
    | {"rope_scaling": None, "hc_sinkhorn_iters": 2},
}
# Rounding can change a row's experts or blocks, which swamps every other error. Not so in these.
STEADY = {
    "flash-next": FLASH_NEXT | {"num_experts": 3, "indexer_budget": 512},
    "deepseek": DEEPSEEK | {"n_routed_experts": 3, "index_topk": 128},
}


def write(folder, config):
    return write_folder(folder, config, sparse_weights(config))


@pytest.fixture
def run(serve):
    def observe_once(model, *flags, dtype="float32", logged=()):
        with serve(model, "--dtype", dtype, *flags) as server:
            assert "warning" not in server.log
            for pattern in logged:
                server.wait_for_log(pattern)
            return observe(server, PROMPT)

    return observe_once


@pytest.mark.parametrize("name", CONFIGS)
def test_float32(serve, tmp_path, name):
    """The generated rows cross every boundary too: of blocks, the budget and the window."""
    folder = write(tmp_path, CONFIGS[name])
    with serve(folder, "--dtype", "float32", "--max-num-batched-tokens", 100) as server:
        assert "warning" not in server.log
        for length, generated in (len(PROMPT), 24), (2, 40), (127, 4), (128, 4), (129, 4):
            check_float32(observe(server, PROMPT[:length], generated), folder)


@pytest.mark.parametrize("name", STEADY)
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_as_served(run, tmp_path, device, name, dtype):
    weights = sparse_weights(STEADY[name])
    weights = {name: as_type(weight, torch.bfloat16) for name, weight in weights.items()}
    folder = write_folder(tmp_path, STEADY[name], weights)
    tensor_cores = [r"kernel for sparse_attention[^\[\n]*mma"] * (device == "cuda")
    check_served(run(folder, dtype=dtype, logged=tensor_cores), folder)


@pytest.mark.parametrize("name", STEADY)
def test_as_served_with_selection(run, tmp_path, name):
    """By the median, which the few rows that rounding gives other blocks do not move."""
    folder = write(tmp_path, CONFIGS[name])
    seen = run(folder, dtype="bfloat16")
    exact = expected_by(load_reference(folder), seen)
    theirs = expected_by(load_reference(folder, torch.bfloat16), seen)
    assert np.median(abs(seen.logprobs - exact)) <= 2 * np.median(abs(theirs - exact))


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("flash-next", [{"indexer_budget": 28}, {"eos_token_id": 8}, {"output_gate_type": "silu"}]),
        ("deepseek", [{"index_topk": 7}, {"sliding_window": 21}, {"swiglu_limit": 2.0}]),
    ],
)
def test_planted_faults_fail_the_check(run, tmp_path, name, changes):
    weights = sparse_weights(CONFIGS[name])
    seen = run(write_folder(tmp_path, CONFIGS[name], weights))
    for change in changes:
        with pytest.raises(Mismatch):
            check_float32(seen, write_folder(tmp_path, CONFIGS[name] | change, weights))


@pytest.mark.parametrize("table_type", [torch.bfloat16, torch.float8_e4m3fn], ids=str)
def test_flash_next_as_published(run, tmp_path, table_type):
    """The table is in shards, and the constants that are left out follow from the settings."""
    weights = sparse_weights(FLASH_NEXT)
    stored = {}
    for name, weight in weights.items():
        if name.endswith("ngram_embedding.weight"):
            at, scale = name.removesuffix("weight"), 1.0
            if table_type == torch.float8_e4m3fn:
                scale = stored[at + "weight_scale"] = torch.tensor(0.03)
            codes = (weight / scale).to(table_type)
            weights[name] = codes.float() * scale
            for index, shard in enumerate(codes.chunk(11)):
                stored[f"{at}shard_{index}.weight"] = shard.clone()
        elif weight.is_floating_point():
            stored[name] = weight
    whole, renamed = published(FLASH_NEXT, one_by_one(stored | random_flash_head(FLASH_NEXT)))
    folder = write_folder(tmp_path / "whole", whole, {"unused": torch.zeros(1)})
    safetensors.torch.save_file(renamed, folder / "model.safetensors")
    check_float32(run(folder), write_folder(tmp_path, FLASH_NEXT, weights))


def test_stored_constants_come_before_derived_ones(run, tmp_path):
    weights = sparse_weights(FLASH_NEXT)
    weights["model.layers.0.ple.ple_embedding.layer_multipliers"] += 2
    folder = write_folder(tmp_path, FLASH_NEXT, weights)
    check_float32(run(folder), folder)


def rename_for_deepseek(folder):
    """transformers, too, reads experts one by one only under these names."""
    file = folder / "model.safetensors"
    tensors = {name: t.clone() for name, t in safetensors.torch.load_file(file).items()}
    safetensors.torch.save_file(as_deepseek_names(tensors), file, {"format": "pt"})
    return folder


def test_deepseek_as_published(run, tmp_path):
    """Its own names, with FP8 blocks and MXFP4 experts."""
    blocks = Fp8(scale_name="scale", scale_type=torch.float8_e8m0fnu)

    def choose(name):
        if ".experts." in name:
            return DeepSeekMxfp4()
        is_plain = "compressor" in name and "q_b_proj" not in name
        return blocks if name.endswith("_proj.weight") and not is_plain else None

    weights = one_by_one(sparse_weights(DEEPSEEK))
    folder, values = write_quantized(tmp_path, DEEPSEEK, weights, choose, blocks.config)
    kernels = ["experts 8 of 256x256 mxfp4", "linear 640x256 fp8"]
    check_float32(run(rename_for_deepseek(folder), logged=kernels), rename_for_deepseek(values))


def test_exl3_keeps_the_limit_on_gates(run, tmp_path):
    weights = one_by_one(sparse_weights(DEEPSEEK))
    folder, values = write_quantized(
        tmp_path,
        DEEPSEEK,
        weights,
        lambda name: Exl3() if "experts." in name else None,
        Exl3().config,
    )
    check_float32(run(folder, logged=["trellis 8 of"]), rename_for_deepseek(values))


def test_deepseek_as_transformers_saves_it(run, tmp_path):
    load_reference(write(tmp_path, DEEPSEEK)).save_pretrained(tmp_path)
    assert "layer_types" in (tmp_path / "config.json").read_text()
    check_float32(run(tmp_path), tmp_path)


def test_pruned_experts_need_no_change_to_the_settings(run, tmp_path):
    pruned = DEEPSEEK | {"n_routed_experts": 5}
    weights = sparse_weights(pruned)
    folder = write_folder(tmp_path / "pruned", DEEPSEEK, as_deepseek_names(one_by_one(weights)))
    check_float32(run(folder, logged=["experts 5 of"]), write_folder(tmp_path, pruned, weights))


def through_fp8_groups(rows):
    groups = rows[..., :-64].unflatten(-1, (-1, 64))
    scales = (groups.abs().amax(-1, keepdim=True).clamp(min=1e-4) / 448).log2().ceil().exp2()
    coded = (groups / scales).to(torch.float8_e4m3fn).to(rows.dtype) * scales
    return torch.cat([coded.flatten(-2), rows[..., -64:]], -1)


def test_deepseeks_fp8_cache_row(run, tmp_path):
    """A value near the middle of two codes may get either, so this goes by the median."""
    folder = write(tmp_path, STEADY["deepseek"])
    seen = run(folder, "--kv-cache-dtype", "fp8")
    model = load_reference(folder)
    plain = np.median(abs(seen.logprobs - expected_by(model, seen)))
    for name, module in model.named_modules():
        if name.endswith(("self_attn.kv_norm", "compressor.kv_norm")):
            module.register_forward_hook(lambda _, __, rows: through_fp8_groups(rows))
    assert np.median(abs(seen.logprobs - expected_by(model, seen))) < FLOAT32_TOLERANCE < plain


@pytest.mark.parametrize(
    ("config", "flags"),
    [(DEEPSEEK, ("--cpu-moe",)), (FLASH_NEXT, ("--n-cpu-moe", 2)), (HYBRID_MOE, ("--cpu-moe",))],
    ids=["deepseek", "flash-next", "hybrid"],
)
def test_experts_on_the_host(run, tmp_path, device, config, flags):
    folder = write(tmp_path, config)
    logged = "--cpu-moe changes nothing" if device == "cpu" else "the CPU keeps .* of experts"
    check_float32(run(folder, *flags, logged=[logged]), folder)


TABLE = "model.layers.0.ple.ple_embedding."
ROUTES = "model.layers.0.mlp.gate.tid2eid"


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("flash-next", {"indexer_budget": 25}, "indexer_budget is 25"),
        ("flash-next", {"indexer_head_dim": 32}, "indexer_head_dim is 32"),
        ("flash-next", {"ple_layer_ids": [0]}, "count layers from 1"),
        ("flash-next", {"hc_count": 5}, "hc_count is 5"),
        ("deepseek", {"compress_ratios": [0, 4]}, "not one for each layer"),
        ("deepseek", {"o_groups": 3}, "o_groups is 3"),
        ("deepseek", {"scoring_func": "softmax"}, "only sqrtsoftplus"),
    ],
)
def test_bad_settings_are_refused(refusal, tmp_path, name, change, words):
    folder = write_folder(tmp_path, CONFIGS[name] | change, {"unused": torch.zeros(1)})
    assert words in refusal(folder, "--load-format", "dummy")


@pytest.mark.parametrize(
    ("name", "tensor", "spoil", "words"),
    [
        ("flash-next", TABLE + "ngram_embedding.weight", lambda t: t[:300], "have 300 rows"),
        ("flash-next", TABLE + "ngram_heads_vocab_sizes", lambda t: 0 * t, "holds 0"),
        ("flash-next", TABLE + "ngram_heads_offsets", lambda t: t - 1, "holds -1"),
        ("deepseek", ROUTES, lambda t: t + 1, "lists expert 8, but the layer has 8"),
        ("deepseek", ROUTES, lambda t: t[:9], "has shape [9, 3]"),
    ],
)
def test_bad_tables_are_refused(refusal, tmp_path, name, tensor, spoil, words):
    weights = sparse_weights(CONFIGS[name])
    weights[tensor] = spoil(weights[tensor]).clone()
    line = refusal(write_folder(tmp_path, CONFIGS[name], weights))
    assert tensor in line and words in line


def test_the_int8_cache_is_refused(refusal, tmp_path):
    assert "fp8 does" in refusal(write(tmp_path, DEEPSEEK), "--kv-cache-dtype", "int8")
