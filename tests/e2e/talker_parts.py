"""What the tiny Qwen3-TTS and Qwen3-Omni share. It runs under either's version of transformers."""

import json

import numpy as np
import tokenizers
import torch

SOUNDS = 32
GROUPS = 4
FRAME = 240  # samples
PENALTY = 3.0
MARKS = {
    "codec_pad_id": SOUNDS + 4,
    "codec_bos_id": SOUNDS + 5,
    "codec_eos_token_id": SOUNDS + 6,
    "codec_nothink_id": SOUNDS + 7,
    "codec_think_bos_id": SOUNDS + 8,
    "codec_think_eos_id": SOUNDS + 9,
}
# These widths take the GPU's tensor-core kernels.
LAYERS = {
    "hidden_size": 128,
    "intermediate_size": 192,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
}
PREDICTOR = LAYERS | {"vocab_size": SOUNDS, "num_code_groups": GROUPS}
CODEC = {
    "codebook_size": SOUNDS,
    "num_quantizers": GROUPS,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "sliding_window": 9,
    "decoder_dim": 48,
    "upsample_rates": [5, 4, 3],
    "upsampling_ratios": [2, 2],
}
WORDS = ["assistant", "user", "system", "Ġthe", "Ġto"]
SPECIAL = ["endoftext", "im_start", "im_end", "tts_pad", "tts_bos", "tts_eos", "video_pad"]
SPECIAL += ["vision_start", "vision_end", "image_pad", "audio_start", "audio_end", "audio_pad"]
VOCABULARY = 320


def write_qwen_tokenizer(folder):
    """As Qwen publishes it, with no tokenizer.json. Returns the ids by their spelling."""
    pieces = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    merges = {f"{word[:i]} {word[i]}": None for word in WORDS for i in range(1, len(word))}
    pieces += [merge.replace(" ", "") for merge in merges]
    ids = {piece: index for index, piece in enumerate(pieces)}
    (folder / "vocab.json").write_text(json.dumps(ids))
    (folder / "merges.txt").write_text("#version: 0.2\n" + "\n".join(merges) + "\n")
    ids |= {name: len(pieces) + index for index, name in enumerate(SPECIAL)}
    added = {str(ids[name]): {"content": f"<|{name}|>", "special": True} for name in SPECIAL}
    settings = {
        "tokenizer_class": "Qwen2Tokenizer",
        "eos_token": "<|im_end|>",
        "pad_token": "<|endoftext|>",
        "added_tokens_decoder": added,
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return ids


def text_marks(ids):
    names = ["im_start", "im_end", "tts_pad", "tts_bos", "tts_eos"]
    return {f"{name}_token_id": ids[name] for name in names}


@torch.no_grad()
def randomize(model):
    """The libraries start many weights at or near 0, which would hide mistakes."""
    for name, weight in model.state_dict().items():
        is_gain = weight.dim() == 1 and name.endswith(("weight", "scale", "gamma", "cluster_usage"))
        if is_gain:
            weight.uniform_(0.6, 1.2)
        elif weight.dim() == 1:
            weight.normal_(0, 0.1)
        elif "embed" in name and "patch" not in name:
            weight.normal_(0, 0.6)
        else:
            inputs = weight.shape[-1] if "experts" in name else weight[0].numel()
            weight.normal_(0, 0.8 / inputs**0.5)
    return model.eval()


@torch.no_grad()
def soften(decoder):
    """Keeps a codec's samples clear of its clamp."""
    last = decoder.decoder[-1].conv
    last.weight *= 0.1
    last.bias *= 0.1


@torch.no_grad()
def sharpen(talker):
    """Makes its draws hang on its prompt, and a greedy one stop only when most codes are used."""
    for layer in talker.model.layers:
        layer.self_attn.q_norm.weight *= 3
        layer.self_attn.o_proj.weight *= 3
    talker.codec_head.weight[MARKS["codec_eos_token_id"]] *= 0.4


def warble(seconds, rate, seed=0):
    """A clip in whole 16-bit levels, in which no two moments are alike."""
    random = np.random.default_rng(seed)
    time = np.arange(round(seconds * rate)) / rate
    tone = np.sin(2 * np.pi * (300 + 90 * seed) * time + 40 * np.sin(9 * time))
    sound = 0.4 * tone * np.sin(7 * time) + random.normal(0, 0.05, len(time))
    return (np.round(sound * 32768) / 32768).astype(np.float32)
