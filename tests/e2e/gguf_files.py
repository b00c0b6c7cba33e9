"""Writes a transformers folder as a GGUF file, laid out as llama.cpp's converter would."""

import json
import zlib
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
    "qwen3_moe": gguf.MODEL_ARCH.QWEN3MOE,
    "qwen3_5_text": gguf.MODEL_ARCH.QWEN35,
    "qwen3_5_moe_text": gguf.MODEL_ARCH.QWEN35MOE,
    "gpt2": gguf.MODEL_ARCH.GPT2,
}

# Where the float16 scales of a block lie.
SCALES = {Type.Q6_K: [208], Type.MXFP4: []} | dict.fromkeys(
    [Type.Q4_1, Type.Q5_1, Type.Q4_K, Type.Q5_K], [0, 2]
)
HEAD_NAMES = {
    "mtp.fc.": "eh_proj.",
    "mtp.pre_fc_norm_embedding.": "enorm.",
    "mtp.pre_fc_norm_hidden.": "hnorm.",
    "mtp.norm.": "shared_head.norm.",
    "mtp.layers.0.": "",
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
    return Type.F16 if is_blocked and ("wpe" in name or shape[-1] % 32) else Type[kind]


def random_blocks(shape, type_, deviation, seed):
    """Random bytes under scales that give about `deviation`, and mins that centre the values."""
    width, size = gguf.GGML_QUANT_SIZES[type_]
    random = np.random.default_rng(seed)
    blocks = random.integers(256, size=(np.prod(shape) // width, size), dtype=np.uint8)
    if type_ == Type.MXFP4:
        blocks[:, 0] = random.integers(-2, 1, len(blocks)) + 127 + round(np.log2(deviation))
        return blocks.reshape(*shape[:-1], -1)

    def values_with(*scales):
        for at, scale in zip(SCALES.get(type_, [0]), scales, strict=False):
            halves = np.broadcast_to(scale, len(blocks)).astype(np.float16)
            blocks[:, at : at + 2] = halves[:, None].view(np.uint8)
        return gguf.dequantize(blocks, type_)

    with_scale, with_min = values_with(1, 0).mean(1), values_with(0, 1).mean(1)
    ratios = -with_scale / np.where(with_min == 0, np.inf, with_min)
    scales = deviation / values_with(1, ratios).std() * random.uniform(0.7, 1.3, len(blocks))
    values_with(scales, scales * ratios)
    return blocks.reshape(*shape[:-1], -1)


def encode(name, weight, type_):
    """The library only decodes the K and IQ types, so those get other values of the same size."""
    try:
        return gguf.quantize(weight, type_)
    except NotImplementedError:
        return random_blocks(weight.shape, type_, weight.std(), zlib.crc32(name.encode()))


def pair_rows(weight, heads):
    """Makes neighbours of the rows that RoPE turns together."""
    halves = weight.reshape(heads, 2, -1, *weight.shape[1:])
    return halves.swapaxes(1, 2).reshape(weight.shape)


def tile_heads(name, weight, config):
    """Gives Gated DeltaNet the first value head of every key head, then the second, and so on."""
    keys, heads = config["linear_num_key_heads"], config["linear_num_value_heads"]
    if name.endswith("out_proj.weight"):
        return tile_heads("", weight.T, config).T
    count = heads if len(weight) == heads else heads * config["linear_value_head_dim"]
    last = weight[-count:].reshape(keys, heads // keys, -1).swapaxes(0, 1)
    return np.concatenate([weight[:-count], last.reshape(count, *weight.shape[1:])])


def moved(name, weight, config):
    """A tensor's values where GGUF has them."""
    is_llama = ARCHITECTURES[config["model_type"]] == gguf.MODEL_ARCH.LLAMA
    if is_conv1d(name):
        return weight.T
    if is_llama and ".q_proj." in name:
        return pair_rows(weight, config["num_attention_heads"])
    if is_llama and ".k_proj." in name:
        return pair_rows(weight, config["num_key_value_heads"])
    if ".linear_attn." in name and not name.endswith("norm.weight"):
        return tile_heads(name, weight.squeeze(), config)
    return weight[0] if "shared_expert_gate" in name else weight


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
    writer.add_rope_dimension_count(int(head_size * rope.get("partial_rotary_factor", 1)))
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


def add_hybrid_settings(writer, config):
    heads = config["linear_num_value_heads"]
    writer.add_full_attention_interval(config["full_attention_interval"])
    writer.add_ssm_conv_kernel(config["linear_conv_kernel_dim"])
    writer.add_ssm_group_count(config["linear_num_key_heads"])
    writer.add_ssm_state_size(config["linear_key_head_dim"])
    writer.add_ssm_time_step_rank(heads)
    writer.add_ssm_inner_size(heads * config["linear_value_head_dim"])
    writer.add_rope_dimension_sections([*config["rope_parameters"]["mrope_section"], 0])
    if config.get("mtp_num_hidden_layers"):
        writer.add_nextn_predict_layers(config["mtp_num_hidden_layers"])


def block_count(config):
    layers = config.get("n_layer") or config["num_hidden_layers"]
    return layers + config.get("mtp_num_hidden_layers", 0)


def add_llama_settings(writer, config):
    head_size = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    writer.add_block_count(block_count(config))
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    if "intermediate_size" in config:
        writer.add_feed_forward_length(config["intermediate_size"])
    if "num_experts" in config:
        writer.add_expert_count(config["num_experts"])
        writer.add_expert_used_count(config["num_experts_per_tok"])
        writer.add_expert_feed_forward_length(config["moe_intermediate_size"])
    if "shared_expert_intermediate_size" in config:
        writer.add_expert_shared_feed_forward_length(config["shared_expert_intermediate_size"])
    if "linear_num_key_heads" in config:
        add_hybrid_settings(writer, config)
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


def stored_names(name, config, fuses_experts):
    """One, or two for a stack of experts whose gate and up projections go apart."""
    for start, ending in HEAD_NAMES.items():
        name = name.replace(start, f"model.layers.{block_count(config) - 1}.{ending}")
    layer = name.split(".")[2] if ".experts." in name else None
    if name.endswith("experts.gate_up_proj"):
        parts = ["gate_up"] if fuses_experts else ["gate", "up"]
        return [f"blk.{layer}.ffn_{part}_exps.weight" for part in parts]
    name = name.replace(".dt_bias", ".dt_proj.bias") + (".weight" if layer else "")
    architecture = ARCHITECTURES[config["model_type"]]
    # The library's lists for the hybrids lack the MTP head.
    for known in (architecture, gguf.MODEL_ARCH.GLM4_MOE):
        names = gguf.get_tensor_name_map(known, block_count(config))
        for spelling in (name, f"transformer.{name}"):
            if stored := names.get_name(spelling, (".weight", ".bias")):
                return [stored]
    raise KeyError(name)


def add_weights(writer, folder, config, kind, values, fuses_experts):
    is_hybrid = "linear_num_key_heads" in config
    for name, weight in read_weights(folder).items():
        if name.endswith((".attn.bias", ".attn.masked_bias")):
            continue
        values[name] = weight.copy()
        places = moved(name, np.arange(weight.size).reshape(weight.shape), config)
        if name.endswith(".A_log"):
            weight = -np.exp(weight)
        elif is_hybrid and "norm" in name and "linear_attn" not in name:
            weight = weight + 1
        stays_float = "conv1d" in name or name.endswith("mlp.gate.weight")
        wanted = "F32" if stays_float else kind(name) if callable(kind) else kind
        type_ = storage_type(name, places.shape, wanted)
        names = stored_names(name, config, fuses_experts)
        parts = np.split(places, len(names), min(1, places.ndim - 1))
        for stored, part in zip(names, parts, strict=True):
            blocks = encode(stored, np.ascontiguousarray(weight.ravel()[part]), type_)
            writer.add_tensor(stored, blocks, raw_dtype=type_)
            if type_ != Type.F32:
                values[name].ravel()[part] = gguf.dequantize(blocks, type_)


def write_gguf(
    folder,
    path,
    kind="Q8_0",
    *,
    pre=None,
    weights=True,
    edit=None,
    split=0,
    values=None,
    fuses_experts=False,
):
    """Converts `folder` and returns `path`.

    kind: the matrices' type, or a function from transformers' tensor name to it.
    pre: include the tokenizer and chat template, with this split rule ("gpt-2", "smollm").
    weights: False leaves only a stub embedding, which is enough to open the file.
    edit: is called with the writer last, to add or replace metadata.
    split: the most tensors in a file; the parts are then written beside `path`.
    values: a dict that gets what the file holds, in transformers' names and layout.
    """
    folder = Path(folder)
    config = read_json(folder / "config.json")
    architecture = gguf.MODEL_ARCH_NAMES[ARCHITECTURES[config["model_type"]]]
    writer = gguf.GGUFWriter(path, architecture, split_max_tensors=split)
    (add_gpt2_settings if config["model_type"] == "gpt2" else add_llama_settings)(writer, config)
    if pre:
        add_tokenizer(writer, folder, config, pre)
    if weights:
        add_weights(writer, folder, config, kind, {} if values is None else values, fuses_experts)
    else:
        writer.add_tensor("token_embd.weight", np.zeros((config["vocab_size"], 1), np.float16))
    if edit:
        edit(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
