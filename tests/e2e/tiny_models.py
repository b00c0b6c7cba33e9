"""Small random checkpoints of each family, scaled to keep attention and logits far from flat."""

import json

import gguf
import numpy as np
import safetensors.torch
import tokenizers
import torch
import transformers
from gguf_files import is_conv1d, storage_type

SPECIAL = {"bos_token_id": 0, "eos_token_id": 0}
LLAMA = SPECIAL | {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "vocab_size": 512,
    "hidden_size": 256,
    "intermediate_size": 384,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "rms_norm_eps": 1e-5,
    "rope_theta": 50000.0,
}
FAMILIES = {
    "llama": LLAMA,
    "mistral": LLAMA
    | {"architectures": ["MistralForCausalLM"], "model_type": "mistral", "sliding_window": 100},
    "qwen2": LLAMA
    | {"architectures": ["Qwen2ForCausalLM"], "model_type": "qwen2", "tie_word_embeddings": True},
    "qwen3": LLAMA
    | {"architectures": ["Qwen3ForCausalLM"], "model_type": "qwen3", "head_dim": 128},
    "gpt2": SPECIAL
    | {
        "architectures": ["GPT2LMHeadModel"],
        "model_type": "gpt2",
        "vocab_size": 512,
        "n_embd": 256,
        "n_inner": 384,
        "n_layer": 2,
        "n_head": 4,
        "n_positions": 1024,
        "layer_norm_epsilon": 1e-5,
    },
}


def random_prompt(length=600):
    """The default crosses the kernels' attention splits."""
    return np.random.default_rng(1).integers(0, 256, length).tolist()


def is_vocabulary(name):
    return name.endswith(("embed_tokens.weight", "wte.weight", "lm_head.weight"))


# Weights that a format holds exactly come through --quantization unchanged, so transformers can
# run on the very values that are served.
SERVED = {
    "bfloat16": ("BF16", "--dtype", "bfloat16"),
    "float16": ("F16", "--dtype", "float16"),
    "int8": ("Q8_0", "--quantization", "int8"),
    "int4": (lambda name: "Q8_0" if is_vocabulary(name) else "Q4_0", "--quantization", "int4"),
}


def random_vector(name, noise, model_type):
    if name.endswith("A_log"):
        return noise
    if name.endswith("dt_bias"):
        return 2 * noise - 3
    adds_one = model_type.startswith(("qwen3_5", "qwen4")) and "linear_attn" not in name
    return 0.2 * noise + (0 if adds_one or name.endswith(".bias") else 1)


def random_weights(config, seed=0):
    with torch.device("meta"):
        settings = transformers.AutoConfig.for_model(**json.loads(json.dumps(config)))
        model = transformers.AutoModelForCausalLM.from_config(settings)
    generator = torch.Generator().manual_seed(seed)
    weights = {}
    for name, parameter in model.named_parameters():
        noise = torch.randn(parameter.shape, generator=generator)
        if noise.ndim == 1:
            weights[name] = random_vector(name, noise, config["model_type"])
        else:
            gain = 3 if is_vocabulary(name) else 1.5 if ".q_proj." in name else 1
            weights[name] = gain * noise / noise.shape[0 if is_conv1d(name) else -1] ** 0.5
    for name, buffer in model.named_buffers():
        if name.endswith(".tid2eid"):
            draws = torch.rand(len(buffer), settings.n_routed_experts, generator=generator)
            weights[name] = draws.topk(buffer.shape[1]).indices
        elif name.endswith(".e_score_correction_bias"):
            weights[name] = 0.2 * torch.randn(buffer.shape, generator=generator)
    return weights


def rounded(weights, kind):
    """The values that the gguf library reads back from a file whose matrices are `kind`."""
    result = dict(weights)
    for name, weight in weights.items():
        if not weight.is_floating_point():
            continue
        rows = np.ascontiguousarray(weight.T if is_conv1d(name) else weight)
        type_ = storage_type(name, rows.shape, kind(name) if callable(kind) else kind)
        values = torch.tensor(gguf.dequantize(gguf.quantize(rows, type_), type_))
        result[name] = values.T.contiguous() if is_conv1d(name) else values
    return result


def as_type(tensor, dtype):
    return tensor.to(dtype) if tensor.is_floating_point() else tensor


def write_tokenizer(folder):
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    vocabulary = {token: index for index, token in enumerate([*alphabet, "ab"])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [("a", "b")]))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"))


def write_folder(folder, config, weights=None, *, dtype=torch.float32, shards=1):
    """Writes `config` exactly as it is spelt, which save_pretrained would not."""
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    write_tokenizer(folder)
    weights = weights or random_weights(config)
    files = [f"model-{index + 1:05}-of-{shards:05}.safetensors" for index in range(shards)]
    files = files if shards > 1 else ["model.safetensors"]
    homes = {name: files[index % shards] for index, name in enumerate(weights)}
    for file in files:
        tensors = {name: as_type(weights[name], dtype) for name in weights if homes[name] == file}
        safetensors.torch.save_file(tensors, folder / file, {"format": "pt"})
    if shards > 1:
        index = {"metadata": {}, "weight_map": homes}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    return folder
