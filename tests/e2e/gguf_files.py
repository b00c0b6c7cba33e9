"""Writes a transformers folder as a GGUF file, laid out as llama.cpp's converter would."""

import json
from pathlib import Path

import gguf
import numpy as np
import safetensors

Type = gguf.GGMLQuantizationType
ARCHITECTURES = {
    "llama": gguf.MODEL_ARCH.LLAMA,
    "mistral": gguf.MODEL_ARCH.LLAMA,
    "qwen2": gguf.MODEL_ARCH.QWEN2,
    "qwen3": gguf.MODEL_ARCH.QWEN3,
    "gpt2": gguf.MODEL_ARCH.GPT2,
}


def read_json(path):
    return json.loads(path.read_text()) if path.exists() else {}


def read_weights(folder):
    """Every tensor of a folder's safetensors files, as float32."""
    weights = {}
    for file in sorted(Path(folder).glob("*.safetensors")):
        for name, stored in safetensors.deserialize(file.read_bytes()):
            raw = np.frombuffer(stored["data"], np.uint8)
            weights[name] = gguf.dequantize(raw, Type[stored["dtype"]]).reshape(stored["shape"])
    return weights


def is_conv1d(name):
    return name.endswith(("c_attn.weight", "c_proj.weight", "c_fc.weight"))


def storage_type(name, shape, kind):
    """The type of a tensor, shaped outputs by inputs, in a file whose matrices are `kind`."""
    if len(shape) == 1:
        return Type.F32
    is_blocked = gguf.GGML_QUANT_SIZES[Type[kind]][0] > 1
    return Type.F16 if is_blocked and ("wpe" in name or shape[1] % 32) else Type[kind]


def pair_rows(weight, heads):
    """Makes neighbours of the rows that RoPE turns together."""
    halves = weight.reshape(heads, 2, -1, *weight.shape[1:])
    return halves.swapaxes(1, 2).reshape(weight.shape)


def add_gpt2_settings(writer, config):
    writer.add_block_count(config["n_layer"])
    writer.add_context_length(config["n_positions"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(config.get("n_inner") or 4 * config["n_embd"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])


def add_rope(writer, config, head_size):
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    theta = rope.get("rope_theta") or config["rope_theta"]
    writer.add_rope_freq_base(theta)
    writer.add_rope_dimension_count(head_size)
    kind = rope.get("rope_type", "default")
    if kind in ("linear", "yarn"):
        writer.add_rope_scaling_type(gguf.RopeScalingType(kind))
        writer.add_rope_scaling_factor(rope["factor"])
    if kind == "yarn":
        writer.add_rope_scaling_orig_ctx_len(rope["original_max_position_embeddings"])
    if kind == "llama3":
        frequencies = theta ** -(np.arange(0, head_size, 2) / head_size)
        turns = rope["original_max_position_embeddings"] * frequencies / (2 * np.pi)
        kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
        divisors = 1 / (kept + (1 - kept) / rope["factor"])
        writer.add_tensor("rope_freqs.weight", divisors.astype(np.float32))


def add_llama_settings(writer, config):
    head_size = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    if config["model_type"] == "mistral" and config.get("sliding_window"):
        writer.add_sliding_window(config["sliding_window"])
    add_rope(writer, config, head_size)


def add_tokenizer(writer, folder, config, pre):
    """Adds the folder's byte-level BPE. `pre` is llama.cpp's name for its split rule."""
    tokenizer = read_json(folder / "tokenizer.json")
    tokens = [f"[PAD{index}]" for index in range(config["vocab_size"])]
    kinds = [gguf.TokenType.UNUSED] * len(tokens)
    for token, index in tokenizer["model"]["vocab"].items():
        tokens[index], kinds[index] = token, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]], kinds[added["id"]] = added["content"], kind
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre)
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    template = read_json(folder / "tokenizer_config.json").get("chat_template")
    if (folder / "chat_template.jinja").exists():
        template = (folder / "chat_template.jinja").read_text()
    if template:
        writer.add_chat_template(template)


def add_weights(writer, folder, config, kind):
    architecture = ARCHITECTURES[config["model_type"]]
    names = gguf.get_tensor_name_map(
        architecture, config.get("n_layer") or config["num_hidden_layers"]
    )
    for name, weight in read_weights(folder).items():
        if name.endswith((".attn.bias", ".attn.masked_bias")):
            continue
        if is_conv1d(name):
            weight = np.ascontiguousarray(weight.T)
        if architecture == gguf.MODEL_ARCH.LLAMA and ".q_proj." in name:
            weight = pair_rows(weight, config["num_attention_heads"])
        if architecture == gguf.MODEL_ARCH.LLAMA and ".k_proj." in name:
            weight = pair_rows(weight, config["num_key_value_heads"])
        suffixes = (".weight", ".bias")
        stored = names.get_name(name, suffixes) or names.get_name(f"transformer.{name}", suffixes)
        type_ = storage_type(name, weight.shape, kind(name) if callable(kind) else kind)
        writer.add_tensor(stored, gguf.quantize(weight, type_), raw_dtype=type_)


def write_gguf(folder, path, kind="Q8_0", *, pre=None, weights=True, edit=None, split=0):
    """Converts `folder` and returns `path`.

    kind: the matrices' type, or a function from transformers' tensor name to it.
    pre: include the tokenizer and chat template, with this split rule ("gpt-2", "smollm").
    weights: False leaves only a stub embedding, which is enough to open the file.
    edit: is called with the writer last, to add or replace metadata.
    split: the most tensors in a file; the parts are then written beside `path`.
    """
    folder = Path(folder)
    config = read_json(folder / "config.json")
    architecture = gguf.MODEL_ARCH_NAMES[ARCHITECTURES[config["model_type"]]]
    writer = gguf.GGUFWriter(path, architecture, split_max_tensors=split)
    (add_gpt2_settings if config["model_type"] == "gpt2" else add_llama_settings)(writer, config)
    if pre:
        add_tokenizer(writer, folder, config, pre)
    if weights:
        add_weights(writer, folder, config, kind)
    else:
        writer.add_tensor("token_embd.weight", np.zeros((config["vocab_size"], 1), np.float16))
    if edit:
        edit(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
