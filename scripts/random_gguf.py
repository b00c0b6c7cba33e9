#!/usr/bin/env python3
"""Write a GGUF file of random weights in a Llama config's shape, to time two engines on one file.

scripts/random_gguf.py benchmarks/llama-1b Q4_0 1b.gguf
"""

import argparse
import functools
import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import numpy.typing as npt

Type = gguf.GGMLQuantizationType
TYPES = ["F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "MXFP4"]
# The library cannot encode these, so they are random bytes under these scales, by their place.
SCALES = {
    Type.Q4_K: {0: 6e-5, 2: 4.5e-4},
    Type.Q5_K: {0: 3e-5, 2: 4.65e-4},
    Type.Q6_K: {208: 1.5e-5},
    Type.IQ4_NL: {0: 3e-4},
    Type.IQ4_XS: {0: 1.6e-5},
}
TYPES += [kind.name for kind in SCALES] + ["Q4_K_M"]
DISTINCT_VALUES = 1 << 22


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


def type_of(name: str, kind: str, config: dict[str, Any]) -> Type:
    """Q4_K_M gives Q6_K to the head, and to two matrices of half the layers."""
    if kind != "Q4_K_M":
        return gguf.GGMLQuantizationType[kind]
    if name.endswith(("attn_v", "ffn_down")):
        layer, eighth = int(name.split(".")[1]), config["num_hidden_layers"] // 8
        is_finer = not eighth <= layer < 7 * eighth or (layer - eighth) % 3 == 2
    else:
        is_finer = name == ("token_embd" if config["tie_word_embeddings"] else "output")
    return Type.Q6_K if is_finer else Type.Q4_K


@functools.cache
def distinct_runs(kind: Type) -> npt.NDArray[np.uint8]:
    """Quantizing billions of values would take minutes, so matrices are drawn from a few runs."""
    random = np.random.default_rng(0)
    width, size = gguf.GGML_QUANT_SIZES[kind]
    if kind not in SCALES:
        values = random.normal(0, 0.02, (DISTINCT_VALUES // 32, 32)).astype(np.float32)
        return np.asarray(gguf.quants.quantize(values, kind).view(np.uint8))
    blocks = random.integers(256, size=(DISTINCT_VALUES // width, size), dtype=np.uint8)
    for place, scale in SCALES[kind].items():
        blocks[:, place : place + 2] = np.array([scale], np.float16).view(np.uint8)
    return blocks


def write(config: dict[str, Any], kind: str, output: Path) -> None:
    random = np.random.default_rng(0)
    writer = gguf.GGUFWriter(output, "llama")
    describe(writer, config)
    for name, shape in shapes_of(config).items():
        if len(shape) == 1:
            writer.add_tensor(f"{name}.weight", np.ones(shape, np.float32))
            continue
        stored = type_of(name, kind, config)
        runs = distinct_runs(stored)
        picks = random.integers(len(runs), size=(shape[0], shape[1] * len(runs) // DISTINCT_VALUES))
        rows = runs.take(picks, axis=0).reshape(shape[0], -1)
        writer.add_tensor(f"{name}.weight", rows, raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds config.json")
    parser.add_argument("type", choices=TYPES)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    config = json.loads((arguments.folder / "config.json").read_text())
    write(config, arguments.type, arguments.output)


if __name__ == "__main__":
    main()
