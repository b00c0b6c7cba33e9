"""8-bit caches against transformers, with its keys and values rounded in the same way."""

import numpy as np
import pytest
import torch
import transformers
from parity import expected_by, load_reference, observe, through_fp8
from qwen_models import HYBRID
from tiny_models import FAMILIES, random_prompt, write_folder
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import AttentionMaskInterface, sdpa_mask


def through_int8(heads):
    scale = heads.abs().amax(-1, keepdim=True) / 127
    return (heads / scale).round() * scale


def with_rounding(folder, kind):
    through = {"int8": through_int8, "fp8": through_fp8}[kind]

    def attend(module, query, key, value, *arguments, **options):
        rounded = through(key), through(value)
        return sdpa_attention_forward(module, query, *rounded, *arguments, **options)

    transformers.AttentionInterface.register(kind, attend)
    AttentionMaskInterface.register(kind, sdpa_mask)
    model = load_reference(folder)
    model.set_attn_implementation(kind)
    return model


@pytest.mark.parametrize("kind", ["int8", "fp8"])
@pytest.mark.parametrize("config", [FAMILIES["mistral"], HYBRID], ids=["mistral", "hybrid"])
def test_logprobs_are_those_of_rounded_keys_and_values(serve, tmp_path, config, kind):
    """By the median, since a value near a tie may take the other code, and later rows feel that."""
    folder = write_folder(tmp_path, config)
    with serve(folder, "--dtype", "float32", "--kv-cache-dtype", kind) as server:
        server.wait_for_log(rf"kernel for attention .*x\d+ {kind}")
        seen = observe(server, random_prompt(300))
    error = np.abs(seen.logprobs - expected_by(with_rounding(folder, kind), seen))
    rounding = np.abs(seen.logprobs - expected_by(load_reference(folder), seen))
    for rows in seen.phases().values():
        print(f"{np.median(error[rows]):.1e} against {np.median(rounding[rows]):.1e} unrounded")
        assert np.median(error[rows]) < min(2e-3, np.median(rounding[rows]) / 3)


def test_the_same_memory_holds_nearly_twice_the_tokens(serve, tmp_path):
    folder = write_folder(tmp_path, FAMILIES["qwen3"], dtype=torch.bfloat16)

    def tokens(kind):
        with serve(folder, "--kv-cache-memory-bytes", "1M", "--kv-cache-dtype", kind) as server:
            return int(server.wait_for_log(r"([\d,]+) tokens").group(1).replace(",", ""))

    assert tokens("fp8_e4m3") == tokens("int8") > 1.85 * tokens("auto")
