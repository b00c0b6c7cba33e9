"""Small random checkpoints of Whisper and BART, and transformers' models of them."""

import json
import subprocess

import torch
import transformers
from launch import PATIENCE
from text_driver import find_driver
from tiny_models import SERVED, random_vector, rounded, write_folder

SHAPE = {
    "vocab_size": 515,
    "d_model": 128,
    "encoder_layers": 2,
    "encoder_attention_heads": 2,
    "encoder_ffn_dim": 192,
    "decoder_layers": 3,
    "decoder_attention_heads": 2,
    "decoder_ffn_dim": 256,
    "bos_token_id": 0,
    "pad_token_id": 1,
    "eos_token_id": 2,
    "decoder_start_token_id": 2,
}
# Both encoders cross the kernels' attention splits.
WHISPER = SHAPE | {
    "architectures": ["WhisperForConditionalGeneration"],
    "model_type": "whisper",
    "num_mel_bins": 80,
    "max_source_positions": 300,
    "max_target_positions": 100,
}
BART = SHAPE | {
    "architectures": ["BartForConditionalGeneration"],
    "model_type": "bart",
    "max_position_embeddings": 300,
}
TABLES = ("embed_tokens.weight", "shared.weight", "lm_head.weight", "proj_out.weight")


def random_weights(config):
    with torch.device("meta"):
        settings = transformers.AutoConfig.for_model(**json.loads(json.dumps(config)))
        model = class_of(config)(settings)
    generator = torch.Generator().manual_seed(0)
    weights = {}
    for name, parameter in model.named_parameters():
        noise = torch.randn(parameter.shape, generator=generator)
        if noise.ndim == 1:
            weights[name] = random_vector(name, noise, config["model_type"])
        else:
            gain = 3 if name.endswith(TABLES) else 4 if "embed_positions" in name else 1
            gain = 2 if ".q_proj." in name else gain
            weights[name] = gain * noise / noise[0].numel() ** 0.5
    if config["model_type"] == "bart":
        weights["final_logits_bias"] = torch.randn(1, config["vocab_size"], generator=generator)
    return weights


def held_exactly(weights, mode):
    """Weights that come through `mode` unchanged. A convolution is quantized tap by tap."""

    def kind(name):
        if mode.startswith("int") and any(part in name for part in ("conv1", "positions", "bias")):
            return "F16"
        if mode == "int4":
            return "Q8_0" if name.endswith(TABLES) else "Q4_0"
        return SERVED[mode][0]

    rows = {name: w.mT.flatten(1) if w.ndim == 3 else w for name, w in weights.items()}
    return {
        name: w.unflatten(1, (3, -1)).mT.contiguous() if weights[name].ndim == 3 else w
        for name, w in rounded(rows, kind).items()
    }


def write_checkpoint(folder, config, weights=None, **generation):
    write_folder(folder, config, weights or random_weights(config))
    if generation:
        (folder / "generation_config.json").write_text(json.dumps(generation))
    return folder


def class_of(config):
    return getattr(transformers, f"{config['model_type'].title()}ForConditionalGeneration")


def load_reference(folder, dtype=torch.float32):
    model, report = class_of(json.loads((folder / "config.json").read_text())).from_pretrained(
        folder, dtype=dtype, attn_implementation="eager", output_loading_info=True
    )
    assert not report["missing_keys"]
    return model


def run_driver(pytestconfig, arguments, lines):
    done = subprocess.run(
        [find_driver(pytestconfig, "model_driver"), *arguments],
        input="\n".join(lines),
        capture_output=True,
        encoding="utf-8",
        timeout=PATIENCE,
    )
    assert done.returncode == 0 and "warning" not in done.stderr, done.stderr
    return done
