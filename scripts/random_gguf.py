#!/usr/bin/env python3
"""Write a GGUF file of random weights in a Llama config's shape, to time two engines on one file.

scripts/random_gguf.py benchmarks/llama-1b Q4_0 1b.gguf
"""

import argparse
import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np

GROUP = 32
DISTINCT_GROUPS = 1 << 17


def describe(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    vocabulary = {"<unk>": gguf.TokenType.UNKNOWN}
    vocabulary |= dict.fromkeys(("<s>", "</s>"), gguf.TokenType.CONTROL)
    vocabulary |= {f"<0x{byte:02X}>": gguf.TokenType.BYTE for byte in range(256)}
    words = range(len(vocabulary), config["vocab_size"])
    vocabulary |= {f"\u2581t{token}": gguf.TokenType.NORMAL for token in words}
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(vocabulary))
    writer.add_token_types(list(vocabulary.values()))
    writer.add_token_scores([0.0] * len(vocabulary))
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)


def shapes_of(config: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    keys = hidden // config["num_attention_heads"] * config["num_key_value_heads"]
    layer: dict[str, tuple[int, ...]] = {
        "attn_norm": (hidden,),
        "attn_q": (hidden, hidden),
        "attn_k": (keys, hidden),
        "attn_v": (keys, hidden),
        "attn_output": (hidden, hidden),
        "ffn_norm": (hidden,),
        "ffn_gate": (inner, hidden),
        "ffn_up": (inner, hidden),
        "ffn_down": (hidden, inner),
    }
    shapes: dict[str, tuple[int, ...]] = {"token_embd": (config["vocab_size"], hidden)}
    for index in range(config["num_hidden_layers"]):
        shapes |= {f"blk.{index}.{name}": shape for name, shape in layer.items()}
    shapes["output_norm"] = (hidden,)
    if not config["tie_word_embeddings"]:
        shapes["output"] = shapes["token_embd"]
    return shapes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds config.json")
    parser.add_argument("type", choices=("F32", "F16", "BF16", "Q8_0", "Q4_0"))
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    config = json.loads((arguments.folder / "config.json").read_text())
    kind = gguf.GGMLQuantizationType[arguments.type]

    # Quantizing billions of values would take minutes, so matrices are drawn from a few groups.
    random = np.random.default_rng(0)
    values = random.normal(0, 0.02, (DISTINCT_GROUPS, GROUP)).astype(np.float32)
    groups = gguf.quants.quantize(values, kind).view(np.uint8)

    writer = gguf.GGUFWriter(arguments.output, "llama")
    describe(writer, config)
    for name, shape in shapes_of(config).items():
        if len(shape) == 1:
            writer.add_tensor(f"{name}.weight", np.ones(shape, np.float32))
        else:
            picks = random.integers(DISTINCT_GROUPS, size=(shape[0], shape[1] // GROUP))
            rows = groups.take(picks, axis=0).reshape(shape[0], -1)
            writer.add_tensor(f"{name}.weight", rows, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
